"""Tensors to arrays, and results into the tensors that a caller has made for them."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _arrays
from ..errors import ShapeError
from ..torch import _host


def fill(
    outputs: Sequence[Tensor], results: Sequence[Tensor | NDArray[Any]] | NDArray[Any]
) -> None:
    for output, result in zip(outputs, results, strict=True):
        # `copy_` would broadcast.
        if output.shape != result.shape:
            raise ShapeError(f"a result {list(result.shape)} cannot fill {list(output.shape)}")
        output.detach().copy_(torch.as_tensor(result))


def floats(**tensors: Tensor) -> list[_arrays.Floats]:
    return [_host.floats(name, tensor) for name, tensor in tensors.items()]
