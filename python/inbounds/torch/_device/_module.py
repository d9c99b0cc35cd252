"""`torch.inbounds`: what `torch.cuda` is to CUDA. `torch.accelerator` calls these functions too.

A `device` is an index, a `torch.device` or its name, and `None` is the current device.

`inbounds:0` is the adapter that `inbounds.adapter()` names. `inbounds:1` and on are the other
adapters of its backend that `WGPU_ADAPTER_NAME` allows. A software driver does not count beside a
real GPU. Each device has its own memory budget, and a copy between two goes through the host.

`help(inbounds.torch.register)` describes the device's types, operators and limits.
"""

import contextlib
from collections.abc import Iterator

import torch

from ... import _native, _runtime
from . import _devices
from ._devices import Device

__all__ = [
    "current_device",
    "device",
    "device_count",
    "empty_cache",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_rng_state",
    "is_available",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "synchronize",
]


def _gpu(device: Device) -> _native.Gpu:
    return _devices.gpu(_devices.index_of(device))


def is_available() -> bool:
    """Whether there is an adapter. It loads the driver, which no process forked later can use."""
    return device_count() > 0


def is_initialized() -> bool:
    """Whether PyTorch has opened one of the devices yet."""
    return bool(_devices.opened())


def device_count() -> int:
    """The number of adapters. Like `is_available`, it loads the driver."""
    return len(_devices.adapters())


def get_device_name(device: Device = None) -> str:
    """Opens the device, and describes its adapter."""
    return _gpu(device).adapter


def current_device() -> int:
    """The index that `"inbounds"` means. A thread that has set none follows the main thread."""
    return _devices.current()


def set_device(device: Device) -> None:
    """Chooses what `"inbounds"` with no index means in this thread. A negative index is ignored."""
    if not (isinstance(device, int) and device < 0):
        _devices.make_current(_devices.index_of(device))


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
    _runtime.device_work(_gpu(device).synchronize)()


def empty_cache() -> None:
    """Gives idle buffers and packed weights back to the driver, on every open device."""
    for own in _devices.opened().values():
        _runtime.device_work(own.trim_memory)()


def memory_allocated(device: Device = None) -> int:
    """The bytes of tensors, packed weights, and unfinished work."""
    return memory_stats(device)["allocated_bytes.all.current"]


def max_memory_allocated(device: Device = None) -> int:
    """The peak of `memory_allocated` since the start, or since `reset_peak_memory_stats`."""
    return memory_stats(device)["allocated_bytes.all.peak"]


def memory_reserved(device: Device = None) -> int:
    """`memory_allocated`, and the idle buffers that are kept for reuse."""
    return memory_stats(device)["reserved_bytes.all.current"]


def max_memory_reserved(device: Device = None) -> int:
    """A lower bound on the peak of `memory_reserved`, which is not recorded."""
    return max(max_memory_allocated(device), memory_reserved(device))


def memory_stats(device: Device = None) -> dict[str, int]:
    """`memory_allocated`, its peak and `memory_reserved`, under the keys that CUDA uses."""
    in_use, pooled, peak, _ = _gpu(device).memory()
    return {
        "allocated_bytes.all.current": in_use,
        "allocated_bytes.all.peak": peak,
        "reserved_bytes.all.current": in_use + pooled,
    }


def reset_peak_memory_stats(device: Device = None) -> None:
    """Starts `max_memory_allocated` again from the bytes now in use."""
    _gpu(device).reset_peak_memory()


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free bytes of the budget, and the budget, which `INBOUNDS_MEMORY_BUDGET` sets."""
    in_use, _, _, budget = _gpu(device).memory()
    return budget - in_use, budget


def get_rng_state(device: Device = None) -> torch.Tensor:
    """The state of the CPU's generator, from which every device draws its seeds."""
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    """Restores the CPU's generator to a state from `get_rng_state`."""
    torch.set_rng_state(new_state)


def manual_seed(seed: int) -> None:
    """Seeds the CPU's generator, from which every device draws its seeds."""
    torch.default_generator.manual_seed(seed)


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The types that `torch.autocast("inbounds")` accepts."""
    return [torch.float16, torch.bfloat16]


manual_seed_all = manual_seed
_is_in_bad_fork = _devices.is_forked
