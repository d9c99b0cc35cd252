//! Branches and loops.

use super::layout::concatenated;
use super::prelude::*;
use crate::onnx::graph::Graph;
use crate::onnx::ledger::VALUE_BYTES;
use crate::onnx::{Dim, Port, wide};

pub(super) const OPERATORS: &[Entry] = &[("If", 1..=1, branch), ("Loop", 0..=ANY, repeat)];

fn branch(node: &mut Node) -> Result<Operator> {
    let mut read = |name| match node.graph(name)? {
        (graph, def) if def.inputs.is_empty() && def.outputs.len() == node.outputs() => Ok(graph),
        _ => Err(invalid(format!("{name} must have no inputs, and the node's outputs"))),
    };
    let (then, otherwise) = (read("then_branch")?, read("else_branch")?);
    let operator = Operator::multiple(ANY, move |inputs| {
        inputs.run_graph(if inputs.integer(0)? != 0 { &then } else { &otherwise }, Vec::new())
    });
    Ok(operator.with_role(Role::Control))
}

/// Once a scan output has this many elements, its later rounds go to the device, to save host memory.
const STACKED_ON_HOST: usize = 1 << 17;

/// The body takes the round's number, the condition and the carried values. It gives the
/// condition, the carried values, and the scan outputs, which are stacked over the rounds.
struct Loop {
    body: Graph,
    carried: usize,
    /// How the body declares each stacked value, which is all that is known if it never runs.
    stacked: Vec<Option<Port>>,
}

fn repeat(node: &mut Node) -> Result<Operator> {
    let ((body, def), carried) = (node.graph("body")?, node.inputs().saturating_sub(2));
    if def.inputs.len() != carried + 2 || def.outputs.len() <= carried {
        return Err(invalid(format!(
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

        let (mut round, mut charges) = (0, Vec::new());
        while go_on && round < rounds {
            inputs.run.count_rounds(call, 1)?;
            charges.push(inputs.run.ledger.charge(call, VALUE_BYTES * stacks.len())?);
            let counters = [(ElementType::I64, round), (ElementType::Bool, 1)]
                .map(|(element, value)| Value::of_integers(element, &[], vec![value]));
            let arguments = counters.into_iter().chain(carried).collect();
            let mut results = inputs.run_graph(&self.body, arguments)?;
            for (stack, value) in stacks.iter_mut().zip(results.drain(1 + self.carried..)) {
                let value = value.reshaped(call, &[&[1], value.shape()].concat())?;
                let stays = value.is_wide() || stack.len() * value.len() < STACKED_ON_HOST;
                stack.push(if stays { value } else { value.like(value.tensor(call)?) });
            }
            carried = results.split_off(1);
            if results[0].len() != 1 || results[0].element_type().is_float() {
                return Err(inputs.bad_type("the body's condition is not one bool".into()));
            }
            go_on = inputs.integers_of(&results[0])? != [0];
            round += 1;
        }
        for (stack, declared) in stacks.iter().zip(&self.stacked) {
            carried.push(match stack.is_empty() {
                true => empty_stack(call, declared.as_ref())?,
                false => stacked(inputs, &stack.iter().collect::<Vec<_>>())?,
            });
        }
        Ok(carried)
    }
}

fn stacked(inputs: &Inputs<'_>, rounds: &[&Value]) -> Result<Value> {
    match rounds.iter().any(|value| value.is_wide()) {
        true => wide::with_host_copies(inputs, rounds, |all| {
            concatenated(inputs, &Vec::from_iter(&all), 0)
        }),
        false => concatenated(inputs, rounds, 0),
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
