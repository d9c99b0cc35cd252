"""The deformable convolutions of `mmcv._ext`."""

# ruff: noqa: ANN401 (options of mixed types are passed on by position)

from typing import Any

import torch
from torch import Tensor

from .. import _arrays, _native
from ..errors import ShapeError
from ..torch import _host
from ._tensors import fill

Geometry = dict[str, tuple[int, int]]


def geometry_of(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    kernel_h: int,
    kernel_w: int,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    group: int,
    deformable_group: int,
) -> Geometry:
    """The library's options. It takes the rest from the shapes, so they have to agree."""
    if (
        weight.shape[2:] != (kernel_h, kernel_w)
        or input.shape[1:2] != (weight.shape[1] * group,)
        or offset.shape[1:2] != (2 * deformable_group * kernel_h * kernel_w,)
    ):
        raise ShapeError(
            f"deform_conv: input {list(input.shape)}, weight {list(weight.shape)} and offset "
            f"{list(offset.shape)} do not fit a {kernel_h}×{kernel_w} kernel with {group} groups "
            f"and {deformable_group} deformable groups"
        )
    return {
        "stride": _arrays.pair("stride", (stride_h, stride_w)),
        "padding": _arrays.pair("padding", (pad_h, pad_w)),
        "dilation": _arrays.pair("dilation", (dilation_h, dilation_w)),
    }


def _width_first(
    kW: int,
    kH: int,
    dW: int,
    dH: int,
    padW: int,
    padH: int,
    dilationW: int,
    dilationH: int,
    group: int,
    deformable_group: int,
    im2col_step: int,
) -> tuple[int, ...]:
    """The unmodulated functions' options, in the order of `geometry_of`."""
    return kH, kW, dH, dW, padH, padW, dilationH, dilationW, group, deformable_group


def _flatten_edge(gradient: Tensor, offset: Tensor, weight: Tensor, geometry: Geometry) -> None:
    """Zeroes the gradient of each offset that puts its tap at exactly -1.

    The sample has a kink there. The library takes the inner slope, as torchvision does, and mmcv
    the outer. It matters, as a padded layer starts with taps there.
    """
    shape = (-1, *weight.shape[2:], 2)
    for axis in range(2):
        stride, padding, dilation = (pair[axis] for pair in geometry.values())
        taps = torch.arange(weight.shape[2 + axis], device=offset.device) * dilation
        cells = torch.arange(offset.shape[2 + axis], device=offset.device) * stride - padding
        rest = (
            taps[:, None, None, None] + cells[:, None] if axis == 0 else taps[:, None, None] + cells
        )
        at_edge = offset.unflatten(1, shape).select(4, axis) == -1 - rest
        gradient.unflatten(1, shape).select(4, axis).masked_fill_(at_edge, 0)


def deform_conv_forward(
    input: Tensor,
    weight: Tensor,
    offset: Tensor,
    output: Tensor,
    columns: Tensor,
    ones: Tensor,
    *options: int,
    **named: int,
) -> None:
    geometry = geometry_of(input, weight, offset, *_width_first(*options, **named))
    tensors = {"input": input, "offset": offset, "weight": weight}
    fill([output], [_host.forward(_native.deform_conv2d, output, tensors, **geometry)])


def deform_conv_backward_input(
    input: Tensor,
    offset: Tensor,
    gradOutput: Tensor,
    gradInput: Tensor,
    gradOffset: Tensor,
    weight: Tensor,
    columns: Tensor,
    *options: int,
    **named: int,
) -> None:
    geometry = geometry_of(input, weight, offset, *_width_first(*options, **named))
    tensors, wanted = {"input": input, "offset": offset, "weight": weight}, [True, True, False]
    found = _host.backward(_native.deform_conv2d, gradOutput, tensors, wanted, **geometry)
    fill([gradInput, gradOffset], found)
    _flatten_edge(gradOffset, offset, weight, geometry)


def deform_conv_backward_parameters(
    input: Tensor,
    offset: Tensor,
    gradOutput: Tensor,
    gradWeight: Tensor,
    columns: Tensor,
    ones: Tensor,
    *options: Any,
    **named: Any,
) -> None:
    # `scale` comes before the last option.
    scale = named.pop("scale") if "scale" in named else options[10]
    options = options[:10] + options[11:]
    geometry = geometry_of(input, gradWeight, offset, *_width_first(*options, **named))
    # The weight is not passed, and its gradient does not depend on it.
    tensors, wanted = {"input": input, "offset": offset, "weight": gradWeight}, [False, False, True]
    [found] = _host.backward(_native.deform_conv2d, gradOutput, tensors, wanted, **geometry)
    gradWeight.add_(found, alpha=scale)


def _as_read(field: Tensor, output: Tensor) -> Tensor:
    """What mmcv's modulated kernels read of an offset or a mask: the start of each image's part.

    DyHead passes those of a larger level, and its trained weights rely on this.
    """
    if field.dim() != 4 or field.shape[2:].numel() <= output.shape[2:].numel():
        return field
    shape = field.shape[1:2] + output.shape[2:]
    return field.flatten(1)[:, : shape.numel()].unflatten(1, shape)


def _modulated(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    offset: Tensor,
    mask: Tensor,
    output: Tensor,
    *options: int,
    **named: int,
) -> tuple[dict[str, Tensor | None], Geometry]:
    with_bias = named.pop("with_bias") if "with_bias" in named else options[10]
    tensors = {
        "input": input,
        "weight": weight,
        "offset": _as_read(offset, output),
        "mask": _as_read(mask, output),
        "bias": bias if with_bias else None,
    }
    return tensors, geometry_of(input, weight, offset, *options[:10], **named)


def modulated_deform_conv_forward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    output: Tensor,
    columns: Tensor,
    *options: int,
    **named: int,
) -> None:
    tensors, geometry = _modulated(input, weight, bias, offset, mask, output, *options, **named)
    fill([output], [_host.forward(_native.deform_conv2d, output, tensors, **geometry)])


def modulated_deform_conv_backward(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    columns: Tensor,
    grad_input: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_offset: Tensor,
    grad_mask: Tensor,
    grad_output: Tensor,
    *options: int,
    **named: int,
) -> None:
    tensors, geometry = _modulated(
        input, weight, bias, offset, mask, grad_output, *options, **named
    )
    found = _host.backward(_native.deform_conv2d, grad_output, tensors, [True] * 5, **geometry)
    _flatten_edge(found[2], _as_read(offset, grad_output), weight, geometry)
    for index, field in [(2, offset), (3, mask)]:
        if found[index].shape != field.shape:
            read, unread = (
                found[index].flatten(1),
                field.shape[1:].numel() - found[index].shape[1:].numel(),
            )
            found[index] = torch.nn.functional.pad(read, (0, unread)).view(field.shape)
    fill([grad_input, grad_weight, grad_offset, grad_mask, grad_bias][: len(found)], found)
