//! A `Conv` or `ConvTranspose` and what follows it.
//!
//! First, any `BatchNormalization`, `Mul` and `Add` with per-channel constants are folded into the
//! weight and the bias. Then the kernel applies a ReLU, SiLU, HardSwish, GELU or sigmoid, and adds
//! one residual before or after it.
//!
//! Folding must make no NaN of its own:
//!
//! - The scales of a channel must together be 0, or from 10⁻¹⁸ to 1,024 in size, and make no weight
//!   vanish. Any other scale stays a step of its own.
//! - No weight grows. The kernel adds the bias, and then multiplies by a gain that makes up for that.
//! - The layer stays in `f32` if a scale takes a weight above the range of `f16`, or more than 2⁻¹²
//!   of a filter's total below it.

use super::activation::activation_of;
use super::net::{At, Net};
use crate::Result;
use crate::gpu::Call;
use crate::onnx::graph::{Source, Step};
use crate::onnx::inputs::MAX_LIST_LEN;
use crate::onnx::operators::{ADD, Convolution, MUL, Role};
use crate::onnx::{ElementType, Value, f16};

/// The inputs of a convolution's step.
const WEIGHT: usize = 1;
const BIAS: usize = 2;
const RESIDUAL: usize = Convolution::RESIDUAL;

/// The scales that may go into the weights. With the gain, each is still a normal `f32`.
const FOLDABLE: std::ops::RangeInclusive<f64> = 1e-18..=1024.0;
/// No scale is folded into a larger weight, since the host would have to read it.
const MOST_WEIGHTS: usize = 1 << 23;
/// Added to any finite bias, this cannot overflow.
const MOST_SHIFT: f64 = 1e30;

pub(super) fn find(net: &mut Net<'_>, at: At) -> Result<()> {
    let (call, conv) = (net.call, net.step(at));
    let Role::Conv(layer) = &conv.operator.role else { return Ok(()) };
    // One that has taken in its followers is met again, in the place of the last.
    if conv.sources.len() > RESIDUAL {
        return Ok(());
    }
    let (mut layer, mut sources, mut last) = (layer.clone(), conv.sources.clone(), at);
    sources.resize(RESIDUAL + 1, Source::Absent);

    if let Some(mut filters) = Filters::of(&layer, &sources) {
        while let Some((next, input)) = net.follower(last)
            && filters.take_in(call, net.step(next), input)?
        {
            last = next;
        }
        if last != at {
            layer.needs_f32 = filters.needs_f32();
            layer.gain = filters.store(call, &mut sources)?;
        }
    }
    let addend = |last| {
        let (next, input) = net.follower(last).filter(|&(next, _)| net.step(next).op == "Add")?;
        Some((net.step(next).sources[1 - input].clone(), next))
    };
    if let Some(added) = addend(last) {
        (sources[RESIDUAL], last) = added;
    }
    if let Some((next, _)) = net.follower(last)
        && let Some(activation) = activation_of(net.step(next))
    {
        (layer.activation, last) = (activation, next);
        // A constant is nearly always broadcast, which a chain does better.
        if let Source::Absent = sources[RESIDUAL]
            && let Some(added) = addend(last).filter(|(source, _)| !net.is_from_shapes(source))
        {
            ((sources[RESIDUAL], last), layer.residual_is_last) = (added, true);
        }
    }
    if last != at {
        let (operator, targets) = (layer.operator(), net.step(last).targets.clone());
        net.replace(last, Step { operator, sources, targets, ..conv.clone() });
    }
    Ok(())
}

/// A constant weight and bias, with a scale and then a shift for each output channel.
struct Filters {
    weight: Value,
    bias: Option<Value>,
    /// The weight's axis of output channels.
    axis: usize,
    affine: Vec<[f64; 2]>,
    /// The absolute weights of each output channel. They are read when the first scale is folded.
    magnitudes: Vec<Vec<f32>>,
}

/// The power of two that the kernel must still multiply by. With it, no weight grows: larger terms
/// of both signs could overflow and make a NaN.
fn gain_of(affine: &[[f64; 2]]) -> f64 {
    let largest = affine.iter().fold(1.0, |most, [scale, _]| scale.abs().max(most));
    f64::from((largest.ceil() as u32).next_power_of_two())
}

/// Whether `f16` still holds a filter with its `scale`. Any trained one has a few weights near zero.
fn fits_f16(magnitudes: &[f32], scale: f64) -> bool {
    let mut magnitudes = magnitudes.iter().map(|&own| f64::from(own));
    let [least, most] = [f16::MIN_POSITIVE, f16::MAX].map(f64::from);
    let lost: f64 = magnitudes.clone().filter(|&own| own >= least && own * scale < least).sum();
    lost <= magnitudes.clone().sum::<f64>() / 4096.0 && magnitudes.all(|own| own * scale <= most)
}

impl Filters {
    fn of(layer: &Convolution, sources: &[Source]) -> Option<Self> {
        let (weight, axis) = (sources[WEIGHT].constant()?, layer.filter_axis()?);
        let (element, channels) = (weight.element_type(), weight.shape().get(axis..=axis)?);
        let bias = match &sources[BIAS] {
            Source::Absent => None,
            Source::Constant(bias)
                if (bias.shape(), bias.element_type()) == (channels, element) =>
            {
                Some(bias.clone())
            }
            _ => return None,
        };
        let is_readable = (1..=MOST_WEIGHTS).contains(&weight.len()) && channels[0] <= MAX_LIST_LEN;
        (element.is_float() && weight.rank() >= 3 && is_readable).then(|| Self {
            weight: weight.clone(),
            bias,
            axis,
            affine: vec![[1.0, 0.0]; channels[0]],
            magnitudes: Vec::new(),
        })
    }

    /// Whether it took in `step`, whose input number `input` is the result so far.
    fn take_in(&mut self, call: Call<'_>, step: &Step, input: usize) -> Result<bool> {
        let other = step.sources.get(input ^ 1).and_then(Source::constant);
        let other = other.filter(|value| self.is_per_channel(value));
        let [scale, shift] = match (&step.operator.role, step.op, other) {
            (Role::Affine { scale, shift }, ..) if scale.len() == self.affine.len() => {
                [scale.reals(call)?, shift.reals(call)?]
            }
            (_, "Mul", Some(scale)) => [scale.reals(call)?, vec![0.0]],
            (_, "Add", Some(shift)) => [vec![1.0], shift.reals(call)?],
            _ => return Ok(false),
        };
        let pairs = self.affine.iter().zip(scale.iter().cycle().zip(shift.iter().cycle()));
        let affine: Vec<_> = pairs.map(|([a, b], (by, plus))| [a * by, b * by + plus]).collect();
        let fits = |&[scale, shift]: &[f64; 2]| {
            (scale == 0.0 || FOLDABLE.contains(&scale.abs())) && shift.abs() <= MOST_SHIFT
        };
        if !affine.iter().all(fits) {
            return Ok(false);
        }
        if self.magnitudes.is_empty() && scale.iter().any(|&by| by != 1.0) {
            self.magnitudes = self.read_magnitudes()?;
        }
        // A weight that became zero would make a NaN of an infinite input.
        let (least, gain) = (f64::from(f32::MIN_POSITIVE), gain_of(&affine));
        let loses_weight = |(filter, scale): (&[f32], f64)| {
            filter
                .iter()
                .map(|&own| f64::from(own))
                .any(|own| own >= least && own * scale / gain < least)
        };
        if self.scaled_by(&affine).any(loses_weight) {
            return Ok(false);
        }
        self.affine = affine;
        Ok(true)
    }

    fn needs_f32(&self) -> bool {
        !self.scaled_by(&self.affine).all(|(filter, scale)| fits_f16(filter, scale))
    }

    /// The magnitudes of each filter and of its scale, unless that is zero.
    fn scaled_by(&self, affine: &[[f64; 2]]) -> impl Iterator<Item = (&[f32], f64)> {
        let scales = affine.iter().map(|[scale, _]| scale.abs());
        self.magnitudes.iter().map(Vec::as_slice).zip(scales).filter(|&(_, scale)| scale != 0.0)
    }

    fn read_magnitudes(&self) -> Result<Vec<Vec<f32>>> {
        let run = self.weight.shape()[self.axis + 1..].iter().product();
        let mut filters = vec![Vec::new(); self.affine.len()];
        for (index, weights) in self.weight.to_vec::<f32>()?.chunks(run).enumerate() {
            filters[index % self.affine.len()].extend(weights.iter().map(|own| own.abs()));
        }
        Ok(filters)
    }

    /// Whether `value` varies along nothing but the output's channels.
    fn is_per_channel(&self, value: &Value) -> bool {
        let Some(skipped) = self.weight.rank().checked_sub(value.rank()) else { return false };
        let fits = |(axis, &size)| size == 1 || (skipped + axis == 1 && size == self.affine.len());
        value.element_type() == self.weight.element_type()
            && value.shape().iter().enumerate().all(fits)
    }

    /// Writes the folded weight and bias to `sources`, and returns the gain.
    fn store(mut self, call: Call<'_>, sources: &mut [Source]) -> Result<f32> {
        let gain = gain_of(&self.affine);
        self.affine.as_flattened_mut().iter_mut().for_each(|number| *number /= gain);
        // All kinds of float are held as f32.
        let plain = |value: &Value| value.retyped(ElementType::F32);
        let constant = |value: Value| Source::Constant(value.retyped(self.weight.element_type()));
        let [scale, shift] = [0, 1].map(|side| {
            let numbers = self.affine.iter().map(|pair| pair[side] as f32).collect();
            Value::of_floats(ElementType::F32, &[self.affine.len()], numbers)
        });
        if self.affine.iter().any(|&[scale, _]| scale != 1.0) {
            let mut shape = vec![1; self.weight.rank()];
            shape[self.axis] = scale.len();
            let column = scale.reshaped(call, &shape)?;
            sources[WEIGHT] = constant(MUL.apply(call, &plain(&self.weight), &column)?);
        }
        sources[BIAS] = constant(match &self.bias {
            Some(bias) => ADD.apply(call, &MUL.apply(call, &plain(bias), &scale)?, &shift)?,
            None => shift,
        });
        Ok(gain as f32)
    }
}
