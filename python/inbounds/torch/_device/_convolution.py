"""Convolutions and transposed convolutions, of rows, planes and volumes."""

from typing import Any

from torch import Tensor

from ... import _native
from . import _volumes
from ._autocast import allows_half
from ._layouts import format_of
from ._registry import kernel, refuse
from ._tensors import optional, read, wrap


def _planes(tensor: Tensor) -> _native.Tensor:
    """A row is a plane of height 1."""
    values, shape = read(tensor), tensor.shape
    return values.reshape([*shape[:2], 1, shape[2]]) if len(shape) == 3 else values


def _result(values: _native.Tensor, input: Tensor, weight: Tensor) -> Tensor:
    shape = values.shape
    if input.dim() == 3:
        return wrap(values.reshape([*shape[:2], shape[3]]), input)
    return wrap(values, input, strides=format_of(input, shape) or format_of(weight, shape))


def _geometry(
    input: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> tuple[Any, ...]:
    """The library's options."""
    sides = input.dim() - 2
    if sides not in (1, 2) or groups < 1:
        refuse()
    pairs = []
    for given, least in (stride, 1), (padding, 0), (dilation, 1), (output_padding, 0):
        if len(given) not in (1, sides) or min(given) < least:
            refuse()
        pairs.append((given[0] if sides == 2 else least, given[-1]))
    if transposed and any(pairs[3][i] >= max(pairs[0][i], pairs[2][i]) for i in range(2)):
        refuse()
    return *pairs[:3], groups, pairs[3] if transposed else None


# `convolution` calls this, and only this is seen by `torch.jit.trace`.
@kernel("_convolution", decompose=False)
def _convolution(input: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Any:
    if not input.is_floating_point():
        return NotImplemented
    # The rest are cuDNN's.
    options = options[:6]
    if input.dim() == weight.dim() == 5:
        return _volumes.convolution(input, weight, bias, *options)
    geometry = _geometry(input, *options)
    if weight.dim() != input.dim() or not (
        input.dtype == weight.dtype and (bias is None or bias.dtype == input.dtype)
    ):
        return refuse()
    tensors = _planes(input), _planes(weight), optional(bias)
    return _result(_native.convolution(*tensors, geometry, allows_half()), input, weight)


@kernel("convolution_backward", decompose=False)
def _backward(gradient: Tensor, input: Tensor, weight: Tensor, _: object, *options: Any) -> Any:
    if input.dim() == weight.dim() == 5:
        return _volumes.convolution_backward(gradient, input, weight, *options)
    geometry = _geometry(input, *options[:-1])
    tensors = _planes(gradient), _planes(input), _planes(weight)
    found = _native.convolution_backward(*tensors, geometry, options[-1], allows_half())
    of_input, of_weight, of_bias = found
    return (
        of_input and _result(of_input, input, weight),
        # Autograd would copy a gradient whose layout is not its weight's.
        of_weight and _result(of_weight, weight, weight),
        of_bias and wrap(of_bias, weight),
    )
