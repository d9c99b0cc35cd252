"""Fine-tunes torchvision's Faster R-CNN on BCCD, and prints its mAP@0.5 on the test photos.

    python scripts/python/bccd.py BCCD model.safetensors --device inbounds    # or cpu

BCCD is the folder of that name in https://github.com/Shenggan/BCCD_Dataset, and the weights are
those of https://huggingface.co/timm/resnet18.a1_in1k. cosmicad and akshaylamba labelled the photos.

Small heads train on a frozen ResNet-18, one photo a step, by default for five passes over the
training split: 1,025 steps. The score is Pascal VOC's all-point average precision. Run it once on
each device to compare them. Only two lines in `main` mention inbounds.
"""

import argparse
import time
from pathlib import Path
from xml.etree import ElementTree

import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d, MultiScaleRoIAlign, box_iou
from torchvision.transforms.functional import to_tensor

CLASSES = ["RBC", "WBC", "Platelets"]
WARM_UP = 50

Objects = dict[str, Tensor]


class Photos(torch.utils.data.Dataset[tuple[Tensor, Objects]]):
    def __init__(self, root: Path, split: str, limit: int | None) -> None:
        self.root = root
        self.names = (root / "ImageSets/Main" / f"{split}.txt").read_text().split()[:limit]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Tensor, Objects]:
        name = self.names[index]
        objects = ElementTree.parse(self.root / "Annotations" / f"{name}.xml").findall("object")
        edges = ["xmin", "ymin", "xmax", "ymax"]
        corners = [[float(one.findtext(f"bndbox/{edge}", "")) for edge in edges] for one in objects]
        boxes = torch.tensor(corners).reshape(-1, 4)
        labels = torch.tensor([CLASSES.index(one.findtext("name", "")) + 1 for one in objects])
        has_area = (boxes[:, 2:] > boxes[:, :2]).all(1)
        with Image.open(self.root / "JPEGImages" / f"{name}.jpg") as photo:
            image = to_tensor(photo.convert("RGB"))
        return image, {"boxes": boxes[has_area], "labels": labels[has_area]}


def detector(weights: Path) -> FasterRCNN:
    """Small heads on a frozen ResNet-18, up to its stride of 16."""
    resnet = torchvision.models.resnet18(norm_layer=FrozenBatchNorm2d)
    resnet.load_state_dict(load_file(weights))
    resnet.requires_grad_(False)
    neck = nn.Sequential(nn.Conv2d(256, 64, 3, padding=1), nn.ReLU())
    backbone = nn.Sequential(*list(resnet.children())[:7], neck)
    backbone.out_channels = 64
    return FasterRCNN(
        backbone,
        min_size=480,
        max_size=640,
        rpn_anchor_generator=AnchorGenerator(((40, 100, 200),), ((1.0,),)),
        rpn_post_nms_top_n_test=300,
        box_roi_pool=MultiScaleRoIAlign(["0"], 7, 2),
        box_head=TwoMLPHead(64 * 7 * 7, 256),
        box_predictor=FastRCNNPredictor(256, len(CLASSES) + 1),
        box_batch_size_per_image=128,
    )


def train(model: FasterRCNN, photos: Photos, epochs: int, device: str) -> None:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(trained, 0.01, momentum=0.9, weight_decay=1e-4)
    # A generator of its own, so that the order does not follow the number of boxes sampled.
    order = torch.Generator().manual_seed(torch.initial_seed())
    loader = torch.utils.data.DataLoader(photos, None, shuffle=True, generator=order)
    model.train()
    for epoch in range(epochs):
        start, total = time.perf_counter(), 0.0
        for step, (image, objects) in enumerate(loader, epoch * len(photos) + 1):
            rate = 0.001 if 0 < epoch == epochs - 1 else 0.01
            optimizer.param_groups[0]["lr"] = rate * min(step / WARM_UP, 1)
            targets = {key: value.to(device) for key, value in objects.items()}
            loss = torch.stack([*model([image.to(device)], [targets]).values()]).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        seconds = (time.perf_counter() - start) / len(photos)
        print(
            f"pass {epoch + 1}: loss {total / len(photos):.4f}, {seconds:.3f} s a step", flush=True
        )


def average_precision(pairs: list[tuple[Objects, Objects]], label: int) -> float:
    """Pascal VOC's all-point score at an IoU of 0.5, from each photo's detections and truth."""
    ranked, wanted = [], 0
    for found, truth in pairs:
        boxes, own = truth["boxes"][truth["labels"] == label], found["labels"] == label
        wanted += len(boxes)
        taken = set()
        # A model gives its detections best first.
        for score, ious in zip(
            found["scores"][own], box_iou(found["boxes"][own], boxes), strict=True
        ):
            hit = len(ious) > 0 and ious.max() >= 0.5 and int(ious.argmax()) not in taken
            taken |= {int(ious.argmax())} if hit else set()
            ranked.append((-float(score), bool(hit)))
    hits = torch.tensor([hit for _, hit in sorted(ranked)], dtype=torch.bool)
    precision = hits.cumsum(0) / torch.arange(1, len(hits) + 1)
    return float(precision.flip(0).cummax(0).values.flip(0)[hits].sum()) / max(wanted, 1)


@torch.no_grad()
def evaluate(model: FasterRCNN, photos: Photos, device: str) -> None:
    model.eval()
    pairs = []
    for image, truth in torch.utils.data.DataLoader(photos, None):
        [found] = model([image.to(device)])
        pairs.append(({key: value.cpu() for key, value in found.items()}, truth))
    scores = {name: average_precision(pairs, label) for label, name in enumerate(CLASSES, 1)}
    each = ", ".join(f"{name} {score:.3f}" for name, score in scores.items())
    print(f"mAP@0.5 on {device}: {sum(scores.values()) / len(scores):.3f} ({each})")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes a Faster R-CNN on BCCD.")
    parser.add_argument("data", type=Path, help="the folder with Annotations and JPEGImages")
    parser.add_argument("weights", type=Path, help="a ResNet-18, as safetensors")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--photos", type=int, help="only so many of each split, for a trial")
    options = parser.parse_args()

    if options.device.startswith("inbounds"):
        import inbounds.torch

        inbounds.torch.register()

    torch.manual_seed(options.seed)
    model = detector(options.weights).to(options.device)
    train(model, Photos(options.data, "train", options.photos), options.epochs, options.device)
    evaluate(model, Photos(options.data, "test", options.photos), options.device)


if __name__ == "__main__":
    main()
