"""Detection and segmentation networks on any GPU. Every call gives the right result or an `Error`.

    Predictor       runs a model on photos
    train           trains a model on labelled photos
    refine_mask     moves the edges of a rough mask to those of the photo
    ops             NMS, IoU and the ROI operators, for NumPy
    onnx            takes the place of onnxruntime
    densecrf        takes the place of pydensecrf
    compat          takes the place of mmcv's, torchvision's and other compiled extensions
    inbounds.torch  a PyTorch device, and operators for PyTorch; import it yourself

The public names are those in each module's `__all__`. All others may change.

The device
    Importing opens no device; the first call does. All threads share it, and the GIL is released
    while it works. `adapter()` names it. The library's environment variables apply, and are read
    when it opens. The main ones are `WGPU_ADAPTER_NAME` and `WGPU_BACKEND`, which choose the
    adapter, `INBOUNDS_PRECISION` and `INBOUNDS_MEMORY_BUDGET`.

Errors and notices
    Errors are the classes of `inbounds.errors`. Notices go to the logger `inbounds`.

Arrays
    An array may have any strides and any real type, and up to 2³¹ − 1 elements. All floats are
    computed in `float32`, `float64` too. A value that does not fit is an `InvalidDataError`: 10³⁹,
    the integer 2²⁴ + 1 where a float is needed, or a class of 2³¹.

Ctrl-C and exit
    Ctrl-C ends a wait at once. The interrupted call finishes in the background, and holds its
    memory until then. Training stops after its current step. The interpreter exits without waiting
    for such a call, or for a daemon thread's. A daemon thread that is inside PyTorch at that moment
    can still abort the process.

Processes
    A process that is forked after the device was opened gets `ForkedError`. Spawned workers can use
    the device, and so can those that were forked before it opened.
"""

from . import compat, densecrf, errors, onnx, ops
from ._native import __version__
from ._prediction import Object, Prediction
from ._predictor import Predictor
from ._refine import RefinedMask, refine_mask
from ._runtime import adapter
from ._training import ClassScore, CocoScores, Scores, Step, Validated, train
from .errors import Error

__all__ = [
    "ClassScore",
    "CocoScores",
    "Error",
    "Object",
    "Prediction",
    "Predictor",
    "RefinedMask",
    "Scores",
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
