//! Calls whose right results are known: by their definition, or by construction.

mod convolution;
mod onnx;
mod regions;
mod sampling;
mod tensors;
mod training;

use crate::{Gpu, Tensor};
use anyhow::{Result, ensure};

/// What is checked, and how.
pub type Check = (&'static str, fn(&Gpu) -> Result<()>);

pub const QUICK: &[Check] = &[
    ("conv2d", convolution::small),
    ("conv_transpose2d", convolution::transposed),
    ("roi_pool", regions::roi_pool),
    ("roi_align", regions::roi_align),
    ("nms", regions::nms),
    ("softmax", tensors::softmax),
];

/// With those, every family of operators.
pub const REST: &[Check] = &[
    ("conv2d, wide", convolution::wide),
    ("conv2d, depthwise", convolution::depthwise),
    ("matrix products", convolution::matrix_products),
    ("elementwise", tensors::elementwise),
    ("reductions", tensors::reductions),
    ("pools", tensors::pools),
    ("indexing", tensors::indexing),
    ("resizing", tensors::resizing),
    ("sampling", sampling::midway),
    ("dense_crf", tensors::dense_crf),
    ("custom kernels", tensors::custom),
    ("rotated boxes", regions::rotated),
    ("detector parts", regions::detector_parts),
    ("losses", training::losses),
    ("layers", training::layers),
    ("optimisers", training::optimisers),
    ("onnx", onnx::models),
];

/// These run with `f16` allowed.
pub const HALF: &[Check] = &[
    ("conv2d, f16 allowed", convolution::half),
    ("matmul, f16 allowed", convolution::half_matrix_products),
];

fn expect(what: &str, tensor: &Tensor, want: &[f64]) -> Result<()> {
    expect_close(what, &tensor.to_vec()?, want)
}

/// Holds `got` to the library's tolerance: 10⁻⁴ of the largest value, or of 1.
fn expect_close(what: &str, got: &[f32], want: &[f64]) -> Result<()> {
    ensure!(got.len() == want.len(), "{what} has {} elements, not {}", got.len(), want.len());
    let allowed = 1e-4 * want.iter().fold(1.0, |largest, value| value.abs().max(largest));
    for (index, (&got, want)) in got.iter().zip(want).enumerate() {
        let is_close = (f64::from(got) - want).abs() <= allowed;
        ensure!(is_close, "element {index} of {what} is {got}, not {want}");
    }
    Ok(())
}

fn expect_integers(what: &str, tensor: &Tensor, want: &[i32]) -> Result<()> {
    let got = tensor.to_vec::<i32>()?;
    ensure!(got.len() == want.len(), "{what} has {} elements, not {}", got.len(), want.len());
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        ensure!(got == want, "element {index} of {what} is {got}, not {want}");
    }
    Ok(())
}

/// Checks the gradient of the tracked `input`, where that of `output` is `upstream`.
fn expect_gradient(output: &Tensor, upstream: &[f64], input: &Tensor, want: &[f64]) -> Result<()> {
    let gradients = output.backward_with(&upload(output.gpu(), output.shape(), upstream)?)?;
    let gradient = gradients.get(input).ok_or_else(|| anyhow::anyhow!("there is no gradient"))?;
    expect("the gradient", gradient, want)
}

fn upload(gpu: &Gpu, shape: impl AsRef<[usize]>, values: &[f64]) -> Result<Tensor> {
    let values: Vec<_> = values.iter().map(|&value| value as f32).collect();
    Ok(Tensor::from_slice(gpu, shape, &values)?)
}

fn list(len: usize, value: impl Fn(usize) -> f64) -> Vec<f64> {
    (0..len).map(value).collect()
}

/// Values in -1..1 with no short period, which `f16` holds exactly.
fn noise(len: usize, seed: usize) -> Vec<f64> {
    list(len, |index| ((index + seed).pow(2) % 2039) as f64 / 1024.0 - 1.0)
}
