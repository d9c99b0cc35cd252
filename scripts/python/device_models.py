"""Whole models on the PyTorch device, with no fallback, against the CPU.

    python scripts/python/device_models.py [--list] [--seed N] [--usual-weights] [--explain]
                                           [NAME or GROUP ...]

Each model starts from seeded random weights, takes a training step on both devices, and then
predicts. The gradients must match to 2 × 10⁻³ of their norm, and so must the predictions. Dropout
is off, since the devices draw different numbers.

A gradient jumps where rounding moves a ReLU's input across 0, or changes a pool's maximum or the
order of two boxes. With their usual initial weights, deep networks do that so often that the CPU's
own gradients in float32 and float64 differ by far more than the bound. So the batch norms get
biases of 2 to 3, which leave few values near 0, unless `--usual-weights` is given. Even so, an
occasional seed misses the bound.

`--explain`, and any miss, adds two measures: how far each device is from the CPU in float64, and
the difference when the CPU takes the device's side of every ReLU and max pool. Neither allows for a
detector that breaks a near tie between boxes in another way.

The groups are classifiers (22, of torchvision's families), torchvision (Faster, Mask and Keypoint
R-CNN, RetinaNet and DeepLabV3), transformers (DETR and RT-DETR), ultralytics (YOLO11n) and mmdet
(Faster R-CNN). Each needs its package, and nothing is downloaded.
"""

import argparse
import contextlib
import copy
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import inbounds.compat
import inbounds.torch
import torch
import torchvision
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.models import detection

BOUND = 2e-3
CLASSES = 5
# Two objects in the first photo and one in the second, as x1, y1, x2, y2 from 0 to 1.
BOXES = [[[0.1, 0.15, 0.55, 0.7], [0.45, 0.3, 0.9, 0.95]], [[0.2, 0.1, 0.8, 0.6]]]
LABELS = [[1, 3], [2]]
# The backward passes of functions with a kink, and the argument that chooses a side of it.
DECIDING = {
    **{f"{name}_backward": 1 for name in ("threshold", "hardtanh", "hardswish", "hardsigmoid")},
    "max_pool2d_with_indices_backward": 7,
}


@dataclass
class Case:
    """Both functions take the model and the batch. A prediction is a list of float tensors."""

    model: nn.Module
    batch: dict[str, Any]
    loss: Callable[[Any, Any], Tensor]
    predict: Callable[[Any, Any], list[Tensor]]


def by_place(boxes: Tensor, scores: Tensor, labels: Tensor, *others: Tensor) -> list[Tensor]:
    """Detections in an order that nearly equal scores do not change."""
    if not len(boxes):
        raise AssertionError("nothing was detected")
    order = (boxes.cpu().double() @ torch.tensor([1, 2**0.5, 3**0.5, 5**0.5]).double()).argsort()
    return [own.cpu()[order].float() for own in (boxes, scores, labels, *others)]


def classifier(name: str, side: int = 64, **options: Any) -> Case:
    def loss(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        logits = model(batch["photos"])
        heads = logits if isinstance(logits, tuple) else [logits]
        return torch.stack([cross_entropy(own, batch["labels"]) for own in heads]).sum()

    model = torchvision.models.get_model(name, num_classes=CLASSES, **options)
    count = 4 if side < 200 else 2
    batch = {"photos": torch.randn(count, 3, side, side), "labels": torch.arange(count)}
    return Case(model, batch, loss, lambda model, batch: [model(batch["photos"])])


def deeplab() -> Case:
    def loss(model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
        maps = model(batch["photos"]).values()
        terms = [cross_entropy(own, batch["labels"], ignore_index=255) for own in maps]
        return torch.stack(terms).sum()

    options = {"weights_backbone": None, "num_classes": CLASSES, "aux_loss": True}
    model = torchvision.models.get_model("deeplabv3_mobilenet_v3_large", **options)
    labels = torch.randint(CLASSES, (4, 3, 3)).repeat_interleave(23, 1).repeat_interleave(27, 2)
    labels[:, :4] = 255
    batch = {"photos": torch.randn(4, 3, 69, 81), "labels": labels}
    return Case(model, batch, loss, lambda model, batch: [model(batch["photos"])["out"]])


def detector(build: Callable[..., nn.Module], **options: Any) -> Case:
    def predict(model: nn.Module, batch: dict[str, Any]) -> list[Tensor]:
        names = "boxes", "scores", "labels", "masks", "keypoints_scores"
        photos = [[own[name] for name in names if name in own] for own in model(batch["photos"])]
        return [tensor for own in photos for tensor in by_place(*own)]

    model = build(weights_backbone=None, num_classes=CLASSES, min_size=64, max_size=96, **options)
    photos, targets = [torch.rand(3, 70, 93), torch.rand(3, 61, 80)], []
    for photo, corners, labels in zip(photos, BOXES, LABELS, strict=True):
        height, width = photo.shape[1:]
        boxes = torch.tensor(corners) * torch.tensor([width, height] * 2)
        places = boxes[:, None, :2] + torch.rand(len(boxes), 17, 2) * 20
        targets.append(
            {
                "boxes": boxes,
                "labels": torch.tensor(labels),
                "masks": (torch.rand(len(boxes), height, width) < 0.7).byte(),
                "keypoints": torch.cat([places, torch.ones(len(boxes), 17, 1)], 2),
            }
        )
    return Case(
        model,
        {"photos": photos, "targets": targets},
        lambda model, batch: torch.stack(
            [*model(batch["photos"], batch["targets"]).values()]
        ).sum(),
        predict,
    )


R_CNN = {
    **{f"rpn_pre_nms_top_n_{mode}": 40 for mode in ("train", "test")},
    **{f"rpn_post_nms_top_n_{mode}": 30 for mode in ("train", "test")},
    "box_batch_size_per_image": 16,
    "box_detections_per_img": 4,
    "box_score_thresh": 0.0,
}


def centres() -> list[Tensor]:
    return [torchvision.ops.box_convert(torch.tensor(own), "xyxy", "cxcywh") for own in BOXES]


def transformer(name: str) -> Case:
    import transformers

    def predict(model: nn.Module, batch: dict[str, Any]) -> list[Tensor]:
        found = model(batch["pixel_values"], batch["pixel_mask"])
        photos = zip(found.pred_boxes, found.logits, strict=True)
        return [own for boxes, logits in photos for own in by_place(boxes, logits, logits)[:2]]

    r18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    options: dict[str, Any] = {"num_labels": CLASSES, "num_queries": 20}
    model: nn.Module
    if name == "detr":
        trunk: Any = transformers.ResNetConfig(out_features=["stage4"])
        config: Any = transformers.DetrConfig(backbone_config=trunk, dropout=0.0, **options)
        model = transformers.DetrForObjectDetection(config)
    else:
        trunk = transformers.RTDetrResNetConfig(out_indices=[2, 3, 4], **r18)
        options |= {"encoder_in_channels": [128, 256, 512], "decoder_layers": 3}
        # The devices would draw different noise.
        options |= {"label_noise_ratio": 0.0, "box_noise_scale": 0.0, "num_denoising": 8}
        config = transformers.RTDetrConfig(backbone_config=trunk, **options)
        model = transformers.RTDetrForObjectDetection(config)
    mask = torch.ones(2, 96, 128, dtype=torch.long)
    mask[1, :, 90:] = 0
    labels = [
        {"class_labels": torch.tensor(own), "boxes": boxes}
        for own, boxes in zip(LABELS, centres(), strict=True)
    ]
    batch = {"pixel_values": torch.randn(2, 3, 96, 128), "pixel_mask": mask, "labels": labels}
    return Case(model, batch, lambda model, batch: model(**batch).loss, predict)


def yolo() -> Case:
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils.nms import non_max_suppression

    def predict(model: nn.Module, batch: dict[str, Tensor]) -> list[Tensor]:
        raw = model(batch["img"])[0]
        photos = non_max_suppression(raw.clone(), 0.0, max_det=5, max_time_img=1e3)
        return [raw, *[one for own in photos for one in by_place(own[:, :4], *own[:, 4:].T)]]

    model: Any = DetectionModel("yolo11n.yaml", nc=CLASSES, verbose=False)
    model.args = get_cfg()
    batch = {
        "img": torch.rand(2, 3, 96, 128),
        "batch_idx": torch.tensor([0.0, 0, 1]),
        "cls": torch.tensor([[1.0], [3], [2]]),
        "bboxes": torch.cat(centres()),
    }
    return Case(model, batch, lambda model, batch: model(batch)[0].sum(), predict)


def mmdetection() -> Case:
    inbounds.compat.install()
    import mmdet.models
    from mmdet.registry import MODELS
    from mmdet.testing import demo_mm_inputs
    from mmengine import Config, DefaultScope, MMLogger

    def run(mode: str, model: Any, batch: dict[str, Any]) -> Any:
        data = model.data_preprocessor(copy.deepcopy(samples), mode == "loss")
        return model(data["inputs"].to(batch["like"].dtype), data["data_samples"], mode)

    def predict(*both: Any) -> list[Tensor]:
        photos = [own.pred_instances for own in run("predict", *both)]
        return [one for own in photos for one in by_place(own.bboxes, own.scores, own.labels)]

    configs = Path(mmdet.models.__file__).parents[1] / ".mim/configs"
    config = Config.fromfile(configs / "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py")
    changes = {
        "backbone.init_cfg": None,
        "backbone.zero_init_residual": False,
        "roi_head.bbox_head.num_classes": CLASSES,
        "train_cfg.rcnn.sampler.num": 16,
        "train_cfg.rpn_proposal.nms_pre": 40,
        "test_cfg.rpn.nms_pre": 10,
        "test_cfg.rcnn.max_per_img": 4,
        "test_cfg.rcnn.score_thr": 0.0,
    }
    config.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(config.model)
    MMLogger.get_current_instance().setLevel("ERROR")
    model.init_weights()
    samples = demo_mm_inputs(2, [[3, 64, 96]] * 2, [2, 3], num_classes=CLASSES)
    return Case(
        model,
        {"like": torch.zeros(())},
        lambda model, batch: model.parse_losses(run("loss", model, batch))[0],
        predict,
    )


CLASSIFIERS: dict[str, dict[str, Any]] = {
    "alexnet": {"side": 95},
    "convnext_tiny": {},
    "densenet121": {},
    "efficientnet_b0": {},
    "efficientnet_v2_s": {},
    "googlenet": {"init_weights": False},
    "inception_v3": {"side": 299, "init_weights": False},
    "maxvit_t": {"side": 224},
    "mnasnet0_5": {},
    "mobilenet_v2": {},
    "mobilenet_v3_small": {},
    "regnet_x_400mf": {},
    "regnet_y_400mf": {},
    "resnet18": {},
    "resnext50_32x4d": {},
    "shufflenet_v2_x0_5": {},
    "squeezenet1_1": {},
    "swin_t": {},
    "swin_v2_t": {},
    "vgg11": {},
    "vit_b_32": {"side": 96, "image_size": 96},
    "wide_resnet50_2": {},
}
GROUPS: dict[str, dict[str, Callable[[], Case]]] = {
    "classifiers": {name: partial(classifier, name, **own) for name, own in CLASSIFIERS.items()},
    "torchvision": {
        "faster_rcnn": partial(detector, detection.fasterrcnn_resnet50_fpn, **R_CNN),
        "mask_rcnn": partial(detector, detection.maskrcnn_resnet50_fpn, **R_CNN),
        "keypoint_rcnn": partial(detector, detection.keypointrcnn_resnet50_fpn, **R_CNN),
        "retinanet": partial(
            detector, detection.retinanet_resnet50_fpn, score_thresh=0.0, detections_per_img=4
        ),
        "deeplabv3": deeplab,
    },
    "transformers": {name: partial(transformer, name) for name in ("detr", "rt_detr")},
    "ultralytics": {"yolo11n": yolo},
    "mmdet": {"mmdet_faster_rcnn": mmdetection},
}
MODELS = {name: build for group in GROUPS.values() for name, build in group.items()}


def prepare(case: Case, usual_weights: bool) -> None:
    """Takes out what is random on the device, and makes every layer count in the gradients."""

    def calibrate(norm: Any, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], [0, 2, 3])
        norm.running_mean.copy_(mean)
        norm.running_var.copy_(variance)

    hooks = []
    modules: Iterable[Any] = case.model.modules()
    for module in modules:
        if isinstance(module, nn.Dropout | torchvision.ops.StochasticDepth):
            module.p = 0.0
        elif hasattr(module, "running_var"):
            # A frozen norm too then has statistics that suit its input.
            hooks.append(module.register_forward_pre_hook(calibrate))
            if not usual_weights:
                nn.init.uniform_(module.bias, 2, 3)
                # RT-DETR's start near 0, which would make all of its queries' scores tie.
                nn.init.ones_(module.weight)
    for name, parameter in case.model.named_parameters():
        if name.endswith("layer_scale"):
            nn.init.constant_(parameter, 0.1)
        elif parameter.dim() > 1 and not parameter.any():
            nn.init.normal_(parameter, std=0.02)
    if hooks:
        with torch.no_grad():
            case.predict(case.model.eval(), case.batch)
    for hook in hooks:
        hook.remove()


class Kinks(TorchDispatchMode):
    """Notes what decides each slope of the device's backward pass, and gives that to the CPU's."""

    def __init__(self) -> None:
        super().__init__()
        self.noted: list[Tensor] = []

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (place := DECIDING.get(op.name().removeprefix("aten::"))) is not None:
            args = list(args)
            if args[place].is_cpu:
                args[place] = self.noted.pop(0)
            else:
                self.noted.append(args[place].cpu())
        return op(*args, **kwargs or {})


def moved(value: Any, device: str, dtype: torch.dtype) -> Any:
    if isinstance(value, Tensor):
        return value.to(device, dtype if value.is_floating_point() else None, copy=True)
    if isinstance(value, list):
        return [moved(own, device, dtype) for own in value]
    # torchvision takes keypoints in no other type.
    types = {"keypoints": torch.float32}
    return {name: moved(own, device, types.get(name, dtype)) for name, own in value.items()}


def train(
    case: Case, device: str, dtype: torch.dtype = torch.float32, kinks: Kinks | None = None
) -> tuple[dict[str, Tensor], Callable[[], list[Tensor]]]:
    """The gradients of one step, and what finishes that step and predicts."""
    model = copy.deepcopy(case.model).to(device).to(dtype).train()
    batch = moved(case.batch, device, dtype)
    torch.manual_seed(0)
    # For the tensors that a loss makes.
    torch.set_default_dtype(dtype)
    try:
        loss = case.loss(model, batch)
    finally:
        torch.set_default_dtype(torch.float32)
    with kinks or contextlib.nullcontext():
        loss.backward()

    @torch.no_grad()
    def predict() -> list[Tensor]:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4).step()
        model.zero_grad()
        return case.predict(model.eval(), batch)

    named = [(name, own.grad) for name, own in model.named_parameters() if own.grad is not None]
    return {name: own.to("cpu", copy=True) for name, own in named}, predict


def distance(found: Iterable[Tensor], expected: Iterable[Tensor]) -> float:
    """The norm of the difference, as a fraction of the norm of all that is expected."""
    gap = norm = 0.0
    for ours, theirs in zip(found, expected, strict=True):
        if ours.shape != theirs.shape:
            raise AssertionError(f"a result is {list(ours.shape)}, and not {list(theirs.shape)}")
        gap += float((ours.cpu() - theirs).double().norm()) ** 2
        norm += float(theirs.double().norm()) ** 2
    return (gap / norm) ** 0.5 if norm else gap and float("inf")


def described(found: dict[str, Tensor], expected: dict[str, Tensor]) -> str:
    """The distance of all gradients, and of a typical layer's, which large ones could hide."""
    layers = [distance([found[name]], [own]) for name, own in expected.items() if own.dim() > 1]
    return f"{distance(found.values(), expected.values()):.1e} (median layer {median(layers):.1e})"


def explanation(case: Case, expected: dict[str, Tensor]) -> str:
    kinks = Kinks()
    found, led = (train(case, device, kinks=kinks)[0] for device in ("inbounds", "cpu"))
    exact = train(case, "cpu", torch.float64)[0].values()
    cpu, device = (distance(own.values(), exact) for own in (expected, found))
    return f"from float64: CPU {cpu:.1e}, device {device:.1e}  same kinks: {described(found, led)}"


def check(name: str, options: argparse.Namespace) -> bool:
    start = time.monotonic()
    torch.manual_seed(options.seed)
    case = MODELS[name]()
    prepare(case, options.usual_weights)
    (expected, oracle), (found, predict) = train(case, "cpu"), train(case, "inbounds")
    if list(found) != list(expected):
        raise AssertionError(f"only one device has gradients for {set(found) ^ set(expected)}")
    gaps = [distance([a], [b]) for a, b in zip(predict(), oracle(), strict=True)]
    del predict, oracle
    passes = all(gap <= BOUND for gap in [distance(found.values(), expected.values()), *gaps])
    print(
        f"{name:20} gradients {described(found, expected)}  predictions {max(gaps):.1e}",
        f"{time.monotonic() - start:4.0f} s  {'ok' if passes else 'MISSED'}",
        flush=True,
    )
    if options.explain or not passes:
        print(f"{'':20} {explanation(case, expected)}", flush=True)
    return passes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="models or groups; all by default")
    parser.add_argument("--list", action="store_true", help="only print the models' names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--explain", action="store_true", help="add the two measures")
    parser.add_argument("--usual-weights", action="store_true", help="keep the norms' own biases")
    options = parser.parse_args()
    names = [name for own in options.names or GROUPS for name in GROUPS.get(own, [own])]
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"there is no model {unknown[0]}; see --list")
    if options.list:
        print("\n".join(names))
        return 0
    os.environ["INBOUNDS_TORCH_FALLBACK"] = "error"
    inbounds.torch.register()
    failures = []
    for name in names:
        try:
            failures += [] if check(name, options) else [name]
        except Exception:
            traceback.print_exc()
            print(f"{name:20} FAILED", flush=True)
            failures.append(name)
    print(f"{len(names) - len(failures)} of {len(names)} models pass", *failures, sep="\n  not ")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
