"""PyTorch's tensors over the library's arrays.

PyTorch keeps sizes, strides and aliasing. A storage has a made-up address and a `Cell`, which holds
one immutable array. A write replaces that array, so a copy costs nothing.
"""

import itertools
import math
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, UntypedStorage

from ... import _native
from ...errors import TooLargeError
from . import _private
from ._devices import NAME, gpu, index_of
from ._dtypes import (
    DIFFERENT,
    I32,
    Array,
    Bounds,
    converted,
    extremes,
    fetch,
    filler,
    fitted,
    integer,
    joined,
    supported,
)
from ._layouts import Sizes, is_dense, relocated, row_major

_UNWRITTEN = (None, None, None, None)
# No process can map these addresses. Each storage has its own, since users tell aliases by them.
_addresses = itertools.count()
_FIRST_ADDRESS, _ADDRESS_STEP, _ADDRESSES = 1 << 62, 1 << 34, 1 << 27

_blanks: dict[tuple[int, torch.dtype, bool], tuple[Tensor, torch.device]] = {}
# Held while an array is replaced by one made from it, so that no thread loses another's write.
_updating = threading.RLock()


class Cell:
    """What a storage holds."""

    __slots__ = ("bounds", "index", "nbytes", "raw", "state")

    def __init__(self, index: int, nbytes: int) -> None:
        self.index = index
        self.nbytes = nbytes
        # An array, and the shape, strides and type of the dense tensor that has its values. The
        # array is row-major whatever those strides are, so `channels_last` moves nothing.
        self.state: tuple[Any, Any, Any, Any] = _UNWRITTEN
        self.bounds: Bounds | None = None
        # In the place of an array: bytes on the host, whose type is not known yet.
        self.raw: Tensor | None = None


class Values(NamedTuple):
    """The arguments of `wrap`. A kernel may return them, which spares an in-place call a tensor."""

    array: Array
    like: Tensor
    dtype: torch.dtype
    strides: Sizes | None = None
    bounds: Bounds | None = None


def cell(owner: Tensor | UntypedStorage) -> Cell:
    storage: Any = owner.untyped_storage() if isinstance(owner, Tensor) else owner
    try:
        return storage._inbounds
    except AttributeError:
        raise mixed_devices(NAME, owner.device) from None


def mixed_devices(one: object, other: object) -> RuntimeError:
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"{one} and {other}!"
    )


def is_ours(value: object) -> bool:
    return isinstance(value, Tensor | UntypedStorage) and value.device.type == NAME


def bounds_of(tensor: Tensor) -> Bounds:
    """Bounds on a tensor of integers, which may be loose. Ask after reading it."""
    own = cell(tensor)
    return (own.bounds if own.state[3] is tensor.dtype else None) or I32


def storage_of(own: Cell, device: torch.device) -> UntypedStorage:
    address = _FIRST_ADDRESS + next(_addresses) % _ADDRESSES * _ADDRESS_STEP
    storage: Any = _private.storage_at(address if own.nbytes else 0, device, own.nbytes)
    storage._inbounds = own
    return storage


def new_storage(nbytes: int, device: torch.device) -> UntypedStorage:
    index = index_of(device)
    return storage_of(Cell(index, nbytes), torch.device(NAME, index))


def tensor_over(
    own: Cell, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int]
) -> Tensor:
    """A tensor with a new storage, which holds `own`."""
    key = (own.index, dtype, torch.is_inference_mode_enabled())
    if key not in _blanks:
        blank = _private.blank_tensor(own.index, supported(dtype))
        _blanks[key] = blank, blank.device
    blank, device = _blanks[key]
    return _private.set_storage(blank.data, storage_of(own, device), 0, shape, strides)


def bytes_for(count: int, dtype: torch.dtype) -> int:
    if count > I32[1]:
        raise TooLargeError(
            f"{count} elements are past the limit of {I32[1]} in one tensor; use smaller sizes"
        )
    return count * dtype.itemsize


def wrap(
    array: Array,
    like: Tensor | torch.device,
    dtype: torch.dtype | None = None,
    strides: Sequence[int] | None = None,
    bounds: Bounds | None = None,
) -> Tensor:
    """A new tensor on the device of `like`, with `array` rounded or wrapped to its type."""
    dtype = dtype or getattr(like, "dtype", torch.float32)
    if dtype is not torch.float32:
        array, bounds = fitted(array, dtype, bounds)
    return wrap_exact(array, like, dtype, strides, bounds)


def wrap_exact(
    array: Array,
    like: Tensor | torch.device,
    dtype: torch.dtype,
    strides: Sequence[int] | None,
    bounds: Bounds | None,
) -> Tensor:
    """As `wrap`, for elements that `dtype` holds as they are."""
    shape = tuple(array.shape)
    strides = row_major(shape) if strides is None else tuple(strides)
    index = like.get_device() if isinstance(like, Tensor) else index_of(like)
    if index < 0:
        raise mixed_devices(NAME, "cpu")
    own = Cell(index, math.prod(shape) * dtype.itemsize)
    own.state = (array, shape, strides, dtype)
    own.bounds = None if dtype.is_floating_point else bounds or I32
    return tensor_over(own, dtype, shape, strides)


def moved(array: Array, source: Tensor, strides: Sequence[int] | None = None) -> Tensor:
    """A new tensor of elements that were taken from `source`."""
    return wrap_exact(array, source, source.dtype, strides, bounds_of(source))


def read(tensor: Tensor) -> Array:
    """The elements of `tensor`, in its shape."""
    try:
        array, shape, strides, dtype = tensor.untyped_storage()._inbounds.state  # type: ignore[attr-defined]
    except AttributeError:
        raise mixed_devices(NAME, tensor.device) from None
    if shape == tensor.shape and strides == tensor.stride() and dtype is tensor.dtype:
        return array
    is_plain = dtype is tensor.dtype and tensor.is_contiguous() and strides == row_major(shape)
    if is_plain and tensor.numel() == math.prod(shape):
        return array.reshape(tensor.shape)
    return _read_view(tensor, tensor.shape)


def read_once(tensor: Tensor) -> Array:
    """As `read`, but an axis that only repeats has one element."""
    if 0 not in tensor.stride():
        return read(tensor)
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return _read_view(tensor, [size if stride else min(size, 1) for size, stride in pairs])


def read_as(tensor: Tensor, dtype: torch.dtype) -> tuple[Array, Bounds | None]:
    return converted(read(tensor), tensor.dtype, dtype, bounds_of(tensor))


def floats(tensor: Tensor) -> Array:
    array = read(tensor)
    return array if array.is_float else array.cast(True)


def optional(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else read(tensor)


def _read_view(view: Tensor, shape: Sequence[int]) -> Array:
    own, dtype = cell(view), supported(view.dtype)
    if 0 in shape:
        return _native.full(gpu(own.index), shape, 0.0 if dtype.is_floating_point else 0)
    with _updating:
        if _holds(own, dtype) or {own.state[3], dtype} == {torch.float32, torch.int32}:
            array, strides, offset = _located(own, view)
            if own.state[3] is not dtype:
                array = array.reinterpret(dtype.is_floating_point)
            return array.strided(shape, strides, offset)
        on_host = _host_view(_bytes_of(own), view)
    return upload(on_host.as_strided(shape, view.stride()), own.index, dtype)[0]


def _holds(own: Cell, dtype: torch.dtype) -> bool:
    """Whether the cell has an array of `dtype`. One that has no array gets one, if it can."""
    count, rest = divmod(own.nbytes, dtype.itemsize)
    if own.state is _UNWRITTEN and not rest:
        if own.raw is None:
            array = _native.full(gpu(own.index), [count], 0.0 if dtype.is_floating_point else 0)
            own.bounds = None if dtype.is_floating_point else (0, 0)
        elif _round_trips(own.raw, dtype):
            array, own.bounds = upload(own.raw.view(dtype), own.index, dtype)
        else:
            return False
        own.state, own.raw = (array, (count,), (1,), dtype), None
    return own.state[3] is dtype


def _round_trips(raw: Tensor, dtype: torch.dtype) -> bool:
    """Whether these bytes would come back from the device as they are, if held as `dtype`."""
    if dtype is torch.bool:
        return bool((raw <= 1).all())
    held = raw.view(dtype).to(torch.float32 if dtype.is_floating_point else torch.int32)
    return torch.equal(held.to(dtype).view(torch.uint8), raw)


def _located(own: Cell, view: Tensor) -> tuple[Array, Sequence[int], int]:
    """The cell's array, and the strides and offset of `view` in it."""
    array, shape, strides, _ = own.state
    if (found := relocated(view, shape, strides)) is not None:
        return array, *found
    return _flattened(own), view.stride(), int(view.storage_offset())


def _flattened(own: Cell) -> Array:
    """Puts the cell's array in the order of its storage."""
    array, shape, strides, dtype = own.state
    order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
    count = math.prod(shape)
    array = (array if strides == row_major(shape) else array.permute(order)).reshape([count])
    own.state = (array, (count,), (1,), dtype)
    return array


def write(tensor: Tensor, array: Array, bounds: Bounds | None = None) -> None:
    """Replaces the elements of `tensor` by as many others, rounded or wrapped to its type."""
    array, bounds = fitted(array.reshape(tensor.shape), tensor.dtype, bounds)
    write_exact(tensor, array, bounds)


def write_exact(tensor: Tensor, array: Array, bounds: Bounds | None) -> None:
    """As `write`, for elements that the type holds as they are, and that may broadcast."""
    own, shape, strides, dtype = cell(tensor), tensor.shape, tensor.stride(), tensor.dtype
    bounds = None if dtype.is_floating_point else bounds or I32
    if not (count := tensor.numel()):
        return
    if count * dtype.itemsize == own.nbytes and is_dense(shape, strides):
        if tuple(array.shape) != shape:
            array = array.broadcast_to(shape)
        own.state, own.bounds, own.raw = (array, tuple(shape), strides, dtype), bounds, None
        return
    expect_no_repeats(tensor)
    with _updating:
        if _holds(own, dtype):
            whole, steps, offset = _located(own, tensor)
            own.bounds = joined(own.bounds, bounds)
            own.state = (whole.strided(shape, steps, offset, array), *own.state[1:])
        else:
            raw = _bytes_of(own)
            _host_view(raw, tensor).copy_(download(array))
            own.state, own.bounds, own.raw = _UNWRITTEN, None, raw


def expect_no_repeats(target: Tensor) -> None:
    if any(
        size > 1 and not stride for size, stride in zip(target.shape, target.stride(), strict=True)
    ):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location. Please clone() the tensor before performing the operation."
        )


def grow(own: Cell, nbytes: int) -> None:
    """Adds zeros at the end."""
    with _updating:
        dtype = own.state[3]
        if dtype is not None and nbytes % dtype.itemsize == 0:
            more = (nbytes - own.nbytes) // dtype.itemsize
            array = _native.pad(_flattened(own), [(0, more)], 0)
            own.bounds = own.bounds and joined(own.bounds, (0, 0))
            own.state = (array, tuple(array.shape), (1,), dtype)
        elif dtype is not None or own.raw is not None:
            raw = torch.nn.functional.pad(_bytes_of(own), (0, nbytes - own.nbytes))
            own.state, own.bounds, own.raw = _UNWRITTEN, None, raw
        own.nbytes = nbytes


def outside(tensor: Tensor, low: int, high: int, ignore: int | None = None) -> int | None:
    """One of these integers that is neither within `low..=high` nor `ignore`, if there is any."""
    if not tensor.numel():
        return None
    least, most = bounds_of(tensor)
    if least < low or most > high:
        array = read_once(tensor)
        if ignore is not None and I32[0] <= ignore <= I32[1]:
            counts = _native.elementwise("IntegerCompare", False, array, ignore, DIFFERENT)
            least, most = extremes(_native.elementwise("Select", False, counts, array, low))
            return least if least < low else most if most > max(low, high) else None
        least, most = extremes(array)
        own = cell(tensor)
        if own.state[0] is array:
            own.bounds = (least, most)
    return least if least < low else most if most > high else None


def constant(
    device: torch.device, shape: Sequence[int], value: float, dtype: torch.dtype = torch.float32
) -> Array:
    return _native.full(gpu(index_of(device)), shape, filler(value, dtype))


def upload(tensor: Tensor, index: int, dtype: torch.dtype) -> tuple[Array, Bounds | None]:
    """A tensor of the host, as elements of `dtype`."""
    if not tensor.data_ptr():  # Autograd has tensors of zeros with no memory.
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    tensor, bounds = tensor.detach().resolve_neg().to(supported(dtype)), None
    if not dtype.is_floating_point:
        low, high = (end.item() for end in torch.aminmax(tensor)) if tensor.numel() else (0, 0)
        bounds = integer(int(low)), integer(int(high))
    tensor = tensor.to(torch.float32 if dtype.is_floating_point else torch.int32).contiguous()
    # `numpy()` would leave the caller's storage unable to grow.
    return _native.Tensor(gpu(index), np.from_dlpack(tensor)), bounds


def download(array: Array) -> Tensor:
    return torch.from_numpy(fetch(array))


def from_host(tensor: Tensor, device: torch.device) -> Array:
    return upload(tensor, index_of(device), tensor.dtype)[0]


def to_host(tensor: Tensor) -> Tensor:
    """A copy with the same strides, on which the results of some of the CPU's kernels depend."""
    values, strides = download(read_once(tensor)), tensor.stride()
    copy = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device="cpu")
    copy.as_strided(values.shape, strides).copy_(values)
    return copy


def _bytes_of(own: Cell) -> Tensor:
    """A copy of the cell's bytes, as the CPU would have them."""
    array, shape, strides, dtype = own.state
    raw = torch.zeros(own.nbytes, dtype=torch.uint8, device="cpu")
    if array is not None and own.nbytes:
        raw.view(dtype).as_strided(shape, strides).copy_(download(array))
    return raw if own.raw is None else raw.copy_(own.raw)


def _host_view(raw: Tensor, like: Tensor) -> Tensor:
    view = torch.empty(0, dtype=like.dtype, device="cpu")
    return view.set_(raw.untyped_storage(), like.storage_offset(), like.shape, like.stride())


def storage_to_host(storage: UntypedStorage) -> Tensor:
    raw = _bytes_of(cell(storage))
    return raw if len(raw) == storage.nbytes() else raw[: storage.nbytes()].clone()


def storage_from_host(storage: UntypedStorage, raw: Tensor) -> None:
    own = cell(storage)
    if raw.dtype is not torch.uint8 or raw.shape != (storage.nbytes(),):
        raise RuntimeError(f"a storage of {storage.nbytes()} bytes cannot take {list(raw.shape)}")
    whole = raw.clone() if len(raw) == own.nbytes else torch.cat([raw, _bytes_of(own)[len(raw) :]])
    own.state, own.bounds, own.raw = _UNWRITTEN, None, whole


def clone_storage(storage: UntypedStorage) -> UntypedStorage:
    old = cell(storage)
    own = Cell(old.index, storage.nbytes())
    if own.nbytes == old.nbytes:
        own.state, own.bounds, own.raw = old.state, old.bounds, old.raw
    else:
        own.raw = storage_to_host(storage)
    return storage_of(own, storage.device)


def _after_fork() -> None:
    global _updating
    _updating = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
