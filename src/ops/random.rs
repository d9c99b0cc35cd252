//! Random values, made on the device from a key and each element's position.

use crate::gpu::{Call, Kernel};
use crate::{DType, Gpu, Result, Tensor};

/// What decides a stream of random values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub u64);

impl Key {
    /// An unrelated key for each `index`.
    pub fn branch(self, index: u64) -> Self {
        Self(self.scrambled().0 ^ index).scrambled()
    }

    /// SplitMix64's first output, so that seeds that count up give unrelated keys.
    pub fn scrambled(self) -> Self {
        let x = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(x ^ (x >> 31))
    }

    /// An unrelated key for each `name`.
    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self.branch(name.len() as u64), |key, byte| key.branch(byte.into()))
    }

    /// The `key` of `shaders/random/bits.wgsl`.
    pub fn words(self) -> [u32; 2] {
        [self.0 as u32, (self.0 >> 32) as u32]
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Distribution {
    /// Uniform between 0 and 1.
    Unit,
    /// Uniform between `bound` and its negative.
    Uniform { bound: f32 },
    /// Normal about zero, with this standard deviation.
    Normal { deviation: f32 },
}

pub(super) fn kernels() -> [Kernel; 2] {
    [Kernel::new("random/draw"), Kernel::new("random/dropout")]
}

pub(crate) fn draw(
    call: Call<'_>,
    shape: &[usize],
    from: Distribution,
    key: Key,
) -> Result<Tensor> {
    let ([kernel, _], output) = (kernels(), call.output(shape, DType::F32)?);
    let (scale, centre) = match from {
        Distribution::Unit => (0.5, 0.5f32),
        Distribution::Uniform { bound: scale } | Distribution::Normal { deviation: scale } => {
            (scale, 0.0)
        }
    };
    call.each(kernel, output.len(), &[], &[("output", Some(output.storage()))])
        .param("key", key.words())
        .param("is_normal", matches!(from, Distribution::Normal { .. }))
        .param("centre", centre)
        .param("scale", scale)
        .visit()?;
    Ok(output)
}

/// An `f32` tensor of values drawn uniformly from between 0 and 1, and never equal to either.
///
/// They depend only on `seed` and on their row-major positions, so give each draw a seed of its
/// own. Seeds that count up are as good as any.
///
#[doc = example!(
    "let noise = ops::rand(&gpu, [100, 100], 7)?;",
    "assert!((ops::mean_all(&noise)?.to_scalar::<f32>()? - 0.5).abs() < 0.02);",
)]
pub fn rand(gpu: &Gpu, shape: impl AsRef<[usize]>, seed: u64) -> Result<Tensor> {
    const OP: &str = "rand";
    draw(Call::new(OP, gpu), shape.as_ref(), Distribution::Unit, Key(seed).named(OP))
}

/// As [`rand`], from the normal distribution of mean 0 and standard deviation 1. Another device
/// may give slightly different values.
///
#[doc = example!(
    "let noise = ops::randn(&gpu, [100, 100], 7)?;",
    "let variance = ops::mean_all(&ops::mul(&noise, &noise)?)?;",
    "assert!((variance.to_scalar::<f32>()? - 1.0).abs() < 0.1);",
)]
pub fn randn(gpu: &Gpu, shape: impl AsRef<[usize]>, seed: u64) -> Result<Tensor> {
    const OP: &str = "randn";
    let standard = Distribution::Normal { deviation: 1.0 };
    draw(Call::new(OP, gpu), shape.as_ref(), standard, Key(seed).named(OP))
}

/// Zeros each element with `probability`, and scales up the rest. The backward pass draws the same
/// mask again, so nothing is kept for it.
pub(crate) fn dropout(
    call: Call<'_>,
    input: &Tensor,
    probability: f64,
    key: Key,
) -> Result<Tensor> {
    let ([_, kernel], output) = (kernels(), call.output(input.shape(), DType::F32)?);
    let (inputs, outputs) =
        ([("input", Some(input.storage()))], [("output", Some(output.storage()))]);
    call.each(kernel, input.len(), &inputs, &outputs)
        .param("key", key.words())
        .param("threshold", (probability * 2f64.powi(31)).round() as u32)
        .param("scale", if probability < 1.0 { (1.0 - probability).recip() as f32 } else { 0.0 })
        .visit()?;
    let op = call.op;
    Ok(output.with_rule([Some(input)], move |gradient, _| {
        Ok([Some(dropout(Call::new(op, gradient.gpu()), gradient, probability, key)?)])
    }))
}
