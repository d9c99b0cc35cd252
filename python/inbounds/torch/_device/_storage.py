"""The calls that touch a storage's raw bytes, and so would read the device's made-up addresses.

Each runs on a copy on the host, or is refused. Other devices keep PyTorch's own methods.
"""

import functools
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import reduce_storage
from torch.utils.dlpack import DLDeviceType

from ... import errors
from . import _private, register
from ._devices import NAME
from ._private import Overload
from ._registry import kernel, overload, translated
from ._tensors import clone_storage, is_ours, new_storage, storage_from_host, storage_to_host

Method = Callable[..., Any]

_library = torch.library.Library("aten", "IMPL")


class AddressError(errors.UnsupportedError, BufferError):
    """DLPack's consumers expect a `BufferError`."""


def _on_host(storage: UntypedStorage) -> UntypedStorage:
    return storage_to_host(storage).untyped_storage() if is_ours(storage) else storage


def _reading(name: str) -> Method:
    return lambda storage, *args: getattr(_on_host(storage), name)(*args)


def _writing(name: str) -> Method:
    def method(storage: UntypedStorage, *args: Any) -> UntypedStorage:
        raw = storage_to_host(storage)
        getattr(raw.untyped_storage(), name)(*args)
        storage_from_host(storage, raw)
        return storage

    return method


def _refusing(what: str, way_out: str) -> Method:
    def method(*args: Any, **kwargs: Any) -> NoReturn:
        raise AddressError(f"the memory of the {NAME} device cannot be {what}; {way_out}")

    return method


_share = _refusing("shared between processes", "use torch.distributed, or share `.cpu()`")
_export = _refusing("exported through DLPack", "export a copy: `.cpu()`")
_move = _refusing("resized or swapped as a storage", "use `resize_` or `set_` of the tensor")


def _copy(storage: UntypedStorage, src: UntypedStorage, non_blocking: Any = None) -> UntypedStorage:
    if not is_ours(storage):
        return storage.copy_(_on_host(src))
    raw = torch.empty(storage.nbytes(), dtype=torch.uint8, device="cpu")
    raw.untyped_storage().copy_(_on_host(src))
    storage_from_host(storage, raw)
    return storage


def _item(storage: UntypedStorage, index: int | slice) -> Any:
    if isinstance(index, slice):
        _refusing("sliced as a storage", "slice the tensor, or the storage's `.cpu()`")()
    return _on_host(storage)[index]


def _printed(storage: UntypedStorage) -> str:
    return repr(_on_host(storage)).replace("device=cpu", f"device={storage.device}")


def _dlpack(tensor: Tensor, *, dl_device: Any = None, copy: bool | None = None, **rest: Any) -> Any:
    if dl_device != (DLDeviceType.kDLCPU, 0) or copy is False:
        _export()
    return tensor.cpu().__dlpack__(**rest)


_STORAGE_METHODS: dict[str, Method] = {
    "__getitem__": _item,
    "__iter__": _reading("__iter__"),
    "__repr__": _printed,
    "__setitem__": _writing("__setitem__"),
    "clone": clone_storage,
    "copy_": _copy,
    "cpu": _on_host,
    "fill_": _writing("fill_"),
    "is_shared": lambda storage: False,
    "new": lambda storage: new_storage(0, storage.device),
    "resize_": lambda storage, size: storage if size == storage.nbytes() else _move(),
    "share_memory_": _share,
    **{name: _reading(name) for name in _private.STORAGE_READERS},
    **{name: _writing(name) for name in _private.STORAGE_WRITERS},
    **{name: _move for name in _private.STORAGE_MOVERS if hasattr(UntypedStorage, name)},
}


def _divert(owner: Any, name: str, ours: Method) -> None:
    """Calls `ours` in the place of a function, whenever an argument is on the device."""
    theirs = getattr(owner, name)

    @functools.wraps(theirs)
    def either(*args: Any, **kwargs: Any) -> Any:
        if not any(map(is_ours, (*args, *kwargs.values()))):
            return theirs(*args, **kwargs)
        try:
            return ours(*args, **kwargs)
        except errors.Error as error:
            raise translated(error) from None

    setattr(owner, name, either)


def _allocate(cls: Any, *args: Any, device: Any = None, **kwargs: Any) -> UntypedStorage:
    """`UntypedStorage(..)`, for which PyTorch has no allocator on the device."""
    theirs = super(UntypedStorage, cls).__new__
    if device is None or (device := torch.device(device)).type != NAME:
        return theirs(cls, *args, **kwargs, **({} if device is None else {"device": device}))
    if len(args) == 1 and isinstance(args[0], int) and args[0] >= 0 and not kwargs:
        return new_storage(args[0], device)
    host = theirs(cls, *args, **kwargs)
    return _copy(new_storage(host.nbytes(), device), host)


def _for_another_process(storage: UntypedStorage) -> Any:
    """What `multiprocessing` sends: a copy, where the CPU's memory would be shared."""
    if not is_ours(storage):
        return reduce_storage(storage)
    try:
        return _received, (storage_to_host(storage).numpy(), storage.get_device())
    except errors.Error as error:
        # A queue's thread would drop the item, and leave its reader waiting for ever.
        return _raise, (error,)


def _received(raw: Any, index: int) -> UntypedStorage:
    register()
    storage = new_storage(len(raw), torch.device(NAME, index))
    storage_from_host(storage, torch.from_numpy(raw))
    return storage


def _raise(error: Exception) -> NoReturn:
    raise error


@kernel("_lazy_clone")
def lazy_clone(self: Tensor) -> Tensor:
    return self.clone()


def _packed(op: Overload, data: Tensor, batch_sizes: Tensor, *args: Any) -> Any:
    """A recurrent layer, which reads `batch_sizes` at its address without asking where that is."""
    if is_ours(batch_sizes):
        raise errors.InvalidArgumentError("the batch_sizes of a PackedSequence must be on the CPU")
    return op.decompose(data, batch_sizes, *args)


# These read their tensors at their addresses too.
_QUANTIZING = [
    *("choose_qparams_optimized", "_saturate_weight_to_fp16", "_rowwise_prune"),
    *("fbgemm_linear_quantize_weight", "fbgemm_pack_gemm_matrix_fp16"),
    *("fbgemm_pack_quantized_matrix", "fbgemm_pack_quantized_matrix.KN"),
    *("fbgemm_linear_int8_weight", "fbgemm_linear_int8_weight_fp32_activation"),
    *("fbgemm_linear_fp16_weight", "fbgemm_linear_fp16_weight_fp32_activation"),
]
_quantize = _refusing("read by PyTorch's quantizers", "quantize a copy: `.cpu()`")

for _key in ("PrivateUse1", "AutogradPrivateUse1"):
    for _name in ("lstm.data", "gru.data", "rnn_tanh.data", "rnn_relu.data"):
        kernel(_name, key=_key)(functools.partial(_packed, overload(_name)))
    for _name in _QUANTIZING:
        if hasattr(torch.ops.aten, _name.partition(".")[0]):
            kernel(_name, key=_key)(_quantize)


def _pin_memory(self: Tensor, device: torch.device | None = None) -> Tensor:
    """An upload is staged whatever memory it comes from, so this is a plain copy."""
    if device is not None and device.type == "cuda" and torch.cuda.is_available():
        return torch.empty_like(self, pin_memory=True).copy_(self)
    return self.clone()


def install() -> None:
    for name, method in _STORAGE_METHODS.items():
        _divert(UntypedStorage, name, method)
    move_storage = UntypedStorage.to
    # With `non_blocking`, it would ask for pinned memory.
    _divert(UntypedStorage, "to", lambda own, *, device, **_: move_storage(own, device=device))
    UntypedStorage.__new__ = staticmethod(_allocate)  # type: ignore[assignment,method-assign]
    ForkingPickler.register(UntypedStorage, _for_another_process)
    _divert(Tensor, "__dlpack__", _dlpack)
    for owner in (torch, torch.utils.dlpack):
        _divert(owner, "to_dlpack", _export)
    _library.impl("_pin_memory", _pin_memory, "CPU")
