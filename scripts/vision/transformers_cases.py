"""The DETR family, through transformers' own image processors and post-processing."""

from functools import partial
from pathlib import Path

import torch
import transformers
from exports import DetrOutputs, calibrate, write_detr
from make_detrs import build
from PIL import Image
from reference_files import Case, clipped, detections, write_photos, write_reference
from seeded_heads import peaks, shape_heads, soften, spread
from transformers import BaseImageProcessor

FLOOR = 0.3
TRAINED = "facebook/detr-resnet-50"
# The model's type, its form, its processor, and the side of its input.
SEEDED = {
    "rt_detr": ("rt-detr", "RTDetrImageProcessor", 192),
    "deformable_detr": ("deformable-detr", "DeformableDetrImageProcessor", 192),
    "rf_detr": ("rf-detr", "RfDetrImageProcessor", 128),
}


def prepared(processor: BaseImageProcessor, photo: Path) -> torch.Tensor:
    return processor(Image.open(photo), return_tensors="pt").pixel_values


def write_answers(
    folder: Path,
    model: torch.nn.Module,
    processor: BaseImageProcessor,
    photos: list[Path],
    form: str,
) -> None:
    answers = {}
    for photo in photos:
        with torch.no_grad():
            outputs = model(prepared(processor, photo))
        sizes = [Image.open(photo).size[::-1]]
        (found,) = processor.post_process_object_detection(outputs, FLOOR, sizes)
        boxes = clipped(found["boxes"], photo)
        answers[photo] = detections(boxes, found["labels"].tolist(), found["scores"])
    write_reference(folder, answers, form, FLOOR)


def write_trained(folder: Path) -> None:
    """The model is downloaded from Hugging Face."""
    processor = transformers.AutoImageProcessor.from_pretrained(TRAINED)
    model = transformers.AutoModelForObjectDetection.from_pretrained(TRAINED).eval()
    photos = write_photos(folder, (800, 800), trained=True)
    # Its weights never change, and the export is slow.
    if not (path := folder / "model.onnx").exists():
        write_detr(DetrOutputs(model), False, True, path, torch.rand(3, 320, 416))
    write_answers(folder, model, processor, photos, "detr")


def write_seeded(name: str, folder: Path) -> None:
    form, maker, side = SEEDED[name]
    processor = getattr(transformers, maker)(size={"height": side, "width": side})
    photos = write_photos(folder, (side, side))
    batch = torch.cat([prepared(processor, photo) for photo in photos])
    model = build(name, batch[0])
    if name == "rf_detr":
        # It deals its queries out by rank, so two near ties would swap their objects.
        for layer in model.modules():
            if isinstance(layer, torch.nn.Embedding):
                layer.weight.copy_(layer.weight[0].clone())
    else:
        soften(model)
    calibrate(model, lambda: model(batch))
    layers = dict(model.named_modules(remove_duplicate=False))
    linear = {key: one for key, one in layers.items() if isinstance(one, torch.nn.Linear)}
    rules = {one: peaks(8) for key, one in linear.items() if "class_embed" in key}
    for key, one in linear.items():
        if "bbox_embed" in key and one.out_features == 4:
            rules[one] = spread(0, 0.3)
    shape_heads(rules, lambda: model(batch))
    # The older exporter has no antialiased resize, which RF-DETR needs.
    write_detr(model, name == "rf_detr", False, folder / "model.onnx", batch[0])
    write_answers(folder, model.model, processor, photos, form)


def transformers_cases() -> dict[str, Case]:
    cases: dict[str, Case] = {"detr_resnet50": write_trained}
    return cases | {name: partial(write_seeded, name) for name in SEEDED}
