//! Arguments that may be a tensor or a number.

use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// A `&Tensor`, or a number (`f32`, `f64` or `i32`) that stands for every element.
///
/// A number takes the element type of the tensors beside it, and must fit that type.
pub trait Operand: sealed::Sealed {}

pub(super) use sealed::Given;

mod sealed {
    use crate::Tensor;

    #[derive(Clone, Copy)]
    pub enum Given<'a> {
        Tensor(&'a Tensor),
        Float(f64),
        Integer(i32),
    }

    pub trait Sealed {
        fn given(&self) -> Given<'_>;
    }
}

macro_rules! operands {
    ($($type:ty => $variant:ident),*) => {$(
        impl Operand for $type {}

        impl sealed::Sealed for $type {
            fn given(&self) -> Given<'_> {
                Given::$variant((*self).into())
            }
        }
    )*};
}

operands!(&Tensor => Tensor, f32 => Float, f64 => Float, i32 => Integer);

impl<'a> Given<'a> {
    pub(super) fn tensor(self) -> Option<&'a Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Float(_) | Self::Integer(_) => None,
        }
    }

    /// Checks that the argument `name` can be an input of `dtype`.
    pub(super) fn checked(self, call: Call<'_>, name: &str, dtype: DType) -> Result<Input> {
        let number = match self {
            Self::Tensor(tensor) => {
                return call.expect(name, tensor, dtype).map(|()| tensor.into());
            }
            Self::Float(number) => number,
            Self::Integer(number) => number.into(),
        };
        number_bits(call, name, number, dtype).map(Input::Bits)
    }
}

/// The bits of the argument `name` as an element of `dtype`, which it must fit.
pub(in crate::ops) fn number_bits(
    call: Call<'_>,
    name: &str,
    number: f64,
    dtype: DType,
) -> Result<u32> {
    match dtype {
        DType::F32 if (number as f32).is_finite() == number.is_finite() => {
            Ok((number as f32).to_bits())
        }
        DType::I32 if f64::from(number as i32) == number => Ok((number as i32).cast_unsigned()),
        DType::F32 => Err(call.bad_argument(format!("{name} is {number:?}, past any f32"))),
        DType::I32 => Err(call.bad_argument(format!(
            "{name} is {number:?}, which is no i32 as the tensor's elements are; \
             cast the tensor to f32"
        ))),
    }
}

/// What a kernel reads: an untracked tensor, or the bits of a number.
#[derive(Clone)]
pub(crate) enum Input {
    Tensor(Tensor),
    Bits(u32),
}

impl Input {
    pub fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            Self::Bits(_) => None,
        }
    }

    pub fn shape(&self) -> &[usize] {
        self.tensor().map_or(&[], Tensor::shape)
    }
}

impl From<&Tensor> for Input {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.detached())
    }
}

impl From<f32> for Input {
    fn from(number: f32) -> Self {
        Self::Bits(number.to_bits())
    }
}

impl From<i32> for Input {
    fn from(number: i32) -> Self {
        Self::Bits(number as u32)
    }
}
