"""torchvision's compiled operators under its signatures, and others that PyTorch lacks.

They compute in `float32`. Tensors of any device but `"inbounds"` go through the host. A result has
the device and the type of the first argument, under autocast too. Gradients repeat bit for bit;
there are no second or forward-mode derivatives. `inbounds.ops` says what becomes of invalid boxes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .._arrays import Size, pair, whole
from ..errors import DTypeError, ShapeError, UnsupportedError
from ..ops import AngleDirection, AngleUnit
from . import _library  # noqa: F401 (it defines the operators)

__all__ = [
    "box_iou_rotated",
    "deform_conv2d",
    "deformable_attention",
    "dense_crf",
    "nms",
    "nms_rotated",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
]

# Rows that start with an image's index, or a tensor of boxes for each image.
Boxes = Tensor | Sequence[Tensor]

_ops = torch.ops.inbounds


def nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, *, classes: Tensor | None = None
) -> Tensor:
    """The indices of the `[N, 4]` boxes that are kept, by falling score, and within `classes`."""
    return _call("nms", boxes, scores, classes, iou_threshold)


def nms_rotated(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    *,
    angle_unit: AngleUnit,
    angle_direction: AngleDirection,
    classes: Tensor | None = None,
) -> Tensor:
    """As `nms`, for `[N, 5]` boxes of cx, cy, w, h and an angle."""
    return _call("nms_rotated", boxes, scores, classes, iou_threshold, angle_unit, angle_direction)


def box_iou_rotated(
    boxes1: Tensor, boxes2: Tensor, *, angle_unit: AngleUnit, angle_direction: AngleDirection
) -> Tensor:
    """The IoU of each of `[N, 5]` rotated boxes with each of `[M, 5]`. It has no gradient."""
    return _call("box_iou_rotated", boxes1, boxes2, angle_unit, angle_direction)


def roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    """Max-pools K boxes of `[N, C, H, W]` to `[K, C, height, width]`."""
    size = pair("output_size", output_size)
    return _call("roi_pool", input, _rois(boxes, 4), size, spatial_scale)


def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """As `roi_pool`, by the mean of bilinear samples. A ratio below 1 follows the bin's size."""
    size = pair("output_size", output_size)
    return _call("roi_align", input, _rois(boxes, 4), size, spatial_scale, sampling_ratio, aligned)


def roi_align_rotated(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    *,
    angle_unit: AngleUnit,
    angle_direction: AngleDirection,
) -> Tensor:
    """As `roi_align` with `aligned`, for boxes of cx, cy, w, h and an angle."""
    rois, size = _rois(boxes, 5), pair("output_size", output_size)
    return _call(
        "roi_align_rotated",
        input,
        rois,
        size,
        spatial_scale,
        sampling_ratio,
        angle_unit,
        angle_direction,
    )


def ps_roi_pool(
    input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """R-FCN's average pooling: each bin reads its own of `[N, C × height × width, H, W]`."""
    size = pair("output_size", output_size)
    return _call("ps_roi_pool", input, _rois(boxes, 4), size, spatial_scale)


def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """As `ps_roi_pool`, with the samples of `roi_align` with `aligned`."""
    size = pair("output_size", output_size)
    return _call("ps_roi_align", input, _rois(boxes, 4), size, spatial_scale, sampling_ratio)


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = (1, 1),
    padding: Size = (0, 0),
    dilation: Size = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """A convolution whose R × S taps each move by `offset`, and are weighted by `mask`.

    `offset` is `[N, 2 × G × R × S, H′, W′]`, with a y and an x for each tap of G groups of
    channels, and `mask` is `[N, G × R × S, H′, W′]`. An offset that is not finite samples 0.
    """
    steps = pair("stride", stride), pair("padding", padding), pair("dilation", dilation)
    return _call("deform_conv2d", input, offset, weight, bias, mask, *steps)


def deformable_attention(
    value: Tensor, level_sizes: Tensor | Sequence[Sequence[int]], locations: Tensor, weights: Tensor
) -> Tensor:
    """Deformable DETR's weighted sum of bilinear samples, as `[N, Q, heads × D]`.

    Args:
        value: `[N, S, heads, D]`: the cells of one level after another.
        level_sizes: The height and the width of each of L levels. Their areas add up to S.
        locations: `[N, Q, heads, L, P, 2]`: x and y, from 0 to 1 across a level.
        weights: `[N, Q, heads, L, P]`, after any softmax.
    """
    levels = level_sizes.tolist() if isinstance(level_sizes, Tensor) else level_sizes
    if not all(hasattr(level, "__len__") and len(level) == 2 for level in levels):
        raise ShapeError(f"level_sizes is {levels}, but must have a height and a width for each")
    sides = [side for level in levels for side in pair("a level's size", level)]
    return _call("deformable_attention", value, locations, weights, sides)


def dense_crf(
    logits: Tensor,
    image: Tensor,
    spatial_weights: Tensor,
    bilateral_weights: Tensor,
    compatibility: Tensor,
    *,
    iterations: int = 10,
    theta_alpha: float = 160.0,
    theta_beta: float = 3.0,
    theta_gamma: float = 3.0,
) -> Tensor:
    """CRF-RNN's mean field: logits in which near pixels of like colour agree.

    Args:
        logits: `[N, L, H, W]`.
        image: `[N, 3, H, W]`, from 0 to 255. It alone gets no gradient.
        spatial_weights: `[L, L]`, by output label and then input label. CRF-RNN starts at `3 I`.
        bilateral_weights: The same, from `5 I`.
        compatibility: The same, from `-I`.
        iterations: The steps of the mean field.
        theta_alpha: How far the bilateral filter reaches, in pixels.
        theta_beta: How far it reaches in colour.
        theta_gamma: How far the spatial filter reaches.
    """
    matrices = spatial_weights, bilateral_weights, compatibility
    thetas = theta_alpha, theta_beta, theta_gamma
    return _call("dense_crf", logits, image, *matrices, whole("iterations", iterations), *thetas)


def _call(name: str, *values: object) -> Tensor:
    # PyTorch would drop a tangent, and so give a derivative of zero.
    if any(isinstance(own, Tensor) and unpack_dual(own).tangent is not None for own in values):
        raise UnsupportedError(f"{name} has no derivative in forward mode; use a backward pass")
    return getattr(_ops, name)(*values)


def _rois(boxes: Boxes, columns: int) -> Tensor:
    if isinstance(boxes, Tensor):
        return boxes
    rows = []
    for index, own in enumerate(boxes):
        if not isinstance(own, Tensor):
            raise DTypeError(f"boxes must be a tensor or a list of tensors, not of {type(own)}")
        if own.dim() != 2 or own.shape[1] != columns:
            raise ShapeError(f"boxes[{index}] is {list(own.shape)}, but must be [K, {columns}]")
        # A half could not hold every index.
        wide = own.to(torch.promote_types(own.dtype, torch.float32))
        rows.append(torch.nn.functional.pad(wide, (1, 0), value=index))
    return torch.cat(rows) if rows else torch.empty(0, columns + 1)
