"""`torch.accelerator` and device indices.

PyTorch takes a backend that is written in Python to have one device and no allocator. These
replacements give it several, with their memory figures.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from . import _devices, _module, _private
from ._devices import NAME
from ._private import Overload
from ._registry import kernel

SHARED_NAMES = [
    *["synchronize", "empty_cache", "memory_stats", "reset_peak_memory_stats"],
    *["memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"],
]
# What takes the place of each function of `torch.accelerator`.
FUNCTIONS = {name: getattr(_module, name) for name in SHARED_NAMES} | {
    "current_device_index": _module.current_device,
    "set_device_index": _module.set_device,
    "device_index": _module.device,
    "get_memory_info": _module.mem_get_info,
    # There is neither a pool of pinned memory nor a running total.
    "empty_host_cache": lambda: None,
    "reset_accumulated_memory_stats": lambda device=None: None,
}

_library = torch.library.Library("aten", "IMPL")


@kernel("record_stream")
def record_stream(self: Tensor, stream: torch.Stream) -> None:
    """A device has one queue, and keeps each buffer until the work on it is done."""


@kernel("_has_compatible_shallow_copy_type")
@kernel("_has_compatible_shallow_copy_type", key="AutogradPrivateUse1")
def may_take_data(self: Tensor, source: Tensor) -> bool:
    """Without this `Module.to` makes new parameters, which breaks ties and earlier optimisers."""
    return all(
        own.device.type in (NAME, "cpu", "cuda", "mps", "xpu")
        and own.layout is torch.strided
        and not (own.is_nested or own.is_quantized)
        for own in (self, source)
    )


def _to(op: Overload, *args: Any, **kwargs: Any) -> Tensor:
    def indexed(value: Any) -> Any:
        is_bare = isinstance(value, torch.device) and value == torch.device(NAME)
        return torch.device(NAME, _devices.current()) if is_bare else value

    return op.decompose(*map(indexed, args), **{key: indexed(own) for key, own in kwargs.items()})


@functools.cache
def _follow_current_device() -> None:
    """`to("inbounds")` would mean device 0. Only a program that chooses another pays for this."""
    for op in (torch.ops.aten.to.device, torch.ops.aten.to.dtype_layout):
        for key in ("CPU", "AutogradCPU", "PrivateUse1", "AutogradPrivateUse1"):
            _library.impl(op, functools.partial(_to, op), key)


def install() -> None:
    for name, function in FUNCTIONS.items():
        for owner in (torch.accelerator, torch.accelerator.memory):
            if hasattr(owner, name):
                setattr(owner, name, function)
    _devices.on_leaving_first.append(_follow_current_device)
    _private.run_backward_on_calling_thread()
