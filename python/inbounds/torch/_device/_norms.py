"""Batch, layer and group normalisation."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._native import apply
from ._forms import in_form
from ._layouts import format_of
from ._registry import kernel, overload, refuse
from ._tensors import constant, floats, read, wrap, write


def _statistics_type(input: Tensor, *parameters: Tensor | None) -> torch.dtype | None:
    """The type of the `parameters`, or None unless it is the input's or `float32`."""
    dtypes = {own.dtype for own in parameters if own is not None} or {input.dtype}
    dtype = dtypes.pop()
    is_right = input.is_floating_point() and not dtypes and dtype in (input.dtype, torch.float32)
    return dtype if is_right else None


def _or_all(value: float, vector: Tensor | None, input: Tensor) -> _native.Tensor:
    return constant(input.device, [input.shape[1]], value) if vector is None else read(vector)


def _like(values: _native.Tensor, input: Tensor) -> Tensor:
    return wrap(values, input, strides=format_of(input, input.shape))


@kernel("batch_norm", key="AutogradPrivateUse1")
@kernel("batch_norm", key="PrivateUse1")
def _perhaps_empty(input: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Tensor:
    """PyTorch would ask for float64 for an empty batch, as of a detector that has found nothing."""
    if input.numel():
        return torch.ops.aten.batch_norm.default.decompose(input, weight, bias, *rest)
    # So that they get gradients, of zeros.
    return sum((own.sum() for own in (weight, bias) if own is not None), input.clone())


@kernel("native_batch_norm", "_native_batch_norm_legit", decompose=False)
def _batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> Any:
    dtype = _statistics_type(input, weight, bias, running_mean, running_var)
    if dtype is None or input.dim() < 2 or (training and not input.numel()):
        return refuse()
    values, updates = read(input), []
    if training:
        mean, variance, factor = _native.batch_statistics(values, epsilon)
        count = input.numel() // input.shape[1]
        # The running variance is the unbiased one.
        correction = count / (count - 1) if count > 1 else math.nan
        for running, own, share in (running_mean, mean, 1), (running_var, variance, correction):
            if running is not None:
                blended = _native.blend(read(running), 1 - momentum, own, momentum * share)
                updates.append((running, blended))
        saved = [wrap(own, input, dtype) for own in (mean, factor)]
    elif running_mean is None or running_var is None:
        return refuse()
    else:
        mean, variance = read(running_mean), read(running_var)
        saved = [input.new_empty(0, dtype=dtype) for _ in range(2)]
    affine = _or_all(1.0, weight, input), _or_all(0.0, bias, input)
    output = _like(_native.batch_norm(values, mean, variance, *affine, epsilon), input)
    # Last, so that an error leaves them as they were.
    for update in updates:
        write(*update)
    return output, *saved


@kernel("_native_batch_norm_legit.no_stats", decompose=False)
def _without_statistics(input: Tensor, weight: Any, bias: Any, *options: Any) -> Any:
    return _batch_norm(input, weight, bias, None, None, *options)


kernel("_native_batch_norm_legit.out", decompose=False)(
    in_form(overload("_native_batch_norm_legit.out"), _batch_norm)
)


def _with_reserve(training: bool, *arguments: Any) -> Any:
    """As exported graphs call it. The last result is cuDNN's."""
    input, weight, bias, mean, variance, momentum, epsilon = arguments
    results = _batch_norm(input, weight, bias, mean, variance, training, momentum, epsilon)
    return *results, input.new_empty(0, dtype=torch.uint8)


kernel("_batch_norm_with_update", decompose=False)(partial(_with_reserve, True))
kernel("_batch_norm_no_update", decompose=False)(partial(_with_reserve, False))


@kernel("native_batch_norm_backward", "batch_norm_backward", decompose=False)
def _batch_norm_backward(
    gradient: Tensor,
    input: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    saved_mean: Tensor,
    saved_factor: Tensor,
    training: bool,
    epsilon: float,
    wanted: list[bool],
    _: object = None,
) -> Any:
    kept = [saved_mean, saved_factor] if training else [running_mean, running_var]
    if any(own is None for own in kept):
        return refuse()
    values = read(input)
    if not training:
        mean, variance = read(running_mean), read(running_var)
    elif saved_mean.dtype == torch.float32:
        mean, variance, epsilon = read(saved_mean), apply("pow", read(saved_factor), -2), 0.0
    else:
        # They were rounded to halves.
        mean, variance, _ = _native.batch_statistics(values, epsilon)
    statistics = mean, variance, _or_all(1.0, weight, input)
    found = _native.batch_norm_backward(floats(gradient), values, *statistics, epsilon, training)
    like = input if weight is None else weight
    return (
        _like(found[0], input) if wanted[0] else None,
        wrap(found[1], like) if wanted[1] else None,
        wrap(found[2], like) if wanted[2] else None,
    )


def _flat(tensor: Tensor | None) -> Any:
    return None if tensor is None else floats(tensor).reshape([tensor.numel()])


def _normalize(
    input: Tensor,
    shape: Sequence[int],
    parameters: tuple[Tensor | None, Tensor | None],
    groups: int | None,
    epsilon: float,
    each: Sequence[int],
) -> Any:
    """A group norm of `input` seen as `shape`, or with no `groups` a layer norm.

    It gives the output, and then the statistics in the shape `each`.
    """
    dtype = _statistics_type(input, *parameters)
    if dtype is None:
        return refuse()
    if not input.numel():
        return input.clone(), *[input.new_full(each, own, dtype=dtype) for own in (0, math.nan)]
    values = read(input).reshape(shape)
    weight, bias = map(_flat, parameters)
    output, *statistics = _native.normalize(values, weight, bias, groups, epsilon)
    output = output.reshape(input.shape)
    return (
        wrap(output, input) if groups is None else _like(output, input),
        *[wrap(own.reshape(each), input, dtype) for own in statistics],
    )


def _normalize_backward(
    tensors: Sequence[Tensor],
    shape: Sequence[int],
    weight: Tensor | None,
    groups: int | None,
    wanted: list[bool],
    parameter_shape: Sequence[int],
) -> tuple[Tensor | None, ...]:
    gradient, input, mean, factor = tensors
    results = [(input.shape, input), (parameter_shape, mean), (parameter_shape, mean)]
    if not input.numel():
        pairs = zip(results, wanted, strict=True)
        return tuple(like.new_zeros(own) if wants else None for (own, like), wants in pairs)
    values = floats(gradient).reshape(shape), read(input).reshape(shape)
    found = _native.normalize_backward(
        *values, _flat(mean), _flat(factor), _flat(weight), groups, wanted
    )
    return tuple(
        None if own is None else wrap(own.reshape(size), like)
        for own, (size, like) in zip(found, results, strict=True)
    )


def _rows(input: Tensor, row: list[int]) -> list[int]:
    return [math.prod(input.shape[: -len(row)]), math.prod(row)]


@kernel("native_layer_norm", decompose=False)
def _layer_norm(
    input: Tensor, row: list[int], weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> Any:
    shapes = [input.shape[-len(row) :], *(own.shape for own in (weight, bias) if own is not None)]
    if not row or any(list(own) != row for own in shapes):
        return refuse()
    each = [*input.shape[: -len(row)], *[1] * len(row)]
    return _normalize(input, _rows(input, row), (weight, bias), None, epsilon, each)


@kernel("native_layer_norm_backward", decompose=False)
def _layer_norm_backward(gradient: Tensor, input: Tensor, row: list[int], *rest: Any) -> Any:
    mean, factor, weight, _, wanted = rest
    tensors = gradient, input, mean, factor
    return _normalize_backward(tensors, _rows(input, row), weight, None, wanted, row)


@kernel("native_group_norm", decompose=False)
def _group_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Any:
    *shape, groups, epsilon = rest
    if min(*shape, groups - 1) < 0:
        return refuse()
    return _normalize(input, shape, (weight, bias), groups, epsilon, [shape[0], groups])


@kernel("native_group_norm_backward", decompose=False)
def _group_norm_backward(*arguments: Any) -> Any:
    tensors, (weight, *shape, groups, wanted) = arguments[:4], arguments[4:]
    return _normalize_backward(tensors, shape, weight, groups, wanted, shape[1:2])
