//! Branches and loops.

use super::layout::concatenated;
use super::prelude::*;
use crate::onnx::element::Numbers;
use crate::onnx::graph::{Graph, MAX_ROUNDS};
use crate::onnx::{Dim, Port};

pub(super) const OPERATORS: &[Entry] = &[("If", 1..=1, branch), ("Loop", 0..=ANY, repeat)];

fn branch(node: &mut Node) -> Result<Operator> {
    let mut read = |name| match node.graph(name)? {
        (graph, def) if def.inputs.is_empty() && def.outputs.len() == node.outputs() => Ok(graph),
        _ => Err(node.invalid(format!("{name} must have no inputs, and the node's outputs"))),
    };
    let (then, otherwise) = (read("then_branch")?, read("else_branch")?);
    let operator = Operator::multiple(ANY, move |inputs| {
        inputs.run_graph(if inputs.integer(0)? != 0 { &then } else { &otherwise }, Vec::new())
    });
    Ok(operator.with_role(Role::Control))
}

/// The body takes the round's number, the condition and the carried values. It gives the
/// condition, the carried values, and values that are stacked over the rounds.
struct Loop {
    body: Graph,
    carried: usize,
    /// How the body declares each stacked value, which is all that is known if it never runs.
    stacked: Vec<Option<Port>>,
}

fn repeat(node: &mut Node) -> Result<Operator> {
    let ((body, def), carried) = (node.graph("body")?, node.inputs().saturating_sub(2));
    if def.inputs.len() != carried + 2 || def.outputs.len() <= carried {
        return Err(node.invalid(format!(
            "it carries {carried} values, but its body has {} inputs and {} outputs",
            def.inputs.len(),
            def.outputs.len()
        )));
    }
    let stacked = def.outputs[1 + carried..].iter().map(|output| output.port().ok()).collect();
    let repeated = Loop { body, carried, stacked };
    let operator = Operator::multiple(def.outputs.len() - 1, move |inputs| repeated.run(inputs));
    Ok(operator.with_role(Role::Control))
}

impl Loop {
    fn run(&self, inputs: &Inputs<'_>) -> Result<Vec<Value>> {
        let call = inputs.call;
        let rounds = inputs.if_given(0, Inputs::integer)?.unwrap_or(i64::MAX);
        let mut go_on = inputs.if_given(1, Inputs::integer)? != Some(0);
        let carried = (2..2 + self.carried).map(|index| inputs.value(index).cloned());
        let mut carried = carried.collect::<Result<Vec<_>>>()?;
        let mut stacks = vec![Vec::new(); self.stacked.len()];

        let mut round = 0;
        while go_on && round < rounds {
            if inputs.run.rounds.replace(inputs.run.rounds.get() + 1) >= MAX_ROUNDS {
                return Err(call.too_large(format!(
                    "the loops of this run are past the limit of {MAX_ROUNDS} rounds"
                )));
            }
            let counters = [(ElementType::I64, round), (ElementType::Bool, 1)]
                .map(|(element, value)| Value::of_integers(element, &[], vec![value]));
            let arguments = counters.into_iter().chain(carried).collect();
            let mut results = inputs.run_graph(&self.body, arguments)?;
            for (stack, value) in stacks.iter_mut().zip(results.drain(1 + self.carried..)) {
                stack.push(value.reshaped(call, &[&[1], value.shape()].concat())?);
            }
            carried = results.split_off(1);
            go_on = match &*results[0].numbers(call.op)? {
                Numbers::Integers(condition) if condition.len() == 1 => condition[0] != 0,
                _ => return Err(inputs.bad_type("the body's condition is not one bool".into())),
            };
            round += 1;
        }
        for (stack, declared) in stacks.iter().zip(&self.stacked) {
            carried.push(match stack.is_empty() {
                true => empty_stack(call, declared.as_ref())?,
                false => concatenated(inputs, &stack.iter().collect::<Vec<_>>(), 0)?,
            });
        }
        Ok(carried)
    }
}

/// As in onnxruntime, a size that is not declared is 0.
fn empty_stack(call: Call<'_>, declared: Option<&Port>) -> Result<Value> {
    let port = declared.ok_or_else(|| {
        call.bad_argument("it made no round, and its body does not declare a scan output's type")
    })?;
    let size = |dim: &Dim| if let Dim::Fixed(size) = *dim { size } else { 0 };
    let sizes = port.shape().unwrap_or_default().iter().map(size);
    let shape: Vec<_> = [0].into_iter().chain(sizes).collect();
    Value::joined(call, port.element_type(), &[])?.reshaped(call, &shape)
}
