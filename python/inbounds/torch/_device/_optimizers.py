"""The steps of `SGD`, `Adam` and `AdamW` with `fused=True`, on the library's own update kernels."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._native import apply
from ._registry import kernel
from ._tensors import read, to_host, write


def _on_host(numbers: Sequence[Tensor | float | None]) -> list[Any]:
    """`numbers`, with each tensor replaced by its value. It waits at most once."""
    remote = [
        own.reshape(1).float() for own in numbers if isinstance(own, Tensor) and not own.is_cpu
    ]
    found = iter(to_host(torch.cat(remote)).tolist() if remote else [])
    return [
        own if not isinstance(own, Tensor) else own.item() if own.is_cpu else next(found)
        for own in numbers
    ]


def _unscaled(gradient: Tensor, scale: float | None, maximize: bool) -> _native.Tensor:
    if scale is not None:
        write(gradient, apply("div", read(gradient), scale))
    return apply("neg", read(gradient)) if maximize else read(gradient)


@kernel("_fused_sgd_", "_fused_sgd_.tensor_lr", decompose=False)
def _sgd(
    weights: list[Tensor],
    gradients: list[Tensor],
    velocities: list[Tensor],
    *,
    weight_decay: float,
    momentum: float,
    lr: float | Tensor,
    dampening: float,
    nesterov: bool,
    maximize: bool,
    is_first_step: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> Any:
    if nesterov and dampening:
        return NotImplemented
    rate, scale, is_skipped = _on_host([lr, grad_scale, found_inf])
    if is_skipped:
        # PyTorch has just made them, and will take them for old ones in the next step.
        for velocity in velocities if is_first_step else []:
            velocity.zero_()
        return None
    for index, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
        values, grad, decay = read(weight), _unscaled(gradient, scale, maximize), weight_decay
        state = velocities[index : index + 1] if momentum else []
        old = [] if is_first_step else list(map(read, state))
        if dampening and old:
            kept = 1 - dampening
            grad, decay = _native.blend(grad, kept, values, kept * decay), 0.0
        new = _native.update(values, grad, old, (momentum, nesterov), rate, decay)
        for both in zip([weight, *state], new, strict=True):
            write(*both)
    return None


def _adam(
    is_decoupled: bool,
    weights: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    largest: list[Tensor],
    steps: list[Tensor],
    *,
    lr: float | Tensor,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
) -> None:
    rate, scale, is_skipped, *numbers = _on_host([lr, grad_scale, found_inf, *steps])
    rows = zip(weights, gradients, means, squares, numbers, strict=True)
    for index, (weight, gradient, mean, square, number) in enumerate([] if is_skipped else rows):
        values, grad, decay = read(weight), _unscaled(gradient, scale, maximize), weight_decay
        if decay and not is_decoupled:
            grad, decay = _native.blend(grad, 1, values, decay), 0.0
        step = (beta1, beta2), eps, int(number)
        new = _native.update(values, grad, [read(mean), read(square)], step, rate, decay)
        if amsgrad:
            peaks = apply("maximum", read(largest[index]), new[2])
            roots = apply("div", apply("sqrt", peaks), math.sqrt(1 - beta2**number))
            changes = apply("div", new[1], apply("add", roots, eps))
            new[0] = _native.blend(values, 1 - rate * decay, changes, -rate / (1 - beta1**number))
            write(largest[index], peaks)
        for both in zip([weight, mean, square], new, strict=True):
            write(*both)


for _name, _is_decoupled in ("_fused_adam_", False), ("_fused_adamw_", True):
    kernel(_name, f"{_name}.tensor_lr", decompose=False)(partial(_adam, _is_decoupled))
