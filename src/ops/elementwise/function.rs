//! The functions that the kernels offer. Those of a family share one pipeline.

use super::lines::lines_kernel;
use crate::gpu::Kernel;
use crate::{DType, Error, Result};

/// Functions that share a pipeline.
pub(super) struct Family {
    /// Its file in `shaders/elementwise`, which says what the inputs of each function are.
    pub file: &'static str,
    /// The shader has a constant of each name, whose value is its position here.
    functions: &'static [&'static str],
}

macro_rules! families {
    ($($file:literal => [$($function:ident),* $(,)?]),* $(,)?) => {
        /// A function of up to four inputs.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Function {
            $($($function,)*)*
            /// Every family has this one.
            Copy,
        }

        impl Function {
            /// The one that the shaders call `name`.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($(stringify!($function) => Some(Self::$function),)*)*
                    _ => None,
                }
            }
        }

        const FAMILIES: &[Family] =
            &[$(Family { file: $file, functions: &[$(stringify!($function)),*] }),*];
    };
}

// A switch with many cheap cases is slow on lavapipe, which works out all of them, and one with
// many costly cases is slow to compile. So the commonest functions have small families.
families! {
    "basic" => [Add, Sub, Mul, Relu, ReluGradient],
    "arithmetic" => [
        Div, Minimum, Maximum, Abs, Clamp, Compare, Select, Ties,
        DivisorGradient, LargerGradient, AbsGradient, ClampGradient,
    ],
    "curves" => [
        Exp, Log, Sqrt, Sigmoid, Silu, HardSwish, LogSoftmax,
        SqrtGradient, SigmoidGradient, SiluGradient, HardSwishGradient, LogSoftmaxGradient,
    ],
    "integers" => [
        IntegerAdd, IntegerSub, IntegerMul, IntegerDiv, IntegerMinimum, IntegerMaximum, IntegerAbs,
        IntegerClamp, IntegerCompare, IntegerFmod, IntegerMod, IntegerPow,
        ToFloat, FromFloat, Logic, OneHot,
        RealPow,
    ],
    "losses" => [Weighted, Counts, Logistic, LogisticSlope, SmoothL1, SmoothL1Slope],
    "piecewise" => [Floor, Ceil, Round, Sign, LeakyRelu, HardSigmoid, RoundToF16, IsInf],
    "activations" => [Tanh, Erf, Gelu, GeluTanh, Softplus, Softsign, Mish, Elu, ScaledExp],
    "activation_gradients" => [
        TanhGradient, ErfGradient, GeluGradient, GeluTanhGradient, SoftplusGradient,
        SoftsignGradient, MishGradient, EluGradient, LeakyReluGradient, LeakyReluSlopeGradient,
        HardSigmoidGradient,
    ],
    "special" => [Atan, Sin, Cos, Pow, Fmod, Mod],
    "special_gradients" => [
        AtanGradient, SinGradient, CosGradient, BaseGradient, ExponentGradient, ModulusGradient,
    ],
    "circular" => [Tan, Asin, Acos, Atan2],
    "hyperbolic" => [Sinh, Cosh, Expm1, Asinh, Acosh, Atanh, Log1p],
    "units" => [Selu, Celu, ThresholdedRelu, Shrink],
    "quantized" => [Quantize, Dequantize, AddWhole],
    "reductions" => [
        IsZero, NonzeroOrOne, FactorGradient, PowerOfTwoBelow, ScaledSquare, NormGradient,
    ],
    "fused" => [AddProduct, Lerp, Threshold, Between],
    "bitwise" => [BitAnd, BitOr, BitXor, ShiftRight, Wrap, RoundToBf16],
}

impl Family {
    fn kernel(&self) -> Kernel {
        let kernel = lines_kernel("elementwise/walk").with("family", self.file);
        kernel.with("functions", self.functions)
    }
}

pub(super) fn kernels() -> Vec<Kernel> {
    FAMILIES.iter().map(Family::kernel).collect()
}

impl Function {
    /// Its family, and its position there. `Copy` is the default case of every family's switch.
    fn place(self) -> (&'static Family, u32) {
        let mut position = self as usize;
        for family in FAMILIES {
            match position.checked_sub(family.functions.len()) {
                Some(further) => position = further,
                None => return (family, position as u32),
            }
        }
        (&FAMILIES[0], u32::MAX)
    }

    pub(in crate::ops) fn kernel(self) -> Kernel {
        self.place().0.kernel()
    }

    pub(super) fn family(self) -> &'static Family {
        self.place().0
    }

    /// The names of the functions in the family of this `file`.
    pub(super) fn names_in(file: &str) -> &'static [&'static str] {
        FAMILIES.iter().find(|family| family.file == file).map_or(&[], |family| family.functions)
    }

    /// Its own name, as the one case of a list.
    pub(super) fn name(self) -> &'static [&'static str] {
        let (family, position) = self.place();
        family.functions.get(position as usize).map_or(&[], std::slice::from_ref)
    }

    /// What selects it in its kernel.
    pub(super) fn code(self) -> u32 {
        self.place().1
    }

    /// The type of the result, where the values among the inputs have `dtype`.
    pub(super) fn result_type(self, dtype: DType) -> DType {
        match self {
            Self::Compare | Self::FromFloat | Self::IsInf | Self::Quantize | Self::AddWhole => {
                DType::I32
            }
            Self::ToFloat | Self::OneHot | Self::Dequantize => DType::F32,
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
            Self::IntegerAdd | Self::AddWhole => "+",
            Self::IntegerSub => "-",
            Self::IntegerMul => "*",
            Self::IntegerDiv => "/",
            Self::IntegerFmod | Self::IntegerMod => "mod",
            Self::IntegerPow => "to the power of",
            Self::IntegerAbs
            | Self::RealPow
            | Self::FromFloat
            | Self::OneHot
            | Self::Logistic
            | Self::Quantize => "",
            _ => return None,
        };
        Some(move |words: &[u32]| {
            const OVERFLOWS: &str = "overflows i32; cast to f32 first, or use smaller values";
            let message = match (self, words[1] as i32, words[2] as i32) {
                (Self::FromFloat, ..) => format!(
                    "{:?} does not fit i32; clamp the values, and replace any NaN",
                    f32::from_bits(words[1])
                ),
                (Self::Quantize, ..) => format!(
                    "{:?} over the scale {:?} is NaN, which no integer stands for",
                    f32::from_bits(words[1]),
                    f32::from_bits(words[2])
                ),
                (Self::Logistic, ..) => format!(
                    "target {:?} is outside 0 to 1; correct it, or give it a weight of 0",
                    f32::from_bits(words[1])
                ),
                (Self::RealPow, a, _) => format!(
                    "{a} to the power of {:?} has no result in i32; cast the base to f32 first",
                    f32::from_bits(words[2])
                ),
                (Self::OneHot, label, classes) => format!(
                    "label {label} is outside 0..{classes}; correct it, or give more classes"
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

#[cfg(test)]
mod tests {
    use super::Family;

    #[test]
    fn a_function_that_its_family_s_file_lacks_is_an_error() {
        let source = |functions| Family { file: "losses", functions }.kernel().source();
        let error = source(&["Weighted", "Tanh"]).err().unwrap().to_string();
        assert!(error.contains("no case Tanh"), "{error}");
    }
}
