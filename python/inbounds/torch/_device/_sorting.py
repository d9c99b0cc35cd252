"""Sorting, and the operators that are made of it."""

import torch
from torch import Tensor

from ... import _native
from ._layouts import axis_of, preserving
from ._registry import kernel, refuse
from ._tensors import moved, read, wrap


@kernel("sort.stable")
def sort(
    self: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False
) -> tuple[Tensor, Tensor]:
    axis, shape, strides = axis_of(dim, self.dim()), self.shape or (1,), preserving(self)
    values, indices = _native.sort(read(self).reshape(shape), axis, descending)
    bounds = (0, max(shape[axis] - 1, 0))
    return (
        moved(values.reshape(self.shape), self, strides),
        wrap(indices.reshape(self.shape), self, torch.int64, strides, bounds),
    )


@kernel("topk")
def topk(
    self: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    axis, shape = axis_of(dim, self.dim()), self.shape or (1,)
    if not 0 <= k <= shape[axis] or self.dtype is torch.bool:
        refuse()
    if not self.dim():
        return sort(self, stable=True)
    if largest:
        order = list(range(len(shape)))
        order[axis], order[-1] = order[-1], order[axis]
        values, indices = (
            own.permute(order) for own in _native.top_k(read(self).permute(order), k)
        )
    else:
        values, indices = (own.slice(axis, 0, k) for own in _native.sort(read(self), axis, False))
    return moved(values, self), wrap(indices, self, torch.int64, None, (0, max(shape[axis] - 1, 0)))


@kernel("mode.values")
def mode(*_: object, **__: object) -> Tensor:
    """PyTorch's composite kernel would refuse the device, and so keep it from the fallback."""
    return NotImplemented


@kernel("unique_consecutive")
def unique_consecutive(
    self: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    if dim is not None:
        return NotImplemented
    flat = self.reshape(-1)
    is_first = torch.cat([torch.ones_like(flat[:1], dtype=torch.bool), flat[1:] != flat[:-1]])
    starts = is_first.nonzero()[:, 0]
    inverse, counts = starts.new_empty(0), starts.new_empty(0)
    if return_inverse:
        inverse = (is_first.cumsum(0) - 1).view(self.shape)
    if return_counts:
        counts = torch.cat([starts[1:], torch.full_like(starts[:1], len(flat))]) - starts
    return flat[starts], inverse, counts


@kernel("_unique2")
def unique(
    self: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    ordered, order = self.reshape(-1).sort()
    values, inverse, counts = unique_consecutive(ordered, return_inverse, return_counts)
    if return_inverse:
        inverse = inverse.scatter(0, order, inverse).view(self.shape)
    return values, inverse, counts


@kernel("_unique")
def unique_without_counts(self: Tensor, *options: bool) -> tuple[Tensor, Tensor]:
    return unique(self, *options)[:2]
