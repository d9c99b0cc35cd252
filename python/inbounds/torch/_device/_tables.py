"""Each output of an axis as a weighted sum of neighbouring inputs: for resizing and for averages.

Positions are computed in `float32`, as PyTorch's are, so that both choose the same cells.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ... import _native
from ._layouts import format_of
from ._tensors import floats, wrap

Array = NDArray[Any]

_cached = lru_cache(256)


class Table(NamedTuple):
    inputs: int
    starts: Array
    weights: Array


def resampled(tensor: Tensor, tables: Sequence[Table | None], backward: bool = False) -> Tensor:
    """Applies a table to each of the last axes; with `backward`, its transpose. None skips one."""
    numbered = enumerate(tables, tensor.dim() - len(tables))
    axes = [(axis, *table) for axis, table in numbered if table is not None]
    values = _native.resample(floats(tensor), axes, backward)
    values = values if tensor.is_floating_point() else values.cast(False)
    return wrap(values, tensor, strides=format_of(tensor, values.shape))


def _table(inputs: int, cells: Array, weights: Array) -> Table:
    """Each row of `cells` rises by 1. One beyond an end stands for that end."""
    cells = cells.astype(np.int64).clip(0, inputs - 1)
    rows = np.zeros(weights.shape, np.float32)
    np.add.at(rows, (np.arange(len(rows))[:, None], cells - cells[:, :1]), weights)
    return Table(inputs, cells[:, 0].astype(np.uint32), rows.ravel())


def _step(inputs: int, outputs: int, scale: float | None) -> np.float32:
    return (
        np.float32(1 / scale) if scale and scale > 0 else np.float32(inputs) / np.float32(outputs)
    )


def _places(outputs: int, offset: float) -> Array:
    return np.arange(outputs, dtype=np.float32)[:, None] + np.float32(offset)


@_cached
def nearest(is_exact: bool, inputs: int, outputs: int, scale: float | None) -> Table | None:
    if not is_exact and outputs in (inputs, 2 * inputs):
        scale = None
    if outputs == inputs and not scale:
        return None
    cells = _places(outputs, is_exact / 2) * _step(inputs, outputs, scale)
    return _table(inputs, np.floor(cells), np.ones((outputs, 1)))


def _cubic(x: Array, a: float) -> Array:
    return np.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))


# The radius, and the weight at a distance below that.
_FILTERS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "linear": (1, lambda x: 1 - x),
    "cubic": (2, lambda x: _cubic(x, -0.75)),
    "linear_aa": (1, lambda x: 1 - x),
    "cubic_aa": (2, lambda x: _cubic(x, -0.5)),
    "lanczos_aa": (3, lambda x: np.sinc(x) * np.sinc(x / 3)),
}


@_cached
def interpolation(
    name: str, align_corners: bool, inputs: int, outputs: int, scale: float | None
) -> Table | None:
    (radius, weigh), antialias = _FILTERS[name], name.endswith("_aa")
    if inputs == outputs and (name != "cubic" or not scale):
        return None
    if align_corners:
        step = _step(inputs - 1, outputs - 1, None) if outputs > 1 else np.float32(0)
    else:
        step = _step(inputs, outputs, scale)
    offset = 0.0 if align_corners and not antialias else 0.5
    positions = (_places(outputs, offset) * step).astype(np.float64) - offset
    spread = max(float(step), 1) if antialias else 1
    cells = np.floor(positions - radius * spread) + 1 + np.arange(np.ceil(2 * radius * spread))
    distances = np.abs(cells - positions) / spread
    weights = np.where(distances < radius, weigh(distances), 0)
    if antialias:
        weights *= (cells >= 0) & (cells < inputs)
        totals = weights.sum(1, keepdims=True)
        weights /= np.where(totals == 0, 1, totals)
    return _table(inputs, cells, weights)


def adaptive_windows(inputs: int, outputs: int) -> tuple[Array, Array]:
    """Each output's first cell, and the one after its last, in columns."""
    places = np.arange(outputs)[:, None]
    return places * inputs // outputs, -(-(places + 1) * inputs // outputs)


def _sums(inputs: int, starts: Array, ends: Array, divisors: Array | float) -> Table:
    cells = starts + np.arange((ends - starts).max())
    return _table(inputs, cells, (cells < ends) / divisors)


@_cached
def adaptive_mean(inputs: int, outputs: int) -> Table | None:
    starts, ends = adaptive_windows(inputs, outputs)
    return None if inputs == outputs else _sums(inputs, starts, ends, ends - starts)


@_cached
def window_mean(
    inputs: int,
    kernel: int,
    stride: int,
    padding: int,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Table:
    reach = inputs + 2 * padding - kernel + (stride - 1 if ceil_mode else 0)
    starts = np.arange(-padding, min(reach + 1 - padding, inputs), stride)[:, None]
    ends = np.minimum(starts + kernel, inputs + padding)
    first, last = starts.clip(0), np.minimum(ends, inputs)
    return _sums(
        inputs, first, last, divisor or (ends - starts if counts_padding else last - first)
    )
