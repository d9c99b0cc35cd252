"""Runs the onnx package's node tests of every operator that the library lists."""

import argparse
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, TensorProto
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/onnx-operators.md"
RUNNER = ["cargo", "test", "--quiet", "--all-features", "--test", "onnx_nodes", "--"]
OFFERED = {"FLOAT", "FLOAT16", "DOUBLE", "INT64", "INT32", "INT8", "UINT8", "BOOL"}
FIRST_OPSET = 7
# Where a case's inputs lie, and whether the model has met others of their shapes before.
PLACES = ("host", "device", "host-again", "device-again")
# No f32 is near enough to the input of this one.
NEEDS_DOUBLES = {"test_log1p_near_negative_one_float64"}
# Stands for the cases that spell out some operator in others, all of which are listed.
EXPANDED = "expanded"


def all_cases() -> list[TestCase]:
    """The package computes its cases when asked, which is slow, so they are kept."""
    cache = ROOT / "target" / f"onnx-{onnx.__version__}-node-tests.pickle"
    if not cache.exists():
        with warnings.catch_warnings(action="ignore"):
            cases = collect_testcases()
        cache.write_bytes(pickle.dumps(cases))
    return list(pickle.loads(cache.read_bytes()))


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def missing_types(case: TestCase) -> set[str]:
    """The types in a case that the library does not offer, judged by the model alone."""
    kinds, codes = {"double"} if case.name in NEEDS_DOUBLES else set(), set()
    for graph in graphs(case.model.graph):
        for value in [*graph.input, *graph.output]:
            kinds.add((value.type.WhichOneof("value") or "tensor").removesuffix("_type"))
            codes.add(value.type.tensor_type.elem_type)
        codes |= {tensor.data_type for tensor in graph.initializer}
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            codes.add(attribute.i if attribute.name == "to" else attribute.t.data_type)
    names = {TensorProto.DataType.Name(code) for code in codes - {TensorProto.UNDEFINED}}
    return (kinds - {"tensor"}) | {name.lower() for name in names - OFFERED}


def row_of(case: TestCase, listed: list[str]) -> str | None:
    nodes = case.model.graph.node
    if len(nodes) == 1 and "_expanded" not in case.name:
        return nodes[0].op_type if nodes[0].op_type in listed and not nodes[0].domain else None
    used = [node for graph in graphs(case.model.graph) for node in graph.node]
    return EXPANDED if all(node.op_type in listed and not node.domain for node in used) else None


def raise_opset(model: onnx.ModelProto) -> None:
    """A case carries the opset in which its operator last changed, which may be before ours."""
    for opset in model.opset_import:
        if not opset.domain and opset.version < FIRST_OPSET:
            used = {node.op_type for node in model.graph.node}
            since = [onnx.defs.get_schema(op, FIRST_OPSET).since_version for op in used]
            if max(since) <= opset.version:
                opset.version = FIRST_OPSET


def array(value: object) -> np.ndarray:
    return onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.array(value)


def write_case(case: TestCase, folder: Path) -> None:
    folder.mkdir()
    raise_opset(case.model)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    [(inputs, _)] = case.data_sets
    names = [value.name for value in case.model.graph.input]
    tensors = {name: array(value).copy() for name, value in zip(names, inputs, strict=True)}
    save_file(tensors, folder / "inputs.safetensors")


def fault(case: TestCase, folder: Path) -> str | None:
    """What is wrong with the results, by the case's own tolerances."""
    [(_, wanted)] = case.data_sets
    for place in PLACES:
        if (error := folder / f"{place}.txt").exists():
            return f"{place}: {error.read_text()}"
        got = load_file(folder / f"{place}.safetensors")
        for output, want in zip(case.model.graph.output, map(array, wanted), strict=True):
            ours = got[output.name]
            try:
                if want.dtype.kind == "f":
                    np.testing.assert_allclose(ours, want, case.rtol, case.atol, strict=True)
                else:
                    np.testing.assert_array_equal(ours, want, strict=True)
            except AssertionError as mismatch:
                return f"{place}: {output.name}: {' '.join(str(mismatch).split())}"
    return None


def write_page(rows: list[str], counts: dict[str, Counter], types: dict[str, set[str]]) -> None:
    """Replaces the table at the end of the page."""
    header = "| Operator | Node tests | Passed | Left out for their types |\n"
    lines = [PAGE.read_text().split(header)[0], header, "|---|---|---|---|\n"]
    counts["All"] = sum(counts.values(), Counter())
    for row in [*rows, "All"]:
        count = counts[row]
        left_out = ": ".join(filter(None, [str(count["left out"]), ", ".join(sorted(types[row]))]))
        lines.append(f"| {row} | {count.total()} | {count['passed']} | {left_out} |\n")
    PAGE.write_text("".join([*lines, f"\nCounted with onnx {onnx.__version__}.\n"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help=f"default: all; or {EXPANDED}")
    parser.add_argument("--write", action="store_true", help=f"update {PAGE.name}")
    arguments = parser.parse_args()
    listed = subprocess.check_output(RUNNER, cwd=ROOT, text=True).split()
    if unknown := set(arguments.operators) - {*listed, EXPANDED}:
        parser.error(f"the library does not list {sorted(unknown)}")
    if arguments.write and arguments.operators:
        parser.error("--write needs a run of all operators")
    rows = arguments.operators or listed

    counts: dict[str, Counter] = defaultdict(Counter)
    types: dict[str, set[str]] = defaultdict(set)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = []
        for case in all_cases():
            if (row := row_of(case, listed)) is None or row not in rows:
                continue
            if missing := missing_types(case):
                counts[row]["left out"] += 1
                types[row] |= missing
            else:
                write_case(case, Path(scratch, case.name))
                chosen.append((row, case))
        subprocess.run([*RUNNER, scratch], cwd=ROOT, check=True)
        for row, case in chosen:
            wrong = fault(case, Path(scratch, case.name))
            counts[row]["failed" if wrong else "passed"] += 1
            if wrong:
                print(f"FAILED {case.name}: {wrong[:400]}")
    total = sum(counts.values(), Counter())
    print(", ".join(f"{total[outcome]} {outcome}" for outcome in ("passed", "failed", "left out")))
    if total["failed"]:
        sys.exit(1)
    if arguments.write:
        write_page(rows, counts, types)


if __name__ == "__main__":
    main()
