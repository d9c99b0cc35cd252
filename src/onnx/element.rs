//! The element types of a model's values.

use std::fmt;
use std::ops::RangeInclusive;

use half::f16;

use super::errors::unsupported;
use crate::{DType, Result};

/// The types that a model may have, by their names in ONNX.
pub(super) const OFFERED: &str = "float, float16, double, int64, int32, int8, uint8 or bool";

/// The type of a [`Value`](super::Value)'s elements, as the model declares it.
///
/// On the device all kinds of float are `f32`, and all the others are `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ElementType {
    /// `f32`.
    F32,
    /// [`f16`](struct@f16). Arithmetic on it is done in `f32`.
    F16,
    /// `i64`.
    I64,
    /// `i32`.
    I32,
    /// `i8`.
    I8,
    /// `u8`.
    U8,
    /// `bool`.
    Bool,
    /// `f64`. It is given, held, computed and read as `f32`.
    F64,
}

impl ElementType {
    /// From its number in ONNX's `TensorProto.DataType`.
    pub(super) fn from_code(code: i64) -> Result<Self> {
        Self::named_by(code).map_err(|name| {
            unsupported(format!("element type {name} is not supported; use {OFFERED}"))
        })
    }

    /// The same, or else the name of a type that is not offered.
    pub(super) fn named_by(code: i64) -> Result<Self, String> {
        let name = match code {
            1 => return Ok(Self::F32),
            2 => return Ok(Self::U8),
            3 => return Ok(Self::I8),
            6 => return Ok(Self::I32),
            7 => return Ok(Self::I64),
            9 => return Ok(Self::Bool),
            10 => return Ok(Self::F16),
            11 => return Ok(Self::F64),
            4 => "uint16",
            5 => "int16",
            8 => "string",
            12 => "uint32",
            13 => "uint64",
            14 | 15 => "complex",
            16 => "bfloat16",
            17..=20 | 24 => "float8",
            21 => "uint4",
            22 => "int4",
            23 => "float4",
            _ => &format!("number {code}"),
        };
        Err(name.into())
    }

    /// Whether this is `F32`, `F16` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::F64)
    }

    /// What the device holds it as.
    pub(super) fn dtype(self) -> DType {
        if self.is_float() { DType::F32 } else { DType::I32 }
    }

    /// The size of one element in a file.
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::I64 | Self::F64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 => 2,
            Self::I8 | Self::U8 | Self::Bool => 1,
        }
    }

    /// The values of an integer type.
    pub(super) fn range(self) -> RangeInclusive<i64> {
        match self {
            Self::Bool => 0..=1,
            Self::U8 => 0..=u8::MAX.into(),
            Self::I8 => i8::MIN.into()..=i8::MAX.into(),
            Self::I32 => i32::MIN.into()..=i32::MAX.into(),
            Self::I64 | Self::F32 | Self::F16 | Self::F64 => i64::MIN..=i64::MAX,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::F64 => "f64",
            Self::I64 => "i64",
            Self::I32 => "i32",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::Bool => "bool",
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type that a [`Value`](super::Value) can hold: one for each [`ElementType`].
pub trait Scalar: sealed::Sealed {
    /// The matching element type.
    const ELEMENT_TYPE: ElementType;
}

pub(super) mod sealed {
    /// Elements on the host, in the widest type of their kind.
    #[derive(Clone)]
    pub enum Numbers {
        Floats(Vec<f32>),
        Integers(Vec<i64>),
    }

    pub trait Sealed: Copy {
        fn widen(values: &[Self]) -> Numbers;
        /// `None` if the numbers are of the other kind, or one does not fit.
        fn narrow(numbers: Numbers) -> Option<Vec<Self>>;

        fn as_bytes(_: &[Self]) -> Option<&[u8]> {
            None
        }

        fn as_floats(_: &mut [Self]) -> Option<&mut [f32]> {
            None
        }
    }
}
pub(super) use sealed::Numbers;

macro_rules! scalars {
    ($($rust:ty: $element:ident, $kind:ident, $widen:expr, $narrow:expr $(, $own:item)?;)*) => {$(
        impl Scalar for $rust {
            const ELEMENT_TYPE: ElementType = ElementType::$element;
        }

        impl sealed::Sealed for $rust {
            fn widen(values: &[Self]) -> Numbers {
                Numbers::$kind($widen(values))
            }

            fn narrow(numbers: Numbers) -> Option<Vec<Self>> {
                let Numbers::$kind(values) = numbers else { return None };
                $narrow(values)
            }

            $($own)?
        }
    )*};
}

// With `f64` among these, a caller's float literals would no longer be `f32`.
scalars! {
    f32: F32, Floats, <[f32]>::to_vec, Some,
        fn as_floats(values: &mut [f32]) -> Option<&mut [f32]> { Some(values) };
    f16: F16, Floats, widened, |all: Vec<f32>| Some(all.into_iter().map(f16::from_f32).collect());
    i64: I64, Integers, <[i64]>::to_vec, Some;
    i32: I32, Integers, widened, narrowed;
    i8: I8, Integers, widened, narrowed;
    u8: U8, Integers, widened, narrowed,
        fn as_bytes(values: &[u8]) -> Option<&[u8]> { Some(values) };
    bool: Bool, Integers, widened, |all: Vec<i64>| Some(all.iter().map(|&x| x != 0).collect());
}

pub(super) fn widened<T: Copy + Into<Wide>, Wide>(values: &[T]) -> Vec<Wide> {
    values.iter().map(|&value| value.into()).collect()
}

fn narrowed<T: TryFrom<i64>>(values: Vec<i64>) -> Option<Vec<T>> {
    values.into_iter().map(|value| value.try_into().ok()).collect()
}
