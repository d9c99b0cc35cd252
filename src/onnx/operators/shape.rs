//! Operators that read or change a shape, and move no elements.

use super::prelude::*;

pub(super) const OPERATORS: &[Entry] = &[
    ("Identity", 1..=1, identity),
    ("Shape", 1..=1, shape),
    ("Size", 1..=1, size),
    ("Reshape", 2..=2, reshape),
    ("Flatten", 1..=1, flatten),
    ("Squeeze", 1..=2, squeeze),
    ("Unsqueeze", 1..=2, unsqueeze),
];

/// A list that older opsets give as an attribute, and newer ones as input 1.
pub(super) struct MovedList(Option<Vec<i64>>);

impl MovedList {
    /// `since` is the first opset in which it is an input.
    pub fn read(node: &mut Node, name: &str, since: i64) -> Result<Self> {
        match node.opset < since {
            true if node.inputs() > 1 => Err(node.invalid(format!(
                "before opset {since}, {name} must be an attribute and not an input"
            ))),
            true => node.ints(name).map(Self),
            false => Ok(Self(None)),
        }
    }

    pub fn get(&self, inputs: &Inputs<'_>) -> Result<Option<Vec<i64>>> {
        Ok(inputs.if_given(1, Inputs::integers)?.or_else(|| self.0.clone()))
    }
}

fn identity(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| inputs.value(0).cloned()).with_role(Role::Identity))
}

fn shape(node: &mut Node) -> Result<Operator> {
    let ends = [node.int("start")?.unwrap_or(0), node.int("end")?.unwrap_or(i64::MAX)];
    Ok(Operator::single(move |inputs| {
        let shape = inputs.value(0)?.shape();
        let rank = shape.len() as i64;
        let [start, end] =
            ends.map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
        let sizes: Vec<_> = shape[start..end.max(start)].iter().map(|&size| size as i64).collect();
        Ok(Value::of_integers(ElementType::I64, &[sizes.len()], sizes))
    }))
}

fn size(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| {
        Ok(Value::of_integers(ElementType::I64, &[], vec![inputs.value(0)?.len() as i64]))
    }))
}

fn reshape(node: &mut Node) -> Result<Operator> {
    let zero_is_a_size = node.flag("allowzero", false)?;
    Ok(Operator::single(move |inputs| {
        let (call, data, asked) = (inputs.call, inputs.value(0)?, inputs.integers(1)?);
        let misfit = || call.bad_shape(format!("{:?} cannot become {asked:?}", data.shape()));
        let open = asked.iter().position(|&size| size == -1);
        let size = |(axis, &size): (usize, &i64)| match size {
            _ if Some(axis) == open => Some(1),
            0 if !zero_is_a_size => data.shape().get(axis).copied(),
            _ => size.try_into().ok(),
        };
        let shape = asked.iter().enumerate().map(size).collect::<Option<Vec<_>>>();
        let mut shape = shape.ok_or_else(misfit)?;
        let known = call.element_count(&shape)?;
        if let Some(open) = open {
            // Where the other sizes hold a zero, onnxruntime leaves out the zeros on both sides.
            let nonzero =
                |shape: &[usize]| shape.iter().filter(|&&size| size > 0).product::<usize>();
            shape[open] = match known {
                0 if zero_is_a_size => return Err(misfit()),
                0 => nonzero(data.shape()) / nonzero(&shape),
                _ => data.len() / known,
            };
        }
        data.reshaped(call, &shape).map_err(|_| misfit())
    }))
}

fn flatten(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(1);
    Ok(Operator::single(move |inputs| {
        let data = inputs.value(0)?;
        let rank = data.rank();
        let axis = if axis == rank as i64 { rank } else { inputs.axis(axis, rank)? };
        as_matrix(inputs.call, data, axis)
    }))
}

/// The axes before `axis` become rows, and the others columns.
pub(super) fn as_matrix(call: Call<'_>, data: &Value, axis: usize) -> Result<Value> {
    let (rows, columns) = data.shape().split_at(axis);
    data.reshaped(call, &[rows.iter().product(), columns.iter().product()])
}

fn squeeze(node: &mut Node) -> Result<Operator> {
    let axes = MovedList::read(node, "axes", 13)?;
    Ok(Operator::single(move |inputs| {
        let data = inputs.value(0)?;
        let old = data.shape();
        let axes = match axes.get(inputs)?.filter(|axes| !axes.is_empty()) {
            Some(axes) => inputs.axes(&axes, old.len())?,
            None => (0..old.len()).filter(|&axis| old[axis] == 1).collect(),
        };
        if let Some(axis) = axes.iter().find(|&&axis| old[axis] != 1) {
            return Err(inputs.call.bad_shape(format!("axis {axis} of {old:?} is not of size 1")));
        }
        let kept = (0..old.len()).filter(|axis| !axes.contains(axis));
        data.reshaped(inputs.call, &kept.map(|axis| old[axis]).collect::<Vec<_>>())
    }))
}

fn unsqueeze(node: &mut Node) -> Result<Operator> {
    let axes = MovedList::read(node, "axes", 13)?;
    Ok(Operator::single(move |inputs| {
        let (call, data) = (inputs.call, inputs.value(0)?);
        let axes = axes.get(inputs)?.ok_or_else(|| call.bad_argument("it needs axes"))?;
        let mut shape = vec![1; data.rank() + axes.len()];
        call.element_count(&shape)?;
        let axes = inputs.axes(&axes, shape.len())?;
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        kept.zip(data.shape()).for_each(|(axis, &size)| shape[axis] = size);
        data.reshaped(call, &shape)
    }))
}
