"""Resizing, sampling at a grid of positions, and embeddings."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._native import apply
from ...errors import InvalidIndexError
from . import _tables
from ._gradients import gradients
from ._registry import kernel, refuse
from ._tensors import constant, floats, outside, read, wrap

# Each operator's method, and how many axes it resizes.
_RESIZES = {
    **{f"upsample_nearest{sides}d": ("nearest", sides) for sides in (1, 2, 3)},
    **{f"_upsample_nearest_exact{sides}d": ("nearest_exact", sides) for sides in (1, 2, 3)},
    "upsample_linear1d": ("linear", 1),
    "upsample_bilinear2d": ("linear", 2),
    "upsample_trilinear3d": ("linear", 3),
    "upsample_bicubic2d": ("cubic", 2),
    "_upsample_bilinear2d_aa": ("linear_aa", 2),
    "_upsample_bicubic2d_aa": ("cubic_aa", 2),
    "_upsample_lanczos2d_aa": ("lanczos_aa", 2),
}


def _resize(
    method: str,
    sides: int,
    backward: bool,
    tensor: Tensor,
    size: list[int],
    shape: Sequence[int],
    *options: Any,
) -> Any:
    """`shape` is the input's. The `options` are any `align_corners`, and then any scales."""
    if len(size) != sides or len(shape) != sides + 2 or min(*size, *shape[1:]) < 1:
        return refuse()
    if method.startswith("nearest"):
        table = partial(_tables.nearest, method == "nearest_exact")
    else:
        table, options = partial(_tables.interpolation, method, options[0]), options[1:]
    # The CPU interpolates bytes in fixed point, with roundings of its own.
    if not (tensor.is_floating_point() or (tensor.dtype == torch.uint8 and "nearest" in method)):
        return NotImplemented
    tables = list(map(table, shape[2:], size, [*options, *[None] * sides]))
    return _tables.resampled(tensor, tables, backward)


def _resize_forward(method: str, sides: int, input: Tensor, size: list[int], *rest: Any) -> Any:
    return _resize(method, sides, False, input, size, input.shape, *rest)


for _name, _own in _RESIZES.items():
    # Lanczos came with a later PyTorch.
    if hasattr(torch.ops.aten, _name):
        kernel(_name, decompose=False)(partial(_resize_forward, *_own))
        kernel(f"{_name}_backward", decompose=False)(partial(_resize, *_own, True))


def _sampler(mode: int, padding: int, align_corners: bool) -> Any:
    return partial(
        _native.grid_sample,
        mode=["bilinear", "nearest", "bicubic"][mode],
        padding=["zeros", "border", "reflection"][padding],
        align_corners=align_corners,
    )


# Left to PyTorch, the second of these would run the CPU's kernel on the device's addresses.
@kernel("grid_sampler_2d", "_grid_sampler_2d_cpu_fallback", decompose=False)
def _grid_sample(input: Tensor, grid: Tensor, *options: Any) -> Any:
    if input.dtype != grid.dtype or not input.is_floating_point() or 0 in input.shape[2:]:
        return refuse()
    return wrap(_sampler(*options)(read(input), read(grid)), input)


@kernel("grid_sampler_2d_backward", decompose=False)
def _grid_sample_backward(gradient: Tensor, input: Tensor, grid: Tensor, *options: Any) -> Any:
    *settings, wanted = options
    found = gradients(_sampler(*settings), read(gradient), [read(input), read(grid)], wanted)
    return found[0] and wrap(found[0], input), found[1] and wrap(found[1], grid)


@kernel("_grid_sampler_2d_cpu_fallback_backward", decompose=False)
def _both_gradients(*arguments: Any) -> Any:
    return _grid_sample_backward(*arguments, [True, True])


def _rows(indices: Tensor, count: int) -> _native.Tensor:
    if (index := outside(indices, 0, count - 1)) is not None:
        raise InvalidIndexError(f"index {index} is out of range for {count} embeddings")
    return read(indices).reshape([indices.numel()])


@kernel("embedding", decompose=False)
def _embedding(weight: Tensor, indices: Tensor, *_: object) -> Any:
    if weight.dim() != 2 or indices.dtype not in (torch.int32, torch.int64):
        return refuse()
    rows = _rows(indices, len(weight))
    return wrap(read(weight).gather(0, rows).reshape([*indices.shape, weight.shape[1]]), weight)


@kernel("embedding_dense_backward", decompose=False)
def _embedding_backward(
    gradient: Tensor, indices: Tensor, count: int, padding: int, by_frequency: bool
) -> Tensor:
    rows = _rows(indices, count).reshape([indices.numel(), 1])

    def totals(terms: _native.Tensor) -> _native.Tensor:
        zeros = constant(gradient.device, [count, terms.shape[1]], 0.0)
        return _native.scatter(zeros, None, rows, terms, "sum")

    terms = floats(gradient).reshape([indices.numel(), gradient.shape[-1]])
    found = totals(apply("select", apply("ne", rows, padding), terms, 0) if padding >= 0 else terms)
    if by_frequency:
        uses = totals(constant(gradient.device, rows.shape, 1.0))
        found = apply("div", found, apply("maximum", uses, 1))
    return wrap(found, gradient)
