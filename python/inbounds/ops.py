"""The box and ROI operators, on NumPy arrays.

They take arrays of any strides and real type, and compute in `float32`. A value that does not fit
is an `InvalidDataError`. A box is x1, y1, x2, y2, and a rotated one is cx, cy, w, h and an angle.

A ROI is the index of an image, and then a box. One with a value that is not finite, or with no such
image, gives zeros and a warning; with `strict`, it is an `InvalidDataError`.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Floats, Operator, Size, floats, forward, integers, pair

__all__ = [
    "AngleDirection",
    "AngleUnit",
    "box_iou",
    "box_iou_rotated",
    "nms",
    "nms_rotated",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
]

AngleUnit = Literal["degrees", "radians"]
# As seen on a screen, with y pointing down.
AngleDirection = Literal["clockwise", "counterclockwise"]


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    *,
    classes: ArrayLike | None = None,
    overlap: Literal["union", "smaller"] = "union",
) -> NDArray[np.int64]:
    """The indices of the `[N, 4]` boxes that no kept box overlaps by more than the threshold.

    They run by falling score, and equal scores by index. With `classes`, only boxes of one class
    suppress each other. A box with a NaN score, or a coordinate that is not finite, is dropped.
    """
    boxes = _rows("boxes", boxes, 4)
    return _suppress(_native.nms, boxes, scores, classes, iou_threshold, overlap=overlap)


def nms_rotated(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    *,
    angle_unit: AngleUnit,
    angle_direction: AngleDirection,
    classes: ArrayLike | None = None,
    overlap: Literal["union", "gaussian"] = "union",
    fast: bool = False,
) -> NDArray[np.int64]:
    """As `nms`, for `[N, 5]` rotated boxes. YOLO's rule is `overlap="gaussian", fast=True`."""
    return _suppress(
        _native.nms_rotated,
        _rows("boxes", boxes, 5),
        scores,
        classes,
        iou_threshold,
        angle_unit=angle_unit,
        angle_direction=angle_direction,
        overlap=overlap,
        fast=bool(fast),
    )


def box_iou(boxes1: ArrayLike, boxes2: ArrayLike) -> Floats:
    """The IoU of each of `[N, 4]` boxes with each of `[M, 4]`, as `[N, M]`."""
    arrays = {"a": _rows("boxes1", boxes1, 4), "b": _rows("boxes2", boxes2, 4)}
    return forward(_native.box_iou, arrays)


def box_iou_rotated(
    boxes1: ArrayLike, boxes2: ArrayLike, *, angle_unit: AngleUnit, angle_direction: AngleDirection
) -> Floats:
    """As `box_iou`, for rotated boxes. One with a side ≤ 0 or a NaN overlaps nothing."""
    arrays = {"a": _rows("boxes1", boxes1, 5), "b": _rows("boxes2", boxes2, 5)}
    return forward(
        _native.box_iou_rotated, arrays, angle_unit=angle_unit, angle_direction=angle_direction
    )


def roi_pool(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    *,
    mode: Literal["max", "average"] = "max",
    pad_ratio: float = 0.0,
    strict: bool = False,
) -> Floats:
    """Pools `[K, 5]` ROIs of `[N, C, H, W]` to `[K, C, height, width]`, in whole cells.

    `spatial_scale` takes the boxes to the map, and `pad_ratio` grows each of their sides.
    """
    options = {"spatial_scale": spatial_scale, "mode": mode, "pad_ratio": pad_ratio}
    return _pool(_native.roi_pool, input, _rows("rois", rois, 5), output_size, strict, options)


def roi_align(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    strict: bool = False,
) -> Floats:
    """As `roi_pool`, with each bin the mean of bilinear samples, as in torchvision.

    A `sampling_ratio` below 1 follows the bin's size. `aligned` shifts the boxes by half a cell.
    """
    options = {
        "spatial_scale": spatial_scale,
        "sampling_ratio": sampling_ratio,
        "aligned": bool(aligned),
    }
    return _pool(_native.roi_align, input, _rows("rois", rois, 5), output_size, strict, options)


def roi_align_rotated(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    *,
    angle_unit: AngleUnit,
    angle_direction: AngleDirection,
    strict: bool = False,
) -> Floats:
    """As `roi_align` with `aligned`, for `[K, 6]` rotated ROIs."""
    options = {
        "spatial_scale": spatial_scale,
        "sampling_ratio": sampling_ratio,
        "angle_unit": angle_unit,
        "angle_direction": angle_direction,
    }
    rois = _rows("rois", rois, 6)
    return _pool(_native.roi_align_rotated, input, rois, output_size, strict, options)


def ps_roi_pool(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    *,
    strict: bool = False,
) -> Floats:
    """R-FCN's average pooling: each bin reads its own of `[N, C × height × width, H, W]`."""
    options = {"spatial_scale": spatial_scale}
    return _pool(_native.ps_roi_pool, input, _rows("rois", rois, 5), output_size, strict, options)


def ps_roi_align(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    *,
    strict: bool = False,
) -> Floats:
    """As `ps_roi_pool`, with the samples of `roi_align` with `aligned`."""
    options = {"spatial_scale": spatial_scale, "sampling_ratio": sampling_ratio}
    return _pool(_native.ps_roi_align, input, _rows("rois", rois, 5), output_size, strict, options)


def _rows(name: str, value: ArrayLike, columns: int) -> Floats:
    rows = floats(name, value)
    # An empty list has no columns.
    return rows.reshape(0, columns) if rows.shape == (0,) else rows


def _suppress(
    function: Operator,
    boxes: Floats,
    scores: ArrayLike,
    classes: ArrayLike | None,
    iou_threshold: float,
    **options: object,
) -> NDArray[np.int64]:
    arrays = {
        "boxes": boxes,
        "scores": floats("scores", scores),
        "classes": None if classes is None else integers("classes", classes),
    }
    return forward(function, arrays, iou_threshold=iou_threshold, **options).astype(np.int64)


def _pool(
    function: Operator,
    input: ArrayLike,
    rois: Floats,
    output_size: Size,
    strict: bool,
    options: dict[str, Any],
) -> Floats:
    arrays = {"input": floats("input", input), "rois": rois}
    size = pair("output_size", output_size)
    return forward(function, arrays, output_size=size, strict=bool(strict), **options)
