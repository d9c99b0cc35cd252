"""The ratios between the sides, and their targets on lavapipe with Mesa 26.

The aims on a card are in benches/speed/cuda/mod.rs.
"""

from dataclasses import dataclass
from statistics import geometric_mean

from models import EXPORTS, FASTER_RCNN, RT_DETR
from protocol import (
    BOTH_PASSES,
    DEVICE,
    FORWARD,
    INPUT_GRADIENT,
    OURS,
    ROUND_TRIP,
    WEIGHT_GRADIENT,
    WITHOUT_WINOGRAD,
)
from results import COLD, CRF, LAYERS, ONNX, RESNET, ROI, SAMPLING, TRAINING, WARM, Results

FORWARD_PEERS = ("ncnn", "onnxruntime")
GRADIENTS = {INPUT_GRADIENT: "Input gradient", WEIGHT_GRADIENT: "Weight gradient"}

# By case. None where a side is missing or was wrong.
Ratios = dict[str, float | None]


def quotient(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def speedups(results: Results, group: str, direction: str, *peers: str, ours: str = OURS) -> Ratios:
    """The best peer's time over ours."""
    return {
        case: quotient(
            results.seconds(case, direction, *peers), results.seconds(case, direction, ours)
        )
        for case in results.cases(group)
    }


def costs(results: Results, group: str, direction: str) -> Ratios:
    """Our time in `direction` over our forward time."""
    forward = WITHOUT_WINOGRAD if group == LAYERS else FORWARD
    return {
        case: quotient(results.seconds(case, direction, OURS), results.seconds(case, forward, OURS))
        for case in results.cases(group)
    }


def over_plain(results: Results) -> Ratios:
    """A deformable convolution's time over that of the plain one, without Winograd."""
    return {
        case: quotient(
            results.seconds(case, FORWARD, OURS), results.seconds(case, WITHOUT_WINOGRAD, OURS)
        )
        for case in results.cases(SAMPLING)
    }


def over_rust(results: Results) -> Ratios:
    """A training step's time on PyTorch's device over its time in Rust."""
    return speedups(results, TRAINING, ROUND_TRIP, DEVICE)


def known(ratios: Ratios) -> dict[str, float]:
    return {case: ratio for case, ratio in ratios.items() if ratio is not None}


def mean(ratios: Ratios) -> float | None:
    return geometric_mean(known(ratios).values()) if known(ratios) else None


@dataclass
class Target:
    work: str
    ratios: Ratios
    bound: float
    at_most: bool = False
    on_average: bool = False
    """Whether the bound is for the geometric mean, and not for each case."""
    peers: tuple[str, ...] = ()

    def holds(self, ratio: float) -> bool:
        return ratio <= self.bound if self.at_most else ratio >= self.bound

    def judged(self) -> tuple[str, float] | None:
        """The figure that decides, and its name."""
        if (average := mean(self.ratios)) is None:
            return None
        if self.on_average:
            return "geometric mean", average
        return (max if self.at_most else min)(known(self.ratios).items(), key=lambda pair: pair[1])


def targets(results: Results) -> list[Target]:
    forward = speedups(results, LAYERS, ROUND_TRIP, *FORWARD_PEERS)
    work = "Forward: speed over the better of ncnn and onnxruntime"
    found = [
        Target(f"{work}, geometric mean", forward, 3.5, on_average=True, peers=FORWARD_PEERS),
        Target(f"{work}, every layer", forward, 1, peers=FORWARD_PEERS),
    ]
    # fcn-fc6 is an unpadded 7×7 on a small map. Its input gradient has 2.2 times the positions of
    # its forward pass, and multiplies the zeros around the edge.
    for direction, name in GRADIENTS.items():
        for work, ratios, bound, at_most in [
            ("speed over tinygrad", speedups(results, LAYERS, direction, "tinygrad"), 2, False),
            ("time over forward without Winograd", costs(results, LAYERS, direction), 1.5, True),
        ]:
            found += [
                Target(f"{name}: {work}, geometric mean", ratios, bound, at_most, on_average=True),
                Target(f"{name}: {work}, every layer", ratios, bound, at_most),
            ]
    network = speedups(results, RESNET, ROUND_TRIP, "ncnn")
    found.append(Target("ResNet-18: speed over ncnn", {"": network.get("resnet18")}, 2))
    found += [
        Target(f"ResNet-18, {state}: speed over ncnn", {"": network.get(state)}, 1)
        for state in (COLD, WARM)
    ]
    roi = costs(results, ROI, INPUT_GRADIENT)
    found.append(Target("ROI backward: time over forward", roi, 3, at_most=True))
    roi = speedups(results, ROI, BOTH_PASSES, "torch")
    found.append(Target("ROI forward and backward: speed over torchvision", roi, 2))
    work = "Deformable convolution: time over the plain one without Winograd"
    found.append(Target(work, {"": over_plain(results).get("deform_conv2d")}, 2, at_most=True))
    # That leaves 4× for the backward pass.
    both = costs(results, SAMPLING, BOTH_PASSES)
    found.append(Target("Sampling forward and backward: time over forward", both, 5, at_most=True))
    speeds = speedups(results, CRF, ROUND_TRIP, "pydensecrf")
    crf = {case: quotient(1, speed) for case, speed in speeds.items()}
    found.append(Target("Dense CRF: time over pydensecrf", crf, 3, at_most=True))
    found.append(Target("Dense CRF: time over pydensecrf, as an aim", crf, 1, at_most=True))
    speeds = speedups(results, TRAINING, ROUND_TRIP, "torchvulkan", ours=DEVICE)
    found.append(Target("PyTorch's training step: speed over torchvulkan", speeds, 2))
    work = "PyTorch's training step: time over Rust's"
    found.append(Target(work, over_rust(results), 1.3, at_most=True))
    speeds = speedups(results, ONNX, ROUND_TRIP, "onnxruntime")
    models = {name: speeds.get(name) for name in [FASTER_RCNN, *EXPORTS]}
    found.append(Target("ONNX models: speed over onnxruntime, every model", models, 2))
    return found + [
        Target(f"{title}: speed over onnxruntime, as an aim", {"": speeds.get(name)}, 5)
        for title, name in [("DINOv2", "dinov2_small"), ("RT-DETR", RT_DETR)]
    ]
