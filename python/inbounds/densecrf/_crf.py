"""The CRF, and its inference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arrays import MAX_ELEMENTS, Floats, upload, whole
from .._runtime import device_work, gpu
from ..errors import DTypeError, InvalidArgumentError, ShapeError, TooLargeError
from ._kernels import (
    Kernel,
    KernelType,
    NormalizationType,
    compatibility,
    feature_rows,
    finite,
    member,
    thetas,
)
from ._unary import ConstUnary, LogisticUnary, Unary
from .eigen import MatrixXf, _holding

DIAGONAL = KernelType.DIAG_KERNEL
SYMMETRIC = NormalizationType.NORMALIZE_SYMMETRIC


class Lattices(NamedTuple):
    """A built mean field, with the device and the kernels that it was built for."""

    gpu: _native.Gpu
    kernels: tuple[Kernel, ...]
    field: _native.MeanField


class DenseCRF:
    """A fully connected CRF over `nvar` variables, each with one of `nlabels` labels.

    Arrays are copied when they are given. The first inference builds the kernels' lattices, which
    then serve until a kernel is added.
    """

    def __init__(self, nvar: int, nlabels: int) -> None:
        self._labels, self._pixels = whole("nlabels", nlabels), whole("nvar", nvar)
        if self._labels == 0:
            raise InvalidArgumentError("nlabels is 0, but must be at least 1")
        if self._labels * self._pixels > MAX_ELEMENTS:
            raise TooLargeError(
                f"{nvar} pixels with {nlabels} labels each are over 2³¹ − 1 elements; use tiles"
            )
        self._size = (1, self._pixels)
        self._logits: Floats | None = None
        self._kernels: tuple[Kernel, ...] = ()
        self._lattices: Lattices | None = None

    def setUnary(self, u: Unary) -> None:
        """Replaces the unary energies, which start as zeros."""
        if not isinstance(u, ConstUnary | LogisticUnary):
            raise DTypeError(f"u must be a ConstUnary or a LogisticUnary, not {type(u).__name__}")
        self._logits = self._fitting("the unary energy", u._logits)

    def setUnaryEnergy(self, u: ArrayLike, f: ArrayLike | None = None) -> None:
        """Replaces the unary energies with `u` of `[labels, pixels]`, or with `u @ f`."""
        self.setUnary(ConstUnary(u) if f is None else LogisticUnary(u, f))

    def addPairwiseEnergy(
        self,
        features: ArrayLike,
        compat: ArrayLike,
        kernel: int = DIAGONAL,
        normalization: int = SYMMETRIC,
    ) -> None:
        """Adds a Gaussian kernel of unit width over `features`, which is `[1 to 16, pixels]`.

        Args:
            compat: A number, which rewards equal labels. Or what pairs of labels cost: a matrix,
                whose symmetric part is used, or its diagonal as a vector.
            kernel: A `KernelType`. It does not change the result.
            normalization: A `NormalizationType`.
        """
        rows = feature_rows(features, self._pixels)
        self._add(None, self._planes(rows), [1.0] * len(rows), compat, kernel, normalization)

    def inference(self, niter: int) -> MatrixXf:
        """The probabilities of `[labels, pixels]`, after 0 to 1,000 steps of the mean field."""
        return _holding(MatrixXf, self._infer(whole("niter", niter)))

    def startInference(self) -> tuple[MatrixXf, MatrixXf, MatrixXf]:
        """The three arguments of `stepInference`. With no unary energies, `Q` starts as zeros."""
        start = self._zeros() if self._logits is None else self._infer(0)
        return _holding(MatrixXf, start), MatrixXf(), MatrixXf()

    def stepInference(self, Q: MatrixXf, tmp1: MatrixXf, tmp2: MatrixXf) -> None:
        """Takes the probabilities `Q` one step further, in place. The other two are not needed."""
        probabilities = self._probabilities(Q)
        probabilities[...] = self._step(probabilities)

    def klDivergence(self, Q: MatrixXf) -> float:
        """How far `Q` is from the CRF's distribution, up to a constant.

        As in pydensecrf, each pair of pixels counts twice.
        """
        probabilities = self._probabilities(Q)
        scores = np.log(np.maximum(probabilities, 1e-20), dtype=np.float64)
        scores -= self._messages(probabilities)
        if self._logits is not None:
            scores -= self._logits
        return float((probabilities * scores).sum())

    def _add(
        self,
        position: list[float] | None,
        features: Floats | None,
        widths: list[float],
        compat: ArrayLike,
        kernel: int,
        normalization: int,
    ) -> None:
        member("kernel", kernel, KernelType)
        kind = member("normalization", normalization, NormalizationType)
        self._kernels += (
            Kernel(position, features, widths, compatibility(compat, self._labels), kind),
        )

    def _fitting(self, name: str, rows: Floats) -> Floats:
        shape = self._labels, self._pixels
        if rows.shape != shape:
            raise ShapeError(
                f"{name} has shape {rows.shape}, but must be {shape}: labels by pixels"
            )
        return rows

    def _probabilities(self, Q: MatrixXf) -> Floats:
        if not isinstance(Q, MatrixXf):
            raise DTypeError(
                f"Q must be a MatrixXf, not {type(Q).__name__}; make one with eigen.matrixXf"
            )
        return self._fitting("Q", Q._values)

    def _zeros(self) -> Floats:
        return np.zeros((self._labels, self._pixels), np.float32)

    def _planes(self, rows: Floats) -> Floats:
        return rows.reshape(1, len(rows), *self._size)

    def _rows(self, planes: _native.Tensor) -> Floats:
        return planes.numpy().reshape(self._labels, self._pixels)

    def _unary(self) -> _native.Tensor:
        return upload(self._planes(self._zeros() if self._logits is None else self._logits))

    def _field(self) -> _native.MeanField:
        lattices, device, kernels = self._lattices, gpu(), self._kernels
        if lattices is None or lattices.gpu is not device or lattices.kernels is not kernels:
            # The old lattices make room for the new.
            lattices = self._lattices = None
            shape, uploaded = (1, self._labels, *self._size), [own.uploaded() for own in kernels]
            lattices = self._lattices = Lattices(
                device, kernels, _native.MeanField(device, shape, uploaded)
            )
        return lattices.field

    @device_work
    def _infer(self, iterations: int) -> Floats:
        return self._rows(self._field().probabilities(self._unary(), iterations))

    @device_work
    def _step(self, probabilities: Floats) -> Floats:
        return self._rows(self._field().step(self._unary(), upload(self._planes(probabilities))))

    @device_work
    def _messages(self, probabilities: Floats) -> Floats:
        return self._rows(self._field().messages(upload(self._planes(probabilities))))


class DenseCRF2D(DenseCRF):
    """A `DenseCRF` over the pixels of an image `w` wide and `h` high, taken row by row."""

    def __init__(self, w: int, h: int, nlabels: int) -> None:
        height, width = whole("h", h), whole("w", w)
        super().__init__(height * width, nlabels)
        self._size = (height, width)

    def addPairwiseGaussian(
        self,
        sxy: ArrayLike,
        compat: ArrayLike,
        kernel: int = DIAGONAL,
        normalization: int = SYMMETRIC,
    ) -> None:
        """Adds a kernel over position. `sxy` is its width in pixels, or that along x and y.

        The other arguments are as in `addPairwiseEnergy`.
        """
        self._add(thetas("sxy", sxy, 2), None, [], compat, kernel, normalization)

    def addPairwiseBilateral(
        self,
        sxy: ArrayLike,
        srgb: ArrayLike,
        rgbim: ArrayLike,
        compat: ArrayLike,
        kernel: int = DIAGONAL,
        normalization: int = SYMMETRIC,
    ) -> None:
        """Adds a kernel over position and the colours of `rgbim`, which is `[h, w, 3]`.

        `srgb` is its width in the image's units, or that in each channel. The other arguments are
        as in `addPairwiseGaussian`.
        """
        image, shape = finite("rgbim", rgbim), (*self._size, 3)
        if image.shape != shape:
            raise ShapeError(
                f"rgbim has shape {image.shape}, but must be {shape}; for other channels, give "
                "addPairwiseEnergy the result of utils.create_pairwise_bilateral"
            )
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))[None]
        position, widths = thetas("sxy", sxy, 2), thetas("srgb", srgb, 3)
        self._add(position, planes, widths, compat, kernel, normalization)
