"""Runs exported models with `inbounds run`, and compares the results with onnxruntime's.

    python scripts/onnx/make_models.py FOLDER
    python scripts/onnx/make_transformers.py FOLDER
    python scripts/onnx/make_detrs.py FOLDER
    python scripts/onnx/check.py FOLDER --binary target/release/inbounds

Floats must agree to 1e-3 of each output's largest value, or 1e-2 in float16. A table of
detections must also agree so in each column. Integers, types and shapes must be equal.

Sums are rounded in another order than onnxruntime's, so a detector's scores can differ by about
1e-5. Detections whose scores are within 1e-4 may therefore come in another order. If two such
boxes overlap, NMS keeps the other one, which can change the boxes that it suppresses in turn.
make_models.py chooses photos on which that does not happen.

With --launches, DINOv2-small, the text detector and YOLO11n must also stay within a number of
launches, in which a convolution counts as one.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

Tensors = dict[str, np.ndarray]
# Of each output's largest value. float16 resolves only about one part in a thousand.
TOLERANCES = {np.dtype(np.float32): 1e-3, np.dtype(np.float16): 1e-2}
# Under the policy for a GPU card. A convolution counts as one launch.
MOST_LAUNCHES = {"dinov2_small": 180, "text_detector": 115, "yolo11n": 114}


def errors(got: np.ndarray, want: np.ndarray) -> np.ndarray:
    """Each element's error in units of the tolerance. Integers must be equal."""
    if want.dtype not in TOLERANCES:
        return np.where(got == want, 0.0, np.inf)
    allowed = TOLERANCES[want.dtype] * max(float(np.abs(want).max(initial=0)), 1e-30)
    return np.nan_to_num(np.abs(got.astype(np.float64) - want) / allowed, nan=np.inf)


def worst(got: Tensors, want: Tensors) -> float:
    """The largest error. A table of detections is judged by columns, whose scales differ."""
    pairs = [(got[name], value) for name, value in want.items()]
    columns = [
        (ours[..., column], theirs[..., column])
        for ours, theirs in pairs
        if is_table(theirs)
        for column in range(theirs.shape[-1])
    ]
    return max(float(errors(*pair).max(initial=0)) for pair in pairs + columns)


def is_table(value: np.ndarray) -> bool:
    return value.ndim == 3 and value.shape[0] == 1 and value.shape[2] in (6, 7)


def in_wanted_order(got: Tensors, want: Tensors) -> Tensors | None:
    """Detections whose scores nearly tie may swap places. This swaps them back."""
    first = next(iter(want))
    if "boxes" in want:
        axis, scores = 0, want["scores"]
        ours, theirs = (np.c_[side["boxes"], side["labels"]] for side in (got, want))
    elif is_table(want[first]):
        axis, scores, ours, theirs = 1, want[first][0, :, 4], got[first][0], want[first][0]
    else:
        return None
    free = list(range(len(ours)))
    order = []
    for row, score in zip(theirs, scores, strict=True):
        tied = [place for place in free if abs(scores[place] - score) <= 1e-4] or free[:1]
        order.append(min(tied, key=lambda place: np.abs(ours[place] - row).sum()))
        free.remove(order[-1])
    return {name: np.take(value, order, axis) for name, value in got.items()}


def compare(got: Tensors, want: Tensors) -> tuple[bool, str]:
    forms = [{name: (v.dtype.name, v.shape) for name, v in side.items()} for side in (got, want)]
    if forms[0] != forms[1]:
        return False, f"got {forms[0]}, want {forms[1]}"
    error, note = worst(got, want), ""
    if error > 1 and (reordered := in_wanted_order(got, want)):
        error, note = worst(reordered, want), ", with tied detections in another order"
    return error <= 1, f"error {error:.2g} of the tolerance{note}"


def check(binary: Path, inputs: Path, most_launches: int | None) -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "outputs.safetensors"
        model = inputs.with_name("model.onnx")
        command = [binary, "run", model, "--inputs", inputs, "--out", out]
        command += ["--profile"] if most_launches else []
        run = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if run.returncode != 0:
            return False, run.stderr.strip()
        want = load_file(inputs.with_name(inputs.name.replace(".inputs.", ".outputs.")))
        passed, detail = compare(load_file(out), want)
    if most_launches:
        (launches,) = map(int, re.findall(r"or (\d+) with one for each convolution", run.stdout))
        passed &= launches <= most_launches
        detail += f", {launches} launches of at most {most_launches}"
    return passed, detail


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: every model in the folder")
    parser.add_argument("--binary", type=Path, default=Path("inbounds"))
    parser.add_argument(
        "--launches",
        action="store_true",
        help="also count launches: on a card, or with `internals` and INBOUNDS_TEST_POLICY=card",
    )
    arguments = parser.parse_intermixed_args()
    failures = 0
    for name in arguments.names or ["*"]:
        cases = sorted(arguments.folder.glob(f"{name}/case-*.inputs.safetensors"))
        if not cases:
            parser.error(f"no cases match {arguments.folder / name}; run make_models.py first")
        for inputs in cases:
            most = MOST_LAUNCHES.get(inputs.parent.name) if arguments.launches else None
            passed, detail = check(arguments.binary, inputs, most)
            failures += not passed
            case = f"{inputs.parent.name} {inputs.name.split('.')[0]}"
            print(f"{'ok    ' if passed else 'FAILED'} {case}: {detail}", flush=True)
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
