//! Summing pixels into vertices, as the tree that `shaders/crf/terms.wgsl` describes.

use super::bands::{Band, Indexed, index_ranges};
use super::field::Field;
use super::filter::Group;
use super::lattice::{Lattice, RUN};
use super::quads::for_device;
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::sort::stable_sort_by_low_bits;

/// The most vertices in a block of a [`Schedule`]. They lie near each other, and so share pixels.
const BLOCK: usize = 4096;

pub(super) fn kernel(from_pixels: bool) -> Kernel {
    Kernel::new("crf/splat").with("run", RUN).with("from_pixels", from_pixels)
}

pub(super) fn lengths_kernel() -> Kernel {
    Kernel::new("crf/lengths").with("run", RUN)
}

/// What terms are summed into.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Vertices,
    Runs,
}

impl Target {
    /// How many there are for a level of so many `terms`.
    fn rows(self, lattice: &Lattice, terms: usize) -> usize {
        if self == Self::Vertices { lattice.vertices } else { terms / RUN }
    }

    fn bounds(self, lattice: &Lattice) -> &Storage {
        if self == Self::Vertices { &lattice.starts } else { &lattice.unbroken }
    }

    fn bounds_of(self, rows: Span) -> [Span; 1] {
        [Span::new(rows.start, rows.end + usize::from(self == Self::Vertices))]
    }
}

/// The order in which the rows of level 0 are summed. It changes no sum.
///
/// Most vertices have an entry or two and a few have a hundred, and lanes wait for the longest
/// among them. So the rows of each block go by their numbers of entries.
struct Schedule {
    order: Storage,
    block: usize,
    bands: Vec<Band>,
}

impl Schedule {
    fn new(
        call: Call<'_>,
        lattice: &Lattice,
        target: Target,
        block: usize,
        bands: Vec<Band>,
    ) -> Result<Self> {
        let (rows, bounds) = (target.rows(lattice, lattice.entry_count()), target.bounds(lattice));
        let block_bits = rows.div_ceil(block).next_power_of_two().ilog2();
        let needed = if target == Target::Vertices { (2 * RUN).ilog2() } else { 1 };
        let (keys, length_bits) = (call.scratch(rows)?, needed.min(32 - block_bits));
        call.job(lengths_kernel(), [Axis::parallel("rows", rows)])
            .param("block", block)
            .param("length_bits", length_bits)
            .param("into_vertices", target == Target::Vertices)
            .read("bounds", bounds, [bounds.words()], |[rows]| target.bounds_of(rows))
            .write("keys", &keys, [rows], |tile| tile)
            .run(|[rows]| Cost::flat(rows.len() as u64, 256, 4, 0))?;
        let sorted = stable_sort_by_low_bits(call, &keys, (block_bits + length_bits) as usize)?;
        Ok(Self { order: sorted.order, block, bands })
    }
}

/// How one lattice takes in fields.
pub(super) struct Splat {
    vertices: Schedule,
    runs: Schedule,
}

/// One level of the tree.
#[derive(Clone, Copy)]
struct Level<'a> {
    number: usize,
    terms: usize,
    /// The field at level 0, and above it the terms themselves.
    source: &'a Storage,
    dims: [Span; 2],
    /// What the field is divided by.
    totals: Option<&'a Storage>,
}

impl Splat {
    /// For fields of at most so many `quads`.
    pub fn new(call: Call<'_>, lattice: &Lattice, quads: usize) -> Result<Self> {
        call.prepare(&for_device(call, kernel(false)))?;
        // A launch takes whole blocks, so one must fit all limits with ease.
        let invocations = 128 * call.gpu.limits().workgroups_per_dimension as usize;
        let room = (call.bindable_words() / 16).min(invocations);
        let vertex_block = (room / quads).clamp(1, BLOCK);
        let run_block = vertex_block.div_ceil(RUN);

        let (pixels, len) = (lattice.slab.pixels(), lattice.entry_count());
        let [vertex_bands, run_bands] = match Indexed::new(call, pixels, quads) {
            field if field.fits() => [lattice.vertices, len / RUN].map(|rows| field.one_band(rows)),
            field => {
                let reach_of = index_ranges(call, &lattice.entries, [len, 2], 1)?;
                let mut starts = vec![0u32; lattice.vertices + 1];
                call.download(&lattice.starts, bytemuck::cast_slice_mut(&mut starts))?;
                let entries =
                    |rows: Span| Span::new(starts[rows.start] as usize, starts[rows.end] as usize);
                [
                    field.bands(lattice.vertices, vertex_block, |rows| reach_of(entries(rows))),
                    field.bands(len / RUN, run_block, |runs| reach_of(runs.elements(RUN, len))),
                ]
            }
        };
        Ok(Self {
            vertices: Schedule::new(call, lattice, Target::Vertices, vertex_block, vertex_bands)?,
            runs: Schedule::new(call, lattice, Target::Runs, run_block, run_bands)?,
        })
    }

    /// Writes the `values` of all vertices, from `input` divided by any `totals`.
    pub fn apply(
        &self,
        group: Group<'_>,
        input: &Field,
        totals: Option<&Storage>,
        values: &Storage,
    ) -> Result<()> {
        let (terms, dims) = (group.lattice.entry_count(), input.dims().map(Span::all));
        self.climb(group, Level { number: 0, terms, source: &input.storage, dims, totals }, values)
    }

    /// Gives the vertices their terms of `level` and of all above it.
    fn climb(&self, group: Group<'_>, level: Level<'_>, values: &Storage) -> Result<()> {
        self.sum_terms(group, level, Target::Vertices, values)?;
        let (number, terms) = (level.number + 1, level.terms / RUN);
        if RUN.pow(number as u32) > group.lattice.most_entries() {
            return Ok(());
        }
        let source = &group.call.scratch(4 * terms * group.quads.len())?;
        self.sum_terms(group, level, Target::Runs, source)?;
        let dims = [terms.into(), group.quads];
        self.climb(group, Level { number, terms, source, dims, totals: None }, values)
    }

    fn sum_terms(
        &self,
        group: Group<'_>,
        level: Level<'_>,
        target: Target,
        output: &Storage,
    ) -> Result<()> {
        let (Group { call, lattice, quads }, from_pixels) = (group, level.number == 0);
        let (rows, bounds) = (target.rows(lattice, level.terms), target.bounds(lattice));
        let into_vertices = target == Target::Vertices;
        let schedule =
            from_pixels.then_some(if into_vertices { &self.vertices } else { &self.runs });
        let whole = [Band { rows: rows.into(), reach: 0.into() }];
        // Only the device knows which terms a vertex has, but those of a run need no shards.
        let terms = |[rows, terms, _]: [Span; 3]| match target {
            Target::Vertices => [terms],
            Target::Runs => [rows.elements(RUN, level.terms)],
        };
        for band in schedule.map_or(&whole[..], |schedule| &schedule.bands) {
            let axes = [
                Axis::parallel("rows", band.rows).granule(schedule.map_or(1, |own| own.block)),
                Axis::summed("terms", level.terms).granule(if into_vertices {
                    1
                } else {
                    level.terms
                }),
                Axis::summed("shard", band.reach),
            ];
            let job = (call.job(for_device(call, kernel(from_pixels)), axes))
                .param("group", quads)
                .param("level", level.number)
                .param("into_vertices", into_vertices)
                .param("normalises", level.totals.is_some())
                .read("bounds", bounds, [bounds.words()], |[rows, ..]| target.bounds_of(rows))
                .read("schedule", schedule.map(|own| &own.order), [rows], |[rows, ..]| [rows])
                .read("entries", from_pixels.then_some(&lattice.entries), [level.terms], terms)
                .read("totals", level.totals, [lattice.slab.pixels()], |[.., shard]| [shard])
                .read("source", level.source, level.dims, |tile @ [.., shard]| {
                    [if from_pixels { shard } else { terms(tile)[0] }, quads]
                });
            let (dims, of_rows) = ([rows.into(), quads], |[rows, ..]: [Span; 3]| [rows, quads]);
            match into_vertices && !from_pixels {
                true => job.update("output", output, dims, of_rows),
                false => job.write("output", output, dims, of_rows),
            }
            .run(|tile @ [rows, ..]| {
                let terms = terms(tile)[0].len().min(2 * RUN * rows.len());
                group.cost(rows, 5 * (terms + rows.len()), 2 * RUN)
            })?;
        }
        Ok(())
    }
}
