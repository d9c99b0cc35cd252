"""The operators by their definitions, in float64. Every side's result is held against these."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from protocol import Message

Shape = tuple[int, ...]


class Convolution:
    """A convolution from `input_shape` by `weight_shape`, one tap of the kernel at a time."""

    def __init__(self, input_shape: Shape, weight_shape: Shape, params: Message) -> None:
        self.input_shape, self.weight_shape = input_shape, weight_shape
        self.stride, self.groups = params["stride"], params["groups"]
        self.pads = (params["pad_height"], params["pad_width"])
        sides = zip(input_shape[2:], self.pads, weight_shape[2:], strict=True)
        size = ((side + 2 * pad - kernel) // self.stride + 1 for side, pad, kernel in sides)
        self.output_shape = (input_shape[0], weight_shape[0], *size)

    def forward(self, image: np.ndarray, weight: np.ndarray) -> np.ndarray:
        padded = self.pad(image)
        output = sum(
            self.filters(weight, tap) @ self.matrices(padded[window]) for tap, window in self.taps()
        )
        return self.images(np.asarray(output))

    def input_gradient(self, upstream: np.ndarray, weight: np.ndarray) -> np.ndarray:
        padded, rows = self.pad(np.zeros(self.input_shape)), self.matrices(upstream)
        for tap, window in self.taps():
            padded[window] += self.images(self.filters(weight, tap).mT @ rows)
        (top, left), (height, width) = self.pads, self.input_shape[2:]
        return padded[..., top : top + height, left : left + width]

    def weight_gradient(self, upstream: np.ndarray, image: np.ndarray) -> np.ndarray:
        padded, rows = self.pad(image), self.matrices(upstream)
        taps = [rows @ self.matrices(padded[window]).mT for _, window in self.taps()]
        return np.stack(taps, axis=-1).reshape(self.weight_shape)

    def taps(self) -> Iterator[tuple[tuple[int, int], tuple[slice, ...]]]:
        """Each tap, and the cells of the padded input that it meets."""
        for y, x in product(range(self.weight_shape[2]), range(self.weight_shape[3])):
            spans = zip((y, x), self.output_shape[2:], strict=True)
            cells = (slice(at, at + (n - 1) * self.stride + 1, self.stride) for at, n in spans)
            yield (y, x), (slice(None), slice(None), *cells)

    def pad(self, image: np.ndarray) -> np.ndarray:
        return np.pad(image, [(0, 0), (0, 0), *((pad, pad) for pad in self.pads)])

    def filters(self, weight: np.ndarray, tap: tuple[int, int]) -> np.ndarray:
        """One tap's weights as `[group, filter, channel]`."""
        taps = weight[:, :, tap[0], tap[1]].astype(np.float64)
        return taps.reshape(self.groups, -1, weight.shape[1])

    def matrices(self, images: np.ndarray) -> np.ndarray:
        """From `[N, C, H, W]` to `[group, channel, N · H · W]`."""
        rows = np.ascontiguousarray(images.swapaxes(0, 1), np.float64)
        return rows.reshape(self.groups, images.shape[1] // self.groups, -1)

    def images(self, matrices: np.ndarray) -> np.ndarray:
        """The inverse of `matrices`, at the output's size."""
        return matrices.reshape(-1, self.output_shape[0], *self.output_shape[2:]).swapaxes(0, 1)


def roi_pool(
    image: np.ndarray, rois: np.ndarray, upstream: np.ndarray, params: Message
) -> tuple[np.ndarray, np.ndarray]:
    """The output and the input's gradient, for ROIs that lie inside their images."""
    bins, cells = params["bins"], image.transpose(0, 2, 3, 1).astype(np.float64, order="C")
    output, gradient = np.zeros(upstream.shape), np.zeros(cells.shape)
    channels = np.arange(cells.shape[3])

    def edges(first: float, last: float) -> list[tuple[int, int]]:
        start, end = (math.floor(at * params["spatial_scale"] + 0.5) for at in (first, last))
        length = max(end - start + 1, 1)
        return [
            (start + p * length // bins, start + math.ceil((p + 1) * length / bins))
            for p in range(bins)
        ]

    for roi, (owner, x1, y1, x2, y2) in enumerate(rois.tolist()):
        grid = product(enumerate(edges(y1, y2)), enumerate(edges(x1, x2)))
        for (row, (top, bottom)), (column, (left, right)) in grid:
            window = cells[int(owner), top:bottom, left:right]
            best = window.reshape(-1, channels.size).argmax(axis=0)
            at = (int(owner), top + best // (right - left), left + best % (right - left), channels)
            output[roi, :, row, column] = cells[at]
            gradient[at] += upstream[roi, :, row, column]
    return output, gradient.transpose(0, 3, 1, 2)


def align_weights(
    first: float, last: float, size: int, params: Message
) -> tuple[np.ndarray, slice]:
    """Along one axis, what each bin takes from each cell, and the cells that any bin touches."""
    bins, ratio = params["bins"], params["sampling_ratio"]
    centres = first + (np.arange(bins * ratio) + 0.5) * (last - first) / (bins * ratio)
    samples = np.clip(centres * params["spatial_scale"] - 0.5, 0, size - 1)
    tents = np.maximum(0, 1 - np.abs(samples[:, None] - np.arange(size)))
    touched = slice(math.floor(samples[0]), math.ceil(samples[-1]) + 1)
    return tents.reshape(bins, ratio, size).mean(axis=1)[:, touched], touched


def roi_align(
    image: np.ndarray, rois: np.ndarray, upstream: np.ndarray, params: Message
) -> tuple[np.ndarray, np.ndarray]:
    """As `roi_pool`, for the aligned form. Bilinear sampling is one matrix for each axis."""
    cells = image.transpose(0, 2, 3, 1).astype(np.float64, order="C")
    output, gradient = np.zeros(upstream.shape), np.zeros(cells.shape)

    for roi, (owner, x1, y1, x2, y2) in enumerate(rois.tolist()):
        down, rows = align_weights(y1, y2, cells.shape[1], params)
        across, columns = align_weights(x1, x2, cells.shape[2], params)
        pooled = np.tensordot(down, across @ cells[int(owner), rows, columns], 1)
        output[roi] = pooled.transpose(2, 0, 1)
        gradient[int(owner), rows, columns] += across.T @ np.tensordot(
            down.T, upstream[roi].transpose(1, 2, 0), 1
        )
    return output, gradient.transpose(0, 3, 1, 2)
