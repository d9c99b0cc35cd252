"""Operators with no kernel here: PyTorch's decomposition if it has one, and else the CPU."""

import collections
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ...errors import DTypeError, InvalidArgumentError, UnsupportedError
from . import _private
from ._devices import NAME, index_of
from ._dtypes import PromotionError
from ._forms import functional_form, in_form, is_written
from ._layouts import preserving
from ._outputs import resize
from ._private import Overload
from ._tensors import cell, is_ours, mixed_devices, to_host, upload, wrap_exact, write_exact

_VARIABLE = "INBOUNDS_TORCH_FALLBACK"
# Their decompositions may give other shapes than the CPU does.
_NEVER_DECOMPOSED = {
    "aten::multilabel_margin_loss_forward",
    "aten::_scaled_dot_product_flash_attention_for_cpu",
}

# How often each operator has run on the CPU.
fallbacks: collections.Counter[str] = collections.Counter()


class _Decomposing(threading.local):
    def __init__(self) -> None:
        self.operators: set[Overload] = set()


class _Circular(Exception):
    """A decomposition has led back to its own operator, as those of primitive ones do."""


_decomposing = _Decomposing()


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(function, own) for own in value)
    return function(value)


def leaves_of(value: Any) -> list[Any]:
    leaves: list[Any] = []
    mapped(leaves.append, value)
    return leaves


def _by_name(op: Overload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    pairs = zip(_private.schema(op).arguments, args, strict=False)
    return {**{own.name: value for own, value in pairs}, **kwargs}


def _written(op: Overload, given: Mapping[str, Any]) -> list[Tensor]:
    names = [own.name for own in _private.schema(op).arguments if is_written(own)]
    return [own for own in leaves_of([given.get(name) for name in names]) if own is not None]


def without_kernel(
    op: Overload, args: Sequence[Any], kwargs: Mapping[str, Any], decompose: bool
) -> Any:
    functional = functional_form(op) or op
    if functional in _decomposing.operators:
        raise _Circular(functional)
    decompose = decompose and functional.name() not in _NEVER_DECOMPOSED
    if decompose and (function := _private.decomposition(functional)) is not None:
        # One that writes to its arguments may give up halfway.
        written = _written(functional, _by_name(op, args, kwargs))
        saved = [own.clone() for own in written]
        if functional is not op:
            function = in_form(op, function)
        _decomposing.operators.add(functional)
        try:
            with _private.without_autocast():
                result = function(*args, **kwargs)
            if result is not NotImplemented:
                return _unaliased(op, result, args)
        except _Circular as circle:
            if circle.args[0] is not functional:
                raise
        except (DTypeError, PromotionError, AssertionError):
            # It works in float64, or does not cover these arguments.
            pass
        finally:
            _decomposing.operators.remove(functional)
        for target, values in zip(written, saved, strict=True):
            target.resize_as_(values).copy_(values)
    return on_cpu(op, args, kwargs)


def _unaliased(op: Overload, result: Any, args: Sequence[Any]) -> Any:
    """A decomposition may return a view of an input, where its operator would return a copy."""
    if any(own.alias_info is not None for own in _private.schema(op).returns):
        return result
    given = [cell(own) for own in leaves_of(args) if is_ours(own)]
    return mapped(lambda own: own.clone() if is_ours(own) and cell(own) in given else own, result)


def _report_fallback(name: str) -> None:
    mode = os.environ.get(_VARIABLE) or "warn"
    if mode not in ("warn", "error"):
        raise InvalidArgumentError(f"{_VARIABLE} is {mode!r}, but must be 'warn' or 'error'")
    missing = f"the {NAME} device has no kernel for this call"
    if mode == "error":
        raise UnsupportedError(f"{missing} of {name}, and {_VARIABLE}=error keeps it off the CPU")
    fallbacks[name] += 1
    if fallbacks[name] == 1:
        advice = f"{_VARIABLE}=error makes this an error"
        warnings.warn(f"{name}: {missing}, so it runs on the CPU; {advice}", stacklevel=5)


def on_cpu(
    op: Overload, args: Sequence[Any], kwargs: Mapping[str, Any], should_fail: bool = False
) -> Any:
    """Runs `op` on copies. A call that should fail counts as a fallback only if it does not."""
    schema = _private.schema(op)
    if any(own.alias_info is not None and not is_written(own) for own in schema.returns):
        raise DTypeError(f"the {NAME} device does not support complex, sparse or nested views")
    given = _by_name(op, args, kwargs)
    leaves = leaves_of(list(given.values()))
    devices = [own.device for own in leaves if is_ours(own)]
    devices += [own for own in leaves if isinstance(own, torch.device) and own.type == NAME]
    device = torch.device(NAME, index_of(devices[0] if devices else None))
    for own in devices:
        if own.index not in (None, device.index):
            raise mixed_devices(device, own)
    if not should_fail:
        _report_fallback(schema.name)

    copies = {id(own): to_host(own) for own in leaves if is_ours(own)}

    def host(value: Any) -> Any:
        is_device = isinstance(value, torch.device) and value.type == NAME
        return torch.device("cpu") if is_device else copies.get(id(value), value)

    on_host = {name: mapped(host, value) for name, value in given.items()}
    for own in schema.arguments:
        # The dispatcher hands over a number that it had wrapped in a tensor as the number.
        if str(own.type) == "Tensor" and isinstance(on_host.get(own.name), int | float):
            on_host[own.name] = torch.tensor(on_host[own.name], device="cpu")
    with _private.without_autocast():
        result = op(*list(on_host.values())[: len(args)], **{key: on_host[key] for key in kwargs})
    if should_fail:
        _report_fallback(schema.name)

    written = _written(op, given)
    for target in filter(is_ours, written):
        copy = copies[id(target)]
        if copy.shape != target.shape:
            resize(target, copy.shape, copy.stride())
        write_exact(target, *upload(copy, device.index, target.dtype))
    originals = {id(host(own)): own for own in written}

    def back(value: Any) -> Any:
        if not isinstance(value, Tensor) or id(value) in originals:
            return originals.get(id(value), value) if value is not None else None
        if value.layout is not torch.strided:
            raise UnsupportedError(f"the {NAME} device has no tensors in {value.layout}")
        array, bounds = upload(value, device.index, value.dtype)
        return wrap_exact(array, device, value.dtype, preserving(value), bounds)

    return mapped(back, result)
