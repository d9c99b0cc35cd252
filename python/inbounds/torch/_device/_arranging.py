"""Operators that put elements in other places, whatever their values."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from ... import _native
from ._dtypes import filler, joined, promoted
from ._layouts import axes_of, axis_of, format_of, preserving
from ._registry import kernel, refuse
from ._tensors import bounds_of, constant, moved, read, read_as, wrap, wrap_exact


@kernel("cat")
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if not all(own.dim() for own in tensors):
        refuse()
    dtype = promoted(tensors)
    # An empty vector joins tensors of any shape.
    parts = [own for own in tensors if own.shape != (0,)]
    axis = axis_of(dim, parts[0].dim()) if parts else 0
    arrays, all_bounds = zip(*(read_as(own, dtype) for own in parts or tensors), strict=True)
    array = _native.concat(arrays, axis)
    formats = {format_of(own, array.shape) for own in tensors}
    strides = formats.pop() if len(formats) == 1 else None
    return wrap_exact(array, (parts or tensors)[0], dtype, strides, joined(*all_bounds))


@kernel("flip")
def flip(self: Tensor, dims: Sequence[int]) -> Tensor:
    return moved(_native.flip(read(self), axes_of(dims, self.dim())), self, preserving(self))


@kernel("roll")
def roll(self: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    if not shifts or len(shifts) != max(len(dims), 1) or (dims and not self.dim()):
        refuse()
    rolled = self if dims else self.reshape(-1)
    for shift, dim in zip(shifts, dims or [0], strict=True):
        axis = axis_of(dim, rolled.dim())
        cut = -shift % (rolled.shape[axis] or 1)
        rolled = cat(rolled.tensor_split([cut], axis)[::-1], axis)
    return rolled if dims else rolled.view(self.shape)


@kernel("repeat")
def repeat(self: Tensor, repeats: Sequence[int]) -> Tensor:
    if len(repeats) < self.dim() or min(repeats, default=0) < 0:
        refuse()
    shape = [1] * (len(repeats) - self.dim()) + list(self.shape)
    array = read(self).reshape(shape)
    for axis, times in enumerate(repeats):
        if times != 1:
            before, after = (torch.Size(own).numel() for own in (shape[:axis], shape[axis:]))
            array = array.reshape([before, 1, after]).broadcast_to([before, times, after])
            shape[axis] *= times
    return moved(array.reshape(shape), self)


def _triangle(is_upper: bool, self: Tensor, diagonal: int = 0) -> Tensor:
    array = _native.triangle(read(self), diagonal, is_upper) if self.dim() > 1 else refuse()
    return wrap_exact(array, self, self.dtype, None, joined(bounds_of(self), (0, 0)))


kernel("triu")(partial(_triangle, True))
kernel("tril")(partial(_triangle, False))


def _amounts(self: Tensor, pad: Sequence[int]) -> list[tuple[int, int]]:
    """What goes before and after each of the last axes, in their order."""
    if len(pad) % 2 or len(pad) > 2 * self.dim():
        refuse()
    return list(zip(pad[::2], pad[1::2], strict=True))[::-1]


@kernel("constant_pad_nd")
def constant_pad(self: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
    amounts, value = _amounts(self, pad), filler(value, self.dtype)
    part = self
    for axis, (before, after) in enumerate(amounts, self.dim() - len(amounts)):
        if min(before, after) < 0:
            size = self.shape[axis] + min(before, 0) + min(after, 0)
            part = part.narrow(axis, max(-before, 0), size)
    if max(pad, default=0) <= 0:
        return part.clone()
    amounts = [(max(before, 0), max(after, 0)) for before, after in amounts]
    array = _native.pad(read(part), amounts, value)
    bounds = None if isinstance(value, float) else joined(bounds_of(part), (value, value))
    return wrap_exact(array, self, self.dtype, format_of(self, array.shape), bounds)


def _sources(mode: str, count: int, self: Tensor, pad: Sequence[int]) -> dict[int, _native.Tensor]:
    """For each padded axis, the position that each element of the result comes from."""
    if len(pad) != 2 * count or self.dim() - count not in (1, 2) or 0 in self.shape[-count - 1 :]:
        refuse()
    sources = {}
    for axis, (before, after) in enumerate(_amounts(self, pad), self.dim() - count):
        last = self.shape[axis] - 1
        if last + before + after < 0 or (mode == "reflection" and max(before, after) > last):
            refuse()
        places = torch.arange(-before, last + 1 + after, device="cpu")
        places = last - (last - places.abs()).abs() if mode == "reflection" else places
        sources[axis] = read(places.clamp(0, last).to(self.device))
    return sources


def _edge_pad(mode: str, count: int, self: Tensor, pad: Sequence[int]) -> Tensor:
    array = read(self)
    for axis, places in _sources(mode, count, self, pad).items():
        array = array.gather(axis, places)
    return moved(array, self, format_of(self, array.shape) if self.dim() > count + 1 else None)


def _edge_pad_backward(
    mode: str, count: int, gradient: Tensor, self: Tensor, pad: Sequence[int]
) -> Tensor:
    array = padded = constant(self.device, self.shape, 0).tracked()
    for axis, places in _sources(mode, count, self, pad).items():
        padded = padded.gather(axis, places)
    return wrap(
        padded.gradients(read(gradient), [array])[0], self, None, format_of(self, self.shape)
    )


for _mode in ("reflection", "replication"):
    for _count in (1, 2, 3):
        kernel(f"{_mode}_pad{_count}d")(partial(_edge_pad, _mode, _count))
        kernel(f"{_mode}_pad{_count}d_backward")(partial(_edge_pad_backward, _mode, _count))
