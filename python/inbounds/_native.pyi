from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]
_Pair: TypeAlias = Sequence[int]
_Port: TypeAlias = tuple[str, str, list[int | str | None] | None]

__version__: str

def command(arguments: Sequence[str]) -> bool: ...
def guard_exit() -> None: ...
def keep_notices() -> None: ...
def take_notices() -> list[tuple[int, str]]: ...

class Gpu:
    @property
    def adapter(self) -> str: ...

class Tensor:
    def __new__(cls, gpu: Gpu, array: NDArray[Any]) -> Tensor: ...
    @property
    def shape(self) -> list[int]: ...
    def numpy(self) -> NDArray[Any]: ...
    def tracked(self) -> Tensor: ...
    def gradients(self, gradient: Tensor, inputs: Sequence[Tensor]) -> list[Tensor]: ...

class CrfKernel:
    def __new__(
        cls,
        place: Sequence[float] | None,
        features: Tensor | None,
        thetas: Sequence[float],
        compatibility: Tensor | float,
        normalization: str,
    ) -> CrfKernel: ...

class MeanField:
    def __new__(cls, gpu: Gpu, shape: Sequence[int], kernels: Sequence[CrfKernel]) -> MeanField: ...
    def probabilities(self, logits: Tensor, iterations: int) -> Tensor: ...
    def step(self, logits: Tensor, probabilities: Tensor) -> Tensor: ...
    def messages(self, probabilities: Tensor) -> Tensor: ...

class Model:
    @staticmethod
    def open(gpu: Gpu, path: _Path) -> Model: ...
    @staticmethod
    def from_bytes(gpu: Gpu, bytes: bytes) -> Model: ...
    def inputs(self) -> list[_Port]: ...
    def outputs(self) -> list[_Port]: ...
    def metadata(self) -> dict[str, str]: ...
    def header(self) -> tuple[str, str, str, str, str, int]: ...
    def run(
        self, inputs: Sequence[tuple[str, NDArray[Any] | Tensor]], wanted: Sequence[str]
    ) -> list[NDArray[Any]]: ...

class Photo:
    def __new__(cls, pixels: NDArray[np.uint8]) -> Photo: ...
    @staticmethod
    def open(path: _Path) -> Photo: ...
    @staticmethod
    def from_bytes(bytes: bytes) -> Photo: ...
    def numpy(self) -> NDArray[np.uint8]: ...
    def save(self, path: _Path) -> None: ...

class Predictor:
    def __new__(cls, gpu: Gpu, path: _Path, options: Mapping[str, object]) -> Predictor: ...
    def predict(self, photos: Sequence[Photo]) -> list[Prediction]: ...

class Prediction:
    @property
    def size(self) -> tuple[int, int]: ...
    def objects(self) -> list[dict[str, Any]]: ...
    def class_map(self) -> NDArray[np.int32] | None: ...
    def value_map(self) -> NDArray[np.float32] | None: ...
    def draw(self, photo: Photo, are_kept: Sequence[bool]) -> Photo: ...

class Training:
    def __new__(cls, gpu: Gpu, options: Mapping[str, object]) -> Training: ...
    def next(self, seconds: float) -> dict[str, Any]: ...
    def stop(self) -> None: ...
    def has_ended(self) -> bool: ...

def nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    classes: Tensor | None = None,
    overlap: str = "union",
) -> Tensor: ...
def nms_rotated(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    angle_unit: str,
    angle_direction: str,
    classes: Tensor | None = None,
    overlap: str = "union",
    fast: bool = False,
) -> Tensor: ...
def soft_nms(
    boxes: Sequence[Sequence[float]],
    scores: Sequence[float],
    method: str,
    iou_threshold: float,
    sigma: float,
    min_score: float,
) -> tuple[list[int], list[float]]: ...
def box_iou(a: Tensor, b: Tensor) -> Tensor: ...
def box_iou_rotated(a: Tensor, b: Tensor, angle_unit: str, angle_direction: str) -> Tensor: ...
def roi_pool(
    input: Tensor,
    rois: Tensor,
    output_size: _Pair,
    spatial_scale: float,
    mode: str = "max",
    pad_ratio: float = 0.0,
    strict: bool = False,
    grad_output: Tensor | None = None,
) -> Tensor: ...
def roi_pool_with_indices(
    input: Tensor, rois: Tensor, output_size: _Pair, spatial_scale: float
) -> tuple[Tensor, Tensor]: ...
def roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: _Pair,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    strict: bool = False,
    input_shape: Sequence[int] | None = None,
) -> Tensor: ...
def roi_align_rotated(
    input: Tensor,
    rois: Tensor,
    output_size: _Pair,
    spatial_scale: float,
    sampling_ratio: int,
    angle_unit: str,
    angle_direction: str,
    strict: bool = False,
    input_shape: Sequence[int] | None = None,
) -> Tensor: ...
def ps_roi_pool(
    input: Tensor, rois: Tensor, output_size: _Pair, spatial_scale: float, strict: bool = False
) -> Tensor: ...
def ps_roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: _Pair,
    spatial_scale: float,
    sampling_ratio: int,
    strict: bool = False,
) -> Tensor: ...
def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: _Pair,
    padding: _Pair,
    dilation: _Pair,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor: ...
def deformable_attention(
    value: Tensor, level_sizes: Sequence[_Pair], locations: Tensor, weights: Tensor
) -> Tensor: ...
def dense_crf(
    logits: Tensor,
    image: Tensor,
    spatial_weights: Tensor,
    bilateral_weights: Tensor,
    compatibility: Tensor,
    iterations: int,
    theta_alpha: float,
    theta_beta: float,
    theta_gamma: float,
) -> Tensor: ...
def refine_mask(
    image: Tensor, mask: Tensor, options: Mapping[str, object]
) -> tuple[Tensor, Tensor]: ...
