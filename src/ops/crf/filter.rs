//! Filtering a field on a lattice: splat, blur and slice.

use super::bands::{Band, Indexed, hull, index_ranges};
use super::field::Field;
use super::lattice::{Lattice, RUN};
use super::matrices::{Product, mix};
use super::quads::{for_device, held};
use super::splat::{self, Splat};
use super::{CrfNormalization, both};
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::elementwise::Function;
use crate::{DType, Result, Tensor};

/// The corners that one launch of a slice takes: for a place alone, and for more features.
const FEW_CORNERS: usize = 3;
const MOST_CORNERS: usize = 6;

fn blur_kernel() -> Kernel {
    Kernel::new("crf/blur")
}

fn slice_kernel(corners: usize) -> Kernel {
    let corners = if corners <= FEW_CORNERS { FEW_CORNERS } else { MOST_CORNERS };
    Kernel::new("crf/slice").with("corners", corners)
}

pub(super) fn kernels() -> [Kernel; 5] {
    let [few, most] = [FEW_CORNERS, MOST_CORNERS].map(slice_kernel);
    [splat::kernel(true), splat::kernel(false), blur_kernel(), few, most]
}

/// What a filtered row is multiplied by.
pub(super) enum Weight {
    Number(f32),
    /// As [`mix`] takes it.
    Matrix(Tensor),
}

/// What a filter's result is added to.
#[derive(Clone, Copy)]
pub(super) enum Onto<'a> {
    Nothing,
    Base(&'a Field),
    Output,
}

/// One way through a lattice.
#[derive(Clone, Copy)]
struct Pass<'a> {
    is_transposed: bool,
    /// What pixels are divided by, before the splat and after the slice.
    before: Option<&'a Storage>,
    after: Option<&'a Storage>,
    /// Of the vertices' values, which must be in one group.
    product: Option<Product<'a>>,
    factor: f32,
    onto: Onto<'a>,
}

impl Pass<'_> {
    const PLAIN: Self = Self {
        is_transposed: false,
        before: None,
        after: None,
        product: None,
        factor: 1.0,
        onto: Onto::Nothing,
    };
}

/// A lattice's splat, blur and slice `K`, normalised.
pub(super) struct Filter {
    route: Route,
    /// What pixels are divided by, before `K` and after it.
    before: Option<Tensor>,
    after: Option<Tensor>,
    gain: f32,
}

impl Filter {
    /// For fields of so many `labels`.
    pub fn new(
        call: Call<'_>,
        lattice: Lattice,
        normalization: CrfNormalization,
        labels: usize,
    ) -> Result<Self> {
        let features = lattice.corners as i32 - 1;
        let route = Route::new(call, lattice, labels.div_ceil(4))?;
        // The gain cancels in any quotient.
        let (before, after, gain) = match normalization {
            CrfNormalization::None => (None, None, 1.0 / (1.0 + 0.5f32.powi(features))),
            CrfNormalization::Before => (Some(route.totals(call)?), None, 1.0),
            CrfNormalization::After => (None, Some(route.totals(call)?), 1.0),
            CrfNormalization::Symmetric => {
                let roots = Function::Sqrt.of(call, [(&route.totals(call)?).into()])?;
                (Some(roots.clone()), Some(roots), 1.0)
            }
        };
        Ok(Self { route, before, after, gain })
    }

    fn pass<'a>(&'a self, factor: f32, onto: Onto<'a>) -> Pass<'a> {
        let [before, after] = [&self.before, &self.after].map(|t| t.as_ref().map(Tensor::storage));
        Pass { before, after, factor: self.gain * factor, onto, ..Pass::PLAIN }
    }

    /// Adds the filtered `probabilities` times `weight` `onto` something, to give `output`.
    pub fn add(
        &self,
        call: Call<'_>,
        probabilities: &Field,
        weight: &Weight,
        onto: Onto<'_>,
        output: &Field,
    ) -> Result<()> {
        let route = &self.route;
        let matrix = match weight {
            Weight::Number(factor) => {
                return route.run(call, self.pass(*factor, onto), probabilities, output);
            }
            Weight::Matrix(matrix) => matrix,
        };
        // The matrix commutes with the filter, so it goes where there are fewer rows. A vertex may
        // sum every pixel, and each axis of the blur doubles that, so it is scaled not to overflow.
        let Lattice { slab, corners, .. } = route.lattice;
        let factor = ((slab.cells().next_power_of_two() as u64) << corners) as f32;
        let (product, pass) = (Product { matrix, scale: 1.0 / factor }, self.pass(factor, onto));
        if has_few_vertices(&route.lattice) {
            return route.run(call, Pass { product: Some(product), ..pass }, probabilities, output);
        }
        let mixed = Field::new(call, slab, probabilities.labels)?;
        mix(call, &probabilities.storage, mixed.dims(), product, false, &mixed.storage)?;
        route.run(call, pass, &mixed, output)
    }

    /// Adds the transposed filter of `input` times `factor` `onto` something, to give `output`.
    pub fn add_transposed(
        &self,
        call: Call<'_>,
        input: &Field,
        factor: f32,
        onto: Onto<'_>,
        output: &Field,
    ) -> Result<()> {
        let pass = self.pass(factor, onto);
        let pass = Pass { is_transposed: true, before: pass.after, after: pass.before, ..pass };
        self.route.run(call, pass, input, output)
    }
}

fn has_few_vertices(lattice: &Lattice) -> bool {
    lattice.vertices <= lattice.slab.pixels()
}

/// A lattice, and how the work on it is cut and ordered.
struct Route {
    lattice: Lattice,
    /// The most quads in a group.
    group_quads: usize,
    splat: Splat,
    /// For each axis.
    blur_bands: Vec<Vec<Band>>,
    slice_bands: Vec<Band>,
}

impl Route {
    fn new(call: Call<'_>, lattice: Lattice, quads: usize) -> Result<Self> {
        let (vertices, pixels, corners) =
            (lattice.vertices, lattice.slab.pixels(), lattice.corners);
        // Each corner of each pixel may be a vertex. Where they outnumber the pixels, their
        // values are held for a group of quads at a time.
        let room =
            (call.gpu.policy().memory_bytes / 8).min(call.gpu.limits().binding_bytes) as usize;
        let most = match has_few_vertices(&lattice) {
            true => quads,
            false => (room / 16 / vertices.max(RUN)).max(1),
        };
        let group_quads = quads.div_ceil(quads.div_ceil(most));

        let values = Indexed::new(call, vertices, group_quads);
        let mut blur_bands = vec![values.one_band(vertices); corners];
        let mut slice_bands = values.one_band(pixels);
        if !values.fits() {
            for (bands, sides) in blur_bands.iter_mut().zip(&lattice.neighbours) {
                let [ahead, behind] =
                    both(|side| index_ranges(call, &sides[side], [vertices, 1], 1))?;
                // The kernel needs a row to load even where no vertex has a neighbour.
                *bands =
                    values.bands(vertices, 1, |rows| hull(rows, hull(ahead(rows), behind(rows))));
            }
            let reach_of =
                index_ranges(call, &lattice.corner_vertices, [pixels, corners], corners)?;
            slice_bands = values.bands(pixels, 1, reach_of);
        }
        let splat = Splat::new(call, &lattice, quads)?;
        Ok(Self { lattice, group_quads, splat, blur_bands, slice_bands })
    }

    /// `K(1)` at each pixel.
    fn totals(&self, call: Call<'_>) -> Result<Tensor> {
        let (slab, pixels) = (self.lattice.slab, self.lattice.slab.pixels());
        let [ones, sums] = both(|_| Field::new(call, slab, 1))?;
        call.fill(&ones.storage, 1f32.to_bits())?;
        self.run(call, Pass::PLAIN, &ones, &sums)?;
        let totals = call.output(&[pixels], DType::F32)?;
        let [quads, column] = [4, 1].map(|width| [1, 1, 1, pixels, width].map(Span::all));
        call.copy_box(sums.storage.holding(quads), totals.storage().holding(column), column)?;
        Ok(totals)
    }

    fn run(&self, call: Call<'_>, pass: Pass<'_>, input: &Field, output: &Field) -> Result<()> {
        let (lattice, quads) = (&self.lattice, input.quads());
        let size = self.group_quads.min(quads);
        let [mut values, mut spare] = both(|_| call.scratch(4 * size * lattice.vertices))?;
        let mut axes: Vec<_> = lattice.neighbours.iter().zip(&self.blur_bands).collect();
        if pass.is_transposed {
            axes.reverse();
        }
        for start in (0..quads).step_by(size) {
            let group = Group { call, lattice, quads: Span::new(start, quads.min(start + size)) };
            self.splat.apply(group, input, pass.before, &values)?;
            for &(neighbours, bands) in &axes {
                bands.iter().try_for_each(|&band| group.blur(band, neighbours, &values, &spare))?;
                std::mem::swap(&mut values, &mut spare);
            }
            if let Some(product) = pass.product {
                mix(call, &values, [lattice.vertices, quads], product, false, &spare)?;
                std::mem::swap(&mut values, &mut spare);
            }
            for &band in &self.slice_bands {
                for first in (0..lattice.corners).step_by(MOST_CORNERS) {
                    let corners = Span::new(first, lattice.corners.min(first + MOST_CORNERS));
                    let onto = if first == 0 { pass.onto } else { Onto::Output };
                    group.slice(band, corners, &values, Pass { onto, ..pass }, output)?;
                }
            }
        }
        Ok(())
    }
}

/// The work on some quads of a field.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub call: Call<'a>,
    pub lattice: &'a Lattice,
    pub quads: Span,
}

impl Group<'_> {
    /// The cost of `rows` that take so many `accesses` in all, for each quad.
    pub fn cost(self, rows: Span, accesses: usize, steps: usize) -> Cost {
        let invocations = Cost::product([rows.len(), self.quads.len().div_ceil(held(self.call))]);
        let work = Cost::product([accesses, self.quads.len(), Cost::ACCESS as usize]);
        Cost { work, ..Cost::flat(invocations, 128, 0, steps as u64 + 1) }
    }

    fn blur(
        self,
        band: Band,
        [ahead, behind]: &[Storage; 2],
        values: &Storage,
        output: &Storage,
    ) -> Result<()> {
        let (vertices, quads) = (self.lattice.vertices, self.quads);
        let (dims, own) = ([vertices.into(), quads], |[vertices, _]: [Span; 2]| [vertices, quads]);
        let axes = [Axis::parallel("vertices", band.rows), Axis::summed("shard", band.reach)];
        (self.call.job(for_device(self.call, blur_kernel()), axes))
            .param("group", quads)
            .read("ahead", ahead, [vertices], |[vertices, _]| [vertices])
            .read("behind", behind, [vertices], |[vertices, _]| [vertices])
            .read("values", values, dims, own)
            .read("others", values, dims, |[_, shard]| [shard, quads])
            .write("output", output, dims, own)
            .run(|[vertices, _]| self.cost(vertices, 17 * vertices.len(), held(self.call)))
    }

    fn slice(
        self,
        band: Band,
        taken: Span,
        values: &Storage,
        pass: Pass<'_>,
        output: &Field,
    ) -> Result<()> {
        let (&Lattice { vertices, corners, slab, .. }, quads) = (self.lattice, self.quads);
        let (pixels, dims) = (slab.pixels(), output.dims());
        let base = if let Onto::Base(base) = pass.onto { Some(&base.storage) } else { None };
        let adds = matches!(pass.onto, Onto::Output);
        let of_corners = |[pixels, _]: [Span; 2]| [pixels, corners.into()];
        let own = |[pixels, _]: [Span; 2]| [pixels, quads];
        let axes = [Axis::parallel("pixels", band.rows), Axis::summed("shard", band.reach)];
        let job = (self.call.job(for_device(self.call, slice_kernel(taken.len())), axes))
            .param("corners", taken)
            .param("group", quads)
            .param("factor", pass.factor)
            .param("normalises", pass.after.is_some())
            .param("has_base", base.is_some())
            .param("adds", adds)
            .read("corner_vertices", &self.lattice.corner_vertices, [pixels, corners], of_corners)
            .read("corner_weights", &self.lattice.corner_weights, [pixels, corners], of_corners)
            .read("totals", pass.after, [pixels], |[pixels, _]| [pixels])
            .read("values", values, [vertices.into(), quads], |[_, shard]| [shard, quads])
            .read("base", base, dims, own);
        match adds {
            true => job.update("output", &output.storage, dims, own),
            false => job.write("output", &output.storage, dims, own),
        }
        .run(|[pixels, _]| self.cost(pixels, 5 * (taken.len() + 2) * pixels.len(), held(self.call)))
    }
}
