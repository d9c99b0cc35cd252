"""Arithmetic on shapes and strides."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ._dtypes import Refusal

Sizes: TypeAlias = tuple[int, ...]


def axis_of(dim: int, rank: int) -> int:
    """`dim`, counted from the start. A tensor with no dimensions counts as having one."""
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise Refusal
    return dim % rank


def axes_of(dims: Sequence[int], rank: int) -> list[int]:
    axes = sorted({axis_of(dim, rank) for dim in dims})
    if len(axes) < len(dims):
        raise Refusal
    return axes if rank else []


def in_order(shape: Sequence[int], order: Sequence[int]) -> Sizes:
    """The strides of a dense array whose axes lie in this `order`, the innermost first."""
    strides, step = [0] * len(shape), 1
    for axis in order:
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


@functools.lru_cache(4096)
def row_major(shape: Sizes) -> Sizes:
    return in_order(shape, range(len(shape) - 1, -1, -1))


def in_format(shape: Sequence[int], memory_format: torch.memory_format | None) -> Sizes:
    if memory_format in (None, torch.contiguous_format):
        return row_major(tuple(shape))
    if len(shape) != {torch.channels_last: 4, torch.channels_last_3d: 5}.get(memory_format):
        raise RuntimeError(f"a tensor of {len(shape)} dimensions cannot be in {memory_format}")
    return in_order(shape, _channels_last(len(shape)))


def _channels_last(rank: int) -> Sizes:
    return (1, *range(rank - 1, 1, -1), 0)


def format_of(like: Tensor, shape: Sequence[int]) -> Sizes | None:
    """Strides for `shape` with the channels last, if those of `like` suggest that format."""
    sizes, strides = like.shape, like.stride()
    if len(sizes) not in (4, 5) or len(shape) != len(sizes) or not strides[1]:
        return None
    least = strides[1]
    for axis in _channels_last(len(sizes)):
        # Where all but the batch have one element, PyTorch takes the format to be the plain one.
        if not sizes[axis] or strides[axis] < least or (axis == 0 and least == strides[1]):
            return None
        least = strides[axis] * sizes[axis]
    return in_order(shape, _channels_last(len(sizes)))


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from an array's first to its last."""
    if len(strides) != len(shape) or min((*shape, *strides), default=0) < 0:
        raise RuntimeError(
            f"sizes {list(shape)} and strides {list(strides)} must be as many, and none negative"
        )
    return 0 if 0 in shape else 1 + sum((n - 1) * by for n, by in zip(shape, strides, strict=True))


@functools.lru_cache(4096)
def is_dense(shape: Sizes, strides: Sizes) -> bool:
    """Whether the elements lie in one run, in any order."""
    step = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size != 1 and stride != step:
            return 0 in shape
        step *= size
    return True


@functools.lru_cache(4096)
def following(*inputs: tuple[Sizes, Sizes]) -> tuple[Sizes, Sizes]:
    """The shape to which these shapes broadcast, and dense strides in the order of theirs.

    As on the CPU, the first input that tells two axes apart decides their order.
    """
    shape = broadcast(*(own for own, _ in inputs))
    if all(own == inputs[0] for own in inputs) and is_dense(*inputs[0]):
        return inputs[0]
    all_strides = [
        (0,) * (len(shape) - len(own))
        + tuple(by if own[i] == shape[i] else 0 for i, by in enumerate(strides, -len(own)))
        for own, strides in inputs
    ]

    def is_outside(a: int, b: int) -> bool | None:
        for strides in all_strides:
            if strides[a] and strides[b] and (strides[a] != strides[b] or shape[a] > shape[b]):
                return strides[a] >= strides[b]
        return None

    order = list(range(len(shape) - 1, -1, -1))
    for start in range(1, len(order)):
        moving = start
        for other in range(start - 1, -1, -1):
            verdict = is_outside(order[other], order[moving])
            if verdict is False:
                break
            if verdict:
                order[other], order[moving], moving = order[moving], order[other], other
    return shape, in_order(shape, order)


def broadcast(*shapes: Sequence[int]) -> Sizes:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                raise Refusal
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)


def preserving(like: Tensor, memory_format: Any = None) -> Sizes:
    """The strides of a copy of `like`."""
    if memory_format in (None, torch.preserve_format):
        return following((like.shape, like.stride()))[1]
    return in_format(like.shape, memory_format)


def relocated(view: Tensor, shape: Sizes, strides: Sizes) -> tuple[Sequence[int], int] | None:
    """The strides and offset of `view` in a row-major copy of the dense array that it views.

    `None` if an axis of the view spans several axes of the array, so that no strides describe it.
    """
    plain, offset = row_major(shape), int(view.storage_offset())
    if strides == plain:
        return view.stride(), offset
    axes = sorted(((by, axis) for axis, by in enumerate(strides) if shape[axis] > 1), reverse=True)
    last = [0] * len(shape)
    for by, axis in axes:
        last[axis], offset = divmod(offset, by)
    offset = sum(map(math.prod, zip(last, plain, strict=True)))
    moved = [0] * view.dim()
    for place, (size, stride) in enumerate(zip(view.shape, view.stride(), strict=True)):
        if size > 1 and stride:
            by, axis = next(own for own in axes if own[0] <= stride)
            last[axis] += (size - 1) * (stride // by)
            if stride % by or last[axis] >= shape[axis]:
                return None
            moved[place] = stride // by * plain[axis]
    return moved, offset
