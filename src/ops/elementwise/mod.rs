//! Operators that work on each element alone.

mod activation;
mod binary;
mod broadcast;
#[allow(dead_code, reason = "only models are fused into chains")]
pub(crate) mod chain;
mod function;
mod gradient;
mod join;
mod lines;
mod math;
mod operand;
mod parts;
mod unary;

pub use activation::Activation;
pub(crate) use binary::Binary;
pub use binary::Comparison;
pub(super) use broadcast::aligned_size;
pub(crate) use broadcast::broadcast_shape;
pub(crate) use function::Function;
use gradient::{Derivative, with_derivatives};
pub(crate) use join::copy_into;
pub(super) use join::prepare_join;
pub use math::*;
use operand::Given;
pub(crate) use operand::Input;
pub use operand::Operand;
pub(super) use operand::number_bits;
pub(crate) use unary::Unary;

use crate::gpu::{Call, Kernel};
use crate::{DType, Result, Tensor};

pub(super) fn kernels() -> Vec<Kernel> {
    [function::kernels(), chain::sample_kernels(), vec![join::join_kernel()]].concat()
}

/// The untracked sum of two tensors of one shape.
pub(crate) fn sum_of(call: Call<'_>, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Function::Add.of(call, [a.into(), b.into()])
}

/// `a + b`.
///
/// These rules hold for all the arithmetic operators:
///
/// - The operands are both `f32` or both `i32`. `b` may be a number, which takes the type of `a`
///   and must fit it.
/// - Shapes broadcast as in NumPy: counted from the last, sizes must be equal or 1.
/// - An `i32` result that overflows is an [`Error::InvalidData`](crate::Error::InvalidData) when it
///   is read.
///
/// ```
/// use inbounds::{Gpu, Tensor, ops};
///
/// let gpu = Gpu::new()?;
/// let column = Tensor::from_slice(&gpu, [2, 1], &[10.0f32, 20.0])?;
/// let row = Tensor::from_slice(&gpu, [2], &[2.0f32, 4.0])?;
/// let table = ops::add(&column, &ops::mul(&row, 0.5)?)?;
/// assert_eq!(table.to_vec::<f32>()?, [11.0, 12.0, 21.0, 22.0]);
/// # Ok::<(), inbounds::Error>(())
/// ```
///
/// # Memory
///
/// A broadcast operand is read where it lies. The kernel has four axes, and neighbouring axes that
/// broadcast alike count as one. If more are left, as with `[2, 1, 2, 1, 2]` and `[1, 2, 1, 2, 1]`,
/// an operand is first expanded in a copy.
///
/// The gradient of a broadcast operand has the result's shape before it is summed.
pub fn add(a: &Tensor, b: impl Operand) -> Result<Tensor> {
    Binary::Add.apply("add", a, b)
}

/// `a - b`, with the rules of [`add`].
pub fn sub(a: &Tensor, b: impl Operand) -> Result<Tensor> {
    Binary::Sub.apply("sub", a, b)
}

/// `a * b`, with the rules of [`add`].
pub fn mul(a: &Tensor, b: impl Operand) -> Result<Tensor> {
    Binary::Mul.apply("mul", a, b)
}

/// `a / b`, with the rules of [`add`]. For `f32` it is correctly rounded on every device, with
/// subnormal values as 0. For `i32` it rounds toward zero, and a divisor of 0 is an error when the
/// result is read.
pub fn div(a: &Tensor, b: impl Operand) -> Result<Tensor> {
    Binary::Div.apply("div", a, b)
}

/// The smaller of `a` and `b`, with the rules of [`add`]. A NaN wins, and ties share the gradient.
pub fn minimum(a: &Tensor, b: impl Operand) -> Result<Tensor> {
    Binary::Minimum.apply("minimum", a, b)
}

/// The larger of `a` and `b`, with the rules of [`add`]. A NaN wins, and ties share the gradient.
pub fn maximum(a: &Tensor, b: impl Operand) -> Result<Tensor> {
    Binary::Maximum.apply("maximum", a, b)
}

/// An `i32` tensor with 1 where the comparison holds, and 0 elsewhere. `a` and `b` follow the
/// rules of [`add`].
pub fn compare(a: &Tensor, comparison: Comparison, b: impl Operand) -> Result<Tensor> {
    Binary::Compare(comparison).apply("compare", a, b)
}

/// `a` where the `i32` `condition` is not 0, and `b` elsewhere. All three broadcast.
///
/// `a` and `b` have one type, and either may be a number. Two numbers give `f32`, unless both are
/// `i32`.
///
#[doc = example!(
    "let scores = Tensor::from_slice(&gpu, [3], &[0.25f32, 0.75, 0.5])?;",
    "let confident = ops::compare(&scores, ops::Comparison::Greater, 0.5)?;",
    "assert_eq!(ops::select(&confident, &scores, 0)?.to_vec::<f32>()?, [0.0, 0.75, 0.0]);",
)]
pub fn select(condition: &Tensor, a: impl Operand, b: impl Operand) -> Result<Tensor> {
    choose(Call::new("select", condition.gpu()), condition, a, b)
}

/// [`select`], as part of another operator.
pub(super) fn choose(
    call: Call<'_>,
    condition: &Tensor,
    a: impl Operand,
    b: impl Operand,
) -> Result<Tensor> {
    call.expect("condition", condition, DType::I32)?;
    let (a, b) = (a.given(), b.given());
    let dtype = match (a, b) {
        (Given::Tensor(tensor), _) | (_, Given::Tensor(tensor)) => tensor.dtype(),
        (Given::Integer(_), Given::Integer(_)) => DType::I32,
        _ => DType::F32,
    };
    let tensors = [a.tensor(), b.tensor()];
    let (a, b) = (a.checked(call, "a", dtype)?, b.checked(call, "b", dtype)?);
    let shapes = [("condition", condition.shape()), ("a", a.shape()), ("b", b.shape())];
    let shape = broadcast_shape(call, &shapes)?;
    let output = Function::Select.over(call, &shape, dtype, vec![condition.into(), a, b])?;
    Ok(with_derivatives(call.op, output, tensors, |side, _| match side {
        0 => Derivative::Where(condition.into()),
        _ => Derivative::Unless(condition.into()),
    }))
}

/// `e` to the power of `input`.
pub fn exp(input: &Tensor) -> Result<Tensor> {
    Unary::Exp.apply("exp", input)
}

/// The natural logarithm: −∞ at 0, and NaN below.
pub fn log(input: &Tensor) -> Result<Tensor> {
    Unary::Log.apply("log", input)
}

/// The square root, correctly rounded: NaN below 0.
pub fn sqrt(input: &Tensor) -> Result<Tensor> {
    Unary::Sqrt.apply("sqrt", input)
}

/// The magnitude, of `f32` or `i32`. Its gradient at 0 is 0.
pub fn abs(input: &Tensor) -> Result<Tensor> {
    Unary::Abs.apply("abs", input)
}

/// `1 / (1 + exp(-input))`. It stays within 0 to 1, and reaches both exactly.
pub fn sigmoid(input: &Tensor) -> Result<Tensor> {
    Unary::Sigmoid.apply("sigmoid", input)
}

/// `input * sigmoid(input)`.
pub fn silu(input: &Tensor) -> Result<Tensor> {
    Unary::Silu.apply("silu", input)
}

/// `max(input, 0)`, of `f32` or `i32`. A NaN stays a NaN, and the gradient at 0 is 0.
pub fn relu(input: &Tensor) -> Result<Tensor> {
    Unary::Relu.apply("relu", input)
}

/// `input`, of `f32` or `i32`, held within `min..=max`. A NaN stays a NaN.
///
/// An infinite bound leaves its side open. The gradient passes within the range, ends included.
pub fn clamp(input: &Tensor, min: impl Into<f64>, max: impl Into<f64>) -> Result<Tensor> {
    let (min, max) = (min.into(), max.into());
    if min > max || min.is_nan() || max.is_nan() {
        return Err(Call::new("clamp", input.gpu()).bad_argument(format!(
            "min is {min:?} and max is {max:?}, but they must be numbers in rising order"
        )));
    }
    Unary::Clamp { min, max }.apply("clamp", input)
}

/// `input` with elements of `dtype`.
///
/// A float is rounded toward zero. If it does not fit, or is NaN, reading the result gives an
/// [`Error::InvalidData`](crate::Error::InvalidData). An integer becomes the nearest float.
pub fn cast(input: &Tensor, dtype: DType) -> Result<Tensor> {
    Unary::Cast(dtype).apply("cast", input)
}
