"""The inputs and parameters of the operators that sample at learned positions."""

import numpy as np
from numpy.random import Generator
from protocol import Message
from reference import Shape

Inputs = tuple[dict[str, np.ndarray], Message]

# Those of Deformable DETR's encoder, on a photo of 800×1333.
LEVELS = ((100, 167), (50, 84), (25, 42), (13, 21))


def proposals(random: Generator, count: int, shape: Shape, stride: int) -> np.ndarray:
    """With sides of 32 to 400 pixels, inside the map, and as many in each image."""
    images, _, height, width = shape
    sides = random.uniform(32, 400, (count, 2))
    corners = random.uniform(0, stride * np.array([width - 1, height - 1]) - sides)
    owners = np.arange(count) * images // count
    return np.column_stack([owners, corners, corners + sides]).astype(np.float32)


def normal(random: Generator, **shapes: Shape) -> dict[str, np.ndarray]:
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def between_cells(positions: np.ndarray) -> np.ndarray:
    """A position's gradient jumps at each whole number, where rounding would choose the side."""
    return np.floor(positions) + np.clip(positions % 1, 0.01, 0.99)


def centres(height: int, width: int) -> np.ndarray:
    """Each cell's x and y, from 0 to 1."""
    y, x = np.indices((height, width)).reshape(2, -1) + 0.5
    return np.column_stack([x / width, y / height])


def scattered(random: Generator, around: np.ndarray, reach: float, sizes: np.ndarray) -> np.ndarray:
    """Positions from 0 to 1, up to `reach` from `around`, on maps of these widths and heights."""
    positions = around + random.uniform(-reach, reach, around.shape)
    return (between_cells(positions * sizes - 0.5) + 0.5) / sizes


def grid_sample(random: Generator, shape: Shape = (4, 64, 96, 128)) -> Inputs:
    images, _, height, width = shape
    around = np.tile(centres(height, width), (images, 1)).reshape(images, height, width, 2)
    grid = 2 * scattered(random, around, 0.01, np.array([width, height])) - 1
    return normal(random, input=shape, grad_output=shape) | {"grid": grid.astype(np.float32)}, {}


def deform_conv2d(random: Generator, shape: Shape = (2, 256, 50, 84)) -> Inputs:
    images, channels, *size = shape
    weight = (channels, channels, 3, 3)
    tensors = normal(random, input=shape, weight=weight, bias=(channels,), grad_output=shape)
    tensors["weight"] /= np.sqrt(np.float32(9 * channels))
    tensors["offset"] = between_cells(random.uniform(-2, 2, (images, 18, *size))).astype(np.float32)
    tensors["mask"] = random.random((images, 9, *size), np.float32)
    return tensors, {"stride": 1, "pad_height": 1, "pad_width": 1, "groups": 1}


def deformable_attention(random: Generator, levels: tuple[Shape, ...] = LEVELS) -> Inputs:
    """Each cell of each level is a query, with 8 heads of 32 channels, and 4 points in a level."""
    queries = np.concatenate([centres(*level) for level in levels])
    shape = (1, len(queries), 8, len(levels), 4)
    around = np.broadcast_to(queries[:, None, None, None], (*shape, 2))
    locations = scattered(random, around, 0.05, np.array(levels)[:, None, ::-1])
    weights = random.random(shape, np.float32)
    tensors = normal(random, value=(*shape[:3], 32), grad_output=(*shape[:2], 8 * 32))
    tensors["locations"] = locations.astype(np.float32, order="C")
    tensors["weights"] = weights / weights.sum((-2, -1), keepdims=True)
    return tensors, {"level_sizes": levels}


def r_fcn(random: Generator, classes: int = 21, count: int = 300) -> Inputs:
    shape, stride = (1, classes * 49, 38, 63), 16
    tensors = normal(random, input=shape, grad_output=(count, classes, 7, 7))
    tensors["rois"] = proposals(random, count, shape, stride)
    return tensors, {"bins": 7, "spatial_scale": 1 / stride, "sampling_ratio": 2}
