"""onnxruntime's interface, on this library: `import inbounds.onnx as ort`.

    session = ort.InferenceSession("model.onnx", providers=["CUDAExecutionProvider"])
    outputs = session.run(None, {session.get_inputs()[0].name: batch})

Options and providers are accepted, and have no effect. A session passes `isinstance` for
onnxruntime's class, so a library that takes a session accepts it. For a library that makes its own,
such as rapidocr, run this before you import it:

    onnxruntime.InferenceSession = inbounds.onnx.InferenceSession

There is no `io_binding`, and an input that has a default cannot be overridden. A model with an
operator that the library lacks is an `UnsupportedError` when it is loaded.
"""

import enum
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native, _runtime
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

# The library's names of the types, and ONNX's. NumPy reads ONNX's alike, except for "float".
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
    """The metadata in a model's file."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class SessionOptions:
    """Accepts onnxruntime's settings for its threads, logs and optimiser. None has an effect."""

    graph_optimization_level = 99
    execution_mode = intra_op_num_threads = inter_op_num_threads = 0
    log_severity_level = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect, like the attributes."""

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Has no effect: each run may have sizes of its own."""


class RunOptions:
    """Accepts onnxruntime's settings for one run, which have no effect here."""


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

    The options and providers are accepted, and have no effect. Where onnxruntime is imported, this
    also passes `isinstance` for its `InferenceSession`.
    """

    @_runtime.device_work
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        **kwargs: object,
    ) -> None:
        if isinstance(path_or_bytes, bytes):
            self._model = _native.Model.from_bytes(_runtime.gpu(), path_or_bytes)
        else:
            self._model = _native.Model.open(_runtime.gpu(), os.fspath(path_or_bytes))
        self._inputs, self._outputs = (
            {name: np.dtype(_TYPES[own] if own != "f32" else "float32") for name, own, _ in ports}
            for ports in (self._model.inputs(), self._model.outputs())
        )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        theirs = getattr(sys.modules.get("onnxruntime"), "InferenceSession", None)
        is_plain = type(self) is InferenceSession
        return theirs if is_plain and isinstance(theirs, type) else type(self)

    @_runtime.device_work
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: object = None,
    ) -> list[NDArray[Any]]:
        """The named outputs, or with None all of them.

        Each input is converted to the type that the model declares. A value that does not fit that
        type is an `InvalidDataError`.
        """
        if isinstance(output_names, str):
            raise InvalidArgumentError(f"output_names must be a list, such as [{output_names!r}]")
        names = list(output_names or [name for name, _, _ in self._model.outputs()])
        inputs = [(name, self._input(name, value)) for name, value in input_feed.items()]
        arrays = zip(names, self._model.run(inputs, names), strict=True)
        with np.errstate(over="ignore"):
            return [array.astype(self._outputs[name], copy=False) for name, array in arrays]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that `run` needs."""
        return _described(self._model.inputs())

    def get_outputs(self) -> list[NodeArg]:
        """The outputs that `run` gives."""
        return _described(self._model.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """An empty list: an input's default is a constant here."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """The metadata in the model's file."""
        return ModelMetadata(*self._model.header(), self._model.metadata())

    def get_providers(self) -> list[str]:
        """The only provider, `InboundsExecutionProvider`."""
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The provider has no options."""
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
            return _arrays.upload(_arrays.floats(what, _arrays.converted(what, value, dtype)))
        if dtype == np.bool_:
            # A view can hold any byte, and Rust's bool cannot.
            return np.asarray(_arrays.converted(what, value, dtype).view(np.uint8) != 0)
        return _arrays.converted(what, value, np.float32 if dtype.kind == "f" else dtype)


def get_available_providers() -> list[str]:
    """The only provider, `InboundsExecutionProvider`."""
    return [_PROVIDER]


def get_device() -> str:
    """`GPU`, as onnxruntime's build for CUDA says."""
    return "GPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: notices go to the logger `inbounds`."""


def _described(ports: list[tuple[str, str, list[int | str | None] | None]]) -> list[NodeArg]:
    return [NodeArg(name, f"tensor({_TYPES[own]})", shape or []) for name, own, shape in ports]
