"""The speed ratios as a picture."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from protocol import BOTH_PASSES, DEVICE, FORWARD, INPUT_GRADIENT, OURS, ROUND_TRIP
from ratios import FORWARD_PEERS, GRADIENTS, Ratios, known, mean, speedups
from results import CRF, LAYERS, ONNX, RESNET, ROI, SAMPLING, TRAINING, Results

AHEAD, BEHIND = "#2b6cb0", "#c05621"


def panels(results: Results) -> list[dict[str, Ratios]]:
    """Rows of panels by title. Those of a row have the same cases."""
    peers = [peer for peer in FORWARD_PEERS if peer in results.sides]
    rival = " and ".join(peers) if len(peers) < 2 else "the better of " + " and ".join(peers)
    directions = {ROUND_TRIP: "Forward", **GRADIENTS}
    layers = [
        {f"Forward\nover {rival}": speedups(results, LAYERS, ROUND_TRIP, *peers)}
        | {
            f"{n}\nover tinygrad": speedups(results, LAYERS, d, "tinygrad")
            for d, n in GRADIENTS.items()
        },
        {
            f"{n}\nover PyTorch": speedups(results, LAYERS, d, "torch")
            for d, n in directions.items()
        },
    ]
    rows = [{t: r | {"geometric mean": mean(r)} for t, r in row.items()} for row in layers]
    rows.append({"ResNet-18 over ncnn": speedups(results, RESNET, ROUND_TRIP, "ncnn")})
    roi = {"ROI forward": FORWARD, "ROI backward": INPUT_GRADIENT}
    rows.append(
        {f"{n} over torchvision": speedups(results, ROI, d, "torch") for n, d in roi.items()}
    )
    passes = {"Sampling forward": FORWARD, "Sampling forward and backward": BOTH_PASSES}
    rows.append(
        {f"{n} over PyTorch": speedups(results, SAMPLING, d, "torch") for n, d in passes.items()}
    )
    rows.append({"Dense CRF over pydensecrf": speedups(results, CRF, ROUND_TRIP, "pydensecrf")})
    models = speedups(results, ONNX, ROUND_TRIP, "onnxruntime")
    rows.append({"ONNX models over onnxruntime": models})
    steps = speedups(results, TRAINING, ROUND_TRIP, "torchvulkan", ours=DEVICE)
    rows.append({"PyTorch's training step over torchvulkan": steps})
    rows = [{title: ratios for title, ratios in row.items() if known(ratios)} for row in rows]
    return [row for row in rows if row]


def bars(axes: Axes, title: str, ratios: Ratios) -> None:
    """Bars start at 1×, on a logarithmic axis, so that twice and half are equally long."""
    for place, ratio in enumerate(ratios.values()):
        if ratio is not None:
            axes.barh(place, ratio - 1, left=1, color=AHEAD if ratio >= 1 else BEHIND)
        label = "not measured" if ratio is None else f"{ratio:.2f}×"
        at = (max(ratio or 1, 1), place)
        axes.annotate(label, at, (4, 0), textcoords="offset points", va="center", fontsize=9)
    low, high = min(1, *known(ratios).values()) / 1.2, max(2, *known(ratios).values())
    axes.set_xscale("log")
    axes.set(xlim=(low, high * (high / low) ** 0.25), ylim=(len(ratios) - 0.4, -0.6))
    axes.xaxis.set_major_locator(LogLocator(base=2, numticks=8))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    axes.set_title(title, fontsize=10)


def draw(results: Results, path: Path) -> None:
    """Writes nothing if no peer was measured."""
    rows = panels(results)
    if not rows:
        return
    heights = [0.9 + 0.25 * len(next(iter(row.values()))) for row in rows]
    figure = Figure(figsize=(12, sum(heights) + 0.5), layout="constrained")
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    for index, row in enumerate(rows):
        plots = figure.add_subfigure(grid[index]).subplots(1, len(row), sharey=True, squeeze=False)
        for axes, (title, ratios) in zip(plots[0], row.items(), strict=True):
            bars(axes, title, ratios)
    where = "{name}, {driver}".format(**results.sides[OURS]["adapter"])
    figure.suptitle(f"Speed of inbounds over its peers, in f32\n{where}", parse_math=False)
    figure.savefig(path, dpi=110)
