"""Softmax and PReLU: the activations that are more than a function of one element."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._native import apply
from ._registry import kernel, refuse
from ._tensors import floats, read, wrap


def _lines(tensor: Tensor, dim: int) -> _native.Tensor:
    """As `[outer, length, inner]`."""
    shape = tensor.shape or (1,)
    dim %= len(shape)
    return floats(tensor).reshape([math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])])


def _softmax(log: bool, input: Tensor, dim: int, half_to_float: bool) -> Any:
    rank = max(input.dim(), 1)
    if half_to_float or not (input.is_floating_point() and -rank <= dim < rank):
        return refuse()
    return wrap(_native.softmax(_lines(input, dim), 1, log).reshape(input.shape), input)


def _softmax_backward(
    log: bool, gradient: Tensor, output: Tensor, dim: int, input_dtype: torch.dtype
) -> Any:
    rank = max(output.dim(), 1)
    if gradient.shape != output.shape or not -rank <= dim < rank:
        return refuse()
    upstream, values = _lines(gradient, dim), _lines(output, dim)
    terms = upstream if log else apply("mul", upstream, values)
    outer, _, inner = terms.shape
    totals = terms.reduce("sum", [1]).reshape([outer, 1, inner])
    shares = apply("exp", values) if log else values
    found = _native.elementwise("AddProduct", True, terms, shares, totals, -1.0)
    return wrap(found.reshape(output.shape), gradient)


for _name, _log in ("_softmax", False), ("_log_softmax", True):
    kernel(_name)(partial(_softmax, _log))
    kernel(f"{_name}_backward_data")(partial(_softmax_backward, _log))


@kernel("_prelu_kernel")
def _prelu(input: Tensor, weight: Tensor) -> Any:
    if input.dtype != weight.dtype or not input.is_floating_point():
        return refuse()
    values = read(input)
    return wrap(_where_positive(values, values, apply("mul", values, read(weight))), input)


@kernel("_prelu_kernel_backward")
def _prelu_backward(gradient: Tensor, input: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    upstream, values = read(gradient), read(input)
    of_input = _where_positive(values, upstream, apply("mul", upstream, read(weight)))
    of_weight = _where_positive(values, 0.0, apply("mul", upstream, values))
    return wrap(of_input, input), wrap(of_weight, weight)


def _where_positive(values: _native.Tensor, chosen: Any, other: _native.Tensor) -> _native.Tensor:
    return apply("select", apply("gt", values, 0), chosen, other)
