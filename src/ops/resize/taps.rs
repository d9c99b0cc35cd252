//! Resampling along one axis, by a table of weights that the host makes in f64.

use crate::error::zeroed;
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::axis::Along;
use crate::ops::index::{EACH, Lines};
use crate::{DType, Result, Tensor};

/// The terms in one run of a sum.
const RUN: usize = 256;

pub(in crate::ops) fn resample_kernel() -> Kernel {
    Kernel::new("resample").with("each", EACH).with("run", RUN)
}

/// Each output of an axis as a weighted sum of a few neighbouring inputs.
pub(crate) struct Taps {
    inputs: usize,
    width: usize,
    /// For each output, its first input and then the bits of `width` weights.
    table: Vec<u32>,
}

impl Taps {
    /// `weigh` gets an output and `width` zeros, sets the weights, and returns the input that the
    /// first is for. A weight past the last input must stay zero.
    pub fn new(
        call: Call<'_>,
        [inputs, outputs]: [usize; 2],
        width: usize,
        mut weigh: impl FnMut(usize, &mut [f64]) -> usize,
    ) -> Result<Self> {
        let mut table = zeroed(call.op, call.element_count(&[outputs, width + 1])?)?;
        let mut weights = zeroed(call.op, width)?;
        for (output, row) in table.chunks_exact_mut(width + 1).enumerate() {
            weights.fill(0.0);
            row[0] = weigh(output, &mut weights) as u32;
            row[1..].iter_mut().zip(&weights).for_each(|(bits, &w)| *bits = (w as f32).to_bits());
        }
        Ok(Self { inputs, width, table })
    }

    fn outputs(&self) -> usize {
        self.table.len() / (self.width + 1)
    }

    fn row(&self, output: usize) -> (usize, &[u32]) {
        let row = &self.table[output * (self.width + 1)..][..self.width + 1];
        (row[0] as usize, &row[1..])
    }

    /// The table that takes the outputs' gradients to the inputs'.
    pub(in crate::ops) fn transposed(&self, call: Call<'_>) -> Result<Self> {
        let mut users: Vec<[usize; 2]> = zeroed(call.op, self.inputs)?;
        for output in 0..self.outputs() {
            let (first, weights) = self.row(output);
            for tap in (0..self.width).filter(|&tap| weights[tap] != 0) {
                let [start, end] = &mut users[first + tap];
                (*start, *end) = (if *end == 0 { output } else { *start }, output + 1);
            }
        }
        let width = users.iter().map(|[start, end]| end - start).max().unwrap_or(0);
        let mut latest = 0;
        Self::new(call, [self.outputs(), self.inputs], width, |input, weights| {
            let [start, end] = users[input];
            for (weight, output) in weights.iter_mut().zip(start..end) {
                let (first, row) = self.row(output);
                let bits = input.checked_sub(first).and_then(|tap| row.get(tap));
                *weight = f32::from_bits(bits.copied().unwrap_or(0)).into();
            }
            // An unused input stays by its neighbours, so that a tile's box stays small.
            latest = if end == 0 { latest } else { start };
            latest
        })
    }

    /// The inputs that these `taps` of these `outputs` read.
    fn reach(&self, outputs: Span, taps: Span) -> Span {
        let firsts = (outputs.start..outputs.end).map(|output| self.row(output).0);
        let (low, high) = firsts.fold((usize::MAX, 0), |(low, high), f| (f.min(low), f.max(high)));
        Span::clipped((low + taps.start) as i64, (high + taps.end) as i64, self.inputs)
    }

    fn apply(&self, call: Call<'_>, input: &Tensor, axis: usize) -> Result<Tensor> {
        let (mut shape, outputs) = (input.shape().to_vec(), self.outputs());
        let dims @ [outer, _, inner] = Along::of(&shape, axis).dims();
        shape[axis] = outputs;
        let (output, lines) =
            (call.output(&shape, DType::F32)?, Lines::new(call, [outer, outputs, inner]));
        let (table, rows) = (call.upload(bytemuck::cast_slice(&self.table))?, self.width + 1);
        (lines.job(call, resample_kernel(), Axis::summed("taps", self.width)))
            .read("input", input.storage(), dims, |[outer, places, inner, taps]| {
                [outer, self.reach(places, taps), inner]
            })
            .read("starts", &table, [outputs, rows], |[_, places, ..]| [places, Span::all(1)])
            .read("weights", &table, [outputs, rows], |[_, places, _, taps]| {
                [places, Span::new(taps.start + 1, taps.end + 1)]
            })
            .write("output", output.storage(), lines.dims, |[outer, places, inner, _]| {
                [outer, places, inner]
            })
            .run(|tile| {
                let taps = tile[3].len();
                let steps = (taps + 2 * taps.div_ceil(RUN) + 1) as u64;
                Cost::flat(lines.invocations(tile), 64, Cost::product([EACH + 1, taps + 1]), steps)
                    .summing((taps / RUN) as u64)
            })?;
        Ok(output)
    }
}

/// The `f32` `input`, untracked, with each of these axes resampled. Those that shrink most go
/// first, so no step is larger than both the input and the result.
pub(crate) fn resample(
    call: Call<'_>,
    input: &Tensor,
    mut axes: Vec<(usize, Taps)>,
) -> Result<Tensor> {
    axes.sort_by(|(_, a), (_, b)| (a.outputs() * b.inputs).cmp(&(b.outputs() * a.inputs)));
    axes.iter().try_fold(input.detached(), |so_far, (axis, taps)| taps.apply(call, &so_far, *axis))
}
