"""Exports real architectures to ONNX. Most have seeded random weights."""

import importlib.util
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
import torchvision
from onnxruntime.transformers.float16 import convert_float_to_float16
from safetensors.torch import save_file
from torchvision.models import detection, segmentation

Size = tuple[int, int]


@dataclass(frozen=True)
class Export:
    """How to make one model, and the heights and widths of the photos to run it on."""

    write: Callable[[Path, torch.Tensor], None]
    sizes: list[Size]


def calibrate(model: torch.nn.Module, run: Callable[[], object]) -> None:
    """Gives batch norms a photo's statistics, so that a random network's signal does not fade."""
    model.eval()
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        # Smaller gains and positive offsets keep a deep random network from being chaotic.
        torch.nn.init.uniform_(norm.weight, 0.3, 0.7)
        torch.nn.init.uniform_(norm.bias, 0.1, 0.5)
        norm.train()
    with torch.no_grad():
        run()
    model.eval()


def with_flips(photo: torch.Tensor) -> torch.Tensor:
    return torch.stack([photo, photo.flip(1), photo.flip(2) ** 2, 1 - photo])


def write_dense(
    build: Callable[..., torch.nn.Module], dynamo: bool, path: Path, photo: torch.Tensor
) -> None:
    model = build()
    calibrate(model, lambda: model(with_flips(photo)))
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    names = {"input_names": ["image"], "output_names": ["out"]}
    options = {"verbose": False} if dynamo else {"dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(model, (photo[None],), path, dynamo=dynamo, **options, **names)
    if isinstance(model, torchvision.models.ResNet):
        # For PyTorch's side in benches/peers.
        save_file(model.state_dict(), path.with_name("state.safetensors"))


def write_detector(
    build: Callable[..., Any], outputs: list[str], opset: int, path: Path, photo: torch.Tensor
) -> None:
    model = build(weights=None, weights_backbone=None, min_size=256, max_size=400, num_classes=7)
    calibrate(model, lambda: model.backbone(model.transform([photo])[0].tensors))
    # The heads start near zero, where all scores would tie.
    heads = [model.rpn.head] if hasattr(model, "rpn") else [model.head.classification_head]
    for layer in (layer for head in heads for layer in head.modules()):
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, a=0.7)
    axes = {"image": {1: "height", 2: "width"}} | {name: {0: "count"} for name in outputs}
    names = {"input_names": ["image"], "output_names": outputs}
    torch.onnx.export(
        model, ([photo],), path, dynamo=False, dynamic_axes=axes, opset_version=opset, **names
    )


def write_yolo(name: str, options: dict[str, Any], path: Path, photo: torch.Tensor) -> None:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    from ultralytics import YOLO

    yolo = YOLO(f"{name}.yaml")
    calibrate(yolo.model, lambda: yolo.model(with_flips(photo)))
    for key, layer in yolo.model.model[-1].named_modules():
        # The class scores start so low that nothing would be detected.
        if "cv3" in key and isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            torch.nn.init.normal_(layer.weight, std=0.2)
            torch.nn.init.constant_(layer.bias, -4.0)
    # The exporter names its file after the model, in the current folder.
    previous = Path.cwd()
    os.chdir(path.parent)
    try:
        Path(yolo.export(format="onnx", imgsz=list(photo.shape[1:]), **options)).rename(path)
    finally:
        os.chdir(previous)


def write_dinov2(dynamo: bool, path: Path, photo: torch.Tensor) -> None:
    """The trained model, which is downloaded from Hugging Face."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    names = {"input_names": ["image"], "output_names": ["tokens", "pooled"]}
    options = {"verbose": False, "external_data": False} if dynamo else {"opset_version": 17}
    torch.onnx.export(model, (photo[None],), path, dynamo=dynamo, **options, **names)


class DetrOutputs(torch.nn.Module):
    """A model of the DETR family, which gives only its class logits and its boxes or masks."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.model(image)
        if "pred_boxes" in found:
            return found.logits, found.pred_boxes
        return found.class_queries_logits, found.masks_queries_logits


class PooledQueries(DetrOutputs):
    """Each class's best logit and mean box, since rounding decides the order of tied queries."""

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits, boxes = super().forward(image)
        return logits.amax(1), logits.transpose(1, 2).softmax(2) @ boxes


def write_detr(
    model: torch.nn.Module, dynamo: bool, dynamic: bool, path: Path, photo: torch.Tensor
) -> None:
    options: dict[str, Any] = {"input_names": ["image"], "output_names": ["logits", "regions"]}
    if dynamo:
        free = dict.fromkeys([2, 3], torch.export.Dim.DYNAMIC)
        options |= {"dynamic_shapes": [free if dynamic else None], "external_data": False}
    else:
        axes = {"image": {2: "height", 3: "width"}} if dynamic else None
        options |= {"dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(model.eval(), (photo[None],), path, dynamo=dynamo, verbose=False, **options)


def write_trained_detr(dynamo: bool, dynamic: bool, path: Path, photo: torch.Tensor) -> None:
    """The trained model, which is downloaded from Hugging Face."""
    from transformers import AutoModelForObjectDetection

    model = AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    write_detr(DetrOutputs(model), dynamo, dynamic, path, photo)


def write_rt_detr(path: Path, photo: torch.Tensor) -> None:
    """RT-DETR with a ResNet-18, at its full size."""
    import transformers

    widths = [64, 128, 256, 512]
    backbone = transformers.RTDetrResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=widths, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=widths[1:],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=80,
        freeze_backbone_batch_norms=False,
    )
    model = PooledQueries(transformers.RTDetrForObjectDetection(config))
    calibrate(model, lambda: model(with_flips(photo)))
    write_detr(model, False, False, path, photo)


def copy_text_detector(path: Path, _photo: torch.Tensor) -> None:
    package = importlib.util.find_spec("rapidocr")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("rapidocr is not installed")
    shutil.copyfile(next(Path(package.origin).parent.glob("models/*_det_*.onnx")), path)


def write_float16(export: Export, path: Path, photo: torch.Tensor) -> None:
    export.write(path, photo)
    onnx.save(convert_float_to_float16(onnx.load(path)), path)


def all_exports() -> dict[str, Export]:
    untrained = {"weights": None, "weights_backbone": None}
    dense = {
        "resnet50": torchvision.models.resnet50,
        "mobilenet_v3": torchvision.models.mobilenet_v3_large,
        "fcn": partial(segmentation.fcn_resnet50, **untrained),
        "deeplab_v3": partial(segmentation.deeplabv3_resnet50, **untrained),
    }
    exports = {"text_detector": Export(copy_text_detector, [(480, 640), (224, 352)])}
    for name, build in dense.items():
        size = (224, 224) if name in ("resnet50", "mobilenet_v3") else (96, 128)
        exports[name] = Export(partial(write_dense, build, False), [size, (75, 101)])
        exports[f"{name}_dynamo"] = Export(partial(write_dense, build, True), [size])
    exports["resnet50_f16"] = Export(partial(write_float16, exports["resnet50"]), [(224, 224)])
    exports["dinov2_small"] = Export(partial(write_dinov2, False), [(224, 224)])
    exports["dinov2_small_dynamo"] = Export(partial(write_dinov2, True), [(224, 224)])
    exports["rt_detr_r18"] = Export(write_rt_detr, [(640, 640)])
    for suffix, dynamo in (("", False), ("_dynamo", True)):
        fixed, dynamic = (partial(write_trained_detr, dynamo, free) for free in (False, True))
        exports[f"detr_resnet50{suffix}"] = Export(fixed, [(320, 416)])
        exports[f"detr_resnet50{suffix}_dynamic"] = Export(dynamic, [(320, 416), (277, 301)])

    few = {"rpn_post_nms_top_n_test": 100, "box_detections_per_img": 20}
    found = ["boxes", "labels", "scores"]
    detectors = {
        "faster_rcnn_fpn": (partial(detection.fasterrcnn_resnet50_fpn, **few), found, 11),
        "mask_rcnn_fpn": (partial(detection.maskrcnn_resnet50_fpn, **few), [*found, "masks"], 17),
        "retinanet": (
            partial(detection.retinanet_resnet50_fpn, score_thresh=0.01, detections_per_img=50),
            ["boxes", "scores", "labels"],
            17,
        ),
    }
    for name, recipe in detectors.items():
        exports[name] = Export(partial(write_detector, *recipe), [(200, 300), (181, 233)])

    for name in ("yolo11n", "yolo11n-obb", "yolo26n", "yolo26n-obb"):
        size = (640, 640) if name == "yolo11n" else (320, 320)
        exports[name] = Export(partial(write_yolo, name, {}), [size])
        exports[f"{name}_nms"] = Export(partial(write_yolo, name, {"nms": True}), [(320, 320)])
    for name in ("yolo26n", "yolo26n-obb"):
        # With nms=False the exporter takes the head that needs no NMS.
        exports[f"{name}_end2end"] = Export(partial(write_yolo, name, {"nms": False}), [(320, 320)])
    dynamic = partial(write_yolo, "yolo11n", {"dynamic": True})
    exports["yolo11n_dynamic"] = Export(dynamic, [(320, 320), (192, 288)])
    return exports
