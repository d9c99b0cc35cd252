"""Calls as Python's users write them. The sides `wheel` and `originals` both run this code.

Each goes from its inputs' device to a result there. Those with a gradient take both passes.
"""

import importlib
from collections.abc import Callable
from functools import partial

import cases
import numpy as np
import sampling_inputs
import sampling_torch
import torch
import torchvision
from protocol import SideError, Task
from serve import Work

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
Tensors = dict[str, torch.Tensor]


def on_device(arrays: dict[str, np.ndarray]) -> Tensors:
    return {name: torch.tensor(own, dtype=torch.float32).to(DEVICE) for name, own in arrays.items()}


def work(forward: Callable[[], torch.Tensor], *leaves: torch.Tensor) -> Work:
    for leaf in leaves:
        leaf.requires_grad_()

    def run() -> torch.Tensor:
        output = forward()
        if leaves:
            torch.autograd.grad(output, leaves, output.detach())
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        return output

    return Work(run, lambda output: output.numpy(force=True))


def regions(random: np.random.Generator) -> Tensors:
    shape = (2, 256, 50, 76)
    rois = sampling_inputs.proposals(random, 512, shape, 16)
    corners, sides = rois[:, 1:3], rois[:, 3:] - rois[:, 1:3]
    turned = np.column_stack([rois[:, 0], corners + sides / 2, sides, random.uniform(-1, 1, 512)])
    return on_device(sampling_inputs.normal(random, input=shape) | {"rois": rois, "turned": turned})


def detections(random: np.random.Generator, count: int) -> Tensors:
    corners, sides = random.uniform(0, 1000, (count, 2)), random.uniform(20, 200, (count, 2))
    arrays = {
        "boxes": np.hstack([corners, corners + sides]),
        "turned": np.hstack([corners, sides, random.uniform(-1, 1, (count, 1))]),
        "scores": random.permutation(count) / count,
    }
    return on_device(arrays)


def from_torchvision(name: str, random: np.random.Generator) -> Work:
    if name == "tiny":
        cells, box = torch.ones(1, 1, 4, 4, device=DEVICE), torch.zeros(1, 5, device=DEVICE)
        return work(lambda: torchvision.ops.roi_align(cells, box, 1))
    if name == "nms":
        own = detections(random, 10_000)
        return work(lambda: torchvision.ops.nms(own["boxes"], own["scores"], 0.5))
    if name in cases.ROI_OPERATORS:
        own, ratio = regions(random), [2] if name == "roi_align" else []
        pool = partial(getattr(torchvision.ops, name), own["input"], own["rois"], 7, 1 / 16, *ratio)
        return work(pool, own["input"])
    arrays, params = cases.SAMPLING_OPERATORS[name][0](random)
    own = on_device(arrays)
    leaves = [own[key] for key in own if key not in ("rois", "grad_output")]
    return work(partial(sampling_torch.OPERATORS[name], own, params), *leaves)


def from_mmcv(name: str, random: np.random.Generator) -> Work:
    operator = getattr(importlib.import_module("mmcv.ops"), name)
    if name in ("nms", "soft_nms", "nms_rotated"):
        own = detections(random, 10_000 if name == "nms" else 2000)
        boxes = own["turned" if name == "nms_rotated" else "boxes"]
        return work(lambda: operator(boxes, own["scores"], 0.5)[1])
    if name == "box_iou_rotated":
        boxes = detections(random, 1000)["turned"]
        return work(lambda: operator(boxes[:500], boxes[500:]))
    if name.startswith("roi_"):
        own, ratio = regions(random), [] if name == "roi_pool" else [2]
        rois = own["turned" if name == "roi_align_rotated" else "rois"]
        return work(lambda: operator(own["input"], rois, 7, 1 / 16, *ratio), own["input"])
    if name == "sigmoid_focal_loss":
        logits = on_device(sampling_inputs.normal(random, logits=(100_000, 80)))["logits"]
        labels = torch.from_numpy(random.integers(0, 81, len(logits))).to(DEVICE)
        return work(lambda: operator(logits, labels, 2.0, 0.25, None, "none"), logits)
    own = on_device(sampling_inputs.deform_conv2d(random)[0])
    keys = ["input", "offset", "weight"]
    if name == "modulated_deform_conv2d":
        keys = ["input", "offset", "mask", "weight", "bias"]
    leaves = [own[key] for key in keys]
    return work(lambda: operator(*leaves, 1, 1), *leaves)


def from_deformable_detr(_: str, random: np.random.Generator) -> Work:
    """Its extension needs CUDA. Where that is not built, its users fall back on `grid_sample`."""
    arrays, params = sampling_inputs.deformable_attention(random)
    own = on_device(arrays)
    value, *samples = (own[name] for name in ("value", "locations", "weights"))
    try:
        extension = importlib.import_module("MultiScaleDeformableAttention")
    except ImportError:
        return work(partial(sampling_torch.deformable_attention, own, params), value, *samples)
    sizes = torch.tensor(params["level_sizes"], device=DEVICE)
    inputs = value, sizes, sizes.prod(1).cumsum(0) - sizes.prod(1), *samples

    def both_passes() -> torch.Tensor:
        output = extension.ms_deform_attn_forward(*inputs, 64)
        extension.ms_deform_attn_backward(*inputs, output, 64)
        return output

    return work(both_passes)


def from_pydensecrf(_: str, random: np.random.Generator) -> Work:
    densecrf, tensors = importlib.import_module("pydensecrf.densecrf"), cases.crf_tensors(random)
    _, labels, height, width = tensors["input"].shape
    energies = -tensors["input"].reshape(labels, -1)
    photo = np.ascontiguousarray(tensors["image"][0].transpose(1, 2, 0), np.uint8)

    def run() -> np.ndarray:
        crf = densecrf.DenseCRF2D(width, height, labels)
        crf.setUnaryEnergy(energies)
        crf.addPairwiseGaussian(sxy=3, compat=3)
        crf.addPairwiseBilateral(sxy=80, srgb=13, rgbim=photo, compat=10)
        return np.array(crf.inference(5))

    return Work(run, np.asarray)


def from_onnxruntime(_: str, random: np.random.Generator) -> Work:
    """Eight 3×3 convolutions of 64 channels at 56×56."""
    from onnx import TensorProto, helper, numpy_helper

    shape, steps = (1, 64, 56, 56), range(8)
    nodes = [helper.make_node("Conv", [f"x{i}", "w"], [f"x{i + 1}"], pads=[1] * 4) for i in steps]
    ports = [[helper.make_tensor_value_info(own, TensorProto.FLOAT, shape)] for own in ("x0", "x8")]
    weight = numpy_helper.from_array(random.standard_normal((64, 64, 3, 3), np.float32) / 24, "w")
    graph = helper.make_graph(nodes, "convolutions", *ports, [weight])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    session = importlib.import_module("onnxruntime").InferenceSession(model.SerializeToString())
    feed = sampling_inputs.normal(random, x0=shape)
    return Work(lambda: session.run(None, feed)[0], np.asarray)


def load(task: Task) -> Work:
    packages = {
        "torchvision": from_torchvision,
        "mmcv": from_mmcv,
        "Deformable DETR": from_deformable_detr,
        "pydensecrf": from_pydensecrf,
        "onnxruntime": from_onnxruntime,
    }
    try:
        return packages[task.params["package"]](task.operator, np.random.default_rng(cases.SEED))
    except ImportError as error:
        raise SideError(f"it is not installed: {error}") from error
