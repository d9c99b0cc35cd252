"""Stand-ins for compiled extensions, so that code written for those runs unchanged.

Call `install` first, or run the code with ``python -m inbounds.compat SCRIPT``.
"""

import importlib.util
import sys
import threading

from .._runtime import log
from . import _imports

__all__ = ["install"]

_lock = threading.RLock()
_finder = _imports.Finder()


def install(torchvision: bool = False) -> None:
    """Stand in for `mmcv._ext`, `MultiScaleDeformableAttention`, `groundingdino._C` and
    `pydensecrf`, whether or not they are installed, for the rest of the process.

    With `torchvision`, also replace the kernels of torchvision's operators. Nothing is imported
    until your code imports it, and what is already imported is changed in place. A spawned worker
    needs a call of its own, so call this at the top of the script, outside any ``__main__`` guard.
    """
    if torchvision and importlib.util.find_spec("torchvision") is None:
        raise ModuleNotFoundError(
            "install(torchvision=True) replaces the kernels of torchvision, which is not installed",
            name="torchvision",
        )
    with _lock:
        if _finder not in sys.meta_path:
            _take_over_imported()
            sys.meta_path.insert(0, _finder)
        if torchvision and not _finder.torchvision:
            if "torchvision" in sys.modules:
                _imports.replace_kernels(sys.modules["torchvision"])
            _finder.torchvision = True


def _take_over_imported() -> None:
    if "pydensecrf" in sys.modules:
        log.warning(
            "pydensecrf was imported before inbounds.compat.install(), so only later imports of "
            "it get the stand-in; call install() first"
        )
    for name, module in list(sys.modules.items()):
        if name in _imports.ALIASES:
            del sys.modules[name]
        elif module is None:
            continue
        elif name in _imports.EXTENSIONS:
            _imports.fill_extension(module)
        elif _imports.checks_device(name):
            _imports.lift_device_check(module)
        elif name == _imports.MMCV_NMS:
            _imports.guard_batched_nms(module)
        elif name == _imports.MMENGINE_INSTANCES:
            _imports.admit_indices(module)
    # Without an extension, this module goes on without a class that others import from it.
    if bricks := sys.modules.get("mmcv.cnn.bricks.transformer"):
        _imports.supply_later(bricks, "MultiScaleDeformableAttention", "mmcv.ops")
