"""All use of PyTorch's private functions. Importing this checks that they exist."""

import ctypes
import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

import torch
from torch import Tensor, UntypedStorage

from ...errors import UnsupportedError

# An overload of one of the dispatcher's operators, such as `torch.ops.aten.add.Tensor`.
Overload: TypeAlias = Any

_DLPACK_EXTENSION_DEVICE = 12


def _unsupported(cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"the device cannot run on PyTorch {torch.__version__}: {cause}. It is tested on 2.10 to "
        "2.16; install one of those, or a newer inbounds"
    )


def _find(path: str) -> Any:
    """What `path` names: a module, a colon, and attributes."""
    module, attributes = path.split(":")
    try:
        return functools.reduce(getattr, attributes.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        raise _unsupported(f"it has no {module}.{attributes}") from None


_set_up = _find("torch.utils.backend_registration:_setup_privateuseone_for_python_backend")
_slot_name = _find("torch:_C._get_privateuse1_backend_name")
_has_kernel = _find("torch:_C._dispatch_has_kernel_for_dispatch_key")
_from_dlpack = _find("torch:_C._from_dlpack")
_decompositions = _find("torch._decomp:decomposition_table")
_CPU = _find("torch:_C.DispatchKeySet")(_find("torch:_C.DispatchKey.CPU"))
_find("torch:ops.aten.view.default._schema.arguments")
_find("torch:ops.aten.view.default._handle.redispatch_boxed")
_find("torch:library.Library.fallback")
_printing = _find("torch:_tensor_str")
_printed = _find("torch:_tensor_str._tensor_str")

# Takes an address, a device and a number of bytes.
storage_at: Callable[[int, torch.device, int], UntypedStorage] = _find(
    "torch:_C._construct_storage_from_data_pointer"
)
without_autocast = _find("torch:_C._DisableAutocast")


def schema(op: Overload) -> Any:
    return op._schema


def has_kernel(op: Overload, key: str) -> bool:
    return bool(_has_kernel(op.name(), key))


def decomposition(op: Overload) -> Callable[..., Any] | None:
    """PyTorch's own form of `op` in simpler operators."""
    if has_kernel(op, "CompositeImplicitAutograd"):
        return op.decompose
    return _decompositions.get(op)


def cpu_kernel(op: Overload) -> Callable[..., Any]:
    """The CPU's kernel, for tensors of any device. Safe only if it touches no element."""
    return functools.partial(op._handle.redispatch_boxed, _CPU)


# Gives a tensor a storage, an offset, sizes and strides.
set_storage = cpu_kernel(torch.ops.aten.set_.source_Storage_storage_offset)


def blank_tensor(index: int, dtype: torch.dtype) -> Tensor:
    """A tensor of the device with no elements. DLPack alone can make one on any index."""
    capsule = torch.utils.dlpack.to_dlpack(torch.empty(0, dtype=dtype, device="cpu"))
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    # A DLTensor starts with the address of its data, its device's type, and that device's index.
    place = (ctypes.c_int32 * 2).from_address(address + ctypes.sizeof(ctypes.c_void_p))
    place[:] = [_DLPACK_EXTENSION_DEVICE, index]
    return _from_dlpack(capsule)


def claim_device(name: str, module: ModuleType) -> None:
    """Takes PyTorch's one slot for a device, and checks that its tensors behave as expected."""
    if _slot_name() not in ("privateuseone", name):
        raise UnsupportedError(
            f"PyTorch has one slot for a device of another package, and {_slot_name()!r} has it; "
            "do not import that package, and set TORCH_DEVICE_BACKEND_AUTOLOAD=0 if it loads itself"
        )
    try:
        if _slot_name() != name:
            _set_up(name, backend_module=module)
        storage = storage_at(1 << 62, torch.device(name, 0), 24)
        vars(storage)["mark"] = True
        tensor = set_storage(blank_tensor(0, torch.float32).data, storage, 0, (2, 3), (3, 1))
        del storage
        view = cpu_kernel(torch.ops.aten.view.default)(tensor, (6,))
        is_kept = "mark" in vars(view.untyped_storage())
    except (TypeError, RuntimeError, AttributeError, ValueError) as error:
        raise _unsupported(f"making a tensor failed with {error!r}") from error
    if not is_kept:
        raise _unsupported("a storage does not keep its attributes")
    # PyTorch would work out the format on the device, in float64.
    _printing._tensor_str = lambda own, *rest: _printed(
        own.cpu() if own.device.type == name else own, *rest
    )


# The node of autograd's graph that this thread is running, or None.
running_node: Callable[[], Any] = _find("torch:_C._current_autograd_node")
_start_loss_scale = _find("torch.amp:GradScaler._lazy_init_scale_growth_tracker")


def keep_loss_scale_on_host(name: str) -> None:
    """For the device of this `name`, since `GradScaler` inverts its scale in float64."""

    def start(scaler: Any, device: torch.device) -> None:
        _start_loss_scale(scaler, torch.device("cpu") if device.type == name else device)

    setattr(torch.amp.GradScaler, _start_loss_scale.__name__, start)


# `UntypedStorage`'s own ways to its bytes.
STORAGE_READERS = ["_write_file"]
STORAGE_WRITERS = ["_set_from_file", "_byteswap"]
STORAGE_MOVERS = ["_resize_with_addr_", "_swap_data_ptr_"]
for _name in STORAGE_READERS + STORAGE_WRITERS:
    _find(f"torch:UntypedStorage.{_name}")
_run_backward = _find("torch.autograd:_engine_run_backward")
_DispatchMode: Any = _find("torch.utils._python_dispatch:TorchDispatchMode")
if torch.distributed.is_available():
    for _name in [
        "ProcessGroup._register_backend",
        "Reducer._set_static_graph",
        "Work._source_rank",
    ]:
        _find(f"torch.distributed:{_name}")


def run_backward_on_calling_thread() -> None:
    """Autograd has a thread for device 0 alone, and none if it started before the device came."""

    def run(*args: Any, **kwargs: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return _run_backward(*args, **kwargs)

    setattr(torch.autograd, _run_backward.__name__, run)


def serve_cpu_too(group: Any, device: torch.device) -> None:
    """Gives the CPU the backend that a process group has for `device`, if it has none."""
    if (cpu := torch.device("cpu")) not in group._device_types:
        group._register_backend(cpu, group.BackendType.GLOO, group._get_backend(device))


def forward_source_rank(work: Any, source: Any) -> None:
    work._source_rank = source._source_rank


def keep_usage_maps_on_host(name: str) -> None:
    """`DistributedDataParallel` would send its map of the used weights through pinned memory."""

    class OnHost(_DispatchMode):
        def __torch_dispatch__(
            self, op: Overload, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            is_map = op is torch.ops.aten.empty.memory_format and kwargs.get("dtype") is torch.int32
            if is_map and kwargs["device"].type == name:
                kwargs = kwargs | {"device": torch.device("cpu")}
            return op(*args, **kwargs)

    def on_host(method: Callable[..., None]) -> Callable[..., None]:
        def call(*args: Any, **kwargs: Any) -> None:
            with OnHost():
                method(*args, **kwargs)

        return call

    reducer: Any = torch.distributed.Reducer
    reducer.__init__ = on_host(reducer.__init__)
    reducer._set_static_graph = on_host(reducer._set_static_graph)
