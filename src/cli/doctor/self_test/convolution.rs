//! Convolutions and matrix products, against their definitions.

use crate::Gpu;
use crate::ops::{self, Conv2d, ConvTranspose2d};
use anyhow::{Result, ensure};

use super::{expect, list, noise, upload};

/// A 3×3 convolution of a square image. Channels and filters are those of one group.
struct Layer {
    groups: usize,
    channels: usize,
    filters: usize,
    side: usize,
    winograd: bool,
}

/// It has enough channels and pixels for every device to take Winograd's method.
const WIDE: Layer = Layer { groups: 1, channels: 97, filters: 99, side: 25, winograd: true };

pub fn small(gpu: &Gpu) -> Result<()> {
    Layer { channels: 19, filters: 23, side: 11, ..WIDE }.check(gpu)
}

pub fn wide(gpu: &Gpu) -> Result<()> {
    WIDE.check(gpu)?;
    Layer { winograd: false, ..WIDE }.check(gpu)
}

/// `f16` holds these operands exactly, so the tolerance is the same.
pub fn half(gpu: &Gpu) -> Result<()> {
    Layer { winograd: false, ..WIDE }.check(gpu)?;
    kept_matrices(gpu)
}

pub fn half_matrix_products(gpu: &Gpu) -> Result<()> {
    matrix_products(gpu)?;
    kept_matrices(gpu)
}

fn kept_matrices(gpu: &Gpu) -> Result<()> {
    let failed = crate::variants::matrix_kernel_failed(gpu);
    ensure!(!failed, "the results are right, but only without cooperative matrices");
    Ok(())
}

pub fn depthwise(gpu: &Gpu) -> Result<()> {
    Layer { groups: 21, channels: 1, filters: 1, ..WIDE }.check(gpu)
}

impl Layer {
    /// Checks the output and both gradients.
    fn check(self, gpu: &Gpu) -> Result<()> {
        let Self { groups, channels, filters, side, winograd } = self;
        let (out_side, terms) = (side - 2, channels * 9);
        let area = out_side * out_side;
        let input = noise(groups * channels * side * side, 1);
        let weight = noise(groups * filters * terms, 2);
        let upstream = noise(groups * filters * area, 3);
        let [mut output, mut grad_input, mut grad_weight] =
            [&upstream, &input, &weight].map(|like| vec![0.0; like.len()]);
        for out in 0..output.len() {
            let (filter, y, x) = (out / area, out % area / out_side, out % out_side);
            for tap in 0..terms {
                let channel = filter / filters * channels + tap / 9;
                let source = (channel * side + y + tap % 9 / 3) * side + x + tap % 3;
                let factor = filter * terms + tap;
                output[out] += input[source] * weight[factor];
                grad_input[source] += upstream[out] * weight[factor];
                grad_weight[factor] += upstream[out] * input[source];
            }
        }

        let input = upload(gpu, [1, groups * channels, side, side], &input)?;
        let weight = upload(gpu, [groups * filters, channels, 3, 3], &weight)?;
        let upstream = upload(gpu, [1, groups * filters, out_side, out_side], &upstream)?;
        let options = Conv2d::new().groups(groups).winograd(winograd);
        expect("the output", &ops::conv2d(&input, &weight, None, options)?, &output)?;
        let got = ops::conv2d_backward_input(&upstream, &weight, input.shape(), options)?;
        expect("the input's gradient", &got, &grad_input)?;
        let got = ops::conv2d_backward_weight(&upstream, &input, weight.shape(), options)?;
        expect("the weight's gradient", &got, &grad_weight)
    }
}

pub fn transposed(gpu: &Gpu) -> Result<()> {
    let input = upload(gpu, [1, 1, 1, 2], &[1.0, 10.0])?;
    let weight = upload(gpu, [1, 1, 1, 3], &[1.0, 2.0, 3.0])?;
    let output = ops::conv_transpose2d(&input, &weight, None, ConvTranspose2d::new().stride(2))?;
    expect("the output", &output, &[1.0, 2.0, 13.0, 20.0, 30.0])
}

pub fn matrix_products(gpu: &Gpu) -> Result<()> {
    let (rows, depth, columns) = (37, 131, 70);
    let (a, b) = (noise(rows * depth, 1), noise(columns * depth, 2));
    let product = list(rows * columns, |at| {
        (0..depth).map(|k| a[at / columns * depth + k] * b[at % columns * depth + k]).sum()
    });
    let (a, b) = (upload(gpu, [rows, depth], &a)?, upload(gpu, [columns, depth], &b)?);
    expect("linear", &ops::linear(&a, &b, None)?, &product)?;
    expect("matmul", &ops::matmul(&a, &ops::permute(&b, [1, 0])?)?, &product)
}
