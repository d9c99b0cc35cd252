//! The values of a kernel's parameters.

use crate::gpu::ScalarType;

/// The value of a parameter: an `f32`, an integer of any type that the shader's type can hold, or
/// an array of them for a vector, a matrix (column by column) or an array.
#[derive(Clone, Debug, PartialEq)]
pub struct Param(pub(super) Vec<Number>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Float(f32),
    Integer(i128),
}

impl Number {
    /// Its bits as `wanted`, or what is wrong.
    pub fn bits(self, wanted: ScalarType) -> Result<u32, String> {
        let (bits, name) = match (wanted, self) {
            (ScalarType::F32, Self::Float(value)) => return Ok(value.to_bits()),
            (ScalarType::F32, Self::Integer(_)) => (None, "f32"),
            (ScalarType::I32, _) => (self.integer().map(i32::cast_unsigned), "i32"),
            (ScalarType::U32, _) => (self.integer(), "u32"),
        };
        bits.ok_or_else(|| match self {
            Self::Float(value) => format!("is {name}, but was given the float {value:?}"),
            Self::Integer(value) => format!("is {name}, but was given the integer {value}"),
        })
    }

    fn integer<T: TryFrom<i128>>(self) -> Option<T> {
        match self {
            Self::Float(_) => None,
            Self::Integer(value) => value.try_into().ok(),
        }
    }
}

impl From<f32> for Param {
    fn from(value: f32) -> Self {
        Self(vec![Number::Float(value)])
    }
}

macro_rules! integer_params {
    ($($type:ty),*) => {$(
        impl From<$type> for Param {
            fn from(value: $type) -> Self {
                Self(vec![Number::Integer(value as i128)])
            }
        }
    )*};
}

integer_params!(i32, u32, i64, u64, usize);

impl<T: Into<Param>, const N: usize> From<[T; N]> for Param {
    fn from(values: [T; N]) -> Self {
        Self(values.into_iter().flat_map(|value| value.into().0).collect())
    }
}
