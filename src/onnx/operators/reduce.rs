//! Operators that reduce axes to one element.

use super::arithmetic::{ADD, BinaryFunction, DIV, MAX, MIN, MUL};
use super::generate::filled;
use super::prelude::*;
use super::unary;
use crate::onnx::element::Numbers::{Floats, Integers};
use crate::onnx::host::{offsets, stay_on_host, strides};
use crate::ops::Unary;
use crate::ops::reduce::{Extreme, Reduce};

pub(super) const OPERATORS: &[Entry] = &[
    ("ReduceSum", 1..=2, |node| plain(node, Reduce::Sum)),
    ("ReduceMean", 1..=2, |node| plain(node, Reduce::Mean)),
    ("ReduceProd", 1..=2, |node| plain(node, Reduce::Prod)),
    ("ReduceMax", 1..=2, |node| plain(node, Reduce::Max)),
    ("ReduceMin", 1..=2, |node| plain(node, Reduce::Min)),
    ("ReduceSumSquare", 1..=2, |node| with_axes(node, sum_of_squares)),
    ("ReduceL1", 1..=2, |node| with_axes(node, sum_of_magnitudes)),
    ("ReduceL2", 1..=2, |node| with_axes(node, length)),
    ("ReduceLogSum", 1..=2, |node| {
        with_axes(node, |call, data, axes| {
            unary::apply(call, Unary::Log, &reduce(call, Reduce::Sum, data, axes)?)
        })
    }),
    ("ReduceLogSumExp", 1..=2, |node| {
        with_axes(
            node,
            |call, data, axes| Ok(data.like(ops::logsumexp(&data.tensor(call)?, axes)?)),
        )
    }),
    ("ArgMax", 1..=1, |node| position(node, Extreme::Max)),
    ("ArgMin", 1..=1, |node| position(node, Extreme::Min)),
];

fn plain(node: &mut Node, how: Reduce) -> Result<Operator> {
    with_axes(node, move |call, data, axes| reduce(call, how, data, axes))
}

fn with_axes(
    node: &mut Node,
    function: impl Fn(Call<'_>, &Value, &[usize]) -> Result<Value> + Send + Sync + 'static,
) -> Result<Operator> {
    let reduced = Reduced {
        keeps_axes: node.flag("keepdims", true)?,
        noop_with_empty_axes: node.flag("noop_with_empty_axes", false)?,
    };
    let of_shapes = reduced.clone();
    let rule = ShapeRule::new(1, move |inputs, shapes| {
        let axes = of_shapes.axes(inputs, shapes[0].len())?;
        Ok(vec![reduced_shape(shapes[0], &axes, of_shapes.keeps_axes)])
    });
    let role = Role::Reduce(reduced.clone());
    let operator = Operator::single(move |inputs| {
        let data = inputs.value(0)?;
        let axes = reduced.axes(inputs, data.rank())?;
        let shape = reduced_shape(data.shape(), &axes, reduced.keeps_axes);
        function(inputs.call, data, &axes)?.reshaped(inputs.call, &shape)
    });
    Ok(operator.with_role(role).with_shape(rule))
}

/// Which axes a node reduces.
#[derive(Clone)]
pub(in crate::onnx) struct Reduced {
    pub keeps_axes: bool,
    noop_with_empty_axes: bool,
}

impl Reduced {
    pub fn axes(&self, inputs: &Inputs<'_>, rank: usize) -> Result<Vec<usize>> {
        let mut axes =
            inputs.axes(&inputs.if_given(1, Inputs::integers)?.unwrap_or_default(), rank)?;
        if axes.is_empty() && !self.noop_with_empty_axes {
            axes.extend(0..rank);
        }
        Ok(axes)
    }
}

fn reduced_shape(shape: &[usize], axes: &[usize], keeps_axes: bool) -> Vec<usize> {
    let size =
        |(axis, &size)| if axes.contains(&axis) { keeps_axes.then_some(1) } else { Some(size) };
    shape.iter().enumerate().filter_map(size).collect()
}

/// The reduced axes stay, with size 1.
pub(super) fn reduce(call: Call<'_>, how: Reduce, data: &Value, axes: &[usize]) -> Result<Value> {
    let (element, shape) = (data.element_type(), reduced_shape(data.shape(), axes, true));
    let (least, most) = element.range().into_inner();
    let folding: Option<(BinaryFunction, f32, i64)> = match how {
        Reduce::Sum if !element.is_float() => Some((ADD, 0.0, 0)),
        Reduce::Prod if !element.is_float() => Some((MUL, 1.0, 1)),
        Reduce::Mean if !element.is_float() && stay_on_host(&[data], &shape) => {
            let count = axes.iter().map(|&axis| data.shape()[axis]).product::<usize>();
            let sums = reduce(call, Reduce::Sum, &data.retyped(ElementType::I64), axes)?;
            return Ok(DIV.with_number(call, &sums, count as f32)?.retyped(element));
        }
        Reduce::Max => Some((MAX, f32::NEG_INFINITY, least)),
        Reduce::Min => Some((MIN, f32::INFINITY, most)),
        _ => None,
    };
    match folding {
        // The device would give the extremes of i32, and not of the element type.
        Some((_, _, start)) if data.is_empty() && !element.is_float() => {
            return filled(call, &shape, &Value::of_integers(element, &[], vec![start]));
        }
        Some((function, float_start, integer_start)) if stay_on_host(&[data], &shape) => {
            let strides = strides(data.shape());
            let (sizes, steps): (Vec<_>, Vec<_>) =
                axes.iter().map(|&axis| (data.shape()[axis], strides[axis])).unzip();
            let lines = offsets(&shape, 0, &strides).into_iter();
            let lines = lines.map(|first| offsets(&sizes, first, &steps).into_iter());
            match (data.host(), function.floats, function.integers) {
                (Some(Floats(all)), Some(step), _) => {
                    let results = lines.map(|line| line.map(|at| all[at]).fold(float_start, step));
                    return Ok(Value::of_floats(element, &shape, results.collect()));
                }
                (Some(Integers(all)), _, Some(step)) => {
                    let results =
                        lines.map(|line| line.map(|at| all[at]).try_fold(integer_start, step));
                    return Value::checked(call, element, &shape, results);
                }
                _ => {}
            }
        }
        _ => {}
    }
    Value::range_checked(
        call,
        element,
        how.apply(call.op, &data.tensor(call)?, axes)?.reshape(shape)?,
    )
}

fn sum_of_squares(call: Call<'_>, data: &Value, axes: &[usize]) -> Result<Value> {
    reduce(call, Reduce::Sum, &MUL.apply(call, data, data)?, axes)
}

pub(super) fn sum_of_magnitudes(call: Call<'_>, data: &Value, axes: &[usize]) -> Result<Value> {
    reduce(call, Reduce::Sum, &unary::ABS.apply(call, data)?, axes)
}

fn length(call: Call<'_>, data: &Value, axes: &[usize]) -> Result<Value> {
    unary::apply(call, Unary::Sqrt, &sum_of_squares(call, data, axes)?)
}

fn position(node: &mut Node, extreme: Extreme) -> Result<Operator> {
    let (axis, keeps_axis) = (node.int("axis")?.unwrap_or(0), node.flag("keepdims", true)?);
    let last = node.flag("select_last_index", false)?;
    Ok(Operator::single(move |inputs| {
        let data = inputs.tensor(0)?;
        let axis = inputs.axis(axis, data.shape().len())?;
        let positions = extreme.position(inputs.call.op, &data, axis, last)?;
        let shape = reduced_shape(data.shape(), &[axis], keeps_axis);
        Ok(Value::on_device(ElementType::I64, positions.reshape(shape)?))
    }))
}
