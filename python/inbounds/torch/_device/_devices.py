"""The adapters that PyTorch numbers, and which of them is current."""

import os
import threading
from collections.abc import Callable

import torch

from ... import _native, _runtime
from ...errors import ForkedError, InvalidArgumentError

NAME = "inbounds"

Device = torch.device | str | int | None

_opened: dict[int, _native.Gpu] = {}
_opening = threading.Lock()
_listed: list[tuple[int, str]] | None = None
_forked = False
# PyTorch's own threads cannot be told which device is current, so they follow the main thread.
_current = threading.local()
_current_on_main = 0
# Called before a device other than 0 becomes current.
on_leaving_first: list[Callable[[], None]] = []


def adapters() -> list[tuple[int, str]]:
    """Each device's place among all adapters, and its name.

    They are the best that the environment allows, and the others of its backend: so no card is
    counted twice. A software driver does not count beside a real GPU.
    """
    global _listed
    if _listed is None:
        wanted = os.environ.get("WGPU_ADAPTER_NAME", "").lower()
        found = [
            (place, name, (backend, kind == "software"))
            for place, (name, backend, kind) in enumerate(_native.Gpu.adapters())
            if wanted in name.lower() and _allowed(backend)
        ]
        _listed = [(place, name) for place, name, group in found if group == found[0][2]]
    return _listed


def _allowed(backend: str) -> bool:
    spellings = {"vk": "vulkan", "mtl": "metal", "d3d12": "dx12"}
    words = os.environ.get("WGPU_BACKEND", "").lower().replace(",", " ").split()
    return not words or backend.lower() in (spellings.get(word, word) for word in words)


def gpu(index: int) -> _native.Gpu:
    """The device `inbounds:index`, opened at its first use. The whole package shares device 0."""
    if (found := _opened.get(index)) is not None:
        return found
    if _forked:
        raise ForkedError(
            f"a process that was forked after {NAME} had loaded a driver cannot use the device; "
            "keep a DataLoader's tensors on the CPU, or use the start method 'spawn'"
        )
    with _opening:
        if index not in _opened:
            _native.keep_notices()
            _opened[index] = _native.Gpu(adapters()[checked(index)][0]) if index else _runtime.gpu()
            adapters()  # A forked child could no longer list them.
        found = _opened[index]
    _runtime.log_notices()
    return found


def opened() -> dict[int, _native.Gpu]:
    return dict(_opened)


def forget(index: int) -> None:
    """Has the next call open a lost device anew."""
    if _opened.pop(index, None) is _runtime._gpu:
        _runtime._gpu = None


def checked(index: int) -> int:
    if index and not 0 < index < len(adapters()):
        names = ", ".join(f"{NAME}:{own} ({name})" for own, (_, name) in enumerate(adapters()))
        raise InvalidArgumentError(f"there is no device {NAME}:{index}, only: {names or 'none'}")
    return index


def current() -> int:
    return getattr(_current, "index", _current_on_main)


def make_current(index: int) -> None:
    global _current_on_main
    for call in on_leaving_first if checked(index) else []:
        call()
    _current.index = index
    if threading.current_thread() is threading.main_thread():
        _current_on_main = index


def index_of(device: Device) -> int:
    """The index that `device` names, or else the current one."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != NAME:
            raise InvalidArgumentError(f"expected an {NAME} device, but got {device}")
        device = device.index
    return current() if device is None else checked(device)


def is_forked() -> bool:
    """Whether this process was forked from one that had loaded a driver."""
    return _forked


def _after_fork() -> None:
    global _forked, _opening
    _forked = _listed is not None or _runtime._gpu is not None
    _opening = threading.Lock()
    _opened.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
