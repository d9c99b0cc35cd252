"""The shared device, and the threads that wait for it."""

import atexit
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

from . import _native
from .errors import DeviceLostError

P = ParamSpec("P")
T = TypeVar("T")

# How often a wait looks for Ctrl-C, in seconds.
POLL = 0.1

log = logging.getLogger("inbounds")

_gpu: _native.Gpu | None = None
_opening = threading.Lock()
# The job queues of the workers that have nothing to do.
_idle: list[SimpleQueue[Any]] = []


def gpu() -> _native.Gpu:
    """The device that all threads share."""
    global _gpu
    with _opening:
        if _gpu is None:
            _gpu = _native.Gpu()
        return _gpu


def device_work(function: Callable[P, T]) -> Callable[P, T]:
    """Lets Ctrl-C end the wait for `function`, and logs the notices that it leaves.

    Only the main thread handles signals, and not while it is in a driver. So it hands the call to a
    worker, which finishes alone if the wait ends early.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        global _gpu
        _native.keep_notices()
        try:
            # The workers no longer run once the interpreter is being torn down.
            if threading.get_ident() == threading.main_thread().ident and not sys.is_finalizing():
                return _on_worker(functools.partial(function, *args, **kwargs))
            return function(*args, **kwargs)
        except DeviceLostError:
            _gpu = None
            raise
        finally:
            log_notices()

    return call


def log_notices() -> None:
    for level, message in _native.take_notices():
        log.log(level, "%s", message)


@device_work
def adapter() -> str:
    """Opens the device, and describes its adapter. `WGPU_ADAPTER_NAME` chooses another."""
    return gpu().adapter


def _on_worker(job: Callable[[], T]) -> T:
    if _idle:
        jobs = _idle.pop()
    else:
        jobs = SimpleQueue()
        try:
            threading.Thread(target=_serve, args=(jobs,), name="inbounds", daemon=True).start()
        except RuntimeError:  # No thread starts while the interpreter shuts down.
            return job()
    outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
    jobs.put((job, outcomes))
    while True:
        try:
            result, error = outcomes.get(timeout=POLL)
        except Empty:
            continue
        if error is None:
            return result
        try:
            raise error
        finally:
            # Its traceback holds this frame, and would keep the failed call's tensors alive.
            del error


def _serve(jobs: SimpleQueue[Any]) -> None:
    while _do(jobs, *jobs.get()):
        pass


def _do(jobs: SimpleQueue[Any], job: Callable[[], Any], outcomes: SimpleQueue[Any]) -> bool:
    """Says whether the worker stays. One is enough, once the calls that Ctrl-C left are done."""
    outcome: list[Any] = []
    try:
        outcome.append((job(), None))
    except BaseException as error:
        outcome.append((None, error))
    if stays := not _idle:
        _idle.append(jobs)
    # An error's traceback holds this frame, which must not hold the error.
    outcomes.put(outcome.pop())
    return stays


def _forget_threads() -> None:
    global _opening
    _opening = threading.Lock()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
atexit.register(_native.guard_exit)
