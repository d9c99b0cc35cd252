"""Runs torchvision's and mmcv's own operator tests on the stand-ins, and prints the counts.

    python scripts/python/upstream_tests.py [torchvision | mmcv] [--verbose]

It needs inbounds, torch, torchvision, pytest and python/tests/requirements-mmdet.txt. The tests
come from conda-forge's packages, which `micromamba` finds and unpacks under target/upstream.

The tests run on the CPU, so those that ask for an accelerator are rewritten as in `Suite.edits`.
Their data, expected values and tolerances stay as they are. Gradients are checked in each suite's
own form for float32. Left out are the tests in float64, those for other hardware, and those of
functions that have no stand-in; the output counts each reason. The exit status is 1 if any fails.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import inbounds.compat
import pytest

CACHE = Path(__file__).resolve().parents[2] / "target" / "upstream"


@dataclass
class Suite:
    package: str
    # The folder of tests within the package.
    folder: str
    files: list[str]
    # Replacements in the files' text.
    edits: dict[str, str]
    # Why tests are left out, by a pattern for their names. The first match counts.
    left_out: dict[str, str]


MMCV_OPERATORS = [
    *("nms", "nms_rotated", "box_iou_rotated", "roi_align", "roi_align_rotated", "roi_pool"),
    *("deform_conv", "modulated_deform_conv", "ms_deformable_attn", "focal_loss"),
]
SUITES = {
    "torchvision": Suite(
        "torchvision-tests=0.25.0",
        "etc/conda/test-files/torchvision-tests/0/test",
        ["test_ops.py"],
        # Its float32 forms of the float64 tests, with their tolerances, are written for MPS.
        {'if device == "mps" else': "if True else"},
        {
            r"^(?!Test(\w*Ro[Ii]\w*(Pool|Align)|NMS|DeformConv)::|test_roi_opcheck)": (
                "not of a compiled operator"
            ),
            r"needs_(cuda|mps)": "needs CUDA or MPS",
            r"float64|DeformConv::\w*test_backward": "float64",
            r"test_q(roi|nms)": "quantized, which keeps torchvision's kernels",
        },
    ),
    "mmcv": Suite(
        "mmcv=2.2.0=cpu*",
        "info/test/tests",
        [f"test_ops/test_{name}.py" for name in MMCV_OPERATORS],
        {
            "not IS_CUDA_AVAILABLE": "False",
            "not torch.cuda.is_available()": "False",
            ".cuda()": ".cpu()",
            "autocast(enabled=True)": "torch.autocast('cpu', torch.half)",
            # The float32 form of the attention's gradient check is written for an MLU.
            "if device == 'cuda':\n        dtype =": "if False:\n        dtype =",
            "elif device == 'mlu':\n        dtype =": "else:\n        dtype =",
            "'cuda:0'": "'cpu:0'",
            "'cuda'": "'cpu:0'",
        },
        {
            r"mlu|npu\b": "needs an MLU or an NPU",
            r"float64|double": "float64",
            r"test_gradient_numerical.*float16": "a repeat of its float32 case",
            r"softmax|nms_match": "of a function that has no stand-in",
        },
    ),
}


def fetch(suite: Suite) -> Path:
    """The suite's folder of tests, unpacked once."""
    unpacked = CACHE / suite.package.partition("=")[0]
    if not unpacked.is_dir():
        search = ["micromamba", "search", "--json", "--platform", "linux-64", suite.package]
        found = subprocess.check_output([*search, "--override-channels", "-c", "conda-forge"])
        package = json.loads(found)["result"]["pkgs"][0]
        CACHE.mkdir(parents=True, exist_ok=True)
        archive, partial = CACHE / package["fn"], unpacked.with_suffix(".partial")
        urllib.request.urlretrieve(package["url"], archive)
        if hashlib.sha256(archive.read_bytes()).hexdigest() != package["sha256"]:
            sys.exit(f"{archive} is damaged; run this again")
        subprocess.check_call(["micromamba", "package", "extract", archive, partial])
        partial.rename(unpacked)
    return unpacked / suite.folder


class Tally:
    """A pytest plugin that leaves tests out, and counts what becomes of each."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.passed: set[str] = set()
        self.failed: set[str] = set()
        self.left_out: Counter[str] = Counter()

    def reason(self, item: pytest.Item) -> str | None:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else []
        marks = [mark.name for mark in item.iter_markers()]
        words = " ".join([item.nodeid.partition("::")[2], *marks, *map(str, parameters)])
        rules = self.suite.left_out.items()
        return next((reason for pattern, reason in rules if re.search(pattern, words)), None)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self.left_out.update(filter(None, map(self.reason, items)))
        items[:] = [item for item in items if not self.reason(item)]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.add(report.nodeid)
        elif report.skipped:
            self.left_out["skipped by the suite itself"] += 1
        elif report.when == "call":
            self.passed.add(report.nodeid)


def run(name: str, verbose: bool) -> int:
    suite, root = SUITES[name], CACHE / f"{name}-run"
    shutil.rmtree(root, ignore_errors=True)
    tests = shutil.copytree(fetch(suite), root / "tests")
    for file in suite.files:
        text = (tests / file).read_text()
        for old, new in suite.edits.items():
            text = text.replace(old, new)
        (tests / file).write_text(text)
    (root / "pytest.ini").touch()
    os.chdir(root)

    inbounds.compat.install(torchvision=True)
    tally = Tally(suite)
    options = ["-v", "--tb=short"] if verbose else ["-q", "--tb=no"]
    status = pytest.main(
        [*options, "--disable-warnings", *(f"tests/{file}" for file in suite.files)], [tally]
    )
    counts = f"{len(tally.passed)} passed, {len(tally.failed)} failed"
    print(f"\n{suite.package}: {counts}, {tally.left_out.total()} left out")
    for reason, count in tally.left_out.most_common():
        print(f"  {count:4} {reason}")
    return int(status != pytest.ExitCode.OK)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", nargs="?", choices=list(SUITES))
    parser.add_argument("--verbose", action="store_true", help="name each test, with tracebacks")
    arguments = parser.parse_args()
    if arguments.suite:
        return run(arguments.suite, arguments.verbose)
    # pytest runs once in a process.
    return max(
        subprocess.call([sys.executable, __file__, name, *sys.argv[1:]]) != 0 for name in SUITES
    )


if __name__ == "__main__":
    sys.exit(main())
