"""torchvision's compiled operators under its signatures, and others that PyTorch lacks.

>>> import torch
>>> from inbounds.torch import ops
>>> features = torch.rand(1, 8, 12, 16, requires_grad=True)
>>> regions = ops.roi_align(features, [torch.tensor([[2.0, 2, 9, 7]])], 7, aligned=True)
>>> regions.mean().backward()

They need neither torchvision nor `register`. They are `torch.library` operators, so they work under
autocast and `torch.compile`. Call them from here: the schemas in `torch.ops.inbounds` may change.

They compute in `float32`. A result has the device and the float type of the first argument, under
autocast too. Tensors of the device `"inbounds"` stay on it. Those of any other go through the host,
and of those only the CPU's are tested.

Gradients repeat bit for bit. Boxes get none. The backward pass runs the forward pass again, except
in `roi_pool`, `roi_align` and `roi_align_rotated`. There are no second or forward-mode derivatives.

`inbounds.ops` describes boxes, angles and the options. An invalid ROI gives zeros and a warning, or
with `strict` an `InvalidDataError`. On the device `"inbounds"`, an image index that is out of range
is always an `InvalidIndexError`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from .. import _arrays
from .._arrays import Size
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
_Boxes = Tensor | Sequence[Tensor]

_ops = torch.ops.inbounds


def nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, *, classes: Tensor | None = None
) -> Tensor:
    """The indices of the `[N, 4]` boxes that are kept, by falling score.

    With `classes`, of `[N]` integers, only boxes of one class suppress each other.
    """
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


def roi_pool(
    input: Tensor,
    boxes: _Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    *,
    strict: bool = False,
) -> Tensor:
    """Max-pools K boxes of `[N, C, H, W]` to `[K, C, height, width]`.

    `boxes` is `[K, 5]`, with an image's index first in each row. Or it is a list with one tensor of
    `[L, 4]` for each image.
    """
    size = _arrays.pair("output_size", output_size)
    return _call("roi_pool", input, _rois(boxes, 4), size, spatial_scale, strict)


def roi_align(
    input: Tensor,
    boxes: _Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    strict: bool = False,
) -> Tensor:
    """As `roi_pool`, but each bin is the mean of bilinear samples.

    A `sampling_ratio` below 1 adapts the number of samples to the bin's size.
    """
    size = _arrays.pair("output_size", output_size)
    return _call(
        "roi_align", input, _rois(boxes, 4), size, spatial_scale, sampling_ratio, aligned, strict
    )


def roi_align_rotated(
    input: Tensor,
    boxes: _Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    *,
    angle_unit: AngleUnit,
    angle_direction: AngleDirection,
    strict: bool = False,
) -> Tensor:
    """As `roi_align` with `aligned`, for boxes of cx, cy, w, h and an angle."""
    rois, size = _rois(boxes, 5), _arrays.pair("output_size", output_size)
    return _call(
        "roi_align_rotated",
        input,
        rois,
        size,
        spatial_scale,
        sampling_ratio,
        angle_unit,
        angle_direction,
        strict,
    )


def ps_roi_pool(
    input: Tensor,
    boxes: _Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    *,
    strict: bool = False,
) -> Tensor:
    """R-FCN's position-sensitive average pooling: each bin reads channels of its own.

    `input` is `[N, C × height × width, H, W]`, and the result `[K, C, height, width]`.
    """
    size = _arrays.pair("output_size", output_size)
    return _call("ps_roi_pool", input, _rois(boxes, 4), size, spatial_scale, strict)


def ps_roi_align(
    input: Tensor,
    boxes: _Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    *,
    strict: bool = False,
) -> Tensor:
    """As `ps_roi_pool`, with the samples of `roi_align` with `aligned`."""
    size = _arrays.pair("output_size", output_size)
    return _call(
        "ps_roi_align", input, _rois(boxes, 4), size, spatial_scale, sampling_ratio, strict
    )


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
    steps = (
        _arrays.pair("stride", stride),
        _arrays.pair("padding", padding),
        _arrays.pair("dilation", dilation),
    )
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
    sides = [side for level in levels for side in _arrays.pair("a level's size", level)]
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
    """CRF-RNN's trainable mean field: new logits, in which near pixels of similar colour agree.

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
    return _call(
        "dense_crf", logits, image, *matrices, _arrays.whole("iterations", iterations), *thetas
    )


def _call(name: str, *values: object) -> Tensor:
    # PyTorch would drop a tangent, and so give a derivative of zero.
    if any(isinstance(own, Tensor) and unpack_dual(own).tangent is not None for own in values):
        raise UnsupportedError(f"{name} has no derivative in forward mode; use a backward pass")
    return getattr(_ops, name)(*values)


def _rois(boxes: _Boxes, columns: int) -> Tensor:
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
