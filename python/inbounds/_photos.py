"""The forms in which a photo may come."""

import os
import sys
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import converted, numbers
from ._runtime import log
from .errors import FileError, InvalidArgumentError, InvalidDataError, ShapeError

if TYPE_CHECKING:
    from PIL.Image import Image

Path: TypeAlias = str | os.PathLike[str]
PhotoLike: TypeAlias = "Path | bytes | ArrayLike | Image"
Range: TypeAlias = tuple[float, float] | Literal["auto"] | None


def checked_range(value: Range) -> Range:
    """The option `range`, which is two different numbers, "auto" or None."""
    if value is None or (isinstance(value, str) and value == "auto"):
        return value
    ends = np.empty(0) if isinstance(value, str) else numbers("range", value).astype(float)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise InvalidArgumentError(f'range must be two different numbers or "auto", not {value!r}')
    return float(ends[0]), float(ends[1])


def read(photo: PhotoLike, range: Range = None) -> _native.Photo:
    """For use in `device_work`. `range` comes from `checked_range`."""
    ends = range if isinstance(range, tuple) else None
    if isinstance(photo, str | os.PathLike):
        return _native.Photo.open(photo, ends, range == "auto")
    if isinstance(photo, bytes | bytearray):
        return _native.Photo.from_bytes(bytes(photo), ends, range == "auto")
    if (pil := sys.modules.get("PIL.Image")) and isinstance(photo, pil.Image):
        photo = _upright(photo, range)
    return _native.Photo(_rgb(numbers("photo", photo), range))


def _upright(image: "Image", range: Range) -> NDArray[Any]:
    from PIL.ImageOps import exif_transpose

    try:
        image = exif_transpose(image)
    except OSError as error:
        raise FileError(f"cannot read the photo: {error}") from error
    # PIL would clip deep pixels at 255.
    if image.mode == "F" or (range is not None and image.mode.startswith("I")):
        return np.asarray(image)
    if image.mode.startswith("I"):
        return converted("photo", np.asarray(image), np.uint16)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGBA"))


def _rgb(array: NDArray[Any], range: Range) -> NDArray[np.uint8]:
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4:
        raise ShapeError(
            f"photo has shape {array.shape}, but must be [H, W], or [H, W, C] with 1 to 4 channels"
        )
    if range is None or pixels.itemsize == 1:
        pixels = _bytes(pixels)
    else:
        colours, alpha = np.split(pixels, [1 if pixels.shape[2] < 3 else 3], axis=2)
        pixels = np.dstack([_scaled(colours, range), _bytes(alpha)])
    if pixels.shape[2] in (2, 4):
        # Over white, as a file is read.
        ink = (255 - pixels[..., :-1]) * pixels[..., -1:].astype(np.uint16)
        pixels = (255 - (ink + 127) // 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))


def _scaled(colours: NDArray[Any], range: Range) -> NDArray[np.uint8]:
    if isinstance(range, tuple):
        black, white = range
    else:
        finite = colours[np.isfinite(colours)]
        if finite.size > 0 and finite.min() < finite.max():
            black, white = float(finite.min()), float(finite.max())
        else:
            black, white = 0, 1 if colours.dtype.kind in "fb" else np.iinfo(colours.dtype).max
    fractions = np.nan_to_num((colours.astype(np.float64) - black) / (white - black))
    return (np.clip(fractions, 0, 1) * 255.0 + 0.5).astype(np.uint8)


def _bytes(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    kind = pixels.dtype.kind
    if (kind, pixels.itemsize) == ("u", 2):
        if 0 < (most := pixels.max(initial=0)) < 2**14:
            log.warning(
                "photo is nearly black, at most %d of 65535; scale it, or give `range`", most
            )
        return np.rint(pixels / 257).astype(np.uint8)
    if kind in "iu":
        return converted("photo", pixels, np.uint8)
    # Resizing overshoots a little.
    if not (is_within := np.abs(pixels - 0.5) <= 0.51).all():
        raise InvalidDataError(
            f"photo holds {pixels[~is_within][0]}, but floats must be from 0 to 1; "
            "give values from 0 to 255 as uint8"
        )
    return np.rint(np.clip(pixels, 0, 1) * 255.0).astype(np.uint8)
