"""Reductions and scans."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ... import _native
from ._broadcasting import real
from ._dtypes import I32, UNSAFE, Array, Bounds, supported
from ._layouts import Sizes, axes_of, axis_of
from ._registry import kernel, refuse
from ._tensors import constant, mixed_devices, moved, read, read_as, wrap

Dims = Sequence[int] | int | None


def _plan(self: Tensor, dim: Dims, keepdim: bool) -> tuple[list[int], Sizes, int]:
    """The axes to reduce, the result's shape, and the number of terms. No axes stand for all."""
    dims = [dim] if isinstance(dim, int) else dim or range(self.dim())
    axes, sizes = axes_of(dims, self.dim()), list(enumerate(self.shape))
    shape = tuple(1 if axis in axes else n for axis, n in sizes if keepdim or axis not in axes)
    return axes, shape, math.prod(n for axis, n in sizes if axis in axes)


def _total_type(self: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    return supported(dtype or (self.dtype if self.is_floating_point() else torch.int64))


def _total_bounds(name: str, bounds: Bounds | None, count: int) -> Bounds:
    """Bounds on every sum or product of up to `count` integers."""
    low, high = bounds or I32
    if name == "sum":
        return min(low, 0) * count, max(high, 0) * count
    size = max(-low, high, 1) ** min(count, 32)
    return -size if low < 0 else 0, size


def _total(
    name: str,
    self: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    dtype = _total_type(self, dtype)
    if dtype is torch.bool:
        return _any_or_all("max" if name == "sum" else "min", self.bool(), dim or None, keepdim)
    axes, shape, count = _plan(self, dim, keepdim)
    array, bounds = read_as(self, dtype)
    bounds = None if array.is_float else _total_bounds(name, bounds, count)
    return wrap(array.reduce(name, axes).reshape(shape), self, dtype, None, bounds)


kernel("sum", "sum.dim_IntList")(partial(_total, "sum"))
kernel("prod", "prod.dim_int")(partial(_total, "prod"))


@kernel("mean", "mean.dim")
def mean(
    self: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    if not (dtype or self.dtype).is_floating_point:
        refuse()
    return _total("mean", self, dim, keepdim, dtype=dtype)


@kernel("nansum")
def nansum(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _total("sum", self.masked_fill(self.isnan(), 0), *args, **kwargs)


def _extreme(name: str, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    axes, shape, count = _plan(self, dim, keepdim)
    if not count:
        refuse()
    return moved(read(self).reduce(name, axes).reshape(shape), self)


def _position(is_largest: bool, self: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    axes, shape, count = _plan(self, dim, keepdim)
    if not count:
        refuse()
    array, axis = (read(self), axes[0]) if len(axes) == 1 else (read(self).reshape([count]), 0)
    found = _native.arg_extreme(array, axis, is_largest)
    return wrap(found.reshape(shape), self, torch.int64, None, (0, count - 1))


def _with_position(
    name: str, self: Tensor, dim: int, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    return _extreme(name, self, dim, keepdim), _position(name == "max", self, dim, keepdim)


def _only_position(name: str, self: Tensor, *args: Any) -> Tensor:
    return refuse() if self.dtype is torch.bool else _position(name == "max", self, *args)


for _name in ("max", "min"):
    kernel(_name, f"a{_name}")(partial(_extreme, _name))
    kernel(f"{_name}.dim")(partial(_with_position, _name))
    kernel(f"arg{_name}")(partial(_only_position, _name))


@kernel("aminmax")
def aminmax(
    self: Tensor, *, dim: int | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    return _extreme("min", self, dim, keepdim), _extreme("max", self, dim, keepdim)


def _any_or_all(name: str, self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """`any` is a maximum, and `all` a minimum. Here an empty list of axes stands for none."""
    axes, shape, count = ([], tuple(self.shape), 1) if dim == [] else _plan(self, dim, keepdim)
    if count:
        array = read_as(self, torch.bool)[0].reduce(name, axes).reshape(shape)
    else:
        array = constant(self.device, shape, name == "min", torch.bool)
    return wrap(array, self, torch.uint8 if self.dtype is torch.uint8 else torch.bool, None, (0, 1))


kernel("any", "any.dim", "any.dims")(partial(_any_or_all, "max"))
kernel("all", "all.dim", "all.dims")(partial(_any_or_all, "min"))


@kernel("count_nonzero.dim_IntList")
def count_nonzero(self: Tensor, dim: Sequence[int]) -> Tensor:
    return _total("sum", self.bool(), dim)


@kernel("equal")
def equal(self: Tensor, other: Tensor) -> bool:
    if self.device != other.device:
        raise mixed_devices(self.device, other.device)
    return self.shape == other.shape and bool((self == other).all())


def _variance(
    is_root: bool,
    with_mean: bool,
    self: Tensor,
    dim: Dims = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> Any:
    if not self.is_floating_point():
        refuse()
    axes, shape, count = _plan(self, dim, keepdim)
    array = read(self)
    centre = array.reduce("mean", axes).reshape(_plan(self, dim, True)[1])
    deviations = real("Sub", array, centre)
    squares = real("Mul", deviations, deviations).reduce("sum", axes).reshape(shape)
    freedom = max(count - (1 if correction is None else correction), 0)
    variance = real("Div", squares, float(freedom))
    result = wrap(real("Sqrt", variance) if is_root else variance, self)
    return (result, wrap(centre.reshape(shape), self)) if with_mean else result


for _name in ("var", "std", "var_mean", "std_mean"):
    kernel(f"{_name}.correction")(partial(_variance, "std" in _name, "mean" in _name))


@kernel("linalg_vector_norm")
def vector_norm(
    self: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    dtype = supported(dtype or self.dtype)
    axes, shape, count = _plan(self, dim, keepdim)
    if not self.is_floating_point() or torch.promote_types(self.dtype, dtype) is not dtype:
        refuse()
    if not count and (ord < 0 or ord == math.inf):
        refuse()
    return wrap(_norm(read(self), float(ord), axes).reshape(shape), self, dtype)


def _norm(array: Array, order: float, axes: list[int]) -> Array:
    if order == 2:
        return array.reduce("norm", axes)
    if order == 0:
        return real("Sub", 1.0, real("IsZero", array)).reduce("sum", axes)
    sizes = real("Abs", array)
    if name := {1: "sum", math.inf: "max", -math.inf: "min"}.get(order):
        return sizes.reduce(name, axes)
    return real("Pow", real("Pow", sizes, order).reduce("sum", axes), 1 / order)


@kernel("cumsum")
def cumsum(self: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    axis, dtype = axis_of(dim, self.dim()), _total_type(self, dtype)
    if dtype is torch.bool:
        refuse()
    array, bounds = read_as(self, dtype)
    if self.dim():
        array, bounds = _native.cumsum(array, axis), _total_bounds("sum", bounds, self.shape[axis])
    return wrap(array, self, dtype, None, bounds)


def _running_product(factors: Tensor, axis: int) -> Tensor:
    """Each round doubles the number of factors in every product."""
    array, count, reach = read(factors), factors.shape[axis], 1
    while reach < count:
        amounts = [(reach, 0)] + [(0, 0)] * (factors.dim() - axis - 1)
        earlier = _native.pad(array.slice(axis, 0, count - reach), amounts, 1)
        array, reach = _native.apply("mul", array, earlier), 2 * reach
    return wrap(array, factors, None, None, UNSAFE)


def _ldexp(values: Tensor, exponents: Tensor) -> Tensor:
    """In two steps, since the power of two alone may be past the range of a float."""
    exponents = exponents.clamp(-252, 252)
    half = (exponents / 2).floor()
    return values * half.exp2() * (exponents - half).exp2()


@kernel("cumprod")
def cumprod(self: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """A parallel scan, scaled so that a partial product overflows only where a result does."""
    axis, dtype = axis_of(dim, self.dim()), _total_type(self, dtype)
    if dtype is torch.bool:
        refuse()
    factors = self.detach().to(dtype, memory_format=torch.contiguous_format, copy=True)
    if self.numel() <= 1:
        return factors
    if not dtype.is_floating_point:
        return _running_product(factors * ((factors == 0).cumsum(axis) == 0), axis)
    # Powers of two keep every running product near 1.
    factors = factors.float()
    exponents = factors.abs().log2().nan_to_num(0, 0, 0).cumsum(axis).round()
    steps = exponents.diff(dim=axis, prepend=torch.zeros_like(exponents.narrow(axis, 0, 1)))
    return _ldexp(_running_product(_ldexp(factors, -steps), axis), exponents).to(dtype)
