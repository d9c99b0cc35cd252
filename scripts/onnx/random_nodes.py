"""Compares operators that have many attributes with onnxruntime, on seeded random nodes."""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnxruntime
from node_tests import ROOT, RUNNER, fault, write_case
from onnx import ValueInfoProto, helper
from onnx.backend.test.case.test_case import TestCase

# An operator, its inputs with None for those left out, its number of outputs and its attributes.
Node = tuple[str, list[np.ndarray | None], int, dict[str, Any]]
Choice = TypeVar("Choice")
random = np.random.default_rng(1)


def pick(*choices: Choice) -> Choice:
    return choices[random.integers(len(choices))]


def floats(*shape: int) -> np.ndarray:
    return random.uniform(-1, 1, shape).astype(np.float32)


def sizes(count: int, low: int, high: int) -> list[int]:
    return [int(size) for size in random.integers(low, high, count)]


def resize() -> Node:
    mode = pick("nearest", "linear", "cubic")
    coordinates = pick(
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    )
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = pick(
            "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        )
    elif mode == "cubic":
        attributes |= {"cubic_coeff_a": pick(-0.5, -0.75), "exclude_outside": pick(0, 1)}
    roi = None
    if coordinates == "tf_crop_and_resize":
        corners = [0, 0, *random.uniform(-0.2, 0.4, 2), 1, 1, *random.uniform(0.6, 1.2, 2)]
        roi, attributes["extrapolation_value"] = np.array(corners, np.float32), 7.0
    elif mode != "nearest" and pick(False, True):
        attributes |= {"antialias": 1, "exclude_outside": 1}
    # Both sides change, since onnxruntime may skip one that does not, against the standard.
    sides = sizes(2, 3, 30)
    scales = [pick(random.uniform(0.4, 0.99), random.uniform(1.4, 3)) for _ in sides]
    wanted = [pick(*sizes(1, 1, side), *sizes(1, side + 1, 40)) for side in sides]
    target = [np.array([1, 1, *scales], np.float32), np.array([2, 3, *wanted])]
    inputs = [floats(2, 3, *sides), roi, *target]
    inputs[pick(2, 3)] = None
    return "Resize", inputs, 1, attributes


def pool() -> Node:
    rank = pick(1, 2, 3)
    kernel, dilations = sizes(rank, 1, 4), pick([1] * rank, sizes(rank, 1, 3))
    attributes: dict[str, Any] = {
        "kernel_shape": kernel,
        "strides": sizes(rank, 1, 4),
        "dilations": dilations,
        "pads": [int(random.integers(size)) for size in kernel * 2],
        "ceil_mode": pick(0, 1),
    }
    data = floats(2, 2, *sizes(rank, 5, 12))
    if pick(False, True):
        return "MaxPool", [data.round(1)], pick(1, 2), attributes | {"storage_order": pick(0, 1)}
    # onnxruntime and the standard's node tests differ on the divisor of a dilated overhang.
    is_disputed = attributes["ceil_mode"] and max(dilations) > 1
    attributes["count_include_pad"] = 0 if is_disputed else pick(0, 1)
    return "AveragePool", [data], 1, attributes


def roi_align() -> Node:
    corners = random.uniform(-8, 30, (5, 2))
    boxes = np.hstack([corners, corners + random.uniform(0.1, 30, (5, 2))]).astype(np.float32)
    attributes = {
        "mode": pick("avg", "max"),
        "coordinate_transformation_mode": pick("half_pixel", "output_half_pixel"),
        "output_height": pick(1, 3),
        "output_width": pick(2, 7),
        "sampling_ratio": pick(0, 1, 2),
        "spatial_scale": pick(1.0, 0.5),
    }
    return "RoiAlign", [floats(2, 3, 17, 23), boxes, random.integers(2, size=5)], 1, attributes


def nms() -> Node:
    images, classes, count = pick(1, 2), pick(1, 4), pick(1, 30, 300)
    limits = [np.array(pick(0, 3, 1000)), np.array(pick(0, 0.3, 0.7), np.float32)]
    limits += pick([], [np.array(pick(0.1, 2), np.float32)])
    inputs = [abs(floats(images, count, 4)), floats(images, classes, count).round(1), *limits]
    return "NonMaxSuppression", [*inputs], 1, {"center_point_box": pick(0, 1)}


def pad() -> Node:
    rank, mode = pick(1, 2, 4), pick("constant", "reflect", "edge", "wrap")
    inputs = [floats(*sizes(rank, 4, 7)), np.array(sizes(2 * rank, -1, 3)), floats()]
    return "Pad", [*inputs], 1, {"mode": mode}


def scatter() -> Node:
    shape, axis = sizes(3, 2, 6), pick(0, 1, -1)
    smaller = [int(random.integers(1, size + 1)) for size in shape]
    indices = random.integers(-shape[axis], shape[axis], smaller)
    attributes = {"axis": axis, "reduction": pick("none", "add", "mul", "min", "max")}
    return "ScatterElements", [floats(*shape), indices, floats(*smaller)], 1, attributes


MAKERS: list[Callable[[], Node]] = [resize, resize, pool, roi_align, nms, pad, scatter]


def case_of(number: int, node: Node) -> TestCase:
    operator, inputs, outputs, attributes = node
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    feed = {name: value for name, value in zip(names, inputs, strict=True) if value is not None}
    results = [f"y{index}" for index in range(outputs)]

    def declared(name: str, value: np.ndarray) -> ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, element, value.shape)

    graph = helper.make_graph(
        [helper.make_node(operator, names, results, **attributes)],
        operator,
        [declared(*named) for named in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    wanted = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    for output, value in zip(model.graph.output, wanted, strict=True):
        output.CopyFrom(declared(output.name, value))
    name, data = f"{number}-{operator}", [(list(feed.values()), wanted)]
    return TestCase(name, name, None, None, model, data, "node", rtol=0, atol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    count = parser.parse_args().count
    onnxruntime.set_default_logger_severity(3)
    nodes = [MAKERS[number % len(MAKERS)]() for number in range(count)]
    cases = [case_of(number, node) for number, node in enumerate(nodes)]
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            write_case(case, Path(scratch, case.name))
        subprocess.run([*RUNNER, scratch], cwd=ROOT, check=True)
        for (*_, attributes), case in zip(nodes, cases, strict=True):
            wrong = fault(case, Path(scratch, case.name))
            outcomes["failed" if wrong else "passed"] += 1
            if wrong:
                print(f"FAILED {case.name} {attributes}: {wrong[:300]}")
    print(f"{outcomes['passed']} passed, {outcomes['failed']} failed")
    sys.exit(outcomes["failed"] > 0)


if __name__ == "__main__":
    main()
