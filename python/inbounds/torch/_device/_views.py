"""Operators that change only where a tensor lies in a storage."""

from collections.abc import Sequence

import torch
from torch import Tensor, UntypedStorage

from . import _private
from ._layouts import in_format, row_major, span
from ._outputs import resize
from ._registry import kernel, overload
from ._tensors import cell, mixed_devices, new_storage

for _name in ("as_strided", "view", "_reshape_alias", "unfold", "is_set_to"):
    kernel(_name)(_private.cpu_kernel(overload(_name)))


@kernel("resize_")
def resize_(
    self: Tensor, size: Sequence[int], *, memory_format: torch.memory_format | None = None
) -> Tensor:
    if tuple(size) != self.shape or memory_format is not None:
        resize(self, size, in_format(size, memory_format))
    return self


@kernel("set_.source_Storage_storage_offset")
def set_part(
    self: Tensor,
    source: UntypedStorage,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int] = (),
) -> Tensor:
    if source.device != self.device:
        raise mixed_devices(self.device, source.device)
    cell(source)
    stride = stride or row_major(tuple(size))
    count = span(size, stride)
    if storage_offset < 0 or (count and (storage_offset + count) * self.itemsize > source.nbytes()):
        raise RuntimeError(
            f"set_: sizes {list(size)}, strides {list(stride)} and the offset {storage_offset} "
            f"are out of bounds for a storage of {source.nbytes()} bytes"
        )
    return _private.set_storage(self, source, storage_offset, size, stride)


@kernel("set_.source_Storage")
def set_whole(self: Tensor, source: UntypedStorage) -> Tensor:
    return set_part(self, source, 0, [source.nbytes() // self.itemsize])


@kernel("set_.source_Tensor")
def set_like(self: Tensor, source: Tensor) -> Tensor:
    offset = int(source.storage_offset())
    return set_part(self, source.untyped_storage(), offset, source.shape, source.stride())


@kernel("set_")
def set_empty(self: Tensor) -> Tensor:
    return set_whole(self, new_storage(0, self.device))
