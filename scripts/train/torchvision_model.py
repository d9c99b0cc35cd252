"""Takes a Faster R-CNN of `inbounds train` into torchvision, and from there to ONNX.

    pip install torch torchvision safetensors onnx
    python scripts/train/torchvision_model.py run/best.safetensors model.onnx

Import `load` to use the model in PyTorch. It gives the detections that `inbounds predict` does.

It takes any of the three trunks. Over resnet50, `fasterrcnn_resnet50_fpn(weights_backbone=None,
num_classes=1 + classes)` also loads best.safetensors as it is. After `--size N`, give it
`min_size=N, max_size=N`. Of checkpoint.safetensors, leave out the names that start with
`optimizer.`. Its state dict, saved as safetensors, goes back into predict, eval and --start-from.
"""

import argparse
import json
from pathlib import Path

import torch
import torchvision
from safetensors import safe_open
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d


def load(path: Path) -> tuple[detection.FasterRCNN, list[str]]:
    """The model, ready to predict, and the names of its classes from label 1."""
    with safe_open(path, "pt") as file:
        description = json.loads((file.metadata() or {}).get("model", "{}"))
        names = [name for name in file.keys() if not name.startswith("optimizer.")]  # noqa: SIM118
        weights = {name: file.get_tensor(name) for name in names}
    kind = [description.get(key) for key in ("architecture", "form", "pooling")]
    if kind != ["faster-rcnn", "pyramid", "align"]:
        raise ValueError(f"{path} holds no Faster R-CNN over a feature pyramid, with ROI align")
    # A model that sees tiles does not resize them.
    framing = description["framing"].get("scaled") or description["framing"]["tiles"]
    sizes = {
        "min_size": framing.get("shortest_side") or framing["side"],
        "max_size": framing.get("longest_side") or framing["side"],
    }
    labels = len(description["classes"]) + 1
    if description["trunk"] == "resnet50":
        model = detection.fasterrcnn_resnet50_fpn(
            weights_backbone=None, num_classes=labels, **sizes
        )
    else:
        trunk = torchvision.models.get_model(description["trunk"], norm_layer=FrozenBatchNorm2d)
        stages = {f"layer{index + 1}": str(index) for index in range(4)}
        anchors = [[grid[key] for grid in description["anchors"]] for key in ("sizes", "ratios")]
        model = detection.FasterRCNN(
            BackboneWithFPN(trunk, stages, [64, 128, 256, 512], 64),
            rpn_anchor_generator=AnchorGenerator(*anchors),
            rpn_pre_nms_top_n_test=500,
            rpn_post_nms_top_n_test=300,
            box_head=TwoMLPHead(64 * 7 * 7, 256),
            box_predictor=FastRCNNPredictor(256, labels),
            box_detections_per_img=300,
            **sizes,
        )
    model.load_state_dict(weights)
    return model.eval(), description["classes"]


def export(model: detection.FasterRCNN, classes: list[str], path: Path) -> None:
    """The ONNX model takes one RGB image [3, H, W] of any size, from 0 to 1."""
    import onnx

    outputs = ["boxes", "labels", "scores"]
    torch.onnx.export(
        model,
        ([torch.rand(3, 300, 400)],),
        str(path),
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={"image": {1: "height", 2: "width"}}
        | {name: {0: "found"} for name in outputs},
        opset_version=17,
        dynamo=False,
    )
    exported = onnx.load(path)
    onnx.helper.set_model_props(exported, {"names": repr(dict(enumerate(classes, 1)))})
    onnx.save(exported, path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports a trained Faster R-CNN to ONNX.")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("onnx", type=Path)
    arguments = parser.parse_args()
    try:
        model, classes = load(arguments.checkpoint)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    export(model, classes, arguments.onnx)


if __name__ == "__main__":
    main()
