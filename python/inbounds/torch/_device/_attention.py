"""Attention, and the transformer layers that PyTorch runs as one operator."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ... import _native
from ...errors import DTypeError, InvalidArgumentError, ShapeError
from ._autocast import allows_half
from ._gradients import gradients
from ._registry import kernel
from ._tensors import optional, read, wrap

aten = torch.ops.aten

_FUSED = "_scaled_dot_product_fused_attention_overrideable"


# PyTorch would choose its composite form, as only a C++ backend can choose another.
@kernel("scaled_dot_product_attention", key="AutogradPrivateUse1")
@kernel("scaled_dot_product_attention", key="PrivateUse1")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    dtypes = [own.dtype for own in (query, key, value)]
    if len(set(dtypes)) > 1 or not query.is_floating_point():
        raise DTypeError(f"query, key and value are {dtypes}, but must be of one float type")
    if mask is not None and mask.dtype not in (torch.bool, torch.float32, query.dtype):
        raise DTypeError(f"attn_mask is {mask.dtype}, but must be bool, float or as query")
    if mask is not None and is_causal and dropout:
        raise InvalidArgumentError("with dropout, is_causal cannot go with an attn_mask")
    if enable_gqa:
        key, value = _for_each_head(key, query), _for_each_head(value, query)
    if not dropout:
        return getattr(aten, _FUSED)(query, key, value, mask, 0.0, is_causal, scale=scale)[0]
    # Dropout needs the weights, which the library's attention never stores.
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf)
    rest = mask, dropout, is_causal
    return aten._scaled_dot_product_attention_math(query, key, value, *rest, scale=scale)[0]


def _for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    if min(shared.dim(), query.dim()) < 3 or query.shape[-3] % max(shared.shape[-3], 1):
        raise ShapeError(
            f"the heads of {list(shared.shape)} must divide those of query {list(query.shape)}"
        )
    repeats = query.shape[-3] // max(shared.shape[-3], 1)
    return shared if repeats == 1 else shared.repeat_interleave(repeats, -3)


@kernel(_FUSED, decompose=False)
def _fused(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    _: bool = False,
    *,
    scale: float | None = None,
) -> Any:
    if dropout:
        return NotImplemented
    tensors = read(query), read(key), read(value), optional(mask)
    output = wrap(_native.attention(*tensors, is_causal, scale, allows_half()), query)
    # The backward pass needs none of the other results.
    return output, None, None, None, query.shape[-2], key.shape[-2], None, None, None


@kernel(f"{_FUSED}_backward", decompose=False)
def _fused_backward(gradient: Tensor, *arguments: Any, scale: float | None = None) -> Any:
    *tensors, wanted = arguments[:5]
    attend = partial(_native.attention, causal=arguments[12], scale=scale, half=allows_half())
    found = gradients(attend, read(gradient), [optional(own) for own in tensors], wanted)
    return tuple(own and wrap(own, like) for own, like in zip(found, tensors, strict=True))


# In inference, PyTorch's transformer layers call the next three on every device.
@kernel("_native_multi_head_attention")
def _multi_head(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    weights: Tensor,
    biases: Tensor,
    last_weight: Tensor,
    last_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    if query is key is value:
        projected = list(functional.linear(query, weights, biases).chunk(3, -1))
    else:
        inputs = query, key, value
        projected = list(map(functional.linear, inputs, weights.chunk(3), biases.chunk(3)))
    query, key, value = (own.unflatten(2, (heads, -1)).transpose(1, 2) for own in projected)
    if mask is not None:
        # Type 1 hides the padding of each sequence.
        mask = mask[:, None, None] if mask_type == 1 else mask
        mask = torch.where(mask, -torch.inf, 0.0) if mask.dtype == torch.bool else mask
    probabilities = None
    if need_weights:
        scores = query @ key.mT / math.sqrt(width // heads)
        probabilities = (scores if mask is None else scores + mask).softmax(-1).to(value.dtype)
        mixed, probabilities = (
            probabilities @ value,
            probabilities.mean(1) if averages else probabilities,
        )
    else:
        mixed = _attention(query, key, value, mask)
    return functional.linear(
        mixed.transpose(1, 2).flatten(2), last_weight, last_bias
    ), probabilities


@kernel("_transformer_encoder_layer_fwd")
def _encoder_layer(tokens: Tensor, width: int, *arguments: Any) -> Tensor:
    heads, norms, layers = arguments[:5], arguments[8:12], arguments[12:16]
    use_gelu, norm_first, epsilon = arguments[5:8]
    mask, mask_type = [*arguments, None, None][16:18]
    options: Any = *heads, mask, False, True, mask_type

    def attend(x: Tensor) -> Tensor:
        return _multi_head(x, x, x, width, *options)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activate = functional.gelu if use_gelu else functional.relu
        return functional.linear(activate(functional.linear(x, *layers[:2])), *layers[2:])

    for block, (weight, bias) in (attend, norms[:2]), (feed_forward, norms[2:]):
        norm = partial(torch.layer_norm, normalized_shape=[width], weight=weight, bias=bias)
        if norm_first:
            tokens = tokens + block(norm(tokens, eps=epsilon))
        else:
            tokens = norm(tokens + block(tokens), eps=epsilon)
    return tokens


@kernel("_nested_tensor_from_mask_left_aligned")
def _may_nest(tokens: Tensor, mask: Tensor) -> bool:
    """The device has no nested tensors, so an encoder keeps its padding."""
    return False
