//! Merging steps, so that fewer kernels pass over the data.

use super::activation_patterns::find_activations;
use super::graph::{Source, Step};
use super::operators::{ADD, Convolution, MUL, Role};
use super::{ElementType, Value};
use crate::Result;
use crate::gpu::Call;
use crate::ops::Activation;

/// The inputs of a convolution's step.
const WEIGHT: usize = 1;
const BIAS: usize = 2;
const RESIDUAL: usize = 3;

pub(super) fn fuse(
    call: Call<'_>,
    mut steps: Vec<Step>,
    slots: usize,
    outputs: &[Source],
) -> Result<Vec<Step>> {
    find_activations(&mut steps, slots);
    let (steps, readers) = without_dead_steps(steps, slots, outputs);

    // A merged step takes the later place, where all that it reads has been made.
    let mut merged: Vec<Option<Step>> = Vec::new();
    let mut producers: Vec<Option<usize>> = vec![None; slots];
    for mut step in steps {
        for input in 0..step.sources.len().min(2) {
            let only_read_here = step.sources[input].slot().filter(|&slot| readers[slot] == 1);
            let Some(producer) = only_read_here.and_then(|slot| producers[slot]) else { continue };
            let Some(conv) = &merged[producer] else { continue };
            if let Some(fused) = into_convolution(call, conv, &step, input)? {
                (merged[producer], step) = (None, fused);
                break;
            }
        }
        step.targets.iter().for_each(|&slot| producers[slot] = Some(merged.len()));
        merged.push(Some(step));
    }
    Ok(merged.into_iter().flatten().collect())
}

/// The steps that an output depends on, and how often each slot is read.
fn without_dead_steps(
    steps: Vec<Step>,
    slots: usize,
    outputs: &[Source],
) -> (Vec<Step>, Vec<usize>) {
    let mut readers = vec![0; slots];
    outputs.iter().filter_map(Source::slot).for_each(|slot| readers[slot] += 1);
    let mut live = Vec::new();
    for step in steps.into_iter().rev() {
        if step.targets.iter().any(|&slot| readers[slot] > 0) {
            step.reads().for_each(|slot| readers[slot] += 1);
            live.push(step);
        }
    }
    live.reverse();
    (live, readers)
}

/// One step for `conv` and then `next`, whose input number `input` it makes.
///
/// A convolution's kernel adds the bias, then the residual, and then applies the activation.
fn into_convolution(
    call: Call<'_>,
    conv: &Step,
    next: &Step,
    input: usize,
) -> Result<Option<Step>> {
    let Role::Conv(layer) = &conv.operator.role else { return Ok(None) };
    if layer.activation != Activation::Identity {
        return Ok(None);
    }
    let (mut layer, mut sources) = (layer.clone(), conv.sources.clone());
    sources.resize(RESIDUAL + 1, Source::Absent);
    let has_residual = !matches!(sources[RESIDUAL], Source::Absent);
    let filters = Filters::of(&layer, &sources);
    let other = next.sources.get(1 - input);
    let per_channel = filters.as_ref().zip(other.and_then(Source::constant));
    let per_channel = per_channel.and_then(|(filters, value)| filters.per_channel(call, value));

    match (&next.operator.role, next.op, filters, per_channel, other) {
        (&Role::Activation(activation), ..) => layer.activation = activation,
        _ if has_residual => return Ok(None),
        (Role::Affine { scale, shift }, _, Some(filters), ..) if scale.len() == filters.count() => {
            filters.scaled(call, scale)?.shifted(call, shift)?.store(&mut sources);
        }
        (_, "Mul", Some(filters), Some(scale), _) => {
            filters.scaled(call, &scale)?.store(&mut sources);
        }
        (_, "Add", Some(filters), Some(shift), _) => {
            filters.shifted(call, &shift)?.store(&mut sources);
        }
        (_, "Add", _, _, Some(residual)) => sources[RESIDUAL] = residual.clone(),
        _ => return Ok(None),
    }
    let (op, label, targets) = (conv.op, conv.label.clone(), next.targets.clone());
    Ok(Some(Step { op, label, operator: layer.operator(), sources, captures: 0, targets }))
}

/// A constant weight and bias.
struct Filters {
    element: ElementType,
    /// These two are typed as f32, which is how both kinds of float are held.
    weight: Value,
    bias: Option<Value>,
    /// The weight's axis of output channels.
    axis: usize,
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
                Some(bias)
            }
            _ => return None,
        };
        let plain = |value: &Value| value.retyped(ElementType::F32);
        (element.is_float() && weight.rank() >= 3).then(|| Self {
            element,
            weight: plain(weight),
            bias: bias.map(plain),
            axis,
        })
    }

    fn count(&self) -> usize {
        self.weight.shape()[self.axis]
    }

    /// `value` as `[K]` or `[1]`, if it varies along nothing but the output's channels.
    fn per_channel(&self, call: Call<'_>, value: &Value) -> Option<Value> {
        let skipped = self.weight.rank().checked_sub(value.rank())?;
        let fits = |(axis, &size)| size == 1 || (skipped + axis == 1 && size == self.count());
        let fits =
            value.element_type() == self.element && value.shape().iter().enumerate().all(fits);
        fits.then(|| value.retyped(ElementType::F32).reshaped(call, &[value.len()]).ok())?
    }

    fn scaled(self, call: Call<'_>, scale: &Value) -> Result<Self> {
        let mut shape = vec![1; self.weight.rank()];
        shape[self.axis] = scale.len();
        let weight = MUL.apply(call, &self.weight, &scale.reshaped(call, &shape)?)?;
        let bias = self.bias.map(|bias| MUL.apply(call, &bias, scale)).transpose()?;
        Ok(Self { weight, bias, ..self })
    }

    fn shifted(self, call: Call<'_>, shift: &Value) -> Result<Self> {
        let bias = match &self.bias {
            Some(bias) => ADD.apply(call, bias, shift)?,
            None => {
                let shift = crate::ops::broadcast_to(&shift.tensor(call)?, [self.count()])?;
                Value::on_device(ElementType::F32, shift)
            }
        };
        Ok(Self { bias: Some(bias), ..self })
    }

    fn store(self, sources: &mut [Source]) {
        let constant = |value: Value| Source::Constant(value.retyped(self.element));
        sources[BIAS] = self.bias.map_or(Source::Absent, constant);
        sources[WEIGHT] = constant(self.weight);
    }
}
