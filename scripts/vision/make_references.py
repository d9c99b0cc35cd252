"""Makes ONNX models and photos, with what each model's own library finds there, to compare with.

The cases are seeded exports of every task of ultralytics; transformers' trained
facebook/detr-resnet-50, and its RT-DETR, RF-DETR and Deformable DETR, shrunk; torchvision's Mask
R-CNN, Keypoint R-CNN and LR-ASPP; a trained ResNet-18; and YOLOX. There is none for YOLOv5, YOLOv6,
D-FINE or a matte.

Each case goes to FOLDER/NAME/ as model.onnx, PNG photos and reference.json.
The ultralytics files are under the AGPL, so keep FOLDER out of version control.
"""

import argparse
import os
import sys
import warnings
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "onnx"))
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
# The dynamo exporter cannot translate these checks of sizes.
os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"

import torch
from torchvision_cases import torchvision_cases
from transformers_cases import transformers_cases
from ultralytics_cases import ultralytics_cases
from yolox_case import write_yolox


def main() -> None:
    cases = torchvision_cases() | ultralytics_cases() | transformers_cases()
    cases["yolox"] = write_yolox
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(cases)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in cases]:
        parser.error(f"unknown cases: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    for name in arguments.names or cases:
        folder = arguments.folder.resolve() / name
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        with torch.no_grad():
            cases[name](folder)


if __name__ == "__main__":
    main()
