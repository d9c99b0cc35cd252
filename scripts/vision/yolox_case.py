"""A seeded YOLOX, exported with its grid undecoded, and decoded by its makers' own functions."""

from pathlib import Path

import cv2
import numpy as np
import torch
from exports import calibrate
from reference_files import clipped, detections, write_photos, write_reference
from seeded_heads import peaks, shape_heads, soften, spread

SIZE = (320, 320)
FLOOR = 0.3


def write_yolox(folder: Path) -> None:
    # Imported here, since installing it needs a compiler and the other cases do without.
    from yolox.data.data_augment import preproc
    from yolox.models import YOLOPAFPN, YOLOX, YOLOXHead
    from yolox.utils import demo_postprocess, postprocess

    photos = write_photos(folder, SIZE, padded=True)
    images, ratios = zip(*(preproc(cv2.imread(str(path)), SIZE) for path in photos), strict=True)
    batch = torch.from_numpy(np.stack(images))
    model = YOLOX(YOLOPAFPN(0.33, 0.25), YOLOXHead(80, 0.25))
    model.head.decode_in_inference = False
    soften(model)
    calibrate(model, lambda: model(batch))
    rules = dict.fromkeys(model.head.cls_preds, peaks(6))
    rules |= dict.fromkeys(model.head.obj_preds, spread(2, 0.7))
    rules |= dict.fromkeys(model.head.reg_preds, spread(torch.tensor([0.5, 0.5, 1.5, 1.5]), 0.3))
    shape_heads(rules, lambda: model(batch))
    answers = {}
    for photo, ratio, raw in zip(photos, ratios, model(batch).numpy(), strict=True):
        (kept,) = postprocess(torch.from_numpy(demo_postprocess(raw[None], SIZE)), 80, FLOOR, 0.45)
        boxes, scores = clipped(kept[:, :4] / ratio, photo), kept[:, 4] * kept[:, 5]
        answers[photo] = detections(boxes, kept[:, 6].int().tolist(), scores)
    names = {"input_names": ["images"], "output_names": ["output"]}
    path = folder / "model.onnx"
    torch.onnx.export(model, (batch[:1],), path, dynamo=False, opset_version=11, **names)
    write_reference(folder, answers, "yolox", FLOOR)
