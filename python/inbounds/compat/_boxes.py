"""mmcv's rotated IoF, aligned IoU and soft-NMS, which the library lacks."""

import numpy as np
from numpy.typing import NDArray

from .. import _native, ops
from .._arrays import Floats
from .._runtime import device_work
from ..errors import InvalidArgumentError, ShapeError

# Aligned pairs are the diagonals of blocks of this side.
_IOU_BLOCK = 256
# The pairs whose outlines are in memory at once.
_IOF_BLOCK = 2**14
_METHODS = ["naive", "linear", "gaussian"]


def rotated_overlaps(a: Floats, b: Floats, is_iof: bool, aligned: bool) -> Floats:
    """The IoU or the IoF of all pairs, or if `aligned` of the pairs in one row, as a vector."""
    if any(own.ndim != 2 or own.shape[1] < 5 for own in (a, b)) or (aligned and len(a) != len(b)):
        raise ShapeError(
            f"box_iou_rotated: boxes {list(a.shape)} and {list(b.shape)} must be [N, 5] and "
            f"[{'N' if aligned else 'M'}, 5]"
        )
    # mmcv's CPU kernel ignores further columns, such as a score.
    a, b = np.ascontiguousarray(a[:, :5]), np.ascontiguousarray(b[:, :5])
    if not (is_iof or aligned):
        return _iou(a, b).ravel()
    found = np.empty(len(a) if aligned else len(a) * len(b), np.float32)
    block = _IOF_BLOCK if is_iof else _IOU_BLOCK
    for start in range(0, len(found), block):
        pairs = np.arange(start, min(start + block, len(found)))
        rows, columns = (pairs, pairs) if aligned else np.divmod(pairs, len(b))
        both = a[rows], b[columns]
        found[pairs] = _iof(*both) if is_iof else _iou(*both).diagonal()
    return found


def _iou(a: Floats, b: Floats) -> Floats:
    return ops.box_iou_rotated(a, b, angle_unit="radians", angle_direction="clockwise")


def _iof(a: Floats, b: Floats) -> NDArray[np.float64]:
    """The fraction of each box of `a` that lies in the box of `b` in the same row.

    The kernel's IoU is precise at the scale of the larger box, so this cannot be had from it.
    """
    boxes, fractions = np.array([a, b], np.float64), np.zeros(len(a))
    x, y, width, height, _ = np.moveaxis(boxes, 2, 0)
    with np.errstate(invalid="ignore"):
        near = 2 * np.hypot(x[1] - x[0], y[1] - y[0]) < np.hypot(width, height).sum(0)
    near &= (np.isfinite(boxes).all(2) & (width > 0) & (height > 0)).all(0)
    x, y, width, height, angle = np.moveaxis(boxes[:, near, :, None], 2, 0)

    # The second box's corners, in the frame where the first is the square of side 2.
    turn = np.exp(1j * angle)
    corners = width[1] * [-0.5, 0.5, 0.5, -0.5] + height[1] * [-0.5j, -0.5j, 0.5j, 0.5j]
    corners = (corners * turn[1] + (x[1] - x[0]) + 1j * (y[1] - y[0])) / turn[0]
    starts = 2 * np.array([corners.real / width[0], corners.imag / height[0]])[..., None]
    edges = np.roll(starts, -1, 2) - starts
    # Clamped to the square, its outline bounds the shared area, and bends where it crosses ±1.
    crossings = np.divide(
        [-1, 1] - starts, edges, np.zeros((*edges.shape[:3], 2)), where=edges != 0
    )
    bends = np.sort(np.concatenate([0 * edges[0], *crossings.clip(0, 1)], 2))
    u, v = (starts + bends * edges).clip(-1, 1).reshape(2, -1, 20)
    fractions[near] = (u * np.roll(v, -1, 1) - v * np.roll(u, -1, 1)).sum(1) / 8
    # Rounding leaves a trace for boxes that are apart.
    return np.where(fractions < 1e-14, 0, fractions.clip(0, 1))


def soft_nms(
    boxes: Floats,
    scores: Floats,
    threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The boxes that are kept, in order, and their lowered scores."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        shapes = f"{list(boxes.shape)} and {list(scores.shape)}"
        raise ShapeError(f"softnms: boxes and scores must be [N, 4] and [N], not {shapes}")
    if (
        method not in range(3)
        or (_METHODS[method] == "gaussian" and not sigma > 0)
        or np.isnan([threshold, min_score]).any()
    ):
        raise InvalidArgumentError(
            f"softnms: method is {method}, sigma {sigma}, iou_threshold {threshold} and min_score "
            f"{min_score}, but they must be 0 to 2, positive, and numbers"
        )
    corners = (boxes + np.array([0.0, 0.0, offset, offset])).tolist()
    options = _METHODS[method], threshold, sigma, min_score
    keep, lowered = device_work(_native.soft_nms)(corners, scores.tolist(), *options)
    return np.array(keep, np.int64), np.array(lowered)
