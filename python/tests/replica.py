"""One of torchrun's processes in `test_device_processes.py`."""

import copy
import os
from datetime import timedelta

import inbounds.torch
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

inbounds.torch.register()
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
torch.inbounds.set_device(RANK % torch.inbounds.device_count())
DEVICE = torch.device("inbounds", torch.inbounds.current_device())


def collectives(device, dtype):
    """What each collective leaves in tensors that are strided views."""

    def fresh(*shape):
        return (torch.randn(*shape, 2) * 9).to(dtype).to(device)[..., 1]

    def several(*shape):
        return [fresh(*shape) for _ in range(SIZE)]

    def usable(tensor):
        # gloo itself takes the strides of the CPU's tensors for dense.
        return tensor.contiguous() if device == "cpu" else tensor

    torch.manual_seed(RANK)
    last, most = SIZE - 1, dist.ReduceOp.MAX
    calls = [
        (dist.all_reduce, [fresh(3, 5)], {}),
        (dist.all_reduce, [fresh()], {"op": most}),
        (dist.all_reduce, [fresh(0)], {}),
        (dist.broadcast, [fresh(7)], {"src": last}),
        (dist.all_gather, [several(2, 3), fresh(2, 3)], {}),
        (dist.all_gather_into_tensor, [fresh(SIZE * 2, 3), fresh(2, 3)], {}),
        (dist.reduce_scatter_tensor, [fresh(2, 3), fresh(SIZE * 2, 3)], {}),
        (dist.all_to_all_single, [fresh(SIZE, 3), fresh(SIZE, 3)], {}),
        (dist.scatter, [fresh(3), several(3) if RANK == 0 else None], {"src": 0}),
        (dist.gather, [fresh(3), several(3) if last == RANK else None], {"dst": last}),
    ]
    results = []
    for number, (collective, arguments, options) in enumerate(calls):
        arguments = torch.utils._pytree.tree_map_only(torch.Tensor, usable, arguments)
        work = collective(*arguments, **options, async_op=number % 2 == 1)
        assert work is None or (work.wait() and work.wait() and work.is_completed())
        results.append([own for own in arguments if own is not None])
    sent, received, total = (usable(fresh(5)) for _ in range(3))
    sending = dist.isend(sent, (RANK + 1) % SIZE)
    assert dist.recv(received) == (RANK - 1) % SIZE
    sending.wait()
    dist.reduce(total, 0)
    [summed] = dist.all_reduce(sent, async_op=True).get_future().wait()
    assert summed.device == sent.device
    return [*results, received, summed, total * (RANK == 0)]


class Net(nn.Module):
    def __init__(self, spare):
        super().__init__()
        norms = nn.BatchNorm2d(5), nn.BatchNorm1d(5, momentum=None, affine=False)
        self.body = nn.Sequential(nn.Conv2d(3, 5, 3, bias=False), norms[0], nn.Tanh())
        self.head = nn.Sequential(nn.Flatten(2), norms[1], nn.Flatten(), nn.Linear(5 * 5 * 7, 4))
        self.spare = nn.Linear(2, 2) if spare else None

    def forward(self, images):
        return self.head(self.body(images))


def train(shares, hook=None, **options):
    """Three steps, held against the CPU's on the whole batch. `shares` are the batches' sizes."""
    torch.manual_seed(RANK)
    whole = Net(spare="find_unused_parameters" in options or "static_graph" in options)
    own = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)).to(DEVICE)
    replica = DistributedDataParallel(own, **options)
    if hook:
        replica.register_comm_hook(None, hook)
    torch.manual_seed(0)
    whole = Net(spare=own.spare is not None)
    optimizers = [torch.optim.SGD(model.parameters(), 0.01) for model in (whole, own)]
    for _ in range(3):
        images, upstream = torch.randn(sum(shares), 3, 7, 9) + 1, torch.randn(sum(shares), 4)
        (whole(images) * upstream).sum().backward()
        images, upstream = (values.split(shares)[RANK] for values in (images, upstream))
        # With `device_ids`, it moves the input itself.
        logits = replica(images if "device_ids" in options else images.to(DEVICE))
        (logits * upstream.to(DEVICE)).sum().mul(SIZE).backward()
        for got, want in zip(own.parameters(), whole.parameters(), strict=True):
            assert (got.grad is None) == (want.grad is None)
            if want.grad is not None:
                assert got.grad.device == DEVICE
                assert (got.grad.cpu() - want.grad).norm() <= 1e-4 * want.grad.norm()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_close(own.state_dict(), whole.state_dict(), check_device=False, rtol=0, atol=1e-4)


def main():
    dist.init_process_group("inbounds", timeout=timedelta(seconds=100))
    for dtype in (torch.float32, torch.int64):
        assert_close(collectives(DEVICE, dtype), collectives("cpu", dtype), check_device=False)
    stacked = torch.empty(SIZE, 2, device=DEVICE)
    dist.all_gather_into_tensor(stacked, torch.full([2], RANK * 1.0, device=DEVICE))
    assert stacked.tolist() == [[rank, rank] for rank in range(SIZE)]
    objects = [None] * SIZE
    dist.all_gather_object(objects, torch.tensor(RANK, device=DEVICE))
    assert [int(rank) for rank in objects] == list(range(SIZE))
    dist.barrier(device_ids=[DEVICE.index])
    for backend in ("inbounds", "gloo", "inbounds:gloo"):
        ends, own = dist.new_group([0, SIZE - 1], backend=backend), torch.ones(2, device=DEVICE)
        if RANK in (0, SIZE - 1):
            dist.all_reduce(own, group=ends)
            assert own.tolist() == [2, 2]
    # The sum of integers that fit need not.
    with pytest.raises(RuntimeError, match=str(SIZE * 2**30)):
        dist.all_reduce(torch.tensor([2**30], device=DEVICE))

    train([3] * SIZE)
    train([1 + rank for rank in range(SIZE)], device_ids=[DEVICE.index], bucket_cap_mb=1e-4)
    if SIZE == 2:
        train([3, 0], gradient_as_bucket_view=True)
        train([2, 2], find_unused_parameters=True)
        train([2, 2], static_graph=True)
        train([2, 2], hook=default_hooks.allreduce_hook)

    # A process that has gone is an error in the others, whichever way they wait.
    dist.barrier()
    print(f"replica {RANK} is right", flush=True)
    if RANK:
        os._exit(0)
    for wait in (lambda work: work.wait(), lambda work: work.get_future().wait()):
        with pytest.raises(RuntimeError, match=r"(?i)connection|peer"):
            wait(dist.all_reduce(torch.ones(3, device=DEVICE), async_op=True))
    dist.destroy_process_group()


main()
