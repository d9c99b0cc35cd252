"""Stand-ins for compiled extensions, so that code written for those runs with no compiler.

    pip install mmcv-lite==2.1.0 mmdet==3.3.0
    python -m inbounds.compat [--torchvision] tools/train.py CONFIG    # or -m MODULE

That installs the stand-ins in the script, and in the Python processes that it starts. In a script
of your own, call `install` instead. With PyTorch 2.6 or later, mmengine needs
`TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1` to load its own checkpoints.

What is replaced
    - `mmcv._ext`: nms, softnms, nms_rotated, box_iou_rotated, roi_pool, roi_align,
      roi_align_rotated, deform_conv, modulated_deform_conv, ms_deform_attn and sigmoid_focal_loss.
      Any other function raises `UnsupportedError` when it is called.
    - `MultiScaleDeformableAttention` and `groundingdino._C`. The attention layers of mmcv and
      GroundingDINO then call the stand-in on every device, except while traced or exported.
    - `pydensecrf`, by `inbounds.densecrf`.
    - On request, torchvision's kernels: nms, box_iou_rotated, roi_pool, roi_align, ps_roi_pool,
      ps_roi_align and deform_conv2d. Its quantized kernels stay.
    - mmengine's `InstanceData` accepts indices of any device, such as `"inbounds"`.

Where the work runs
    The stand-ins compute in `float32`, and tensors go through the host. On the device `"inbounds"`,
    torchvision's operators and mmcv's NMS, average roi_align and deformable operators do not.
    The host itself computes soft-NMS, rotated IoF, the choice among the samples of max roi_align,
    and the gradients of max roi_align and roi_pool. The focal loss is made of PyTorch's operators.

Deliberate differences from the originals
    - A ROI with a bad image index, or a value that is not finite, gives zeros and a warning.
      The stand-ins have no `strict`; the operators of `inbounds.torch.ops` do.
    - NMS drops a box that is not finite, in `batched_nms` too.
    - An offset that is not finite samples 0.
    - These are errors: level sizes that do not add up, a focal label with no weight, a negative
      IoU threshold, and a `spatial_scale` of 0.
    - Of equal scores, the lower index wins. Rotated NMS suppresses strictly above the threshold,
      as mmcv does on CUDA.
    - A NaN counts as a maximum. Max roi_align of an empty box gives 0.
    - The focal loss does not clamp its logarithm.
    - roi_pool's bins are divided exactly, and ps_roi_pool's gradient is that of its forward pass.

Quirks of mmcv that are kept
    - nms_rotated ignores `labels`.
    - A deformable tap at exactly −1 has no offset gradient.
    - A modulated convolution reads the start of an offset map that is too large, as DyHead needs.
"""

import importlib.util
import sys
import threading

from .. import _runtime
from . import _imports

__all__ = ["install"]

_lock = threading.RLock()
_finder = _imports.Finder()


def install(*, torchvision: bool = False) -> None:
    """Installs the stand-ins that `help(inbounds.compat)` lists, for the rest of the process.

    They are used whether or not the originals are installed. Nothing is imported until your code
    imports it, and modules that are already imported are changed in place. The exception is
    pydensecrf: import it after this call. A second call is harmless.

    A spawned worker needs a call of its own. So call this at the top of the script, outside any
    `__main__` guard.

    Args:
        torchvision: Also replaces the kernels of torchvision's operators.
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
        _runtime.log.warning(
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
