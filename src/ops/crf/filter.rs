//! Filtering a field on a lattice: splat, blur and slice.

use super::field::Field;
use super::lattice::{Lattice, RUN};
use super::quads::for_device;
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};

/// The most quads of one row that an invocation takes.
const HELD: usize = 3;

fn splat_kernel(from_pixels: bool) -> Kernel {
    Kernel::new("crf/splat").with("held", HELD).with("run", RUN).with("from_pixels", from_pixels)
}

fn blur_kernel() -> Kernel {
    Kernel::new("crf/blur").with("held", HELD)
}

fn slice_kernel(corners: usize) -> Kernel {
    Kernel::new("crf/slice").with("held", HELD).with("corners", corners)
}

pub(super) fn kernels() -> [Kernel; 5] {
    [splat_kernel(true), splat_kernel(false), blur_kernel(), slice_kernel(3), slice_kernel(6)]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Transposed,
}

/// The weighted mean `K(x) / K(1)`, where `K` is a lattice's splat, blur and slice.
pub(super) struct Filter {
    lattice: Lattice,
    /// `K(1)` at each pixel.
    totals: Storage,
}

impl Filter {
    pub fn new(call: Call<'_>, lattice: Lattice) -> Result<Self> {
        call.prepare(&for_device(call, splat_kernel(false)))?;
        let (slab, pixels) = (lattice.slab, lattice.slab.pixels());
        let ones = Field::new(call, slab, 1)?;
        call.fill(&ones.storage, 1f32.to_bits())?;
        let sums = apply(call, &lattice, None, Direction::Forward, &ones)?;
        let totals = call.scratch(pixels)?;
        let [quads, column] = [4, 1].map(|width| [1, 1, 1, pixels, width].map(Span::all));
        call.copy_box(sums.storage.holding(quads), totals.holding(column), column)?;
        Ok(Self { lattice, totals })
    }

    pub fn apply(&self, call: Call<'_>, direction: Direction, input: &Field) -> Result<Field> {
        apply(call, &self.lattice, Some(&self.totals), direction, input)
    }
}

fn apply(
    call: Call<'_>,
    lattice: &Lattice,
    totals: Option<&Storage>,
    direction: Direction,
    input: &Field,
) -> Result<Field> {
    // A lattice may have six vertices for each pixel, so their values are held for a group of
    // quads at a time. The labels do not meet here, and the size of a group changes no result.
    let room = (call.gpu.policy().memory_bytes / 8).min(call.gpu.limits().binding_bytes) as usize;
    let pixels = if splats_from_copies(call, input) { input.slab.pixels() } else { 0 };
    let rows = lattice.vertices.max(pixels).max(RUN);
    let (quads, most) = (input.quads(), (room / 16 / rows).max(1));
    let size = quads.div_ceil(quads.div_ceil(most));

    let output = Field::new(call, input.slab, input.labels)?;
    let words = 4 * size * lattice.vertices;
    let (mut values, mut spare) = (call.scratch(words)?, call.scratch(words)?);
    let mut axes: Vec<_> = lattice.neighbours.iter().collect();
    let (before, after) = match direction {
        Direction::Forward => (None, totals),
        Direction::Transposed => {
            axes.reverse();
            (totals, None)
        }
    };
    for start in (0..quads).step_by(size) {
        let group = Group { call, lattice, quads: Span::new(start, quads.min(start + size)) };
        group.splat(input, before, &values)?;
        for neighbours in &axes {
            group.blur(neighbours, &values, &spare)?;
            std::mem::swap(&mut values, &mut spare);
        }
        group.slice(&values, after, &output)?;
    }
    Ok(output)
}

/// Whether `input` outgrows a binding, while one quad of every pixel fits. The splat would walk
/// all entries once for each shard of such a field, so it gets a dense copy of each group instead.
fn splats_from_copies(call: Call<'_>, input: &Field) -> bool {
    let quads_that_fit = call.gpu.limits().binding_bytes as usize / 16 / input.slab.pixels().max(1);
    (1..input.quads()).contains(&quads_that_fit)
}

/// The work on some quads of a field.
struct Group<'a> {
    call: Call<'a>,
    lattice: &'a Lattice,
    quads: Span,
}

/// One level of the splat's tree, which `shaders/crf/splat.wgsl` describes.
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

impl Group<'_> {
    /// The cost of `rows` that take so many `accesses` in all, for each quad.
    fn cost(&self, rows: Span, accesses: usize, steps: usize) -> Cost {
        let invocations = Cost::product([rows.len(), self.quads.len().div_ceil(HELD)]);
        let work = Cost::product([accesses, self.quads.len(), Cost::ACCESS as usize]);
        Cost { work, ..Cost::flat(invocations, 128, 0, steps as u64 + 1) }
    }

    fn splat(&self, input: &Field, totals: Option<&Storage>, values: &Storage) -> Result<()> {
        let terms = self.lattice.entry_pixels.words();
        let whole @ [pixels, _] = input.dims().map(Span::all);
        let level = Level { number: 0, terms, source: &input.storage, dims: whole, totals };
        if !splats_from_copies(self.call, input) {
            return self.splat_from(level, values);
        }
        let dims = [pixels, self.quads];
        let source = &self.call.scratch(4 * pixels.len() * self.quads.len())?;
        let [all, own] = [whole, dims].map(|[pixels, quads]| {
            [1.into(), 1.into(), 1.into(), pixels, Span::new(4 * quads.start, 4 * quads.end)]
        });
        self.call.copy_box(input.storage.holding(all), source.holding(own), own)?;
        self.splat_from(Level { source, dims, ..level }, values)
    }

    /// Gives the vertices their terms of `level` and of all above it.
    fn splat_from(&self, level: Level<'_>, values: &Storage) -> Result<()> {
        self.sum_terms(level, true, values)?;
        let (number, terms) = (level.number + 1, level.terms / RUN);
        // A vertex has at most one entry from each pixel of its image.
        if RUN.pow(number as u32) > self.lattice.slab.cells() {
            return Ok(());
        }
        let source = &self.call.scratch(4 * terms * self.quads.len())?;
        self.sum_terms(level, false, source)?;
        let dims = [terms.into(), self.quads];
        self.splat_from(Level { number, terms, source, dims, totals: None }, values)
    }

    /// Sums the terms of `level` for each vertex, or else for each run.
    fn sum_terms(&self, level: Level<'_>, into_vertices: bool, output: &Storage) -> Result<()> {
        let (lattice, quads, from_pixels) = (self.lattice, self.quads, level.number == 0);
        let (pixels, entries) = (lattice.slab.pixels(), lattice.entry_pixels.words());
        // Only the device knows which terms a vertex has, but those of a run need no shards.
        let (rows, bounds, granule) = match into_vertices {
            true => (lattice.vertices, &lattice.starts, 1),
            false => (level.terms / RUN, &lattice.unbroken, level.terms),
        };
        let terms = |[rows, terms, _]: [Span; 3]| match into_vertices {
            true => [terms],
            false => [rows.elements(RUN, level.terms)],
        };
        let axes = [
            Axis::parallel("rows", rows),
            Axis::summed("terms", level.terms).granule(granule),
            Axis::summed("shard", if from_pixels { pixels } else { 0 }),
        ];
        let of_entries = |storage| from_pixels.then_some(storage);
        let job = (self.call.job(for_device(self.call, splat_kernel(from_pixels)), axes))
            .param("group", quads)
            .param("level", level.number)
            .param("into_vertices", into_vertices)
            .param("normalises", level.totals.is_some())
            .read("bounds", bounds, [bounds.words()], |[rows, ..]| {
                [Span::new(rows.start, rows.end + usize::from(into_vertices))]
            })
            .read("entry_pixels", of_entries(&lattice.entry_pixels), [entries], terms)
            .read("entry_weights", of_entries(&lattice.entry_weights), [entries], terms)
            .read("totals", level.totals, [pixels], |[.., shard]| [shard])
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
            self.cost(rows, 5 * (terms + rows.len()), 2 * RUN)
        })
    }

    fn blur(&self, neighbours: &Storage, values: &Storage, output: &Storage) -> Result<()> {
        let (vertices, quads) = (self.lattice.vertices, self.quads);
        let (dims, own) = ([vertices.into(), quads], |[vertices, _]: [Span; 2]| [vertices, quads]);
        let axes = [Axis::parallel("vertices", vertices), Axis::summed("shard", vertices)];
        (self.call.job(for_device(self.call, blur_kernel()), axes))
            .param("group", quads)
            .read("neighbours", neighbours, [vertices], |[vertices, _]| [vertices])
            .read("values", values, dims, own)
            .read("others", values, dims, |[_, shard]| [shard, quads])
            .write("output", output, dims, own)
            .run(|[vertices, _]| self.cost(vertices, 17 * vertices.len(), HELD))
    }

    fn slice(&self, values: &Storage, totals: Option<&Storage>, output: &Field) -> Result<()> {
        let (&Lattice { vertices, corners, slab, .. }, quads) = (self.lattice, self.quads);
        let pixels = slab.pixels();
        let of_corners = |[pixels, _]: [Span; 2]| [pixels, corners.into()];
        let axes = [Axis::parallel("pixels", pixels), Axis::summed("shard", vertices)];
        (self.call.job(for_device(self.call, slice_kernel(corners)), axes))
            .param("group", quads)
            .param("normalises", totals.is_some())
            .read("corner_vertices", &self.lattice.corner_vertices, [pixels, corners], of_corners)
            .read("corner_weights", &self.lattice.corner_weights, [pixels, corners], of_corners)
            .read("totals", totals, [pixels], |[pixels, _]| [pixels])
            .read("values", values, [vertices.into(), quads], |[_, shard]| [shard, quads])
            .write("output", &output.storage, output.dims(), |[pixels, _]| [pixels, quads])
            .run(|[pixels, _]| self.cost(pixels, 5 * (corners + 1) * pixels.len(), HELD))
    }
}
