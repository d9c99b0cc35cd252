"""The operators `torch.ops.inbounds.*`: their kernels, shapes and gradients.

Each takes its tensors and then its options, under the library's names. `NAME_backward` takes the
output's gradient, which of the tensors want theirs, and the same arguments.
"""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._arrays import Operator
from ..errors import UnsupportedError
from . import _host

_GRID = "SymInt[] output_size, float spatial_scale"
_SAMPLES = f"{_GRID}, int sampling_ratio"
_ANGLES = "str angle_unit, str angle_direction"
_ROIS = "Tensor input, Tensor rois"


def lasting_library(namespace: str, kind: str) -> torch.library.Library:
    """A library that PyTorch does not empty at exit, when handlers and threads may still use it."""
    library = torch.library.Library(namespace, kind)
    for reference in weakref.getweakrefs(library):
        if isinstance(reference.__callback__, weakref.finalize):
            reference.__callback__.atexit = False
    return library


_library = lasting_library("inbounds", "DEF")


def _define(
    name: str, arguments: str, result: str, kernel: Callable[..., Any], fake: Callable[..., Any]
) -> None:
    _library.define(f"{name}({arguments}) -> {result}", tags=[torch.Tag.pt2_compliant_tag])
    # Otherwise `torch.compile` would trace into a kernel that eager code calls.
    _library.impl(name, torch.compiler.disable(kernel), "CompositeExplicitAutograd")
    torch.library.register_fake(f"inbounds::{name}", fake, lib=_library)


def _refuse_gradient(name: str) -> None:
    def refuse(*_: object) -> None:
        raise UnsupportedError(f"inbounds::{name} has no gradient; detach its inputs")

    torch.library.register_autograd(f"inbounds::{name}", refuse, lib=_library)


def _names(arguments: str) -> list[str]:
    return [argument.split()[1] for argument in arguments.split(", ")]


def _named(arguments: str, values: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(_names(arguments), values, strict=True))


def _empty(like: Tensor, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape, dtype=_host.result_type(like))


def _rows(boxes: Tensor, columns: int) -> Tensor:
    """An empty list has no columns."""
    return boxes.reshape(0, columns) if boxes.shape == (0,) else boxes


def _suppression(name: str, columns: int, options: str) -> None:
    def kernel(boxes: Tensor, scores: Tensor, classes: Tensor | None, *values: Any) -> Tensor:
        boxes, tensors = _rows(boxes, columns), {"scores": scores, "classes": classes}
        return _host.suppress(getattr(_native, name), boxes, tensors, **_named(options, values))

    def fake(boxes: Tensor, *_: object) -> Tensor:
        return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)

    arguments = f"Tensor boxes, Tensor scores, Tensor? classes, {options}"
    _define(name, arguments, "Tensor", kernel, fake)
    _refuse_gradient(name)


def _differentiable(
    name: str,
    tensors: str,
    options: str,
    shape: Callable[..., Sequence[int]],
    *,
    function: Operator | None = None,
    gradient: Callable[..., list[Tensor]] = _host.backward,
    is_linear: bool = False,
) -> None:
    """Boxes and images get no gradient. If `is_linear`, the input is kept only as a shape."""
    function, count = function or getattr(_native, name), len(_names(tensors))

    def kernel(*values: Any) -> Tensor:
        inputs, settings = _named(tensors, values[:count]), _named(options, values[count:])
        return _host.forward(function, values[0], inputs, **settings)

    def backward_kernel(upstream: Tensor, wanted: list[bool], *values: Any) -> list[Tensor]:
        inputs, settings = _named(tensors, values[:count]), _named(options, values[count:])
        return gradient(function, upstream, inputs, wanted, **settings)

    def backward_fake(_: Tensor, wanted: list[bool], *values: Any) -> list[Tensor]:
        pairs = zip(values[:count], wanted, strict=True)
        return [_empty(own, own.shape) for own, is_wanted in pairs if is_wanted]

    def keep(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        first = inputs[0].new_zeros(()).expand(inputs[0].shape) if is_linear else inputs[0]
        ctx.save_for_backward(first, *inputs[1:count])
        ctx.settings = inputs[count:]

    def differentiate(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        needs = _named(tensors, ctx.needs_input_grad[:count])
        wanted = [is_needed and own not in ("rois", "image") for own, is_needed in needs.items()]
        operator = getattr(torch.ops.inbounds, f"{name}_backward")
        found = operator(upstream, wanted, *ctx.saved_tensors, *ctx.settings) if any(wanted) else []
        gradients = iter(found)
        return (*[next(gradients) if own else None for own in wanted], *[None] * len(ctx.settings))

    arguments = f"{tensors}, {options}"
    _define(name, arguments, "Tensor", kernel, lambda *own: _empty(own[0], shape(*own)))
    torch.library.register_autograd(
        f"inbounds::{name}", differentiate, setup_context=keep, lib=_library
    )
    arguments = f"Tensor grad_output, bool[] wanted, {arguments}"
    _define(f"{name}_backward", arguments, "Tensor[]", backward_kernel, backward_fake)
    _refuse_gradient(f"{name}_backward")


def _pooled(input: Tensor, rois: Tensor, size: Sequence[int], *_: object) -> Sequence[int]:
    return [rois.shape[0], input.shape[1], *size]


def _position_sensitive(
    input: Tensor, rois: Tensor, size: Sequence[int], *_: object
) -> Sequence[int]:
    return [rois.shape[0], input.shape[1] // (size[0] * size[1]), *size]


def _pool_gradient(
    function: Operator, upstream: Tensor, inputs: dict[str, Tensor], _: object, **options: object
) -> list[Tensor]:
    tensors = {**inputs, "grad_output": upstream}
    return [_host.forward(function, inputs["input"], tensors, **options)]


def _align_gradient(
    function: Operator, upstream: Tensor, inputs: dict[str, Tensor], _: object, **options: object
) -> list[Tensor]:
    input, tensors = inputs["input"], {"input": upstream, "rois": inputs["rois"]}
    return [_host.forward(function, input, tensors, input_shape=input.shape, **options)]


def _crf_gradient(
    function: Operator, upstream: Tensor, inputs: dict[str, Tensor], wanted: list[bool], **own: Any
) -> list[Tensor]:
    if upstream.isfinite().all():
        return _host.backward(function, upstream, inputs, wanted, **own)
    # The library would refuse it, but loss scaling overflows on purpose, and looks for NaNs.
    pairs = zip(inputs.values(), wanted, strict=True)
    return [_empty(input, input.shape).fill_(torch.nan) for input, is_wanted in pairs if is_wanted]


def _attend(level_sizes: Sequence[int], **tensors: _native.Tensor) -> _native.Tensor:
    pairs = list(zip(level_sizes[::2], level_sizes[1::2], strict=True))
    return _native.deformable_attention(level_sizes=pairs, **tensors)


def _iou_rotated(a: Tensor, b: Tensor, *angles: str) -> Tensor:
    boxes = {"a": _rows(a, 5), "b": _rows(b, 5)}
    return _host.forward(_native.box_iou_rotated, a, boxes, **_named(_ANGLES, angles))


_suppression("nms", 4, "float iou_threshold")
_suppression("nms_rotated", 5, f"float iou_threshold, {_ANGLES}")
_define(
    "box_iou_rotated",
    f"Tensor boxes1, Tensor boxes2, {_ANGLES}",
    "Tensor",
    _iou_rotated,
    lambda a, b, *_: _empty(a, [a.shape[0], b.shape[0]]),
)
_refuse_gradient("box_iou_rotated")
_differentiable("roi_pool", _ROIS, f"{_GRID}, bool strict", _pooled, gradient=_pool_gradient)
for _name, _own in {"roi_align": "bool aligned", "roi_align_rotated": _ANGLES}.items():
    _options = f"{_SAMPLES}, {_own}, bool strict"
    _differentiable(_name, _ROIS, _options, _pooled, gradient=_align_gradient, is_linear=True)
for _name, _own in {"ps_roi_pool": _GRID, "ps_roi_align": _SAMPLES}.items():
    _differentiable(_name, _ROIS, f"{_own}, bool strict", _position_sensitive, is_linear=True)
_differentiable(
    "deform_conv2d",
    "Tensor input, Tensor offset, Tensor weight, Tensor? bias, Tensor? mask",
    "int[] stride, int[] padding, int[] dilation",
    lambda input, offset, weight, *_: [input.shape[0], weight.shape[0], *offset.shape[2:]],
)
_differentiable(
    "deformable_attention",
    "Tensor value, Tensor locations, Tensor weights",
    "SymInt[] level_sizes",
    lambda value, locations, *_: [*locations.shape[:2], value.shape[2] * value.shape[3]],
    function=_attend,
)
_differentiable(
    "dense_crf",
    "Tensor logits, Tensor image, "
    "Tensor spatial_weights, Tensor bilateral_weights, Tensor compatibility",
    "int iterations, float theta_alpha, float theta_beta, float theta_gamma",
    lambda logits, *_: logits.shape,
    gradient=_crf_gradient,
)
