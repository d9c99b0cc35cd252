"""Max pooling of ROIs for callers whose backward pass gets only the places of the maxima."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays, _native
from .._arrays import Floats
from .._runtime import device_work, log
from ..errors import InvalidArgumentError, InvalidDataError, ShapeError, TooLargeError

Indices = NDArray[np.signedinteger[Any]]

# A place at which `roi_align` samples nothing.
_NOWHERE = -2.0
_LARGEST = float(np.finfo(np.float32).max)
# The kernel's limit on the bins along a side. Here each bin is one sample.
_MAX_SAMPLES = 2**16


def _valid_rows(
    op: str, shape: Sequence[int], rois: Floats, size: Sequence[int], scale: float
) -> NDArray[np.bool_]:
    """The library's checks, for ROIs that reach it only in another form."""
    if len(shape) != 4 or rois.ndim != 2 or rois.shape[1] != 5:
        shapes = f"{list(shape)} and {list(rois.shape)}"
        raise ShapeError(f"{op}: input and rois must be [N, C, H, W] and [K, 5], not {shapes}")
    if min(size) < 1 or not 0 < scale <= _LARGEST:
        raise InvalidArgumentError(
            f"{op}: output_size {list(size)} and spatial_scale {scale} must be positive"
        )
    valid: NDArray[np.bool_] = np.isfinite(rois).all(1) & np.isin(rois[:, 0], range(shape[0]))
    if not valid.all():
        log.warning(
            "%s: row %d of rois is invalid: its values must be finite, and its image index a whole "
            "number below %d. Such rows give zeros",
            *(op, valid.argmin(), shape[0]),
        )
    return valid


def _scaled(corners: NDArray[Any], scale: float) -> NDArray[np.float64]:
    """Rounded to single precision as in mmcv, so that 30 × 0.1 is not just past 3."""
    products = corners.astype(np.float64) * float(np.float32(scale))
    return products.clip(-_LARGEST, _LARGEST).astype(np.float32).astype(np.float64)


def _planes(shape: Sequence[int], rois: Floats) -> Indices:
    """Where each channel of each ROI's image starts in the flat map, as `[K, C, 1, 1]`."""
    images = np.where(np.isin(rois[:, 0], range(shape[0])), rois[:, 0], 0).astype(np.int64)
    planes = images[:, None] * shape[1] + np.arange(shape[1])
    return planes[..., None, None] * (shape[2] * shape[3])


@device_work
def pool(input: Floats, rois: Floats, size: Sequence[int], scale: float) -> tuple[Floats, Indices]:
    """`roi_pool`, and the cell of each maximum within its plane, or -1 for an empty bin."""
    tensors = _arrays.upload(input), _arrays.upload(rois)
    output, argmax = _native.roi_pool_with_indices(*tensors, size, scale)
    return output.numpy(), argmax.numpy()


def pool_unrounded(
    input: Floats, rois: Floats, size: Sequence[int], scale: float
) -> tuple[Floats, Indices]:
    """`pool` with mmcv's bins, which divide the box before its corners are rounded."""
    rois = np.where(_valid_rows("roi_pool", input.shape, rois, size, scale)[:, None], rois, -1)
    # Each bin becomes an ROI of whole cells. An empty one lies outside the map.
    bins = np.zeros((len(rois), *size, 5), np.float32)
    bins[..., 0] = rois[:, 0, None, None].clip(0)
    for axis, column in enumerate([2, 1]):
        start = _scaled(rois[:, column, None], scale)
        side = _scaled(rois[:, column + 2, None] + 1, scale) - start
        edges = (start + np.arange(size[axis] + 1) * side / size[axis]).clip(
            0, input.shape[2 + axis]
        )
        first, last = np.floor(edges[:, :-1]), np.ceil(edges[:, 1:]) - 1
        ends = np.where((first <= last) & (side > 0), [first, last], -1)
        bins[..., column], bins[..., column + 2] = np.expand_dims(ends, 3 - axis)
    output, argmax = pool(input, bins.reshape(-1, 5), (1, 1), 1.0)
    shape = (len(rois), *size, input.shape[1])
    return np.moveaxis(output.reshape(shape), 3, 1), np.moveaxis(argmax.reshape(shape), 3, 1)


def check_gradient_shapes(
    gradient: tuple[int, ...], argmax: tuple[int, ...], rois: int, input: Sequence[int]
) -> None:
    if gradient != argmax or gradient[:2] != (rois, input[1]):
        raise ShapeError(
            f"the gradient {list(gradient)} and argmax {list(argmax)} do not fit "
            f"{rois} ROIs of a map {list(input)}"
        )


def pool_gradient(
    gradient: NDArray[Any], rois: Floats, argmax: NDArray[Any], shape: Sequence[int]
) -> NDArray[np.float64]:
    """The sum of `gradient` at the cells of `argmax`, in a map of `shape`."""
    check_gradient_shapes(gradient.shape, argmax.shape, len(rois), shape)
    if (argmax >= shape[2] * shape[3]).any():
        raise InvalidDataError(f"argmax holds {argmax.max()}, which is outside a map {list(shape)}")
    filled = argmax >= 0
    elements = (_planes(shape, rois) + argmax)[filled]
    sums = np.bincount(elements, gradient[filled], math.prod(shape))
    return sums.astype(np.float64, copy=False).reshape(shape)


def _samples(
    start: Fraction, side: Fraction, bins: int, ratio: int, cells: int
) -> tuple[float, float, Indices]:
    """Along one axis, the ends of the part of an ROI to sample, and each bin's samples in it.

    An adaptive part stops one sample outside the map, which stands for all the zeros beyond it.
    """
    each = ratio if ratio > 0 else math.ceil(side / bins)
    step, first, last = side / (bins * each), 0, bins * each - 1
    if ratio <= 0:
        first = min(max(math.floor((-2 - start) / step) - 1, 0), last)
        last = min(max(math.ceil((cells + 1 - start) / step), first), last)
    ends = [
        [min(max(n, first), last) - first for n in (p * each, p * each + each - 1)]
        for p in range(bins)
    ]
    low, high = np.array(ends).T[..., None]
    # A bin with fewer samples than another repeats its last.
    indices = np.minimum(low + np.arange((high - low).max() + 1), high)
    return float(start + first * step), float(start + (last + 1) * step), indices


@device_work
def align(
    input: Floats, rois: Floats, size: Sequence[int], scale: float, ratio: int, aligned: bool
) -> Floats:
    """The largest of each bin's bilinear samples, then its y and its x, as `[3, K, C, h, w]`."""
    valid = _valid_rows("roi_align", input.shape, rois, size, scale)
    if max(size) * ratio > _MAX_SAMPLES:
        raise TooLargeError(
            f"roi_align: output_size {list(size)} with sampling_ratio {ratio} is past the limit of "
            f"{_MAX_SAMPLES} samples along a side"
        )
    found = np.zeros((3, len(rois), input.shape[1], *size), np.float32)
    found[1:] = _NOWHERE
    uploaded = _arrays.upload(input)
    for row in np.flatnonzero(valid):
        # Exact, as the samples within the map may be a tiny part of a box that has diverged.
        x1, y1, x2, y2 = map(Fraction, _scaled(rois[row, 1:], scale).tolist())
        starts = [start - Fraction(aligned, 2) for start in (y1, x1)]
        sides = [side if aligned else max(side, Fraction(1)) for side in (y2 - y1, x2 - x1)]
        if ratio <= 0 and min(sides) <= 0:
            continue
        (top, bottom, down), (left, right, across) = map(
            _samples, starts, sides, size, [ratio] * 2, input.shape[2:]
        )
        counts = [int(down.max()) + 1, int(across.max()) + 1]
        part = [[rois[row, 0], left + 0.5, top + 0.5, right + 0.5, bottom + 0.5]]
        part_rois = _arrays.upload(_arrays.floats("a scaled ROI", part))
        samples = _native.roi_align(uploaded, part_rois, counts, 1.0, 1, True).numpy()[0]

        # First along each row of samples, so that the first of equal ones wins.
        samples = samples[:, :, across]
        columns, samples = across[np.arange(size[1]), samples.argmax(3)], samples.max(3)[:, down]
        rows = down[np.arange(size[0])[:, None], samples.argmax(2)]
        found[0, row] = samples.max(2)
        found[1, row] = top + (rows + 0.5) * ((bottom - top) / counts[0])
        found[2, row] = left + (np.take_along_axis(columns, rows, 1) + 0.5) * (
            (right - left) / counts[1]
        )
    return found


def align_gradient(
    gradient: Floats, rois: Floats, y: Floats, x: Floats, shape: Sequence[int]
) -> NDArray[np.float64]:
    """The sum of `gradient`, spread over the four cells around each place of `align`."""
    height, width = shape[2:]
    inside = (y >= -1) & (y <= height) & (x >= -1) & (x <= width) & (height * width > 0)

    def taps(places: Floats, cells: int) -> list[tuple[Indices, NDArray[Any]]]:
        share, low = np.modf(np.where(inside, places, 0).clip(0, cells - 1))
        first = low.astype(np.int64)
        return [(first, 1 - share), (np.minimum(first + 1, cells - 1), share)]

    total = np.zeros(shape)
    for row, down in taps(y, height):
        for column, across in taps(x, width):
            cells = np.where(inside, row * width + column, -1)
            total += pool_gradient(gradient * down * across, rois, cells, shape)
    return total
