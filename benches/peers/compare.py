"""One run of the comparison, from the first worker to the report."""

import contextlib
import json
import os
import platform
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import cases
import chart
import report
from install import PEERS
from layers import read_layers
from measure import Harness
from protocol import DEVICE, OURS, WHEEL, SideError
from results import CRF, LAYERS, ONNX, RESNET, ROI, SAMPLING, TRAINING, Results, Timing

RAW, TABLE, CHART = "results.json", "results.md", "results.png"


def compare(options: Namespace) -> int:
    """Returns the exit status, which is 1 if one of our own results was wrong or missing."""
    out: Path = options.out
    prepare_folder(out)
    with (
        tempfile.TemporaryDirectory(prefix="inbounds-peers-") as scratch,
        contextlib.closing(Harness(options, Path(scratch))) as harness,
    ):
        results = assemble(harness, options)
        start = time.monotonic()
        for timings in comparisons(harness, options):
            results.timings += timings
            save(results, out)
            names = dict.fromkeys(timing.case for timing in timings)
            print(f"[{time.monotonic() - start:4.0f} s] {'; '.join(names)}", file=sys.stderr)

    text = report.markdown(results)
    (out / TABLE).write_text(text, encoding="utf-8")
    chart.draw(results, out / CHART)
    sys.stdout.buffer.write(text.encode())
    print(f"\nThe table, the chart, the raw times and the logs are in {out}", file=sys.stderr)
    own = (OURS, WHEEL, DEVICE)
    return int(any(timing.failure for timing in results.timings if timing.side in own))


def prepare_folder(out: Path) -> None:
    """Moves an earlier run's files aside, so that none is overwritten."""
    if (out / RAW).is_file():
        stamp = time.strftime("%Y%m%d-%H%M%S", time.localtime((out / RAW).stat().st_mtime))
        earlier = Path(tempfile.mkdtemp(prefix=f"earlier-{stamp}-", dir=out))
        for name in [RAW, TABLE, CHART, *(f"{side}.log" for side in [OURS, *PEERS])]:
            if (out / name).exists():
                (out / name).rename(earlier / name)
        print(f"the last results have moved to {earlier}", file=sys.stderr)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"error: --out: {error}")
    for name in (TABLE, CHART):
        if (out / name).exists():
            sys.exit(f"error: {out / name} is in the way; choose another --out")


def save(results: Results, out: Path) -> None:
    (out / RAW).write_text(json.dumps(asdict(results), indent=1) + "\n")


def assemble(harness: Harness, options: Namespace) -> Results:
    machine = {"system": platform.platform(), "cpus": os.cpu_count()}
    results = Results(machine, options.rounds)
    for side in [OURS, *options.peers]:
        try:
            results.sides[side] = harness.join(side)
        except SideError as error:
            if side == OURS:
                log = (options.out / f"{OURS}.log").read_text(errors="replace")
                sys.exit(f"error: the Rust worker {error}\n{log}")
            results.left_out[side] = str(error)
            print(f"{side} is left out: {error}", file=sys.stderr)
    return results


def comparisons(harness: Harness, options: Namespace) -> Iterator[list[Timing]]:
    for layer in read_layers():
        if layer.suite in options.suites or layer.name in options.layers:
            yield harness.compare(LAYERS, layer.name, cases.conv_entries(layer, harness.scratch))
    if {"resnet", "startup"} & set(options.suites):
        entries = cases.resnet_entries(harness.scratch)
        if "resnet" in options.suites:
            yield harness.compare(RESNET, "resnet18", entries)
        if "startup" in options.suites:
            yield harness.first_results(entries)
    if "roi" in options.suites:
        for operator in cases.ROI_OPERATORS:
            yield harness.compare(ROI, operator, cases.roi_entries(operator, harness.scratch))
    if "sampling" in options.suites:
        for operator in cases.SAMPLING_OPERATORS:
            yield harness.compare(
                SAMPLING, operator, cases.sampling_entries(operator, harness.scratch)
            )
    if "crf" in options.suites:
        yield harness.compare(CRF, "dense_crf", cases.crf_entries(harness.scratch))
    if "onnx" in options.suites:
        for name, folder in options.models.items():
            yield harness.compare(ONNX, name, cases.onnx_entries(name, folder))
    if "python" in options.suites:
        for case, task in cases.stand_in_tasks().items():
            yield harness.against_original(case, task)
    if "training" in options.suites:
        # A small batch leaves a card waiting for the host.
        for batch in [8] if harness.ours["adapter"]["kind"] == "software" else [8, 64]:
            entries = cases.training_entries(batch, harness.scratch)
            yield harness.compare(TRAINING, f"batch of {batch}", entries)
