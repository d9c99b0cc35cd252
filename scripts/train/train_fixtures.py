"""Writes what pycocotools and torchvision give, for the tests in tests/train/files.

pip install torch torchvision pycocotools
python scripts/train/train_fixtures.py
"""

import copy
import json
import math
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.io import ImageReadMode, read_image
from torchvision.models.detection import fasterrcnn_resnet50_fpn

FILES = Path(__file__).parents[2] / "tests/train/files"
# The longest side at which torchvision sees the photo. Its coarsest map then has uneven strides.
SIDE = 220


def coco() -> dict[str, Any]:
    """Crowds, all sizes, boxes with no area, tied scores, and more than 100 detections."""
    rng = random.Random(1)
    ids, categories = rng.sample(range(1, 99), 12), [7, 3, 40, 41]
    annotations: list[dict[str, Any]] = []
    found: list[list[float]] = []
    for image in ids[1:]:
        for _ in range(rng.randrange(12)):
            width, height = (
                rng.choice([0, 12, 24, 32, 32, 50, 80, 96, 96, 130, 170]) for _ in "wh"
            )
            box = [rng.randrange(130), rng.randrange(130), width, height]
            category, is_crowd = rng.choice(categories[:3]), rng.random() < 0.15
            area = width * height * rng.choice([1, 0.7])
            own = {"image_id": image, "category_id": category, "bbox": box, "area": area}
            annotations.append({"id": len(annotations) + 1, "iscrowd": int(is_crowd), **own})
            for _ in range(rng.randrange(4)):
                moved = [abs(at + round(rng.gauss(0, 0.06 * min(width, height)))) for at in box]
                found.append([image, *moved, rng.randrange(8, 32) / 32, category])
    for image, category in [(ids[1], 7)] * 130 + [(rng.choice(ids), own) for own in categories * 9]:
        box = [rng.randrange(1, 140) for _ in range(4)]
        found.append([image, *box, rng.randrange(1, 20) / 32, category])
    labels = {
        "images": [{"id": own, "file_name": f"{own}.png"} for own in ids],
        "annotations": annotations,
        "categories": [{"id": own, "name": f"class {own}"} for own in categories],
        "info": {},
    }
    truth = COCO()
    truth.dataset = copy.deepcopy(labels)
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(np.array(found)), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return labels | {"found": found, "scores": scorer.stats[:6].tolist()}


def torchvision() -> dict[str, Any]:
    """Each weight repeats one list of values from a start of its own, so a test can make it."""
    model = fasterrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=4, min_size=SIDE, max_size=SIDE
    )
    squares = np.arange(10_007, dtype=np.int64) ** 2
    pool = (squares * 7919 % 10_007 / 5003 - 1).astype(np.float32)
    gains = {"bbox_pred": 0.4, "cls_score": 4.0, "conv3": 0.7}
    tensors: dict[str, Any] = {}
    for name, tensor in sorted(model.state_dict().items()):
        if name.endswith("num_batches_tracked"):
            continue
        is_factor = tensor.ndim == 1 and not name.endswith(("bias", "mean"))
        gain = gains.get(name.split(".")[-2], 2.0)
        spread = 0.1 if tensor.ndim == 1 else round(gain / math.sqrt(tensor[0].numel()), 5)
        start = len(tensors) * 101 % len(pool)
        values = np.resize(np.roll(pool, -start), tensor.shape) * np.float32(spread) + is_factor
        tensor.copy_(torch.from_numpy(values))
        tensors[name] = [list(tensor.shape), start, spread, int(is_factor)]
    photo = read_image(str(FILES.parents[2] / "examples/assets/coffee.png"), ImageReadMode.RGB)
    with torch.no_grad():
        (found,) = model.eval()([photo / 255])
    rows = torch.cat([found["boxes"], found["scores"][:, None], found["labels"][:, None]], 1)
    return {"side": SIDE, "tensors": tensors, "found": rows.double().round(decimals=6).tolist()}


if __name__ == "__main__":
    for name, fixture in [("coco", coco()), ("torchvision", torchvision())]:
        (FILES / f"{name}.json").write_text(json.dumps(fixture, separators=(",", ":")) + "\n")
