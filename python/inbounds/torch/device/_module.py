"""`torch.inbounds`: what `torch.cuda` is to CUDA.

A `device` is an index, a `torch.device` or its name, and `None` is the current one.
"""

import contextlib
from collections.abc import Iterator

import torch

from ..._runtime import device_work
from . import _devices
from ._devices import Device, gpu, index_of


def is_available() -> bool:
    """Whether there is an adapter. It loads the driver, which no process forked later can use."""
    return device_count() > 0


def is_initialized() -> bool:
    return bool(_devices.opened())


def device_count() -> int:
    return len(_devices.adapters())


def get_device_name(device: Device = None) -> str:
    return gpu(index_of(device)).adapter


def current_device() -> int:
    return _devices.current()


def set_device(device: Device) -> None:
    """Chooses what `"inbounds"` means with no index. A negative index changes nothing."""
    if not (isinstance(device, int) and device < 0):
        _devices.make_current(index_of(device))


@contextlib.contextmanager
def device(device: Device) -> Iterator[None]:
    """`set_device`, for the length of a `with` block."""
    before = current_device()
    set_device(device)
    try:
        yield
    finally:
        set_device(before)


def synchronize(device: Device = None) -> None:
    """Waits for the work that all threads have given to the device."""
    device_work(gpu(index_of(device)).synchronize)()


def empty_cache() -> None:
    """Gives idle buffers and packed weights back to the driver, on every open device."""
    for own in _devices.opened().values():
        device_work(own.trim_memory)()


def memory_allocated(device: Device = None) -> int:
    """The bytes of tensors, packed weights, and unfinished work."""
    return memory_stats(device)["allocated_bytes.all.current"]


def max_memory_allocated(device: Device = None) -> int:
    return memory_stats(device)["allocated_bytes.all.peak"]


def memory_reserved(device: Device = None) -> int:
    """`memory_allocated`, and the idle buffers that are kept for reuse."""
    return memory_stats(device)["reserved_bytes.all.current"]


def max_memory_reserved(device: Device = None) -> int:
    """A lower bound, since the peak of the idle buffers is not recorded."""
    return max(max_memory_allocated(device), memory_reserved(device))


def memory_stats(device: Device = None) -> dict[str, int]:
    in_use, pooled, peak, _ = gpu(index_of(device)).memory()
    return {
        "allocated_bytes.all.current": in_use,
        "allocated_bytes.all.peak": peak,
        "reserved_bytes.all.current": in_use + pooled,
    }


def reset_peak_memory_stats(device: Device = None) -> None:
    gpu(index_of(device)).reset_peak_memory()


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free bytes of the budget, and the budget, which `INBOUNDS_MEMORY_BUDGET` sets."""
    in_use, _, _, budget = gpu(index_of(device)).memory()
    return budget - in_use, budget


def get_rng_state(device: Device = None) -> torch.Tensor:
    """The state of the CPU's generator, from which every device draws its seeds."""
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    torch.set_rng_state(new_state)


def manual_seed(seed: int) -> None:
    """Seeds the CPU's generator, from which every device draws its seeds."""
    torch.default_generator.manual_seed(seed)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


manual_seed_all = manual_seed
_is_in_bad_fork = _devices.is_forked
