"""Elementwise operators, as formulas over the shaders' functions."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._native import elementwise
from ._broadcasting import Formula, Integers, as_floats, evaluate, integral, pointwise, real
from ._dtypes import (
    DIFFERENT,
    EQUAL,
    GREATER,
    I32,
    LESS,
    UNORDERED,
    UNSAFE,
    Array,
    Bounds,
    filler,
    integer,
    promoted,
)
from ._outputs import assign
from ._registry import kernel, overload, refuse

_SIGN_BIT = I32[0]
_TRUTH: Bounds = (0, 1)


def _same(x: Any) -> Any:
    return x


def _test(a: Array | float, relations: int, b: Array | float) -> Array:
    return elementwise("Compare", False, a, b, relations)


def _size(x: Integers) -> int:
    return max(-x.low, x.high)


def _exactly(value: int) -> Integers:
    return Integers(integer(value), value, value)


# Arithmetic


def _add(a: Any, b: Any, alpha: float = 1) -> Array:
    return real("Add", a, b) if alpha == 1 else real("AddProduct", a, b, 1.0, float(alpha))


def _sub(a: Any, b: Any, alpha: float = 1) -> Array:
    return real("Sub", a, b) if alpha == 1 else _add(a, b, -alpha)


def _mul_integers(a: Integers, b: Integers) -> Integers:
    if type(a.value) is type(b.value) is int:
        return _exactly(a.value * b.value)
    ends = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return integral("IntegerMul", (min(ends), max(ends)), a, b)


def _times(b: Integers, alpha: int) -> Integers:
    if isinstance(alpha, float):
        refuse()
    return b if alpha == 1 else _mul_integers(b, _exactly(int(alpha)))


def _add_integers(a: Integers, b: Integers, alpha: int = 1) -> Integers:
    b = _times(b, alpha)
    return integral("IntegerAdd", (a.low + b.low, a.high + b.high), a, b)


def _sub_integers(a: Integers, b: Integers, alpha: int = 1) -> Integers:
    b = _times(b, alpha)
    return integral("IntegerSub", (a.low - b.high, a.high - b.low), a, b)


def _bitwise(name: str, a: Integers, b: Integers) -> Integers:
    top = (1 << max(a.high, b.high, ~a.low, ~b.low).bit_length()) - 1
    return integral(name, (0 if min(a.low, b.low) >= 0 else ~top, top), a, b)


_and, _or, _xor = (partial(_bitwise, name) for name in ("BitAnd", "BitOr", "BitXor"))


def _add_bools(a: Integers, b: Integers, alpha: int = 1) -> Integers:
    return _or(a, b if alpha else _exactly(0))


def _trunc(x: Array) -> Array:
    return real("BitOr", real("Floor", real("Abs", x)), real("BitAnd", x, _SIGN_BIT))


def _floor_divide(a: Array, b: Array) -> Array:
    """By way of the exact remainder, since a rounded quotient may cross a whole number."""
    rest = real("Fmod", a, b)
    toward_zero = real("Round", real("Div", real("Sub", a, rest), b))
    is_above = _test(rest, LESS | GREATER, real("Mod", a, b))
    floor = real("Sub", toward_zero, is_above.cast(True))
    return real("Select", _test(b, EQUAL, 0.0), real("Div", a, b), floor)


def _dividing(name: str, a: Integers, b: Integers) -> Integers:
    if name == "IntegerDiv":
        size, is_natural = _size(a) // max(b.low, 1), min(a.low, b.low) >= 0
    else:
        size, is_natural = _size(b) - 1, (b.low if name == "IntegerMod" else a.low) >= 0
    is_safe = b.low > 0 or b.high < 0
    return integral(name, (0 if is_natural else -size, size) if is_safe else UNSAFE, a, b)


def _floor_divide_integers(a: Integers, b: Integers) -> Integers:
    quotient = _dividing("IntegerDiv", a, b)
    if min(a.low, b.low) >= 0:
        return quotient
    # The quotient has shown that no divisor is 0.
    rests = [integral(name, I32, a, b) for name in ("IntegerFmod", "IntegerMod")]
    return _sub_integers(quotient, integral("IntegerCompare", _TRUTH, *rests, DIFFERENT))


def _pow(a: Any, b: Any) -> Array:
    if b == 0.5 or b == -0.5:
        return real("Sqrt", a) if b == 0.5 else real("Div", 1.0, real("Sqrt", a))
    return real("Mul", a, a) if b == 2 else real("Pow", a, b)


def _pow_integers(a: Integers, b: Integers) -> Integers:
    if b.low >= 0:
        size = max(_size(a), 1) ** min(b.high, 32)
        return integral("IntegerPow", (0 if a.low >= 0 else -size, size), a, b)
    if type(b.value) is int:
        refuse()
    # The CPU gives 0 for a negative power of 0, as for one of 2.
    zeros = _never(b) if type(a.value) is int else 0
    is_zero = integral("IntegerCompare", _TRUTH, a, zeros, EQUAL)
    is_pole = _and(is_zero, integral("IntegerCompare", _TRUTH, b, 0, LESS))
    return integral("IntegerPow", UNSAFE, integral("Select", I32, is_pole, 2, a), b)


def _lerp(a: Any, b: Any, weight: Any) -> Array:
    return real("Lerp", a, b, weight if isinstance(weight, Array) else float(weight))


pointwise("add.Tensor add.Scalar", 2, _add, _add_integers, _add_bools)
pointwise("sub.Tensor sub.Scalar", 2, _sub, _sub_integers)
pointwise("mul.Tensor mul.Scalar", 2, partial(real, "Mul"), _mul_integers, _and)
pointwise("div.Tensor div.Scalar", 2, partial(real, "Div"), as_floats)
pointwise("floor_divide", 2, _floor_divide, _floor_divide_integers, needs_arrays=True)
pointwise("remainder.Tensor", 2, partial(real, "Mod"), partial(_dividing, "IntegerMod"))
pointwise("fmod.Tensor", 2, partial(real, "Fmod"), partial(_dividing, "IntegerFmod"))
pointwise("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", 2, _pow, _pow_integers)
pointwise("atan2", 2, partial(real, "Atan2"), as_floats)
pointwise("lerp.Scalar", 2, _lerp)
pointwise("lerp.Tensor", 3, _lerp)
pointwise(
    "addcmul",
    3,
    lambda a, b, c, value=1: real("AddProduct", a, b, c, float(value)),
    lambda a, b, c, value=1: _add_integers(a, _mul_integers(b, c), int(value)),
)
pointwise(
    "addcdiv", 3, lambda a, b, c, value=1: _add(a, real("Div", b, c), value), needs_arrays=True
)
pointwise(
    "copysign.Tensor",
    2,
    lambda a, b: real("BitOr", real("Abs", a), real("BitAnd", b, _SIGN_BIT)),
    as_floats,
    needs_arrays=True,
)


@kernel("rsub.Tensor")
def rsub(self: Tensor, other: Tensor, *, alpha: float = 1) -> Tensor:
    return overload("sub.Tensor")(other, self, alpha=alpha)


@kernel("remainder.Scalar_Tensor")
def remainder_of_number(self: float, other: Tensor) -> Tensor:
    return torch.tensor(self, dtype=promoted([self, other]), device="cpu") % other


@kernel("div.Tensor_mode")
def div(self: Any, other: Any, *, rounding_mode: str | None) -> Any:
    if rounding_mode in (None, "floor"):
        return overload("floor_divide" if rounding_mode else "div.Tensor")(self, other)
    dtype = promoted([self, other])
    if rounding_mode != "trunc" or dtype is torch.bool:
        refuse()
    formula: Formula = partial(_dividing, "IntegerDiv")
    if dtype.is_floating_point:
        return overload("div.Tensor")(self, other).trunc_()
    return evaluate(formula, [self, other], [dtype, dtype], dtype)


# Order and choice


def _extreme_integers(is_maximum: bool, a: Integers, b: Integers) -> Integers:
    name, pick = ("IntegerMaximum", max) if is_maximum else ("IntegerMinimum", min)
    return integral(name, (pick(a.low, b.low), pick(a.high, b.high)), a, b)


_maximum, _minimum = partial(_extreme_integers, True), partial(_extreme_integers, False)


def _unless_nan(name: str, a: Array, b: Array) -> Array:
    a = real("Select", _test(a, UNORDERED, 0.0), b, a)
    return real("Select", _test(b, UNORDERED, 0.0), a, real(name, a, b))


def _clamp(x: Any, low: Any = None, high: Any = None) -> Array:
    if low is None and high is None:
        refuse()
    return real("Clamp", x, -math.inf if low is None else low, math.inf if high is None else high)


def _clamp_integers(
    x: Integers, low: Integers | None = None, high: Integers | None = None
) -> Integers:
    if low is None and high is None:
        refuse()
    low, high = low or _exactly(I32[0]), high or _exactly(I32[1])
    bounds = min(max(x.low, low.low), high.low), min(max(x.high, low.high), high.high)
    return integral("IntegerClamp", bounds, x, low, high)


pointwise("maximum clamp_min clamp_min.Tensor", 2, partial(real, "Maximum"), _maximum, _maximum)
pointwise("minimum clamp_max clamp_max.Tensor", 2, partial(real, "Minimum"), _minimum, _minimum)
pointwise("fmax", 2, partial(_unless_nan, "Maximum"), _maximum, _maximum, needs_arrays=True)
pointwise("fmin", 2, partial(_unless_nan, "Minimum"), _minimum, _minimum, needs_arrays=True)
pointwise("clamp clamp.Tensor", 3, _clamp, _clamp_integers)


def _comparison(name: str, relations: int) -> None:
    def of_integers(a: Integers, b: Integers) -> Integers:
        return integral("IntegerCompare", _TRUTH, a, b, relations)

    def of_floats(a: Any, b: Any) -> Array:
        return _test(a, relations, b)

    pointwise(f"{name}.Tensor {name}.Scalar", 2, of_floats, of_integers, of_integers, compares=True)


_comparison("eq", EQUAL)
_comparison("ne", DIFFERENT)
_comparison("lt", LESS)
_comparison("le", LESS | EQUAL)
_comparison("gt", GREATER)
_comparison("ge", GREATER | EQUAL)


def _select(condition: Integers, a: Any, b: Any) -> Any:
    if type(a) is Integers:
        return integral("Select", (min(a.low, b.low), max(a.high, b.high)), condition, a, b)
    return real("Select", condition.value, a, b)


@kernel("where.self")
def where(condition: Tensor, self: Any, other: Any) -> Any:
    if condition.dtype not in (torch.bool, torch.uint8):
        refuse()
    dtype = promoted([self, other])
    return evaluate(_select, [condition, self, other], [torch.bool, dtype, dtype], dtype)


@kernel("masked_fill_.Scalar", "masked_fill_.Tensor")
def masked_fill_(self: Tensor, mask: Tensor, value: Any) -> Tensor:
    dtype = self.dtype
    if mask.dtype is not torch.bool or (isinstance(value, Tensor) and value.dim()):
        refuse()
    if not isinstance(value, Tensor):
        value = filler(value, dtype)
    elif value.dtype is not dtype:
        value = filler(value.item(), dtype)
    result = evaluate(_select, [mask, value, self], [torch.bool, dtype, dtype], dtype)
    return assign(self, result, False)


# Bits and truth


def _shift_left(a: Integers, b: Integers) -> Integers:
    """A product, so that it cannot overflow unseen. A count of 64 or more gives 0."""
    if type(b.value) is int:
        return _mul_integers(a, _exactly(1 << b.value if 0 <= b.value < 64 else 0))
    counts = integral("Select", I32, integral("IntegerCompare", _TRUTH, b, 64, LESS), b, -1)
    bounds = (0, 1 << min(max(b.high, 0), 32))
    return _mul_integers(a, integral("IntegerPow", bounds, 2, counts))


def _shift_right(a: Integers, b: Integers) -> Integers:
    return integral("ShiftRight", (min(a.low, 0), max(a.high, 0)), a, b)


def _not(x: Integers) -> Integers:
    return integral("BitXor", _TRUTH, x, 1)


def _invert(x: Integers) -> Integers:
    return integral("BitXor", (~x.high, ~x.low), x, -1)


def _logical(name: str, formula: Formula) -> None:
    @kernel(name)
    def run(*inputs: Tensor) -> Any:
        return evaluate(formula, inputs, [torch.bool] * len(inputs), torch.bool)


for _name, _formula in (("and", _and), ("or", _or), ("xor", _xor)):
    pointwise(f"bitwise_{_name}.Tensor", 2, None, _formula, _formula)
    _logical(f"logical_{_name}", _formula)
_logical("logical_not", _not)
pointwise("bitwise_not", 1, None, _invert, _not)
pointwise("bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar", 2, None, _shift_left)
pointwise("bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar", 2, None, _shift_right)


# Functions of one operand


def _abs_integers(x: Integers) -> Integers:
    return integral("IntegerAbs", (0, _size(x)), x)


def _sign_integers(x: Integers) -> Integers:
    return _clamp_integers(x, _exactly(-1), _exactly(1))


def _never(x: Integers) -> Integers:
    return integral("BitAnd", (0, 0), x, 0)


def _sign_bit(x: Any) -> Integers:
    return integral("IntegerCompare", _TRUTH, x, 0, LESS)


_CURVES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
for _name in ("exp", "expm1", "log", "log1p", "sqrt", "sigmoid", "erf", *_CURVES):
    pointwise(_name, 1, partial(real, _name.capitalize()), as_floats)
for _name in _CURVES:
    pointwise(f"a{_name}", 1, partial(real, f"A{_name}"), as_floats)
for _name in ("floor", "ceil", "round"):
    pointwise(_name, 1, partial(real, _name.capitalize()), _same)
pointwise("trunc", 1, _trunc, _same)
pointwise("frac", 1, lambda x: real("Sub", x, _trunc(x)))
pointwise("abs", 1, partial(real, "Abs"), _abs_integers)
pointwise("neg", 1, lambda x: real("BitXor", x, _SIGN_BIT), lambda x: _sub_integers(_exactly(0), x))
pointwise(
    "sign sgn",
    1,
    lambda x: real("Select", _test(x, UNORDERED, 0.0), 0.0, real("Sign", x)),
    _sign_integers,
    _same,
)
pointwise("reciprocal", 1, partial(real, "Div", 1.0), as_floats)
pointwise("rsqrt", 1, lambda x: _pow(x, -0.5), as_floats)
pointwise("exp2", 1, partial(real, "Pow", 2.0), as_floats)
pointwise("log10", 1, lambda x: real("Div", real("Log", x), math.log(10)), as_floats)
pointwise("isnan", 1, lambda x: _test(x, UNORDERED, 0.0), _never, _never, compares=True)
pointwise("signbit", 1, _sign_bit, _sign_bit, _never, compares=True)


def _log2(x: Array) -> Array:
    """Exact at the powers of two, where detectors take its floor to choose a level."""
    rough = real("Div", real("Log", x), math.log(2))
    nearest = real("Round", rough)
    return real("Select", _test(real("Pow", 2.0, nearest), EQUAL, x), nearest, rough)


pointwise("log2", 1, _log2, as_floats)


# Activations, and their gradients


def _gelu(suffix: str, *operands: Array, approximate: str = "none") -> Array:
    name = {"none": "Gelu", "tanh": "GeluTanh"}.get(approximate) or refuse()
    return real(name + suffix, *operands)


def _threshold(x: Any, tested: Any, threshold: float, value: float = 0) -> Array:
    return real("Threshold", x, tested, float(threshold), float(value))


def _threshold_integers(
    x: Integers, tested: Integers, threshold: float, value: float = 0
) -> Integers:
    is_above = integral("IntegerCompare", _TRUTH, tested, integer(int(threshold)), GREATER)
    return _select(is_above, x, _exactly(int(value)))


def _softplus(x: Array, beta: float = 1, threshold: float = 20) -> Array:
    scaled = x if beta == 1 else real("Mul", x, float(beta))
    soft = real("Softplus", scaled)
    soft = soft if beta == 1 else real("Div", soft, float(beta))
    return real("Threshold", x, scaled, float(threshold), soft)


def _elu(x: Array, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Array:
    return real("Selu", x, float(alpha), float(scale)) if input_scale == 1 else NotImplemented


def _leaky_relu_backward(gradient: Any, x: Any, slope: float, is_result: bool) -> Array:
    if is_result and slope < 0:
        refuse()
    return real("LeakyReluGradient", gradient, x, float(slope))


pointwise("relu", 1, partial(real, "Relu"), lambda x: _maximum(x, _exactly(0)))
pointwise(
    "threshold",
    1,
    lambda x, *options: _threshold(x, x, *options),
    lambda x, *options: _threshold_integers(x, x, *options),
)
pointwise("threshold_backward", 2, _threshold, _threshold_integers)
pointwise(
    "hardtanh",
    1,
    lambda x, low=-1, high=1: _clamp(x, float(low), float(high)),
    lambda x, low=-1, high=1: _clamp_integers(x, _exactly(int(low)), _exactly(int(high))),
)
pointwise("hardtanh_backward", 2, lambda g, x, *ends: real("Between", g, x, *map(float, ends)))
pointwise("leaky_relu", 1, lambda x, slope=0.01: real("LeakyRelu", x, float(slope)))
pointwise("leaky_relu_backward", 2, _leaky_relu_backward)
pointwise("hardsigmoid", 1, lambda x: real("HardSigmoid", x, 1 / 6, 0.5))
pointwise(
    "hardsigmoid_backward", 2, lambda g, x: real("Between", real("Mul", g, 1 / 6), x, -3.0, 3.0)
)
pointwise(
    "hardshrink_backward softshrink_backward",
    2,
    lambda g, x, width: _threshold(g, real("Abs", x), width),
)
pointwise("gelu", 1, partial(_gelu, ""))
pointwise("gelu_backward", 2, partial(_gelu, "Gradient"))
pointwise("softplus", 1, _softplus)
pointwise("elu", 1, _elu)
for _name in ("Silu", "Mish", "HardSwish"):
    pointwise(_name.lower(), 1, partial(real, _name))
for _name in ("Silu", "Mish", "HardSwish", "Sigmoid", "Tanh"):
    pointwise(f"{_name.lower()}_backward", 2, partial(real, f"{_name}Gradient"))
