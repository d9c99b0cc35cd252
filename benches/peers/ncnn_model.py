"""Writes networks in ncnn's format, with batch norms folded and ReLUs fused beforehand."""

from pathlib import Path

import numpy as np
import resnet
from protocol import Message


class Model:
    """Layers from the blob `input` to the blob `output`. Numbers are ncnn's parameter ids."""

    def __init__(self) -> None:
        self.lines = ["Input input 0 1 input"]
        self.blobs = 1
        self.weights = bytearray()

    def layer(
        self, kind: str, inputs: list[str], params: dict[int, int], outputs: int = 1
    ) -> list[str]:
        names = [f"blob{self.blobs + index}" for index in range(outputs)]
        self.blobs += outputs
        words = [kind, f"layer{len(self.lines)}", str(len(inputs)), str(outputs), *inputs, *names]
        self.lines.append(" ".join([*words, *(f"{k}={v}" for k, v in params.items())]))
        return names

    def store(self, weight: np.ndarray, bias: np.ndarray) -> None:
        # Four zero bytes mark plain f32.
        self.weights += bytes(4) + weight.astype("<f4").tobytes() + bias.astype("<f4").tobytes()

    def conv(
        self,
        blob: str,
        weight: np.ndarray,
        bias: np.ndarray,
        params: Message,
        *,
        transposed: bool = False,
        relu: bool = False,
    ) -> str:
        groups, (height, width) = params["groups"], weight.shape[2:]
        if transposed:
            weight = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
        self.store(weight, bias)
        kind = ("Deconvolution" if transposed else "Convolution") + "DepthWise" * (groups > 1)
        shape = {0: bias.size, 1: width, 11: height, 5: 1, 6: weight.size, 7: groups}
        window = {3: params["stride"], 4: params["pad_width"], 14: params["pad_height"]}
        return self.layer(kind, [blob], shape | window | {9: int(relu)})[0]

    def write(self, inputs: str) -> None:
        """Writes beside the task's `inputs`. The last layer's blob becomes `output`."""
        lines = [*self.lines[:-1], self.lines[-1].replace(f"blob{self.blobs - 1}", "output")]
        param, weights = paths(inputs)
        param.write_text("\n".join(["7767517", f"{len(lines)} {self.blobs}", *lines, ""]))
        weights.write_bytes(self.weights)


def paths(inputs: str) -> tuple[Path, Path]:
    return Path(inputs).with_suffix(".param"), Path(inputs).with_suffix(".bin")


def resnet18(tensors: dict[str, np.ndarray]) -> Model:
    model = Model()

    def conv(blob: str, unit: resnet.Unit, *, relu: bool) -> str:
        return model.conv(blob, *unit.folded(tensors), unit.params(), relu=relu)

    blob = conv("input", resnet.STEM, relu=True)
    [blob] = model.layer("Pooling", [blob], {0: 0, 1: 3, 2: 2, 3: 1, 5: 1})
    for first, second, downsample in resnet.blocks():
        main, shortcut = model.layer("Split", [blob], {}, outputs=2)
        main = conv(conv(main, first, relu=True), second, relu=False)
        if downsample:
            shortcut = conv(shortcut, downsample, relu=False)
        [blob] = model.layer("ReLU", model.layer("BinaryOp", [main, shortcut], {0: 0}), {})
    means = model.layer("Pooling", [blob], {0: 1, 4: 1})
    weight, bias = tensors["fc.weight"], tensors["fc.bias"]
    model.store(weight, bias)
    model.layer("InnerProduct", means, {0: bias.size, 1: 1, 2: weight.size})
    return model
