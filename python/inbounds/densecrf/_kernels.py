"""Pairwise kernels, from pydensecrf's conventions to the library's."""

from enum import IntEnum
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import Floats, converted, floats, upload
from ..errors import InvalidArgumentError, InvalidDataError, ShapeError, TooLargeError

MAX_FEATURES = 16


class KernelType(IntEnum):
    """Which of a kernel's parameters could be learnt. All give the same inference."""

    CONST_KERNEL = 0
    DIAG_KERNEL = 1
    FULL_KERNEL = 2


class NormalizationType(IntEnum):
    """Where a kernel's filter is divided by each pixel's total weight."""

    NO_NORMALIZATION = 0
    NORMALIZE_BEFORE = 1
    NORMALIZE_AFTER = 2
    NORMALIZE_SYMMETRIC = 3


class Kernel(NamedTuple):
    """One pairwise term, held on the host until an inference needs it."""

    # The thetas of the column and the row.
    position: list[float] | None
    # `[1, C, H, W]`, with a theta for each channel.
    features: Floats | None
    thetas: list[float]
    compatibility: float | Floats
    normalization: NormalizationType

    def uploaded(self) -> _native.CrfKernel:
        compatibility = self.compatibility
        return _native.CrfKernel(
            self.position,
            None if self.features is None else upload(self.features),
            self.thetas,
            upload(compatibility) if isinstance(compatibility, np.ndarray) else compatibility,
            ("none", "before", "after", "symmetric")[self.normalization],
        )


E = TypeVar("E", bound=IntEnum)


def member(name: str, value: int, kind: type[E]) -> E:
    try:
        return kind(value)
    except ValueError:
        choices = ", ".join(kind.__members__)
        raise InvalidArgumentError(f"{name} is {value!r}, but must be one of {choices}") from None


def finite(name: str, value: ArrayLike) -> Floats:
    """A copy, so that the caller may reuse its array."""
    array = floats(name, value).copy()
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InvalidDataError(f"the value of {name} at {at} is not finite, as all must be")
    return array


def thetas(name: str, value: ArrayLike, count: int) -> list[float]:
    """`count` standard deviations, from that many numbers or from one."""
    given = converted(name, value, np.float64)
    if given.shape not in ((), (count,)) or not (np.isfinite(given) & (given > 0)).all():
        raise InvalidArgumentError(
            f"{name} is {value!r}, but must be one positive, finite number or {count}"
        )
    return [float(theta) for theta in np.broadcast_to(given, count)]


def feature_rows(value: ArrayLike, pixels: int) -> Floats:
    rows = finite("features", value)
    if rows.ndim != 2 or len(rows) == 0 or rows.shape[1] != pixels:
        raise ShapeError(f"features has shape {rows.shape}, but must be (features, {pixels})")
    if len(rows) > MAX_FEATURES:
        raise TooLargeError(
            f"there are {len(rows)} features, and the limit is {MAX_FEATURES}; project them "
            "onto fewer, or share them among several kernels"
        )
    return rows


def compatibility(compat: ArrayLike, labels: int) -> float | Floats:
    """A number rewards equal labels. A vector and a matrix are costs, so their sign differs."""
    given = finite("compat", compat)
    if given.shape == ():
        return float(given)
    if given.shape == (labels,):
        return np.diag(given)
    if given.shape == (labels, labels):
        # pydensecrf takes the symmetric part.
        return floats("compat", given / 2 + given.T / 2)
    raise ShapeError(
        f"compat has shape {given.shape}, but must be a number, ({labels},) or ({labels}, {labels})"
    )
