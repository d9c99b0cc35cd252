//! Writing elements by a tensor of indices.

use super::strided::{View, collect};
use super::targets::{Combine, Targets};
use super::{Indices, Selection};
use crate::gpu::Call;
use crate::ops::{Binary, Function, Unary};
use crate::{DType, Result, Tensor};

/// What [`scatter`] makes of an element and the updates that meet it. The element itself always
/// takes part, as with PyTorch's `include_self=True`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ScatterMode {
    /// The last update, in row-major order. It alone gets a gradient.
    #[default]
    Replace,
    /// Their sum.
    Add,
    /// Their product.
    Multiply,
    /// The smallest. A NaN wins, and ties share the gradient.
    Min,
    /// The largest. A NaN wins, and ties share the gradient.
    Max,
    /// Their mean, which for `i32` is rounded down.
    Mean,
}

/// A selection, ready to be written to.
struct Scatter {
    selection: Selection,
    targets: Targets,
}

/// What a scatter's gradients need of the forward pass.
enum Saved {
    Replace,
    Add,
    Multiply { input: Tensor, updates: Tensor },
    Extreme { input: Tensor, updates: Tensor, output: Tensor },
    Mean { counts: Tensor },
}

impl Scatter {
    fn apply(
        &self,
        call: Call<'_>,
        combine: Combine,
        input: &Tensor,
        updates: &Tensor,
    ) -> Result<Tensor> {
        let output = collect(call, input, &View::of(input), input.shape())?;
        self.targets.scatter(call, updates, combine, &output, self.selection.dims)?;
        Ok(output)
    }

    fn forward(
        &self,
        call: Call<'_>,
        mode: ScatterMode,
        input: Tensor,
        updates: Tensor,
    ) -> Result<(Tensor, Saved)> {
        let apply = |combine| self.apply(call, combine, &input, &updates);
        Ok(match mode {
            ScatterMode::Replace => (apply(Combine::Replace)?, Saved::Replace),
            ScatterMode::Add => (apply(Combine::Add)?, Saved::Add),
            ScatterMode::Multiply => {
                (apply(Combine::Multiply)?, Saved::Multiply { input, updates })
            }
            ScatterMode::Min | ScatterMode::Max => {
                let output =
                    apply(if mode == ScatterMode::Min { Combine::Min } else { Combine::Max })?;
                (output.clone(), Saved::Extreme { input, updates, output })
            }
            ScatterMode::Mean => {
                let (op, mut sums) = (call.op, apply(Combine::Add)?);
                let ones = |like: &Tensor| call.filled(like.shape(), 1);
                let counts = self.apply(call, Combine::Add, &ones(&input)?, &ones(&updates)?)?;
                if sums.dtype() == DType::I32 {
                    sums = Binary::Sub.apply(op, &sums, &Binary::Mod.apply(op, &sums, &counts)?)?;
                }
                let counts = Unary::Cast(sums.dtype()).apply(op, &counts)?;
                (Binary::Div.apply(op, &sums, &counts)?, Saved::Mean { counts })
            }
        })
    }

    /// The gradients of the input and of the updates, where they are `wanted`.
    fn backward(
        &self,
        call: Call<'_>,
        gradient: &Tensor,
        saved: Saved,
        wanted: [bool; 2],
    ) -> Result<[Option<Tensor>; 2]> {
        let both = |of_input: &dyn Fn() -> Result<Tensor>,
                    of_updates: &dyn Fn() -> Result<Tensor>| {
            Ok([wanted[0].then(of_input).transpose()?, wanted[1].then(of_updates).transpose()?])
        };
        let gather = |whole: &Tensor| self.selection.read(call, whole);
        let masked = |mask: &Tensor, values: &Tensor| {
            let inputs = vec![mask.into(), values.into(), 0.into()];
            Function::Select.over(call, values.shape(), DType::F32, inputs)
        };
        match saved {
            Saved::Replace => {
                let Selection { shape, dims: [_, _, inner], .. } = &self.selection;
                let of_input =
                    || self.apply(call, Combine::Replace, gradient, &call.filled(shape, 0.0f32)?);
                both(&of_input, &|| {
                    let is_last = self.targets.survivors(call)?;
                    masked(&is_last, &gather(gradient)?.reshape([is_last.len(), *inner])?)?
                        .reshape(shape)
                })
            }
            Saved::Add => both(&|| Ok(gradient.clone()), &|| gather(gradient)),
            Saved::Multiply { input, updates } => {
                // No quotient can undo a factor of 0, so zeros are counted apart.
                let join = |combine, map: Function| {
                    let [a, b] = [&input, &updates].map(|factors| map.of(call, [factors.into()]));
                    self.apply(call, combine, &a?, &b?)
                };
                let zeros = join(Combine::Add, Function::IsZero)?;
                let product = join(Combine::Multiply, Function::NonzeroOrOne)?;
                let of = |inputs: [&Tensor; 4]| {
                    Function::FactorGradient.of(call, inputs.map(Into::into))
                };
                both(&|| of([gradient, &input, &product, &zeros]), &|| {
                    of([&gather(gradient)?, &updates, &gather(&product)?, &gather(&zeros)?])
                })
            }
            Saved::Extreme { input, updates, output } => {
                let ties = |a: &Tensor, b: &Tensor| Function::Ties.of(call, [a.into(), b.into()]);
                let wins = [ties(&input, &output)?, ties(&updates, &gather(&output)?)?];
                let counts = self.apply(call, Combine::Add, &wins[0], &wins[1])?;
                let each = Function::Div.of(call, [gradient.into(), (&counts).into()])?;
                both(&|| masked(&wins[0], &each), &|| masked(&wins[1], &gather(&each)?))
            }
            Saved::Mean { counts } => {
                let each = Function::Div.of(call, [gradient.into(), (&counts).into()])?;
                both(&|| Ok(each.clone()), &|| gather(&each))
            }
        }
    }
}

impl Selection {
    /// `input` with `updates` applied, in row-major order, to the selected elements.
    pub fn scatter(
        self,
        call: Call<'_>,
        input: &Tensor,
        updates: &Tensor,
        mode: ScatterMode,
    ) -> Result<Tensor> {
        call.expect("updates", updates, input.dtype())?;
        if updates.shape() != self.shape {
            return Err(call.bad_shape(format!(
                "updates has shape {:?}, but must be {:?} to match the input and the indices",
                updates.shape(),
                self.shape
            )));
        }
        let targets = match mode {
            ScatterMode::Replace => Targets::last(call, self.rows.clone(), self.dims[1])?,
            _ => Targets::sorted(call, self.rows.storage())?,
        };
        let (op, scatter) = (call.op, Scatter { selection: self, targets });
        let (output, saved) = scatter.forward(call, mode, input.detached(), updates.detached())?;
        Ok(output.with_rule([Some(input), Some(updates)], move |gradient, wanted| {
            scatter.backward(Call::new(op, gradient.gpu()), gradient, saved, wanted)
        }))
    }
}

/// `input` with `updates` written where [`gather_along`](super::gather_along) would read:
/// PyTorch's `scatter`, `scatter_add` and `scatter_reduce`. `updates` has the shape of `indices`.
///
/// Updates that meet are applied in a fixed order, so the result repeats bit for bit. An index
/// out of range, or an `i32` result that overflows, is an error when the result is read.
///
/// A scatter needs about 25 bytes of scratch for each index. To replace, it needs 4 for each index,
/// and 4 for each place that an index could name.
///
#[doc = example!(
    "let bins = Tensor::from_slice(&gpu, [4], &[2, 0, 2, 2])?;",
    "let (zeros, ones) = (Tensor::full(&gpu, [3], 0)?, Tensor::full(&gpu, [4], 1)?);",
    "let counts = ops::scatter(&zeros, 0, &bins, &ones, ops::ScatterMode::Add)?;",
    "assert_eq!(counts.to_vec::<i32>()?, [1, 0, 3]);",
)]
pub fn scatter(
    input: &Tensor,
    axis: usize,
    indices: &Tensor,
    updates: &Tensor,
    mode: ScatterMode,
) -> Result<Tensor> {
    let call = Call::new("scatter", input.gpu());
    Selection::of_elements(call, input, axis, Indices::from(indices))?
        .scatter(call, input, updates, mode)
}

/// As [`scatter`], where [`gather_nd`](super::gather_nd) would read: PyTorch's `index_put`.
/// `updates` has the shape that `gather_nd` would give.
///
#[doc = example!(
    "let cells = Tensor::from_slice(&gpu, [2, 2], &[0, 1, 1, 0])?;",
    "let (map, values) = (Tensor::full(&gpu, [2, 2], 0)?, Tensor::from_slice(&gpu, [2], &[7, 9])?);",
    "let map = ops::scatter_nd(&map, &cells, &values, ops::ScatterMode::Replace)?;",
    "assert_eq!(map.to_vec::<i32>()?, [0, 7, 9, 0]);",
)]
pub fn scatter_nd(
    input: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    mode: ScatterMode,
) -> Result<Tensor> {
    let call = Call::new("scatter_nd", input.gpu());
    Selection::of_tuples(call, input, Indices::from(indices), 0)?
        .scatter(call, input, updates, mode)
}
