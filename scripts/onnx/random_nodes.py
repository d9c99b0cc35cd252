"""Compares operators that have many attributes with onnxruntime, on seeded random nodes.

They are Resize, Upsample, the pools, Pad, ScatterElements, RoiAlign, NonMaxSuppression,
GridSample, Einsum, the recurrent layers and the quantised operators. Each node runs as in
node_tests.py. Floats must agree to 1e-4, and integers must be equal.
"""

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
# Among those, "opset" is the model's, which is otherwise 19.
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


def old_resize() -> Node:
    operator, opset = pick(("Upsample", 9), ("Resize", 10))
    scales = random.uniform(1.4 if opset == 9 else 0.4, 3, 2)
    # onnxruntime may skip a side whose size stays.
    scales = np.where(abs(scales - 1) < 0.4, 0.5, scales)
    inputs = [floats(2, 3, *sizes(2, 3, 30)), np.array([1, 1, *scales], np.float32)]
    return operator, [*inputs], 1, {"mode": pick("nearest", "linear"), "opset": opset}


def grid_sample() -> Node:
    rank = pick(2, 2, 3)
    attributes = {
        "mode": pick(*["linear", "nearest", "cubic"][: 5 - rank]),
        "padding_mode": pick("zeros", "border", "reflection"),
        "align_corners": pick(0, 1),
        "opset": 20,
    }
    inputs = [floats(2, 3, *sizes(rank, 2, 9)), 2.5 * floats(2, *sizes(rank, 1, 6), rank)]
    return "GridSample", [*inputs], 1, attributes


def recurrent() -> Node:
    operator, gates, functions = pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction, count = pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    (steps, batch, width, hidden), is_lstm = sizes(4, 1, 7), operator == "LSTM"
    rows, state = gates * hidden, (count, batch, hidden)
    inputs = [floats(steps, batch, width), floats(count, rows, width), floats(count, rows, hidden)]
    lengths = np.array(sizes(batch, 1, steps + 1), np.int32)
    optional = [floats(count, 2 * rows), lengths, floats(*state)]
    optional += [floats(*state), floats(count, 3 * hidden)] if is_lstm else []
    attributes: dict[str, Any] = {"hidden_size": hidden, "direction": direction}
    attributes |= pick({}, {"clip": 0.7})
    if operator != "RNN":
        attributes["input_forget" if is_lstm else "linear_before_reset"] = pick(0, 1)
    if pick(False, False, True):
        known = ("Tanh", "Sigmoid", "Softsign", "HardSigmoid", "ScaledTanh", "Affine")
        attributes["activations"] = [pick(*known) for _ in range(functions * count)]
        numbers = [0.25] * (functions * count)
        attributes |= {"activation_alpha": numbers, "activation_beta": numbers}
    return operator, [*inputs, *(pick(None, own) for own in optional)], 2 + is_lstm, attributes


def codes(dtype: type, *shape: int) -> np.ndarray:
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max + 1, shape), dtype)


def quantize() -> Node:
    shape, axis, dtype = sizes(3, 1, 9), pick(0, 1, -1), pick(np.uint8, np.int8)
    block = pick(0, 0, 2, 3)
    blocks = [*shape]
    blocks[axis] = -(-shape[axis] // max(block, 1))
    own = blocks if block else pick([], [shape[axis]])
    parameters = [np.asarray(abs(floats(*own)) / 50 + 1e-3, np.float32), codes(dtype, *own)]
    attributes = {"axis": axis, "block_size": block, "opset": 21}
    nodes: list[Node] = [
        ("QuantizeLinear", [floats(*shape), *parameters], 1, attributes),
        ("DequantizeLinear", [codes(dtype, *shape), *parameters], 1, attributes),
        ("DynamicQuantizeLinear", [floats(*shape) + pick(0, 2, -2)], 3, {}),
    ]
    return pick(*nodes)


def integer_sums() -> Node:
    """In unsigned bytes, whose products onnxruntime sums without saturating on any CPU."""
    groups, depth, filters = pick(1, 2), pick(3, 40, 700), pick(1, 5)
    operator, attributes = pick("MatMul", "Conv"), dict[str, Any]()
    shapes = [[*pick([], [2]), 7, depth], [depth, filters]]
    if operator == "Conv":
        kernel, filters = sizes(pick(1, 2), 1, 4), groups * filters
        shapes = [[2, groups * depth, *sizes(len(kernel), 5, 9)], [filters, depth, *kernel]]
        attributes = {"group": groups, "pads": sizes(2 * len(kernel), 0, 2)}
        attributes["strides"] = sizes(len(kernel), 1, 3)
    (a, b), zeros = (codes(np.uint8, *own) for own in shapes), [codes(np.uint8) for _ in range(3)]
    if pick(False, True):
        return f"{operator}Integer", [a, b, *zeros[:2]], 1, attributes
    scales = [np.asarray(abs(floats(*own)) + 0.1, np.float32) for own in ([], pick([], [filters]))]
    inputs = [a, scales[0], zeros[0], b, scales[1], np.full(scales[1].shape, zeros[1])]
    inputs += [np.array(300.0 * depth**0.5, np.float32), zeros[2]]
    inputs += [np.array(sizes(filters, -9999, 9999), np.int32)] if operator == "Conv" else []
    return f"QLinear{operator}", [*inputs], 1, attributes


def einsum() -> Node:
    lengths = dict(zip("abcde", sizes(5, 1, 5), strict=True))
    terms = [
        "".join(random.permutation([*lengths])[: pick(1, 2, 3, 4)]) for _ in range(pick(1, 2, 3))
    ]
    kept = [label for label in random.permutation([*lengths]) if label in "".join(terms)]
    batch, ellipsis = pick(([], ""), ([2], "..."))
    equation = ",".join(ellipsis + term for term in terms)
    equation += pick("", f"->{ellipsis}{''.join(kept[: pick(0, 1, 2, 5)])}")
    dtype = pick(np.float32, np.float32, np.int64)
    inputs = [(2 * floats(*batch, *map(lengths.__getitem__, term))).astype(dtype) for term in terms]
    return "Einsum", [*inputs], 1, {"equation": equation}


MAKERS: list[Callable[[], Node]] = [resize, resize, pool, roi_align, nms, pad, scatter, old_resize]
MAKERS += [grid_sample, recurrent, quantize, integer_sums, einsum]


def case_of(number: int, node: Node) -> TestCase:
    operator, inputs, outputs, given = node
    attributes = dict(given)
    opset = helper.make_opsetid("", attributes.pop("opset", 19))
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
    model = helper.make_model(graph, opset_imports=[opset], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    wanted = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    for output, value in zip(model.graph.output, wanted, strict=True):
        output.CopyFrom(declared(output.name, value))
    name, data = f"{number}-{operator}", [(list(feed.values()), wanted)]
    return TestCase(name, name, None, None, model, data, "node", rtol=0, atol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=2000)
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
