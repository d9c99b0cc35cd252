"""Unary energies."""

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import Floats, floats
from ..errors import InvalidDataError, ShapeError
from ._kernels import finite


class Unary:
    """What each label costs each pixel alone: a `ConstUnary` or a `LogisticUnary`."""

    # Minus the energies, as `[labels, pixels]`.
    _logits: Floats


class ConstUnary(Unary):
    """The energies `u`, of `[labels, pixels]`. An infinite one rules its label out."""

    def __init__(self, u: ArrayLike) -> None:
        energies = floats("u", u)
        if energies.ndim != 2:
            raise ShapeError(f"u has shape {energies.shape}, but must be (labels, pixels)")
        # The least of a pixel's energies is finite unless one is NaN or -inf, or all are +inf.
        is_sound = np.isfinite(energies.min(axis=0, initial=np.inf))
        if not is_sound.all():
            raise InvalidDataError(
                f"the energies of pixel {is_sound.argmin()} are {energies[:, is_sound.argmin()]}, "
                "but none may be NaN or -inf, and one must be finite"
            )
        self._logits = np.maximum(-energies, np.finfo(np.float32).min)


class LogisticUnary(Unary):
    """The energies `L @ f`, from weights of `[labels, K]` and features of `[K, pixels]`."""

    def __init__(self, L: ArrayLike, f: ArrayLike) -> None:
        weights, features = finite("L", L), finite("f", f)
        if weights.ndim != 2 or features.ndim != 2 or weights.shape[1] != len(features):
            raise ShapeError(
                f"the weights have shape {weights.shape} and f has {features.shape}, but they "
                "must be (labels, K) and (K, pixels)"
            )
        self._logits = -floats("L @ f", weights.astype(np.float64) @ features)
