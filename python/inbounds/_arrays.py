"""From what users pass to what the library takes, and operators on arrays."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._native import Tensor
from ._runtime import device_work, gpu
from .errors import DTypeError, InvalidArgumentError, InvalidDataError, ShapeError, TooLargeError

MAX_ELEMENTS = 2**31 - 1

Floats = NDArray[np.float32]
Size = int | Sequence[int]
Operator = Callable[..., Tensor]
# By the operator's own names. Each comes from `floats` or `integers`.
Arrays = Mapping[str, NDArray[Any] | None]


def numbers(name: str, value: object) -> NDArray[Any]:
    """`value` as an array of real numbers, with no copy if it is one."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ShapeError(f"{name} is no array: {error}") from None
    if array.dtype.kind not in "biuf":
        held = type(value).__name__ if array.shape == () else f"an array of {array.dtype}"
        raise DTypeError(f"{name} must be an array of real numbers of up to 64 bits, not {held}")
    if array.size > MAX_ELEMENTS:
        raise TooLargeError(f"{name} has shape {array.shape}, which is over 2³¹ − 1 elements")
    return array


def converted(name: str, value: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """`value` as a C-contiguous array of `dtype`. Floats may be rounded; nothing else changes."""
    array, dtype = numbers(name, value), np.dtype(dtype)
    if array.dtype == dtype:
        return np.require(array, requirements=["C", "A"])
    with np.errstate(all="ignore"):
        result = array.astype(dtype, order="C")
        if np.can_cast(array.dtype, dtype):
            return result
        may_round = array.dtype.kind == dtype.kind == "f"
        is_lost = np.isinf(result) & np.isfinite(array) if may_round else result != array
    if is_lost.any():
        raise InvalidDataError(f"{name} holds {array[is_lost][0]}, which does not fit {dtype}")
    return result


def floats(name: str, value: ArrayLike) -> Floats:
    return converted(name, value, np.float32)


def integers(name: str, value: ArrayLike) -> NDArray[np.int32]:
    return converted(name, value, np.int32)


def whole(name: str, value: SupportsIndex) -> int:
    """An option that counts something."""
    try:
        number = operator.index(value)
    except TypeError:
        raise DTypeError(f"{name} must be a whole number, not {value!r}") from None
    if not 0 <= number < 2**63:
        raise InvalidArgumentError(f"{name} is {number}, but must be from 0 to 2⁶³ − 1")
    return number


def counts(**options: int | None) -> dict[str, int | None]:
    """Each as `whole` gives it, unless it is None."""
    return {name: None if own is None else whole(name, own) for name, own in options.items()}


def pair(name: str, value: Size) -> tuple[int, int]:
    """A height and a width, from both or from one number."""
    is_several = isinstance(value, Sequence) or bool(getattr(value, "ndim", False))
    sides: Any = value if is_several else [value]
    if len(sides) not in (1, 2):
        raise InvalidArgumentError(f"{name} must be one number or two, not {value!r}")
    return whole(name, sides[0]), whole(name, sides[-1])


def upload(array: NDArray[Any]) -> Tensor:
    """For use in `device_work`."""
    return Tensor(gpu(), array)


def _uploaded(arrays: Arrays) -> dict[str, Tensor]:
    return {name: upload(array) for name, array in arrays.items() if array is not None}


@device_work
def forward(function: Operator, arrays: Arrays, **options: object) -> NDArray[Any]:
    """The result of an operator."""
    return function(**_uploaded(arrays), **options).numpy()


@device_work
def backward(
    function: Operator, gradient: Floats, arrays: Arrays, wanted: Sequence[str], **options: object
) -> list[Floats]:
    """The gradients of the `wanted` arrays. The forward pass runs again, so none is ever kept."""
    tensors = _uploaded(arrays)
    tensors.update({name: tensors[name].tracked() for name in wanted})
    output = function(**tensors, **options)
    gradients = output.gradients(upload(gradient), [tensors[name] for name in wanted])
    return [own.numpy() for own in gradients]
