"""Copies between types, layouts and devices."""

from typing import Any

import torch
from torch import Tensor

from ... import _native
from ...errors import UnsupportedError
from ._devices import NAME, gpu, index_of
from ._dtypes import Array, Bounds, converted, fetch, filler, supported
from ._layouts import preserving
from ._registry import kernel
from ._tensors import (
    bounds_of,
    download,
    is_ours,
    read,
    read_once,
    upload,
    wrap_exact,
    write_exact,
)


def _signed(source: Tensor, array: Array) -> Array:
    """`array` is what the storage has. Only copies meet a view that is negated lazily."""
    return _native.apply("neg", array) if source.is_neg() else array


def _values_on(source: Tensor, index: int, dtype: torch.dtype) -> tuple[Array, Bounds | None]:
    """The elements of a tensor of any device, as `dtype` on the device `index`."""
    if source.get_device() != index or not is_ours(source):
        return upload(source.cpu(), index, dtype)
    array = _signed(source, read(source))
    bounds = None if source.is_neg() else bounds_of(source)
    return converted(array, source.dtype, dtype, bounds)


@kernel("copy_")
def copy_(self: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    if src.shape != self.shape:
        src.expand(self.shape)
    if not is_ours(self):
        return self.copy_(download(_signed(src, read_once(src))))
    array, bounds = _values_on(src, self.get_device(), self.dtype)
    write_exact(self, _signed(self, array), None if self.is_neg() else bounds)
    return self


@kernel("_to_copy")
def _to_copy(
    self: Tensor,
    *,
    dtype: torch.dtype | None = None,
    layout: torch.layout | None = None,
    device: torch.device | None = None,
    memory_format: torch.memory_format | None = None,
    **_: Any,
) -> Tensor:
    if layout not in (None, torch.strided):
        raise UnsupportedError(f"the {NAME} device has no tensors in {layout}")
    dtype, device = dtype or self.dtype, device or self.device
    strides = preserving(self, memory_format)
    if device.type != NAME:
        copy = torch.empty_strided(self.shape, strides, dtype=dtype, device=device)
        return copy if copy.is_meta else copy_(copy, self)
    array, bounds = _values_on(self, index_of(device), supported(dtype))
    return wrap_exact(array, device, dtype, strides, bounds)


@kernel("clone")
def clone(self: Tensor, *, memory_format: torch.memory_format | None = None) -> Tensor:
    array, bounds = _values_on(self, self.get_device(), self.dtype)
    return wrap_exact(array, self, self.dtype, preserving(self, memory_format), bounds)


@kernel("_local_scalar_dense")
def item(self: Tensor) -> float:
    if not self.numel():
        raise RuntimeError("a Tensor with 0 elements cannot be converted to Scalar")
    if self.dtype.is_floating_point:
        return fetch(read(self)).item(0)
    low, high = bounds_of(self)
    value = low if low == high else fetch(read(self)).item(0)
    return bool(value) if self.dtype is torch.bool else value


@kernel("fill_.Scalar", "fill_.Tensor")
def fill_(self: Tensor, value: Any) -> Tensor:
    part = self
    if 0 in self.stride():
        pairs = zip(self.shape, self.stride(), strict=True)
        part = self.as_strided([n if by else min(n, 1) for n, by in pairs], self.stride())
    if isinstance(value, Tensor):
        if value.dim():
            raise RuntimeError(f"fill_ takes a tensor of 0 dimensions, and not of {value.dim()}")
        copy_(part, value)
        return self
    value = filler(value, self.dtype)
    bounds = None if isinstance(value, float) else (value, value)
    write_exact(part, _native.full(gpu(self.get_device()), part.shape, value), bounds)
    return self


@kernel("zero_")
def zero_(self: Tensor) -> Tensor:
    return fill_(self, 0)
