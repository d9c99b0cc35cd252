"""Max and average pools."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import _native
from . import _tables
from ._layouts import format_of
from ._registry import kernel, refuse
from ._tensors import from_host, outside, read, wrap


def _is_batch(input: Tensor, sides: int) -> bool:
    """Whether it is `[N, C, ..]` or `[C, ..]`, with something in each image."""
    return input.dim() - sides in (1, 2) and 0 not in input.shape[-sides - 1 :]


def _windows(
    input: Tensor,
    sides: int,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int] = (1,),
) -> list[tuple[int, ...]] | None:
    """The four options with a number for each side, or None if PyTorch refuses them."""
    options = [
        (*own,) * sides if len(own) == 1 else (*own,)
        for own in (size, stride or size, padding, dilation)
    ]
    if not _is_batch(input, sides) or any(len(own) != sides for own in options):
        return None
    is_right = all(
        min(k, s, d) > 0 and 0 <= p <= k // 2 for k, s, p, d in zip(*options, strict=True)
    )
    return options if is_right else None


def _planes(tensor: Tensor) -> _native.Tensor:
    return read(tensor) if tensor.dim() == 4 else read(tensor).reshape([1, *tensor.shape])


def _like(input: Tensor, planes: _native.Tensor, *, of_indices: bool = False) -> Tensor:
    shape = planes.shape[-input.dim() :]
    values, strides = planes.reshape(shape), format_of(input, shape)
    if of_indices:
        return wrap(values, input, torch.int64, strides, (0, math.prod(input.shape[-2:]) - 1))
    return wrap(values, input, strides=strides)


@kernel("max_pool2d_with_indices", decompose=False)
def _max_pool(
    input: Tensor,
    size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Any:
    windows = _windows(input, 2, size, stride, padding, dilation)
    if windows is None or input.dtype == torch.bool:
        return refuse()
    # It pools floats, which hold integers exactly only up to 2²⁴.
    if not input.is_floating_point() and outside(input, -(2**24), 2**24) is not None:
        return NotImplemented
    maxima, indices = _native.max_pool2d(_planes(input).cast(True), (*windows, ceil_mode, True))
    maxima = maxima.cast(input.is_floating_point())
    return _like(input, maxima), _like(input, indices, of_indices=True)


@kernel("max_pool2d_with_indices_backward", decompose=False)
def _max_pool_backward(gradient: Tensor, input: Tensor, *rest: Any) -> Any:
    *options, ceil_mode, indices = rest
    if (windows := _windows(input, 2, *options)) is None:
        return refuse()
    tensors = _planes(gradient), _planes(input), _planes(indices)
    return _like(input, _native.pool2d_backward(*tensors, (*windows, ceil_mode, True)))


def _average(
    sides: int,
    gradient: Tensor | None,
    input: Tensor,
    size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Any:
    """An average pool, or given the `gradient` of its output, that of its input."""
    if (windows := _windows(input, sides, size, stride, padding)) is None or divisor == 0:
        return refuse()
    if not input.is_floating_point():
        return NotImplemented
    if sides == 2 and divisor is None:
        options = *windows, ceil_mode, counts_padding
        if gradient is None:
            return _like(input, _native.avg_pool2d(_planes(input), options))
        found = _native.pool2d_backward(_planes(gradient), _planes(input), None, options)
        return _like(input, found)
    axes = list(zip(input.shape[-sides:], *windows[:3], strict=True))
    if any(side + 2 * p + (s - 1) * ceil_mode < k for side, k, s, p in axes):
        return refuse()
    divisors = [divisor, *[divisor and 1] * (sides - 1)]
    tables = [
        _tables.window_mean(*axis, ceil_mode, counts_padding, own)
        for axis, own in zip(axes, divisors, strict=True)
    ]
    return _tables.resampled(input if gradient is None else gradient, tables, gradient is not None)


def _adaptive_average(sides: int, input: Tensor, size: list[int]) -> Any:
    is_right = input.dim() - sides in (1, 2) and 0 not in input.shape[-sides:]
    if not (is_right and input.is_floating_point() and len(size) == sides and min(size) >= 0):
        return refuse()
    if 0 in size:
        return input.new_empty(*input.shape[:-sides], *size)
    return _tables.resampled(input, list(map(_tables.adaptive_mean, input.shape[-sides:], size)))


def _adaptive_average_backward(sides: int, gradient: Tensor, input: Tensor) -> Tensor:
    if not gradient.numel():
        return torch.zeros_like(input)
    tables = map(_tables.adaptive_mean, input.shape[-sides:], gradient.shape[-sides:])
    return _tables.resampled(gradient, list(tables), True)


for _sides in 2, 3:
    for _name, _function in {
        f"avg_pool{_sides}d": partial(_average, _sides, None),
        f"avg_pool{_sides}d_backward": partial(_average, _sides),
        f"_adaptive_avg_pool{_sides}d": partial(_adaptive_average, _sides),
        f"_adaptive_avg_pool{_sides}d_backward": partial(_adaptive_average_backward, _sides),
    }.items():
        kernel(_name, decompose=False)(_function)


@kernel("adaptive_max_pool2d", decompose=False)
def _adaptive_max(input: Tensor, size: list[int]) -> Any:
    if not (_is_batch(input, 2) and input.is_floating_point() and len(size) == 2 and min(size) > 0):
        return refuse()
    # The windows are laid side by side. A short one repeats its last cell.
    planes, cells = _planes(input), []
    for axis, inputs, outputs in zip((2, 3), input.shape[-2:], size, strict=True):
        starts, ends = _tables.adaptive_windows(inputs, outputs)
        cells.append(np.minimum(starts + np.arange((ends - starts).max()), ends - 1))
        planes = planes.gather(axis, from_host(torch.from_numpy(cells[-1].ravel()), input.device))
    window = [own.shape[1] for own in cells]
    maxima, places = _native.max_pool2d(planes, (window, window, (0, 0), (1, 1), False, True))
    sources = np.add.outer(cells[0].ravel() * input.shape[-1], cells[1].ravel()).ravel()
    indices = from_host(torch.from_numpy(sources), input.device).gather(0, places)
    return _like(input, maxima), _like(input, indices, of_indices=True)


@kernel("max_pool3d_with_indices", decompose=False)
def _max_pool_of_volumes(
    input: Tensor,
    size: list[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Any:
    """It pools each plane, and then along the depth."""
    if (windows := _windows(input, 3, size, stride, padding, dilation)) is None:
        return refuse()
    pool = torch.ops.aten.max_pool2d_with_indices
    maxima, cells = pool(input.flatten(0, -4), *[own[1:] for own in windows], ceil_mode)
    across = [(own[0], unit) for own, unit in zip(windows, (1, 1, 0, 1), strict=True)]
    best, places = pool(maxima.flatten(2)[:, None], *across, ceil_mode)
    depths = places.div(best.shape[3], rounding_mode="floor")
    indices = cells.flatten(1).gather(1, places.flatten(1)).view(places.shape)
    indices += depths * math.prod(input.shape[-2:])
    shape = *input.shape[:-3], best.shape[2], *maxima.shape[2:]
    return best.reshape(shape), indices.reshape(shape)


def _to_maxima(sides: int, gradient: Tensor, input: Tensor, *rest: Any) -> Tensor:
    """The gradient of a max pool, whose last argument is its indices."""
    zeros = input.new_zeros(*input.shape[:-sides], math.prod(input.shape[-sides:]))
    sums = zeros.scatter_add(-1, rest[-1].flatten(-sides), gradient.flatten(-sides))
    return sums.view(input.shape)


kernel("adaptive_max_pool2d_backward", decompose=False)(partial(_to_maxima, 2))
kernel("max_pool3d_with_indices_backward", decompose=False)(partial(_to_maxima, 3))
