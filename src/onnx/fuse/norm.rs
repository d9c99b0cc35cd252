//! Norms that are written as several nodes, with a constant `Mul` and `Add` after them.
//!
//! Layer, RMS and instance norm are matched from `ReduceMean`, over any neighbouring axes. Group
//! norm is matched as `Reshape`, `InstanceNormalization`, `Reshape`. Each is one launch, unless it
//! normalises more than 16,384 values together (4,096 on a software driver).

use std::ops::Range;

use super::net::{At, Net};
use super::region::Region;
use crate::gpu::Call;
use crate::onnx::graph::{Source, Step};
use crate::onnx::inputs::MAX_LIST_LEN;
use crate::onnx::operators::Role;
use crate::onnx::{ElementType, Value};
use crate::ops::normalize::{Formula, Lines};
use crate::ops::{self, Norm};
use crate::{Result, Tensor};

/// `d / sqrt(mean(d²) + epsilon)`, where `d` is some `x`, or `x - mean(x)`.
struct FusedNorm {
    x: Source,
    formula: Formula,
    epsilon: f32,
    /// The `ReduceMean` steps, which must agree on their axes.
    means: Vec<Step>,
    /// The constants on the way, which must not broadcast the result.
    numbers: Vec<Value>,
}

/// Collects the steps of a match, from its end backwards.
struct Walk<'a> {
    net: &'a Net<'a>,
    members: Vec<At>,
    means: Vec<Step>,
    numbers: Vec<Value>,
}

impl<'a> Walk<'a> {
    /// The sources of the `op` step that makes `source`.
    fn through(&mut self, source: &Source, op: &str) -> Option<&'a [Source]> {
        let (at, step) = self.net.made_by(source, op)?;
        self.members.push(at);
        Some(&step.sources)
    }

    fn number(&mut self, source: &Source) -> Option<f32> {
        let (value, number) = source.constant().zip(source.constant()?.lone_float())?;
        self.numbers.push(value.clone());
        Some(number)
    }

    /// The `a` of a `source` that is `a` to this power.
    fn base(&mut self, source: &Source, power: f32) -> Option<&'a Source> {
        let step = self.net.step(self.net.producer(source)?);
        match (step.op, self.through(source, step.op)?, power) {
            ("Sqrt", [base], 0.5) | ("Reciprocal", [base], -1.0) => Some(base),
            ("Mul", [a, b], 2.0) => (a.slot() == b.slot()).then_some(a),
            ("Pow", [base, exponent], _) => {
                // An exponent may be of any type.
                let exponent = exponent.constant().filter(|one| one.len() == 1)?;
                self.numbers.push(exponent.retyped(ElementType::F32));
                (exponent.reals(self.net.call).ok()? == [f64::from(power)]).then_some(base)
            }
            ("Div", [one, base], -1.0) => (self.number(one)? == 1.0).then_some(base),
            (_, _, -0.5) => {
                let root = self.base(source, -1.0)?;
                self.base(root, 0.5)
            }
            _ => None,
        }
    }

    /// What `source` is the mean of.
    fn mean(&mut self, source: &Source) -> Option<&'a Source> {
        self.means.push(self.net.made_by(source, "ReduceMean")?.1.clone());
        self.through(source, "ReduceMean")?.first()
    }

    /// The `x` of a `source` that is `x - mean(x)`.
    fn uncentred(&mut self, source: &Source) -> Option<&'a Source> {
        let [x, mean] = &self.net.made_by(source, "Sub")?.1.sources[..] else { return None };
        if self.net.made_by(mean, "ReduceMean")?.1.sources[0].slot()? != x.slot()? {
            return None;
        }
        self.through(source, "Sub")?;
        self.mean(mean)
    }

    /// `top` times `factor`, which should be the variance and epsilon to this `power`.
    fn norm(mut self, top: &Source, factor: &Source, power: f32) -> Option<(FusedNorm, Vec<At>)> {
        let sum = self.base(factor, power)?;
        let [a, b] = self.through(sum, "Add")? else { return None };
        let (variance, epsilon) = if a.constant().is_some() { (b, a) } else { (a, b) };
        let epsilon = self.number(epsilon).filter(|&x| x.is_normal() && x > 0.0)?;
        let squares = self.mean(variance)?;
        let deviation = self.base(squares, 2.0)?;
        // Some exporters subtract the mean twice, once for each use.
        let (x, formula) = match (self.uncentred(top), self.uncentred(deviation)) {
            (Some(x), Some(same)) if x.slot() == same.slot() => (x, Formula::Plain),
            _ if top.slot()? == deviation.slot()? => (top, Formula::RootMeanSquare),
            _ => return None,
        };
        let Self { means, numbers, members, .. } = self;
        Some((FusedNorm { x: x.clone(), formula, epsilon, means, numbers }, members))
    }
}

/// Layer, RMS and instance norm, over any neighbouring axes.
pub(super) fn decomposed(net: &mut Net<'_>, at: At) -> Result<()> {
    let walk = || Walk { net, members: vec![at], means: Vec::new(), numbers: Vec::new() };
    let found = match (net.step(at).op, &net.step(at).sources[..]) {
        ("Div", [top, deviation]) => walk().norm(top, deviation, 0.5),
        ("Mul", [a, b]) => walk().norm(a, b, -0.5).or_else(|| walk().norm(b, a, -0.5)),
        _ => None,
    };
    let Some((fused, mut members)) = found else { return Ok(()) };
    let (affine, last) = Affine::after(net, at, &mut members);
    let targets = net.step(last).targets.clone();
    net.fuse(&members, &targets, move |region| fused.run(region, &affine));
    Ok(())
}

impl FusedNorm {
    fn run(&self, region: &mut Region<'_>, affine: &Affine) -> Result<Option<Vec<Value>>> {
        let Some(x) = region.get(&self.x).filter(|x| x.element_type().is_float()) else {
            return Ok(None);
        };
        let is_plain = |number: &Value| {
            number.rank() <= x.rank()
                && [x.element_type(), ElementType::F32].contains(&number.element_type())
        };
        let Some(axes) = self.axes(region, x.rank())?.filter(|_| self.numbers.iter().all(is_plain))
        else {
            return Ok(None);
        };
        let (call, shape) = (Call::new("Norm", region.call.gpu), x.shape());
        let size = |axes: Range<usize>| shape[axes].iter().product::<usize>();
        let (len, inner) = (size(axes.clone()), size(axes.end..shape.len()));
        let normalize = |first: usize, cells, options: Norm<'_>| {
            let dims = [size(0..first), size(first..axes.start), len, inner];
            let lines = Lines { dims, cells, formula: self.formula };
            let normalize =
                || lines.normalize(call, &x.tensor(call)?, options.epsilon(self.epsilon));
            lines.fits(call).then(normalize).transpose().map(|result| result.map(|y| x.like(y)))
        };
        // The kernel takes parameters that vary along the first of its axes and any before them.
        let varying = affine.varying(x, axes.start);
        match varying.filter(|own| own.start <= axes.start && own.end <= axes.end) {
            Some(own) => {
                let cells = Some(size(own.end..axes.end)).filter(|&cells| cells != 1);
                let tensors = affine.tensors(region, size(own.clone()))?;
                Ok(normalize(own.start, cells, options_of(&tensors))?.map(|y| vec![y]))
            }
            None => match normalize(axes.start, None, Norm::new())? {
                Some(y) => affine.run_unfused(region, y),
                None => Ok(None),
            },
        }
    }

    /// Those of the means, if they are neighbours.
    fn axes(&self, region: &Region<'_>, rank: usize) -> Result<Option<Range<usize>>> {
        let mut found = None;
        for step in &self.means {
            let Role::Reduce(reduced) = &step.operator.role else { return Ok(None) };
            let axes = region.with_inputs(step, |inputs| reduced.axes(inputs, rank))?;
            let Some(&start) = axes.iter().min() else { return Ok(None) };
            let range = found.get_or_insert(start..start + axes.len());
            let agrees = range.len() == axes.len() && axes.iter().all(|axis| range.contains(axis));
            if !(reduced.keeps_axes && agrees) {
                return Ok(None);
            }
        }
        Ok(found)
    }
}

/// Group norm, as an `InstanceNormalization` with no effect of its own parameters, whose planes
/// are the groups, and then a `Reshape` back.
pub(super) fn of_groups(net: &mut Net<'_>, at: At) -> Result<()> {
    let (call, step) = (net.call, net.step(at));
    let Role::InstanceNorm { epsilon } = step.operator.role else { return Ok(()) };
    let count = |input: usize, number: f64| {
        let value = step.sources[input].constant().filter(|value| value.rank() == 1)?;
        let value = Some(value).filter(|value| value.len() <= MAX_LIST_LEN)?;
        let is_all = value.reals(call).ok()?.iter().all(|&each| each == number);
        (is_all && value.element_type().is_float()).then_some(value.len())
    };
    let Some((back, 0)) = net.follower(at).filter(|&(next, _)| net.step(next).op == "Reshape")
    else {
        return Ok(());
    };
    let Some(groups) = count(1, 1.0).filter(|&groups| count(2, 0.0) == Some(groups)) else {
        return Ok(());
    };
    let mut members = vec![at, back];
    let (affine, last) = Affine::after(net, back, &mut members);
    let (planes, back) = (step.clone(), net.step(back).clone());
    let targets = net.step(last).targets.clone();
    net.fuse(&members, &targets, move |region| {
        let Some(grouped) = region.get(&planes.sources[0]).cloned() else { return Ok(None) };
        region.set(planes.targets[0], grouped.clone());
        region.run(&back)?;
        let Some(x) = region.get(&affine.input) else { return Ok(None) };
        let (&[images, channels, ..], true) = (x.shape(), x.element_type().is_float()) else {
            return Ok(None);
        };
        if !grouped.shape().starts_with(&[images, groups]) || affine.varying(x, 1) != Some(1..2) {
            return Ok(None);
        }
        let tensors = affine.tensors(region, channels)?;
        let options = options_of(&tensors).epsilon(epsilon);
        Ok(Some(vec![x.like(ops::group_norm(&x.tensor(region.call)?, groups, options)?)]))
    });
    Ok(())
}

/// A `Mul` and then an `Add`, each with a constant, and each of which may be missing.
struct Affine {
    input: Source,
    steps: Vec<Step>,
    parameters: [Option<Value>; 2],
}

impl Affine {
    /// What follows the step at `last`, and the place of its own last step.
    fn after(net: &Net<'_>, mut last: At, members: &mut Vec<At>) -> (Self, At) {
        let (input, mut steps) = (Source::Slot(net.step(last).targets[0]), Vec::new());
        let parameters = ["Mul", "Add"].map(|op| {
            let (next, input) = net.follower(last).filter(|&(next, _)| net.step(next).op == op)?;
            let parameter = net.step(next).sources[1 - input].constant()?;
            members.push(next);
            steps.push(net.step(next).clone());
            last = next;
            Some(parameter.clone())
        });
        (Self { input, steps, parameters }, last)
    }

    /// The axes of `x` that each parameter has in full, if it has no others. They reach at least
    /// as far as `axis`.
    fn varying(&self, x: &Value, axis: usize) -> Option<Range<usize>> {
        let mut shapes = Vec::new();
        for parameter in self.parameters.iter().flatten() {
            let ones = vec![1; x.rank().checked_sub(parameter.rank())?];
            shapes.push([&ones, parameter.shape()].concat());
            (parameter.element_type() == x.element_type()).then_some(())?;
        }
        let varies = |&at: &usize| shapes.iter().any(|shape| shape[at] != 1);
        let start = (0..x.rank()).find(varies).map_or(axis, |first| first.min(axis));
        let end = (0..x.rank()).rfind(varies).map_or(axis, |last| axis.max(last + 1));
        let is_full = |shape: &Vec<usize>| shape[start..end] == x.shape()[start..end];
        (!shapes.is_empty() && shapes.iter().all(is_full)).then_some(start..end)
    }

    /// The weight and the bias, each of `len` numbers.
    fn tensors(&self, region: &Region<'_>, len: usize) -> Result<[Option<Tensor>; 2]> {
        let flat = |value: &Value| value.tensor(region.call)?.reshape([len]);
        let [weight, bias] = self.parameters.each_ref().map(|value| value.as_ref().map(flat));
        Ok([weight.transpose()?, bias.transpose()?])
    }

    fn run_unfused(&self, region: &mut Region<'_>, normal: Value) -> Result<Option<Vec<Value>>> {
        let mut result = self.input.clone();
        result.slot().into_iter().for_each(|slot| region.set(slot, normal.clone()));
        for step in &self.steps {
            region.run(step)?;
            result = Source::Slot(step.targets[0]);
        }
        Ok(region.get(&result).map(|value| vec![value.clone()]))
    }
}

fn options_of([weight, bias]: &[Option<Tensor>; 2]) -> Norm<'_> {
    let options = weight.as_ref().map_or(Norm::new(), |weight| Norm::new().weight(weight));
    bias.as_ref().map_or(options, |bias| options.bias(bias))
}
