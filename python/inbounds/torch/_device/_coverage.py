"""What `scripts/python/opinfo.py` may ask of the device: which kernels exist, and which ran."""

from . import _registry
from ._fallback import fallbacks
from ._tensors import bounds_of

__all__ = ["bounds_of", "fallbacks", "kernel_names", "record_calls"]


def kernel_names() -> list[str]:
    """The overloads that have a kernel, such as `aten::add.Tensor`. Call `register` first."""
    return [op.name() for op in _registry.kernels]


def record_calls(names: set[str]) -> None:
    """From now on, each kernel that runs adds its name to `names`."""
    _registry.called = names
