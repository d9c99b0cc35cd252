"""Runs an operator on PyTorch's tensors: through the host, unless they are on `"inbounds"`."""

import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _arrays
from .._arrays import Floats, Operator

Tensors = Mapping[str, Tensor | None]


def is_resident(tensor: Tensor) -> bool:
    return tensor.device.type == "inbounds"


def _resident() -> ModuleType:
    # Only `register` may load the device.
    return importlib.import_module("._device._resident", __package__)


def array(tensor: Tensor) -> NDArray[Any]:
    # NumPy has no bfloat16, and widens halves slowly.
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.detach().cpu().float() if is_narrow else tensor).numpy(force=True)


def floats(name: str, tensor: Tensor) -> Floats:
    return _arrays.floats(name, array(tensor))


def result_type(like: Tensor) -> torch.dtype:
    return like.dtype if like.is_floating_point() else torch.float32


def back(values: NDArray[Any], like: Tensor) -> Tensor:
    """`values` on the device of `like`, and in its type if that is a float."""
    return torch.from_numpy(values).to(like.device, result_type(like))


def _all_floats(tensors: Tensors) -> dict[str, Floats]:
    return {name: floats(name, own) for name, own in tensors.items() if own is not None}


def forward(function: Operator, like: Tensor, tensors: Tensors, **options: object) -> Tensor:
    """The result of an operator, as `back` gives it."""
    if is_resident(like):
        return _resident().forward(function, like, tensors, options)
    return back(_arrays.forward(function, _all_floats(tensors), **options), like)


def suppress(function: Operator, boxes: Tensor, tensors: Tensors, **options: object) -> Tensor:
    """The indices of the `boxes` that an NMS keeps. Its `tensors` are scores and any classes."""
    if is_resident(boxes):
        return _resident().suppress(function, boxes, tensors, options)
    arrays: dict[str, NDArray[Any]] = {"boxes": floats("boxes", boxes)}
    for name, own in tensors.items():
        convert = _arrays.integers if name == "classes" else _arrays.floats
        arrays |= {} if own is None else {name: convert(name, array(own))}
    keep = _arrays.forward(function, arrays, **options)
    return torch.from_numpy(keep).to(boxes.device, torch.int64)


def backward(
    function: Operator,
    gradient: Tensor,
    tensors: Tensors,
    wanted: Sequence[bool],
    **options: object,
) -> list[Tensor]:
    """The gradients of those `tensors` that are `wanted`, each on its device and in its type."""
    pairs = zip(tensors.items(), wanted, strict=True)
    chosen = {name: own for (name, own), is_wanted in pairs if is_wanted and own is not None}
    if is_resident(gradient):
        return _resident().backward(function, gradient, tensors, chosen, options)
    upstream, arrays = floats("the gradient", gradient), _all_floats(tensors)
    gradients = _arrays.backward(function, upstream, arrays, list(chosen), **options)
    return [back(*both) for both in zip(gradients, chosen.values(), strict=True)]
