"""Cleaning up a mask."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _photos
from ._arrays import Floats, floats, numbers, upload, whole
from ._photos import PhotoLike
from ._runtime import device_work
from .errors import InvalidArgumentError, ShapeError


class RefinedMask(NamedTuple):
    """The result of `refine_mask`."""

    labels: NDArray[Any]
    """Each pixel's most probable label, as `[H, W]`. A map of labels keeps its values and type."""
    probabilities: Floats
    """`[L, H, W]`. For a map of labels, it has a plane for each that occurs, in rising order."""


@device_work
def refine_mask(
    photo: PhotoLike,
    mask: ArrayLike,
    *,
    logits: bool = False,
    unknown: int | None = None,
    confidence: float | None = None,
    iterations: int = 5,
    theta_alpha: float | None = None,
    theta_beta: float = 13.0,
    theta_gamma: float = 3.0,
    spatial_weight: float = 3.0,
    bilateral_weight: float = 10.0,
) -> RefinedMask:
    """Moves the edges of a rough mask to those of the photo with a dense CRF, and removes specks.

    Args:
        photo: As `Predictor.predict` takes it.
        mask: `[H, W]` integers or booleans, which are labels. Or floats, which are probabilities:
            `[L, H, W]`, or a single plane for label 1 against label 0.
        logits: The floats are scores before the softmax.
        unknown: The label, such as 255, of pixels that could have any of the others.
        confidence: The chance that a pixel's label is right; 0.7 by default.
        iterations: The steps of the mean field.
        theta_alpha: How far pixels of like colour act on each other. It follows the photo's size.
        theta_beta: How far colours, from 0 to 255, may differ and still be alike.
        theta_gamma: How far pixels of any colour act on each other.
        spatial_weight: How strongly specks and ragged edges are smoothed away.
        bilateral_weight: How strongly the mask is pulled to the photo's edges.
    """
    pixels, rough = _photos.read(photo).numpy(), numbers("mask", mask)
    size, has_labels = pixels.shape[:2], rough.dtype.kind != "f"
    if rough.shape[-2:] != size or rough.ndim > (2 if has_labels else 3):
        raise ShapeError(
            f"mask has shape {rough.shape}, but the photo's height and width are {size}; "
            "give [H, W], or floats of [L, H, W]"
        )
    if has_labels and logits:
        raise InvalidArgumentError(f"logits must be floats, but mask holds {rough.dtype}")
    if has_labels:
        is_known = np.full(size, True) if unknown is None else rough != unknown
        values = np.unique(rough[is_known])
        if len(values) == 0:
            raise InvalidArgumentError(f"all of mask is {unknown}, which stands for unknown")
        rough = np.where(is_known, np.searchsorted(values, rough), -1).astype(np.int32, order="C")
    else:
        rough = floats("mask", rough)
        if rough.shape in (size, (1, *size)):
            rough = rough.reshape(size)
            rough = np.stack([np.zeros_like(rough) if logits else 1 - rough, rough])
    options = {
        "count": len(values) if has_labels else None,
        "logits": bool(logits),
        "unknown": None if unknown is None else -1,
        "confidence": confidence,
        "iterations": whole("iterations", iterations),
        "theta_alpha": theta_alpha,
        "theta_beta": theta_beta,
        "theta_gamma": theta_gamma,
        "spatial_weight": spatial_weight,
        "bilateral_weight": bilateral_weight,
    }
    image = upload(floats("photo", pixels.transpose(2, 0, 1)[None]))
    labels, probabilities = (
        own.numpy()[0] for own in _native.refine_mask(image, upload(rough[None]), options)
    )
    return RefinedMask(values[labels] if has_labels else labels, probabilities)
