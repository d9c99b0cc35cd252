"""Runs the onnx package's node tests of every supported operator, and prints the counts.

    python scripts/onnx/node_tests.py             # needs onnx, numpy and safetensors
    python scripts/onnx/node_tests.py Conv Slice  # only these
    python scripts/onnx/node_tests.py expanded    # the _expanded cases

Each test must pass within its own tolerances four times: with its inputs on the host and on the
device, and each way again as a replay. A test of an opset before 7 is run as opset 7, if its
operator is the same there.

A test is left out only if it uses a type that the library does not support. Doubles are computed
as f32, so one test of Log1p is left out too: no f32 is near enough to its input.

The _expanded cases replace an operator with a graph of others, and are counted only when asked
for. Twelve of them fail, since they write LogSoftmax in a way that f32 cannot resolve.
"""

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
RUNNER = ["cargo", "test", "--quiet", "--all-features", "--test", "onnx_nodes", "--"]
OFFERED = {"FLOAT", "FLOAT16", "DOUBLE", "INT64", "INT32", "INT8", "UINT8", "BOOL"}
FIRST_OPSET = 7
# Where a case's inputs lie, and whether the model has met others of their shapes before.
PLACES = ("host", "device", "host-again", "device-again")
# No f32 is near enough to the input of this one.
NEEDS_DOUBLES = {"test_log1p_near_negative_one_float64"}
# Stands for the cases that replace an operator with a graph of supported ones.
EXPANDED = "expanded"


def all_cases() -> list[TestCase]:
    """The package computes its cases when asked, which is slow, so they are cached."""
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


def print_counts(rows: list[str], counts: dict[str, Counter], types: dict[str, set[str]]) -> None:
    """A line for each operator, with the types for which its tests were left out."""
    print(f"{'operator':<24}{'tests':>6}{'passed':>8}{'failed':>8}{'left out':>10}")
    for row, count in [*((row, counts[row]) for row in rows), ("all", total_of(counts))]:
        numbers = f"{count.total():>6}{count['passed']:>8}{count['failed']:>8}"
        reasons = ", ".join(sorted(types[row]))
        print(f"{row:<24}{numbers}{count['left out']:>10}  {reasons}".rstrip())
    print(f"Counted with onnx {onnx.__version__}.")


def total_of(counts: dict[str, Counter]) -> Counter:
    return sum(counts.values(), Counter())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("operators", nargs="*", help=f"default: all; or {EXPANDED}")
    arguments = parser.parse_args()
    listed = subprocess.check_output(RUNNER, cwd=ROOT, text=True).split()
    if unknown := set(arguments.operators) - {*listed, EXPANDED}:
        parser.error(f"the library does not list {sorted(unknown)}")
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
    print_counts(rows, counts, types)
    sys.exit(total_of(counts)["failed"] > 0)


if __name__ == "__main__":
    main()
