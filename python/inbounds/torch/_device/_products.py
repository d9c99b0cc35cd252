"""Products of matrices and vectors, and the distances between rows."""

from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._native import apply
from ._autocast import allows_half
from ._outputs import assign
from ._registry import kernel, refuse
from ._tensors import read, wrap

# The most terms of a product of integers, or of distances, that are held at once.
_TERMS = 2**22


def _factor(matrices: Tensor) -> tuple[_native.Tensor, bool]:
    """Its values as they lie, and whether those are its transpose."""
    if not matrices.is_contiguous() and (swapped := matrices.mT).is_contiguous():
        return read(swapped), True
    return read(matrices), False


def _of_integers(a: Tensor, b: Tensor) -> Tensor:
    total = a.new_zeros(*a.shape[:-1], b.shape[-1])
    step = max(_TERMS // max(total.numel(), 1), 1)
    for start in range(0, a.shape[-1], step):
        terms = a[..., start : start + step, None] * b[..., None, start : start + step, :]
        total += terms.sum(-2, dtype=a.dtype)
    return total


def _broadcasts(bias: Tensor, shape: tuple[int, ...]) -> bool:
    sizes = zip(reversed(bias.shape), reversed(shape), strict=False)
    return bias.dim() <= len(shape) and all(own in (1, other) for own, other in sizes)


def _product(
    rank: int, a: Tensor, b: Tensor, bias: Tensor | None = None, beta: Any = 1, alpha: Any = 1
) -> Any:
    """`beta * bias + alpha * a @ b`. With a `beta` of 0, not even a NaN of the bias counts."""
    left, right, dtype = a.shape, b.shape, a.dtype
    if (
        not len(left) == len(right) == rank
        or (*left[:-2], left[-1]) != right[:-1]
        or not dtype == b.dtype != torch.bool
        or not (
            bias is None or (bias.dtype == dtype and _broadcasts(bias, (*left[:-1], right[-1])))
        )
    ):
        return refuse()
    if not dtype.is_floating_point:
        total = _of_integers(a, b) * int(alpha)
        return total if bias is None else total + bias * int(beta)
    added = None if bias is None or beta == 0 else read(bias)
    if added and beta != 1:
        added = apply("mul", added, beta)
    # A weight that is being trained changes too often to repay a packed copy.
    is_weight = not torch.is_grad_enabled()
    return wrap(_native.product(_factor(a), _factor(b), alpha, added, is_weight, allows_half()), a)


@kernel("mm")
def _mm(a: Tensor, b: Tensor) -> Any:
    return _product(2, a, b)


@kernel("bmm")
def _bmm(a: Tensor, b: Tensor) -> Any:
    return _product(3, a, b)


@kernel("addmm")
def _addmm(bias: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Any:
    return _product(2, a, b, bias, **factors)


@kernel("baddbmm")
def _baddbmm(bias: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Any:
    return _product(3, a, b, bias, **factors)


@kernel("addbmm")
def _addbmm(bias: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Any:
    if not a.dim() == b.dim() == 3 or len(a) != len(b) or a.shape[2] != b.shape[1]:
        return refuse()
    return _product(2, a.transpose(0, 1).flatten(1), b.flatten(0, 1), bias, **factors)


@kernel("addbmm_")
def _addbmm_in_place(bias: Tensor, *arguments: Tensor, **factors: Any) -> Tensor:
    """Unlike other in-place operators, it grows a tensor that it broadcasts."""
    return assign(bias, _addbmm(bias, *arguments, **factors), True)


@kernel("addmv")
def _addmv(bias: Tensor | None, matrix: Tensor, vector: Tensor, **factors: Any) -> Any:
    if vector.dim() != 1 or matrix.dim() != 2 or (bias is not None and bias.dim() > 1):
        return refuse()
    row = _product(2, vector[None], matrix.t(), bias, **factors)
    return wrap(read(row).reshape([len(matrix)]), row)


@kernel("mv")
def _mv(matrix: Tensor, vector: Tensor) -> Any:
    return _addmv(None, matrix, vector)


@kernel("dot", "vdot")
def _dot(a: Tensor, b: Tensor) -> Any:
    if not a.dim() == b.dim() == 1:
        return refuse()
    one = _product(2, a[None], b[:, None])
    return wrap(read(one).reshape([]), one)


@kernel("_cdist_forward")
def _distances(a: Tensor, b: Tensor, p: float, _: int | None) -> Any:
    if min(a.dim(), b.dim()) < 2 or a.shape[-1] != b.shape[-1] or a.dtype != b.dtype or p < 0:
        return refuse()
    if not a.is_floating_point() or not a.shape[-1]:
        return NotImplemented
    parts = a.split(max(_TERMS // max(b.numel(), 1), 1), -2)
    gaps = (own[..., None, :] - b[..., None, :, :] for own in parts)
    return torch.cat([torch.linalg.vector_norm(own, p, -1) for own in gaps], -2)
