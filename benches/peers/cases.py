"""What is measured: each case's inputs, its right results, and the sides that enter.

Everything is in f32, with the peers' f16, bf16 and TF32 switched off. Weights stay on the device.
protocol.py says what a run includes in each direction. Unless a function says otherwise, the
reference is the operator's definition in float64, and the tolerance is 1e-4.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import crf_reference
import models
import ncnn_model
import numpy as np
import reference
import resnet
import sampling_inputs
import sampling_reference
from install import ROOT
from layers import Layer
from PIL import Image
from protocol import (
    BOTH_PASSES,
    DEVICE,
    FORWARD,
    INPUT_GRADIENT,
    OURS,
    ROUND_TRIP,
    TRAINING_STEP,
    WEIGHT_GRADIENT,
    WITHOUT_WINOGRAD,
    Message,
    Task,
)
from safetensors.numpy import load_file, save_file

SEED = 1
# Each one's definition, its map, and the pixels in a cell of that: VGG-16's features of two
# 608×1008 images, and the finest level of a feature pyramid on two of 800×1216.
ROI_OPERATORS = {
    "roi_pool": (reference.roi_pool, (2, 512, 38, 63), 16),
    "roi_align": (reference.roi_align, (2, 256, 200, 304), 4),
}
# Each one's inputs and its definition.
SAMPLING_OPERATORS: dict[
    str,
    tuple[
        Callable[[np.random.Generator], sampling_inputs.Inputs],
        Callable[[sampling_reference.Tensors, Message], sampling_reference.Passes],
    ],
] = {
    "grid_sample": (sampling_inputs.grid_sample, sampling_reference.grid_sample),
    "deform_conv2d": (sampling_inputs.deform_conv2d, sampling_reference.deform_conv2d),
    "deformable_attention": (
        sampling_inputs.deformable_attention,
        sampling_reference.deformable_attention,
    ),
    "ps_roi_align": (sampling_inputs.r_fcn, sampling_reference.ps_roi_align),
    "ps_roi_pool": (sampling_inputs.r_fcn, sampling_reference.ps_roi_pool),
}
# By the package that has the original.
STAND_INS = {
    "torchvision": ["nms", *ROI_OPERATORS, "ps_roi_align", "ps_roi_pool", "deform_conv2d"],
    "mmcv": [
        *["nms", "soft_nms", "nms_rotated", "box_iou_rotated", *ROI_OPERATORS, "roi_align_rotated"],
        *["deform_conv2d", "modulated_deform_conv2d", "sigmoid_focal_loss"],
    ],
    "Deformable DETR": ["attention"],
    "pydensecrf": ["inference"],
    "onnxruntime": ["run"],
}


@dataclass(frozen=True)
class Entry:
    side: str
    task: Task
    want: np.ndarray
    tolerance: float = 1e-4
    """That of the operator's conformance cases."""
    units: np.ndarray | float = 1.0
    """Where the parts of a result differ in scale, each element is first divided by its own."""


def store(tensors: dict[str, np.ndarray], scratch: Path) -> str:
    path = str(scratch / "inputs.safetensors")
    save_file(tensors, path)
    return path


def conv_entries(layer: Layer, scratch: Path) -> list[Entry]:
    """The forward pass with a bias, and both gradients.

    Our gradients have the default options. So they may use Winograd, unlike the forward pass that
    they are compared with.
    """
    params = {key: getattr(layer, key) for key in ("stride", "pad_height", "pad_width", "groups")}
    kernel = (layer.kernel_height, layer.kernel_width)
    input_shape = (layer.images, layer.channels, layer.height, layer.width)
    if layer.transposed:
        # It is the input gradient of the convolution from its output to its input.
        height = (layer.height - 1) * layer.stride + kernel[0] - 2 * layer.pad_height
        width = (layer.width - 1) * layer.stride + kernel[1] - 2 * layer.pad_width
        weight_shape = (layer.channels, layer.filters // layer.groups, *kernel)
        output_shape: reference.Shape = (layer.images, layer.filters, height, width)
        conv = reference.Convolution(output_shape, weight_shape, params)
    else:
        weight_shape = (layer.filters, layer.channels // layer.groups, *kernel)
        conv = reference.Convolution(input_shape, weight_shape, params)
        output_shape = conv.output_shape

    random = np.random.default_rng(SEED)
    shapes = [input_shape, weight_shape, (layer.filters,), output_shape]
    image, weight, bias, upstream = (random.standard_normal(s, np.float32) for s in shapes)
    weight /= np.sqrt(np.float32(weight[0].size))
    if layer.transposed:
        output, grad_input = conv.input_gradient(image, weight), conv.forward(upstream, weight)
        grad_weight = conv.weight_gradient(image, upstream)
    else:
        output, grad_input = conv.forward(image, weight), conv.input_gradient(upstream, weight)
        grad_weight = conv.weight_gradient(upstream, image)
    output = output + bias[:, None, None]

    path = store({"input": image, "weight": weight, "bias": bias, "grad_output": upstream}, scratch)
    model = ncnn_model.Model()
    model.conv("input", weight, bias, params, transposed=bool(layer.transposed))
    model.write(path)

    task = Task("conv_transpose2d" if layer.transposed else "conv2d", ROUND_TRIP, path, params)
    entries = [Entry(side, task, output) for side in (OURS, "ncnn", "onnxruntime", "torch")]
    if layer.images > 1 and not layer.transposed:
        entries.append(Entry("ncnn", replace(task, way="one tall image"), output))
    entries.append(Entry(OURS, replace(task, direction=WITHOUT_WINOGRAD), output))
    for direction, want in [(INPUT_GRADIENT, grad_input), (WEIGHT_GRADIENT, grad_weight)]:
        backward = replace(task, direction=direction)
        entries += [Entry(side, backward, want) for side in (OURS, "tinygrad", "torch")]
    return entries


def resnet_entries(scratch: Path) -> list[Entry]:
    """One image of 224×224, with random weights."""
    tensors = resnet.random_tensors(np.random.default_rng(SEED))
    task, want = Task("resnet18", ROUND_TRIP, store(tensors, scratch)), resnet.logits(tensors)
    ncnn_model.resnet18(tensors).write(task.inputs)
    return [Entry(side, task, want) for side in (OURS, "ncnn")]


def training_entries(batch: int, scratch: Path) -> list[Entry]:
    """A step of SGD with momentum, from the batch on the host until the device is idle.

    The rate is too small to move a weight, so every run has the same gradients. Those of three
    weights are checked, each by its own largest value.
    """
    import training  # Only here does this process need PyTorch.

    random = np.random.default_rng(SEED)
    tensors = resnet.random_tensors(random)
    tensors["input"] = random.standard_normal((batch, 3, 224, 224), np.float32)
    tensors["labels"] = random.integers(1000, size=batch, dtype=np.int32)
    checked = ["conv1.weight", "layer3.0.bn1.weight", "fc.weight"]
    params = {"learning_rate": 1e-12, "momentum": 0.9, "checked": checked}
    task = Task(TRAINING_STEP, ROUND_TRIP, store(tensors, scratch), params)
    parts = training.gradients(task)
    want = np.concatenate(parts, None)
    units = np.concatenate([np.full(part.size, np.abs(part).max()) for part in parts])
    # Rounding flips the sign of a few ReLUs' inputs, which puts PyTorch's own f32 off by 2e-3.
    return [Entry(side, task, want, 1e-2, units) for side in (OURS, DEVICE, "torchvulkan", "torch")]


def roi_entries(operator: str, scratch: Path) -> list[Entry]:
    """512 ROIs to 7×7: forward, backward, and both with a graph.

    Alone, our `roi_pool_backward` finds the maxima again, while torchvision's has kept them.
    """
    define, shape, stride = ROI_OPERATORS[operator]
    channels, count = shape[1], 512
    random = np.random.default_rng(SEED)
    params = {"bins": 7, "spatial_scale": 1 / stride, "sampling_ratio": 2}
    image = random.standard_normal(shape, np.float32)
    upstream = random.standard_normal((count, channels, 7, 7), np.float32)
    rois = sampling_inputs.proposals(random, count, shape, stride)

    path = store({"input": image, "rois": rois, "grad_output": upstream}, scratch)
    output, gradient = define(image, rois, upstream, params)
    wants = {FORWARD: output, INPUT_GRADIENT: gradient, BOTH_PASSES: gradient}
    return [
        Entry(side, Task(operator, direction, path, params), want)
        for direction, want in wants.items()
        for side in (OURS, "torch")
    ]


def sampling_entries(operator: str, scratch: Path) -> list[Entry]:
    """The result of both passes is all gradients end to end, each judged by its own scale."""
    make, define = SAMPLING_OPERATORS[operator]
    tensors, params = make(np.random.default_rng(SEED))
    output, gradients = define(tensors, params)
    forward = Task(operator, FORWARD, store(tensors, scratch), params)
    both = replace(forward, direction=BOTH_PASSES, params=params | {"tracked": list(gradients)})
    parts = list(gradients.values())
    want = np.concatenate(parts, None)
    units = np.concatenate([np.full(part.size, np.abs(part).max(initial=1)) for part in parts])
    entries = [Entry(side, forward, output) for side in (OURS, "torch")]
    entries += [Entry(side, both, want, units=units) for side in (OURS, "torch")]
    if operator == "deform_conv2d":
        image, weight = tensors["input"], tensors["weight"]
        plain = reference.Convolution(image.shape, weight.shape, params).forward(image, weight)
        task = replace(forward, operator="conv2d", direction=WITHOUT_WINOGRAD)
        entries.append(Entry(OURS, task, plain + tensors["bias"][:, None, None]))
    return entries


def crf_tensors(random: np.random.Generator) -> dict[str, np.ndarray]:
    """CRF-RNN's last layer before training, on a photo. The logits are blocky and noisy."""
    side, labels = 500, 21
    with Image.open(ROOT / "examples" / "assets" / "astronaut.png") as photo:
        image = np.asarray(photo.convert("RGB"), np.float32)[:side, :side]
    blocks = np.kron(3 * random.standard_normal((1, labels, 10, 10)), np.ones((50, 50)))
    identity = np.eye(labels, dtype=np.float32)
    return {
        "input": (blocks + random.standard_normal(blocks.shape)).astype(np.float32),
        "image": np.ascontiguousarray(image.transpose(2, 0, 1)[None]),
        "spatial_weights": 3 * identity,
        "bilateral_weights": 5 * identity,
        "compatibility": -identity,
    }


def crf_entries(scratch: Path) -> list[Entry]:
    """From logits and a photo to probabilities, with the building of the lattices."""
    params = {"iterations": 10, "theta_alpha": 160, "theta_beta": 3, "theta_gamma": 3}
    tensors = crf_tensors(np.random.default_rng(SEED))
    task = Task("dense_crf", ROUND_TRIP, store(tensors, scratch), params)
    want = crf_reference.probabilities(tensors, params)
    return [Entry(side, task, want, tolerance=2e-3) for side in (OURS, "pydensecrf")]


def stand_in_tasks() -> dict[str, Task]:
    """By case. Each side makes the same inputs from the seed."""
    tiny = Task("tiny", ROUND_TRIP, "", {"package": "torchvision"})
    tasks = {
        "one tiny call, on NumPy": replace(tiny, params=tiny.params | {"on_numpy": True}),
        "one tiny call, on PyTorch": tiny,
    }
    return tasks | {
        f"{package}'s {name}": Task(name, ROUND_TRIP, "", {"package": package})
        for package, names in STAND_INS.items()
        for name in names
    }


def onnx_entries(name: str, folder: Path) -> list[Entry]:
    """A model on its folder's first case. Loading the model is not timed.

    The result is all outputs end to end, by name, and each is judged by its own largest value. The
    reference is onnxruntime on the CPU.
    """
    outputs = [value for _, value in sorted(load_file(folder / models.OUTPUTS).items())]

    def units(output: np.ndarray) -> np.ndarray:
        # YOLO has a row for each coordinate and each class.
        axis = -1 if name.startswith("yolo") else None
        largest = np.abs(output).max(axis, keepdims=True, initial=0)
        return np.broadcast_to(np.maximum(largest, 1), output.shape)

    params = {"model": str(folder / models.MODEL), "needs_cpu": name in models.NEED_CPU}
    task = Task("onnx", ROUND_TRIP, str(folder / models.INPUTS), params)
    want, scales = (np.concatenate(parts, None) for parts in (outputs, [*map(units, outputs)]))
    entries = [Entry(side, task, want, 1e-3, scales) for side in (OURS, "onnxruntime")]
    if name == "resnet50" and (state := folder / models.STATE).is_file():
        eager = replace(task, operator=name, params={"state": str(state)})
        entries.append(Entry("torch", eager, want, 1e-3, scales))
    return entries
