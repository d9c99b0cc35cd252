//! `Resize`, one axis at a time.

mod sampling;

use std::sync::Arc;

use sampling::{Coordinates, Method, ResizedAxis, Rounding};

use super::prelude::*;
use crate::DType;
use crate::ops::resize::{Filter, Interpolation, MAX_SIDE, check_resize, resample};
use crate::ops::{PadMode, index};

pub(super) const OPERATORS: &[Entry] = &[
    ("Resize", 1..=4, |node| if node.opset < 11 { by_scales(node) } else { resize(node) }),
    ("Upsample", 2..=2, by_scales),
];

/// Picks the one scale of all axes from two, where the aspect ratio is kept.
type AspectPolicy = Option<fn(f32, f32) -> f32>;

pub(in crate::onnx) struct Resize {
    method: Method,
    coordinates: Coordinates,
    axes: Option<Vec<i64>>,
    policy: AspectPolicy,
    /// The value of what a crop takes from outside the input.
    outside: f32,
    /// The number of that input. The sizes follow it.
    scales: usize,
}

/// The form before opset 11, which onnxruntime reads like this.
fn by_scales(node: &mut Node) -> Result<Operator> {
    let linear = Interpolation { filter: Filter::Linear, antialias: false, inside_only: false };
    let methods =
        [("nearest", Method::Nearest(Rounding::ByScale)), ("linear", Method::Weighted(linear))];
    let (method, coordinates) = (node.choice("mode", &methods)?, Coordinates::Asymmetric);
    Ok(Resize { method, coordinates, axes: None, policy: None, outside: 0.0, scales: 1 }.operator())
}

fn resize(node: &mut Node) -> Result<Operator> {
    let (rounding, a) =
        (node.choice("nearest_mode", Rounding::NAMES)?, node.float("cubic_coeff_a")?);
    let (antialias, inside_only) =
        (node.flag("antialias", false)?, node.flag("exclude_outside", false)?);
    let weighted = |filter| Method::Weighted(Interpolation { filter, antialias, inside_only });
    let methods = [
        ("nearest", Method::Nearest(rounding)),
        ("linear", weighted(Filter::Linear)),
        ("cubic", weighted(Filter::Cubic { a: a.unwrap_or(-0.75).into() })),
    ];
    let policies: [(_, AspectPolicy); 3] =
        [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
    let resize = Resize {
        method: node.choice("mode", &methods)?,
        coordinates: node.choice("coordinate_transformation_mode", Coordinates::NAMES)?,
        axes: node.ints("axes")?,
        policy: node.choice("keep_aspect_ratio_policy", &policies)?,
        outside: node.float("extrapolation_value")?.unwrap_or(0.0),
        scales: 2,
    };
    Ok(resize.operator())
}

fn resized_shape(old: &[usize], resized_axes: &[(usize, ResizedAxis)]) -> Vec<usize> {
    let mut shape = old.to_vec();
    resized_axes.iter().for_each(|(axis, resized)| shape[*axis] = resized.to);
    shape
}

impl Resize {
    fn operator(self) -> Operator {
        let resize = Arc::new(self);
        let (of_shapes, is_nearest) = (resize.clone(), matches!(resize.method, Method::Nearest(_)));
        let role = if is_nearest { Role::Nearest(resize.clone()) } else { Role::Other };
        let rule = ShapeRule::new(1, move |inputs, shapes| {
            Ok(vec![resized_shape(shapes[0], &of_shapes.resized_axes(inputs, shapes[0])?)])
        });
        Operator::single(move |inputs| resize.run(inputs)).with_role(role).with_shape(rule)
    }

    /// What the inputs ask of each axis that they name.
    fn resized_axes(
        &self,
        inputs: &Inputs<'_>,
        old: &[usize],
    ) -> Result<Vec<(usize, ResizedAxis)>> {
        let call = inputs.call;
        let axes = match &self.axes {
            Some(axes) => inputs.axes(axes, old.len())?,
            None => (0..old.len()).collect(),
        };
        let len = |index: usize| inputs.optional(index).map_or(0, Value::len);
        let is_crop = self.coordinates == Coordinates::Crop && len(1) > 0;
        let (count, scales, sizes) = (axes.len(), len(self.scales), len(self.scales + 1));
        if scales + sizes != count || scales * sizes > 0 || (is_crop && len(1) != 2 * count) {
            return Err(call.bad_shape(format!(
                "roi, scales and sizes have {}, {scales} and {sizes} numbers; give either scales or sizes, \
                 with one for each of {count} axes, and for a crop two in roi",
                len(1)
            )));
        }
        let by_scales = scales > 0;
        let floats = |index| Ok(inputs.reals(index)?.into_iter().map(|x| x as f32).collect());
        let from: Vec<_> = axes.iter().map(|&axis| old[axis]).collect();
        let (scales, sizes): (Vec<f32>, Vec<usize>) = if by_scales {
            let scales: Vec<f32> = floats(self.scales)?;
            // An f32 cannot hold every length, so an axis that stays must not go through one.
            let size =
                |n: usize, scale: f32| if scale == 1.0 { n } else { (scale * n as f32) as usize };
            from.iter().zip(scales).map(|(&n, scale)| (scale, size(n, scale))).unzip()
        } else {
            self.fitted(&from, inputs.if_given(self.scales + 1, Inputs::sizes)?.unwrap_or_default())
        };
        let roi: Vec<f32> =
            if is_crop { floats(1)? } else { [0.0, 1.0].map(|x| vec![x; count]).concat() };
        if !scales.iter().chain(&roi).all(|x| x.is_finite())
            || (by_scales && scales.iter().any(|&s| s <= 0.0))
        {
            return Err(call.bad_argument(format!(
                "scales {scales:?} must be above 0, and they and roi {roi:?} must be finite"
            )));
        }
        let resized = |i: usize| ResizedAxis {
            from: from[i],
            to: sizes[i],
            scale: scales[i],
            roi: [roi[i], roi[count + i]],
            coordinates: self.coordinates,
        };
        Ok(axes.into_iter().zip((0..count).map(resized)).collect())
    }

    /// The scales and the sizes that the policy makes of the sizes asked for.
    fn fitted(&self, from: &[usize], asked: Vec<usize>) -> (Vec<f32>, Vec<usize>) {
        let scales = asked.iter().zip(from).map(|(&to, &from)| to as f32 / from.max(1) as f32);
        match self.policy.and_then(|pick| scales.clone().reduce(pick)) {
            Some(scale) => {
                from.iter().map(|&n| (scale, (scale * n as f32).round() as usize)).unzip()
            }
            None => (scales.collect(), asked),
        }
    }

    /// How often it repeats each position of the axes that change, if that is all it does to an
    /// input of the shape `old`.
    pub fn repeats(
        &self,
        inputs: &Inputs<'_>,
        old: &[usize],
    ) -> Result<Option<Vec<(usize, usize)>>> {
        let Method::Nearest(rounding) = self.method else { return Ok(None) };
        let repeats = |(axis, resized): (usize, ResizedAxis)| {
            let is_tabled = (1..=MAX_SIDE).contains(&resized.to) && resized.from > 0;
            let sources = is_tabled.then(|| resized.nearest(rounding))?;
            let times = index::pick::repeats(&sources, resized.from)?;
            (sources.len() == resized.to).then_some((axis, times))
        };
        let changed = self.resized_axes(inputs, old)?.into_iter();
        Ok(changed.filter(|(_, resized)| !resized.is_identity()).map(repeats).collect())
    }

    fn run(&self, inputs: &Inputs<'_>) -> Result<Value> {
        let (call, data, input) = (inputs.call, inputs.value(0)?, inputs.tensor(0)?);
        let mut resized_axes = self.resized_axes(inputs, data.shape())?;
        let shape = resized_shape(data.shape(), &resized_axes);
        if let Some(empty) = check_resize(call, &input, &shape)? {
            return Ok(data.like(empty));
        }
        // The last axis is the slowest to work along, so where all else is equal it goes first.
        resized_axes.retain(|(_, resized)| !resized.is_identity());
        resized_axes.sort_by_key(|&(axis, _)| std::cmp::Reverse(axis));

        // The budget and the host's limit refuse a huge result before its tables are made.
        drop(call.output(&shape, input.dtype())?);
        let words = resized_axes.iter().map(|(_, resized)| resized.table_words(self.method));
        let _charge = inputs.run.ledger.charge(call, 4 * words.sum::<usize>())?;

        let mut margins = vec![[0; 2]; shape.len()];
        for (axis, resized) in &resized_axes {
            let inside = resized.inside();
            margins[*axis] = [inside.start, resized.to - inside.end];
        }
        let inside = match self.method {
            Method::Nearest(rounding) => {
                let tables = resized_axes.iter().map(|(axis, s)| index::AxisPicks {
                    axis: *axis,
                    sources: s.nearest(rounding),
                });
                index::pick(call, &input, tables.collect())?
            }
            Method::Weighted(interpolation) => {
                let taps = |(axis, resized): &(usize, ResizedAxis)| {
                    Ok((*axis, resized.taps(call, interpolation)?))
                };
                let tables = resized_axes.iter().map(taps).collect::<Result<_>>()?;
                as_floats(inputs, &input, |floats| resample(call, floats, tables))?
            }
        };
        let outside = match data.element_type() {
            element if element.is_float() => self.outside.into(),
            element => {
                let (least, most) = element.range().into_inner();
                i64::from(self.outside as i32).clamp(least, most) as f64
            }
        };
        Ok(data.like(ops::pad(&inside, margins, PadMode::Constant(outside))?))
    }
}

/// Does `work` on floats. Bytes come back as the nearest value that they can hold.
fn as_floats(
    inputs: &Inputs<'_>,
    input: &Tensor,
    work: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    match inputs.value(0)?.element_type() {
        element if element.is_float() => work(input),
        element @ (ElementType::U8 | ElementType::I8) => {
            let (least, most) = element.range().into_inner();
            let rounded = ops::round(&work(&ops::cast(input, DType::F32)?)?)?;
            ops::cast(&ops::clamp(&rounded, least as f64, most as f64)?, DType::I32)
        }
        element => Err(inputs.bad_type(format!(
            "{element} values cannot be interpolated; cast them to floats, or use mode nearest"
        ))),
    }
}
