//! Operators that move elements in regular patterns.

use std::ops::Range;

use super::prelude::*;
use crate::onnx::host::stay_on_host;
use crate::onnx::view::Move;
use crate::ops::broadcast_shape;
use crate::ops::index::AxisSlice;

pub(super) const OPERATORS: &[Entry] = &[
    ("Slice", 3..=5, slice),
    ("Split", 1..=2, split),
    ("Concat", 1..=ANY, concat),
    ("Transpose", 1..=1, transpose),
    ("Expand", 2..=2, expand),
];

/// The positions `range` of `axis`.
pub(super) fn narrowed(
    call: Call<'_>,
    data: &Value,
    axis: usize,
    range: Range<usize>,
) -> Result<Value> {
    Move::narrow(data.shape(), axis, range).apply(call, data)
}

fn slice(_: &mut Node) -> Result<Operator> {
    Ok(Operator::view(1, |inputs, shape| {
        let call = inputs.call;
        let (starts, ends) = (inputs.integers(1)?, inputs.integers(2)?);
        let count = starts.len();
        let axes = inputs.if_given(3, Inputs::integers)?.unwrap_or((0..count as i64).collect());
        let steps = inputs.if_given(4, Inputs::integers)?.unwrap_or(vec![1; count]);
        if [&ends, &axes, &steps].iter().any(|list| list.len() != count) || steps.contains(&0) {
            return Err(call.bad_argument(format!(
                "starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} must be \
                 equally long, with no step of 0"
            )));
        }
        let mut parts = AxisSlice::all(shape);
        for (index, axis) in inputs.axes(&axes, shape.len())?.into_iter().enumerate() {
            parts[axis] = clamped(parts[axis].len, [starts[index], ends[index]], steps[index]);
        }
        Ok(vec![Move::Slice(parts)])
    }))
}

fn clamped(size: usize, ends: [i64; 2], step: i64) -> AxisSlice {
    let (size, nothing) = (size as i64, AxisSlice { start: 0, step: 1, len: 0 });
    if size == 0 {
        return nothing;
    }
    let [start, end] = ends.map(|at| if at < 0 { at + size } else { at });
    let step = step.clamp(-size, size);
    let (start, end) = match step > 0 {
        true => (start.clamp(0, size), end.clamp(0, size)),
        // As in onnxruntime, these two stand for the end in whichever direction.
        false if [i32::MAX.into(), i64::MAX].contains(&end) => (start.clamp(0, size - 1), -1),
        false => (start.clamp(0, size - 1), end.clamp(-1, size - 1)),
    };
    match (end - start + step - step.signum()) / step {
        len @ 1.. => AxisSlice { start: start as usize, step, len: len as usize },
        _ => nothing,
    }
}

fn split(node: &mut Node) -> Result<Operator> {
    let (axis, count) = (node.int("axis")?.unwrap_or(0), node.outputs().max(1));
    let may_be_uneven = match node.count("num_outputs")? {
        Some(stated) if stated != count => {
            return Err(invalid(format!("num_outputs is {stated}, but it names {count}")));
        }
        stated => stated.is_some(),
    };
    Ok(Operator::view(count, move |inputs, shape| {
        let (call, axis) = (inputs.call, inputs.axis(axis, shape.len())?);
        let whole = shape[axis];
        let sizes = inputs
            .if_given(1, Inputs::integers)?
            .filter(|sizes| !sizes.is_empty())
            .unwrap_or_else(|| {
                let each = whole.div_ceil(count) as i64;
                let last =
                    if may_be_uneven { whole as i64 - each * (count as i64 - 1) } else { each };
                std::iter::repeat_n(each, count - 1).chain([last]).collect()
            });
        let total =
            sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size.try_into().ok()?));
        if sizes.len() != count || total != Some(whole) {
            return Err(call.bad_shape(format!(
                "axis {axis} of {shape:?} does not split into {count} parts of {sizes:?}"
            )));
        }
        let mut end = 0;
        let part = |&size: &i64| {
            end += size as usize;
            Move::narrow(shape, axis, end - size as usize..end)
        };
        Ok(sizes.iter().map(part).collect())
    }))
}

fn concat(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.ok_or_else(|| node.missing("axis"))?;
    Ok(Operator::single(move |inputs| {
        concatenated(inputs, &inputs.all()?, inputs.axis(axis, inputs.value(0)?.rank())?)
    })
    .with_role(Role::Concat { axis }))
}

/// The shape of parts of these `shapes` end to end along `axis`, which is one of the first's.
pub(in crate::onnx) fn joined_shape(
    call: Call<'_>,
    shapes: &[impl AsRef<[usize]>],
    axis: usize,
) -> Result<Vec<usize>> {
    let (first, shapes) = (shapes[0].as_ref(), shapes.iter().map(AsRef::as_ref));
    let agrees = |shape: &[usize]| {
        shape.len() == first.len()
            && (0..first.len()).all(|at| at == axis || shape[at] == first[at])
    };
    if let Some(other) = shapes.clone().find(|shape| !agrees(shape)) {
        return Err(
            call.bad_shape(format!("{first:?} and {other:?} may differ only in axis {axis}"))
        );
    }
    let mut joined = first.to_vec();
    joined[axis] = shapes.fold(0, |sum, shape| shape[axis].saturating_add(sum));
    Ok(joined)
}

/// `axis` is one of the first part's.
pub(super) fn concatenated(inputs: &Inputs<'_>, parts: &[&Value], axis: usize) -> Result<Value> {
    let (call, element) = (inputs.call, inputs.same_type(parts)?);
    let shape =
        joined_shape(call, &parts.iter().map(|part| part.shape()).collect::<Vec<_>>(), axis)?;
    if !stay_on_host(parts, &shape) {
        let tensors = parts.iter().map(|part| part.tensor(call)).collect::<Result<Vec<_>>>()?;
        return Ok(Value::on_device(element, ops::concat(tensors, axis)?));
    }
    let rows: usize = shape[..axis].iter().product();
    let mut positions = Vec::new();
    for row in 0..rows {
        let mut start = 0;
        for part in parts {
            let each = part.len() / rows;
            positions.extend(start + row * each..start + (row + 1) * each);
            start += part.len();
        }
    }
    Value::joined(call, element, parts)?.pick(call, &shape, positions)
}

fn transpose(node: &mut Node) -> Result<Operator> {
    let order = node.ints("perm")?;
    Ok(Operator::view(1, move |inputs, old| {
        let (call, rank) = (inputs.call, old.len());
        let order = match &order {
            Some(order) if order.len() == rank => inputs.axes(order, rank)?,
            Some(order) => {
                return Err(call.bad_shape(format!("perm {order:?} does not fit {old:?}")));
            }
            None => (0..rank).rev().collect(),
        };
        Ok(vec![Move::Permute(order)])
    }))
}

fn expand(_: &mut Node) -> Result<Operator> {
    Ok(Operator::view(1, |inputs, old| {
        let (call, asked) = (inputs.call, inputs.sizes(1)?);
        call.element_count(&asked)?;
        let shape = broadcast_shape(call, &[("input", old), ("shape", &asked)])?;
        call.element_count(&shape)?;
        Ok(vec![Move::Expand(shape)])
    }))
}
