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

pub(super) fn kernels() -> [Kernel; 2] {
    [Kernel::new("crf/product"), Kernel::new("crf/outer")]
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

/// Minus the product of two matrices over `labels`, padded with zeros to `[side, side]`.
pub(super) fn negated_product(
    call: Call<'_>,
    factors: [Factor<'_>; 2],
    labels: usize,
    side: usize,
) -> Result<Tensor> {
    let ([kernel, ..], output) = (kernels(), call.output(&[side, side], DType::F32)?);
    let [left, right] = factors.map(|(Factor::Plain(matrix) | Factor::Transposed(matrix))| matrix);
    let transposes = factors.map(|factor| matches!(factor, Factor::Transposed(_)));
    let part = |factor: usize, spans: [Span; 2]| {
        let [rows, columns] = spans.map(|span| span.elements(1, labels));
        if transposes[factor] { [columns, rows] } else { [rows, columns] }
    };
    let axes = [
        Axis::parallel("rows", side),
        Axis::parallel("columns", side),
        Axis::summed("terms", labels),
    ];
    call.job(kernel, axes)
        .param("transposes", transposes)
        .param("labels", labels)
        .read("left", left.storage(), [left.shape()[0]; 2], |[i, _, k]| part(0, [i, k]))
        .read("right", right.storage(), [right.shape()[0]; 2], |[_, j, k]| part(1, [k, j]))
        .write("output", output.storage(), [side, side], |[rows, columns, _]| [rows, columns])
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

/// For both filters, the sum over pixels of the outer products of two fields' rows.
///
/// Each run of pixels has a sum of its own until the end, which keeps the order fixed.
pub(super) struct OuterSums {
    sums: [Storage; 2],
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
        let sums = both(|_| {
            let sums = call.scratch(runs * side * side)?;
            call.fill(&sums, 0).map(|()| sums)
        })?;
        Ok(Self { sums, side, run, runs })
    }

    pub fn add(&self, call: Call<'_>, filter: usize, left: &Field, right: &Field) -> Result<()> {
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
            .update("sums", &self.sums[filter], [runs, side, quads], |[runs, rows, columns, _]| {
                [runs, rows.elements(4, side), columns]
            })
            .run(|[runs, rows, columns, offsets]| {
                let blocks = [runs.len(), rows.len().div_ceil(2), columns.len().div_ceil(2)];
                let steps = offsets.len() as u64 + 1;
                Cost::flat(Cost::product(blocks), 64, 20 * steps + 128, steps).summing(steps)
            })
    }

    /// The two sums, padded to quads.
    pub fn finish(self, call: Call<'_>) -> Result<[Tensor; 2]> {
        let runs = Along { outer: 1, len: self.runs, inner: self.side * self.side };
        both(|filter| {
            let sum = runs.reduce(call, Reduction::Sum, &self.sums[filter])?;
            Ok(Tensor::over(call.gpu, &[self.side; 2], DType::F32, sum))
        })
    }
}
