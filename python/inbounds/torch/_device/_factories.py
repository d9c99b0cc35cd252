"""New tensors, and random numbers.

Every draw takes its seed from a generator of the CPU, so `torch.manual_seed` governs it.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ..._native import elementwise
from ._devices import gpu, index_of
from ._dtypes import LESS, Array, converted, rounded
from ._layouts import in_format, preserving, span
from ._outputs import assign, resize
from ._registry import kernel, overload, refuse
from ._tensors import Cell, bytes_for, floats, read, tensor_over, wrap, write, write_exact


@kernel("empty_strided")
def empty_strided(
    size: Sequence[int],
    stride: Sequence[int],
    *,
    dtype: torch.dtype | None = None,
    device: torch.device | None = None,
    **_: Any,
) -> Tensor:
    """It takes no memory until it is first used, and then holds zeros."""
    dtype = dtype or torch.get_default_dtype()
    return tensor_over(
        Cell(index_of(device), bytes_for(span(size, stride), dtype)), dtype, size, stride
    )


@kernel("empty.memory_format")
def empty(size: Sequence[int], *, memory_format: Any = None, **options: Any) -> Tensor:
    return empty_strided(size, in_format(size, memory_format), **options)


@kernel("_efficientzerotensor")
def zeros(size: Sequence[int], **options: Any) -> Tensor:
    return empty(size, **options)


def _made_on_host(name: str) -> None:
    """For operators that read no tensor, and whose values must be exactly the CPU's."""
    op = overload(name)

    @kernel(name)
    def make(*args: Any, out: Tensor, **kwargs: Any) -> Tensor:
        made = op(*args, **kwargs, out=torch.empty(0, dtype=out.dtype, device="cpu"))
        if made.numel() != out.numel() or made.dim() > 1:
            resize(out, made.shape, made.stride())
        return out.copy_(made.view(out.shape))


for _name in ("arange.start_out", "range.out", "linspace.out", "logspace.out", "eye.m_out"):
    _made_on_host(_name)
_made_on_host("randperm.generator_out")


@kernel("eye.out")
def eye(n: int, *, out: Tensor) -> Tensor:
    return torch.eye(n, n, out=out)


def _drawn_on_host(name: str) -> None:
    op = overload(name)

    @kernel(name)
    def draw(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return self.copy_(op(torch.empty_like(self, device="cpu"), *args, **kwargs))


for _name in ("random_.from", "random_.to", "geometric_"):
    _drawn_on_host(_name)


@kernel("random_")
def random_(self: Tensor, *, generator: Any = None) -> Tensor:
    """Up to the most that the type holds here."""
    dtype = torch.int32 if self.dtype is torch.int64 else self.dtype
    return self.copy_(
        torch.empty_like(self, dtype=dtype, device="cpu").random_(generator=generator)
    )


def _drawn(like: Tensor, generator: torch.Generator | None, is_normal: bool = False) -> Array:
    """Standard normal values, or uniform ones strictly between 0 and 1."""
    seed = int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator))
    return _native.random(gpu(like.get_device()), like.shape, seed, is_normal)


def _scaled(array: Array, factor: float, offset: float) -> Array:
    if (factor, offset) == (1, 0):
        return array
    return elementwise("AddProduct", True, float(offset), array, 1.0, float(factor))


@kernel("uniform_")
def uniform_(self: Tensor, low: float = 0, high: float = 1, *, generator: Any = None) -> Tensor:
    if not (self.is_floating_point() and 0 <= high - low <= torch.finfo(self.dtype).max):
        refuse()
    array = _scaled(_drawn(self, generator), high - low, low)
    if self.dtype is torch.float32 and (low, high) == (0, 1):
        write(self, array)
        return self
    # Rounding may reach the upper end, which is not part of the range.
    array, _ = converted(array, torch.float32, self.dtype, None)
    low, high = (rounded(float(end), self.dtype) for end in (low, high))
    is_inside = elementwise("Compare", False, array, high, LESS)
    write_exact(self, elementwise("Select", True, is_inside, array, low), None)
    return self


@kernel("normal_")
def normal_(self: Tensor, mean: float = 0, std: float = 1, *, generator: Any = None) -> Tensor:
    if not (self.is_floating_point() and std >= 0):
        refuse()
    write(self, _scaled(_drawn(self, generator, is_normal=True), std, mean))
    return self


@kernel("normal.Tensor_Tensor", "normal.float_Tensor")
def normal(mean: Tensor | float, std: Tensor, *, generator: Any = None) -> Any:
    """Checks `std`, which PyTorch's decomposition does not."""
    return NotImplemented if (std >= 0).all() else refuse()


@kernel("exponential_")
def exponential_(self: Tensor, lambd: float = 1, *, generator: Any = None) -> Tensor:
    if not (self.is_floating_point() and lambd > 0):
        refuse()
    write(self, _scaled(elementwise("Log", True, _drawn(self, generator)), -1 / lambd, 0))
    return self


def _chosen(like: Tensor, chance: Array | float, generator: torch.Generator | None) -> Array:
    return elementwise("Compare", False, _drawn(like, generator), chance, LESS)


@kernel("bernoulli_.float", "bernoulli_.Tensor")
def bernoulli_(self: Tensor, p: Tensor | float = 0.5, *, generator: Any = None) -> Tensor:
    if isinstance(p, Tensor):
        p = p.to(self.device)
        if not (p.is_floating_point() and ((p >= 0) & (p <= 1)).all()):
            refuse()
    elif not 0 <= p <= 1:
        refuse()
    chosen = _chosen(self, floats(p) if isinstance(p, Tensor) else float(p), generator)
    return assign(self, wrap(chosen, self, torch.bool), False)


@kernel("bernoulli.out")
def bernoulli(self: Tensor, *, generator: Any = None, out: Tensor) -> Tensor:
    return bernoulli_(out.resize_(self.shape), self, generator=generator)


@kernel("native_dropout")
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return input.clone(), torch.ones_like(input, dtype=torch.bool)
    if not (input.is_floating_point() and 0 <= p <= 1):
        refuse()
    mask = wrap(_chosen(input, 1.0 - p, None), input, torch.bool, preserving(input))
    return native_dropout_backward(input, mask, 1 / (1 - p) if p < 1 else 0), mask


@kernel("native_dropout_backward")
def native_dropout_backward(grad_output: Tensor, mask: Tensor, scale: float) -> Tensor:
    if not grad_output.is_floating_point() or grad_output.shape != mask.shape:
        return NotImplemented
    # A product, so that a NaN that is dropped stays one, as on the CPU.
    kept = elementwise("AddProduct", True, -0.0, read(grad_output), floats(mask), float(scale))
    return wrap(kept, grad_output, strides=preserving(grad_output))
