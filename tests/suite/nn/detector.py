"""Makes detector.safetensors: PyTorch's training steps of the detector in detector.rs.

It also loads version-1.safetensors, a checkpoint of ours, into a PyTorch model and optimiser, and
records that model's output. It needs torch, torchvision and safetensors, and takes no arguments.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
import torchvision
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder, Matcher

HERE = Path(__file__).parent
SIZE = (32, 40)
STRIDE = 4
CLASSES = 3
STEPS = 2
BOXES = [[[3.0, 5.0, 17.0, 18.0], [15.0, 17.0, 38.0, 28.0]], [[11.0, 3.0, 30.0, 24.0]]]
LABELS = [[1, 2], [2]]

MakeOptimizer = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
OPTIMIZERS: dict[str, MakeOptimizer] = {
    "sgd": lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.9, weight_decay=0.01),
    # With the usual epsilon, a gradient that is zero but for rounding would take a full step.
    "adamw": lambda weights: torch.optim.AdamW(weights, 0.02, eps=1e-3, weight_decay=0.1),
}


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 4, 3, stride=2, padding=1, bias=False)
        self.bn1 = ops.FrozenBatchNorm2d(4)
        self.conv2 = nn.Conv2d(4, 6, 3, stride=2, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(6)
        self.objectness = nn.Conv2d(6, 4, 1)
        self.shifts = nn.Conv2d(6, 4 * 4, 1)
        self.fc = nn.Linear(6 * 2 * 2, 10)
        self.prelu = nn.PReLU(10)
        self.classes = nn.Linear(10, CLASSES)
        self.boxes = nn.Linear(10, CLASSES * 4)

    def losses(self, images: Tensor) -> Tensor:
        features = self.bn2(self.conv2(self.bn1(self.conv1(images)).relu())).relu()
        logits = self.objectness(features).permute(0, 2, 3, 1).flatten(1)
        shifts = self.shifts(features).permute(0, 2, 3, 1).reshape(len(images), -1, 4)
        grid = anchors()
        labels, deltas = targets([grid] * len(images), Matcher(0.6, 0.3, True), (1, 1, 1, 1))
        used, objects = labels >= 0, labels > 0
        first_stage = [
            functional.binary_cross_entropy_with_logits(
                logits.flatten()[used], objects[used].double()
            ),
            functional.smooth_l1_loss(shifts.flatten(0, 1)[objects], deltas[objects], beta=0.125),
        ]

        images_parts = zip(logits.detach(), shifts.detach(), BOXES, strict=True)
        rois = [torch.cat([propose(grid, *parts), torch.tensor(b)]) for *parts, b in images_parts]
        labels, deltas = targets(rois, Matcher(0.4, 0.4), (10, 10, 5, 5))
        pooled = ops.roi_align(features, rois, 2, 1 / STRIDE, sampling_ratio=2, aligned=True)
        hidden, objects = self.prelu(self.fc(pooled.flatten(1))), labels > 0
        own = self.boxes(hidden).reshape(-1, CLASSES, 4)[objects, labels[objects]]
        second_stage = [
            functional.cross_entropy(self.classes(hidden), labels),
            functional.smooth_l1_loss(own, deltas[objects]),
        ]
        return torch.stack(first_stage + second_stage)


def anchors() -> Tensor:
    halves = [(size / 2 / root, size / 2 * root) for size in (12, 20) for root in (1, 0.5)]
    ys, xs = (range(STRIDE // 2, side, STRIDE) for side in SIZE)
    return torch.tensor([[x - w, y - h, x + w, y + h] for y in ys for x in xs for w, h in halves])


def targets(
    candidates: list[Tensor], matcher: Matcher, weights: tuple[int, int, int, int]
) -> tuple[Tensor, Tensor]:
    """Each candidate's label, which is -1 if it is ignored, and its coded true box."""
    labels, deltas = [], []
    for own, boxes, classes in zip(candidates, BOXES, LABELS, strict=True):
        truth = torch.tensor(boxes)
        matches = matcher(ops.box_iou(truth, own))
        nearest = matches.clamp(min=0)
        labels.append(torch.where(matches >= 0, torch.tensor(classes)[nearest], matches + 1))
        deltas.append(BoxCoder(weights).encode_single(truth[nearest], own))
    return torch.cat(labels), torch.cat(deltas)


def propose(grid: Tensor, logits: Tensor, shifts: Tensor) -> Tensor:
    boxes = ops.clip_boxes_to_image(BoxCoder((1, 1, 1, 1)).decode_single(shifts, grid), SIZE)
    best = logits.topk(40).indices
    best = best[ops.remove_small_boxes(boxes[best], 1)]
    return boxes[best[ops.nms(boxes[best], logits[best], 0.7)[:12]]]


def state_of(model: nn.Module) -> dict[str, Tensor]:
    return {name: t.clone() for name, t in model.state_dict().items() if t.is_floating_point()}


def train(start: dict[str, Tensor], images: Tensor) -> dict[str, Tensor]:
    results = {}
    for method, make_optimizer in OPTIMIZERS.items():
        model = Detector()
        model.load_state_dict(start)
        optimizer = make_optimizer(model.parameters())
        for step in range(STEPS):
            optimizer.zero_grad()
            losses, prefix = model.losses(images), f"{method}.{step}"
            losses.sum().backward()
            for name, weight in model.named_parameters():
                results[f"{prefix}.gradient.{name}"] = weight.grad.clone()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            assert norm > 0.5, "the step must be clipped"
            optimizer.step()
            results |= {f"{prefix}.losses": losses.detach(), f"{prefix}.norm": norm}
            for name, value in state_of(model).items():
                results[f"{prefix}.change.{name}"] = value - start[name]
    return results


def read_our_checkpoint() -> dict[str, Tensor]:
    """Loads the model of `Run` in mod.rs as `Checkpoint`'s docs show, and its AdamW."""
    path = HERE / "version-1.safetensors"
    model = nn.ModuleDict(
        {"conv": nn.Conv2d(2, 3, 1, bias=False), "bn": nn.BatchNorm2d(3), "fc": nn.Linear(12, 2)}
    )
    tensors = load_file(path)
    model.load_state_dict({k: v for k, v in tensors.items() if not k.startswith("optimizer.")})
    model.eval()
    images = exact(torch.randn(3, 2, 2, 2))
    output = model.fc(model.bn(model.conv(images)).relu().flatten(1))

    with safe_open(path, "pt") as file:
        updates = json.loads(file.metadata()["inbounds.updates"])
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    for name, weight in model.named_parameters():
        state = {kind: tensors[f"optimizer.{name}.{kind}"] for kind in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {kind: value.double() for kind, value in state.items()}
        optimizer.state[weight]["step"] = torch.tensor(float(updates[name]))
    output.sum().backward()
    optimizer.step()
    results = {"images": images, "output": output, "next_weight": model.conv.weight}
    return {f"checkpoint.{name}": value.detach() for name, value in results.items()}


def exact(values: Tensor) -> Tensor:
    """The nearest values that an f32 holds."""
    return values.float().double()


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(1)
    start = state_of(Detector())
    for name, value in start.items():
        start[name] = exact(value + torch.rand_like(value) / 2 if "bn" in name else value)
    images = exact(torch.randn(len(BOXES), 3, *SIZE))
    results = train(start, images)

    # No ReLU, threshold or ranking may be so close that another device's rounding could flip it.
    for _ in range(5):
        nearby = train(start, images + 1e-5 * torch.randn_like(images))
        for name, value in results.items():
            assert (nearby[name] - value).abs().max() <= 1e-3 * value.abs().max(), name

    tensors = start | results | {"images": images} | read_our_checkpoint()
    save_file(
        {name: value.float().contiguous() for name, value in tensors.items()},
        HERE / "detector.safetensors",
        {"made by": f"torch {torch.__version__}, torchvision {torchvision.__version__}"},
    )


if __name__ == "__main__":
    main()
