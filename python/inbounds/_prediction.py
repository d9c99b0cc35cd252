"""What a model found in a photo."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _photos
from ._arrays import Floats
from ._photos import Path, PhotoLike, Range
from ._runtime import device_work
from .errors import UnsupportedError


@dataclass(frozen=True)
class Object:
    """A detection, a class of a class map, or a classifier's guess, in the photo's pixels."""

    class_id: int
    """The model's number for its class. A detector from `train` counts from 1, since 0 is the
    background, and a segmenter gives the masks' own labels. Compare with a data set by `name`."""
    name: str
    """The name of its class, or else the number."""
    score: float
    bounds: list[float]
    """The upright box around it, as x1, y1, x2, y2."""
    corners: list[list[float]] | None = field(repr=False)
    """The four corners of an oriented box, clockwise."""
    oriented_box: list[float] | None = field(repr=False)
    """The same as cx, cy, width, height and clockwise degrees."""
    keypoints: list[list[float]] = field(repr=False)
    """Each as x, y and a score."""
    rle: dict[str, Any] | None = field(repr=False)
    """Its mask in COCO's run-length code, as pycocotools takes it."""

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """Its pixels as `[H, W]`, if the model gives them. Each use decodes `rle` anew."""
        if self.rle is None:
            return None
        runs: list[int] = []
        number = shift = 0
        for code in (ord(letter) - ord("0") for letter in self.rle["counts"]):
            number, shift = number | (code & 31) << shift, shift + 5
            if not code & 32:
                signed = number - (1 << shift if code & 16 else 0)
                runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
                number = shift = 0
        columns = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
        return np.ascontiguousarray(columns.reshape(self.rle["size"], order="F"))


class Prediction:
    """All that a `Predictor` found in one photo. Iterating gives its `objects`."""

    def __init__(self, found: _native.Prediction, range: Range = None) -> None:
        self._range = range
        self._found: _native.Prediction | None = found
        self.size: tuple[int, int] = found.size
        """The photo's height and width."""
        self._all = [Object(**fields) for fields in found.objects()]
        self.objects: list[Object] = list(self._all)
        """By falling score. A class map gives each class that it has, with its mask."""
        self.class_map: NDArray[np.int32] | None = found.class_map()
        """A segmenter's class for each pixel, as `[H, W]`."""
        self.value_map: Floats | None = found.value_map()
        """A depth or a matte, as `[H, W]`."""

    @property
    def boxes(self) -> Floats:
        """The objects' `bounds`, as `[N, 4]`."""
        return np.array([own.bounds for own in self], np.float32).reshape(-1, 4)

    @property
    def scores(self) -> Floats:
        """The objects' scores."""
        return np.array([own.score for own in self], np.float32)

    @property
    def class_ids(self) -> NDArray[np.int64]:
        """The numbers of the objects' classes."""
        return np.array([own.class_id for own in self], np.int64)

    @device_work
    def draw(self, photo: PhotoLike, path: Path | None = None) -> NDArray[np.uint8]:
        """The photo with its maps and the remaining `objects`, as RGB. `path` saves it too."""
        if self._found is None:
            raise UnsupportedError("a pickled or copied Prediction cannot draw; use the original")
        kept = set(map(id, self.objects))
        are_kept = [id(own) in kept for own in self._all]
        picture = self._found.draw(_photos.read(photo, self._range), are_kept)
        if path is not None:
            picture.save(path)
        return picture.numpy()

    def __iter__(self) -> Iterator[Object]:
        return iter(self.objects)

    def __len__(self) -> int:
        return len(self.objects)

    def __getitem__(self, index: int) -> Object:
        return self.objects[index]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_found": None}

    def __repr__(self) -> str:
        return f"Prediction(size={self.size}, objects={self.objects})"
