"""torchvision's detectors and a segmenter, seeded, and a trained classifier, all run by PyTorch."""

from functools import partial
from pathlib import Path

import timm
import torch
from exports import calibrate
from PIL import Image
from reference_files import (
    Case,
    best_five,
    clipped,
    detections,
    run_lengths,
    write_photos,
    write_reference,
)
from seeded_heads import shape_heads, soften, spread
from torchvision.models import ResNet18_Weights, detection, segmentation
from torchvision.models.detection import faster_rcnn, keypoint_rcnn, mask_rcnn
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign
from torchvision.transforms.functional import to_tensor

WIDTH, CLASSES = 32, 7
export = partial(torch.onnx.export, dynamo=False, opset_version=17, input_names=["image"])


def small_rcnn(masks: bool) -> torch.nn.Module:
    stages = [Conv2dNormActivation(width, WIDTH, stride=2) for width in (3, WIDTH, WIDTH, WIDTH)]
    trunk = torch.nn.Sequential(*stages)
    trunk.out_channels = WIDTH
    pool = partial(MultiScaleRoIAlign, ["0"], sampling_ratio=2)
    options = {
        "min_size": 256,
        "max_size": 400,
        "rpn_anchor_generator": detection.rpn.AnchorGenerator(((32, 64, 96),), ((0.5, 1, 2),)),
        "rpn_post_nms_top_n_test": 40,
        "box_roi_pool": pool(7),
        "box_head": faster_rcnn.TwoMLPHead(WIDTH * 49, 64),
        "box_predictor": faster_rcnn.FastRCNNPredictor(64, CLASSES),
        "box_detections_per_img": 30,
    }
    if masks:
        options["mask_roi_pool"] = pool(14)
        options["mask_head"] = mask_rcnn.MaskRCNNHeads(WIDTH, [WIDTH], 1)
        options["mask_predictor"] = mask_rcnn.MaskRCNNPredictor(WIDTH, WIDTH, CLASSES)
        return detection.MaskRCNN(trunk, **options)
    options["keypoint_roi_pool"] = pool(14)
    options["keypoint_head"] = keypoint_rcnn.KeypointRCNNHeads(WIDTH, [WIDTH])
    options["keypoint_predictor"] = keypoint_rcnn.KeypointRCNNPredictor(WIDTH, 17)
    return detection.KeypointRCNN(trunk, **options)


def write_rcnn(masks: bool, folder: Path) -> None:
    photos = write_photos(folder, (256, 256))
    images = [to_tensor(Image.open(photo)) for photo in photos]
    model = small_rcnn(masks)
    calibrate(model, lambda: model.backbone(model.transform(images)[0].tensors))
    heads = model.roi_heads
    last = heads.mask_predictor[-1] if masks else heads.keypoint_predictor.kps_score_lowres
    rules = {
        model.rpn.head.cls_logits: spread(0, 1),
        model.rpn.head.bbox_pred: spread(0, 0.1),
        heads.box_predictor.cls_score: spread(0, 1.2),
        heads.box_predictor.bbox_pred: spread(0, 0.5),
        last: spread(0, 2) if masks else spread(-1, 1),
    }
    shape_heads(rules, lambda: model(images))
    answers = {}
    for photo, image in zip(photos, images, strict=True):
        (found,) = model([image])
        if masks:
            more = {"mask": [run_lengths(mask[0] > 0.5) for mask in found["masks"]]}
        else:
            scores = found["keypoints_scores"].sigmoid()[..., None]
            more = {"keypoints": torch.cat([found["keypoints"][..., :2], scores], 2).tolist()}
        boxes = clipped(found["boxes"], photo)
        answers[photo] = detections(boxes, found["labels"].tolist(), found["scores"], **more)
    names = list(found)
    axes = {"image": {1: "height", 2: "width"}} | {name: {0: "count"} for name in names}
    export(model, ([images[0]],), folder / "model.onnx", output_names=names, dynamic_axes=axes)
    # The graph does its own resizing, so every photo reaches it as it is.
    write_reference(folder, answers, floor=0.4, resized=False)


def write_segmenter(folder: Path) -> None:
    size = (192, 256)
    photos = write_photos(folder, size)
    prepare = segmentation.LRASPP_MobileNet_V3_Large_Weights.DEFAULT.transforms(resize_size=None)
    stretched = [Image.open(photo).resize(size[::-1], Image.BILINEAR) for photo in photos]
    batch = torch.stack([prepare(photo) for photo in stretched])
    model = segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=CLASSES)
    soften(model)
    calibrate(model, lambda: model(batch))
    head = model.classifier
    rules = {head.low_classifier: spread(0, 1), head.high_classifier: spread(0, 2)}
    shape_heads(rules, lambda: model(batch))
    answers = {}
    for photo, logits in zip(photos, model(batch)["out"], strict=True):
        shape = Image.open(photo).size[::-1]
        logits = torch.nn.functional.interpolate(logits[None], shape, mode="bilinear")[0]
        scores, labels = logits.softmax(0).max(0)
        masks = {str(label): labels == label for label in labels.unique().tolist()}
        answers[photo] = [
            {"class": name, "score": float(scores[mask].mean()), "mask": run_lengths(mask)}
            for name, mask in masks.items()
        ]
    export(model, (batch[:1],), folder / "model.onnx", output_names=["out"])
    write_reference(folder, answers)


def write_classifier(folder: Path) -> None:
    """The model is downloaded from Hugging Face."""
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = ResNet18_Weights.DEFAULT.transforms()
    answers = {}
    for photo in write_photos(folder, (256, 256), trained=True):
        image = prepare(Image.open(photo))[None]
        answers[photo] = best_five(model(image)[0].softmax(0).numpy(), {}, photo)
    export(model, (image,), folder / "model.onnx", output_names=["logits"])
    write_reference(folder, answers)


def torchvision_cases() -> dict[str, Case]:
    return {
        "resnet18": write_classifier,
        "lraspp": write_segmenter,
        "mask_rcnn": partial(write_rcnn, True),
        "keypoint_rcnn": partial(write_rcnn, False),
    }
