"""Autocast, and the operators of `GradScaler`.

Autocast makes no half tensors here. Its convolutions, products and attention take and give
`float32`, and run with the library's `Precision::F16`, as do their gradients.
"""

import threading
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._native import apply
from .._library import lasting_library
from . import _private
from ._devices import NAME
from ._registry import kernel
from ._tensors import floats, write

_KEY = "AutocastPrivateUse1"
_MULTIPLYING = ["convolution", "mm", "bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv", "dot"]
# Composite operators that refuse a half beside a float.
_WIDENING = ["conv1d", "conv2d", "conv3d", "grid_sampler", "prelu", "cross_entropy_loss"]
# In the metadata of a node of the graph whose forward pass allowed f16.
_MARK = "inbounds.f16"


class _Thread(threading.local):
    allows_half = False


_thread = _Thread()
_others = lasting_library("_", "IMPL")


def allows_half() -> bool:
    """Whether the running kernel was called under autocast, or finds the gradient of such a one."""
    node = _private.running_node()
    return _thread.allows_half or (node is not None and _MARK in node.metadata)


def _widened(value: Any) -> Any:
    is_narrow = isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_narrow and value.device.type == NAME else value


def _autocast(operator: Any, *arguments: Any, **named: Any) -> Tensor:
    # f16 lacks the range of bfloat16, so that stays f32.
    is_half = _thread.allows_half = torch.get_autocast_dtype(NAME) == torch.float16
    torch.set_autocast_enabled(NAME, False)
    try:
        output = operator(*map(_widened, arguments), **named)
    finally:
        torch.set_autocast_enabled(NAME, True)
        _thread.allows_half = False
    if is_half and output.grad_fn is not None:
        output.grad_fn.metadata[_MARK] = True
    return output


def _widening(operator: Any, *arguments: Any) -> Tensor:
    return operator.decompose(*map(_widened, arguments))


for _name in _WIDENING:
    kernel(_name, key=_KEY)(partial(_widening, getattr(torch.ops.aten, _name).default))
for _name in [*_MULTIPLYING, "scaled_dot_product_attention"]:
    kernel(_name, key=_KEY)(partial(_autocast, getattr(torch.ops.aten, _name).default))


@kernel("_amp_foreach_non_finite_check_and_unscale_")
def _unscale(gradients: list[Tensor], found_inf: Tensor, inv_scale: Tensor) -> None:
    if not gradients:
        return
    factor, probes = floats(inv_scale).reshape([]), []
    for gradient in gradients:
        if gradient.numel():
            values = floats(gradient).reshape([gradient.numel()])
            probes.append(apply("abs", values).reduce("max", [0]).reshape([1]))
            write(gradient, apply("mul", values, factor))
    if probes:
        is_finite = apply("lt", _native.concat(probes, 0).reduce("max", [0]), torch.inf)
        write(found_inf, apply("select", is_finite, floats(found_inf), 1.0))


def install() -> None:
    _others.fallback(torch.library.fallthrough_kernel, _KEY)
    _private.keep_loss_scale_on_host(NAME)
