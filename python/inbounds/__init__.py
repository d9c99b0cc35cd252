"""Detection and segmentation networks on any GPU. Every call gives the right result or an `Error`.

`Predictor` runs a model on photos, `train` makes one, and `refine_mask` cleans up a mask. `ops` has
the box and ROI operators for NumPy, and `inbounds.torch.ops` has them for PyTorch. `onnx` and
`densecrf` take the place of onnxruntime and pydensecrf, and `compat` that of compiled extensions.

All calls share one device, which the first of them opens. Notices go to the logger `inbounds`.
"""

from . import compat, densecrf, errors, onnx, ops
from ._native import __version__
from ._prediction import Object, Prediction
from ._predictor import Predictor
from ._refine import RefinedMask, refine_mask
from ._runtime import adapter
from ._training import Step, Validated, train
from .errors import Error

__all__ = [
    "Error",
    "Object",
    "Prediction",
    "Predictor",
    "RefinedMask",
    "Step",
    "Validated",
    "__version__",
    "adapter",
    "compat",
    "densecrf",
    "errors",
    "onnx",
    "ops",
    "refine_mask",
    "train",
]
