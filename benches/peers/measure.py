"""Lets the sides take turns, and checks what each computed.

Each side is one long-lived process, and only one computes at a time. For each case, every side
loads the same inputs, runs once, and takes an untimed turn. Then come the rounds, each beginning
one entry later. A turn repeats the work for at least 50 ms and gives the median. A figure is the
median of the turns. Work that takes over half a second has no untimed turn, and three rounds at
most. Times from different runs are never divided.

The result of each side's last timed run must be within a tolerance of the reference. The
tolerance is a fraction of the reference's largest value, or of 1 if that is larger.
"""

import contextlib
import json
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import median

import numpy as np
from cases import Entry
from protocol import ORIGINALS, OURS, WHEEL, Message, SideError, Task, Worker
from results import COLD, PYTHON, RESNET, WARM, Timing

# A turn repeats a quick task for this long.
TURN_SECONDS = 0.05
# A task that takes longer than this for a run, and each start of a process, gets fewer rounds.
SLOW_SECONDS, SLOW_ROUNDS = 0.5, 3
SHADER_CACHES = ["XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"]


class Harness:
    """The long-lived workers. Only one of them computes at a time."""

    def __init__(self, options: Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.workers: dict[str, Worker] = {}
        self.ours: Message = {}

    def start(self, side: str, environment: dict[str, str]) -> Worker:
        serve = [sys.executable, str(Path(__file__).with_name("serve.py"))]
        command = [*serve, side, json.dumps(self.ours)]
        if side == OURS:
            command = [str(self.options.worker), "--serve"]
        return Worker(command, self.options.out / f"{side}.log", self.options.timeout, environment)

    def join(self, side: str) -> Message:
        """Starts a side's worker unless it runs, and returns its greeting. Ours comes first."""
        if side not in self.workers or not self.workers[side].alive:
            self.workers[side] = self.start(side, {})
        if side == OURS:
            self.ours = self.workers[side].greeting
        return self.workers[side].greeting

    def close(self) -> None:
        for worker in self.workers.values():
            worker.stop()

    def enters(self, entry: Entry) -> bool:
        if entry.side not in self.workers:
            return False
        operators = self.workers[entry.side].greeting.get("operators")
        return operators is None or entry.task.operator in operators

    def compare(self, group: str, case: str, entries: list[Entry]) -> list[Timing]:
        """Times `entries` in rounds, each of which begins one entry later."""
        entered = [
            (str(key), entry, Timing(group, case, entry.side, entry.task.direction, entry.task.way))
            for key, entry in enumerate(entries)
            if self.enters(entry)
        ]
        for key, entry, timing in entered:
            with recording_failure(timing):
                self.join(entry.side)
                self.workers[entry.side].ask("load", key=key, task=asdict(entry.task))

        for turn in range(-1, self.options.rounds):
            first = turn % len(entered)
            for key, entry, timing in entered[first:] + entered[:first]:
                slow = min(timing.rounds, default=0) > SLOW_SECONDS
                wanted = min(self.options.rounds, SLOW_ROUNDS) if slow else self.options.rounds
                if timing.failure is None and len(timing.rounds) < wanted:
                    with recording_failure(timing):
                        reply = self.workers[entry.side].ask("time", key=key, seconds=TURN_SECONDS)
                        seconds = median(reply["seconds"])
                        # The first turn warms up. For slow work, the run at loading did that.
                        if turn >= 0 or seconds > SLOW_SECONDS:
                            timing.rounds.append(seconds)

        for key, entry, timing in entered:
            if timing.failure is None:
                with recording_failure(timing):
                    self.check(self.workers[entry.side], key, entry, timing)
        for worker in self.workers.values():
            with contextlib.suppress(SideError):
                worker.ask("clear")
        return [timing for _, _, timing in entered]

    def against_original(self, case: str, task: Task) -> list[Timing]:
        """Times a stand-in beside its original, whose result is the reference."""
        if not {WHEEL, ORIGINALS} <= set(self.workers):
            return []
        missing = Timing(PYTHON, case, ORIGINALS, task.direction, task.way)
        with recording_failure(missing):
            self.join(ORIGINALS)
            self.workers[ORIGINALS].ask("load", key="reference", task=asdict(task))
            want = self.result(self.workers[ORIGINALS], "reference")
        if missing.failure:
            return [missing]
        tolerance = 2e-3 if task.params["package"] == "pydensecrf" else 1e-4
        entries = [Entry(side, task, want, tolerance) for side in (WHEEL, ORIGINALS)]
        return self.compare(PYTHON, case, entries)

    def first_results(self, entries: list[Entry]) -> list[Timing]:
        """Times fresh processes: with an empty shader cache, and then with what that left there.

        Our time includes starting the process. A peer's starts after Python and all imports have
        loaded. The weights are in the system's file cache for both.
        """
        # The cache can be moved only on Linux, for Mesa and NVIDIA.
        states = [COLD, WARM] if sys.platform == "linux" else [WARM]
        entered = [
            (
                entry,
                [Timing(RESNET, state, entry.side, entry.task.direction, "") for state in states],
            )
            for entry in entries
            if entry.side in self.workers
        ]
        for turn in range(min(self.options.rounds, SLOW_ROUNDS)):
            first = turn % len(entered)
            for entry, timings in entered[first:] + entered[:first]:
                with tempfile.TemporaryDirectory(dir=self.scratch) as cache:
                    for timing in timings:
                        if timing.failure is None:
                            with recording_failure(timing):
                                self.first_result(entry, timing, cache)
        return [timing for _, timings in entered for timing in timings]

    def first_result(self, entry: Entry, timing: Timing, cache: str) -> None:
        start = time.perf_counter()
        worker = self.start(entry.side, dict.fromkeys(SHADER_CACHES, cache))
        try:
            reply = worker.ask("load", key="first", task=asdict(entry.task))
            elapsed = time.perf_counter() - start
            busy = elapsed if entry.side == OURS else worker.greeting["busy"] + reply["busy"]
            timing.rounds.append(busy)
            self.check(worker, "first", entry, timing)
        finally:
            worker.stop()

    def result(self, worker: Worker, key: str) -> np.ndarray:
        path = self.scratch / "result.f32"
        worker.ask("save", key=key, path=str(path))
        values = np.fromfile(path, np.float32)
        path.unlink()
        return values

    def check(self, worker: Worker, key: str, entry: Entry, timing: Timing) -> None:
        """Holds the result of the last timed run against the reference."""
        got, want = self.result(worker, key), entry.want
        if got.size != want.size:
            raise SideError(f"wrong result: {got.size} values instead of {want.size}")
        if not np.isfinite(got).all():
            raise SideError("wrong result: not finite")
        got, want = got.reshape(want.shape) / entry.units, want / entry.units
        timing.error = float(np.abs(got - want).max(initial=0) / np.abs(want).max(initial=1))
        if timing.error > entry.tolerance:
            raise SideError(f"wrong result: off by {timing.error:.1e}")


@contextlib.contextmanager
def recording_failure(timing: Timing) -> Iterator[None]:
    try:
        yield
    except SideError as error:
        timing.failure = str(error)
