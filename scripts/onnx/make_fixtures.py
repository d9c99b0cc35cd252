"""Writes ten small ONNX models, with inputs and onnxruntime's results.

The test suite and `inbounds doctor` run them, and so need no Python.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from fixture_families import OLD_FORMS, QUANTIZED, RECURRENT, TRANSFORMER
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/suite/onnx/fixtures"
# `inbounds doctor` embeds two of the models.
DOCTOR = ROOT / "src/cli/doctor/self_test/models"
Tensors = dict[str, np.ndarray]
rng = np.random.default_rng(7)

# What changed between the opsets, and the corners of the operators that only move elements.
SHARED_FORMS = """
    backwards = Slice(x, from, to, last, back)
    reversed = Slice(x, last, far, last, last)
    nothing = Slice(x, to, to)
    turned = Transpose<perm = [2, 0, 1]>(x)
    joined = Concat<axis = -2>(x, x)
    picked = Gather<axis = 1>(x, picks)
    spread = Expand(picks, wide)
    clipped = Clip(x, , most)
    rest = Mod(counts, back)
    quotient = Div(counts, back)
    positive = Greater(counts, last)
    chosen = Where(positive, counts, rest)
"""
SHARED_OUTPUTS = """
    float[] squeezed, float[] first, float[] second, float[] soft, float[] largest, int64 total,
    float[] backwards, float[] nothing, float[] turned, float[] joined, float[] picked,
    int64[] spread, float[] clipped, int64[] rest, int64[] quotient, int64[] chosen,
    float[] reversed
"""
SHARED_CONSTANTS = """
    int64[1] from = {100}, int64[1] to = {-9223372036854775807}, int64[1] last = {-1},
    int64[1] back = {-2}, int64[3] wide = {2, 1, 1}, float most = {0.5}, int64[1] far = {2147483647}
"""
FORMS_11 = f"""
forms (float[n, 3, 5] x, int64[2, 2] picks, int64[4] counts) => ({SHARED_OUTPUTS})
<{SHARED_CONSTANTS}> {{
    raised = Unsqueeze<axes = [0, -1]>(x)
    squeezed = Squeeze<axes = [-1]>(raised)
    first, second = Split<axis = 2, split = [1, 4]>(x)
    soft = Softmax(x)
    largest = ReduceMax<axes = [0, -1]>(x)
    total = ReduceSum<axes = [0], keepdims = 0>(counts)
    {SHARED_FORMS}
}}"""
FORMS_18 = f"""
forms (float[n, 3, 5] x, int64[2, 2] picks, int64[4] counts) => ({SHARED_OUTPUTS})
<{SHARED_CONSTANTS}, int64[2] ends = {{0, -1}}> {{
    raised = Unsqueeze(x, ends)
    squeezed = Squeeze(raised, last)
    first, second = Split<axis = 2, num_outputs = 2>(x)
    soft = Softmax<axis = 1>(x)
    largest = ReduceMax(x, ends)
    total = ReduceSum<keepdims = 0>(counts, last)
    {SHARED_FORMS}
}}"""
CONVOLUTIONS = """
convolutions (float[1, 2, 7] line, float[1, 2, 4, 3] plane, float[2, 2, 4, 3, 3] cube)
    => (float[] a, float[] b, float[] c, float[] d, float[] e, float[] f, float[] g) {
    a = Conv<auto_pad = "SAME_LOWER", strides = [2]>(line, w1, bias)
    b = Conv<group = 2, pads = [2, 0, 1, 1, 1, 0], strides = [2, 1, 1], dilations = [2, 1, 1]>
        (cube, w3, bias)
    c = ConvTranspose<group = 2, strides = [2, 1, 1], pads = [1, 0, 0, 0, 1, 0],
        output_padding = [1, 0, 0]>(cube, w3, bias)
    d = ConvTranspose<auto_pad = "SAME_LOWER", strides = [3]>(line, w1)
    e = ConvTranspose<output_shape = [7, 5], strides = [2, 2]>(plane, w2)
    up = ConvTranspose<strides = [2, 2]>(plane, w2, bias)
    normal = BatchNormalization(up, bias, bias, bias, variance)
    f = Relu(normal)
    g = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 3]>(plane, w2)
}"""
# The shape of a two-stage detector, where the number of boxes depends on the data.
DETECTOR = """
detector (float[1, 2, h, w] image) => (float[] boxes, int64[] labels, float[] areas)
<float threshold = {0.75}, float[1] overlap = {0.5}, int64[1] most = {5}, int64[1] zero = {0},
 int64[2] row = {1, -1}, int64[2] rows = {-1, 4}, int64 two = {2},
 int64[2] both = {0, 1}, float[4] grow = {0, 0, 6, 6}, bool always = {1}> {
    features = Conv<pads = [1, 1, 1, 1]>(image, stem)
    gate = Sigmoid(features)
    active = Mul(features, gate)
    logits = ReduceMax<axes = [1]>(active)
    flat = Reshape(logits, row)
    line = Squeeze(flat, zero)
    scores = Sigmoid(line)
    good = Greater(scores, threshold)
    places = NonZero(good)
    found = Squeeze(places, zero)
    cells = Transpose<perm = [0, 2, 3, 1]>(active)
    offsets = Reshape(cells, rows)
    corners = Add(offsets, grow)
    candidates = Gather(corners, found)
    confidences = Gather(scores, found)
    all_boxes = Unsqueeze(candidates, zero)
    all_scores = Unsqueeze(confidences, both)
    triples = NonMaxSuppression(all_boxes, all_scores, most, overlap)
    kept = Gather<axis = 1>(triples, two)
    boxes = Gather(candidates, kept)
    images = Sub(kept, kept)
    pooled = RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 2>
        (active, boxes, images)
    vectors = Flatten(pooled)
    classes = Gemm<transB = 1>(vectors, head)
    labels = ArgMax<axis = 1, keepdims = 0>(classes)
    count = Size(kept)
    areas = Loop(count, always) <body = each (int64 index, bool go) => (bool more, float area) {
        more = Identity(go)
        box = Gather(boxes, index)
        area = ReduceMax<keepdims = 0>(box)
    }>
}"""
# Slices, joins and chains, as in the neck and the head of a one-stage detector.
BLOCKS = """
blocks (float[n, 2, h, w] image) => (float[] boxes, float[] mask)
<int64[2] halves = {2, 2}, float[4] twice = {1, 1, 2, 2}, float half = {0.5}, float one = {1},
 float root = {1.4142135}> {
    low = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, stem)
    gate = Sigmoid(low)
    both = Mul(low, gate)
    left, right = Split<axis = 1>(both, halves)
    sums = Conv<pads = [1, 1, 1, 1]>(right, inner)
    scaled = Div(sums, root)
    error = Erf(scaled)
    lifted = Add(error, one)
    doubled = Mul(sums, lifted)
    smooth = Mul(doubled, half)
    deep = Add(right, smooth)
    joined = Concat<axis = 1>(left, right, deep)
    pooled = GlobalAveragePool(joined)
    weights = HardSigmoid(pooled)
    weighted = Mul(joined, weights)
    excited = Add(joined, weighted)
    large = Resize(excited, , twice)
    neck = Concat<axis = 1>(large, image)
    logits = Conv(neck, head)
    mask = Sigmoid(logits)
    middle = Add(left, deep)
    centres = Mul(middle, half)
    sizes = Sub(deep, left)
    boxes = Concat<axis = 1>(centres, sizes)
}"""
HALF = """
half (float[1, 2, 4, 4] image) => (float16[] y) {
    x = Cast<to = 10>(image)
    features = Conv(x, weight)
    y = Relu(features)
}"""


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape).astype(np.float32)


def write(name: str, opset: int, text: str, weights: Tensors, cases: dict[str, Tensors]) -> None:
    """The keys of `cases` are prefixes for the groups `inputs` and `outputs`."""
    imports = f'"" : {opset}' + (', "own" : 1' if "own." in text else "")
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]>{text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    folder = DOCTOR if name in ("convolutions", "detector") else FIXTURES
    (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    session = onnxruntime.InferenceSession(model.SerializeToString())
    tensors: Tensors = {}
    for prefix, inputs in cases.items():
        tensors |= {f"{prefix}inputs.{key}": value for key, value in inputs.items()}
        for output, value in zip(session.get_outputs(), session.run(None, inputs), strict=True):
            tensors[f"{prefix}outputs.{output.name}"] = value
    save_file(tensors, folder / f"{name}.safetensors")


def main() -> None:
    forms: Tensors = {
        "x": normal(2, 3, 5),
        "picks": np.array([[2, -1], [0, -3]]),
        "counts": np.array([7, -7, 0, 4]),
    }
    write("forms-11", 11, FORMS_11, {}, {"": forms})
    write("forms-18", 18, FORMS_18, {}, {"": forms})

    weights = {"w1": normal(2, 2, 4), "w2": normal(2, 2, 2, 2), "w3": normal(2, 1, 2, 2, 2)}
    weights |= {"bias": normal(2), "variance": np.abs(normal(2))}
    maps = {"line": normal(1, 2, 7), "plane": normal(1, 2, 4, 3), "cube": normal(2, 2, 4, 3, 3)}
    write("convolutions", 17, CONVOLUTIONS, weights, {"": maps})

    weights = {"stem": normal(4, 2, 3, 3) / 2, "head": normal(3, 16)}
    # Otherwise one class would win for every box.
    weights["head"] -= weights["head"].reshape(3, 4, 4).mean(axis=2).repeat(4, axis=1)
    images = {"": normal(1, 2, 7, 9), "blank-": np.zeros((1, 2, 5, 4), np.float32)}
    write("detector", 17, DETECTOR, weights, {k: {"image": v} for k, v in images.items()})

    weights = {"weight": normal(3, 2, 3, 3).astype(np.float16)}
    write("half", 17, HALF, weights, {"": {"image": normal(1, 2, 4, 4)}})

    weights = {"stem": normal(4, 2, 3, 3), "inner": normal(2, 2, 3, 3), "head": normal(1, 8, 1, 1)}
    weights = {name: value / 3 for name, value in weights.items()}
    write("blocks", 17, BLOCKS, weights, {"": {"image": normal(2, 2, 6, 10)}})

    write("forms-9", 9, OLD_FORMS, {}, {"": {"x": normal(1, 2, 3, 5)}})

    weights = {
        "kernel": rng.integers(90, 150, (3, 4, 3, 3), np.uint8),
        "matrix": rng.integers(90, 150, (6, 7), np.uint8),
        "signed": rng.integers(-128, 128, (3, 4, 1, 1), np.int8),
        "bias": rng.integers(-500, 500, 3, np.int32),
    }
    write("quantized", 17, QUANTIZED, weights, {"": {"x": normal(1, 4, 5, 6)}})

    weights = {}
    for gates, directions in ((1, 1), (3, 1), (4, 2)):
        weights[f"w{gates}"] = normal(directions, 5 * gates, 3)
        weights[f"r{gates}"] = normal(directions, 5 * gates, 5) / 2
    weights |= {"b3": normal(1, 30), "b4": normal(2, 40)}
    sequences = {"x": normal(3, 2, 3), "lengths": np.array([3, 2], np.int32)}
    write("recurrent", 17, RECURRENT, weights, {"": sequences})

    tokens = {"x": normal(1, 2, 3, 4), "grid": normal(1, 3, 5, 2) / 2}
    tokens["labels"] = np.array([3, 0, -1, 9, 2])
    write("transformer", 23, TRANSFORMER, {"gain": normal(4)}, {"": tokens})


if __name__ == "__main__":
    main()
