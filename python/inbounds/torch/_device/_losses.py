"""Losses. Labels and probabilities are checked first, so that no fault reaches a weight."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ... import _native
from ..._native import apply
from ...errors import InvalidDataError, InvalidIndexError
from ._dtypes import Array
from ._registry import kernel, refuse
from ._tensors import floats, from_host, outside, read, to_host, wrap

_NONE, _MEAN = 0, 1


def _total(terms: Array, reduction: str = "sum") -> Array:
    return terms.reshape([math.prod(terms.shape)]).reduce(reduction, [0])


class _Labels:
    """The arguments of `nll_loss`, as `[N, classes, cells]` and `[N, 1, cells]`."""

    def __init__(self, input: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> None:
        rows, classes, *cells = input.shape if input.dim() > 1 else (1, len(input))
        if (label := outside(target, 0, classes - 1, ignored)) is not None:
            raise InvalidIndexError(
                f"Target {label} is out of bounds for {classes} classes; correct it, or give it "
                "to cross_entropy or nll_loss as ignore_index"
            )
        self.shape = [rows, classes, math.prod(cells)]
        labels = read(target).reshape([rows, 1, self.shape[2]])
        # No label is that far out of range.
        self.counts = apply("ne", labels, ignored if abs(ignored) < 2**31 else -1)
        self.labels = apply("select", self.counts, labels, 0)
        self.weights = self.counts.cast(True)
        if weight is not None:
            self.weights = apply("select", self.counts, read(weight).gather(0, self.labels), 0)

    def losses(self, values: Array) -> Array:
        """`-values` times the labels' weights. An ignored label gives 0, even for a NaN."""
        terms = _native.elementwise("AddProduct", True, 0.0, values, self.weights, -1.0)
        return apply("select", self.counts, terms, 0)


def _shapes_fit(
    ranks: tuple[int, ...], input: Tensor, target: Tensor, weight: Tensor | None
) -> bool:
    if input.dim() not in ranks or not input.is_floating_point():
        return False
    shapes = [(), (1,)] if input.dim() == 1 else [(len(input), *input.shape[2:])]
    classes = input.shape[min(input.dim() - 1, 1)]
    return (
        classes > 0
        and target.shape in shapes
        and target.dtype in (torch.int64, torch.uint8)
        and (weight is None or (weight.shape == (classes,) and weight.dtype == input.dtype))
    )


def _nll(
    ranks: tuple[int, ...],
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
) -> Any:
    if not _shapes_fit(ranks, input, target, weight):
        return refuse()
    own = _Labels(input, target, weight, ignored)
    terms = own.losses(_native.gather_along(read(input).reshape(own.shape), 1, own.labels))
    if reduction == _NONE and input.dim() > 1:
        return wrap(terms.reshape(target.shape), input), input.new_zeros(())
    loss, weights = _total(terms), _total(own.weights)
    loss = apply("div", loss, weights) if reduction == _MEAN else loss
    return wrap(loss, input), wrap(weights, input)


def _nll_backward(
    ranks: tuple[int, ...],
    gradient: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Any:
    if not _shapes_fit(ranks, input, target, weight):
        return refuse()
    own = _Labels(input, target, weight, ignored)
    scales = floats(gradient).reshape(own.labels.shape if reduction == _NONE else [])
    if reduction == _MEAN:
        # A half may not hold the total.
        is_exact = total_weight.dtype == torch.float32
        scales = apply("div", scales, read(total_weight) if is_exact else _total(own.weights))
    classes = from_host(torch.arange(own.shape[1], dtype=torch.int32)[:, None], input.device)
    found = apply("select", apply("eq", classes, own.labels), own.losses(scales), 0)
    return wrap(found.reshape(input.shape), input)


for _name, _ranks in ("nll_loss", (1, 2)), ("nll_loss2d", (4,)):
    kernel(f"{_name}_forward", decompose=False)(partial(_nll, _ranks))
    kernel(f"{_name}_backward", decompose=False)(partial(_nll_backward, _ranks))


def _operands(input: Tensor, target: Tensor) -> list[Array]:
    return [floats(own) for own in torch.broadcast_tensors(input, target)]


def _reduced(terms: Array, reduction: int, input: Tensor, target: Tensor) -> Any:
    dtype = torch.promote_types(input.dtype, target.dtype)
    if not dtype.is_floating_point:
        return refuse()
    if reduction != _NONE:
        terms = _total(terms, "mean" if reduction == _MEAN else "sum")
    return wrap(terms, input, dtype)


def _weighted(terms: Array, weight: Tensor | None) -> Array:
    return (
        terms if weight is None else apply("mul", terms, floats(weight).broadcast_to(terms.shape))
    )


def _input_gradient(
    slopes: Array, factor: float, gradient: Tensor, input: Tensor, reduction: int
) -> Tensor:
    """The input's gradient, where each term's slope is `slopes` times `factor`."""
    factor /= max(input.numel(), 1) if reduction == _MEAN else 1
    found = _native.elementwise("AddProduct", True, 0.0, slopes, floats(gradient), float(factor))
    return wrap(found, input, input.dtype if input.is_floating_point() else gradient.dtype)


@kernel("mse_loss", decompose=False)
def _mse(input: Tensor, target: Tensor, reduction: int = _MEAN) -> Any:
    errors = apply("sub", *_operands(input, target))
    return _reduced(apply("mul", errors, errors), reduction, input, target)


@kernel("mse_loss_backward", decompose=False)
def _mse_backward(gradient: Tensor, input: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _input_gradient(apply("sub", *_operands(input, target)), 2, gradient, input, reduction)


def _smooth_l1(
    is_huber: bool, input: Tensor, target: Tensor, reduction: int = _MEAN, beta: float = 1.0
) -> Any:
    if not (beta > 0 if is_huber else beta >= 0):
        return refuse()
    operands: Any = *_operands(input, target), float(beta if is_huber else 1), float(beta)
    return _reduced(_native.elementwise("SmoothL1", True, *operands), reduction, input, target)


def _smooth_l1_backward(
    is_huber: bool, gradient: Tensor, input: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    operands: Any = *_operands(input, target), 1.0, float(beta)
    slopes = _native.elementwise("SmoothL1Slope", True, *operands)
    return _input_gradient(slopes, beta if is_huber else 1, gradient, input, reduction)


for _name, _is_huber in ("smooth_l1_loss", False), ("huber_loss", True):
    kernel(_name, decompose=False)(partial(_smooth_l1, _is_huber))
    kernel(f"{_name}_backward", decompose=False)(partial(_smooth_l1_backward, _is_huber))


def _mixed(targets: Array, of_ones: Tensor, of_zeros: Tensor) -> Array:
    """`-targets * of_ones - (1 - targets) * of_zeros`."""
    rest = apply("mul", apply("sub", targets, 1), read(of_zeros))
    return _native.elementwise("AddProduct", True, rest, targets, read(of_ones), -1.0)


@kernel("binary_cross_entropy_with_logits", decompose=False)
def _logistic(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    of_positives: Tensor | None = None,
    reduction: int = _MEAN,
) -> Any:
    """The library's own loss refuses a target outside 0 to 1, which PyTorch takes."""
    if input.shape != target.shape:
        return refuse()
    logits = input.float()
    of_ones, of_zeros = logsigmoid(logits), logsigmoid(-logits)
    of_ones = of_ones if of_positives is None else of_ones.mul_(of_positives)
    terms = _weighted(_mixed(floats(target), of_ones, of_zeros), weight)
    return _reduced(terms, reduction, target, target)


@kernel("binary_cross_entropy", decompose=False)
def _binary(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = _MEAN
) -> Any:
    if input.shape != target.shape or input.dtype != target.dtype:
        return refuse()
    if input.numel():
        ends = torch.stack([end() for own in (input, target) for end in (own.amin, own.amax)])
        for place, value in enumerate(to_host(ends).tolist()):
            if not 0 <= value <= 1:
                raise InvalidDataError(
                    f"all elements of {'input' if place < 2 else 'target'} "
                    f"should be between 0 and 1, but one is {value}"
                )
    p = input.float()
    terms = _mixed(floats(target), p.log().clamp_min(-100), (-p).log1p().clamp_min(-100))
    return _reduced(_weighted(terms, weight), reduction, input, target)


@kernel("binary_cross_entropy_backward", decompose=False)
def _binary_backward(
    gradient: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    p = floats(input)
    variances = apply("maximum", apply("mul", p, apply("sub", 1, p)), 1e-12)
    slopes = apply("div", apply("sub", p, floats(target)), variances)
    return _input_gradient(_weighted(slopes, weight), 1, gradient, input, reduction)
