"""The operators that sample at learned positions, by their definitions, in float64.

Each gives its output, and the gradients by the names of the inputs.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
from protocol import Message
from reference import align_weights

Tensors = dict[str, np.ndarray]
Passes = tuple[np.ndarray, Tensors]


class Samples:
    """Bilinear samples of `planes`, `[C, H, W]`, with zeros outside. Cell i is at position i."""

    def __init__(self, planes: np.ndarray, y: np.ndarray, x: np.ndarray) -> None:
        self.planes, self.shape = planes.astype(np.float64, order="C"), y.shape
        height, width = planes.shape[1:]
        # The first axis is the four corners.
        below, right = np.array([[0], [0], [1], [1]]), np.array([[0], [1], [0], [1]])
        rows, columns = np.floor(y.ravel()) + below, np.floor(x.ravel()) + right
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        down, across = (inside * (1 - abs(a - b.ravel())) for a, b in [(rows, y), (columns, x)])
        self.cells = np.where(inside, rows * width + columns, 0).astype(np.intp)
        self.weights = down * across
        self.slopes = [(2 * below - 1) * across, (2 * right - 1) * down]

    def values(self) -> np.ndarray:
        """`[C, ...]`, where the positions are `[...]`."""
        sums = [(plane.take(self.cells) * self.weights).sum(0) for plane in self.planes]
        return np.reshape(sums, (-1, *self.shape))

    def gradients(self, upstream: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of the planes, of y and of x."""
        planes, corners = [], np.zeros(self.cells.shape)
        for plane, row in zip(self.planes, upstream.reshape(len(upstream), -1), strict=True):
            planes.append(np.bincount(self.cells.ravel(), (self.weights * row).ravel(), plane.size))
            corners += plane.take(self.cells) * row
        y, x = ((corners * slope).sum(0).reshape(self.shape) for slope in self.slopes)
        return np.reshape(planes, self.planes.shape), y, x


def zeros(tensors: Tensors, *names: str) -> Tensors:
    return {name: np.zeros(tensors[name].shape) for name in names}


def grid_sample(tensors: Tensors, params: Message) -> Passes:
    """Bilinear, with zeros outside and corners not aligned."""
    upstream, grads = tensors["grad_output"], zeros(tensors, "input", "grid")
    output, half = np.zeros(upstream.shape), np.array(tensors["input"].shape[:1:-1]) / 2
    for n, image in enumerate(tensors["input"]):
        at = tensors["grid"][n] * half + half - 0.5
        samples = Samples(image, at[..., 1], at[..., 0])
        output[n] = samples.values()
        grads["input"][n], y, x = samples.gradients(upstream[n])
        grads["grid"][n] = np.stack([x, y], -1) * half
    return output, grads


def deform_conv2d(tensors: Tensors, params: Message) -> Passes:
    """Modulated, with one group of weights and one of offsets."""
    weight, upstream = (tensors[name].astype(np.float64) for name in ("weight", "grad_output"))
    grads = zeros(tensors, "input", "offset", "weight", "mask") | {"bias": upstream.sum((0, 2, 3))}
    output = np.zeros(upstream.shape) + tensors["bias"][:, None, None]
    rows, columns = params["stride"] * np.indices(upstream.shape[2:], np.float64)
    rows, columns = rows - params["pad_height"], columns - params["pad_width"]
    for n, (tap, (r, s)) in product(range(len(output)), enumerate(np.ndindex(weight.shape[2:]))):
        (y, x), mask = tensors["offset"][n, 2 * tap : 2 * tap + 2], tensors["mask"][n, tap]
        samples = Samples(tensors["input"][n], rows + r + y, columns + s + x)
        values, back = samples.values(), np.tensordot(weight[:, :, r, s].T, upstream[n], 1)
        output[n] += np.tensordot(weight[:, :, r, s], values * mask, 1)
        planes, y, x = samples.gradients(back * mask)
        grads["input"][n] += planes
        grads["offset"][n, 2 * tap : 2 * tap + 2] = y, x
        grads["weight"][:, :, r, s] += np.tensordot(upstream[n], values * mask, [(1, 2), (1, 2)])
        grads["mask"][n, tap] = (back * values).sum(0)
    return output, grads


def deformable_attention(tensors: Tensors, params: Message) -> Passes:
    grads = zeros(tensors, "value", "locations", "weights")
    images, _, heads, channels = tensors["value"].shape
    upstream = tensors["grad_output"].astype(np.float64).reshape(images, -1, heads, channels)
    output, start = np.zeros(upstream.shape), 0
    for level, (height, width) in enumerate(params["level_sizes"]):
        cells, size = slice(start, start + height * width), np.array([width, height], np.float64)
        start = cells.stop
        for n, head in product(range(images), range(heads)):
            at = tensors["locations"][n, :, head, level] * size - 0.5
            planes = tensors["value"][n, cells, head].T.reshape(channels, height, width)
            samples = Samples(planes, at[..., 1], at[..., 0])
            values, weights = samples.values(), tensors["weights"][n, :, head, level]
            output[n, :, head] += (values * weights).sum(-1).T
            back = upstream[n, :, head].T[..., None]
            planes, y, x = samples.gradients(back * weights)
            grads["value"][n, cells, head] = planes.reshape(channels, -1).T
            grads["locations"][n, :, head, level] = np.stack([x, y], -1) * size
            grads["weights"][n, :, head, level] = (back * values).sum(0)
    return output.reshape(images, -1, heads * channels), grads


def ps_roi_align(tensors: Tensors, params: Message) -> Passes:
    return position_sensitive(tensors, params, align_weights)


def ps_roi_pool(tensors: Tensors, params: Message) -> Passes:
    return position_sensitive(tensors, params, mean_weights)


def mean_weights(first: float, last: float, size: int, params: Message) -> tuple[np.ndarray, slice]:
    """As `align_weights`, for bins that take the mean of whole cells."""
    start, end = (math.floor(at * params["spatial_scale"] + 0.5) for at in (first, last))
    length, bins = max(end - start, 1), params["bins"]
    cells, p = np.arange(min(length, size - 1 - start)), np.arange(bins)[:, None]
    inside = (cells >= p * length // bins) & (cells * bins < (p + 1) * length)
    return inside / np.maximum(inside.sum(1, keepdims=True), 1), slice(start, start + cells.size)


def position_sensitive(
    tensors: Tensors,
    params: Message,
    weights: Callable[[float, float, int, Message], tuple[np.ndarray, slice]],
) -> Passes:
    """R-FCN's pooling, for ROIs that lie inside their images."""
    image, upstream = tensors["input"], tensors["grad_output"]
    planes = image.astype(np.float64).reshape(len(image), *upstream.shape[1:], *image.shape[2:])
    output, gradient = np.zeros(upstream.shape), np.zeros(planes.shape)
    for roi, (owner, x1, y1, x2, y2) in enumerate(tensors["rois"].tolist()):
        down, rows = weights(y1, y2, image.shape[2], params)
        across, columns = weights(x1, x2, image.shape[3], params)
        factors = np.einsum("iy,jx->ijyx", down, across)
        output[roi] = (planes[int(owner), ..., rows, columns] * factors).sum((-2, -1))
        gradient[int(owner), ..., rows, columns] += upstream[roi, ..., None, None] * factors
    return output, {"input": gradient.reshape(image.shape)}
