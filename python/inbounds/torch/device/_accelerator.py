"""What PyTorch asks of a device in C++, where one in Python always has one index and no memory."""

import functools
from typing import Any

import torch
from torch import Tensor

from . import _devices, _module, _private
from ._devices import NAME
from ._private import Overload
from ._registry import kernel

# Those of `torch.accelerator`, by their names in `torch.inbounds`.
FUNCTIONS = {
    "current_device_index": "current_device",
    "set_device_index": "set_device",
    "device_index": "device",
    "get_memory_info": "mem_get_info",
    **{own: own for own in ["synchronize", "empty_cache", "reset_peak_memory_stats"]},
    **{own: own for own in ["memory_stats", "memory_allocated", "max_memory_allocated"]},
    "memory_reserved": "memory_reserved",
}

_library = torch.library.Library("aten", "IMPL")


@kernel("record_stream")
def record_stream(self: Tensor, stream: torch.Stream) -> None:
    """A device has one queue, and keeps each buffer until the work on it is done."""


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
    for theirs, ours in FUNCTIONS.items():
        for owner in (torch.accelerator, torch.accelerator.memory):
            if hasattr(owner, theirs):
                setattr(owner, theirs, getattr(_module, ours))
    _devices.on_leaving_first.append(_follow_current_device)
    _private.run_backward_on_calling_thread()
