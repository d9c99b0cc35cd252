"""The stand-in for `pydensecrf.eigen`: holders of floats that NumPy reads and writes in place."""

from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .. import _arrays
from .._arrays import Floats
from ..errors import ShapeError

__all__ = ["MatrixXf", "VectorXf", "matrixXf", "vectorXf"]


class _Holder:
    _RANK: ClassVar[int]

    def __init__(self) -> None:
        self._values: Floats = np.zeros((0,) * self._RANK, np.float32)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # A view, so that setting the result's shape leaves this one's alone.
        values = self._values.view()
        return np.asarray(values, dtype) if copy is None else np.array(values, dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return self._values.data

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._values!r})"


class VectorXf(_Holder):
    """A vector of `float32`, which starts empty. Read it with `np.array`."""

    _RANK = 1


class MatrixXf(_Holder):
    """A matrix of `float32`, which starts empty. Read it with `np.array`."""

    _RANK = 2


_H = TypeVar("_H", bound=_Holder)


def _holding(kind: type[_H], values: Floats) -> _H:
    if values.ndim != kind._RANK:
        raise ShapeError(f"a {kind.__name__} cannot hold an array of shape {values.shape}")
    holder = kind()
    holder._values = values
    return holder


def vectorXf(arr: ArrayLike) -> VectorXf:
    """A copy of an array of one dimension."""
    return _holding(VectorXf, _arrays.floats("arr", arr).copy())


def matrixXf(arr: ArrayLike) -> MatrixXf:
    """A copy of an array of two dimensions."""
    return _holding(MatrixXf, _arrays.floats("arr", arr).copy())
