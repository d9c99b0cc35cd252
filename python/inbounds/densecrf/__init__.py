"""Fully connected CRFs, with the interface of `pydensecrf.densecrf`.

>>> import numpy as np
>>> import inbounds.densecrf as dcrf
>>> scores = np.array([[0.9, 0.4, 0.9], [0.1, 0.6, 0.1]])
>>> crf = dcrf.DenseCRF2D(3, 1, 2)
>>> crf.setUnaryEnergy(dcrf.utils.unary_from_softmax(scores))
>>> crf.addPairwiseGaussian(sxy=3, compat=3)
>>> np.argmax(crf.inference(5), axis=0).tolist()
[0, 0, 0]

It has all of pydensecrf's interface, with `utils` and `eigen`. `inbounds.compat.install()` makes
`import pydensecrf` give this package. `inbounds.refine_mask` is a shorter way to clean up a mask.

The lattice has the same vertices as pydensecrf's on x86, and the tests hold the probabilities
within 2 × 10⁻³ of its own. Unlike pydensecrf, it limits a kernel to 16 features and an inference to
1,000 steps, and a NaN or a label out of range is an error.
"""

from . import eigen, utils
from ._crf import DenseCRF, DenseCRF2D
from ._kernels import KernelType, NormalizationType
from ._unary import ConstUnary, LogisticUnary, Unary

__all__ = [
    "CONST_KERNEL",
    "DIAG_KERNEL",
    "FULL_KERNEL",
    "NORMALIZE_AFTER",
    "NORMALIZE_BEFORE",
    "NORMALIZE_SYMMETRIC",
    "NO_NORMALIZATION",
    "ConstUnary",
    "DenseCRF",
    "DenseCRF2D",
    "KernelType",
    "LogisticUnary",
    "NormalizationType",
    "Unary",
    "eigen",
    "utils",
]

CONST_KERNEL = KernelType.CONST_KERNEL
DIAG_KERNEL = KernelType.DIAG_KERNEL
FULL_KERNEL = KernelType.FULL_KERNEL

NO_NORMALIZATION = NormalizationType.NO_NORMALIZATION
NORMALIZE_BEFORE = NormalizationType.NORMALIZE_BEFORE
NORMALIZE_AFTER = NormalizationType.NORMALIZE_AFTER
NORMALIZE_SYMMETRIC = NormalizationType.NORMALIZE_SYMMETRIC
