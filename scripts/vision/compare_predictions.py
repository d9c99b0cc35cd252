"""Runs `inbounds predict` on the cases of make_references.py, and compares with the libraries.

pip install -r scripts/vision/requirements.txt
python scripts/vision/make_references.py cases
python scripts/vision/compare_predictions.py cases --binary target/release/inbounds
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matching import Detection, box_error, is_empty, mask_agreement, match
from PIL import Image


@dataclass(frozen=True)
class Limits:
    """The largest errors. Pixels are the photo's, and a map's error is a share of its range."""

    box: float
    score: float
    keypoint: float
    mask: float
    map: float
    # The share of a photo's objects that may be past a limit, or may come or go. Those whose
    # score is within its limit of the threshold may always come or go.
    strays: float


# Both sides give the network the same numbers, so only float32's rounding and that of the printed
# digits remain. A mask's edge moves only where its logit is all but zero.
TIGHT = Limits(box=0.1, score=0.002, keypoint=0.1, mask=0.01, map=0.001, strays=0)
# A resized photo differs from OpenCV's or Pillow's by one level in a few pixels, and float16 rounds
# as coarsely. Seeded networks amplify that, and it can change which of two boxes NMS keeps.
# ultralytics also interpolates a mask twice.
LOOSE = Limits(box=1.0, score=0.025, keypoint=1.0, mask=0.1, map=0.003, strays=0.05)
SHOWN = ["box", "score", "keypoint", "map"]


def pair_errors(want: Detection, got: Detection) -> dict[str, float]:
    """Only what the library gives is compared. What the command leaves out is infinitely wrong."""
    errors = {}
    if "box" in want:
        errors["box"] = box_error(want["box"], got["box"])
    if "score" in want:
        errors["score"] = abs(want["score"] - got["score"])
    if "mask" in want or "mask" in got:
        errors["iou"], errors["mask"] = mask_agreement(want.get("mask"), got.get("mask"))
    theirs, ours = (np.array(side.get("keypoints", [])) for side in (want, got))
    if theirs.shape != ours.shape:
        errors["keypoint"] = math.inf
    elif theirs.size:
        errors["keypoint"] = np.abs(theirs - ours)[:, :2].max()
        errors["score"] = max(errors["score"], np.abs(theirs - ours)[:, 2].max())
    return errors


def map_error(want: np.ndarray, span: dict[str, float] | None, picture: Path) -> float:
    if span is None or not picture.exists():
        return math.inf
    got = span["min"] + np.asarray(Image.open(picture)) / 65535 * (span["max"] - span["min"])
    return np.abs(got - want).max() / np.ptp(want) if got.shape == want.shape else math.inf


def is_within(errors: list[float], limit: float, strays: float) -> bool:
    allowed = math.ceil(strays * len(errors)) if len(errors) > 1 else 0
    return bool(np.isfinite(errors).all()) and sum(error > limit for error in errors) <= allowed


def judge(
    folder: Path, min_score: float, entry: dict[str, Any], line: dict[str, Any], out: Path
) -> tuple[bool, str]:
    limits = LOOSE if entry["resized"] or entry.get("half") else TIGHT
    # A box wholly in the letterbox's margin clips to nothing, and may be reported or not.
    want, got = (
        [one for one in side.get("detections", []) if not is_empty(one)] for side in (entry, line)
    )
    pairs, missing, extra = match(want, got)
    each = [pair_errors(*pair) for pair in pairs]
    if (values := (folder / entry["photo"]).with_suffix(".npy")).exists():
        picture = out / f"{values.stem}.values.png"
        each.append({"map": map_error(np.load(values), line.get("value_map"), picture)})
    columns = {key: [one[key] for one in each if key in one] for key in [*vars(limits), "iou"]}
    faults = [
        key
        for key, errors in columns.items()
        if key != "iou" and not is_within(errors, getattr(limits, key), limits.strays)
    ]
    # A classifier has no threshold, but its fifth class may change places with the sixth.
    cut = min_score or min((one.get("score", 0) for one in want), default=0)
    strays = [one for one in missing + extra if abs(one.get("score", 1) - cut) > limits.score]
    if len(strays) > math.ceil(limits.strays * len(want)) or len(pairs) < len(want) / 2:
        faults.append("objects")
    if (scores := [one["score"] for one in got]) != sorted(scores, reverse=True):
        faults.append("order")
    cells = [f"{max(columns[key]):.4f}" if columns[key] else "-" for key in SHOWN]
    cells.append(f"{min(columns['iou']):.4f}" if columns["iou"] else "-")
    verdict = f"FAILED: {', '.join(faults)}" if faults else "ok"
    counts = f"{len(want)}/{len(pairs)}/{len(extra)}"
    kind = "tight" if limits is TIGHT else "loose"
    return not faults, row(folder.name, entry["photo"], kind, counts, *cells, verdict)


def row(case: str, photo: str, limits: str, counts: str, *cells: str) -> str:
    numbers = "".join(f"{cell:>10}" for cell in cells[:-1])
    return f"{case:22}{photo:12}{limits:7}{counts:>20}{numbers}  {cells[-1]}"


def check_case(binary: Path, folder: Path) -> bool:
    reference = json.loads((folder / "reference.json").read_text())
    photos = [str(folder / entry["photo"]) for entry in reference["photos"]]
    with tempfile.TemporaryDirectory() as out:
        command = [str(binary.resolve()), "predict", str(folder / "model.onnx"), *photos, "--json"]
        command += reference["flags"] + (["--out", out] if any(folder.glob("*.npy")) else [])
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        try:
            lines = [json.loads(line) for line in run.stdout.splitlines()]
        except json.JSONDecodeError:
            lines = []
        if run.returncode != 0 or [line.get("photo") for line in lines] != photos:
            said = run.stderr.strip() or "not one line of JSON for each photo"
            print(f"{folder.name:22}FAILED with status {run.returncode}: {said}")
            return False
        results = [
            judge(folder, reference["min_score"], entry, line, Path(out))
            for entry, line in zip(reference["photos"], lines, strict=True)
        ]
    print(*(text for _, text in results), sep="\n", flush=True)
    return all(passed for passed, _ in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: every case in the folder")
    parser.add_argument("--binary", type=Path, required=True)
    arguments = parser.parse_args()
    known = sorted(path.parent.name for path in arguments.folder.glob("*/reference.json"))
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"unknown cases: {', '.join(unknown)}")
    if not known:
        parser.error(f"no cases in {arguments.folder}: run make_references.py")
    if not arguments.binary.is_file():
        parser.error(f"no such file: {arguments.binary}")
    names = arguments.names or known
    print(row("case", "photo", "limits", "wanted/matched/extra", *SHOWN, "mask IoU", ""))
    failed = [name for name in names if not check_case(arguments.binary, arguments.folder / name)]
    print(f"{len(names) - len(failed)} of {len(names)} cases agree")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
