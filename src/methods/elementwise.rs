//! The methods that work on each element alone.

use crate::ops::{self, Comparison, Operand};
use crate::{DType, Result, Tensor};

/// Methods that are the functions of `ops` of the same names.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("[`ops::", stringify!($name), "`] of this tensor.")]
        pub fn $name(&self, $($argument: $type),*) -> Result<Self> {
            ops::$name(self, $($argument),*)
        }
    )*};
}
pub(super) use forward;

macro_rules! comparisons {
    ($($name:ident $comparison:ident $symbol:literal),*) => {$(
        #[doc = concat!("An `i32` tensor with 1 where `self ", $symbol, " other`, and 0 elsewhere.")]
        pub fn $name(&self, other: impl Operand) -> Result<Self> {
            ops::compare(self, Comparison::$comparison, other)
        }
    )*};
}

/// # Functions of each element
///
/// For arithmetic there are also [the operators](crate::RightOperand) `+`, `-`, `*` and `/`.
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let logits = Tensor::from_slice(&Gpu::new()?, [3], &[-2.0f32, 0.5, 3.0])?;
/// assert_eq!(logits.sigmoid()?.gt(0.5)?.to_vec::<i32>()?, [0, 1, 1]);
/// # Ok::<(), inbounds::Error>(())
/// ```
impl Tensor {
    forward! {
        add(other: impl Operand);
        sub(other: impl Operand);
        mul(other: impl Operand);
        div(other: impl Operand);
        minimum(other: impl Operand);
        maximum(other: impl Operand);
        pow(exponent: impl Operand);
        remainder(other: impl Operand);
        fmod(other: impl Operand);
        logical_and(other: impl Operand);
        logical_or(other: impl Operand);
        logical_xor(other: impl Operand);
        logical_not();
        clamp(min: impl Into<f64>, max: impl Into<f64>);
        cast(dtype: DType);
        abs();
        exp();
        log();
        sqrt();
        relu();
        sigmoid();
        silu();
        tanh();
        gelu();
        softplus();
        erf();
        sin();
        cos();
        atan();
        reciprocal();
        sign();
        floor();
        ceil();
        round();
        isnan();
        isinf();
        leaky_relu(slope: impl Operand);
    }

    comparisons!(
        eq Equal "==", ne NotEqual "!=",
        lt Less "<", le LessOrEqual "<=",
        gt Greater ">", ge GreaterOrEqual ">="
    );
}
