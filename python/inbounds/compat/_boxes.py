"""The overlaps and the soft suppression that mmcv has and the library does not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arrays, _native
from .._arrays import Floats
from ..errors import InvalidArgumentError, ShapeError

# Aligned pairs are the diagonals of blocks of this side.
_BLOCK = 256
_NAIVE, _LINEAR, _GAUSSIAN = range(3)


def rotated_overlaps(a: Floats, b: Floats, over_first: bool, aligned: bool) -> NDArray[Any]:
    """The IoU, or the share of `a`'s box, of all pairs or of those in the same row."""

    def pairwise(a: Floats, b: Floats) -> Floats:
        angles = {"angle_unit": "radians", "angle_direction": "clockwise"}
        return _arrays.forward(_native.box_iou_rotated, {"a": a, "b": b}, **angles)

    if any(own.ndim != 2 or own.shape[1] < 5 for own in (a, b)) or (aligned and len(a) != len(b)):
        raise ShapeError(
            f"box_iou_rotated: boxes {list(a.shape)} and {list(b.shape)} must be [N, 5] and "
            f"[{'N' if aligned else 'M'}, 5]"
        )
    # mmcv's CPU kernel passes over further columns, such as a score.
    a, b = np.ascontiguousarray(a[:, :5]), np.ascontiguousarray(b[:, :5])
    if aligned:
        iou = np.empty(len(a), np.float32)
        for block in (slice(start, start + _BLOCK) for start in range(0, len(a), _BLOCK)):
            iou[block] = pairwise(a[block], b[block]).diagonal()
    else:
        iou, a = pairwise(a, b), a[:, None]
    if not over_first:
        return iou
    with np.errstate(all="ignore"):
        first, second = (own[..., 2:4].prod(-1, np.float64) for own in (a, b))
        return np.where(iou > 0, np.minimum(iou / (1 + iou) * (1 + second / first), 1), 0)


def soft_nms(
    boxes: Floats,
    scores: Floats,
    threshold: float,
    sigma: float,
    least: float,
    method: int,
    offset: int,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The boxes that are kept, in order, and their lowered scores. Each step needs the last."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        shapes = f"{list(boxes.shape)} and {list(scores.shape)}"
        raise ShapeError(f"softnms: boxes and scores must be [N, 4] and [N], not {shapes}")
    if (
        method not in range(3)
        or (method == _GAUSSIAN and not sigma > 0)
        or np.isnan([threshold, least]).any()
    ):
        raise InvalidArgumentError(
            f"softnms: method is {method}, sigma {sigma}, iou_threshold {threshold} and min_score "
            f"{least}, but they must be 0 to 2, positive, and numbers"
        )
    left = np.flatnonzero(np.isfinite(boxes).all(1) & ~np.isnan(scores))
    corners = boxes.T.astype(np.float64)
    corners[2:] += offset
    lowered, keep = scores.astype(np.float64), []
    with np.errstate(invalid="ignore"):
        areas = (corners[2:] - corners[:2]).clip(0).prod(0)
        while len(left):
            best = left[lowered[left].argmax()]
            keep.append(best)
            left = left[left != best]
            own, others = corners[:, best, None], corners[:, left]
            sides = np.minimum(own[2:], others[2:]) - np.maximum(own[:2], others[:2])
            shared = sides.clip(0).prod(0)
            iou = np.where(shared > 0, shared / (areas[best] + areas[left] - shared), 0)
            if method == _GAUSSIAN:
                lowered[left] *= np.exp(-iou * iou / sigma)
            else:
                lowered[left] *= np.where(iou < threshold, 1, 0 if method == _NAIVE else 1 - iou)
            # In single precision, as the scores came, so that one equal to `least` stays.
            left = left[lowered[left] >= np.float32(least)]
    return np.array(keep, np.int64), lowered[keep]
