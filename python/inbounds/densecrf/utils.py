"""Builders of unary energies and pairwise features, under `pydensecrf.utils`'s names."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .. import _arrays
from .._arrays import Floats
from ..errors import DTypeError, InvalidArgumentError, InvalidDataError, ShapeError

__all__ = [
    "compute_unary",
    "create_pairwise_bilateral",
    "create_pairwise_gaussian",
    "softmax_to_unary",
    "unary_from_labels",
    "unary_from_softmax",
]


def unary_from_labels(
    labels: ArrayLike, n_labels: int, gt_prob: float, zero_unsure: bool = True
) -> Floats:
    """Energies of `[n_labels, pixels]` for a map whose labels are right with chance `gt_prob`.

    With `zero_unsure`, 0 marks a pixel with no label, and the labels are 1 to `n_labels`.
    """
    if not 0 < gt_prob < 1:
        raise InvalidArgumentError(f"gt_prob is {gt_prob}, but must be above 0 and below 1")
    if n_labels < 2:
        raise InvalidArgumentError(f"n_labels is {n_labels}, but must be at least 2")
    given = _arrays.numbers("labels", labels).ravel()
    if given.dtype.kind not in "biu":
        raise DTypeError(f"labels holds {given.dtype}, but must hold integers")
    highest = n_labels if zero_unsure else n_labels - 1
    outside = given[(given < 0) | (given > highest)]
    if outside.size:
        raise InvalidDataError(f"labels holds {outside[0]}, but must be from 0 to {highest}")

    rows = np.arange(highest + 1 - n_labels, highest + 1)[:, None]
    right, wrong = -np.log([gt_prob, (1 - gt_prob) / (n_labels - 1)]).astype(np.float32)
    energies: Floats = np.where(rows == given, right, wrong)
    if zero_unsure:
        energies[:, given == 0] = np.log(n_labels)
    return energies


def unary_from_softmax(
    sm: ArrayLike, scale: float | None = None, clip: float | None = 1e-5
) -> Floats:
    """Energies of `[labels, pixels]` from probabilities whose first axis is the label.

    `scale` is their weight in a blend with the uniform distribution. `clip` is their lower limit.
    """
    probabilities = _arrays.numbers("sm", sm)
    if probabilities.ndim == 0:
        raise ShapeError("sm is one number, but must have an axis of labels")
    labels = len(probabilities)
    if scale is not None:
        if not 0 < scale <= 1:
            raise InvalidArgumentError(f"scale is {scale}, but must be above 0 and at most 1")
        probabilities = scale * probabilities.astype(np.float64) + (1 - scale) / labels
    if clip is not None:
        probabilities = probabilities.clip(clip, 1.0)
    return np.ascontiguousarray(-np.log(probabilities).reshape(labels, -1), np.float32)


def create_pairwise_gaussian(sdims: ArrayLike, shape: Sequence[int]) -> Floats:
    """Features of `[len(shape), pixels]`: a grid's coordinates, each divided by its `sdims`."""
    return _scaled(np.indices(shape, np.float32), "sdims", sdims)


def create_pairwise_bilateral(
    sdims: ArrayLike, schan: ArrayLike, img: ArrayLike, chdim: int = -1
) -> Floats:
    """Features: the coordinates in `img` divided by `sdims`, then its channels divided by `schan`.

    `chdim` is the axis of the channels. As in pydensecrf, -1 says that there is no such axis.
    """
    image = _arrays.floats("img", img)
    planes = image[None] if chdim == -1 else np.moveaxis(image, chdim, 0)
    places = create_pairwise_gaussian(sdims, planes.shape[1:])
    return np.concatenate([places, _scaled(planes, "schan", schan)])


def compute_unary(labels: ArrayLike, M: int, GT_PROB: float = 0.5) -> Floats:
    """An old name of `unary_from_labels`."""
    warnings.warn("compute_unary is now unary_from_labels", DeprecationWarning, stacklevel=2)
    return unary_from_labels(labels, M, GT_PROB)


def softmax_to_unary(sm: ArrayLike, GT_PROB: float = 1) -> Floats:
    """An old name of `unary_from_softmax`, which does not clip."""
    warnings.warn("softmax_to_unary is now unary_from_softmax", DeprecationWarning, stacklevel=2)
    return unary_from_softmax(sm, None if GT_PROB == 1 else GT_PROB, clip=None)


def _scaled(planes: Floats, name: str, thetas: ArrayLike) -> Floats:
    """Each plane as a row, divided by its theta. One number serves them all."""
    divisors = _arrays.floats(name, thetas)
    if divisors.ndim > 1 or divisors.size > len(planes):
        raise InvalidArgumentError(f"{name} is {thetas!r}, but must be one number or {len(planes)}")
    if not (divisors > 0).all():
        raise InvalidArgumentError(f"{name} is {thetas!r}, but must be positive")
    rows = np.array(planes, order="C").reshape(len(planes), -1)
    # As in pydensecrf, the planes past the end of a short list stay unscaled.
    rows[: divisors.size if divisors.ndim else None] /= divisors.reshape(-1, 1)
    return rows
