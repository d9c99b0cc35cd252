//! The named functions of each element, beyond plain arithmetic.

use super::{Binary, Operand, Unary};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// Each row is an operator of one tensor, its function, and its example: some `f32` values, the
/// type of the results, and how they print.
macro_rules! unary_operators {
    ($($(#[$doc:meta])* $name:ident = $function:expr, $values:tt => $type:ident $printed:literal;)*) => {$(
        $(#[$doc])*
        ///
        #[doc = example!(
            concat!("let x = Tensor::from_slice::<f32>(&gpu, [3], &", stringify!($values), ")?;"),
            concat!("let y = ops::", stringify!($name), "(&x)?.to_vec::<", stringify!($type), ">()?;"),
            concat!("assert_eq!(format!(\"{y:.3?}\"), ", stringify!($printed), ");"),
        )]
        pub fn $name(input: &Tensor) -> Result<Tensor> {
            $function.apply(stringify!($name), input)
        }
    )*};
}

unary_operators! {
    /// `-input`, of `f32` or `i32`.
    neg = Unary::Neg, [-2.0, 0.5, 3.0] => f32 "[2.000, -0.500, -3.000]";
    /// −1, 0 or 1, of `f32` or `i32`. A NaN stays a NaN. The gradient is 0.
    sign = Unary::Sign, [-2.0, 0.0, 3.0] => f32 "[-1.000, 0.000, 1.000]";
    /// `1 / input`, correctly rounded.
    reciprocal = Unary::Reciprocal, [-2.0, 0.0, 4.0] => f32 "[-0.500, inf, 0.250]";
    /// The largest whole number that is not above `input`. The gradient is 0.
    floor = Unary::Floor, [-1.5, 1.0, 1.5] => f32 "[-2.000, 1.000, 1.000]";
    /// The smallest whole number that is not below `input`. The gradient is 0.
    ceil = Unary::Ceil, [-1.5, 1.0, 1.5] => f32 "[-1.000, 1.000, 2.000]";
    /// The nearest whole number, and of two the even one. The gradient is 0.
    round = Unary::Round, [1.4, 1.5, 2.5] => f32 "[1.000, 2.000, 2.000]";
    /// The nearest value that an `f16` holds, still as `f32`: PyTorch's `x.half().float()`. As
    /// through a cast, the gradient passes unchanged.
    round_to_f16 = Unary::RoundToF16, [0.5, 2049.0, 1e5] => f32 "[0.500, 2048.000, inf]";
    /// The sine of an angle in radians, which may be of any size.
    sin = Unary::Sin, [-1.0, 0.0, 0.5] => f32 "[-0.841, 0.000, 0.479]";
    /// The cosine of an angle in radians, which may be of any size.
    cos = Unary::Cos, [-1.0, 0.0, 0.5] => f32 "[0.540, 1.000, 0.878]";
    /// The arc tangent, in radians.
    atan = Unary::Atan, [-1.0, 0.0, 1e9] => f32 "[-0.785, 0.000, 1.571]";
    /// The hyperbolic tangent.
    tanh = Unary::Tanh, [-1.0, 0.0, 30.0] => f32 "[-0.762, 0.000, 1.000]";
    /// The error function.
    erf = Unary::Erf, [-1.0, 0.0, 30.0] => f32 "[-0.843, 0.000, 1.000]";
    /// `input` times the normal distribution's cumulative probability at `input`.
    gelu = Unary::Gelu, [-1.0, 0.0, 2.0] => f32 "[-0.159, 0.000, 1.954]";
    /// The approximation of [`gelu`] by a hyperbolic tangent: PyTorch's `approximate="tanh"`.
    gelu_tanh = Unary::GeluTanh, [-1.0, 0.0, 2.0] => f32 "[-0.159, 0.000, 1.955]";
    /// `log(1 + exp(input))`, which does not overflow.
    softplus = Unary::Softplus, [-1.0, 0.0, 200.0] => f32 "[0.313, 0.693, 200.000]";
    /// `input / (1 + abs(input))`.
    softsign = Unary::Softsign, [-1.0, 0.0, 3.0] => f32 "[-0.500, 0.000, 0.750]";
    /// `input * tanh(softplus(input))`.
    mish = Unary::Mish, [-1.0, 0.0, 2.0] => f32 "[-0.303, 0.000, 1.944]";
    /// `clamp(input / 6 + 1 / 2, 0, 1)`.
    hardsigmoid = Unary::HardSigmoid { slope: 1.0 / 6.0, offset: 0.5 },
        [-4.0, 1.5, 4.0] => f32 "[0.000, 0.750, 1.000]";
    /// `input * hardsigmoid(input)`.
    hardswish = Unary::HardSwish, [-4.0, 1.5, 4.0] => f32 "[0.000, 1.125, 4.000]";
    /// An `i32` tensor with 1 where `input` is NaN, and 0 elsewhere.
    isnan = Unary::IsNan, [1.0, f32::NAN, f32::INFINITY] => i32 "[0, 1, 0]";
    /// An `i32` tensor with 1 where `input` is either infinity, and 0 elsewhere.
    isinf = Unary::IsInf { negative: true, positive: true },
        [1.0, f32::NAN, f32::INFINITY] => i32 "[0, 0, 1]";
}

/// Each row is an operator of two operands, its function, and its example in `i32`.
macro_rules! binary_operators {
    ($($(#[$doc:meta])* $name:ident = $function:ident, $a:tt, $b:tt => $results:tt;)*) => {$(
        $(#[$doc])*
        ///
        #[doc = example!(
            concat!("let a = Tensor::from_slice(&gpu, [3], &", stringify!($a), ")?;"),
            concat!("let b = Tensor::from_slice(&gpu, [3], &", stringify!($b), ")?;"),
            concat!("let results = ops::", stringify!($name), "(&a, &b)?.to_vec::<i32>()?;"),
            concat!("assert_eq!(results, ", stringify!($results), ");"),
        )]
        pub fn $name(a: &Tensor, b: impl Operand) -> Result<Tensor> {
            Binary::$function.apply(stringify!($name), a, b)
        }
    )*};
}

binary_operators! {
    /// `a` to the power of `b`, with the rules of [`add`](super::add).
    ///
    /// For `f32` it is C's `pow`. A result that `f32` holds is exact, and any other is within 3
    /// units in the last place, so one that is nearly whole may round to the whole number. For
    /// `i32` a negative power is rounded toward zero.
    ///
    /// As in PyTorch, the gradient of `a` is 0 where `b` is 0. That of `b` is 0 where `a` is 0 and
    /// `b` is not negative.
    pow = Pow, [2, -3, 5], [10, 3, 0] => [1024, -27, 1];
    /// The exact remainder of `a / b` with the sign of `b`, as Python's `%`. The operands follow
    /// the rules of [`div`](super::div).
    remainder = Mod, [7, -7, 7], [3, 3, -3] => [1, 2, -2];
    /// As [`remainder`], with the sign of `a`, as Rust's `%`.
    fmod = Fmod, [7, -7, 7], [3, 3, -3] => [1, -1, 1];
    /// 1 where neither of the `i32` operands is 0, and 0 elsewhere. They broadcast.
    logical_and = And, [0, 0, 5], [0, 1, 1] => [0, 0, 1];
    /// 0 where both of the `i32` operands are 0, and 1 elsewhere. They broadcast.
    logical_or = Or, [0, 0, 5], [0, 1, 1] => [0, 1, 1];
    /// 1 where just one of the `i32` operands is 0, and 0 elsewhere. They broadcast.
    logical_xor = Xor, [0, 0, 5], [0, 1, 1] => [0, 1, 0];
}

/// 1 where the `i32` `input` is 0, and 0 elsewhere.
///
#[doc = example!(
    "let mask = Tensor::from_slice(&gpu, [3], &[0, 1, 5])?;",
    "assert_eq!(ops::logical_not(&mask)?.to_vec::<i32>()?, [1, 0, 0]);",
)]
pub fn logical_not(input: &Tensor) -> Result<Tensor> {
    Unary::Not.apply("logical_not", input)
}

/// `input` where it is positive, and else `input * slope`. PyTorch's default slope is 0.01.
///
/// The slope may also be a tensor, which broadcasts and gets its own gradient.
///
#[doc = example!(
    "let x = Tensor::from_slice(&gpu, [2], &[-4.0f32, 2.0])?;",
    "assert_eq!(ops::leaky_relu(&x, 0.25)?.to_vec::<f32>()?, [-1.0, 2.0]);",
)]
pub fn leaky_relu(input: &Tensor, slope: impl Operand) -> Result<Tensor> {
    let call = Call::new("leaky_relu", input.gpu());
    call.expect("input", input, DType::F32)?;
    slope.given().checked(call, "slope", DType::F32)?;
    Binary::LeakyRelu.apply(call.op, input, slope)
}

/// `input` where it is positive, and else `alpha * (exp(input) - 1)`. PyTorch's default is 1.
///
#[doc = example!(
    "let x = Tensor::from_slice(&gpu, [3], &[-1.0f32, 0.0, 2.0])?;",
    r#"assert_eq!(format!("{:.3?}", ops::elu(&x, 1)?.to_vec::<f32>()?), "[-0.632, 0.000, 2.000]");"#,
)]
pub fn elu(input: &Tensor, alpha: impl Into<f64>) -> Result<Tensor> {
    Unary::Elu { alpha: alpha.into() }.apply("elu", input)
}
