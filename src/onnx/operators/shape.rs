//! Operators that read or change a shape, and move no elements.

use super::prelude::*;
use crate::onnx::view::Move;

pub(super) const OPERATORS: &[Entry] = &[
    ("Identity", 1..=1, identity),
    ("Shape", 1..=1, shape),
    ("Size", 1..=1, size),
    ("Reshape", 2..=2, reshape),
    ("Flatten", 1..=1, flatten),
    ("Squeeze", 1..=2, squeeze),
    ("Unsqueeze", 1..=2, unsqueeze),
];

fn identity(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| inputs.value(0).cloned()).with_role(Role::Identity))
}

/// The `start` and the `end` of a `Shape` node.
#[derive(Clone, Copy)]
pub(in crate::onnx) struct Part([i64; 2]);

impl Part {
    fn of(self, shape: &[usize]) -> Value {
        let rank = shape.len() as i64;
        let [start, end] =
            self.0.map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
        shape_value(&shape[start..end.max(start)])
    }

    fn operator(self) -> Operator {
        Operator::single(move |inputs| Ok(self.of(inputs.value(0)?.shape())))
            .with_role(Role::Shape(self))
    }

    /// The same node, whose input is the list of all the sizes.
    pub fn of_list(self) -> Operator {
        Operator::single(move |inputs| Ok(self.of(&inputs.sizes(0)?)))
    }
}

pub(in crate::onnx) fn shape_value(shape: &[usize]) -> Value {
    let sizes = shape.iter().map(|&size| size as i64).collect();
    Value::of_integers(ElementType::I64, &[shape.len()], sizes)
}

pub(in crate::onnx) fn whole_shape() -> Operator {
    Part([0, i64::MAX]).operator()
}

fn shape(node: &mut Node) -> Result<Operator> {
    Ok(Part([node.int("start")?.unwrap_or(0), node.int("end")?.unwrap_or(i64::MAX)]).operator())
}

/// An operator that gives its first input the shape that `new` makes of the old one.
fn reshaping(
    new: impl Fn(&Inputs<'_>, &[usize]) -> Result<Vec<usize>> + Send + Sync + 'static,
) -> Result<Operator> {
    Ok(Operator::view(1, move |inputs, old| Ok(vec![Move::Reshape(new(inputs, old)?)])))
}

fn size(_: &mut Node) -> Result<Operator> {
    Ok(Operator::single(|inputs| {
        Ok(Value::of_integers(ElementType::I64, &[], vec![inputs.value(0)?.len() as i64]))
    }))
}

fn reshape(node: &mut Node) -> Result<Operator> {
    let zero_is_a_size = node.flag("allowzero", false)?;
    reshaping(move |inputs, old| {
        let (call, asked, len) = (inputs.call, inputs.integers(1)?, old.iter().product::<usize>());
        let misfit = || call.bad_shape(format!("{old:?} cannot become {asked:?}"));
        let open = asked.iter().position(|&size| size == -1);
        let size = |(axis, &size): (usize, &i64)| match size {
            _ if Some(axis) == open => Some(1),
            0 if !zero_is_a_size => old.get(axis).copied(),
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
                0 => nonzero(old) / nonzero(&shape),
                _ => len / known,
            };
        }
        if call.element_count(&shape).ok() == Some(len) { Ok(shape) } else { Err(misfit()) }
    })
}

fn flatten(node: &mut Node) -> Result<Operator> {
    let axis = node.int("axis")?.unwrap_or(1);
    reshaping(move |inputs, old| {
        let rank = old.len();
        Ok(as_matrix(old, if axis == rank as i64 { rank } else { inputs.axis(axis, rank)? }))
    })
}

/// The axes before `axis` become rows, and the others columns.
pub(super) fn as_matrix(shape: &[usize], axis: usize) -> Vec<usize> {
    vec![shape[..axis].iter().product(), shape[axis..].iter().product()]
}

fn squeeze(_: &mut Node) -> Result<Operator> {
    reshaping(move |inputs, old| {
        let axes = match inputs.if_given(1, Inputs::integers)?.filter(|axes| !axes.is_empty()) {
            Some(axes) => inputs.axes(&axes, old.len())?,
            None => (0..old.len()).filter(|&axis| old[axis] == 1).collect(),
        };
        if let Some(axis) = axes.iter().find(|&&axis| old[axis] != 1) {
            return Err(inputs.call.bad_shape(format!("axis {axis} of {old:?} is not of size 1")));
        }
        let kept = (0..old.len()).filter(|axis| !axes.contains(axis));
        Ok(kept.map(|axis| old[axis]).collect())
    })
}

fn unsqueeze(_: &mut Node) -> Result<Operator> {
    reshaping(move |inputs, old| {
        let call = inputs.call;
        let axes = inputs
            .if_given(1, Inputs::integers)?
            .ok_or_else(|| call.bad_argument("it needs axes"))?;
        let mut shape = vec![1; old.len() + axes.len()];
        call.element_count(&shape)?;
        let axes = inputs.axes(&axes, shape.len())?;
        let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
        kept.zip(old).for_each(|(axis, &size)| shape[axis] = size);
        Ok(shape)
    })
}
