//! Batch normalisation, by a batch's own statistics or by given ones.

use super::moments;
use crate::gpu::{Axis, Call, Cost, Kernel, Storage};
use crate::ops::Activation;
use crate::ops::conv::{in_parts, parts_within_limit};
use crate::ops::strips::Strips;
use crate::{DType, Error, Result, Tensor};

const PER_INVOCATION: usize = 8;

fn statistics_kernel() -> Kernel {
    Kernel::new("normalize/statistics")
}

fn forward_kernel() -> Kernel {
    Kernel::new("normalize/forward")
}

fn sums_kernel() -> Kernel {
    Kernel::new("normalize/sums")
}

fn backward_kernel() -> Kernel {
    Kernel::new("normalize/backward")
}

fn apply_kernel() -> Kernel {
    Kernel::new("normalize/apply").with("per_invocation", PER_INVOCATION)
}

pub(super) fn kernels() -> [Kernel; 5] {
    [statistics_kernel(), forward_kernel(), sums_kernel(), backward_kernel(), apply_kernel()]
}

/// What follows the standardisation: `* scale + shift + residual`, and perhaps a ReLU.
#[derive(Clone, Copy)]
pub(crate) struct Affine<'a> {
    pub scale: &'a Tensor,
    pub shift: &'a Tensor,
    pub residual: Option<&'a Tensor>,
    pub has_relu: bool,
}

/// The mean and the variance `[C]` to normalise by. They are untracked.
#[derive(Clone)]
pub(crate) struct Statistics {
    pub mean: Tensor,
    pub variance: Tensor,
    /// Whether they are the input's own, so that its gradient flows through them.
    pub is_of_batch: bool,
}

/// A shape `[N, C, ..]` as `[images, channels, pixels]`.
fn planes(shape: &[usize]) -> [usize; 3] {
    match shape[2..].iter().product() {
        // The kernels divide by the pixels.
        0 => [0, shape[1], 1],
        pixels => [shape[0], shape[1], pixels],
    }
}

/// The values in each channel of a tensor `[N, C, ..]`.
pub(crate) fn values_per_channel(shape: &[usize]) -> usize {
    let [images, _, pixels] = planes(shape);
    images * pixels
}

/// The two sums of `shaders/normalize/sums.wgsl`, for each channel.
fn sums(call: Call<'_>, input: &Tensor, mean: &Tensor, gradient: &Tensor) -> Result<Storage> {
    let dims @ [images, channels, pixels] = planes(input.shape());
    let output = call.scratch(2 * channels)?;
    let terms_each = call.gpu.policy().kernels.channel_part_terms;
    let parts = parts_within_limit(call, (images * pixels).div_ceil(terms_each), 2 * channels);
    let axes = [
        Axis::parallel("channels", channels),
        Axis::parallel("parts", parts).granule(64),
        Axis::summed("images", images),
        Axis::summed("pixels", pixels),
    ];
    let terms = |[channels, _, images, pixels]: [_; 4]| [images, channels, pixels];
    in_parts(call, &output, [1, 2 * channels], parts, |sums| {
        call.job(sums_kernel(), axes)
            .param("part_count", parts)
            .read("input", input.storage(), dims, terms)
            .read("gradient", gradient.storage(), dims, terms)
            .read("mean", mean.storage(), [channels], |[channels, ..]| [channels])
            .write("sums", sums, [parts, channels], |[channels, parts, ..]| [parts, channels])
            .run(|[channels, own_parts, images, pixels]| {
                let terms = (images.len() * pixels.len()).div_ceil(parts) as u64;
                let invocations = Cost::product([channels.len(), own_parts.len()]);
                Cost::flat(invocations, 64, 2 * terms + 1, terms + 1).summing(terms)
            })
    })?;
    Ok(output)
}

fn apply(
    call: Call<'_>,
    input: &Tensor,
    other: Option<&Tensor>,
    coefficients: &Storage,
    has_relu: bool,
) -> Result<Tensor> {
    let dims @ [images, channels, pixels] = planes(input.shape());
    let output = call.output(input.shape(), DType::F32)?;
    let axes = [("batch", images), ("channels", channels), ("cells", pixels)];
    let job = call
        .job(apply_kernel(), axes.map(|(name, len)| Axis::parallel(name, len)))
        .param("has_other", other.is_some())
        .param("has_relu", has_relu)
        .read("input", input.storage(), dims, |tile| tile)
        .read("other", other.map(Tensor::storage), dims, |tile| tile)
        .read("coefficients", coefficients, [channels], |[_, channels, _]| [channels])
        .write("output", output.storage(), dims, |tile| tile);
    Strips::new(call, PER_INVOCATION, 1).run(job, 2, 3)?;
    Ok(output)
}

impl Statistics {
    /// Those of `input` `[N, C, ..]`. The variance is the biased one. An empty batch has zeros.
    pub fn of_batch(call: Call<'_>, input: &Tensor) -> Result<Self> {
        let dims @ [_, channels, _] = planes(input.shape());
        let moments = moments::of_channels(call, dims, input.storage())?;
        let blank = || call.output(&[channels], DType::F32);
        let (mean, variance) = (blank()?, blank()?);
        let outputs = [("mean", Some(mean.storage())), ("variance", Some(variance.storage()))];
        call.each(statistics_kernel(), channels, &[("moments", Some(&moments))], &outputs)
            .visit()?;
        Ok(Self { mean, variance, is_of_batch: true })
    }

    /// What [`apply`] needs for each channel of the output.
    fn coefficients(
        &self,
        call: Call<'_>,
        epsilon: f32,
        scale: &Tensor,
        shift: &Tensor,
        checks_variance: bool,
    ) -> Result<Storage> {
        let (channels, op) = (scale.len(), call.op);
        let coefficients = call.scratch(4 * channels)?;
        let inputs = [
            ("scale", scale),
            ("shift", shift),
            ("mean", &self.mean),
            ("variance", &self.variance),
        ]
        .map(|(name, tensor)| (name, Some(tensor.storage())));
        call.each(forward_kernel(), channels, &inputs, &[("coefficients", Some(&coefficients))])
            .param("epsilon", epsilon)
            .param("checks_variance", checks_variance)
            .on_report(move |words| {
                let channel = words[0] - 1;
                let message = format!("running_var + epsilon is not above 0 in channel {channel}");
                Err(Error::InvalidData { op, message })
            })
            .visit()?;
        Ok(coefficients)
    }

    /// `(input - mean) / sqrt(variance + epsilon)`, and then `affine`. The caller has checked the
    /// shapes.
    pub fn normalize(
        self,
        call: Call<'_>,
        input: &Tensor,
        epsilon: f32,
        affine: Affine<'_>,
    ) -> Result<Tensor> {
        let Affine { scale, shift, residual, has_relu } = affine;
        // A batch's NaN must reach the optimiser, which skips the step.
        let coefficients = self.coefficients(call, epsilon, scale, shift, !self.is_of_batch)?;
        let op = call.op;
        let output = apply(call, input, residual, &coefficients, has_relu)?;

        let needs_sums = scale.is_tracked() || shift.is_tracked() || self.is_of_batch;
        let saved = Saved {
            input: needs_sums.then(|| input.detached()),
            statistics: self,
            coefficients,
            epsilon,
        };
        let kept_output = has_relu.then(|| output.clone());
        let inputs = [Some(input), Some(scale), Some(shift), residual];
        Ok(output.with_rule(inputs, move |gradient, wanted| {
            let call = Call::new(op, gradient.gpu());
            let gradient = match kept_output {
                Some(output) => Activation::Relu.backward(call, gradient, &output)?,
                None => gradient.clone(),
            };
            if let [false, false, false, _] = wanted {
                return Ok([None, None, None, Some(gradient)]);
            }
            let (coefficients, [of_scale, of_shift]) = saved.of_parameters(call, &gradient)?;
            let of_input = wanted[0].then(|| saved.of_input(call, &gradient, &coefficients));
            Ok([of_input.transpose()?, Some(of_scale), Some(of_shift), Some(gradient)])
        }))
    }

    /// The gradients of the input, the scale and the shift of a forward pass that kept no graph.
    pub fn gradients(
        self,
        call: Call<'_>,
        [gradient, input, scale]: [&Tensor; 3],
        epsilon: f32,
    ) -> Result<[Tensor; 3]> {
        // No gradient depends on the shift.
        let coefficients = self.coefficients(call, epsilon, scale, scale, false)?;
        let saved =
            Saved { input: Some(input.detached()), statistics: self, coefficients, epsilon };
        let (coefficients, [of_scale, of_shift]) = saved.of_parameters(call, gradient)?;
        Ok([saved.of_input(call, gradient, &coefficients)?, of_scale, of_shift])
    }
}

/// What the backward pass needs. A frozen layer keeps no input.
struct Saved {
    input: Option<Tensor>,
    statistics: Statistics,
    coefficients: Storage,
    epsilon: f32,
}

impl Saved {
    /// The coefficients of the input's gradient, and the gradients of the scale and the shift.
    fn of_parameters(&self, call: Call<'_>, gradient: &Tensor) -> Result<(Storage, [Tensor; 2])> {
        let Statistics { mean, variance, is_of_batch } = &self.statistics;
        let (channels, input) = (mean.len(), self.input.as_ref());
        let sums = input.map(|input| sums(call, input, mean, gradient)).transpose()?;
        let blank = || call.output(&[channels], DType::F32);
        let (coefficients, of_scale, of_shift) = (call.scratch(4 * channels)?, blank()?, blank()?);
        let inputs = [
            ("forward", Some(&self.coefficients)),
            ("variance", Some(variance.storage())),
            ("sums", sums.as_ref()),
        ];
        let outputs = [
            ("coefficients", Some(&coefficients)),
            ("of_scale", Some(of_scale.storage())),
            ("of_shift", Some(of_shift.storage())),
        ];
        call.each(backward_kernel(), channels, &inputs, &outputs)
            .param("epsilon", self.epsilon)
            .param("count", values_per_channel(gradient.shape()).max(1) as f32)
            .param("has_sums", sums.is_some())
            .param("is_of_batch", *is_of_batch)
            .visit()?;
        Ok((coefficients, [of_scale, of_shift]))
    }

    fn of_input(
        &self,
        call: Call<'_>,
        gradient: &Tensor,
        coefficients: &Storage,
    ) -> Result<Tensor> {
        let (first, other) = match &self.input {
            Some(input) if self.statistics.is_of_batch => (input, Some(gradient)),
            _ => (gradient, None),
        };
        apply(call, first, other, coefficients, false)
    }
}
