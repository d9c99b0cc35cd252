"""torchvision's operators. It may be imported before or after their kernels are registered."""

import math
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._arrays import pair
from ...compat._maxima import check_gradient_shapes
from ...compat._torchvision import KERNELS
from .._host import result_type
from .._library import lasting_library
from ._resident import check_rois, translating
from ._tensors import floats, wrap


@translating()
def _roi_pool(input: Tensor, rois: Tensor, scale: float, *size: int) -> tuple[Tensor, Tensor]:
    options = pair("output_size", size), scale
    output, argmax = _native.roi_pool_with_indices(floats(input), floats(rois), *options)
    check_rois("roi_pool", floats(rois), len(input))
    bounds = -1, math.prod(input.shape[2:]) - 1
    return wrap(output, input, result_type(input)), wrap(argmax, input, torch.int32, bounds=bounds)


def _roi_pool_backward(gradient: Tensor, rois: Tensor, argmax: Tensor, *rest: Any) -> Tensor:
    """torchvision passes `argmax`, and not the input that the library's backward pass needs."""
    images, channels, height, width = shape = rest[-4:]
    check_gradient_shapes(gradient.shape, argmax.shape, len(rois), shape)
    # The gradients of empty bins and invalid ROIs go to an extra element, which is dropped.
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
