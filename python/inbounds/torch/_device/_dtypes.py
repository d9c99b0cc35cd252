"""The element types. Each is stored as `f32` or `i32`, rounded or wrapped to its own range.

The host knows bounds on every array of integers. They show that most arithmetic cannot overflow and
most indices are in range. Where they do not, the array is read at once. So a fault is raised by
the call that causes it, and never travels on with the data.
"""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ... import _native
from ..._native import elementwise
from ..._runtime import device_work
from ...errors import DTypeError, InvalidDataError, UnsupportedError

Array: TypeAlias = _native.Tensor
# The least and the greatest value that an array of integers may hold.
Bounds: TypeAlias = tuple[int, int]

I32: Bounds = (-(2**31), 2**31 - 1)
# For a result that may not exist, such as a quotient: it is checked on the spot.
UNSAFE: Bounds = (-(2**63), 2**63)
# The shaders' comparisons take a bit for each relation that counts.
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8
DIFFERENT = LESS | GREATER | UNORDERED

LIMITS: dict[torch.dtype, Bounds] = {
    torch.bool: (0, 1),
    torch.uint8: (0, 255),
    torch.int8: (-128, 127),
    torch.int16: (-(2**15), 2**15 - 1),
    torch.int32: I32,
    torch.int64: I32,
}
_ROUNDINGS = {torch.float16: "RoundToF16", torch.bfloat16: "RoundToBf16"}
_SUPPORTED = {*LIMITS, *_ROUNDINGS, torch.float32}
_OF_NUMBERS = {bool: torch.bool, int: torch.int64, complex: torch.complex64}
# Up to this many integers are quicker to read than to reduce.
_FEW = 4096


# Waits for an array's elements.
fetch = device_work(Array.numpy)


class Refusal(Exception):
    """The arguments are bad, and the CPU's kernel is to say why."""


class PromotionError(UnsupportedError):
    """Not a `TypeError`: PyTorch's `==` would catch that, and compare identities instead."""


def supported(dtype: torch.dtype, error: type[Exception] = DTypeError) -> torch.dtype:
    if dtype not in _SUPPORTED:
        advice = "use float32" if dtype.is_floating_point else "keep this tensor on the CPU"
        name = str(dtype).removeprefix("torch.")
        raise error(f"the inbounds device does not support {name}; {advice} instead")
    return dtype


def promoted(values: Iterable[Any]) -> torch.dtype:
    """PyTorch's type for a result of these tensors and numbers. `None` does not count."""
    # Tensors with dimensions come first, then those with none, and then numbers.
    groups: list[torch.dtype | None] = [None, None, None]
    for value in values:
        if isinstance(value, Tensor):
            group, dtype = 0 if value.dim() else 1, value.dtype
        elif value is not None:
            group, dtype = 2, _OF_NUMBERS.get(type(value)) or torch.get_default_dtype()
        else:
            continue
        other = groups[group]
        groups[group] = dtype if other in (None, dtype) else torch.promote_types(other, dtype)
    result, *others = (dtype for dtype in groups if dtype is not None)
    for other in others:
        if not torch.can_cast(other, result):
            result = torch.promote_types(result, other)
    return supported(result, PromotionError)


def integer(value: int) -> int:
    if not I32[0] <= value <= I32[1]:
        raise InvalidDataError(
            f"the integer {value} does not fit the 32 bits in which the inbounds device holds "
            "integers; use smaller values or floats, or keep this tensor on the CPU"
        )
    return value


def number(value: Any, dtype: torch.dtype) -> float:
    """`value` as an element of `dtype`. An integer wraps, and a float is not rounded."""
    if dtype.is_floating_point:
        return float(value)
    if dtype is torch.bool:
        return int(bool(value))
    low, high = limits = LIMITS[dtype]
    return integer(int(value)) if limits is I32 else (int(value) - low) % (high - low + 1) + low


def rounded(value: float, dtype: torch.dtype) -> float:
    return torch.tensor(value, dtype=dtype, device="cpu").item() if dtype in _ROUNDINGS else value


def filler(value: Any, dtype: torch.dtype) -> float:
    """`value` as an element of `dtype`, which it must not overflow."""
    if isinstance(value, complex):
        raise Refusal
    low, high = LIMITS.get(dtype) or (torch.finfo(dtype).min, torch.finfo(dtype).max)
    if not low <= value <= high:
        # The CPU decides what is an error. It checks less in a tensor of one element.
        value = torch.full([2], value, dtype=dtype, device="cpu")[0].item()
    return rounded(number(value, dtype), dtype)


def joined(*all_bounds: Bounds | None) -> Bounds | None:
    known = [bounds for bounds in all_bounds if bounds is not None]
    return (min(low for low, _ in known), max(high for _, high in known)) if known else None


def extremes(array: Array) -> Bounds:
    """The exact bounds of integers. It waits, and raises any fault in them."""
    count = math.prod(array.shape)
    if count > _FEW:
        rows = array.reshape([1, count])
        array = _native.concat([rows.reduce("min", [1]), rows.reduce("max", [1])], 0)
    values = fetch(array)
    return (int(values.min()), int(values.max())) if count else (0, 0)


def checked(array: Array, bounds: Bounds) -> Bounds:
    """Bounds within `i32` for a result whose exact values would lie within `bounds`."""
    return bounds if I32[0] <= bounds[0] and bounds[1] <= I32[1] else extremes(array)


def fitted(array: Array, dtype: torch.dtype, bounds: Bounds | None) -> tuple[Array, Bounds | None]:
    """A result, rounded or wrapped to `dtype`."""
    if dtype is torch.float32:
        return array, None
    if dtype in _ROUNDINGS:
        return elementwise(_ROUNDINGS[dtype], True, array), None
    low, high = limits = LIMITS[supported(dtype)]
    if dtype is torch.bool:
        return array, limits
    bounds = checked(array, bounds or I32)
    if bounds[0] < low or bounds[1] > high:
        return elementwise("Wrap", False, array, low, high - low), limits
    return array, bounds


def converted(
    array: Array, old: torch.dtype, new: torch.dtype, bounds: Bounds | None
) -> tuple[Array, Bounds | None]:
    """Elements of the type `old` as those of `new`."""
    if old is new:
        return array, bounds
    if new is torch.bool:
        compare = "Compare" if old.is_floating_point else "IntegerCompare"
        array = elementwise(compare, False, array, 0, DIFFERENT)
    elif old.is_floating_point != new.is_floating_point:
        array, bounds = array.cast(new.is_floating_point), UNSAFE
    return fitted(array, new, bounds)
