"""Running a model on photos."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from . import _native, _photos
from ._arrays import Size, counts, pair
from ._photos import Path, PhotoLike, Range
from ._prediction import Prediction
from ._runtime import device_work, gpu
from .errors import DTypeError


class Predictor:
    """A detector, segmenter, depth model or classifier: an ONNX file, or a checkpoint of `train`.

    Threads may share one. Each option defaults to what is usual for the model, as in
    `inbounds predict --help`. An ONNX file does not say how its photos were normalised, so check
    what `repr` shows. A checkpoint knows its form and how to prepare photos. So for one, `size` is
    a single number, and `form`, `keypoints` and the options from `multiple` to `channels_last` are
    errors.

    Args:
        names: The names of the classes, from 0 on.
        min_score: Keeps the objects that score above this; 0.25 for boxes.
        iou: NMS drops a box that overlaps a better one of its class by more than this.
        max_objects: Keeps at most this many.
        rotated_overlap: How NMS compares a YOLO's oriented boxes: by their exact IoU, or by default
            as Gaussians, as ultralytics does. A checkpoint always uses their exact IoU.
        tile: Cuts a photo into squares of this side, and merges their detections.
        tile_overlap: The pixels that neighbouring tiles share.
        form: What the outputs mean, where their shapes do not tell, such as `"yolox"`.
        keypoints: For a YOLO with no metadata: how many there are, and the numbers of each.
        size: The input's longest side, or its height and width, where the model leaves them free.
        multiple: Rounds the sides that follow the photo to a multiple of this.
        fit: How the photo fills the input.
        scale: Multiplies the pixels, which are from 0 to 255.
        mean: Is then subtracted: one number, or one for each of the input's channels.
        std: Then divides them.
        bgr: Whether the model takes blue, green, red. Photos are RGB either way.
        channels_last: The input has its channels last, where its shape does not tell.
        range: In photos of more than 8 bits, the values that become black and white, such as
            `(0, 4095)`. `"auto"` takes each photo's least and greatest.
    """

    def __init__(
        self,
        path: Path,
        *,
        names: Iterable[str] | None = None,
        min_score: float | None = None,
        iou: float | None = None,
        max_objects: int | None = None,
        rotated_overlap: Literal["union", "gaussian"] | None = None,
        tile: int | None = None,
        tile_overlap: int | None = None,
        form: str | None = None,
        keypoints: tuple[int, int] | None = None,
        size: Size | None = None,
        multiple: int | None = None,
        fit: Literal["letterbox", "pad", "stretch", "crop"] | None = None,
        scale: float | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        bgr: bool | None = None,
        channels_last: bool = False,
        range: Range = None,
    ) -> None:
        if isinstance(names, str | dict):
            raise DTypeError(f"names must be a list of names, not a {type(names).__name__}")
        self._range = _photos.checked_range(range)
        is_side = size is not None and np.ndim(size) == 0
        options = {
            **counts(
                max_objects=max_objects, tile=tile, tile_overlap=tile_overlap, multiple=multiple
            ),
            "names": None if names is None else list(names),
            "min_score": min_score,
            "iou": iou,
            "rotated_overlap": rotated_overlap,
            "form": form,
            "keypoints": None if keypoints is None else pair("keypoints", keypoints),
            "size": None if size is None or is_side else pair("size", size),
            "longest_side": pair("size", size)[0] if size is not None and is_side else None,
            "fit": fit,
            "scale": scale,
            "mean": None if mean is None else np.ravel(mean).tolist(),
            "std": None if std is None else np.ravel(std).tolist(),
            "bgr": None if bgr is None else bool(bgr),
            "channels_last": bool(channels_last),
        }
        self._model = device_work(lambda: _native.Predictor(gpu(), os.fspath(path), options))()

    @classmethod
    def _over(cls, model: _native.Predictor) -> "Predictor":
        predictor = cls.__new__(cls)
        predictor._model, predictor._range = model, None
        return predictor

    def predict(self, photo: PhotoLike) -> Prediction:
        """What the model finds in a photo: a path, a file's bytes, a PIL image or an array.

        An array is `[H, W, 3]` in RGB, or grey, or either with alpha. Integers run from 0 to 255,
        `uint16` to 65,535, and floats to 1. A file or a PIL image is turned upright by its EXIF.
        """
        return self.predict_batch([photo])[0]

    def predict_batch(self, photos: Iterable[PhotoLike]) -> list[Prediction]:
        """As `predict`, for each photo. They share runs, if the model takes batches."""
        shape = list(getattr(photos, "shape", []))
        is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
        if isinstance(photos, str | bytes | os.PathLike) or is_one_array:
            raise DTypeError("photos must be a list of photos; give a single one to predict")
        # A generator may rely on its own thread.
        return self._predict(list(photos))

    @device_work
    def _predict(self, photos: list[PhotoLike]) -> list[Prediction]:
        read = [_photos.read(photo, self._range) for photo in photos]
        return [Prediction(own, self._range) for own in self._model.predict(read)]

    def __repr__(self) -> str:
        return f"<Predictor: {self._model}>"
