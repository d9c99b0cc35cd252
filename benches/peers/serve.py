"""A peer's worker: `serve.py PEER GREETING`, where GREETING is that of the Rust worker.

The module `side_PEER` has a class `Side`. Its constructor opens the adapter that the greeting
names, or raises `SideError`.
"""

import importlib
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Protocol

import numpy as np
from protocol import Message, SideError, Task


@dataclass
class Work:
    run: Callable[[], Any]
    """One run, which has finished when this returns."""
    to_array: Callable[[Any], np.ndarray]
    """Converts what `run` returned. It is not timed."""
    last: Any = None


class Peer(Protocol):
    def load(self, task: Task) -> Work: ...


def answer(side: Peer, loaded: dict[str, Work], request: Message) -> Message:
    match request["command"]:
        case "load":
            work = loaded[request["key"]] = side.load(Task(**request["task"]))
            work.last = work.run()
        case "time":
            work = loaded[request["key"]]
            times: list[float] = []
            while not times or sum(times) < request["seconds"]:
                start = time.perf_counter()
                work.last = work.run()
                times.append(time.perf_counter() - start)
            return {"seconds": times}
        case "save":
            work = loaded[request["key"]]
            np.ascontiguousarray(work.to_array(work.last), np.float32).tofile(request["path"])
        case "clear":
            loaded.clear()
        case other:
            raise SideError(f"unknown command {other!r}")
    return {}


def failure(error: Exception) -> Message:
    traceback.print_exc()
    kind = "" if isinstance(error, SideError) else f"{type(error).__name__}: "
    return {"error": f"{kind}{error}"}


def main(peer: str, ours: Message) -> None:
    # Whatever the libraries print goes to the log.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(reply: Message, start: float) -> None:
        print(json.dumps(reply | {"busy": time.perf_counter() - start}), file=replies, flush=True)

    start = time.perf_counter()
    try:
        module = importlib.import_module(f"side_{peer}")
        greeting = {"version": version(getattr(module, "DISTRIBUTION", peer))}
        # `busy` leaves out Python's start and the imports.
        start = time.perf_counter()
        side = module.Side(ours)
    except Exception as error:
        send(failure(error), start)
        return
    send(greeting | {"adapter": side.adapter, "operators": getattr(side, "operators", None)}, start)

    loaded: dict[str, Work] = {}
    for line in sys.stdin:
        start = time.perf_counter()
        try:
            reply = answer(side, loaded, json.loads(line))
        except Exception as error:
            reply = failure(error)
        send(reply, start)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
