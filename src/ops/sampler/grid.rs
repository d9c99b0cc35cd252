//! Sampling an image at a grid of positions.

use super::{Kind, Sampler, Samples, Values, check_sides};
use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// How [`grid_sample`] finds a value between cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SampleMode {
    /// From the 2×2 cells around it.
    #[default]
    Bilinear,
    /// That of the nearest cell, or of the even one between two. The grid's gradient is 0.
    Nearest,
    /// From the 4×4 cells around it, by the cubic with a = −0.75.
    Bicubic,
}

/// What [`grid_sample`] finds outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SamplePadding {
    /// Zeros.
    #[default]
    Zeros,
    /// The nearest cell of the image.
    Border,
    /// The image, mirrored at −1 and 1 as often as it takes.
    Reflection,
}

/// Options of [`grid_sample`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct GridSample {
    pub(super) mode: SampleMode,
    pub(super) padding: SamplePadding,
    pub(super) align_corners: bool,
}

impl GridSample {
    /// PyTorch's defaults: bilinear, with zeros outside, and the corners not aligned.
    pub fn new() -> Self {
        Self::default()
    }

    /// How to find a value between cells.
    pub fn mode(self, mode: SampleMode) -> Self {
        Self { mode, ..self }
    }

    /// What lies outside the image.
    pub fn padding(self, padding: SamplePadding) -> Self {
        Self { padding, ..self }
    }

    /// Whether −1 and 1 are the centres of the outer cells, and not their outer edges.
    pub fn align_corners(self, align_corners: bool) -> Self {
        Self { align_corners, ..self }
    }
}

/// Samples `input` `[N, C, H, W]` at `grid` `[N, H′, W′, 2]`, giving `[N, C, H′, W′]`, as in
/// PyTorch.
///
/// A position is an x and a y, which run from −1 to 1 across the image. Positions are computed in
/// `f32`, so a longer side leaves fewer digits for the place between two cells.
///
/// These rules also hold for [`deform_conv2d`](super::deform_conv2d) and
/// [`deformable_attention`](super::deformable_attention):
///
/// - A finite position may lie anywhere. A NaN or an infinity gives a sample of 0, and passes no
///   gradient.
/// - Every tensor gets its gradient. Exactly on a cell, a bilinear sample's slope is the one toward
///   the next cell, so offsets that start at 0 still learn.
/// - A cell with no weight is left out of a sample, even if it holds a NaN.
/// - Time is linear in the number of samples, even when all of them crowd into one cell.
/// - A map has two dimensions, and a side is at most 2²⁴ cells. Only an ONNX model samples volumes.
///
#[doc = example!(
    "let row = Tensor::from_slice(&gpu, [1, 1, 1, 2], &[2.0f32, 6.0])?;",
    "let grid = Tensor::from_slice(&gpu, [1, 1, 3, 2], &[0.0, 0.0, 0.5, 0.0, f32::NAN, 0.0])?;",
    "let samples = ops::grid_sample(&row, &grid, ops::GridSample::new())?;",
    "assert_eq!(samples.to_vec::<f32>()?, [4.0, 6.0, 0.0]);",
)]
pub fn grid_sample(input: &Tensor, grid: &Tensor, options: GridSample) -> Result<Tensor> {
    const OP: &str = "grid_sample";
    let call = Call::new(OP, input.gpu());
    let [images, channels, height, width] = call.dims("input", input, ["N", "C", "H", "W"])?;
    let [_, rows, columns, _] = call.dims("grid", grid, ["N", "H′", "W′", "2"])?;
    call.expect_shape(
        "grid",
        grid,
        &[images, rows, columns, 2],
        "the input's images, with an x and a y",
    )?;
    check_sides(call, "the input", [height, width])?;
    let (samples, map_size) = (Samples::all([images, 1, rows * columns, 1]), [height, width]);
    let (kind, map, positions) = (Kind::Grid(options), input.detached(), grid.detached());
    let sampler = Sampler { kind, samples, channels, map_size, map, positions, weights: None };

    let output = call.output(&[images, channels, rows, columns], DType::F32)?;
    sampler.forward(call, samples, Values { tensor: &output, held: samples })?;
    Ok(output.with_rule([Some(input), Some(grid)], move |gradient, [of_input, of_grid]| {
        let call = Call::new(OP, gradient.gpu());
        let gradients = sampler.gradients(call, [of_input, of_grid, false])?;
        sampler.backward(call, samples, Values { tensor: gradient, held: samples }, &gradients)?;
        Ok([gradients.map, gradients.positions])
    }))
}
