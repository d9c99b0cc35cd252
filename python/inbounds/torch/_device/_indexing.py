"""Reading and writing by tensors of indices, and by masks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _native
from ..._native import elementwise
from ..._runtime import device_work
from ...errors import InvalidIndexError
from ._dtypes import I32, LIMITS, UNSAFE, Array, Bounds, filler, joined
from ._layouts import Sizes, axis_of, broadcast, following, row_major
from ._registry import kernel, refuse
from ._tensors import (
    bounds_of,
    is_ours,
    mixed_devices,
    moved,
    outside,
    read,
    wrap,
    write,
)

_INDEX_TYPES = (torch.int64, torch.int32)
_MASK_TYPES = (torch.bool, torch.uint8)


def _positions(index: Tensor, axis: int, size: int, from_end: bool = False) -> Array:
    """`index`, checked against an axis of `size`. With `from_end`, it may be negative."""
    array = read(index)
    if index.dtype not in _INDEX_TYPES and index.numel():
        refuse()
    if (value := outside(index, -size if from_end else 0, size - 1)) is not None:
        raise InvalidIndexError(
            f"index {value} is out of bounds for dimension {axis} with size {size}"
        )
    if from_end and bounds_of(index)[0] < 0 and size:
        return elementwise("IntegerMod", False, array, size)
    return array.cast(False)


def _with_axis(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() else tensor.view(1)


@kernel("nonzero")
def nonzero(self: Tensor) -> Tensor:
    array = device_work(_native.nonzero)(read(self))
    return wrap(array, self, torch.int64, None, (0, max((1, *self.shape)) - 1))


@kernel("index_select")
def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
    axis, source = axis_of(dim, self.dim()), _with_axis(self)
    if index.dim() > 1 or (not self.dim() and index.numel() != 1):
        refuse()
    places = _positions(index, axis, source.shape[axis]).reshape([index.numel()])
    array = read(source).gather(axis, places)
    return moved(array if self.dim() else array.reshape(()), self)


def _along(self: Tensor, dim: int, index: Tensor) -> tuple[int, Array]:
    """The axis and the positions of a gather or a scatter."""
    axis, sizes, own = axis_of(dim, self.dim()), self.shape or (1,), index.shape or (1,)
    if len(own) != len(sizes) or any(n > sizes[a] for a, n in enumerate(own) if a != axis):
        refuse()
    return axis, _positions(index, axis, sizes[axis]).reshape(own)


@kernel("gather")
def gather(self: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    if not index.numel():
        axis_of(dim, self.dim())
        return self.new_empty(index.shape)
    array = _native.gather_along(read(_with_axis(self)), *_along(self, dim, index))
    return moved(array.reshape(index.shape), self)


def _combining(mode: str, self: Tensor, source: Tensor, count: int) -> tuple[str, Bounds | None]:
    """The library's mode for `count` updates from `source`, and the bounds of the result."""
    if self.is_floating_point():
        return mode, None
    (low, high), (least, most) = bounds_of(self), bounds_of(source)
    if self.dtype is torch.bool:
        mode = {"sum": "amax", "prod": "amin"}.get(mode, mode)
    if mode == "sum":
        return mode, (low + min(least, 0) * count, high + max(most, 0) * count)
    return mode, UNSAFE if mode == "prod" else joined((low, high), (least, most))


def _scattered(self: Tensor, dim: int, index: Tensor, source: Any, mode: str) -> Tensor:
    if not isinstance(source, Tensor):
        source = self.new_full(index.shape, filler(source, self.dtype))
    if source.dtype is not self.dtype:
        refuse()
    if not index.numel():
        axis_of(dim, self.dim())
        return self.clone()
    axis, places = _along(self, dim, index)
    source, shape = _with_axis(source), places.shape
    if source.dim() != len(shape) or any(n > source.shape[a] for a, n in enumerate(shape)):
        refuse()
    array, updates = read(_with_axis(self)), read(source.as_strided(shape, source.stride()))
    mode, bounds = _combining(mode, self, source, shape[axis])
    array = _native.scatter(array, axis, places, updates, mode)
    return wrap(array.reshape(self.shape), self, None, None, bounds)


@kernel("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
def scatter(
    self: Tensor, dim: int, index: Tensor, src: Any, *, reduce: str | None = None
) -> Tensor:
    mode = {None: "replace", "add": "sum", "multiply": "prod"}.get(reduce) or refuse()
    return _scattered(self, dim, index, src, mode)


@kernel("scatter_add")
def scatter_add(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _scattered(self, dim, index, src, "sum")


@kernel("scatter_reduce.two")
def scatter_reduce(
    self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    low, high = LIMITS.get(self.dtype, (-math.inf, math.inf))
    neutrals = {"sum": 0, "mean": 0, "prod": 1, "amax": low, "amin": high}
    if reduce not in neutrals or (reduce == "mean" and self.dtype is torch.bool):
        refuse()
    if not include_self:
        self = _scattered(self, dim, index, neutrals[reduce], "replace")
    if reduce != "mean":
        return _scattered(self, dim, index, src, reduce)
    counts = torch.full_like(self, include_self, dtype=torch.int32)
    counts = _scattered(counts, dim, index, 1, "sum").clamp(min=1)
    sums = _scattered(self, dim, index, src, "sum")
    return sums / counts if self.is_floating_point() else (sums // counts).to(self.dtype)


class _Picks(NamedTuple):
    """What tensors of indices pick from a tensor."""

    # The axes that they index, and the others.
    axes: list[int]
    others: list[int]
    # Positions in those axes, taken as one.
    places: Array
    # How many of the other axes come before those of `places` in the result.
    leading: int

    def shape(self, source: Tensor) -> Sizes:
        sizes = [source.shape[axis] for axis in self.others]
        return (*sizes[: self.leading], *self.places.shape, *sizes[self.leading :])


def _picks(self: Tensor, indices: Sequence[Tensor | None]) -> _Picks:
    by_axis: dict[int, Tensor] = {}
    axis = 0
    for index in indices:
        if index is not None and not index.is_cpu and index.device != self.device:
            raise mixed_devices(self.device, index.device)
        if index is None:
            axis += 1
        elif index.dtype in _MASK_TYPES:
            if index.shape != self.shape[axis : axis + index.dim()] or not index.dim():
                refuse()
            by_axis.update(enumerate(index.nonzero().unbind(1), axis))
            axis += index.dim()
        else:
            by_axis[axis] = index if index.dtype in _INDEX_TYPES else refuse()
            axis += 1
    if axis > self.dim() or not by_axis:
        refuse()
    shape, places = broadcast(*(index.shape for index in by_axis.values())), None
    for axis, index in by_axis.items():
        size = self.shape[axis]
        # As on the CPU, indices that pick nothing are not checked.
        index = index.expand(shape) if 0 in shape else index
        own = _positions(index.to(self.device), axis, size, from_end=True)
        if places is not None:
            before = elementwise("IntegerMul", False, places, size)
            own = elementwise("IntegerAdd", False, before, own)
        places = own
    assert places is not None
    axes = list(by_axis)
    others = [axis for axis in range(self.dim()) if axis not in by_axis]
    return _Picks(axes, others, places, axes[0] if axes[-1] - axes[0] < len(axes) else 0)


@kernel("index.Tensor")
def index(self: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    if not is_ours(self):
        raise RuntimeError(f"indices must be on the CPU or on the tensor's device, {self.device}")
    axes, others, places, leading = picks = _picks(self, indices)
    groups = others[:leading], axes, others[leading:]
    array = read(self).permute([axis for group in groups for axis in group])
    array = array.reshape([math.prod(self.shape[axis] for axis in group) for group in groups])
    shape = picks.shape(self)
    array = array.gather(1, places.reshape([math.prod(places.shape)])).reshape(shape)
    if self.is_contiguous():
        return moved(array, self)
    # As on the CPU, the other axes keep their order, and the indices order their own.
    strides = [self.stride(axis) for axis in others]
    strides[leading:leading] = [0] * len(places.shape)
    own = (*places.shape, *[1] * (len(others) - leading))
    return moved(array, self, following((shape, tuple(strides)), (own, row_major(own)))[1])


def _put(self: Tensor, picks: _Picks, values: Tensor, mode: str) -> tuple[Array, Bounds | None]:
    """The elements of `self`, with `values` combined into those that are picked."""
    axes, others, places, leading = picks
    shape, count = picks.shape(self), math.prod(places.shape)
    if values.dtype is not self.dtype or broadcast(values.shape, shape) != shape:
        refuse()
    before, after = math.prod(shape[:leading]), math.prod(shape[leading + len(places.shape) :])
    updates = read(values).broadcast_to(shape).reshape([before, count, after]).permute([1, 0, 2])
    order = axes + others
    sizes = [self.shape[axis] for axis in order]
    rows = read(self).permute(order).reshape([math.prod(sizes[: len(axes)]), before, after])
    mode, bounds = _combining(mode, self, values, count)
    rows = _native.scatter(rows, None, places.reshape([count, 1]), updates, mode)
    return rows.reshape(sizes).permute(sorted(range(len(order)), key=order.__getitem__)), bounds


@kernel("_index_put_impl_")
def index_put_(
    self: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor:
    if not is_ours(self):
        raise mixed_devices(self.device, "inbounds")
    given = [(axis, own) for axis, own in enumerate(indices) if own is not None]
    if len(given) == 1 and not accumulate and values.numel() == 1 and values.dim() <= 1:
        [(axis, mask)] = given
        rest = self.dim() - axis - mask.dim()
        # One value under a mask needs no count of the places, and so no wait.
        if mask.dtype is torch.bool and mask.shape == self.shape[axis : axis + mask.dim()]:
            mask = mask.to(self.device).reshape((*mask.shape, *[1] * rest))
            return self.masked_fill_(mask, values.reshape(()))
    values = values if values.dim() else values.to(self.device)
    write(self, *_put(self, _picks(self, indices), values, "sum" if accumulate else "replace"))
    return self


def _put_along(self: Tensor, dim: int, index: Tensor, source: Tensor, mode: str) -> Tensor:
    """`self`, with the slices of `source` combined into those that `index` names."""
    axis, whole = axis_of(dim, self.dim()), _with_axis(self)
    if index.dim() > 1:
        refuse()
    places = _positions(index, axis, whole.shape[axis], from_end=mode == "fill")
    others = [own for own in range(whole.dim()) if own != axis]
    picks = _Picks([axis], others, places.reshape([index.numel()]), axis)
    if mode != "fill" and _with_axis(source).shape != picks.shape(whole):
        refuse()
    array, bounds = _put(whole, picks, source, "replace" if mode == "fill" else mode)
    return wrap(array.reshape(self.shape), self, None, None, bounds)


@kernel("index_add")
def index_add(self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    if alpha != 1:
        source = (source * filler(alpha, source.dtype)).to(source.dtype)
    return _put_along(self, dim, index, source, "sum")


@kernel("index_copy")
def index_copy(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _put_along(self, dim, index, source, "replace")


@kernel("index_fill_.int_Scalar", "index_fill_.int_Tensor")
def index_fill_(self: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    return self.copy_(_put_along(self, dim, index, self.new_empty(()).fill_(value), "fill"))


@kernel("take")
def take(self: Tensor, index: Tensor) -> Tensor:
    places = _positions(index, 0, self.numel(), from_end=True)
    return moved(read(self).reshape([self.numel()]).gather(0, places), self)


@kernel("put_")
def put_(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    if index.numel() != source.numel() or index.dtype is not torch.int64:
        refuse()
    flat = index_put_(self.flatten().clone(), [index.flatten()], source.flatten(), accumulate)
    return self.copy_(flat.view(self.shape))


@kernel("masked_select")
def masked_select(self: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype is not torch.bool:
        refuse()
    shape = broadcast(self.shape, mask.shape)
    return index(self.expand(shape).flatten(), [mask.expand(shape).flatten()])


@kernel("masked_scatter_")
def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if mask.dtype is not torch.bool or broadcast(self.shape, mask.shape) != self.shape:
        refuse()
    places = mask.expand(self.shape).flatten().nonzero()
    return put_(self, places, source.flatten()[: len(places)])


@kernel("bincount")
def bincount(self: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    if self.dim() != 1 or self.is_floating_point() or self.dtype is torch.bool or minlength < 0:
        refuse()
    if weights is not None and (weights.dtype is not torch.float32 or weights.shape != self.shape):
        refuse()
    terms = torch.ones_like(self, dtype=torch.int64) if weights is None else weights
    size = max(int(self.max()) + 1 if len(self) else 0, minlength)
    return index_add(terms.new_zeros(size), 0, self.long(), terms)


@kernel("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, *, output_size: int | None = None) -> Tensor:
    if repeats.dim() != 1 or repeats.dtype not in _INDEX_TYPES:
        refuse()
    total = int(repeats.sum())
    if outside(repeats, 0, I32[1]) is not None or output_size not in (None, total):
        refuse()
    # Each element of the result is the number of runs that end at or before it.
    ends = repeats.cumsum(0)
    marks = index_add(repeats.new_zeros(total + 1), 0, ends, torch.ones_like(repeats))
    array = _native.cumsum(read(marks[:total]), 0)
    return wrap(array, repeats, None, None, (0, max(len(repeats) - 1, 0)))
