//! `+`, `-`, `*`, `/` and negation.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::ops::{self, Binary, Operand};
use crate::{Result, Tensor};

/// What may follow a tensor in `+`, `-`, `*` and `/`: a tensor, owned or borrowed, a number (`f32`,
/// `f64` or `i32`), or the `Result` of another operator.
///
/// The operators follow the rules of [`ops::add`], and return a [`Result`]. That may stand on
/// either side of a tensor, so one `?` serves a chain, and gives its first error. Rust allows no
/// operator between a `Result` and a number or another `Result`: there, put a `?` on one of them.
///
/// A number before a tensor is an `f32` or an `i32`. If it could be an `f64` too, Rust could not
/// infer the type of `(1.0 - &x)?`.
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let x = Tensor::from_slice(&Gpu::new()?, [2], &[1.0f32, 2.0])?;
/// assert_eq!((2.0 * &x * &x + &x)?.to_vec::<f32>()?, [3.0, 10.0]);
/// assert_eq!(((1 - &x)? / 2 - (-x)?)?.to_vec::<f32>()?, [1.0, 1.5]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub trait RightOperand: sealed::Sealed {}

mod sealed {
    use crate::{Result, Tensor};

    pub trait Sealed {
        /// The operand by value, unless it is an error.
        fn resolved(self) -> Result<Resolved>;
    }

    pub enum Resolved {
        Tensor(Tensor),
        Number(f64),
    }
}
use sealed::Resolved;

macro_rules! right_operands {
    ($($type:ty => |$operand:ident| $resolved:expr),*) => {$(
        impl RightOperand for $type {}

        impl sealed::Sealed for $type {
            fn resolved(self) -> Result<Resolved> {
                let $operand = self;
                $resolved
            }
        }
    )*};
}

right_operands!(
    Tensor => |tensor| Ok(Resolved::Tensor(tensor)),
    &Tensor => |tensor| Ok(Resolved::Tensor(tensor.clone())),
    Result<Tensor> => |result| result.map(Resolved::Tensor),
    f32 => |number| Ok(Resolved::Number(number.into())),
    f64 => |number| Ok(Resolved::Number(number)),
    i32 => |number| Ok(Resolved::Number(number.into()))
);

fn apply(
    function: Binary,
    op: &'static str,
    left: impl Operand,
    right: impl RightOperand,
) -> Result<Tensor> {
    match right.resolved()? {
        Resolved::Tensor(tensor) => function.apply(op, left, &tensor),
        Resolved::Number(number) => function.apply(op, left, number),
    }
}

/// Implements one operator. The closure turns its left side into an [`Operand`].
macro_rules! operator {
    ($trait:ident $op:ident, $left:ty, $right:ty $(where $any:ident)?, |$side:ident| $operand:expr) => {
        impl$(<$any: RightOperand>)? $trait<$right> for $left {
            type Output = Result<Tensor>;

            fn $op(self, right: $right) -> Result<Tensor> {
                let $side = self;
                apply(Binary::$trait, stringify!($op), $operand, right)
            }
        }
    };
}

macro_rules! operators {
    ($($trait:ident $op:ident),*) => {$(
        operator!($trait $op, Tensor, R where R, |tensor| &tensor);
        operator!($trait $op, &Tensor, R where R, |tensor| tensor);
        operator!($trait $op, Result<Tensor>, Tensor, |result| &result?);
        operator!($trait $op, Result<Tensor>, &Tensor, |result| &result?);
        operator!($trait $op, f32, Tensor, |number| number);
        operator!($trait $op, f32, &Tensor, |number| number);
        operator!($trait $op, i32, Tensor, |number| number);
        operator!($trait $op, i32, &Tensor, |number| number);
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Tensor {
    type Output = Result<Tensor>;

    fn neg(self) -> Result<Tensor> {
        ops::neg(self)
    }
}

impl Neg for Tensor {
    type Output = Result<Self>;

    fn neg(self) -> Result<Self> {
        -&self
    }
}
