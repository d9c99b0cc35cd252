//! `RNN`, `GRU` and `LSTM`: one product for all the inputs, and then a few launches for each step.

mod cell;
mod formula;

use cell::{Activation, Cell, Kind};

use super::prelude::*;
use crate::onnx::range_check::range_checked;
use crate::ops::{Comparison, Strided};

pub(super) const OPERATORS: &[Entry] = &[
    ("RNN", 3..=6, |node| layer(node, Kind::Simple)),
    ("GRU", 3..=6, |node| {
        let linear_before_reset = node.int("linear_before_reset")?.is_some_and(|flag| flag != 0);
        layer(node, Kind::Gru { linear_before_reset })
    }),
    ("LSTM", 3..=8, |node| {
        let couples_gates = node.flag("input_forget", false)?;
        layer(node, Kind::Lstm { couples_gates })
    }),
];

const BIAS: usize = 3;
const LENGTHS: usize = 4;
const FIRST_STATE: usize = 5;
const PEEPHOLES: usize = 7;

struct Layer {
    kind: Kind,
    /// For each direction, whether it runs backwards.
    directions: &'static [bool],
    activations: Vec<Vec<Activation>>,
    hidden: Option<usize>,
    clip: Option<f32>,
    is_batch_first: bool,
}

fn layer(node: &mut Node, kind: Kind) -> Result<Operator> {
    let choices: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = node.choice("direction", &choices)?;
    let layer = Layer {
        kind,
        directions,
        activations: Activation::read(node, kind, directions.len())?,
        hidden: node.count("hidden_size")?,
        clip: node.float("clip")?,
        is_batch_first: node.flag("layout", false)?,
    };
    Ok(Operator::multiple(1 + layer.states(), move |inputs| layer.run(inputs)))
}

impl Layer {
    fn states(&self) -> usize {
        if let Kind::Lstm { .. } = self.kind { 2 } else { 1 }
    }

    /// Between the node's layout and the one with the batch second.
    fn swapped(&self, tensor: Tensor) -> Result<Tensor> {
        if self.is_batch_first { ops::permute(&tensor, [1, 0, 2]) } else { Ok(tensor) }
    }

    fn run(&self, inputs: &Inputs<'_>) -> Result<Vec<Value>> {
        let (call, data) = (inputs.call, inputs.value(0)?);
        call.sizes("X", data.shape(), ["steps", "batch", "inputs"])?;
        let sequence = self.swapped(inputs.floats(0)?)?;
        inputs.run.count_rounds(call, sequence.shape()[0])?;
        let mut results = vec![Vec::new(); 1 + self.states()];
        for direction in 0..self.directions.len() {
            let own = self.run_direction(inputs, &sequence, direction)?;
            results.iter_mut().zip(own).for_each(|(all, own)| all.push(own));
        }
        let all_steps = ops::stack(results.remove(0), 1)?;
        let all_steps =
            if self.is_batch_first { ops::permute(&all_steps, [2, 0, 1, 3])? } else { all_steps };
        let states = results.into_iter().map(|own| self.swapped(ops::stack(own, 0)?));
        [Ok(all_steps)].into_iter().chain(states).map(|tensor| Ok(data.like(tensor?))).collect()
    }

    /// The hidden state at each step, and then the last states.
    fn run_direction(
        &self,
        inputs: &Inputs<'_>,
        sequence: &Tensor,
        direction: usize,
    ) -> Result<Vec<Tensor>> {
        let (call, count) = (inputs.call, self.directions.len());
        let [steps, batch, width] = call.dims("X", sequence, ["steps", "batch", "inputs"])?;
        let [.., hidden] =
            call.sizes("R", inputs.value(2)?.shape(), ["directions", "gates × hidden", "hidden"])?;
        let hidden = self.hidden.unwrap_or(hidden);
        let rows = self.kind.gates() * hidden;
        // This direction's part of an input, as a matrix.
        let own = |name: &str, whole: Tensor, shape: &[usize]| {
            call.expect_shape(name, &whole, &[&[count], shape].concat(), "X and the hidden size")?;
            let matrix = if let [len] = *shape { &[1, len] } else { shape };
            Strided::from(&whole).slice(call, 0, direction..direction + 1)?.reshape(call, matrix)
        };
        let optional = |name, index, shape: &[usize]| {
            inputs.if_given(index, |inputs, at| own(name, inputs.floats(at)?, shape))
        };
        let half = |both: &Strided, at: usize| both.slice(call, 1, at * rows..(at + 1) * rows);
        let (mut input_bias, mut bias) = (None, None);
        if let Some(both) = optional("B", BIAS, &[2 * rows])? {
            let mut later = half(&both, 1)?.to_tensor(call)?;
            if let Kind::Gru { linear_before_reset: true } = self.kind {
                bias = Some(Strided::from(&later));
                later = ops::pad(
                    &ops::slice(&later, 1, ..2 * hidden)?,
                    [[0, hidden]],
                    ops::PadMode::Constant(0.0),
                )?;
            }
            input_bias = Some(Strided::from(&half(&both, 0)?.to_tensor(call)?.add(&later)?));
        }
        let given = ops::product(
            call,
            &(&sequence.reshape([steps * batch, width])?).into(),
            &own("W", inputs.floats(1)?, &[rows, width])?.transposed(),
            ops::Epilogue { bias: input_bias.as_ref(), ..Default::default() },
        )?;
        let cell = Cell {
            call,
            kind: self.kind,
            activations: &self.activations[direction],
            clip: self.clip,
            shape: [batch, hidden],
            weight: own("R", inputs.floats(2)?, &[rows, hidden])?.transposed(),
            bias,
            peepholes: optional("P", PEEPHOLES, &[3 * hidden])?
                .map(|own| own.to_tensor(call))
                .transpose()?,
        };
        let first_state = |index: usize| match inputs
            .if_given(FIRST_STATE + index, Inputs::floats)?
        {
            Some(all) => own("an initial state", self.swapped(all)?, &cell.shape)?.to_tensor(call),
            None => Tensor::zeros(call.gpu, cell.shape),
        };
        let mut states = (0..self.states()).map(first_state).collect::<Result<Vec<_>>>()?;
        let lengths = inputs.if_given(LENGTHS, |inputs, at| {
            range_checked(
                call,
                &inputs.tensor(at)?.reshape([batch, 1])?,
                0..=steps as i32,
                "the steps of X",
            )
        })?;

        let (mut outputs, is_backwards) = (Vec::new(), self.directions[direction]);
        for step in (0..steps).map(|step| if is_backwards { steps - 1 - step } else { step }) {
            let mut next = cell.step(&given, step * batch, &states)?;
            let mut output = next[0].clone();
            if let Some(lengths) = &lengths {
                let is_within = ops::compare(lengths, Comparison::Greater, step as i32)?;
                output = ops::select(&is_within, &output, 0.0)?;
                for (next, old) in next.iter_mut().zip(&states) {
                    *next = ops::select(&is_within, &*next, old)?;
                }
            }
            outputs.push(output);
            states = next;
        }
        if let Some(lengths) = &lengths {
            // As in onnxruntime, an empty sequence ends in zeros.
            let has_steps = ops::compare(lengths, Comparison::Greater, 0)?;
            for state in &mut states {
                *state = ops::select(&has_steps, &*state, 0.0)?;
            }
        }
        if is_backwards {
            outputs.reverse();
        }
        let all_steps = if steps == 0 {
            Tensor::zeros(call.gpu, [0, batch, hidden])?
        } else {
            ops::stack(outputs, 0)?
        };
        Ok([vec![all_steps], states].concat())
    }
}
