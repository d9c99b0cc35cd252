"""torchvision's operators. It may be imported before or after their kernels are registered."""

import math
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._arrays import pair
from ...compat._torchvision import KERNELS
from ...errors import ShapeError
from .._host import result_type
from .._library import lasting_library
from ._resident import check_images, translating
from ._tensors import floats, wrap


@translating()
def _roi_pool(input: Tensor, rois: Tensor, scale: float, *size: int) -> tuple[Tensor, Tensor]:
    options = pair("output_size", size), scale
    output, argmax = _native.roi_pool_with_indices(floats(input), floats(rois), *options)
    check_images("roi_pool", floats(rois), len(input))
    bounds = -1, math.prod(input.shape[2:]) - 1
    return wrap(output, input, result_type(input)), wrap(argmax, input, torch.int32, bounds=bounds)


def _roi_pool_backward(gradient: Tensor, rois: Tensor, argmax: Tensor, *rest: Any) -> Tensor:
    """It is given the places of the maxima, and not the input that the library's would need."""
    images, channels, height, width = shape = rest[-4:]
    if gradient.shape != argmax.shape or gradient.shape[:2] != (len(rois), channels):
        raise ShapeError(
            f"the gradient {list(gradient.shape)} and argmax {list(argmax.shape)} do not fit "
            f"{len(rois)} ROIs of a map {list(shape)}"
        )
    # An empty bin, and so each of an invalid ROI, goes to one more element, which is dropped.
    count = math.prod(shape)
    owners = rois[:, :1].nan_to_num(0).clamp(0, max(images - 1, 0)).long()
    planes = owners * channels + torch.arange(channels, device=rois.device)
    cells = torch.where(argmax >= 0, planes[..., None, None] * (height * width) + argmax, count)
    sums = gradient.new_zeros(count + 1).index_add(0, cells.flatten(), gradient.flatten())
    return sums[:count].clone().view(shape)


_OWN = {"roi_pool": _roi_pool, "_roi_pool_backward": _roi_pool_backward}
_library = lasting_library("torchvision", "IMPL")

for _name, _function in (KERNELS | _OWN).items():
    _library.impl(_name, torch.compiler.disable(_function), "PrivateUse1")
