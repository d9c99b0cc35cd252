"""Seeded ultralytics models, and what ultralytics' own predictor makes of their ONNX files."""

import contextlib
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from exports import Size, calibrate
from PIL import Image
from reference_files import (
    Case,
    Detection,
    best_five,
    clipped,
    detections,
    run_lengths,
    write_photos,
    write_reference,
)
from seeded_heads import Rule, peaks, shape_heads, soften, spread
from ultralytics import RTDETR, YOLO
from ultralytics.data.augment import LetterBox
from ultralytics.engine.results import Results

# The threshold that an export with nms=True has built in.
FLOOR = 0.25


def head_rules(head: torch.nn.Module, task: str) -> dict[torch.nn.Module, Rule]:
    # Sides are a few strides long, whether given as they are or as a choice among 16 bins.
    bins = getattr(head, "reg_max", 1) > 1
    sides = spread(-0.4 * torch.arange(16).repeat(4), 1) if bins else spread(3, 0.5)
    by_name = {
        r"(one2one_)?cv2\.\d\.2": sides,
        r"(one2one_)?cv3\.\d\.2": peaks(5),
        r"(one2one_)?cv4(\.\d\.2|_kpts\.\d)": spread(0, 0.5),
        r"linear|classifier\.1|enc_score_head": spread(0, 2),
        r"head\.3": spread(1, 0.4),
        r"dec_score_head\.5": peaks(8),
        r"(enc_bbox_head|dec_bbox_head\.\d)\.layers\.2": spread(0, 0.05),
    }
    if task == "segment":
        # The prototypes' means would fill or empty most masks.
        torch.nn.init.constant_(head.proto.cv3.bn.bias, -0.1)
    return {
        layer: rule
        for name, layer in head.named_modules()
        for pattern, rule in by_name.items()
        if re.fullmatch(pattern, name)
    }


def seeded(name: str, photos: list[Path], size: Size, dynamic: bool) -> YOLO:
    detr = name.startswith("rtdetr")
    yolo = (RTDETR if detr else YOLO)(f"{name}.yaml")
    fit = LetterBox(size, scale_fill=detr or dynamic or yolo.task in ("classify", "depth"))
    batch = np.stack([fit(image=np.asarray(Image.open(path))) for path in photos])
    run = partial(yolo.model, torch.from_numpy(batch).permute(0, 3, 1, 2) / 255)
    soften(yolo.model)
    calibrate(yolo.model, run)
    shape_heads(head_rules(yolo.model.model[-1], yolo.task), run)
    yolo.model.names = {label: f"thing {label}" for label in yolo.model.names}
    return yolo


def upright(box: np.ndarray) -> list[float]:
    """An oriented box with its longer side first, and its angle in degrees from -90 to 90."""
    x, y, width, height, angle = box.tolist()
    degrees = math.degrees(angle) + (90 if width < height else 0)
    return [x, y, max(width, height), min(width, height), (degrees + 90) % 180 - 90]


def answer(result: Results, names: dict[int, str], photo: Path) -> list[Detection]:
    if result.probs is not None:
        return best_five(result.probs.data.numpy(), names, photo)
    if result.depth is not None:
        np.save(photo.with_suffix(".npy"), np.asarray(result.depth.data))
        return []
    if result.semantic_mask is not None:
        labels = np.asarray(result.semantic_mask.data)
        present = np.unique(labels).tolist()
        return [{"class": names[one], "mask": run_lengths(labels == one)} for one in present]
    if (found := result.obb) is not None:
        boxes = np.array([upright(box) for box in found.xywhr.numpy()])
    else:
        found = result.boxes
        boxes = clipped(found.xyxy, photo)
    more = {}
    if result.masks is not None:
        more["mask"] = [run_lengths(mask) for mask in result.masks.data]
    if result.keypoints is not None:
        more["keypoints"] = result.keypoints.data.tolist()
    classes = [names.get(label, label) for label in found.cls.int().tolist()]
    return detections(boxes, classes, found.conf, **more)


def write_case(
    name: str, folder: Path, size: Size = (320, 320), bare: bool = False, **export: object
) -> None:
    photos = write_photos(folder, size, padded=not re.search("cls|depth|rtdetr", name))
    yolo = seeded(name, photos, size, "dynamic" in export)
    path = folder / "model.onnx"
    # The exporter names its file after the model, in the current folder.
    with contextlib.chdir(folder):
        Path(yolo.export(format="onnx", imgsz=list(size), **export)).rename(path)
    exported = type(yolo)(str(path))
    options: dict[str, Any] = {"conf": FLOOR, "imgsz": list(size), "retina_masks": True}
    copies = options["batch"] = export.get("batch", 1)
    assert isinstance(copies, int)
    answers = {}
    for photo in photos:
        result = exported.predict([str(photo)] * copies, **options)[0]
        answers[photo] = answer(result, {} if bare else result.names, photo)
    if bare:
        model = onnx.load(path)
        del model.metadata_props[:]
        onnx.save(model, path)
    floor = None if yolo.task in ("classify", "semantic", "depth") else FLOOR
    write_reference(folder, answers, floor=floor, half="quantize" in export)


def ultralytics_cases() -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for task in ("", "-obb", "-seg", "-pose"):
        cases[f"yolo11n{task}"] = partial(write_case, f"yolo11n{task}")
        cases[f"yolo11n{task}_nms"] = partial(write_case, f"yolo11n{task}", nms=True)
        # With nms=False the exporter takes the head that needs no NMS.
        cases[f"yolo26n{task}_end2end"] = partial(write_case, f"yolo26n{task}", nms=False)
    return cases | {
        "yolo11n_bare": partial(write_case, "yolo11n", bare=True),
        "yolo11n-seg_bare": partial(write_case, "yolo11n-seg", bare=True),
        "yolo11n-seg_oblong": partial(write_case, "yolo11n-seg", size=(256, 384)),
        # The predictor runs a dynamic model at 640 by default, whatever size its metadata gives.
        "yolo11n_dynamic": partial(write_case, "yolo11n", size=(640, 640), dynamic=True),
        "yolo11n_batch2": partial(write_case, "yolo11n", batch=2),
        "yolo11n_half": partial(write_case, "yolo11n", quantize=16),
        "yolo11n-cls": partial(write_case, "yolo11n-cls", size=(224, 224)),
        "yolo26n-sem": partial(write_case, "yolo26n-sem"),
        "yolo26n-depth": partial(write_case, "yolo26n-depth"),
        "rtdetr-l": partial(write_case, "rtdetr-l"),
    }
