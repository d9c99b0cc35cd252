"""The device's storage, views, types, indexing and fallback, against the CPU."""

import copy
import itertools
import random
import subprocess
import sys
import threading
import warnings

import inbounds.torch
import pytest
import torch
from inbounds import errors
from support import ROOT, python
from torch.nn import functional
from torch.testing import assert_close

DEVICE = "inbounds"
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
TYPES = [torch.bool, *INTEGERS, torch.float16, torch.bfloat16, torch.float32]


@pytest.fixture(autouse=True)
def device(monkeypatch):
    inbounds.torch.register()
    monkeypatch.setenv("INBOUNDS_TORCH_FALLBACK", "error")
    torch.manual_seed(0)


@pytest.fixture
def waits(monkeypatch):
    """Gets an entry for each call that waits for the device."""
    found, hand_over = [], inbounds._runtime._on_worker
    monkeypatch.setattr(
        inbounds._runtime, "_on_worker", lambda job: found.append(0) or hand_over(job)
    )
    return found


def on_device(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def telling_strides(tensor):
    return [stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


def same(function, *inputs, **tolerances):
    """Checks the type, strides and values of a result."""
    want, got = function(*(x.clone() for x in inputs)), function(*(x.to(DEVICE) for x in inputs))
    assert got.device.type == DEVICE and telling_strides(got) == telling_strides(want)
    assert_close(got.cpu(), want, equal_nan=True, **tolerances)


def random_view(chance, shape):
    """A function that takes a view of a tensor of `shape`, by up to three steps."""
    steps, like = [], torch.empty(shape)
    for _ in range(chance.randrange(4)):
        order = chance.sample(range(like.dim()), like.dim())
        cuts = [slice(chance.randrange(n), None, chance.randint(1, 2)) for n in like.shape]
        cuts = tuple(cut if chance.random() < 0.5 else slice(None) for cut in cuts)
        choices = [
            lambda x, order=order: x.permute(order),
            lambda x, cuts=cuts: x[cuts],
            lambda x: x[None, ..., -1],
            lambda x: x.diagonal(0, 0, -1)[None] if x.dim() > 1 else x,
            lambda x: x.flatten(-2)[None] if x.dim() > 1 else x,
        ]
        steps.append(chance.choice(choices))
        like = steps[-1](like)

    def view(x):
        for step in steps:
            x = step(x)
        return x

    return view


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("seed", range(4))
def test_reads_and_writes_through_any_views_are_the_cpus(seed, dtype):
    chance, shape = random.Random(seed), (3, 4, 5, 2)
    order = chance.sample(range(4), 4)
    want = torch.randint(-9, 9, shape, dtype=dtype).permute(order)
    got = want.to(DEVICE)
    for _ in range(60):
        view = random_view(chance, want.shape)
        new = torch.randint(-9, 9, view(want).shape, dtype=dtype)
        change = chance.choice(
            [
                lambda x, new: x.copy_(new),
                lambda x, new: x.add_(new, alpha=2),
                lambda x, new: x.fill_(3),
                lambda x, new: x.masked_fill_(new > 0, -20),
                lambda x, new: torch.sub(new, 1, out=x),
            ]
        )
        before, kept = want.clone(), got.clone()
        change(view(want), new)
        change(view(got), new.to(DEVICE))
        view = random_view(chance, want.shape)
        assert torch.equal(kept.cpu(), before) and torch.equal(view(got).cpu(), view(want))
        assert view(got).max().item() == view(want).max().item()
        assert telling_strides(view(got) + 1) == telling_strides(view(want) + 1)
        if chance.random() < 0.3:
            got.copy_(want)


LAYOUTS = {
    "plain": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "part of channels last": lambda x: x.contiguous(memory_format=torch.channels_last)[:, 1:, ::2],
    "transposed": lambda x: x.transpose(1, 3),
    "expanded": lambda x: x[:, :1].expand(-1, 3, -1, -1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.relu(),
        lambda x: x * x.contiguous(),
        lambda x: x.contiguous() - x,
        lambda x: x[0, :, :1, :1] + x,
        lambda x: torch.where(x > 0, x, 0.5),
        lambda x: x.clone(),
        lambda x: x.half(),
        lambda x: x.to(memory_format=torch.channels_last),
        lambda x: torch.zeros_like(x),
        lambda x: torch.cat([x, x], 1),
        lambda x: torch.cat([x, x.contiguous()], 2),
        lambda x: x.flip(2),
        lambda x: x.roll(1, 2),
        lambda x: x.sum(2, keepdim=True),
        lambda x: x.cumsum(1),
        lambda x: x.sort(dim=1, stable=True).indices,
        lambda x: x[[1, 0]],
        lambda x: x[:, [1, 0]],
        lambda x: x[..., [1, 0]],
        lambda x: x.index_select(0, torch.tensor([1, 0], device=x.device)),
        lambda x: x.masked_fill(x > 0, 2),
        lambda x: functional.pad(x, (1, 2, -1, 0)),
        lambda x: functional.pad(x, (1, 2, 1, 0), mode="reflect"),
        lambda x: functional.pad(x, (1, 2, 1, 0), mode="replicate"),
        lambda x: functional.dropout(x, 1e-12),
    ],
)
def test_results_have_the_cpus_strides(function, layout):
    same(lambda x: function(LAYOUTS[layout](x)), torch.randn(2, 3, 5, 7))


@pytest.mark.parametrize("function", [torch.add, torch.mul, torch.div, torch.le, torch.maximum])
def test_types_are_promoted_as_on_the_cpu(function):
    for one, other in itertools.product(TYPES, TYPES):
        a, b = torch.tensor([1, 7, 100, 0]).to(one), torch.tensor([3, 1, 90, 2]).to(other)
        same(function, a, b)
        same(function, a, b[2])
        same(lambda a, b=b: function(a, b[2]), a)
    for dtype, number in itertools.product(TYPES, [True, 3, 300, 0.1]):
        if function is not torch.maximum:
            same(lambda a, n=number: function(a, n), torch.tensor([1, 0.1, 100, 0]).to(dtype))


def test_casts_and_rounding_are_exact():
    values = torch.cat([torch.randn(300) * 40, torch.tensor([0.0, -0.0, 2049, 2051, 257, 1e-6])])
    for one, other in itertools.product(TYPES, TYPES):
        same(lambda x, other=other: x.to(other), values.to(one), rtol=0, atol=0)
    extreme = torch.tensor([torch.nan, torch.inf, -torch.inf, 3.4e38, 65519, 65520, 3e-8])
    for dtype in (torch.float16, torch.bfloat16):
        same(lambda x, dtype=dtype: x.to(dtype), extreme, rtol=0, atol=0)
        same(lambda x: (x * x + x).float(), values.to(dtype), rtol=0, atol=0)


SPECIAL = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1, -1, 0.3, -2.5, 7])


@pytest.mark.parametrize(
    "name",
    [
        *("abs", "neg", "sign", "signbit", "trunc", "frac", "round", "rsqrt", "exp2", "log2"),
        *("log10", "log1p", "expm1", "relu", "isnan", "isinf", "nan_to_num", "atanh", "acos"),
    ],
)
def test_special_values_of_one_operand(name):
    same(getattr(torch, name), SPECIAL)


@pytest.mark.parametrize(
    "name",
    ["atan2", "copysign", "floor_divide", "remainder", "fmod", "pow", "fmax", "minimum", "ge"],
)
def test_special_values_of_two_operands(name):
    same(getattr(torch, name), SPECIAL[:, None], SPECIAL)


def test_log2_is_exact_at_the_powers_of_two():
    exponents = torch.arange(-100.0, 100)
    assert torch.equal((2**exponents).to(DEVICE).log2().cpu(), exponents)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
def test_narrow_integers_wrap(dtype):
    ends = torch.iinfo(dtype)
    x = torch.tensor([ends.min, ends.max, 0, 1, 100], dtype=dtype)
    for function in [lambda x: x + 200, lambda x: x * x, torch.neg, torch.abs, torch.bitwise_not]:
        same(function, x)
    same(lambda x: x << 3, x)
    same(lambda x: x >> 3, x)
    same(lambda x: x.sum(dtype=dtype), x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: torch.tensor([2**31]).to(DEVICE), "2147483648 does not fit"),
        (lambda x: x + 2**40, "aten::add: .*1099511627776 does not fit"),
        (lambda x: x.new_full([2], -(2**31) - 1), "-2147483649 does not fit"),
        (lambda x: x * x, r"aten::mul: 1073741824 \* 1073741824 overflows"),
        (lambda x: x.add_(x), "aten::add_: .*overflows"),
        (lambda x: x << 2, "overflows"),
        (lambda x: x.repeat(2).sum(), "aten::sum: .*overflow"),
        (lambda x: x.repeat(2).cumsum(0), "aten::cumsum: .*overflow"),
        (lambda x: x.index_add(0, x.clamp(1, 1), x), "aten::index_add: .*does not fit"),
        (lambda x: (x * 4.0).long(), "4294967300.0 does not fit"),
        (lambda x: (x * torch.nan).int(), "NaN does not fit"),
        (lambda x: x // (x - 3), "aten::floor_divide: .*division by zero"),
        (lambda x: torch.arange(2**31 - 1, 2**31 + 1, device=DEVICE), "does not fit"),
    ],
)
def test_an_integer_that_does_not_fit_is_an_error_of_its_own_call(function, words):
    x = on_device([3, 2**30])
    with pytest.raises(errors.InvalidDataError, match=words):
        function(x)
    assert x.tolist() == [3, 2**30]


def test_loose_bounds_are_no_error():
    x = on_device([3, 2**30])
    assert (x[:1] * x[:1] * 5).tolist() == [45]
    assert torch.arange(9.0, device=DEVICE)[x[:1]].tolist() == [3]
    assert (x - x + x).tolist() == [3, 2**30]


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("bad", [7, -6])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x, i: x[i], "index"),
        (lambda x, i: x[i * 0, i], "index"),
        (lambda x, i: x.index_select(0, i), "index_select"),
        (lambda x, i: x.gather(0, i[None]), "gather"),
        (lambda x, i: x[0].take(i), "take"),
        (lambda x, i: x.scatter(0, i[None], 1.0), "scatter"),
        (lambda x, i: x.scatter_add(0, i[None], x[:1, :2]), "scatter_add"),
        (lambda x, i: x.index_add(0, i, x[:2]), "index_add"),
        (lambda x, i: x.index_fill(0, i, 1), "index_fill"),
        (lambda x, i: x.clone().index_put_((i,), x[:2]), "_index_put_impl"),
    ],
)
def test_an_index_out_of_range_is_named_and_the_next_step_runs(function, name, bad, is_computed):
    weight = torch.randn(5, 5)
    own = weight.to(DEVICE).requires_grad_()
    index = on_device([1.0, bad]).long() if is_computed else on_device([1, bad])
    with pytest.raises(IndexError, match=f"aten::{name}_?: index {bad} is out of bounds .* size 5"):
        function(own, index)
    for x in (weight.requires_grad_(), own):
        function(x, torch.tensor([1, 4], device=x.device)).square().sum().backward()
    assert_close(own.grad.cpu(), weight.grad)


MASK = torch.rand(3, 4, generator=torch.Generator().manual_seed(0)) > 0.5
ROWS, COLUMNS = torch.tensor([[2], [-3]]), torch.tensor([3, 0, -2])


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        (MASK,),
        (MASK & False,),
        (slice(None), MASK[0]),
        (MASK, slice(1, 4)),
        (MASK, 2),
        (ROWS, COLUMNS),
        (ROWS, slice(None), COLUMNS),
        (slice(1, None), None, ROWS, COLUMNS.int()),
        (..., COLUMNS[0]),
        (COLUMNS[:0],),
        (True,),
    ],
)
def test_indexing_reads_and_writes_as_on_the_cpu(key, is_moved):
    def at(x):
        return tuple(k.to(x.device) if is_moved and torch.is_tensor(k) else k for k in key)

    def assigned(x, values):
        x[at(x)] = values
        return x

    def added(x, values):
        x[at(x)] += values
        return x

    x = torch.randn(3, 4, 5)
    assert_close(x.to(DEVICE)[at(x.to(DEVICE))].cpu(), x[key])
    same(lambda x: assigned(x, 2), x)
    for function in (assigned, added):
        same(function, x, torch.randn(x[key].shape))
        same(function, x, torch.randn(x[key].shape[-1:]))


def test_known_bounds_spare_every_wait(waits):
    x, labels, count = torch.randn(6, 5).to(DEVICE), on_device([4, 0, 2]), on_device(0)
    count += 1
    order = x[:, 0].argsort()
    x[order[:3], labels] = x[torch.arange(3, device=DEVICE) * 2, -labels].cumsum(0)
    x[x > 1] = 0
    x.gather(1, x.topk(2).indices)[x.argmax(1) // 2, (x[:, 0] > 0).long()].sum()
    assert count.item() == 1 and waits == []
    x.sum().item()
    assert len(waits) == 1


def test_views_of_another_type_see_the_cpus_bytes():
    def reinterpreted(x):
        x.view(torch.int32)[0] += 1
        x.view(torch.uint8)[1, 2:5] = 7
        x[2] *= 2
        return torch.cat([x.view(torch.int16).int(), x.view(torch.int32)], 1)

    same(reinterpreted, torch.randn(3, 4))
    same(lambda x: x.view(torch.int32), torch.tensor([-5, 6]))
    same(lambda x: x.view(torch.int16), torch.randn(5).half())


def test_a_tensor_that_grows_keeps_its_values_and_its_views():
    x = torch.arange(6.0, device=DEVICE).view(2, 3).t().add(0)
    view = x[1]
    x.resize_(3, 4)[0, 1] = 9
    assert x.flatten()[:6].tolist() == [0, 9, 2, 3, 4, 5] and view.tolist() == [9, 4]
    view.zero_()
    assert x.flatten()[:6].tolist() == [0, 0, 2, 3, 0, 5]


def test_a_copy_leaves_the_hosts_tensors_able_to_grow():
    x = torch.ones(3)
    assert x.to(DEVICE).cpu().resize_(100).shape == x.resize_(100).shape


def test_threads_that_write_parts_of_one_tensor_lose_nothing():
    x = torch.zeros(4, 30, device=DEVICE)

    def fill(row):
        for column in range(30):
            x[row, column] = row + column

    threads = [threading.Thread(target=fill, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert torch.equal(x.cpu(), torch.arange(4.0)[:, None] + torch.arange(30))


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (lambda x: x.double(), TypeError, "does not support float64; use float32"),
        (lambda x: torch.ones(2).double().to(DEVICE), TypeError, "float64"),
        (lambda x: torch.zeros(2, dtype=torch.complex64, device=DEVICE), TypeError, "complex64"),
        (lambda x: x.long() == torch.tensor(2.0).double(), RuntimeError, "support float64"),
        (lambda x: x != torch.ones(3).double(), RuntimeError, "support float64"),
        (lambda x: x * 1j, RuntimeError, "support complex64"),
        (lambda x: torch.normal(x, -x), RuntimeError, "std >= 0"),
        (lambda x: x + torch.ones(3), RuntimeError, "same device"),
        (lambda x: torch.ones(3).add_(x[0, 0]), RuntimeError, "same device"),
        (lambda x: torch.ones(3)[x[0].long()], RuntimeError, "indices must be on the CPU"),
        (lambda x: x + x.t(), RuntimeError, "do not broadcast|must match"),
        (lambda x: x[0].add_(x), RuntimeError, "doesn't match the broadcast shape"),
        (lambda x: x.long().mul_(0.5), RuntimeError, "can't be cast"),
        (lambda x: x[:1].expand(2, 3).add_(1), RuntimeError, "single memory location"),
        (lambda x: x.as_strided([7], [1]), RuntimeError, "out of bounds"),
        (lambda x: x.sum(2), IndexError, "Dimension out of range"),
        (lambda x: x.half().fill_(1e9), RuntimeError, "without overflow"),
        (lambda x: x.new_empty(2**31), errors.TooLargeError, "past the limit"),
        (lambda x: x.new_empty(-1), RuntimeError, "negative"),
        (lambda x: x.view(2, 3, *[1] * 7) + 1, errors.TooLargeError, "9 dimensions"),
    ],
)
def test_bad_input_is_a_clear_error(function, kind, words):
    with pytest.raises(kind, match=words):
        function(torch.ones(2, 3, device=DEVICE))


@pytest.mark.parametrize("dtype", INTEGERS[:3])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.clamp(0, n),
        lambda x, n: x.clamp(-n, 9),
        lambda x, n: x.clamp_min(n),
        lambda x, n: x.clamp_max(n),
        lambda x, n: x**n,
        lambda x, n: x + n,
        lambda x, n: x.add(x, alpha=n),
        lambda x, n: x * -n,
        lambda x, n: x & n,
        lambda x, n: x % (n + 3),
        lambda x, n: x < n,
        lambda x, n: x == n,
        lambda x, n: x.addcmul(x, x, value=n),
        lambda x, n: x.masked_fill(x > 0, torch.tensor(n, device=x.device)),
        lambda x, n: functional.hardtanh(x, 0, n),
        lambda x, n: functional.threshold(x, 1, n),
    ],
)
def test_a_number_past_a_narrow_type_wraps_or_is_refused_as_on_the_cpu(function, dtype):
    x, number = torch.tensor([0, 1, 1], dtype=dtype), 65536
    try:
        function(x, number)
    except RuntimeError as error:
        with pytest.raises(RuntimeError, match=str(error)[:20]):
            function(x.to(DEVICE), number)
    else:
        same(lambda own: function(own, number), x)


@pytest.mark.parametrize("total", [torch.sum, torch.prod, torch.cumsum, torch.cumprod])
def test_a_total_works_in_the_type_of_its_out(total):
    for x in torch.tensor([6e4, 6e4]).half(), torch.tensor([2**30, 2**30, 4]):
        same(lambda own: total(own, 0, out=own.new_empty(0, dtype=torch.float32)), x)


@pytest.mark.parametrize(
    "factors",
    [
        [0, 1e30, 1e30, 1.0],
        [1e-30, 1e30, -1e30, 1e-30, 3],
        [1e30, 1e-30, 1e-30, 1e30],
        [1e30, 1e30, 1e-30, 0, torch.inf],
        [1.4, 1 / 1.4] * 300,
        [0] + [10] * 20,
        [-3, 5, 0, 7],
    ],
)
def test_a_running_product_overflows_only_where_the_cpus_does(factors):
    same(lambda x: x.cumprod(0), torch.tensor(factors), rtol=1e-4, atol=0)


def test_a_write_to_part_of_unbounded_integers_does_not_bound_the_rest():
    x = on_device([7, 7])._neg_view().clone()
    x[0] = 1
    assert x[1].item() == -7


def test_a_data_loader_draws_its_seed_under_the_default_device():
    with torch.device(DEVICE):
        batches = list(torch.utils.data.DataLoader(torch.arange(4.0), 2))
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3]]


def test_float64_may_be_converted_on_the_way():
    x = torch.randn(5, dtype=torch.float64)
    assert torch.equal(x.to(DEVICE, torch.float32).to("cpu", torch.float64), x.float().double())


def test_tensors_print_and_work_in_inference_mode():
    assert repr(on_device([1.5, -2])) == "tensor([ 1.5000, -2.0000], device='inbounds:0')"
    outer = on_device([1.0])
    with torch.inference_mode():
        assert (outer + 1).is_inference() and (outer + 1).add_(1).item() == 3
    assert not (outer + 1).is_inference()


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
