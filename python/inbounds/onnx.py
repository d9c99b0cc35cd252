"""What applications call on onnxruntime: `import inbounds.onnx as ort`."""

import enum
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import converted, floats, upload
from ._photos import Path
from ._runtime import device_work, gpu
from .errors import InvalidArgumentError

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

_PROVIDER = "InboundsExecutionProvider"

# From the library's names to ONNX's, which NumPy knows too, but for the first.
_TYPES = {
    "f32": "float",
    "f16": "float16",
    "f64": "double",
    "i64": "int64",
    "i32": "int32",
    "i8": "int8",
    "u8": "uint8",
    "bool": "bool",
}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    type: str
    """Such as `tensor(float)`."""
    shape: list[int | str | None]
    """A size, a name or None for each dimension. It is empty if the model does not say."""


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class SessionOptions:
    """Takes onnxruntime's settings, which are about its own threads, logs and optimiser."""

    graph_optimization_level = 99
    execution_mode = intra_op_num_threads = inter_op_num_threads = 0
    log_severity_level = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect, like the attributes."""

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect: each run may have sizes of its own."""


class RunOptions:
    """Takes onnxruntime's settings for one run, which have no effect here."""


class GraphOptimizationLevel(enum.IntEnum):
    """For `SessionOptions`."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """For `SessionOptions`."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class InferenceSession:
    """An ONNX model on the device. Threads may share one.

    The options and providers are taken, and have no effect. Where onnxruntime is imported, this
    also passes `isinstance` for its `InferenceSession`.
    """

    @device_work
    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        **kwargs: object,
    ) -> None:
        if isinstance(path_or_bytes, bytes):
            self._model = _native.Model.from_bytes(gpu(), path_or_bytes)
        else:
            self._model = _native.Model.open(gpu(), os.fspath(path_or_bytes))
        self._inputs, self._outputs = (
            {name: np.dtype(_TYPES[own] if own != "f32" else "float32") for name, own, _ in ports}
            for ports in (self._model.inputs(), self._model.outputs())
        )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        theirs = getattr(sys.modules.get("onnxruntime"), "InferenceSession", None)
        is_plain = type(self) is InferenceSession
        return theirs if is_plain and isinstance(theirs, type) else type(self)

    @device_work
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: object = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them. An input is converted to its type, if it fits."""
        if isinstance(output_names, str):
            raise InvalidArgumentError(f"output_names must be a list, such as [{output_names!r}]")
        names = list(output_names or [name for name, _, _ in self._model.outputs()])
        inputs = [(name, self._input(name, value)) for name, value in input_feed.items()]
        arrays = zip(names, self._model.run(inputs, names), strict=True)
        with np.errstate(over="ignore"):
            return [array.astype(self._outputs[name], copy=False) for name, array in arrays]

    def get_inputs(self) -> list[NodeArg]:
        """What `run` needs."""
        return _described(self._model.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """What `run` gives."""
        return _described(self._model.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: an input's default is a constant here."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """What the file says of itself."""
        return ModelMetadata(*self._model.header(), self._model.metadata())

    def get_providers(self) -> list[str]:
        """The one that there is."""
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """It has none."""
        return {_PROVIDER: {}}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        """Has no effect."""

    def disable_fallback(self) -> None:
        """Has no effect: there is no other provider to fall back on."""

    def _input(self, name: str, value: ArrayLike) -> NDArray[Any] | _native.Tensor:
        if name not in self._inputs:
            raise InvalidArgumentError(
                f"there is no input {name!r}; the inputs are {list(self._inputs)}"
            )
        what, dtype = f"input {name!r}", self._inputs[name]
        if dtype == np.float16:
            return upload(floats(what, converted(what, value, dtype)))
        if dtype == np.bool_:
            # A view can hold any byte, and Rust's bool cannot.
            return np.asarray(converted(what, value, dtype).view(np.uint8) != 0)
        return converted(what, value, np.float32 if dtype.kind == "f" else dtype)


def get_available_providers() -> list[str]:
    """The one that there is."""
    return [_PROVIDER]


def get_device() -> str:
    """`GPU`, as onnxruntime's build for CUDA says."""
    return "GPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: notices go to the logger `inbounds`."""


def _described(ports: list[tuple[str, str, list[int | str | None] | None]]) -> list[NodeArg]:
    return [NodeArg(name, f"tensor({_TYPES[own]})", shape or []) for name, own, shape in ports]
