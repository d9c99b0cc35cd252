"""The box and ROI operators of Rust's `inbounds::ops`, on NumPy arrays.

>>> from inbounds import ops
>>> ops.nms([[0, 0, 9, 9], [1, 1, 9, 9], [20, 0, 29, 9]], [0.8, 0.9, 0.7], 0.5).tolist()
[1, 2]

They take arrays of any strides and real type, and compute in `float32`. A value that does not fit
is an `InvalidDataError`. An empty list counts as no boxes. `inbounds.torch.ops` has gradients.

A box is x1, y1, x2, y2. A rotated box is cx, cy, w, h and an angle, whose unit and direction each
call must name. The direction is as seen on a screen, with y pointing down.

A ROI is the index of an image, and then a box. Any finite box is valid, and a bin outside the map
gives 0. A ROI with a value that is not finite, or with no such image, gives zeros and a warning.
With `strict`, it is an `InvalidDataError`.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native
from ._arrays import Floats, Operator, Size
from .errors import InvalidArgumentError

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
AngleDirection = Literal["clockwise", "counterclockwise"]


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float,
    *,
    classes: ArrayLike | None = None,
    overlap: Literal["union", "smaller"] = "union",
) -> NDArray[np.int64]:
    """The indices of the boxes that greedy non-maximum suppression keeps.

    They are sorted by falling score, and equal scores by rising index. A box with a NaN score, or a
    coordinate that is not finite, is dropped. An empty or inverted box overlaps nothing.

    Args:
        boxes: `[N, 4]`, with N at most 1,048,576.
        scores: `[N]`.
        iou_threshold: A box is dropped if its overlap with a kept box is strictly above this.
        classes: `[N]` integers. Only boxes of one class suppress each other.
        overlap: Whether the intersection is divided by the union, or by the smaller box's area.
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
    """As `nms`, for `[N, 5]` rotated boxes. YOLO's rule is `overlap="gaussian", fast=True`.

    Args:
        overlap: `"union"` is the IoU, and `"gaussian"` is ProbIoU.
        fast: Follows Fast NMS: any better box suppresses, kept or not, and so does an overlap that
            equals the threshold. It is no faster here.
    """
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
    return _arrays.forward(_native.box_iou, arrays)


def box_iou_rotated(
    boxes1: ArrayLike, boxes2: ArrayLike, *, angle_unit: AngleUnit, angle_direction: AngleDirection
) -> Floats:
    """As `box_iou`, for rotated boxes. One with a side ≤ 0 or a NaN overlaps nothing."""
    arrays = {"a": _rows("boxes1", boxes1, 5), "b": _rows("boxes2", boxes2, 5)}
    return _arrays.forward(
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
    """Pools each ROI into a grid of bins of whole cells, as `[K, C, height, width]`.

    Args:
        input: `[N, C, H, W]`.
        rois: `[K, 5]`.
        output_size: The height and the width, or one number for both: 1 to 65,536.
        spatial_scale: The positive factor from the boxes' coordinates to the map's, such as 1 / 16.
        mode: Whether a bin gives its maximum or its mean.
        pad_ratio: Grows each box on every side by this fraction of its size.
        strict: Makes an invalid ROI an error.
    """
    options = {"spatial_scale": spatial_scale, "mode": mode, "pad_ratio": pad_ratio}
    return _pool(_native.roi_pool, input, _rows("rois", rois, 5), output_size, strict, options)


def roi_align(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int | None = None,
    aligned: bool = False,
    *,
    strict: bool = False,
) -> Floats:
    """As `roi_pool`, but each bin is the mean of bilinear samples, as in torchvision.

    Args:
        sampling_ratio: The samples along each side of a bin. By default it is that side's length in
            cells, rounded up, which torchvision writes as -1.
        aligned: Shifts the scaled boxes by −0.5, as Detectron2 does. Without it, each side of a box
            is at least one cell.
    """
    options = {
        "spatial_scale": spatial_scale,
        "sampling_ratio": _ratio(sampling_ratio),
        "aligned": bool(aligned),
    }
    return _pool(_native.roi_align, input, _rows("rois", rois, 5), output_size, strict, options)


def roi_align_rotated(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int | None = None,
    *,
    angle_unit: AngleUnit,
    angle_direction: AngleDirection,
    strict: bool = False,
) -> Floats:
    """As `roi_align` with `aligned`, for `[K, 6]` rotated ROIs."""
    options = {
        "spatial_scale": spatial_scale,
        "sampling_ratio": _ratio(sampling_ratio),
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
    """R-FCN's position-sensitive average pooling: each bin reads channels of its own.

    `input` is `[N, C × height × width, H, W]`, and the result `[K, C, height, width]`.
    """
    options = {"spatial_scale": spatial_scale}
    return _pool(_native.ps_roi_pool, input, _rows("rois", rois, 5), output_size, strict, options)


def ps_roi_align(
    input: ArrayLike,
    rois: ArrayLike,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int | None = None,
    *,
    strict: bool = False,
) -> Floats:
    """As `ps_roi_pool`, with the samples of `roi_align` with `aligned`."""
    options = {"spatial_scale": spatial_scale, "sampling_ratio": _ratio(sampling_ratio)}
    return _pool(_native.ps_roi_align, input, _rows("rois", rois, 5), output_size, strict, options)


def _rows(name: str, value: ArrayLike, columns: int) -> Floats:
    rows = _arrays.floats(name, value)
    # An empty list has no columns.
    return rows.reshape(0, columns) if rows.shape == (0,) else rows


def _ratio(sampling_ratio: int | None) -> int:
    """The bindings take 0 for adaptive sampling."""
    if sampling_ratio is None:
        return 0
    if isinstance(sampling_ratio, int | np.integer) and sampling_ratio < 1:
        raise InvalidArgumentError(
            f"sampling_ratio is {sampling_ratio}, but must be at least 1, or None for adaptive"
        )
    return _arrays.whole("sampling_ratio", sampling_ratio)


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
        "scores": _arrays.floats("scores", scores),
        "classes": None if classes is None else _arrays.integers("classes", classes),
    }
    return _arrays.forward(function, arrays, iou_threshold=iou_threshold, **options).astype(
        np.int64
    )


def _pool(
    function: Operator,
    input: ArrayLike,
    rois: Floats,
    output_size: Size,
    strict: bool,
    options: dict[str, Any],
) -> Floats:
    arrays = {"input": _arrays.floats("input", input), "rois": rois}
    size = _arrays.pair("output_size", output_size)
    return _arrays.forward(function, arrays, output_size=size, strict=bool(strict), **options)
