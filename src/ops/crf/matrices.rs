//! How labels act on each other: the matrices, their products with fields, and their gradients.

use super::field::Field;
use super::quads::for_device;
use super::{Slab, both};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::axis::{Along, Reduction};
use crate::{DType, Result, Tensor};

/// In `mix`: the invocations of a workgroup, and the pixels and output quads that each holds.
const WORKGROUP_SIZE: usize = 64;
const PIXELS: usize = 4;
const QUADS: usize = 3;

pub(super) fn kernels() -> [Kernel; 2] {
    [Kernel::new("crf/product"), Kernel::new("crf/outer")]
}

pub(super) fn mix_kernel() -> Kernel {
    Kernel::new("crf/mix")
        .with("workgroup_size", WORKGROUP_SIZE)
        .with("pixels", PIXELS)
        .with("quads", QUADS)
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

/// `base`, plus each row of both `fields` times their `matrices`, which are padded to quads.
pub(super) fn mix(
    call: Call<'_>,
    base: Option<&Field>,
    [spatial, bilateral]: &[Field; 2],
    matrices: &[Tensor; 2],
) -> Result<Field> {
    let (kernel, dims @ [pixels, quads]) = (for_device(call, mix_kernel()), spatial.dims());
    let output = Field::new(call, spatial.slab, spatial.labels)?;
    let axes = [
        Axis::parallel("pixels", pixels),
        Axis::parallel("outputs", quads).granule(QUADS),
        Axis::summed("inputs", quads),
    ];
    let inputs = |[pixels, _, inputs]: [Span; 3]| [pixels, inputs];
    let outputs = |[pixels, outputs, _]: [Span; 3]| [pixels, outputs];
    let block = |[_, outputs, inputs]: [Span; 3]| [inputs.elements(4, 4 * quads), outputs];
    call.job(kernel, axes)
        .param("has_base", base.is_some())
        .read("base", base.map(|base| &base.storage), dims, outputs)
        .read("spatial", &spatial.storage, dims, inputs)
        .read("bilateral", &bilateral.storage, dims, inputs)
        .read("spatial_matrix", matrices[0].storage(), [4 * quads, quads], block)
        .read("bilateral_matrix", matrices[1].storage(), [4 * quads, quads], block)
        .write("output", &output.storage, dims, outputs)
        .run(|[pixels, outputs, inputs]| {
            let steps =
                Cost::product([outputs.len().div_ceil(QUADS), inputs.len() + PIXELS + 3]) + 1;
            let loads = 8 * (PIXELS + 4 * QUADS) * inputs.len() + 8 * PIXELS * QUADS;
            let accesses = Cost::product([outputs.len().div_ceil(QUADS), loads]);
            Cost::flat(pixels.len().div_ceil(PIXELS) as u64, WORKGROUP_SIZE, accesses, steps)
                .summing(8 * inputs.len() as u64)
        })?;
    Ok(output)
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
