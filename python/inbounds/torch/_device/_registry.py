"""Registering kernels. A functional one also serves its in-place and `out=` forms."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import torch

from ... import errors
from . import _devices, _private
from ._dtypes import Refusal
from ._fallback import on_cpu, without_kernel
from ._forms import forms_of, in_form
from ._private import Overload
from ._tensors import Values, wrap

Kernel = Callable[..., Any]
K = TypeVar("K", bound=Kernel)

_KEY = "PrivateUse1"
_libraries: dict[str, torch.library.Library] = {}
# Each operator that has a kernel, and whether it may be decomposed when that declines.
kernels: dict[Overload, tuple[Kernel, bool]] = {}
# Once `_coverage` has made this a set, it gets the name of each kernel that is called.
called: set[str] | None = None


class OutOfMemoryError(torch.OutOfMemoryError, errors.OutOfMemoryError):
    """Both PyTorch's and this package's."""


def refuse() -> NoReturn:
    """Leaves bad arguments to the CPU's kernel, so that the exception is PyTorch's own."""
    raise Refusal


def translated(error: errors.Error, name: str = "") -> Exception:
    """The exception that a PyTorch user expects of the operator `name`."""
    if isinstance(error, errors.DeviceLostError):
        for index, own in _devices.opened().items():
            try:
                own.synchronize()
            except errors.DeviceLostError:
                _devices.forget(index)
    kind = OutOfMemoryError if isinstance(error, errors.OutOfMemoryError) else type(error)
    message = str(error).removeprefix("elementwise: ")
    # Name the operator that the user called, and not the inner one that failed.
    if message.startswith("aten::") and name:
        message = message.partition(": ")[2]
    if kind is not type(error):
        # Libraries that halve a batch look for these words.
        message = f"{_devices.NAME} out of memory. {message}"
    return kind(f"{name}: {message}" if name else message)


def _guarded(op: Overload, function: Kernel, decompose: bool) -> Kernel:
    name = _private.schema(op).name

    def call(*args: Any, **kwargs: Any) -> Any:
        if called is not None:
            called.add(op.name())
        try:
            try:
                result = function(*args, **kwargs)
            except Refusal:
                result = Refusal
            if type(result) is Values:
                return wrap(*result)
            if result is NotImplemented:
                return without_kernel(op, args, kwargs, decompose)
            return on_cpu(op, args, kwargs, should_fail=True) if result is Refusal else result
        except errors.Error as error:
            raise translated(error, name) from None

    return call


def _library(namespace: str) -> torch.library.Library:
    if namespace not in _libraries:
        _libraries[namespace] = torch.library.Library(namespace, "IMPL")
    return _libraries[namespace]


def _register(op: Overload, function: Kernel, decompose: bool, key: str) -> None:
    _library(op.namespace).impl(op, _guarded(op, function, decompose), key)
    if key == _KEY:
        kernels[op] = function, decompose


def overload(name: str) -> Overload:
    """The operator of a name such as `relu`, `add.Tensor` or `torchvision::nms`."""
    namespace, _, rest = name.rpartition("::")
    base, _, form = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace or "aten"), base), form or "default")


def kernel(*names: str, key: str = _KEY, decompose: bool = True) -> Callable[[K], K]:
    """Registers a function for these operators. The dispatcher drops trailing defaults.

    It may return `NotImplemented`, for the operator's decomposition or else the CPU.
    """

    def register(function: K) -> K:
        for name in names:
            _register(overload(name), function, decompose, key)
        return function

    return register


def _fall_back(op: Overload, *args: Any, **kwargs: Any) -> Any:
    try:
        return without_kernel(op, args, kwargs, True)
    except errors.Error as error:
        raise translated(error, _private.schema(op).name) from None


def install() -> None:
    """Registers the in-place and `out=` forms, and the fallback for all other operators."""
    for op, (function, decompose) in list(kernels.items()):
        for form in forms_of(op):
            # A kernel would hide a composite operator from autograd.
            if form not in kernels and not _private.has_kernel(form, "CompositeImplicitAutograd"):
                _register(form, in_form(form, function), decompose, _KEY)
    _library("_").fallback(_fall_back, _KEY)
