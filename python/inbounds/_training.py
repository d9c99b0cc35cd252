"""From labelled photos to a model."""

import pathlib
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from . import _native
from ._arrays import counts
from ._photos import Path
from ._predictor import Predictor
from ._runtime import POLL, device_work, gpu, log, log_notices
from .errors import Error, InvalidArgumentError, MissingFileError

# Runs that were told to stop, and may still hold the lock on their folder.
_stopping: list[_native.Training] = []


@dataclass(frozen=True)
class Step:
    """A training step is done."""

    done: int
    total: int
    loss: float
    """The mean of the last few steps."""
    seconds: float


@dataclass(frozen=True)
class ClassScore:
    """One class of `Scores`."""

    name: str
    id: int | None
    """Its number in the data set's files: COCO's id, YOLO's index, or its label in a class map."""
    score: float
    """Its IoU, or its AP@0.5 as Pascal VOC counts it."""
    coco: float | None
    """For boxes, its AP@[.5:.95]."""


@dataclass(frozen=True)
class CocoScores:
    """COCO's mean average precisions, as pycocotools computes them."""

    ap: float
    """Over the IoUs from 0.5 to 0.95."""
    ap50: float
    ap75: float
    small: float | None
    """As `ap`, for objects of up to 32² pixels, if there are any."""
    medium: float | None
    large: float | None
    """For objects of at least 96² pixels."""


@dataclass(frozen=True)
class Scores:
    """How well a model does on one split. Each score is from 0 to 1."""

    split: str
    photos: int
    """How many were scored."""
    classes: list[ClassScore]
    mean: float
    """The mean of the classes' scores: Pascal VOC's mAP@0.5, or the mean IoU."""
    coco: CocoScores | None
    """For boxes."""


@dataclass(frozen=True)
class Validated:
    """The weights after `step` were scored on the validation photos."""

    step: int
    scores: Scores
    is_best: bool
    """Whether they are the best so far, by `scores.coco.ap` or else by `scores.mean`."""


def train(
    data: Path | None,
    out: Path,
    *,
    model: Literal["faster-rcnn", "mscnn", "rrpn", "fcn", "crf-rnn"] | None = None,
    trunk: Literal["resnet18", "resnet34", "resnet50"] | None = None,
    start_from: Path | None = None,
    resume: bool = False,
    weights: Path | None = None,
    format: Literal["coco", "yolo", "voc", "dota", "labelme", "masks"] | None = None,
    devices: int | None = None,
    save_every: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    trainable_stages: int | None = None,
    seed: int | None = None,
    size: int | None = None,
    tile: int | None = None,
    flips: Literal["none", "horizontal", "both"] | None = None,
    scale_jitter: float | None = None,
    color_jitter: float | None = None,
    on_event: Callable[[Step | Validated], object] | None = None,
) -> Predictor:
    """Trains a detector or a segmenter, and gives it with its last weights.

    The options are named as the flags of `inbounds train`, whose `--help` has the defaults.
    Progress goes to the logger `inbounds` at the level INFO. Ctrl-C ends the run, and `resume`
    continues it from its last checkpoint. To score a model on another split, run `inbounds eval`.

    Args:
        data: A folder of labelled photos, a data.yaml, or a COCO JSON file. With `resume` it may be
            None.
        out: The folder for checkpoint.safetensors, best.safetensors and pictures.
        model: By default the labels choose.
        start_from: A checkpoint or a state dict as safetensors, whose layers are taken if they fit.
        weights: The trunk's weights as safetensors. By default they are downloaded once.
        on_event: Is called after each step and validation. An exception from it ends the run.
    """
    if data is None and not resume:
        raise InvalidArgumentError("data is None; name the labelled photos to start a run")
    if data is None and not (checkpoint := pathlib.Path(out, "checkpoint.safetensors")).exists():
        raise MissingFileError(f"{checkpoint} does not exist; name the labelled photos to start")
    options = {
        **counts(
            devices=devices,
            save_every=save_every,
            epochs=epochs,
            steps=steps,
            batch=batch,
            trainable_stages=trainable_stages,
            seed=seed,
            size=size,
            tile=tile,
        ),
        "data": data,
        "out": out,
        "model": model,
        "trunk": trunk,
        "start_from": start_from,
        "resume": bool(resume),
        "weights": weights,
        "format": format,
        "learning_rate": learning_rate,
        "flips": flips,
        "scale_jitter": scale_jitter,
        "color_jitter": color_jitter,
    }
    device = device_work(gpu)()
    while not all(earlier.has_ended() for earlier in _stopping):
        time.sleep(POLL)
    run = _native.Training(device, options)
    try:
        return _follow(run, on_event)
    except BaseException as error:
        run.stop()
        _stopping[:] = [own for own in _stopping if not own.has_ended()] + [run]
        if isinstance(error, Error):
            error.args = (_with_keywords(str(error), options),)
        raise


def _with_keywords(message: str, keywords: Iterable[str]) -> str:
    """The library's message, which names the command line's flags."""
    names = {f"--{own.replace('_', '-')}": own for own in keywords}

    def renamed(found: re.Match[str]) -> str:
        return f"`{names[found[2]]}`" if found[2] in names else found[0]

    return re.sub(r"(?<![\w/\\-])(`?)(--[a-z-]+)\1", renamed, message)


def _follow(
    run: _native.Training, on_event: Callable[[Step | Validated], object] | None
) -> Predictor:
    while True:
        try:
            message = run.next(POLL)
        finally:
            log_notices()
        if message["line"]:
            log.info("%s", message["line"])
        if message["model"]:
            return Predictor._over(message["model"])
        if on_event and message["step"]:
            on_event(Step(*message["step"]))
        if on_event and message["validated"]:
            step, scores, is_best = message["validated"]
            scores["classes"] = [ClassScore(*own) for own in scores["classes"]]
            scores["coco"] = scores["coco"] and CocoScores(*scores["coco"])
            on_event(Validated(step, Scores(**scores), is_best))
