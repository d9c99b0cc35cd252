//! Values for every label of every pixel, in the layout that the filters want.

use super::Slab;
use super::quads::for_device;
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};
use crate::{Result, Tensor};

/// The most invocations that share a row, in `shaders/crf/row_team.wgsl`.
const MOST_LANES: usize = 32;

fn planes_kernel(packs: bool) -> Kernel {
    Kernel::new("crf/planes").with("packs", packs)
}

/// The softmax, and its gradient.
pub(super) fn softmax_kernels() -> [Kernel; 2] {
    [Kernel::new("crf/softmax"), Kernel::new("crf/softmax_gradient")]
}

pub(super) fn kernels() -> [Kernel; 2] {
    [planes_kernel(true), planes_kernel(false)]
}

/// A row for each pixel of a slab, with its labels in *quads* of four, padded with zeros.
pub(super) struct Field {
    pub storage: Storage,
    pub slab: Slab,
    pub labels: usize,
}

impl Field {
    /// It holds garbage until it is written.
    pub fn new(call: Call<'_>, slab: Slab, labels: usize) -> Result<Self> {
        let storage = call.scratch(slab.pixels() * labels.next_multiple_of(4))?;
        Ok(Self { storage, slab, labels })
    }

    pub fn quads(&self) -> usize {
        self.labels.div_ceil(4)
    }

    pub fn dims(&self) -> [usize; 2] {
        [self.slab.pixels(), self.quads()]
    }

    /// One slab of `planes`, which is `[N, L, H, W]`, or the logarithms of its probabilities.
    pub fn pack(
        call: Call<'_>,
        planes: &Tensor,
        slab: Slab,
        takes_logarithm: bool,
    ) -> Result<Self> {
        let field = Self::new(call, slab, planes.shape()[1])?;
        field.transpose(call, planes, true, takes_logarithm)?;
        Ok(field)
    }

    /// Writes this slab of `planes`.
    pub fn unpack(&self, call: Call<'_>, planes: &Tensor) -> Result<()> {
        self.transpose(call, planes, false, false)
    }

    fn transpose(&self, call: Call<'_>, planes: &Tensor, packs: bool, log: bool) -> Result<()> {
        let (slab, labels) = (self.slab, self.labels);
        let dims = [slab.images, slab.cells().into(), self.quads().into()];
        let axes = [0, 1, 2].map(|i| Axis::parallel(["images", "cells", "quads"][i], dims[i]));
        let job = (call.job(planes_kernel(packs), axes))
            .param("labels", labels)
            .param("takes_logarithm", log);
        let (planes, whole) = (planes.storage(), [slab.batch, labels, slab.cells()]);
        let part = |[images, cells, quads]: [Span; 3]| [images, quads.elements(4, labels), cells];
        match packs {
            true => {
                job.read("planes", planes, whole, part).write("field", &self.storage, dims, |t| t)
            }
            false => {
                job.write("planes", planes, whole, part).read("field", &self.storage, dims, |t| t)
            }
        }
        .run(|[images, cells, quads]| {
            let quads = quads.len() as u64;
            Cost::flat(Cost::product([images.len(), cells.len()]), 128, 8 * quads, quads + 1)
        })
    }

    fn lanes(&self, call: Call<'_>) -> usize {
        if call.is_coalesced() { self.quads().min(MOST_LANES).next_power_of_two() } else { 1 }
    }

    /// A job in which each team takes a whole row.
    fn by_teams<'a>(&self, call: Call<'a>, kernel: Kernel) -> Job<'a, 1> {
        call.job(for_device(call, kernel), [Axis::parallel("pixels", self.slab.pixels())])
            .param("labels", self.labels)
            .param("lanes", self.lanes(call))
    }

    /// Its cost, where each quad is read or written so many times.
    fn cost_of_teams(&self, call: Call<'_>, accesses: u64) -> impl Fn([Span; 1]) -> Cost + use<> {
        let (lanes, size) = (self.lanes(call), call.team_workgroup_size());
        let each = self.quads().div_ceil(lanes) as u64;
        let steps = 3 * (each + 1) + 2 * u64::from(lanes.ilog2() + 1);
        move |[pixels]| {
            Cost::flat(Cost::product([pixels.len(), lanes]), size, 4 * accesses * each, steps)
        }
    }

    /// The box that some pixels touch.
    pub fn rows(&self) -> impl Fn([Span; 1]) -> [Span; 2] + use<> {
        let quads = Span::all(self.quads());
        move |[pixels]| [pixels, quads]
    }

    /// The cost of an invocation for each, where each quad is read or written so many times.
    pub fn cost_of_rows(&self, accesses: u64) -> impl Fn([Span; 1]) -> Cost + use<> {
        let quads = self.quads() as u64;
        move |[pixels]| Cost::flat(pixels.len() as u64, 128, 4 * accesses * quads, 2 * quads + 2)
    }

    pub fn copy(&self, call: Call<'_>) -> Result<Self> {
        let copy = Self::new(call, self.slab, self.labels)?;
        let all = [1, 1, 1, self.slab.pixels(), 4 * self.quads()].map(Span::all);
        call.copy_box(self.storage.holding(all), copy.storage.holding(all), all).map(|()| copy)
    }

    /// In place, since a large field is far from any cache.
    pub fn softmax(self, call: Call<'_>) -> Result<Self> {
        let [kernel, _] = softmax_kernels();
        self.by_teams(call, kernel)
            .update("field", &self.storage, self.dims(), self.rows())
            .run(self.cost_of_teams(call, 4))?;
        Ok(self)
    }

    /// Turns the `gradient` of these probabilities into that of their logits, and adds it to `total`.
    pub fn softmax_backward(&self, call: Call<'_>, gradient: &Self, total: &Self) -> Result<()> {
        let [_, kernel] = softmax_kernels();
        self.by_teams(call, kernel)
            .read("probabilities", &self.storage, self.dims(), self.rows())
            .update("gradient", &gradient.storage, self.dims(), self.rows())
            .update("total", &total.storage, self.dims(), self.rows())
            .run(self.cost_of_teams(call, 7))
    }
}
