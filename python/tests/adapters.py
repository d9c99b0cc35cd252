"""`torch.inbounds`, in a process that `test_device_processes.py` gives a small budget and, where it
can, two adapters."""

import copy
import gc
import io
import os
import threading

import inbounds.torch
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

# Autograd starts its threads now, before it knows of the device.
torch.ones(1, requires_grad=True).sum().backward()
inbounds.torch.register()
MIB = 1 << 20
BUDGET = int(os.environ["INBOUNDS_MEMORY_BUDGET"])
LAST = torch.device("inbounds", torch.inbounds.device_count() - 1)


def test_adapters_are_counted_and_opened_at_first_use():
    assert torch.inbounds.is_available() and not torch.inbounds.is_initialized()
    assert torch.accelerator.device_count() == LAST.index + 1 >= int(os.environ["ADAPTERS"])
    assert torch.inbounds.get_device_name() == inbounds.adapter()
    assert torch.inbounds.is_initialized()
    absent = f"inbounds:{LAST.index + 1}"
    for call in (torch.ones(1).to, torch.inbounds.set_device, torch.inbounds.synchronize):
        with pytest.raises(ValueError, match=f"no device {absent}"):
            call(absent)
    with pytest.raises(ValueError, match="but got cpu"):
        torch.inbounds.set_device("cpu")


def gradients(model, first, second):
    hidden = model[:3].to(first)(torch.linspace(-1, 2, 294).view(2, 3, 7, 7).to(first))
    model[3:].to(second)(hidden.to(second)).square().sum().backward()
    return [weight.grad.cpu() for weight in model.parameters()]


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.Tanh(), nn.Conv2d(8, 2, 1))


@pytest.mark.parametrize("first", ["inbounds:0", LAST], ids=str)
def test_a_model_trains_on_the_last_adapter_and_across_two(first):
    want = gradients(network(), "cpu", "cpu")
    assert_close(gradients(network(), first, LAST), want, rtol=1e-4, atol=1e-4)


def test_moving_a_model_keeps_its_parameters_and_their_ties():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    weight = model[1].weight = model[0].weight
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for device in map(torch.device, ["inbounds:0", LAST, "cpu"]):
        model.to(device)
        assert model[0].weight is model[1].weight is weight and weight.device == device
        before = weight.detach().clone()
        model(torch.ones(2, device=device)).sum().backward()
        optimizer.step()
        assert_close(weight.detach(), before - 0.1 * weight.grad)
    assert model.to(LAST).to("meta")[0].weight.is_meta


def test_tensors_keep_their_adapter_and_do_not_mix():
    own, file = torch.arange(3.0, device=LAST), io.BytesIO()
    torch.save(own, file)
    for other in (copy.deepcopy(own), torch.load(io.BytesIO(file.getvalue())), own.new_ones(2) * 2):
        assert other.device == LAST and other[-1] == 2
    for stranger in {torch.device("cpu"), torch.device("inbounds:0")} - {LAST}:
        for mix in (torch.add, torch.dot, lambda *both: torch.cat(both)):
            with pytest.raises(RuntimeError, match="device"):
                mix(own, own.to(stranger))


def placed():
    host = torch.ones(2, requires_grad=True)
    made = [host.to("inbounds"), host.inbounds(), host.to("inbounds:0").to("inbounds", torch.half)]
    made += [make([1], device="inbounds") for make in (torch.tensor, torch.zeros, torch.randn)]
    made.append(nn.Linear(1, 1).to("inbounds").weight)
    assert torch.autograd.grad(made[2].sum(), host)[0].tolist() == [1, 1]
    return {tensor.device.index for tensor in made} | {torch.accelerator.current_device_index()}


def test_a_bare_name_means_the_current_device():
    with torch.inbounds.device(LAST):
        assert placed() == {LAST.index}
        thread = threading.Thread(target=torch.inbounds.set_device, args=[0])
        thread.start()
        thread.join()
        assert torch.inbounds.current_device() == LAST.index
    assert placed() == {0}


@pytest.mark.parametrize("module", [torch.inbounds, torch.accelerator])
def test_memory_figures_follow_a_tensor(module):
    def in_use():
        module.synchronize(LAST)
        return module.memory_allocated(LAST)

    gc.collect()
    module.empty_cache()
    before = in_use()
    module.reset_peak_memory_stats(LAST)
    tensor = torch.rand(MIB, device=LAST)
    assert in_use() == before + 4 * MIB
    assert torch.inbounds.mem_get_info(LAST) == (BUDGET - in_use(), BUDGET)
    del tensor
    assert in_use() == before
    assert min(module.max_memory_allocated(LAST), module.memory_reserved(LAST)) >= before + 4 * MIB
    module.empty_cache()
    assert module.memory_reserved(LAST) == before


def test_no_function_of_the_accelerator_s_memory_needs_an_allocator():
    kept = torch.rand(99, device="inbounds")
    for name in torch.accelerator.memory.__all__:
        getattr(torch.accelerator, name)()
    most = torch.accelerator.max_memory_allocated()
    assert torch.accelerator.max_memory_reserved() >= most >= kept.nbytes


def test_an_exhausted_budget_is_pytorch_s_error_and_a_smaller_batch_works():
    def step(model, batch, device):
        model.zero_grad()
        model(images[:batch].to(device)).square().mean().backward()
        return [weight.grad.cpu() for weight in model.parameters()]

    model, images = network().to("inbounds"), torch.rand(256, 3, 66, 66)
    batch, failed_in = 256, set()
    while True:
        try:
            got = step(model, batch, "inbounds")
            break
        except torch.OutOfMemoryError as error:
            # What libraries that halve a batch look for.
            assert " out of memory." in str(error)
            failed_in.add("backward" in str(error))
            batch = batch * 7 // 8
    assert failed_in == {False, True}
    assert_close(got, step(network(), batch, "cpu"), rtol=1e-3, atol=1e-4)
    for large in (torch.ones(BUDGET // 4 + 1).to, lambda to: torch.rand(BUDGET, device=to)):
        with pytest.raises(torch.OutOfMemoryError):
            large("inbounds")


def test_the_state_of_random_numbers_is_saved_and_restored():
    state = torch.inbounds.get_rng_state()
    with torch.random.fork_rng([0], device_type="inbounds"):
        first = torch.rand(9, device=LAST)
    assert torch.equal(torch.rand(9, device=LAST), first)
    assert not torch.equal(torch.rand(9, device=LAST), first)
    torch.inbounds.set_rng_state(state)
    assert torch.equal(torch.rand(9, device=LAST), first)
    for reentrant in (False, True):
        ones = torch.ones(99, device=LAST, requires_grad=True)
        kept = checkpoint(nn.functional.dropout, ones, use_reentrant=reentrant)
        kept.sum().backward()
        assert torch.equal(ones.grad, kept)
