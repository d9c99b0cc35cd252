"""The functions of `mmcv._ext`, under its names for their arguments. Most fill their outputs."""

# ruff: noqa: ANN401 (options of mixed types are passed on by position)

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from .. import _arrays, _native
from .._runtime import log
from ..errors import InvalidDataError, ShapeError
from ..torch import _host
from . import _attention, _boxes, _maxima
from ._convolution import (
    deform_conv_backward_input,
    deform_conv_backward_parameters,
    deform_conv_forward,
    modulated_deform_conv_backward,
    modulated_deform_conv_forward,
)
from ._tensors import fill, floats

__all__ = [
    "box_iou_rotated",
    "deform_conv_backward_input",
    "deform_conv_backward_parameters",
    "deform_conv_forward",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "modulated_deform_conv_backward",
    "modulated_deform_conv_forward",
    "ms_deform_attn_backward",
    "ms_deform_attn_forward",
    "nms",
    "nms_rotated",
    "roi_align_backward",
    "roi_align_forward",
    "roi_align_rotated_backward",
    "roi_align_rotated_forward",
    "roi_pool_backward",
    "roi_pool_forward",
    "sigmoid_focal_loss_backward",
    "sigmoid_focal_loss_forward",
    "softnms",
]

_MAX = 0


def get_compiler_version() -> str:
    return f"inbounds {_native.__version__}"


def get_compiling_cuda_version() -> str:
    return "not available"


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    if offset and boxes.shape[1:] == (4,):
        boxes = boxes.detach().float() + torch.tensor([0, 0, offset, offset], device=boxes.device)
    keep = _host.suppress(_native.nms, boxes, {"scores": scores}, iou_threshold=iou_threshold)
    if len(boxes) and not len(keep):
        log.warning("nms: all %d boxes have a NaN score or an edge that is not finite", len(boxes))
    return keep


def softnms(
    boxes: Tensor,
    scores: Tensor,
    dets: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> Tensor:
    corners, values = floats(boxes=boxes, scores=scores)
    keep, lowered = _boxes.soft_nms(
        corners, values, iou_threshold, sigma, min_score, method, offset
    )
    fill([dets[: len(keep)]], [np.column_stack([corners[keep], lowered])])
    return torch.from_numpy(keep).to(boxes.device)


def nms_rotated(
    dets: Tensor, scores: Tensor, order: Tensor, dets_sorted: Tensor, *rest: Any
) -> Tensor:
    """`rest` is `iou_threshold` and `multi_label`, after `labels` in the later versions.

    mmcv's kernels ignore the labels, and its tests expect that.
    """
    options = {"iou_threshold": rest[-2], "angle_unit": "radians", "angle_direction": "clockwise"}
    return _host.suppress(_native.nms_rotated, dets[..., :5], {"scores": scores}, **options)


def box_iou_rotated(
    boxes1: Tensor, boxes2: Tensor, ious: Tensor, mode_flag: int, aligned: bool
) -> None:
    a, b = floats(boxes1=boxes1, boxes2=boxes2)
    fill([ious.view(-1)], [_boxes.rotated_overlaps(a, b, mode_flag == 1, aligned)])


def roi_align_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    size = _arrays.pair("output_size", (aligned_height, aligned_width))
    if pool_mode == _MAX:
        planes, boxes = floats(input=input, rois=rois)
        found = _maxima.align(planes, boxes, size, spatial_scale, sampling_ratio, bool(aligned))
        # They come in the input's type, and a half cannot hold a position exactly.
        argmax_y.data, argmax_x.data = argmax_y.float(), argmax_x.float()
        fill([output, argmax_y, argmax_x], found)
    else:
        options = {
            "output_size": size,
            "spatial_scale": spatial_scale,
            "sampling_ratio": sampling_ratio,
            "aligned": bool(aligned),
        }
        tensors = {"input": input, "rois": rois}
        fill([output], [_host.forward(_native.roi_align, output, tensors, **options)])


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_input: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    if pool_mode == _MAX:
        gradient, boxes, y, x = floats(
            grad_output=grad_output, rois=rois, argmax_y=argmax_y, argmax_x=argmax_x
        )
        fill([grad_input], [_maxima.align_gradient(gradient, boxes, y, x, grad_input.shape)])
    else:
        found = _host.forward(
            _native.roi_align,
            grad_input,
            {"input": grad_output, "rois": rois},
            output_size=(aligned_height, aligned_width),
            spatial_scale=spatial_scale,
            sampling_ratio=sampling_ratio,
            aligned=bool(aligned),
            input_shape=grad_input.shape,
        )
        fill([grad_input], [found])


def roi_align_rotated_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
    **backward: object,
) -> None:
    planes, boxes = floats(input=input, rois=rois)
    if not aligned and boxes.shape[1:] == (6,) and 0 < spatial_scale < math.inf:
        # The kernel has only the aligned form, so undo its shift. A side is at least one cell.
        scaled = boxes * np.array([1, *[spatial_scale] * 4, 1]) + [0, 0.5, 0.5, 0, 0, 0]
        sides = scaled[:, 3:5]
        sides[np.isfinite(sides) & (sides < 1)] = 1
        boxes, spatial_scale = _arrays.floats("a scaled ROI", scaled), 1.0
    found = _arrays.forward(
        _native.roi_align_rotated,
        {"input": planes, "rois": boxes},
        output_size=_arrays.pair("output_size", (pooled_height, pooled_width)),
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        angle_unit="radians",
        angle_direction="clockwise" if clockwise else "counterclockwise",
        **backward,
    )
    fill([output], [found])


def roi_align_rotated_backward(
    grad_output: Tensor, rois: Tensor, grad_input: Tensor, *options: Any, **named: Any
) -> None:
    """The options are those of the forward pass."""
    roi_align_rotated_forward(
        grad_output, rois, grad_input, *options, **named, input_shape=grad_input.shape
    )


def roi_pool_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> None:
    planes, boxes = floats(input=input, rois=rois)
    size = (pooled_height, pooled_width)
    fill([output, argmax], _maxima.pool_unrounded(planes, boxes, size, spatial_scale))


def roi_pool_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax: Tensor,
    grad_input: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> None:
    gradient, boxes = floats(grad_output=grad_output, rois=rois)
    cells = argmax.numpy(force=True)
    fill([grad_input], [_maxima.pool_gradient(gradient, boxes, cells, grad_input.shape)])


def ms_deform_attn_forward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    levels = value_spatial_shapes, value_level_start_index
    return _attention.ms_deform_attn_forward(
        value, *levels, sampling_locations, attention_weights, im2col_step
    )


def ms_deform_attn_backward(
    value: Tensor,
    value_spatial_shapes: Tensor,
    value_level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    grad_output: Tensor,
    grad_value: Tensor,
    grad_sampling_loc: Tensor,
    grad_attn_weight: Tensor,
    im2col_step: int,
) -> None:
    levels = value_spatial_shapes, value_level_start_index
    found = _attention.ms_deform_attn_backward(
        value, *levels, sampling_locations, attention_weights, grad_output, im2col_step
    )
    fill([grad_value, grad_sampling_loc, grad_attn_weight], found)


def _focal(
    input: Tensor, target: Tensor, weight: Tensor, alpha: float
) -> tuple[Tensor, Tensor, Tensor]:
    """For each term: 1 if it is the label's and else -1, its logit times that, and its weight."""
    if input.dim() != 2 or target.shape != input.shape[:1]:
        shapes = f"{list(input.shape)} and {list(target.shape)}"
        raise ShapeError(
            f"sigmoid_focal_loss: input and target must be [N, C] and [N], not {shapes}"
        )
    logits = input.detach().to(torch.promote_types(input.dtype, torch.float32))
    hits = (target[:, None] == torch.arange(input.shape[1], device=input.device)).to(logits.dtype)
    weights = alpha * hits + (1 - alpha) * (1 - hits)
    if weight.numel():
        if len(strays := target[(target < 0) | (target >= len(weight))]):
            raise InvalidDataError(
                f"sigmoid_focal_loss: label {int(strays[0])} has no weight among {len(weight)}"
            )
        weights *= weight.detach()[target, None]
    signs = 2 * hits - 1
    # An infinite logit would give 0 × ∞.
    return signs, (signs * logits).clamp(-1e30, 1e30), weights


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    _, margins, weights = _focal(input, target, weight, alpha)
    fill([output], [-weights * torch.sigmoid(-margins) ** gamma * logsigmoid(margins)])


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    signs, margins, weights = _focal(input, target, weight, alpha)
    right, wrong = torch.sigmoid(margins), torch.sigmoid(-margins)
    slopes = wrong**gamma * (gamma * right * logsigmoid(margins) - wrong)
    fill([grad_input], [signs * weights * slopes])
