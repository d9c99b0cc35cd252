"""The device's random numbers, decompositions, fallback and registration."""

import copy
import subprocess
import sys
import warnings

import pytest
import torch
from device_support import DEVICE, same
from inbounds import errors
from support import ROOT, python
from torch.nn import functional
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("device")


def test_a_data_loader_draws_its_seed_under_the_default_device():
    with torch.device(DEVICE):
        batches = list(torch.utils.data.DataLoader(torch.arange(4.0), 2))
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3]]


def test_random_numbers_follow_the_seed():
    def draws(seed):
        torch.manual_seed(seed)
        x = torch.ones(20_000, device=DEVICE)
        all_draws = [torch.rand_like(x), torch.randn_like(x), functional.dropout(x, 0.25)]
        all_draws += [x.clone().uniform_(-3, 1), (x * 0.2).bernoulli(), x.clone().exponential_(2)]
        return torch.stack([*all_draws, torch.randint_like(x, 4), torch.rand_like(x)]).cpu()

    first = draws(1)
    assert torch.equal(first, draws(1)) and not (first == draws(2)).all(1).any()
    assert not torch.equal(first[0], first[-1])
    means = torch.tensor([0.5, 0, 1, -1, 0.2, 0.5, 1.5, 0.5])
    variances = torch.tensor([1 / 12, 1, 1 / 3, 4 / 3, 0.16, 0.25, 1.25, 1 / 12])
    assert ((first.mean(1) - means).abs() < 5 * (variances / 20_000).sqrt()).all()
    assert_close(first.var(1), variances, rtol=0.1, atol=0)
    assert torch.rand(20_000, dtype=torch.bfloat16, device=DEVICE).max() < 1


def test_randperm_is_the_cpus_own():
    def orders(device):
        torch.manual_seed(3)
        return torch.cat([torch.randperm(n, device=device) for n in (0, 17, 1000)]).cpu()

    assert torch.equal(orders(DEVICE), orders("cpu"))


def test_dropouts_gradient_has_its_mask():
    x = torch.ones(99, device=DEVICE, requires_grad=True)
    dropped = functional.dropout(x, 0.4)
    dropped.sum().backward()
    assert torch.equal(x.grad, dropped) and 0 < dropped.count_nonzero() < 99


def test_a_decomposition_needs_no_fallback():
    for function in (functional.logsigmoid, functional.glu, torch.logit_, torch.trace):
        same(function, torch.rand(3, 4))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_recurrent_layers_train_and_predict(kind, bias):
    layer, x = kind(3, 5, bias=bias, bidirectional=True), torch.randn(4, 2, 3)
    moved, upstream = copy.deepcopy(layer).to(DEVICE), torch.randn(4, 2, 10)
    want = layer(x)[0]
    want.backward(upstream)
    moved(x.to(DEVICE))[0].backward(upstream.to(DEVICE))
    for own, other in zip(moved.parameters(), layer.parameters(), strict=True):
        assert_close(own.grad.cpu(), other.grad)
    with torch.inference_mode():
        assert_close(moved(x.to(DEVICE))[0].cpu(), want)


def test_what_is_missing_falls_back_with_one_warning(monkeypatch):
    x = torch.rand(3, 4) + 1
    with pytest.raises(errors.UnsupportedError, match=r"aten::digamma.*INBOUNDS_TORCH_FALLBACK"):
        x.to(DEVICE).digamma()
    monkeypatch.setenv("INBOUNDS_TORCH_FALLBACK", "eror")
    with pytest.raises(errors.InvalidArgumentError, match="must be 'warn' or 'error'"):
        x.to(DEVICE).digamma()
    monkeypatch.delenv("INBOUNDS_TORCH_FALLBACK")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        same(torch.digamma, x)
        same(lambda x: (x[1:, ::2].digamma_(), x)[1], x)
        same(lambda x: torch.digamma(x, out=x.new_empty(0)), x)
    assert [str(own.message).split(": ")[0] for own in heard] == ["aten::digamma"]


@pytest.mark.filterwarnings("ignore:aten")
def test_a_fallback_sees_the_strides_that_its_gradient_will(monkeypatch):
    def gradient(x):
        return torch.autograd.grad(x.requires_grad_()[:, ::2].det(), x)[0]

    monkeypatch.delenv("INBOUNDS_TORCH_FALLBACK")
    same(gradient, torch.randn(3, 6))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("del torch._C._construct_storage_from_data_pointer", "it has no torch._C._construct"),
        ("torch._C._construct_storage_from_data_pointer = lambda: 0", "making a tensor failed"),
        ("torch.utils.rename_privateuse1_backend('other')", "'other' has it"),
    ],
)
def test_register_says_why_it_cannot(change, words):
    python(f"""
        import inbounds.torch, torch
        {change}
        try:
            inbounds.torch.register()
        except inbounds.errors.UnsupportedError as error:
            assert {words!r} in str(error), error
        else:
            raise SystemExit("it registered")
    """)


def test_some_of_pytorchs_own_samples_pass(monkeypatch):
    monkeypatch.delenv("INBOUNDS_TORCH_FALLBACK")
    names = (
        "addc.*|div.*|lerp|clamp|bitwise.*|a?(max|min)(.red.*)?|arg(max|min)|any|prod|cum(sum|prod)|"
        "var_mean|linalg.vector_norm|topk|unique.*|cat|repeat.*|tri[lu]|index_(add|copy|put)|put|"
        "scatter.*|masked_s.*|bincount|arange|nn.functional.(pad.re.*|gelu|hard.*|softplus|elu)"
    )
    script = [sys.executable, ROOT / "scripts/python/opinfo.py", names]
    options = ["--types", "float32,int16", "--samples", "4"]
    done = subprocess.run([*script, *options], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    [row] = [line for line in done.stdout.splitlines() if line.startswith("| all")]
    passed, fell_back, *_ = map(int, row.split("|")[2:-1])
    assert passed > 300 and fell_back == 0, done.stdout
