//! The functions that the kernels offer. Those of a family share one pipeline.

use crate::gpu::{Kernel, kernel};
use crate::{DType, Error, Result};

/// The elements that one invocation computes.
pub(super) const PER_INVOCATION: usize = 16;

/// A function of up to four inputs. Each hundred is a family, and a file of `shaders/elementwise`,
/// which says what the inputs are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Add = 0,
    Sub,
    Mul,
    Relu,
    ReluGradient,
    /// Every family has this one.
    Copy,

    Div = 100,
    Minimum,
    Maximum,
    Abs,
    Clamp,
    Compare,
    Select,
    Ties,
    DivisorGradient,
    LargerGradient,
    AbsGradient,
    ClampGradient,

    Exp = 200,
    Log,
    Sqrt,
    Sigmoid,
    Silu,
    HardSwish,
    LogSoftmax,
    SqrtGradient,
    SigmoidGradient,
    SiluGradient,
    HardSwishGradient,
    LogSoftmaxGradient,

    IntegerAdd = 300,
    IntegerSub,
    IntegerMul,
    IntegerDiv,
    IntegerMinimum,
    IntegerMaximum,
    IntegerAbs,
    IntegerClamp,
    IntegerCompare,
    ToFloat,
    FromFloat,
    Logic,
    IntegerFmod,
    IntegerMod,
    IntegerPow,
    RealPow,

    Weighted = 400,
    Counts,
    Logistic,
    LogisticSlope,
    SmoothL1,
    SmoothL1Slope,

    Floor = 500,
    Ceil,
    Round,
    Sign,
    PRelu,
    HardSigmoid,
    RoundToF16,
    IsInf,

    Tanh = 600,
    Erf,
    Softplus,
    Atan,
    Sin,
    Cos,
    Pow,
    Fmod,
    Mod,
    Gelu,
}

const FAMILIES: [&str; 7] =
    ["basic", "arithmetic", "curves", "integers", "losses", "pieces", "special"];

fn family_kernel(family: usize) -> Kernel {
    let kernel = kernel!("elementwise/walk").with("family", FAMILIES[family]);
    kernel.with("per_invocation", PER_INVOCATION)
}

pub(in crate::ops) fn kernels() -> Vec<Kernel> {
    (0..7).map(family_kernel).collect()
}

impl Function {
    pub(in crate::ops) fn kernel(self) -> Kernel {
        family_kernel(self as usize / 100)
    }

    /// The type of the result, where the values among the inputs have `dtype`.
    pub(super) fn result_type(self, dtype: DType) -> DType {
        match self {
            Self::Compare | Self::FromFloat | Self::IsInf => DType::I32,
            Self::ToFloat => DType::F32,
            _ => dtype,
        }
    }

    /// At most this many rounds of its own loop, for four elements.
    pub(super) fn rounds(self) -> u64 {
        match self {
            Self::IntegerPow | Self::Fmod | Self::Mod => 32,
            Self::RealPow => 37,
            _ => 0,
        }
    }

    /// If some operands have no result: what turns the kernel's report into the error.
    pub(in crate::ops) fn reporter(
        self,
        op: &'static str,
    ) -> Option<impl Fn(&[u32]) -> Result<()> + use<>> {
        let symbol = match self {
            Self::IntegerAdd => "+",
            Self::IntegerSub => "-",
            Self::IntegerMul => "*",
            Self::IntegerDiv => "/",
            Self::IntegerFmod | Self::IntegerMod => "mod",
            Self::IntegerPow => "to the power of",
            Self::IntegerAbs | Self::RealPow | Self::FromFloat | Self::Logistic => "",
            _ => return None,
        };
        Some(move |words: &[u32]| {
            const OVERFLOWS: &str = "overflows i32; cast to f32 first, or use smaller values";
            let message = match (self, words[1] as i32, words[2] as i32) {
                (Self::FromFloat, ..) => format!(
                    "{:?} does not fit i32; clamp the values, and replace any NaN",
                    f32::from_bits(words[1])
                ),
                (Self::Logistic, ..) => format!(
                    "target {:?} is outside 0 to 1; correct it, or give it a weight of 0",
                    f32::from_bits(words[1])
                ),
                (Self::RealPow, a, _) => format!(
                    "{a} to the power of {:?} has no result in i32; cast the base to f32 first",
                    f32::from_bits(words[2])
                ),
                (Self::IntegerAbs, a, _) => format!("the magnitude of {a} {OVERFLOWS}"),
                (_, a, b @ 0) | (Self::IntegerPow, a @ 0, b) => {
                    format!("{a} {symbol} {b} is a division by zero, which has no result in i32")
                }
                (_, a, b) => format!("{a} {symbol} {b} {OVERFLOWS}"),
            };
            Err(Error::InvalidData { op, message })
        })
    }
}
