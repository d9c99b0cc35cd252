"""Kernels for torchvision's operators, which keep its schemas, autograd and autocast."""

# ruff: noqa: ANN401 (options of mixed types are passed on by position)

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import _arrays, _native
from ..errors import ShapeError, UnsupportedError
from ..torch import _host
from ..torch._library import lasting_library
from . import _maxima, _mmcv
from ._convolution import Geometry, geometry_of

# torchvision's own kernels, and any device that has none.
_KEYS = ["CPU", "CUDA", "MPS", "XPU", "CompositeExplicitAutograd"]

# The kernels last as long as this does.
_library = lasting_library("torchvision", "IMPL")


def _box_iou_rotated(a: Tensor, b: Tensor) -> Tensor:
    angles = {"angle_unit": "degrees", "angle_direction": "counterclockwise"}
    return _host.forward(_native.box_iou_rotated, a, {"a": a, "b": b}, **angles).float()


def _roi_align(
    input: Tensor,
    rois: Tensor,
    scale: float,
    height: int,
    width: int,
    ratio: int,
    aligned: bool,
    **backward: object,
) -> Tensor:
    options = {**_options(scale, height, width, ratio), "aligned": aligned, **backward}
    return _host.forward(_native.roi_align, input, {"input": input, "rois": rois}, **options)


def _roi_align_backward(gradient: Tensor, rois: Tensor, scale: float, *rest: Any) -> Tensor:
    height, width, *shape, ratio, aligned = rest
    return _roi_align(gradient, rois, scale, height, width, ratio, aligned, input_shape=shape)


def _roi_pool(input: Tensor, rois: Tensor, scale: float, *size: int) -> tuple[Tensor, Tensor]:
    planes, boxes = _host.floats("input", input), _host.floats("rois", rois)
    output, argmax = _maxima.pool(planes, boxes, _arrays.pair("output_size", size), scale)
    return _host.back(output, input), torch.from_numpy(argmax).to(input.device, torch.int32)


def _roi_pool_backward(gradient: Tensor, rois: Tensor, argmax: Tensor, *rest: Any) -> Tensor:
    arrays = _host.floats("the gradient", gradient), _host.floats("rois", rois)
    found = _maxima.pool_gradient(*arrays, argmax.numpy(force=True), rest[-4:])
    return _host.back(_arrays.floats("the gradient", found), gradient)


def _options(scale: float, height: int, width: int, ratio: int | None = None) -> dict[str, object]:
    options = {"spatial_scale": scale, "output_size": _arrays.pair("output_size", (height, width))}
    return options if ratio is None else {**options, "sampling_ratio": ratio}


def _by_position(name: str, input: Tensor, rois: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    tensors = {"input": input, "rois": rois}
    output = _host.forward(getattr(_native, name), input, tensors, **_options(*rest))
    channels = torch.arange(input.shape[1], dtype=torch.int32, device=input.device)
    return output, channels.view(output.shape[1:]).repeat(len(output), 1, 1, 1)


def _by_position_backward(
    name: str, gradient: Tensor, rois: Tensor, _: Tensor, *rest: Any
) -> Tensor:
    # The operator is linear, so any input of the right shape has this gradient.
    tensors = {"input": gradient.new_zeros(rest[-4:]), "rois": rois}
    options = _options(*rest[:-4])
    return _host.backward(getattr(_native, name), gradient, tensors, [True, False], **options)[0]


def _deformable(
    input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *rest: int
) -> tuple[dict[str, Tensor | None], Geometry]:
    offset_groups, use_mask = rest[-2:]
    if weight.dim() != 4:
        raise ShapeError(f"deform_conv2d: weight {list(weight.shape)} must have four dimensions")
    taps = offset_groups * weight.shape[2:].numel()
    if use_mask and mask.shape[1:2] != (taps,):
        raise ShapeError(
            f"deform_conv2d: mask.shape[1] is not valid in {list(mask.shape)}; it must be {taps}"
        )
    geometry = geometry_of(input, weight, offset, *weight.shape[2:], *rest[:-1])
    tensors = {"input": input, "weight": weight, "offset": offset, "bias": bias}
    return {**tensors, "mask": mask if use_mask else None}, geometry


def _deform_conv2d(*arguments: Any) -> Tensor:
    tensors, geometry = _deformable(*arguments)
    return _host.forward(_native.deform_conv2d, arguments[0], tensors, **geometry)


def _deform_conv2d_backward(gradient: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    tensors, geometry = _deformable(*arguments)
    *found, of_last = _host.backward(
        _native.deform_conv2d, gradient, tensors, [True] * 5, **geometry
    )
    if tensors["mask"] is None:
        return *found, torch.zeros_like(arguments[3]), of_last
    return *found[:3], of_last, found[3]


KERNELS: dict[str, Callable[..., Any]] = {
    "nms": partial(_mmcv.nms, offset=0),
    "box_iou_rotated": _box_iou_rotated,
    "roi_align": _roi_align,
    "_roi_align_backward": _roi_align_backward,
    "roi_pool": _roi_pool,
    "_roi_pool_backward": _roi_pool_backward,
    "ps_roi_align": partial(_by_position, "ps_roi_align"),
    "_ps_roi_align_backward": partial(_by_position_backward, "ps_roi_align"),
    "ps_roi_pool": partial(_by_position, "ps_roi_pool"),
    "_ps_roi_pool_backward": partial(_by_position_backward, "ps_roi_pool"),
    "deform_conv2d": _deform_conv2d,
    "_deform_conv2d_backward": _deform_conv2d_backward,
}


def register() -> None:
    """Replaces the kernels of the operators that this torchvision has."""
    if not hasattr(torch.ops.torchvision, "nms"):
        raise UnsupportedError(
            "torchvision has not loaded its operators, so there are none to replace; install the "
            "version that goes with this PyTorch, or call inbounds.torch.ops, which needs none"
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, kernel in KERNELS.items():
            for key in _KEYS if hasattr(torch.ops.torchvision, name) else []:
                _library.impl(name, torch.compiler.disable(kernel), key)
