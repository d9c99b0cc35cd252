"""The device's element types and their arithmetic, against the CPU."""

import itertools

import pytest
import torch
from device_support import DEVICE, on_device, same
from inbounds import errors
from torch.nn import functional

pytestmark = pytest.mark.usefixtures("device")
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
TYPES = [torch.bool, *INTEGERS, torch.float16, torch.bfloat16, torch.float32]


@pytest.mark.parametrize("function", [torch.add, torch.mul, torch.div, torch.le, torch.maximum])
def test_types_are_promoted_as_on_the_cpu(function):
    for one, other in itertools.product(TYPES, TYPES):
        a, b = torch.tensor([1, 7, 100, 0]).to(one), torch.tensor([3, 1, 90, 2]).to(other)
        same(function, a, b)
        same(function, a, b[2])
        same(lambda a, b=b: function(a, b[2]), a)
    for dtype, number in itertools.product(TYPES, [True, 3, 300, 0.1]):
        if function is not torch.maximum:
            same(lambda a, n=number: function(a, n), torch.tensor([1, 0.1, 100, 0]).to(dtype))


def test_casts_and_rounding_are_exact():
    values = torch.cat([torch.randn(300) * 40, torch.tensor([0.0, -0.0, 2049, 2051, 257, 1e-6])])
    for one, other in itertools.product(TYPES, TYPES):
        same(lambda x, other=other: x.to(other), values.to(one), rtol=0, atol=0)
    extreme = torch.tensor([torch.nan, torch.inf, -torch.inf, 3.4e38, 65519, 65520, 3e-8])
    for dtype in (torch.float16, torch.bfloat16):
        same(lambda x, dtype=dtype: x.to(dtype), extreme, rtol=0, atol=0)
        same(lambda x: (x * x + x).float(), values.to(dtype), rtol=0, atol=0)


SPECIAL = torch.tensor([torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1, -1, 0.3, -2.5, 7])


@pytest.mark.parametrize(
    "name",
    [
        *("abs", "neg", "sign", "signbit", "trunc", "frac", "round", "rsqrt", "exp2", "log2"),
        *("log10", "log1p", "expm1", "relu", "isnan", "isinf", "nan_to_num", "atanh", "acos"),
    ],
)
def test_special_values_of_one_operand(name):
    same(getattr(torch, name), SPECIAL)


@pytest.mark.parametrize(
    "name",
    ["atan2", "copysign", "floor_divide", "remainder", "fmod", "pow", "fmax", "minimum", "ge"],
)
def test_special_values_of_two_operands(name):
    same(getattr(torch, name), SPECIAL[:, None], SPECIAL)


def test_log2_is_exact_at_the_powers_of_two():
    exponents = torch.arange(-100.0, 100)
    assert torch.equal((2**exponents).to(DEVICE).log2().cpu(), exponents)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
def test_narrow_integers_wrap(dtype):
    ends = torch.iinfo(dtype)
    x = torch.tensor([ends.min, ends.max, 0, 1, 100], dtype=dtype)
    for function in [lambda x: x + 200, lambda x: x * x, torch.neg, torch.abs, torch.bitwise_not]:
        same(function, x)
    same(lambda x: x << 3, x)
    same(lambda x: x >> 3, x)
    same(lambda x: x.sum(dtype=dtype), x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: torch.tensor([2**31]).to(DEVICE), "2147483648 does not fit"),
        (lambda x: x + 2**40, "aten::add: .*1099511627776 does not fit"),
        (lambda x: x.new_full([2], -(2**31) - 1), "-2147483649 does not fit"),
        (lambda x: x * x, r"aten::mul: 1073741824 \* 1073741824 overflows"),
        (lambda x: x.add_(x), "aten::add_: .*overflows"),
        (lambda x: x << 2, "overflows"),
        (lambda x: x.repeat(2).sum(), "aten::sum: .*overflow"),
        (lambda x: x.repeat(2).cumsum(0), "aten::cumsum: .*overflow"),
        (lambda x: x.index_add(0, x.clamp(1, 1), x), "aten::index_add: .*does not fit"),
        (lambda x: (x * 4.0).long(), "4294967300.0 does not fit"),
        (lambda x: (x * torch.nan).int(), "NaN does not fit"),
        (lambda x: x // (x - 3), "aten::floor_divide: .*division by zero"),
        (lambda x: torch.arange(2**31 - 1, 2**31 + 1, device=DEVICE), "does not fit"),
    ],
)
def test_an_integer_that_does_not_fit_is_an_error_of_its_own_call(function, words):
    x = on_device([3, 2**30])
    with pytest.raises(errors.InvalidDataError, match=words):
        function(x)
    assert x.tolist() == [3, 2**30]


def test_loose_bounds_are_no_error():
    x = on_device([3, 2**30])
    assert (x[:1] * x[:1] * 5).tolist() == [45]
    assert torch.arange(9.0, device=DEVICE)[x[:1]].tolist() == [3]
    assert (x - x + x).tolist() == [3, 2**30]


@pytest.mark.parametrize("dtype", INTEGERS[:3])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x.clamp(0, n),
        lambda x, n: x.clamp(-n, 9),
        lambda x, n: x.clamp_min(n),
        lambda x, n: x.clamp_max(n),
        lambda x, n: x**n,
        lambda x, n: x + n,
        lambda x, n: x.add(x, alpha=n),
        lambda x, n: x * -n,
        lambda x, n: x & n,
        lambda x, n: x % (n + 3),
        lambda x, n: x < n,
        lambda x, n: x == n,
        lambda x, n: x.addcmul(x, x, value=n),
        lambda x, n: x.masked_fill(x > 0, torch.tensor(n, device=x.device)),
        lambda x, n: functional.hardtanh(x, 0, n),
        lambda x, n: functional.threshold(x, 1, n),
    ],
)
def test_a_number_past_a_narrow_type_wraps_or_is_refused_as_on_the_cpu(function, dtype):
    x, number = torch.tensor([0, 1, 1], dtype=dtype), 65536
    try:
        function(x, number)
    except RuntimeError as error:
        with pytest.raises(RuntimeError, match=str(error)[:20]):
            function(x.to(DEVICE), number)
    else:
        same(lambda own: function(own, number), x)


@pytest.mark.parametrize("total", [torch.sum, torch.prod, torch.cumsum, torch.cumprod])
def test_a_total_works_in_the_type_of_its_out(total):
    for x in torch.tensor([6e4, 6e4]).half(), torch.tensor([2**30, 2**30, 4]):
        same(lambda own: total(own, 0, out=own.new_empty(0, dtype=torch.float32)), x)


@pytest.mark.parametrize(
    "factors",
    [
        [0, 1e30, 1e30, 1.0],
        [1e-30, 1e30, -1e30, 1e-30, 3],
        [1e30, 1e-30, 1e-30, 1e30],
        [1e30, 1e30, 1e-30, 0, torch.inf],
        [1.4, 1 / 1.4] * 300,
        [0] + [10] * 20,
        [-3, 5, 0, 7],
    ],
)
def test_a_running_product_overflows_only_where_the_cpus_does(factors):
    same(lambda x: x.cumprod(0), torch.tensor(factors), rtol=1e-4, atol=0)


def test_a_write_to_part_of_unbounded_integers_does_not_bound_the_rest():
    x = on_device([7, 7])._neg_view().clone()
    x[0] = 1
    assert x[1].item() == -7


def test_float64_may_be_converted_on_the_way():
    x = torch.randn(5, dtype=torch.float64)
    assert torch.equal(x.to(DEVICE, torch.float32).to("cpu", torch.float64), x.float().double())
