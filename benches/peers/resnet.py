"""ResNet-18's structure, random weights for it, and its result in float64."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from protocol import Message
from reference import Convolution

Tensors = dict[str, np.ndarray]
STATISTICS = ("weight", "bias", "running_mean", "running_var")


@dataclass(frozen=True)
class Unit:
    """A convolution and the batch norm after it, by torchvision's names."""

    conv: str
    norm: str
    shape: tuple[int, int, int, int]
    stride: int

    def params(self) -> Message:
        pad = self.shape[3] // 2
        return {"stride": self.stride, "pad_height": pad, "pad_width": pad, "groups": 1}

    def folded(self, tensors: Tensors) -> tuple[np.ndarray, np.ndarray]:
        scale, shift, mean, variance = (tensors[f"{self.norm}.{name}"] for name in STATISTICS)
        factor = scale / np.sqrt(variance.astype(np.float64) + 1e-5)
        return tensors[f"{self.conv}.weight"] * factor[:, None, None, None], shift - mean * factor


STEM = Unit("conv1", "bn1", (64, 3, 7, 7), 2)


def blocks() -> Iterator[tuple[Unit, Unit, Unit | None]]:
    """Each block's two units, and that of its shortcut."""
    inputs = 64
    for index, outputs in enumerate([64, 64, 128, 128, 256, 256, 512, 512]):
        name, stride = f"layer{index // 2 + 1}.{index % 2}", outputs // inputs
        shortcut = (f"{name}.downsample.0", f"{name}.downsample.1", (outputs, inputs, 1, 1))
        yield (
            Unit(f"{name}.conv1", f"{name}.bn1", (outputs, inputs, 3, 3), stride),
            Unit(f"{name}.conv2", f"{name}.bn2", (outputs, outputs, 3, 3), 1),
            Unit(*shortcut, stride) if stride > 1 else None,
        )
        inputs = outputs


def random_tensors(random: np.random.Generator) -> Tensors:
    """An `input`, and weights that keep the activations near 1."""
    tensors = {
        "input": random.normal(size=(1, 3, 224, 224)),
        "fc.weight": random.normal(scale=512**-0.5, size=(1000, 512)),
        "fc.bias": random.normal(size=1000),
    }
    for unit in [STEM, *(unit for block in blocks() for unit in block if unit)]:
        scale = np.prod(unit.shape[1:]) ** -0.5
        tensors[f"{unit.conv}.weight"] = random.normal(scale=scale, size=unit.shape)
        for name, centre in zip(STATISTICS, (1, 0, 0, 1), strict=True):
            tensors[f"{unit.norm}.{name}"] = centre + random.uniform(-0.3, 0.3, unit.shape[0])
    return {name: array.astype(np.float32) for name, array in tensors.items()}


def logits(tensors: Tensors) -> np.ndarray:
    def apply(unit: Unit, image: np.ndarray) -> np.ndarray:
        weight, bias = unit.folded(tensors)
        convolution = Convolution(image.shape, unit.shape, unit.params())
        return convolution.forward(image, weight) + bias[:, None, None]

    # After a ReLU, padding with zeros changes no maximum.
    stem = np.pad(np.maximum(apply(STEM, tensors["input"]), 0), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(stem, (3, 3), axis=(2, 3))
    image = windows[:, :, ::2, ::2].max(axis=(4, 5))
    for first, second, downsample in blocks():
        shortcut = apply(downsample, image) if downsample else image
        image = np.maximum(apply(second, np.maximum(apply(first, image), 0)) + shortcut, 0)
    return image.mean(axis=(2, 3)) @ tensors["fc.weight"].T + tensors["fc.bias"]
