//! Packing weights into the order in which a kernel reads them.

use std::sync::Arc;

use super::Geometry;
use super::method::Packing;
use super::reach::{box_around, stepped, xy};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};

/// The points at which Winograd's F(4×4, 3×3) multiplies.
pub(super) const WINOGRAD_POINTS: usize = 36;

pub(super) fn pack_kernel(winograd: bool) -> Kernel {
    match winograd {
        true => Kernel::new("conv/winograd_filter"),
        false => Kernel::new("conv/pack"),
    }
}

/// A weight, seen as the filter of a correlation: perhaps transposed, flipped or subsampled.
#[derive(Clone, Copy)]
pub(crate) struct Filter<'a> {
    pub(super) weight: &'a Storage,
    /// The weight as [groups, filters, channels, rows, columns].
    pub(super) dims: [usize; 5],
    /// Whether the weight's filters are the correlation's input channels.
    pub(super) transposed: bool,
    pub(super) first_tap: [i64; 2],
    pub(super) tap_step: [i64; 2],
    /// Each of the weight's output channels stands for this many of the correlation's, whose
    /// filters start one tap apart.
    pub(super) phases: [usize; 2],
    /// Whether packed copies stay on the weight for its next use.
    pub(super) cached: bool,
}

/// Some groups, blocks of output channels and steps, which are packed and used together.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    pub groups: Span,
    pub blocks: Span,
    pub steps: Span,
}

/// A slab's weights, as [group, block, step, line, slot].
pub(super) struct Packed {
    pub storage: Arc<Storage>,
    pub slab: Slab,
}

impl Packing {
    /// The rows of taps, and the runs in each.
    pub fn runs(&self, geometry: &Geometry) -> [usize; 2] {
        [geometry.taps[0], geometry.taps[1] / self.taps]
    }

    pub fn steps(&self, geometry: &Geometry) -> usize {
        let [rows, runs] = self.runs(geometry);
        geometry.input_channels.div_ceil(self.chunk) * rows * runs
    }

    pub fn step_words(&self) -> usize {
        self.chunk * self.taps * self.block
    }

    /// The input channels, and the rows and columns of taps, that `steps` cover.
    pub fn covered(&self, geometry: &Geometry, steps: Span) -> [Span; 3] {
        let [chunks, rows, runs] = box_around(steps, self.runs(geometry));
        [
            chunks.elements(self.chunk, geometry.input_channels),
            rows,
            runs.elements(self.taps, geometry.taps[1]),
        ]
    }

    /// Cuts the packed weights into slabs within the scratch limit, so that a large weight never
    /// needs a whole second copy. With `whole_groups`, every slab has all groups and steps.
    pub fn slabs(
        &self,
        call: Call<'_>,
        geometry: &Geometry,
        whole_groups: bool,
    ) -> impl Iterator<Item = Slab> + use<> {
        let (groups, blocks) = (geometry.groups, geometry.output_channels.div_ceil(self.block));
        let block_bytes = Cost::product([4, self.steps(geometry), self.step_words()]);
        let scratch = call.gpu.policy().scratch_bytes;
        let fitting = (scratch / block_bytes.max(1)) as usize;
        let (groups_each, blocks_each) = match whole_groups {
            true => (groups, fitting / groups),
            false => (fitting / blocks.max(1), fitting),
        };
        // One block that is too large is cut along its sum, where a patch's rows of taps allow.
        let (steps, granule) = (self.steps(geometry), geometry.taps[0]);
        let granules = match fitting {
            0 if !whole_groups => scratch / Cost::product([4, granule, self.step_words()]),
            _ => u64::MAX,
        };
        let parts = pieces((steps / granule.max(1)).max(1), granules as usize)
            .map(move |part| part.elements(granule, steps));
        pieces(groups, groups_each).flat_map(move |groups| {
            let parts = parts.clone();
            pieces(blocks, blocks_each).flat_map(move |blocks| {
                parts.clone().map(move |steps| Slab { groups, blocks, steps })
            })
        })
    }
}

/// `0..len` in the fewest even pieces of at most `most`, or of one.
pub(super) fn pieces(len: usize, most: usize) -> impl Iterator<Item = Span> + Clone {
    let each = len.div_ceil(len.div_ceil(most.max(1)).max(1)).max(1);
    (0..len).step_by(each).map(move |start| Span::new(start, (start + each).min(len)))
}

impl<'a> Filter<'a> {
    /// The weight of the convolution `geometry`, as it is.
    pub fn of(weight: &'a Storage, geometry: &Geometry) -> Self {
        let Geometry { groups, output_channels, input_channels, taps, .. } = *geometry;
        Self {
            weight,
            dims: [groups, output_channels, input_channels, taps[0], taps[1]],
            transposed: false,
            first_tap: [0; 2],
            tap_step: [1; 2],
            phases: [1; 2],
            cached: true,
        }
    }

    fn channels(&self) -> [usize; 2] {
        let [_, filters, channels, ..] = self.dims;
        if self.transposed { [channels, filters] } else { [filters, channels] }
    }

    /// One slab of the filter, packed for the correlation `geometry`. With `winograd`, that is
    /// the 1×1 correlation of the transformed filter, with a group for each point.
    pub(super) fn pack(
        &self,
        call: Call<'_>,
        geometry: &Geometry,
        packing: Packing,
        slab: Slab,
        winograd: bool,
    ) -> Result<Packed> {
        let (steps, lines) = (slab.steps, packing.chunk * packing.taps);
        let make = || {
            let shape = [slab.groups.len(), slab.blocks.len(), steps.len(), lines, packing.block];
            let packed = call.scratch(call.element_count(&shape)?)?;
            let held = [slab.groups, slab.blocks, steps, lines.into(), packing.block.into()];
            let axes = [
                Axis::parallel("groups", if winograd { Span::all(1) } else { slab.groups }),
                Axis::parallel("blocks", slab.blocks),
                Axis::parallel("steps", steps),
                Axis::parallel("lines", lines),
                Axis::parallel("slots", packing.block),
            ];
            let (slots_each, accesses) = if winograd { (1, 45) } else { (8, 16) };
            self.describe(call.job(pack_kernel(winograd), axes), geometry, packing)
                .read("weight", self.weight, self.dims, |tile| {
                    self.touched(geometry, packing, tile, winograd)
                })
                .write("packed", &packed, held, |[groups, blocks, steps, lines, slots]| {
                    [if winograd { slab.groups } else { groups }, blocks, steps, lines, slots]
                })
                .run(|[groups, blocks, steps, lines, slots]| {
                    let slots = slots.len().div_ceil(slots_each);
                    Cost::flat(
                        Cost::product([
                            groups.len(),
                            blocks.len(),
                            steps.len(),
                            lines.len(),
                            slots,
                        ]),
                        64,
                        accesses,
                        9,
                    )
                })?;
            Ok(packed)
        };
        if !self.cached {
            return Ok(Packed { storage: Arc::new(make()?), slab });
        }
        let ([groups, filters, channels, rows, columns], Slab { blocks, .. }) = (self.dims, slab);
        let key = [
            [groups, filters],
            [channels, packing.block],
            [rows, columns],
            [packing.chunk, packing.taps],
            self.first_tap.map(|tap| tap as usize),
            self.tap_step.map(|tap| tap as usize),
            self.phases,
            geometry.taps,
            [self.transposed.into(), winograd.into()],
            [steps.start, steps.end],
            [slab.groups.start, slab.groups.end],
            [blocks.start, blocks.end],
        ];
        Ok(Packed { storage: self.weight.derived(key.as_flattened(), make)?, slab })
    }

    /// Writes the weight, transposed and flipped, to `output`: the weight of `geometry`.
    pub(super) fn mirror_into(
        self,
        call: Call<'_>,
        geometry: &Geometry,
        output: &Storage,
    ) -> Result<()> {
        let first_tap = geometry.taps.map(|taps| taps as i64 - 1);
        let mirrored =
            Self { transposed: true, first_tap, tap_step: [-1; 2], cached: false, ..self };
        // Packed one filter and one row at a time, a weight has its ordinary layout.
        let packing = Packing { block: 1, chunk: 1, taps: geometry.taps[1], words_per_load: 1 };
        let [groups, blocks, steps] =
            [geometry.groups, geometry.output_channels, packing.steps(geometry)].map(Span::all);
        let all = Slab { groups, blocks, steps };
        let packed = mirrored.pack(call, geometry, packing, all, false)?;
        call.copy_all(&packed.storage, output)
    }

    fn describe<'j>(&self, job: Job<'j, 5>, geometry: &Geometry, packing: Packing) -> Job<'j, 5> {
        let [output_channels, input_channels] = self.channels();
        job.param("weight_taps", xy([self.dims[3], self.dims[4]]))
            .param("first_tap", xy(self.first_tap))
            .param("tap_step", xy(self.tap_step))
            .param("phases", xy(self.phases))
            .param("runs", xy(packing.runs(geometry)))
            .param("input_channels", input_channels)
            .param("output_channels", output_channels)
            .param("transposed", self.transposed)
            .param("block", packing.block)
            .param("chunk", packing.chunk)
            .param("run_taps", packing.taps)
    }

    fn touched(
        &self,
        geometry: &Geometry,
        packing: Packing,
        tile: [Span; 5],
        winograd: bool,
    ) -> [Span; 5] {
        let [groups, blocks, steps, lines, slots] = tile;
        let [mut channels, rows, columns] = packing.covered(geometry, steps);
        if channels.len() <= packing.chunk {
            let own = lines.blocks(packing.taps);
            channels =
                Span::new(channels.start + own.start, (channels.start + own.end).min(channels.end));
        }
        let last_block = (blocks.end - 1) * packing.block;
        let filters = Span::new(blocks.start * packing.block + slots.start, last_block + slots.end);
        let filters =
            filters.blocks(self.phases[0] * self.phases[1]).elements(1, self.channels()[0]);
        let [rows, columns] = [0, 1].map(|axis| {
            let taps = if winograd { Span::all(3) } else { [rows, columns][axis] };
            let (low, high) = stepped(self.first_tap[axis], taps, self.tap_step[axis]);
            Span::clipped(low, high + self.phases[axis] as i64, self.dims[3 + axis])
        });
        match self.transposed {
            true => [groups, channels, filters, rows, columns],
            false => [groups, filters, channels, rows, columns],
        }
    }
}
