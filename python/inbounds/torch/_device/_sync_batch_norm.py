"""The halves of a batch norm, between which `SyncBatchNorm` exchanges its statistics."""

import torch
from torch import Tensor

from ._registry import kernel


def _others(input: Tensor) -> list[int]:
    """Every axis but that of the channels."""
    return [0, *range(2, input.dim())]


def _per_channel(values: Tensor, input: Tensor) -> Tensor:
    return values.float().reshape(input.shape[1], *[1] * (input.dim() - 2))


def _centred(input: Tensor, mean: Tensor) -> Tensor:
    return input.float() - _per_channel(mean, input)


@kernel("batch_norm_stats")
def stats(input: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(input.float(), _others(input), correction=0)
    return mean, (variance + eps).rsqrt()


@kernel("batch_norm_gather_stats_with_counts")
def gather_stats(
    input: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """Pools the statistics of all processes, which have a row each."""
    counts = counts.float().reshape(-1, 1)
    total = counts.sum()
    shares = counts / total
    mean = (shares * means).sum(0)
    variance = (shares * (invstds.pow(-2) - eps + (means - mean).square())).sum(0).clamp_min(0)
    for running, new in [(running_mean, mean), (running_var, variance * total / (total - 1))]:
        if running is not None:
            running.copy_(running.float().lerp(new, momentum))
    return mean, (variance + eps).rsqrt()


@kernel("batch_norm_elemt")
def normalise(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    invstd: Tensor,
    eps: float,
) -> Tensor:
    scale = _per_channel(invstd if weight is None else invstd * weight, input)
    shift = torch.zeros_like(scale) if bias is None else _per_channel(bias, input)
    return torch.addcmul(shift, _centred(input, mean), scale).to(input.dtype)


@kernel("batch_norm_backward_reduce")
def gradient_sums(
    grad_out: Tensor, input: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *_: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    sum_dy = grad_out.float().sum(_others(input))
    sum_dy_xmu = (grad_out * _centred(input, mean)).sum(_others(input))
    dtype = torch.float32 if weight is None else weight.dtype
    return sum_dy, sum_dy_xmu, (sum_dy_xmu * invstd).to(dtype), sum_dy.to(dtype, copy=True)


@kernel("batch_norm_backward_elemt")
def input_gradient(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    counts: Tensor,
) -> Tensor:
    total = counts.float().sum()
    slope = _per_channel(sum_dy_xmu * invstd.square() / -total, input)
    projected = torch.addcmul(_centred(grad_out, sum_dy / total), _centred(input, mean), slope)
    scale = _per_channel(invstd if weight is None else invstd * weight, input)
    return (projected * scale).to(input.dtype)
