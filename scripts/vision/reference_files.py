"""The photos of a case, and its reference.json, in the words of `inbounds predict --json`."""

import json
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from make_models import PHOTOS
from PIL import Image, ImageOps
from pycocotools import mask as coco

Detection = dict[str, Any]
Case = Callable[[Path], None]
# Photos whose names begin so reach the network with no resizing.
UNRESIZED = ("exact", "padded")
FEWEST_OBJECTS, MOST_OBJECTS = 5, 40


def write_photos(
    folder: Path, size: tuple[int, int], padded: bool = False, trained: bool = False
) -> list[Path]:
    """One photo of the height and width `size`, a wide one, a tall one, and one to letterbox."""
    astronaut, chelsea, coffee = (Image.open(path).convert("RGB") for path in PHOTOS)
    # A seeded network finds all its objects in the busiest scene, so it gets views of just one.
    wide = coffee if trained else ImageOps.mirror(astronaut)
    tall = chelsea.crop((130, 0, 333, 299)) if trained else ImageOps.flip(astronaut)
    photos = {
        "exact": astronaut.resize(size[::-1]),
        "wide": wide.resize((597, 331)),
        "tall": tall.resize((203, 299)),
    }
    if padded:
        # An odd margin shows which side gets the spare row.
        photos["padded"] = astronaut.rotate(90).resize((size[1], size[0] - 53))
    for name, photo in photos.items():
        photo.save(folder / f"{name}.png")
    return [folder / f"{name}.png" for name in photos]


def run_lengths(mask: object) -> dict[str, Any]:
    code = coco.encode(np.asfortranarray(np.asarray(mask), np.uint8))
    return {"size": code["size"], "counts": code["counts"].decode()}


def detections(
    boxes: np.ndarray, classes: Iterable[object], scores: Iterable[float], **more: Iterable[Any]
) -> list[Detection]:
    columns = {"box": boxes.tolist(), "class": map(str, classes), "score": map(float, scores)}
    rows = zip(*columns.values(), *more.values(), strict=True)
    found = [dict(zip([*columns, *more], row, strict=True)) for row in rows]
    return sorted(found, key=lambda one: -one["score"])


def clipped(boxes: object, photo: Path) -> np.ndarray:
    return np.asarray(boxes).reshape(-1, 4).clip(0, Image.open(photo).size * 2)


def best_five(probabilities: np.ndarray, names: dict[int, str], photo: Path) -> list[Detection]:
    best = np.argsort(-probabilities)[:5].tolist()
    boxes = np.tile([0, 0, *Image.open(photo).size], (5, 1))
    return detections(boxes, [names.get(label, label) for label in best], probabilities[best])


def steady_threshold(found: Iterable[list[Detection]], floor: float) -> float:
    """The middle of a wide gap between scores, so that rounding decides no object."""
    photos = [[one["score"] for one in photo] for photo in found]
    crowded = max((photo[MOST_OBJECTS] for photo in photos if photo[MOST_OBJECTS:]), default=0)
    # Better a crowd in one photo than too few in another.
    sparse = min(photo[:FEWEST_OBJECTS][-1] for photo in photos if photo)
    low = max(floor, min(crowded, sparse - 0.03))
    edges = [score for photo in photos for score in photo if low < score < low + 0.03]
    gap = max(pairwise(sorted([low, low + 0.03, *edges])), key=lambda pair: pair[1] - pair[0])
    return round(sum(gap) / 2, 4)


def write_reference(
    folder: Path,
    answers: dict[Path, list[Detection]],
    form: str | None = None,
    floor: float | None = None,
    **notes: object,
) -> None:
    """`answers` hold all that scores above `floor`. Without a floor, no threshold applies.

    Each of `notes` is added to every photo's entry.
    """
    flags = ["--form", form] if form else []
    min_score = 0.0
    if floor is not None:
        min_score = steady_threshold(answers.values(), floor)
        flags += ["--min-score", str(min_score)]
    photos: list[dict[str, Any]] = [
        {"photo": path.name, "resized": not path.stem.startswith(UNRESIZED)}
        | notes
        | {"detections": [one for one in found if one.get("score", 1) >= min_score]}
        for path, found in answers.items()
    ]
    reference = {"flags": flags, "min_score": min_score, "photos": photos}
    (folder / "reference.json").write_text(json.dumps(reference))
    print(folder.name, *flags, {one["photo"]: len(one["detections"]) for one in photos}, flush=True)
