"""What a run has measured. `results.json` is this, field for field."""

from dataclasses import dataclass, field
from statistics import median

from protocol import Message

LAYERS, RESNET, ROI, CRF, ONNX = "layers", "resnet", "roi", "crf", "onnx"
SAMPLING, PYTHON, TRAINING = "sampling", "python", "training"
COLD, WARM = "first result, cold shader cache", "first result, warm shader cache"


@dataclass
class Timing:
    """One side on one task."""

    group: str
    case: str
    side: str
    direction: str
    way: str
    rounds: list[float] = field(default_factory=list)
    """In each round, the median seconds of a run."""
    error: float | None = None
    """The largest difference from the reference, over the larger of 1 and its largest value."""
    failure: str | None = None


@dataclass
class Results:
    machine: Message
    rounds: int
    format_version: int = 1
    sides: dict[str, Message] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)

    def cases(self, group: str) -> list[str]:
        return list(dict.fromkeys(timing.case for timing in self.timings if timing.group == group))

    def seconds(self, case: str, direction: str, *sides: str) -> float | None:
        """The median time of the fastest of `sides`, counting only those whose result was right."""
        medians = (
            median(timing.rounds)
            for timing in self.timings
            if (timing.case, timing.direction) == (case, direction)
            and timing.side in sides
            and timing.failure is None
        )
        return min(medians, default=None)
