"""A convolution of volumes as one of planes, whose channels are the taps along the depth."""

from typing import Any

import torch
from torch import Tensor

from ._registry import refuse


class _Depth:
    """A convolution along the depth, from its `long` side to its `short` one."""

    def __init__(self, input: Tensor, weight: Tensor, *options: Any) -> None:
        *steps, self.transposed, extra, groups = options
        lists = [[*own] * 3 if len(own) == 1 else own for own in (*steps, extra)]
        if any(len(own) != 3 for own in lists):
            refuse()
        stride, self.padding, dilation, more = (own[0] for own in lists)
        if min(stride, dilation) < 1 or min(self.padding, more) < 0 or 0 in weight.shape:
            refuse()
        *sides, extra = (own[1:] for own in lists)
        self.options: Any = *sides, self.transposed, extra, groups
        self.images, self.taps = len(input), weight.shape[2]
        # What the padded side has beyond the start of its last window.
        rest = (self.taps - 1) * dilation + 1 - 2 * self.padding
        self.long = self.short = input.shape[2]
        if self.transposed:
            self.long = (self.short - 1) * stride + rest + more
        else:
            self.short = (self.long - rest) // stride + 1
        if min(self.long, self.short) < 1 or more >= max(stride, dilation):
            refuse()
        starts = torch.arange(self.short, device="cpu") * stride
        taps = torch.arange(self.taps, device="cpu") * dilation
        self.cells = (taps[:, None] + starts).flatten().to(input.device)

    def planes(self, volumes: Tensor, is_long: bool) -> Tensor:
        """From `[N, C, depth, H, W]` to `[N × short, C, H, W]`, or with C × taps channels."""
        if is_long:
            padded = torch.nn.functional.pad(volumes, [0] * 4 + [self.padding] * 2)
            windows = padded.index_select(2, self.cells).unflatten(2, (self.taps, self.short))
            volumes = windows.flatten(1, 2)
        return volumes.transpose(1, 2).flatten(0, 1)

    def volumes(self, planes: Tensor, is_long: bool) -> Tensor:
        """The transpose of `planes`."""
        volumes = planes.unflatten(0, (self.images, self.short)).transpose(1, 2)
        if is_long:
            windows = volumes.unflatten(1, (-1, self.taps)).flatten(2, 3)
            shape = *windows.shape[:2], self.long + 2 * self.padding, *windows.shape[3:]
            padded = windows.new_zeros(shape).index_add(2, self.cells, windows)
            volumes = padded.narrow(2, self.padding, self.long)
        return volumes.clone(memory_format=torch.contiguous_format)


def convolution(input: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    depth = _Depth(input, weight, *options)
    planes = depth.planes(input, not depth.transposed)
    planes = torch.convolution(planes, weight.flatten(1, 2), None, *depth.options)
    output = depth.volumes(planes, depth.transposed)
    if bias is not None and (bias.shape != output.shape[1:2] or bias.dtype != output.dtype):
        refuse()
    return output if bias is None else output.add_(bias[:, None, None, None])


def convolution_backward(gradient: Tensor, input: Tensor, weight: Tensor, *options: Any) -> Any:
    depth, wanted = _Depth(input, weight, *options[:-1]), options[-1]
    planes = depth.planes(gradient, depth.transposed), depth.planes(input, not depth.transposed)
    of_input, of_weight, _ = torch.ops.aten.convolution_backward(
        *planes, weight.flatten(1, 2), None, *depth.options, [*wanted[:2], False]
    )
    return (
        depth.volumes(of_input, not depth.transposed) if wanted[0] else None,
        of_weight.view(weight.shape) if wanted[1] else None,
        gradient.sum([0, 2, 3, 4]) if wanted[2] else None,
    )
