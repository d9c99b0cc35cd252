"""The PyTorch device. Its modules register their kernels as they are imported."""

import importlib
import threading

import torch

_MODULES = (
    "_views",
    "_copies",
    "_pointwise",
    "_reductions",
    "_sorting",
    "_arranging",
    "_indexing",
    "_factories",
    "_recurrent",
    "_autocast",
    "_convolution",
    "_products",
    "_attention",
    "_softmax",
    "_norms",
    "_pools",
    "_sampling",
    "_losses",
    "_optimizers",
    "_torchvision",
    "_transformers",
    "_storage",
    "_accelerator",
    "_sync_batch_norm",
    *(["_distributed"] if torch.distributed.is_available() else []),
)

_registering = threading.Lock()
_is_registered = False


def register() -> None:
    """Makes `"inbounds"` a PyTorch device. It opens no GPU, and a second call does nothing.

    PyTorch has one slot for such a device, and never frees it. If another package has it, or this
    version of PyTorch lacks something that the device needs, the call is an `UnsupportedError`.
    """
    global _is_registered
    with _registering:
        if _is_registered:
            return
        from . import _devices, _module, _private, _registry

        _private.claim_device(_devices.NAME, _module)
        modules = [importlib.import_module(f"{__name__}.{name}") for name in _MODULES]
        _registry.install()
        for module in modules:
            if hasattr(module, "install"):
                module.install()
        _is_registered = True
