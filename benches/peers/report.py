"""The results as Markdown."""

from collections.abc import Callable, Sequence

from layers import read_layers
from protocol import (
    BOTH_PASSES,
    DEVICE,
    FORWARD,
    INPUT_GRADIENT,
    ORIGINALS,
    OURS,
    ROUND_TRIP,
    WHEEL,
    WITHOUT_WINOGRAD,
)
from ratios import (
    FORWARD_PEERS,
    GRADIENTS,
    Ratios,
    Target,
    costs,
    known,
    mean,
    over_plain,
    over_rust,
    speedups,
    targets,
)
from results import CRF, LAYERS, ONNX, PYTHON, RESNET, ROI, SAMPLING, TRAINING, Results

# A heading, each case's cell, and the cell under them.
Column = tuple[str, Callable[[str], str], str]


def plain(text: object) -> str:
    """Text from a driver or a library, made safe for a line of Markdown."""
    return "".join(f"\\{c}" if c in "\\`*[]<>|&" else c for c in " ".join(str(text).split()))


def times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{ratio:.2f}×"


def table(rows: Sequence[Sequence[str]], *, figures: bool = True) -> str:
    rule = ["---", *["---:" if figures else "---"] * (len(rows[0]) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])


def section(results: Results, title: str, group: str, columns: list[Column]) -> list[str]:
    cases = results.cases(group)
    rows = [["Case", *(heading for heading, _, _ in columns)]]
    rows += [[case, *(cell(case) for _, cell, _ in columns)] for case in cases]
    if group == LAYERS:
        rows.append(["**geometric mean**", *(last for _, _, last in columns)])
    return [f"## {title}", table(rows)] if cases else []


def milliseconds(results: Results, direction: str, *sides: str, label: str = "") -> list[Column]:
    def column(side: str) -> Column:
        def cell(case: str) -> str:
            seconds = results.seconds(case, direction, side)
            if seconds is None:
                return "–"
            return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"

        return f"{side} {label}".strip(), cell, ""

    return [column(side) for side in sides if side in results.sides]


def ratio_column(heading: str, ratios: Ratios) -> list[Column]:
    column = (heading, lambda case: times(ratios[case]), f"**{times(mean(ratios))}**")
    return [column] if known(ratios) else []


def against(results: Results, group: str, direction: str, *peers: str) -> list[Column]:
    """Each side's time, and then our speed over each peer."""
    columns = milliseconds(results, direction, OURS, *peers)
    for peer in peers:
        columns += ratio_column(f"Speed over {peer}", speedups(results, group, direction, peer))
    return columns


def measurements(results: Results) -> list[str]:
    best = speedups(results, LAYERS, ROUND_TRIP, *FORWARD_PEERS)
    columns = against(results, LAYERS, ROUND_TRIP, *FORWARD_PEERS, "torch")
    columns += ratio_column("Speed over the better of ncnn and onnxruntime", best)
    parts = section(results, "Forward, with upload and read-back", LAYERS, columns)
    for direction, name in GRADIENTS.items():
        columns = against(results, LAYERS, direction, "tinygrad", "torch")
        columns += milliseconds(results, WITHOUT_WINOGRAD, OURS, label="forward, no Winograd")
        columns += ratio_column("Time over forward", costs(results, LAYERS, direction))
        parts += section(results, f"{name}, on the device", LAYERS, columns)
    columns = against(results, RESNET, ROUND_TRIP, "ncnn")
    parts += section(results, "ResNet-18 at 224×224, with upload and read-back", RESNET, columns)
    work = "512 ROIs"
    parts += section(results, f"ROI forward, {work}", ROI, against(results, ROI, FORWARD, "torch"))
    columns = against(results, ROI, INPUT_GRADIENT, "torch")
    columns += ratio_column("Time over forward", costs(results, ROI, INPUT_GRADIENT))
    parts += section(results, f"ROI backward, {work}", ROI, columns)
    columns = against(results, ROI, BOTH_PASSES, "torch")
    parts += section(results, f"ROI forward and backward, {work}", ROI, columns)
    columns = against(results, SAMPLING, FORWARD, "torch")
    columns += ratio_column("Time over plain, no Winograd", over_plain(results))
    parts += section(results, "Sampling forward", SAMPLING, columns)
    columns = against(results, SAMPLING, BOTH_PASSES, "torch")
    columns += ratio_column("Time over forward", costs(results, SAMPLING, BOTH_PASSES))
    parts += section(results, "Sampling forward and backward", SAMPLING, columns)
    title = "Dense CRF of 21 labels at 500×500, 10 iterations, with upload and read-back"
    parts += section(results, title, CRF, against(results, CRF, ROUND_TRIP, "pydensecrf"))
    columns = against(results, ONNX, ROUND_TRIP, "onnxruntime", "torch")
    parts += section(results, "ONNX models, with upload and read-back", ONNX, columns)
    columns = milliseconds(results, ROUND_TRIP, OURS, DEVICE, "torchvulkan", "torch")
    columns += ratio_column("Device's time over Rust's", over_rust(results))
    for peer in ("torchvulkan", "torch"):
        speeds = speedups(results, TRAINING, ROUND_TRIP, peer, ours=DEVICE)
        columns += ratio_column(f"Device's speed over {peer}", speeds)
    parts += section(results, "A training step of ResNet-18 at 224×224", TRAINING, columns)
    columns = milliseconds(results, ROUND_TRIP, WHEEL, ORIGINALS)
    speeds = speedups(results, PYTHON, ROUND_TRIP, ORIGINALS, ours=WHEEL)
    columns += ratio_column("Speed over the original", speeds)
    return parts + section(results, "From Python, through the host", PYTHON, columns)


def setting(results: Results) -> list[str]:
    adapter = results.sides[OURS]["adapter"]
    rows = [["Side", "Version", "Adapter", "Largest error"]]
    for side, greeting in results.sides.items():
        errors = [t.error for t in results.timings if t.side == side and t.error is not None]
        name = adapter["name"] if side == OURS else greeting["adapter"]
        largest = f"{max(errors):.1e}" if errors else "–"
        rows.append([side, plain(greeting["version"]), plain(name), largest])
    hardware = "{name} ({backend}, {kind}), {driver}. {system}, {cpus} CPUs."
    return [
        "# inbounds and its peers",
        plain(hardware.format(**adapter, **results.machine)),
        f"All in f32. Times are medians in ms; rounds: {results.rounds}.",
        table(rows, figures=False),
    ]


def omissions(results: Results) -> list[str]:
    lines = [f"- {side}: {plain(reason)}" for side, reason in results.left_out.items()]
    for timing in results.timings:
        if timing.failure:
            task = ", ".join(filter(None, [timing.case, timing.direction, timing.way]))
            lines.append(f"- {timing.side} ({task}): {plain(timing.failure[:300])}")
    return ["## Left out", "\n".join(lines)] if lines else []


def target_row(results: Results, target: Target) -> list[str]:
    row = [target.work, f"{'at most' if target.at_most else 'at least'} {target.bound:g}×"]
    if (judged := target.judged()) is None:
        return [*row, "–", "not measured"]
    (name, figure), ratios = judged, known(target.ratios)
    measured = times(figure)
    if len(ratios) > 1 and not target.on_average:
        held = sum(map(target.holds, ratios.values()))
        measured += f" at worst ({name}); holds on {held} of {len(ratios)}"

    gaps = []
    layers = {layer.name for layer in read_layers()}
    expected = len(layers if layers & set(target.ratios) else target.ratios)
    if len(ratios) < expected:
        gaps.append(f"only {len(ratios)} of {expected} cases")
    for peer in target.peers:
        if absent := sum(results.seconds(case, ROUND_TRIP, peer) is None for case in ratios):
            gaps.append(f"{absent} without {peer}")
    verdict = "met" if target.holds(figure) else "**missed**"
    return [*row, measured, f"{verdict} ({', '.join(gaps)})" if gaps else verdict]


def markdown(results: Results) -> str:
    rows = [["Work", "Target", "Measured", "Result"]]
    rows += [target_row(results, target) for target in targets(results)]
    ending = ["## Targets", "They are set for lavapipe on Mesa 26.", table(rows, figures=False)]
    parts = [*setting(results), *measurements(results), *omissions(results), *ending]
    return "\n\n".join(parts) + "\n"
