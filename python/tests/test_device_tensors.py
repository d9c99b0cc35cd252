"""The device's storage, views and indexing, against the CPU."""

import random
import threading

import pytest
import torch
from device_support import DEVICE, on_device, same, significant_strides
from inbounds import errors
from torch.nn import functional
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("device")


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
        assert significant_strides(view(got) + 1) == significant_strides(view(want) + 1)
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


def test_tensors_print_and_work_in_inference_mode():
    assert repr(on_device([1.5, -2])) == "tensor([ 1.5000, -2.0000], device='inbounds:0')"
    outer = on_device([1.0])
    with torch.inference_mode():
        assert (outer + 1).is_inference() and (outer + 1).add_(1).item() == 3
    assert not (outer + 1).is_inference()
