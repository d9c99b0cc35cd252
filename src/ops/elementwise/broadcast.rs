//! Running a function over inputs of different shapes.

use std::array::from_fn;

use super::Input;
use super::function::Function;
use super::lines::{DIMENSIONS, INPUTS, Lines};
use crate::gpu::{Call, Kernel, Span};
use crate::{DType, Result, Tensor};

/// The size of `shape` in dimension `axis` of a result of `rank` dimensions.
pub(in crate::ops) fn aligned_size(shape: &[usize], axis: usize, rank: usize) -> usize {
    (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis])
}

/// The shape to which the named `shapes` all broadcast, by NumPy's rule.
pub(crate) fn broadcast_shape(call: Call<'_>, shapes: &[(&str, &[usize])]) -> Result<Vec<usize>> {
    let rank = shapes.iter().map(|(_, shape)| shape.len()).max().unwrap_or(0);
    let size_along = |axis| {
        let sizes =
            shapes.iter().map(|(name, shape)| (name, shape, aligned_size(shape, axis, rank)));
        let mut sizes = sizes.filter(|&(.., size)| size != 1);
        let Some((name, shape, size)) = sizes.next() else { return Ok(1) };
        match sizes.find(|&(.., other)| other != size) {
            None => Ok(size),
            Some((other_name, other_shape, other)) => Err(call.bad_shape(format!(
                "{name} {shape:?} and {other_name} {other_shape:?} do not broadcast, since {size} \
                 meets {other}; counted from the last, sizes must be equal or 1"
            ))),
        }
    };
    (0..rank).map(size_along).collect()
}

/// Neighbouring dimensions of the result, along which the same inputs move.
#[derive(Clone, Copy)]
struct Merged {
    size: usize,
    moves: [bool; INPUTS.len()],
}

/// The kernel's dimensions. `None` if there would be too many.
fn merge(shape: &[usize], inputs: &[Input]) -> Option<[Merged; DIMENSIONS]> {
    let mut merged = [Merged { size: 1, moves: [false; INPUTS.len()] }; DIMENSIONS];
    if shape.contains(&0) {
        merged[DIMENSIONS - 1] = Merged { size: 0, moves: [true; INPUTS.len()] };
        return Some(merged);
    }
    let mut first = DIMENSIONS;
    for (axis, &size) in shape.iter().enumerate().rev().filter(|&(_, &size)| size != 1) {
        let moves_along = |input: &Input| aligned_size(input.shape(), axis, shape.len()) != 1;
        let moves = from_fn(|index| inputs.get(index).is_some_and(moves_along));
        if merged.get(first).is_none_or(|next| next.moves != moves) {
            first = first.checked_sub(1)?;
        }
        merged[first] = Merged { size: merged[first].size * size, moves };
    }
    Some(merged)
}

impl Function {
    /// The untracked result, in the shape to which the inputs broadcast. It has the first input's
    /// type, unless the function has its own.
    pub fn of<const N: usize>(self, call: Call<'_>, inputs: [Input; N]) -> Result<Tensor> {
        let shape = broadcast_shape(call, &inputs.each_ref().map(|input| ("", input.shape())))?;
        let first = inputs.iter().find_map(Input::tensor);
        self.over(call, &shape, first.map_or(DType::F32, Tensor::dtype), inputs.into())
    }

    /// As [`of`](Self::of), for any `shape` to which the inputs broadcast, and values of `dtype`.
    pub fn over(
        self,
        call: Call<'_>,
        shape: &[usize],
        dtype: DType,
        mut inputs: Vec<Input>,
    ) -> Result<Tensor> {
        let output = call.output(shape, self.result_type(dtype))?;
        // If more axes are left than the kernel has, inputs are expanded along the first ones,
        // which then merge.
        for axis in 0..shape.len() {
            if merge(shape, &inputs).is_some() {
                break;
            }
            for input in &mut inputs {
                let sizes = (0..shape.len()).map(|a| aligned_size(input.shape(), a, shape.len()));
                let mut sizes: Vec<_> = sizes.collect();
                if let Some(tensor) = input.tensor().filter(|_| sizes[axis] != shape[axis]) {
                    sizes[axis] = shape[axis];
                    let wider = call.output(&sizes, tensor.dtype())?;
                    Self::Copy.launch(call, self.kernel(), std::slice::from_ref(input), &wider)?;
                    *input = Input::Tensor(wider);
                }
            }
        }
        self.launch(call, self.kernel(), &inputs, &output)?;
        Ok(output)
    }

    fn launch(
        self,
        call: Call<'_>,
        kernel: Kernel,
        inputs: &[Input],
        output: &Tensor,
    ) -> Result<()> {
        let dims = merge(output.shape(), inputs).ok_or_else(|| call.internal("too many axes"))?;
        let sizes = dims.map(|dimension| dimension.size);
        let lines = Lines::of(call, sizes);

        let tensors: [_; INPUTS.len()] = from_fn(|index| inputs.get(index).and_then(Input::tensor));
        let moves: [_; INPUTS.len()] = from_fn(|index| dims.map(|dim| dim.moves[index]));
        let numbers: [_; INPUTS.len()] = from_fn(|index| match inputs.get(index) {
            Some(&Input::Bits(bits)) => bits,
            _ => 0,
        });
        let mut job = (lines.job(call, kernel, sizes.map(Span::all)))
            .param("function_code", self.code())
            .param("moves", moves)
            .param("is_tensor", tensors.map(|tensor| tensor.is_some()))
            .param("numbers", numbers)
            .write("output", output.storage(), sizes, |tile| tile);
        for ((name, tensor), moves) in INPUTS.into_iter().zip(tensors).zip(moves) {
            let touched = move |tile: [Span; DIMENSIONS]| -> [Span; DIMENSIONS] {
                from_fn(|axis| if moves[axis] { tile[axis] } else { Span::all(1) })
            };
            job =
                job.read(name, tensor.map(Tensor::storage), touched(sizes.map(Span::all)), touched);
        }
        if let Some(reporter) = self.reporter(call.op) {
            job = job.on_report(reporter);
        }
        let accesses = 1 + tensors.iter().flatten().count() as u64 + self.rounds();
        job.run(|tile| lines.cost(tile, lines.invocations(tile), accesses, self.rounds()))
    }
}
