"""The ONNX models that are compared, in folders as scripts/onnx/make_models.py writes them.

The text detector runs at 640×480, YOLO11n at 640×640 without NMS, ResNet-50 and DINOv2-small at
224×224, RT-DETR over ResNet-18 at 640×640, and the Faster R-CNN at its photo's size.
"""

# run.py imports this before it checks Python's version.
from __future__ import annotations

from pathlib import Path

FASTER_RCNN, RT_DETR = "faster_rcnn", "rt_detr_r18"
EXPORTS = ["text_detector", "yolo11n", "resnet50", "dinov2_small", RT_DETR]
# Those in which onnxruntime may run nodes on the CPU, where its WebGPU provider lacks them.
NEED_CPU = [FASTER_RCNN, RT_DETR]
MODEL, INPUTS, OUTPUTS = "model.onnx", "case-0.inputs.safetensors", "case-0.outputs.safetensors"
# The weights of torchvision's module, which only ResNet-50 has.
STATE = "state.safetensors"


def folders(exports: Path | None, faster_rcnn: Path | None, names: list[str]) -> dict[str, Path]:
    """Each model's folder, by name. Raises `FileNotFoundError` if a file is missing."""
    found = {FASTER_RCNN: faster_rcnn} if faster_rcnn else {}
    found |= {name: exports / name for name in names} if exports else {}
    for path in (folder / name for folder in found.values() for name in (MODEL, INPUTS, OUTPUTS)):
        if not path.is_file():
            raise FileNotFoundError(f"there is no {path}; scripts/onnx/make_models.py writes it")
    return {name: folder.resolve() for name, folder in found.items()}
