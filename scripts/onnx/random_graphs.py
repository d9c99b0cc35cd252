"""Compares seeded random graphs of many nodes with onnxruntime.

They are drawn to be fused, and to have values on both sides of the limits between the host and the
device: 1,024 elements, and 32 bits. Each runs with its inputs on the host and on the device, and
each way again after other inputs of the same shapes.

Floats must agree to 1e-4 of each output's largest value, or of 1 if that is larger. Integers must
be equal. Where rounding decides one, it must only be the same in all four runs.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from graph_builder import Builder, Draw, Unsuitable
from graph_motifs import MOTIFS
from node_tests import PLACES, ROOT, RUNNER
from safetensors.numpy import load_file, save_file

Tensors = dict[str, np.ndarray]


def draw_graph(seed: int) -> Builder:
    graph = Builder(Draw(seed))
    motifs: list[Callable[[Builder], object]] = graph.draw.some(MOTIFS, 6)
    for _ in range(graph.draw.between(3, 12)):
        with suppress(Unsuitable):
            graph.draw.pick(*motifs)(graph)
    return graph


def difference(got: np.ndarray, want: np.ndarray) -> str | None:
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype} {got.shape}, not {want.dtype} {want.shape}"
    wrong = got != want
    if want.dtype.kind == "f":
        wrong = ~(np.abs(got - want) <= 1e-4 * np.abs(want).max(initial=1))
    return f"has {got[wrong][:3]}, not {want[wrong][:3]}" if wrong.any() else None


def fault(folder: Path, wanted: Tensors, disputed: set[str]) -> str | None:
    """Rounding decides the `disputed` integers, so they need only agree among our own runs."""
    wanted = {name: value for name, value in wanted.items() if name not in disputed}
    for place in PLACES:
        if (error := folder / f"{place}.txt").exists():
            return f"{place}: {error.read_text()}"
        for name, got in load_file(folder / f"{place}.safetensors").items():
            if wrong := difference(got, wanted.setdefault(name, got)):
                return f"{place}: {name} {wrong}"
    return None


def write_case(graph: Builder, folder: Path) -> Tensors:
    model = graph.model()
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    save_file(graph.inputs, folder / "inputs.safetensors")
    others = {name: np.array(np.flip(value), order="C") for name, value in graph.inputs.items()}
    save_file(others, folder / "others.safetensors")
    return graph.run(model, graph.inputs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first graph")
    parser.add_argument("--show", action="store_true", help="print each graph that fails")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    seeds = range(arguments.first, arguments.first + arguments.count)
    graphs = {seed: graph for seed in seeds if (graph := draw_graph(seed)).nodes}
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        folders = {seed: Path(scratch, str(seed)) for seed in graphs}
        wanted = {seed: write_case(graph, folders[seed]) for seed, graph in graphs.items()}
        subprocess.run([*RUNNER, scratch], cwd=ROOT, check=True)
        for seed, graph in graphs.items():
            disputed = {value.name for value in graph.values if value.is_disputed}
            if wrong := fault(folders[seed], wanted[seed], disputed):
                failures += 1
                print(f"FAILED seed {seed}: {wrong[:400]}")
                if arguments.show:
                    print(onnx.printer.to_text(onnx.load(folders[seed] / "model.onnx").graph))
    nodes = sum(len(graph.nodes) for graph in graphs.values())
    print(f"{len(graphs) - failures} graphs passed, {failures} failed, with {nodes} nodes in all")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
