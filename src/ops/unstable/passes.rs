//! Forward and backward passes of layers, with no graph: PyTorch keeps its own. Their arguments are
//! untracked.

use crate::gpu::Call;
use crate::ops::normalize::{Affine, Layout, Saved, Statistics, check_groups};
use crate::ops::optimize::{self, Checks, Scaled, Update};
pub use crate::ops::pool::pool2d_backward;
use crate::ops::resize::{self, Taps};
use crate::ops::{Epilogue, Norm, Strided, add, packed_weight, pow, slice, stack};
use crate::{DType, Result, Tensor};

/// Checks that `input` is `[N, C, ..]`, and that each of `vectors` is `[C]`.
fn check_channels(call: Call<'_>, input: &Tensor, vectors: &[&Tensor]) -> Result<()> {
    call.expect("input", input, DType::F32)?;
    let shape = input.shape();
    let refuse = || call.bad_shape(format!("input has shape {shape:?}, but must be [N, C, ..]"));
    let channels = shape.get(1..2).ok_or_else(refuse)?;
    let check = |own: &&Tensor| call.expect_shape("a parameter", own, channels, "the channels");
    vectors.iter().try_for_each(check)
}

/// Each channel's mean, its biased variance, and `1 / sqrt(variance + epsilon)`.
pub fn batch_statistics(input: &Tensor, epsilon: f32) -> Result<[Tensor; 3]> {
    let call = Call::new("batch_norm", input.gpu());
    check_channels(call, input, &[])?;
    let Statistics { mean, variance, .. } = Statistics::of_batch(call, input)?;
    let factor = inverse_deviation(&variance, epsilon)?;
    Ok([mean, variance, factor])
}

fn inverse_deviation(variance: &Tensor, epsilon: f32) -> Result<Tensor> {
    pow(&add(variance, epsilon)?, -0.5)
}

/// `(input - mean) / sqrt(variance + epsilon) * scale + shift`. A bad variance gives NaN.
pub fn batch_norm(input: &Tensor, vectors: [&Tensor; 4], epsilon: f32) -> Result<Tensor> {
    let (call, [mean, variance, scale, shift]) = (Call::new("batch_norm", input.gpu()), vectors);
    check_channels(call, input, &vectors)?;
    let affine = Affine { scale, shift, residual: None, has_relu: false };
    let statistics =
        Statistics { mean: mean.clone(), variance: variance.clone(), is_of_batch: true };
    statistics.normalize(call, input, epsilon, affine)
}

/// The gradients of the input, the scale and the shift of [`batch_norm`]. If `is_of_batch`, the
/// first flows through the mean and the variance too.
pub fn batch_norm_backward(
    gradient: &Tensor,
    input: &Tensor,
    vectors: [&Tensor; 3],
    epsilon: f32,
    is_of_batch: bool,
) -> Result<[Tensor; 3]> {
    let (call, [mean, variance, scale]) = (Call::new("batch_norm_backward", input.gpu()), vectors);
    check_channels(call, input, &vectors)?;
    call.expect_shape("the gradient", gradient, input.shape(), "the output")?;
    let statistics = Statistics { mean: mean.clone(), variance: variance.clone(), is_of_batch };
    statistics.gradients(call, [gradient, input, scale], epsilon)
}

/// That of a group norm of `input` `[N, C, cells]`, or without `groups` of a layer norm of each row.
fn layout(
    call: Call<'_>,
    input: &Tensor,
    groups: Option<usize>,
    parameters: &[Option<&Tensor>],
) -> Result<Layout> {
    let layout = match groups {
        Some(groups) => {
            let [images, channels, cells] = call.dims("input", input, ["N", "C", "cells"])?;
            check_groups(call, groups, channels)?;
            Layout { images, channels, cells, groups, per_cell: false }
        }
        None => {
            let [images, cells] = call.dims("input", input, ["rows", "length"])?;
            Layout { images, channels: 1, cells, groups: 1, per_cell: true }
        }
    };
    if input.is_empty() {
        return Err(call.bad_shape(format!("input {:?} is empty", input.shape())));
    }
    for own in parameters.iter().flatten() {
        call.expect_shape("a parameter", own, &[layout.parameter_count()], "the input's")?;
    }
    Ok(layout)
}

/// A group or layer norm, as `layout` says. Then each group's mean and inverse deviation.
pub fn normalize(
    input: &Tensor,
    parameters: [Option<&Tensor>; 2],
    groups: Option<usize>,
    epsilon: f32,
) -> Result<[Tensor; 3]> {
    let (call, [weight, bias]) = (Call::new("normalize", input.gpu()), parameters);
    let layout = layout(call, input, groups, &parameters)?;
    let options = weight.into_iter().fold(Norm::new().epsilon(epsilon), Norm::weight);
    let options = bias.into_iter().fold(options, Norm::bias);
    let (output, saved) = layout.forward(call, input, options, true)?;
    let Saved { moments, epsilon, .. } = saved.ok_or_else(|| call.no_gradient())?;
    let moments = Tensor::over(call.gpu, &[moments.words() / 4, 4], DType::F32, moments);
    let column = |column: usize| slice(&moments, 1, column..=column);
    Ok([output, column(0)?, inverse_deviation(&column(2)?, epsilon)?])
}

/// The `wanted` gradients of the input, the weight and the bias of [`normalize`].
pub fn normalize_backward(
    [gradient, input, mean, factor]: [&Tensor; 4],
    weight: Option<&Tensor>,
    groups: Option<usize>,
    wanted: [bool; 3],
) -> Result<[Option<Tensor>; 3]> {
    let call = Call::new("normalize_backward", input.gpu());
    let layout = layout(call, input, groups, &[weight])?;
    check_alike(call, input, [gradient])?;
    check_alike(call, mean, [factor])?;
    let zeros = call.filled(&[layout.images * layout.groups], 0.0f32)?;
    let moments = stack([mean, &zeros, &pow(factor, -2)?, &zeros], 1)?.storage().clone();
    // The factor already has the epsilon in it.
    let saved =
        Saved { layout, input: input.clone(), moments, weight: weight.cloned(), epsilon: 0.0 };
    saved.gradients(call, gradient, &[layout.parameter_count()], wanted)
}

/// `a` times its factor, plus `b` times its own.
pub fn blend(a: (&Tensor, f64), b: (&Tensor, f64)) -> Result<Tensor> {
    let call = Call::new("blend", a.0.gpu());
    check_alike(call, a.0, [b.0])?;
    let [a, b] = [a, b].map(|(tensor, factor)| Scaled { tensor, factor });
    optimize::blend(call, Some(a), b)
}

fn check_alike<'a>(
    call: Call<'_>,
    first: &Tensor,
    others: impl IntoIterator<Item = &'a Tensor>,
) -> Result<()> {
    call.expect("the first tensor", first, DType::F32)?;
    let check = |other| call.expect_shape("a tensor", other, first.shape(), "the first");
    others.into_iter().try_for_each(check)
}

/// `scale * a * b + bias`. A factor whose flag is set has its last two axes swapped first. If
/// `is_weight`, `b` is used often enough to repay a packed copy.
pub fn product(
    factors: [(&Tensor, bool); 2],
    scale: f32,
    bias: Option<&Tensor>,
    is_weight: bool,
) -> Result<Tensor> {
    let call = Call::new("matmul", factors[0].0.gpu());
    let [a, b] = factors.map(|(tensor, is_swapped)| match Strided::from(tensor) {
        view if is_swapped => view.transposed(),
        view => view,
    });
    let (b, bias) = (if is_weight { packed_weight(call, b)? } else { b }, bias.map(Strided::from));
    crate::ops::product(
        call,
        &a,
        &b,
        Epilogue { scale, bias: bias.as_ref(), ..Epilogue::default() },
    )
}

/// Each output of one axis as a weighted sum of neighbouring inputs.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    /// The length of the axis before.
    pub inputs: usize,
    /// The first input of each output.
    pub starts: &'a [u32],
    /// Equally many for each output. Those past the last input are 0.
    pub weights: &'a [f32],
}

impl Table<'_> {
    fn taps(self, call: Call<'_>) -> Result<Taps> {
        let Self { inputs, starts, weights } = self;
        let width = weights.len() / starts.len().max(1);
        let fits = |(&start, row): (&u32, &[f32])| {
            let room = inputs.saturating_sub(start as usize);
            room > 0 && row.iter().skip(room).all(|&weight| weight == 0.0)
        };
        if width == 0 || starts.is_empty() || !starts.iter().zip(weights.chunks(width)).all(fits) {
            return Err(call.bad_argument(format!("the table does not fit {inputs} inputs")));
        }
        Taps::new(call, [inputs, starts.len()], width, |output, row| {
            let given = row.iter_mut().zip(&weights[output * width..]);
            given.for_each(|(own, &weight)| *own = if weight == 0.0 { 0.0 } else { weight.into() });
            starts[output] as usize
        })
    }
}

/// `input` with each of these axes resampled. With `backward`, it is the result's gradient, and
/// this gives the input's.
pub fn resample(input: &Tensor, axes: &[(usize, Table<'_>)], backward: bool) -> Result<Tensor> {
    let (call, mut shape) = (Call::new("resample", input.gpu()), input.shape().to_vec());
    call.expect("input", input, DType::F32)?;
    let mut all = Vec::new();
    for &(axis, table) in axes {
        let mut sizes = [table.inputs, table.starts.len()];
        sizes.rotate_left(backward.into());
        let is_new = all.iter().all(|&(other, _)| other != axis);
        let side = shape.get_mut(axis).filter(|side| is_new && **side == sizes[0]);
        *side.ok_or_else(|| {
            call.bad_shape(format!("axis {axis} of {:?} must be {} long", input.shape(), sizes[0]))
        })? = sizes[1];
        let taps = table.taps(call)?;
        all.push((axis, if backward { taps.transposed(call)? } else { taps }));
    }
    let empty = resize::check_resize(call, input, &shape)?;
    empty.map_or_else(|| resize::resample(call, input, all), Ok)
}

/// What an optimiser's step does to a weight.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// Its state is the velocity, once there is one.
    Sgd {
        /// What a step keeps of the velocity.
        momentum: f64,
        /// Whether it looks ahead along the velocity.
        nesterov: bool,
    },
    /// Its state is the two moments.
    AdamW {
        /// What a step keeps of each moment.
        betas: [f64; 2],
        /// What is added to the root of the second.
        epsilon: f64,
        /// The number of this step, counting from 1.
        number: u64,
    },
}

/// The new weight and the new state. Values that are not finite are no error.
pub fn update(
    [weight, gradient]: [&Tensor; 2],
    state: &[Tensor],
    method: Method,
    learning_rate: f64,
    weight_decay: f64,
) -> Result<(Tensor, Vec<Tensor>)> {
    let call = Call::new("update", weight.gpu());
    check_alike(call, weight, state.iter().chain([gradient]))?;
    let checks = &Checks::new(call, &[])?;
    let own = Update { checks, slot: 0, weight, gradient, clip: None, learning_rate, weight_decay };
    match method {
        Method::Sgd { momentum, nesterov } => own.sgd(momentum, nesterov, state.first()),
        Method::AdamW { betas, epsilon, number } => own.adamw(betas, epsilon, state, number),
    }
}
