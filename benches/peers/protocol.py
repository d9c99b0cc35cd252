"""How the comparison talks to its workers, one process for each side.

A worker greets with its `version`, and with its `operators` if it enters only some. It then answers
each line of JSON on its input with one line. Any reply may be `{"error"}` instead.

| `command` | Fields           | Effect                                                          |
|-----------|------------------|-----------------------------------------------------------------|
| `load`    | `key`, `task`    | Prepares the task, and runs it once                             |
| `time`    | `key`, `seconds` | Runs it until that time has passed; replies each run's `seconds` |
| `save`    | `key`, `path`    | Writes the last run's result, as raw f32 in row-major order     |
| `clear`   |                  | Forgets every task                                              |
"""

import contextlib
import json
import os
import queue
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Message = dict[str, Any]

OURS = "inbounds"
# The Python package, and what it stands in for.
WHEEL, ORIGINALS = "wheel", "originals"
# PyTorch on our device.
DEVICE = "device"

TRAINING_STEP = "resnet18_training"

# In this direction a run uploads the input and reads the result back. In the others, all stays on
# the device, and a run ends when the device is idle.
ROUND_TRIP = "round_trip"
FORWARD = "forward"
WITHOUT_WINOGRAD = "forward_without_winograd"
INPUT_GRADIENT = "input_gradient"
WEIGHT_GRADIENT = "weight_gradient"
BOTH_PASSES = "forward_and_backward"


@dataclass(frozen=True)
class Task:
    operator: str
    direction: str
    inputs: str
    """The path of a safetensors file."""
    params: Message = field(default_factory=dict)
    way: str = ""
    """Which to take, for a side that has several ways to do this. Its fastest counts."""


class SideError(Exception):
    """A side cannot do what it was asked."""


class Worker:
    """A side's process. After a crash or a hang, `alive` is false."""

    def __init__(
        self, command: list[str], log: Path, timeout: float, environment: dict[str, str]
    ) -> None:
        self.log, self.timeout = log, timeout
        try:
            with log.open("ab") as errors:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=os.environ | environment,
                )
        except OSError as error:
            raise SideError(f"could not start: {error}") from error
        self.replies: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self.listen, daemon=True).start()
        try:
            self.greeting = self.receive()
        except SideError:
            self.stop()
            raise

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def listen(self) -> None:
        for line in self.process.stdout or []:
            # Some drivers print to standard output.
            if line.startswith(b"{"):
                self.replies.put(line)
        self.replies.put(b"")

    def ask(self, command: str, **fields: object) -> Message:
        if not self.alive or self.process.stdin is None:
            raise SideError(f"its process has ended; see {self.log.name}")
        # If the pipe is broken, `receive` says why.
        with contextlib.suppress(OSError):
            self.process.stdin.write(json.dumps({"command": command} | fields).encode() + b"\n")
            self.process.stdin.flush()
        return self.receive()

    def receive(self) -> Message:
        try:
            line = self.replies.get(timeout=self.timeout)
        except queue.Empty:
            self.stop()
            raise SideError(f"no answer in {self.timeout} s") from None
        if not line:
            self.stop()
            raise SideError(f"ended with status {self.process.returncode}; see {self.log.name}")
        reply: Message = json.loads(line)
        if "error" in reply:
            raise SideError(reply["error"])
        return reply

    def stop(self) -> None:
        """Lets it end by itself if it will, so that its driver finishes writing its cache."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            if self.process.stdin:
                self.process.stdin.close()
            self.process.wait(timeout=5)
        self.process.kill()
        self.process.wait()
