"""An operator's forms: the functional one, the in-place one, and that with `out=`."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ._outputs import assign
from ._private import Overload, schema
from ._tensors import Values

# These work in the type of their `out`.
_TOTALS = {"sum", "nansum", "mean", "prod", "cumsum", "cumprod"}


def is_written(argument: Any) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def _outputs(op: Overload) -> list[str]:
    return [own.name for own in schema(op).arguments if own.kwarg_only and is_written(own)]


def _inputs(op: Overload) -> list[tuple[str, bool]]:
    outputs, arguments = _outputs(op), schema(op).arguments
    return [(str(own.type), own.kwarg_only) for own in arguments if own.name not in outputs]


def _alike(op: Overload, names: set[str]) -> list[Overload]:
    """The overloads of these names that take the inputs of `op`, and give as many results."""
    namespace = getattr(torch.ops, op.namespace)
    packets = [getattr(namespace, name) for name in sorted(names) if hasattr(namespace, name)]
    overloads = [getattr(packet, name) for packet in packets for name in packet.overloads()]
    results = [str(own.type) for own in schema(op).returns]
    return [
        own
        for own in overloads
        if _inputs(own) == _inputs(op) and [str(r.type) for r in schema(own).returns] == results
        if results and set(results) == {"Tensor"}
    ]


def _name(op: Overload) -> str:
    return schema(op).name.partition("::")[2]


def _is_functional(op: Overload) -> bool:
    return all(own.alias_info is None for own in schema(op).arguments)


def forms_of(op: Overload) -> list[Overload]:
    """The other forms of `op`, if it is functional."""
    name = _name(op)
    in_place = f"__i{name[2:]}" if name.startswith("__") else f"{name}_"
    alike = _alike(op, {name, in_place}) if _is_functional(op) else []
    return [own for own in alike if schema(own).is_mutable]


@functools.cache
def functional_form(op: Overload) -> Overload | None:
    if not schema(op).is_mutable:
        return None
    return next(filter(_is_functional, _alike(op, {_name(op).removesuffix("_")})), None)


def in_form(form: Overload, function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel for `form`, from one for its functional form."""
    names, is_total = _outputs(form), _name(form) in _TOTALS

    def in_place(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return result if result is NotImplemented else assign(args[0], result, False)

    def with_out(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in names]
        if is_total and kwargs.get("dtype") is None:
            kwargs["dtype"] = targets[0].dtype
        results = function(*args, **kwargs)
        if results is NotImplemented:
            return results
        if isinstance(results, torch.Tensor | Values):
            return assign(targets[0], results, True)
        pairs = zip(targets, results, strict=True)
        return tuple(target if own is None else assign(target, own, True) for target, own in pairs)

    return with_out if names else in_place
