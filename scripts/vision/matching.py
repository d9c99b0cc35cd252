"""Pairs two lists of detections, and measures how far their boxes and masks differ."""

import math
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as coco

Detection = dict[str, Any]
# Above NMS's usual 0.7, so that an object is not paired with a neighbour that it suppressed.
LEAST_OVERLAP = 0.8
# A speck of a mask has a poor IoU as soon as one pixel differs.
SMALLEST_MASK = 200


def is_empty(found: Detection) -> bool:
    box = found.get("box", [])
    return len(box) == 4 and (box[2] <= box[0] or box[3] <= box[1])


def corners(box: list[float]) -> np.ndarray:
    if len(box) == 5:
        return cv2.boxPoints((box[:2], box[2:4], box[4]))
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)


def box_error(want: list[float], got: list[float]) -> float:
    """How far a corner moved, which does not depend on how a square's angle is written."""
    if len(want) != len(got) or (len(got) == 5 and (got[2] < got[3] or abs(got[4]) > 90)):
        return math.inf
    theirs, ours = corners(want), corners(got)
    return min(float(np.abs(theirs - np.roll(ours, turn, 0)).max()) for turn in range(4))


def overlap(want: list[float], got: list[float]) -> float:
    """IoU, with each box grown by two pixels a side, so that a sliver can be matched too."""
    grown = [
        corners(np.add(box, [0, 0, 4, 4, 0] if len(box) == 5 else [-2, -2, 2, 2]).tolist())
        for box in (want, got)
    ]
    # Upright bounds suffice to pair them, and have no trouble with edges that coincide.
    low, high = np.min(grown, 1), np.max(grown, 1)
    shared = (high.min(0) - low.max(0)).clip(0).prod()
    return float(shared / ((high - low).prod(1).sum() - shared))


def mask_agreement(want: dict[str, Any] | None, got: dict[str, Any] | None) -> tuple[float, float]:
    """The IoU, and the share of pixels that differ, which is lenient with specks."""
    if want is None or got is None or want["size"] != got["size"]:
        return 0, math.inf
    both, either = (int(coco.area(coco.merge([want, got], shared))) for shared in (True, False))
    return both / either if either else 1, (either - both) / max(either, SMALLEST_MASK)


def match(
    want: list[Detection], got: list[Detection]
) -> tuple[list[tuple[Detection, Detection]], list[Detection], list[Detection]]:
    """The pairs, the missing and the extra. A class map's regions are paired by class alone."""
    candidates = []
    for i, theirs in enumerate(want):
        for j, ours in enumerate(got):
            if theirs["class"] == ours["class"]:
                shared = overlap(theirs["box"], ours["box"]) if "box" in theirs else 1
                # Clipping can make two boxes equal. Their scores then tell them apart.
                cost = abs(theirs.get("score", 0) - ours["score"]) - shared
                candidates += [(cost, i, j)] if shared >= LEAST_OVERLAP else []
    missing, extra = dict(enumerate(want)), dict(enumerate(got))
    pairs = []
    for _, i, j in sorted(candidates):
        if i in missing and j in extra:
            pairs.append((missing.pop(i), extra.pop(j)))
    return pairs, list(missing.values()), list(extra.values())
