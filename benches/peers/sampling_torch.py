"""The operators that sample at learned positions, as PyTorch's users call them."""

from collections.abc import Callable

import torch
import torchvision
from protocol import Message

Tensors = dict[str, torch.Tensor]


def grid_sample(tensors: Tensors, params: Message) -> torch.Tensor:
    return torch.nn.functional.grid_sample(tensors["input"], tensors["grid"], align_corners=False)


def deform_conv2d(tensors: Tensors, params: Message) -> torch.Tensor:
    return torchvision.ops.deform_conv2d(
        *(tensors[name] for name in ("input", "offset", "weight", "bias")),
        stride=params["stride"],
        padding=(params["pad_height"], params["pad_width"]),
        mask=tensors["mask"],
    )


def deformable_attention(tensors: Tensors, params: Message) -> torch.Tensor:
    """By `grid_sample`, one level at a time: neither library has a kernel for it."""
    sizes, images = params["level_sizes"], len(tensors["value"])
    # Each head is an image of its own.
    planes = tensors["value"].permute(0, 2, 3, 1).flatten(0, 1)
    grids = (2 * tensors["locations"] - 1).transpose(1, 2).flatten(0, 1)
    weights = tensors["weights"].transpose(1, 2).flatten(0, 1).flatten(-2)
    levels = zip(planes.split([h * w for h, w in sizes], -1), sizes, grids.unbind(2), strict=True)
    samples = [
        grid_sample({"input": cells.unflatten(-1, size).contiguous(), "grid": grid}, params)
        for cells, size, grid in levels
    ]
    output = (torch.cat(samples, -1) * weights[:, None]).sum(-1)
    return output.reshape(images, -1, output.shape[-1]).transpose(1, 2).contiguous()


def ps_roi_align(tensors: Tensors, params: Message) -> torch.Tensor:
    settings = (params[name] for name in ("bins", "spatial_scale", "sampling_ratio"))
    return torchvision.ops.ps_roi_align(tensors["input"], tensors["rois"], *settings)


def ps_roi_pool(tensors: Tensors, params: Message) -> torch.Tensor:
    settings = (params[name] for name in ("bins", "spatial_scale"))
    return torchvision.ops.ps_roi_pool(tensors["input"], tensors["rois"], *settings)


OPERATORS: dict[str, Callable[[Tensors, Message], torch.Tensor]] = {
    operator.__name__: operator
    for operator in (grid_sample, deform_conv2d, deformable_attention, ps_roi_align, ps_roi_pool)
}
