"""Writing a result to a tensor that the caller gave."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from . import _private
from ._dtypes import converted, fitted
from ._layouts import row_major, span
from ._tensors import (
    Values,
    bounds_of,
    bytes_for,
    cell,
    expect_no_repeats,
    grow,
    mixed_devices,
    read,
    storage_of,
    write_exact,
)


def resize(tensor: Tensor, shape: Sequence[int], strides: Sequence[int]) -> None:
    """Gives `tensor` these sizes and strides. A storage that is too small grows."""
    storage, offset = tensor.untyped_storage(), int(tensor.storage_offset())
    count = span(shape, strides)
    if count and (nbytes := bytes_for(offset + count, tensor.dtype)) > storage.nbytes():
        # PyTorch cannot resize the storage. A new one shares its cell, so views stay views.
        own = cell(storage)
        grow(own, max(nbytes, own.nbytes))
        storage = storage_of(own, tensor.device)
    _private.set_storage(tensor, storage, offset, shape, strides)


def assign(target: Tensor, result: Tensor | Values, may_resize: bool) -> Tensor:
    """Writes `result` to the tensor of an in-place call, or else to one given as `out`."""
    if isinstance(result, Values):
        array, like, dtype, strides, bounds = result
        array, bounds = fitted(array, dtype, bounds)
    else:
        array, like, dtype, strides = read(result), result, result.dtype, result.stride()
        bounds = bounds_of(result)
    if target.get_device() != like.get_device():
        raise mixed_devices(like.device, target.device)
    if dtype is not target.dtype:
        if not torch.can_cast(dtype, target.dtype):
            raise RuntimeError(
                f"result type {dtype} can't be cast to the desired output type {target.dtype}"
            )
        array, bounds = converted(array, dtype, target.dtype, bounds)
    if (shape := tuple(array.shape)) != target.shape:
        old, new = list(target.shape), list(shape)
        if not may_resize:
            raise RuntimeError(f"output with shape {old} doesn't match the broadcast shape {new}")
        if target.numel():
            expect_no_repeats(target)
            message = f"An output with one or more elements was resized from {old} to {new}"
            warnings.warn(message, stacklevel=3)
        resize(target, shape, strides or row_major(shape))
    write_exact(target, array, bounds)
    return target
