"""What elementwise operators share: type promotion, broadcasting, and the result's strides."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import _native
from ..._native import elementwise
from ...errors import InvalidDataError
from ._devices import gpu
from ._dtypes import I32, LIMITS, Array, Bounds, checked, converted, number, promoted, rounded
from ._layouts import following
from ._private import Overload, schema
from ._registry import kernel, overload, refuse
from ._tensors import Values, bounds_of, read, read_once

Formula = Callable[..., Any]


class Integers(NamedTuple):
    """An array of integers or one integer, with its bounds."""

    value: Any
    low: int
    high: int


def real(name: str, *operands: Array | float) -> Array:
    """The shaders' function `name`, which gives floats."""
    return elementwise(name, True, *operands)


def integral(name: str, bounds: Bounds, *operands: Any) -> Integers:
    """The shaders' function `name`, whose exact results are integers within `bounds`."""
    array = elementwise(
        name, False, *(own.value if type(own) is Integers else own for own in operands)
    )
    return Integers(array, *checked(array, bounds))


def as_floats(*_: Any) -> None:
    """In the place of a formula for integers: they are taken as floats."""


def operand(value: Any, dtype: torch.dtype, is_plain: bool = False, rounds: bool = False) -> Any:
    """A tensor or a number as an operand of `dtype`: an array, a float, or `Integers`."""
    if isinstance(value, Tensor) and (not value.is_cpu or value.dim()):
        array = read(value) if is_plain else read_once(value)
        old = value.dtype
        if old.is_floating_point and dtype.is_floating_point and not rounds:
            return array
        array, bounds = converted(array, old, dtype, bounds_of(value))
        return array if dtype.is_floating_point else Integers(array, *(bounds or I32))
    if value is None:
        return None
    value = number(value.item() if isinstance(value, Tensor) else value, dtype)
    if isinstance(value, float):
        return rounded(value, dtype) if rounds else value
    return Integers(value, value, value)


def evaluate(
    formula: Formula,
    inputs: Sequence[Any],
    dtypes: Sequence[torch.dtype],
    dtype: torch.dtype,
    rounds: bool = False,
    needs_arrays: bool = False,
) -> Any:
    """The result of type `dtype` that `formula` gives for `inputs`, each taken in its own type."""
    tensors = [own for own in inputs if isinstance(own, Tensor) and (not own.is_cpu or own.dim())]
    like = next((own for own in tensors if not own.is_cpu), None)
    if like is None:
        return NotImplemented
    is_plain = all(map(Tensor.is_contiguous, tensors))
    operands = [operand(*both, is_plain, rounds) for both in zip(inputs, dtypes, strict=True)]
    if needs_arrays:
        device = gpu(like.get_device())
        operands = [_native.full(device, (), x) if type(x) is float else x for x in operands]
    result, bounds, strides = formula(*operands), None, None
    if result is NotImplemented:
        return result
    if type(result) is Integers:
        result, bounds = result.value, (result.low, result.high)
    if not is_plain:
        shape, strides = following(*((own.shape, own.stride()) for own in tensors))
        if tuple(result.shape) != shape:
            result = result.broadcast_to(shape)
    return Values(result, like, dtype, strides, bounds)


def _plain_floats(inputs: Sequence[Any]) -> tuple[Tensor | None, list[Array | float]]:
    """One of the tensors and the operands, if all are numbers or contiguous `float32` here."""
    like = None
    operands: list[Array | float] = []
    for own in inputs:
        if type(own) is float or type(own) is int:
            operands.append(float(own))
        elif (
            getattr(own, "dtype", None) is torch.float32 and own.is_contiguous() and not own.is_cpu
        ):
            like = own
            operands.append(read(own))
        else:
            return None, []
    return like, operands


def _cpu_sample(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return torch.ones([2] * min(value.dim(), 1), dtype=value.dtype, device="cpu")


def _checked_scalars(
    op: Overload, limits: Bounds, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """`args`, unless the CPU refuses a scalar that is past the `limits` of a narrow type."""
    low, high = limits
    pairs = zip(schema(op).arguments, args, strict=False)
    scalars = [value for own, value in pairs if str(own.type) != "Tensor"] + [*kwargs.values()]
    if any(isinstance(own, int | float) and not low <= own <= high for own in scalars):
        op(*map(_cpu_sample, args), **kwargs)
    if op.name().startswith("aten::clamp"):
        # A bound must not wrap, as other scalars do.
        return tuple(min(max(own, low), high) if isinstance(own, int) else own for own in args)
    return args


def pointwise(
    names: str,
    count: int,
    of_floats: Formula | None,
    of_integers: Formula | None = None,
    of_bools: Formula | None = None,
    *,
    compares: bool = False,
    needs_arrays: bool = False,
) -> None:
    """Registers operators whose first `count` arguments are promoted to one type.

    There is a formula for each kind of type that the CPU takes. It gets those arguments as
    `operand` makes them, and then the others. With `needs_arrays`, no operand is a float.
    """
    if of_integers is as_floats:
        of_bools = of_bools or as_floats

    def run(op: Overload, *args: Any, **kwargs: Any) -> Any:
        inputs, options = args[:count], args[count:]
        if of_floats and not compares and not needs_arrays:
            like, operands = _plain_floats(inputs)
            if like is not None:
                array = of_floats(*operands, *options, **kwargs)
                return array if array is NotImplemented else Values(array, like, torch.float32)
        dtype = promoted(inputs)
        by_kind = of_bools if dtype is torch.bool else of_integers
        if by_kind is as_floats and not dtype.is_floating_point:
            dtype = promoted([1.0])
        formula = (of_floats if dtype.is_floating_point else by_kind) or refuse()
        if dtype in LIMITS and LIMITS[dtype] is not I32:
            inputs = _checked_scalars(op, LIMITS[dtype], args, kwargs)[:count]
        bound = (lambda *own: formula(*own, *options, **kwargs)) if options or kwargs else formula
        result = torch.bool if compares else dtype
        try:
            return evaluate(bound, inputs, [dtype] * len(inputs), result, compares, needs_arrays)
        except InvalidDataError:
            # A narrow type wraps even where 32 bits overflow.
            if LIMITS.get(dtype, I32) is I32:
                raise
            return NotImplemented

    for name in names.split():
        kernel(name)(partial(run, overload(name)))
