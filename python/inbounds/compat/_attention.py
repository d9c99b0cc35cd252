"""The functions of `MultiScaleDeformableAttention` and `groundingdino._C`."""

from itertools import accumulate

from torch import Tensor

from .. import _arrays, _native
from ..errors import ShapeError
from ..torch import _host

__all__ = ["ms_deform_attn_backward", "ms_deform_attn_forward"]


def _level_sizes(shapes: Tensor, starts: Tensor) -> list[tuple[int, int]]:
    if shapes.dim() != 2 or shapes.shape[1] != 2:
        raise ShapeError(f"spatial_shapes has shape {list(shapes.shape)}, but must be [L, 2]")
    sizes = [_arrays.pair("spatial_shapes", size) for size in shapes.tolist()]
    expected = [0, *accumulate(height * width for height, width in sizes)][:-1]
    if starts.flatten().tolist() != expected:
        raise ShapeError(
            f"level_start_index is {starts.tolist()}, but levels {sizes} start at {expected}"
        )
    return sizes


def ms_deform_attn_forward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    im2col_step: int,
) -> Tensor:
    """Deformable attention, as `[N, Q, heads × D]`. Any batch size suits any `im2col_step`."""
    sizes = _level_sizes(spatial_shapes, level_start_index)
    tensors = {"value": value, "locations": sampling_locations, "weights": attention_weights}
    return _host.forward(_native.deformable_attention, value, tensors, level_sizes=sizes)


def ms_deform_attn_backward(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor,
    sampling_locations: Tensor,
    attention_weights: Tensor,
    grad_output: Tensor,
    im2col_step: int,
) -> list[Tensor]:
    """The gradients of the value, the locations and the weights."""
    sizes = _level_sizes(spatial_shapes, level_start_index)
    tensors = {"value": value, "locations": sampling_locations, "weights": attention_weights}
    return _host.backward(
        _native.deformable_attention, grad_output, tensors, [True] * 3, level_sizes=sizes
    )
