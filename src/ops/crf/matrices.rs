//! How labels act on each other: the matrices, their products with fields, and their gradients.

use super::field::Field;
use super::quads::{for_device, held};
use super::{Slab, both};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::axis::{Along, Reduction};
use crate::{DType, Result, Tensor};

/// In `mix`: the rows that an invocation holds, and the most quads of each.
const ROWS: usize = 4;
const QUADS: usize = 3;

pub(super) fn kernels() -> [Kernel; 3] {
    [Kernel::new("crf/product"), Kernel::new("crf/negated"), Kernel::new("crf/outer")]
}

pub(super) fn mix_kernel() -> Kernel {
    Kernel::new("crf/mix").with("rows", ROWS).with("most_quads", QUADS)
}

/// A square matrix as a factor. It may be padded beyond its labels.
#[derive(Clone, Copy)]
pub(super) enum Factor<'a> {
    Plain(&'a Tensor),
    Transposed(&'a Tensor),
}

impl<'a> Factor<'a> {
    fn matrix(self) -> &'a Tensor {
        let (Self::Plain(matrix) | Self::Transposed(matrix)) = self;
        matrix
    }

    fn is_transposed(self) -> bool {
        matches!(self, Self::Transposed(_))
    }

    /// The box of its matrix that holds these rows and columns of it.
    fn part(self, [rows, columns]: [Span; 2]) -> [Span; 2] {
        if self.is_transposed() { [columns, rows] } else { [rows, columns] }
    }
}

/// Minus a matrix over `labels`, padded with zeros to `[side, side]`.
pub(super) fn negated(
    call: Call<'_>,
    factor: Factor<'_>,
    labels: usize,
    side: usize,
) -> Result<Tensor> {
    let ([_, kernel, _], output) = (kernels(), call.output(&[side, side], DType::F32)?);
    let matrix = factor.matrix();
    call.job(kernel, [Axis::parallel("rows", side), Axis::parallel("columns", side)])
        .param("transposes", factor.is_transposed())
        .param("labels", labels)
        .read("matrix", matrix.storage(), [matrix.shape()[0]; 2], |tile| {
            factor.part(tile.map(|span| span.elements(1, labels)))
        })
        .write("output", output.storage(), [side, side], |tile| tile)
        .run(|tile| Cost::flat(Cost::product(tile.map(Span::len)), 256, 2, 0))?;
    Ok(output)
}

/// The product of two `[L, L]` matrices, with its gradient. Unlike `matmul` it is always in `f32`.
pub(super) fn tracked_product(call: Call<'_>, left: &Tensor, right: &Tensor) -> Result<Tensor> {
    use Factor::{Plain, Transposed};
    let (op, [a, b]) = (call.op, [left, right].map(Tensor::detached));
    let output = product(call, [Plain(&a), Plain(&b)])?;
    Ok(output.with_rule([Some(left), Some(right)], move |gradient, wanted| {
        let call = Call::new(op, gradient.gpu());
        let factors = [[Plain(gradient), Transposed(&b)], [Transposed(&a), Plain(gradient)]];
        both(|i| wanted[i].then(|| product(call, factors[i])).transpose())
    }))
}

fn product(call: Call<'_>, factors @ [left, right]: [Factor<'_>; 2]) -> Result<Tensor> {
    let labels = left.matrix().shape()[0];
    let ([kernel, ..], output) = (kernels(), call.output(&[labels; 2], DType::F32)?);
    let axes = [
        Axis::parallel("rows", labels),
        Axis::parallel("columns", labels),
        Axis::summed("terms", labels),
    ];
    call.job(kernel, axes)
        .param("transposes", factors.map(Factor::is_transposed))
        .read("left", left.matrix().storage(), [labels; 2], |[i, _, k]| left.part([i, k]))
        .read("right", right.matrix().storage(), [labels; 2], |[_, j, k]| right.part([k, j]))
        .write("output", output.storage(), [labels; 2], |[rows, columns, _]| [rows, columns])
        .run(|[rows, columns, terms]| {
            let terms = terms.len() as u64;
            let invocations = Cost::product([rows.len(), columns.len()]);
            Cost::flat(invocations, 256, 2 * terms + 2, terms + 1).summing(terms)
        })?;
    Ok(output)
}

/// What [`mix`] multiplies rows by.
#[derive(Clone, Copy)]
pub(super) struct Product<'a> {
    /// By input label and then output label, padded to quads.
    pub matrix: &'a Tensor,
    pub scale: f32,
}

/// Multiplies each row of `source`, which is `[rows, quads]`. The result replaces `output`, unless
/// it `adds` to it.
pub(super) fn mix(
    call: Call<'_>,
    source: &Storage,
    dims @ [rows, quads]: [usize; 2],
    Product { matrix, scale }: Product<'_>,
    adds: bool,
    output: &Storage,
) -> Result<()> {
    let block = held(call).min(QUADS);
    let axes = [
        Axis::parallel("rows", rows),
        Axis::parallel("outputs", quads).granule(block),
        Axis::summed("inputs", quads),
    ];
    let outputs = |[rows, outputs, _]: [Span; 3]| [rows, outputs];
    let job = (call.job(for_device(call, mix_kernel()), axes))
        .param("scale", scale)
        .param("adds", adds)
        .read("source", source, dims, |[rows, _, inputs]| [rows, inputs])
        .read("weights", matrix.storage(), [4 * quads, quads], |[_, outputs, inputs]| {
            [inputs.elements(4, 4 * quads), outputs]
        });
    match adds {
        true => job.update("output", output, dims, outputs),
        false => job.write("output", output, dims, outputs),
    }
    .run(|[rows, outputs, inputs]| {
        let blocks = outputs.len().div_ceil(block);
        let (across, rounds) = if block == 1 { (blocks, 1) } else { (1, blocks) };
        let steps = Cost::product([rounds, inputs.len() + ROWS + 3]) + 1;
        let loads = 4 * (ROWS + 4 * block) * inputs.len() + 8 * ROWS * block;
        let invocations = Cost::product([rows.len().div_ceil(ROWS), across]);
        Cost::flat(invocations, 64, Cost::product([rounds, loads]), steps)
            .summing(4 * inputs.len() as u64)
    })
}

/// The sum over pixels of the outer products of two fields' rows.
///
/// Each run of pixels has a sum of its own until the end, which keeps the order fixed.
pub(super) struct OuterSums {
    sums: Storage,
    side: usize,
    run: usize,
    runs: usize,
}

impl OuterSums {
    /// Zeros, with room for any of `slabs`.
    pub fn new(call: Call<'_>, slabs: impl Iterator<Item = Slab>, labels: usize) -> Result<Self> {
        let side = labels.next_multiple_of(4);
        // So long that the sums take less room than a field.
        let run = (4 * side).max(128);
        let runs = slabs.map(|slab| slab.pixels().div_ceil(run)).max().unwrap_or(1);
        let sums = call.scratch(runs * side * side)?;
        call.fill(&sums, 0)?;
        Ok(Self { sums, side, run, runs })
    }

    pub fn add(&self, call: Call<'_>, left: &Field, right: &Field) -> Result<()> {
        let ([.., kernel], dims @ [pixels, quads]) = (kernels(), left.dims());
        let &Self { side, run, runs, .. } = self;
        let axes = [
            Axis::parallel("runs", pixels.div_ceil(run)),
            Axis::parallel("rows", quads).granule(2),
            Axis::parallel("columns", quads).granule(2),
            Axis::summed("offsets", run.min(pixels)),
        ];
        let touched = |[runs, .., offsets]: [Span; 4]| {
            let span =
                Span::new(runs.start * run + offsets.start, (runs.end - 1) * run + offsets.end);
            span.elements(1, pixels)
        };
        call.job(kernel, axes)
            .param("run", run)
            .param("pixels", pixels)
            .read("left", &left.storage, dims, |tile @ [_, rows, ..]| [touched(tile), rows])
            .read("right", &right.storage, dims, |tile @ [.., columns, _]| [touched(tile), columns])
            .update("sums", &self.sums, [runs, side, quads], |[runs, rows, columns, _]| {
                [runs, rows.elements(4, side), columns]
            })
            .run(|[runs, rows, columns, offsets]| {
                let blocks = [runs.len(), rows.len().div_ceil(2), columns.len().div_ceil(2)];
                let steps = offsets.len() as u64 + 1;
                Cost::flat(Cost::product(blocks), 64, 20 * steps + 128, steps).summing(steps)
            })
    }

    /// The sum, padded to quads.
    pub fn finish(self, call: Call<'_>) -> Result<Tensor> {
        let runs = Along { outer: 1, len: self.runs, inner: self.side * self.side };
        let sum = runs.reduce(call, Reduction::Sum, &self.sums)?;
        Ok(Tensor::over(call.gpu, &[self.side; 2], DType::F32, sum))
    }
}
