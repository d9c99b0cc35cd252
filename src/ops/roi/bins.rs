//! From boxes to bins, and the report of rows that are not valid.

use super::options::Method;
use super::problem::Problem;
use super::rotated;
use crate::Result;
use crate::gpu::{Axis, Cost, Job, Kernel, Span, Storage};
use crate::ops::Angles;

/// The loop steps of one bin or lattice: at most ten divisions of 58, and the other loops.
const STEPS: u64 = 720;
/// The work of one bin, as a number of memory accesses.
const ACCESSES: u64 = 1024;

pub(super) fn kernel(method: Method) -> Kernel {
    if method == Method::Rotated {
        return rotated::prepare_kernel();
    }
    Kernel::new("roi/prepare").with("method", method.of_bins().name())
}

/// Only a forward pass counts invalid rows, or a training step would count each one twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Forward,
    Backward,
}

/// The bins of a block of ROIs.
pub(super) struct Bins {
    pub storage: Storage,
    pub block: Span,
    slots: Span,
    lattices: Option<Storage>,
}

impl Bins {
    /// Lets a kernel read the bins of the ROIs that `rois` gives for a tile.
    pub fn read_by<'a, const N: usize>(
        &'a self,
        job: Job<'a, N>,
        rois: impl Fn([Span; N]) -> Span + Copy + 'a,
    ) -> Job<'a, N> {
        let dims = [self.block, self.slots];
        job.read("bins", &self.storage, dims, move |tile| [rois(tile), self.slots]).read(
            "lattices",
            self.lattices.as_ref(),
            [self.block],
            move |tile| [rois(tile)],
        )
    }
}

fn words_of(value: f64) -> [u32; 2] {
    [value.to_bits() as u32, (value.to_bits() >> 32) as u32]
}

impl Problem<'_> {
    pub(super) fn bins(&self, block: Span, purpose: Purpose) -> Result<Bins> {
        let (settings, slots) = (self.settings, Span::all(self.slots()));
        let storage = self.call.scratch(block.len() * slots.len() * self.method().bin_words())?;
        let lattices = self.lattice_words().map(|words| self.call.scratch(block.len() * words));
        let lattices = lattices.transpose()?;
        // One invocation makes both bins of a rotated ROI.
        let together = if lattices.is_some() { slots.len() } else { 1 };
        let axes =
            [Axis::parallel("rows", block), Axis::parallel("slots", slots).granule(together)];
        let job = self.with_sizes(self.call.job(kernel(self.method()), axes));
        self.with_rois(job, |[rows, _]| rows)
            .param("batch", self.map[0])
            .param("spatial_scale", words_of(settings.spatial_scale))
            .param("pad_ratio", words_of(settings.pad_ratio))
            .param("sampling_ratio", settings.sampling_ratio.unwrap_or(0))
            .param("aligned", settings.aligned)
            .param("angles", settings.angles.map_or(0, Angles::code))
            .write("bins", &storage, [block, slots], |tile| tile)
            .write("lattices", lattices.as_ref(), [block], |[rows, _]| [rows])
            .on_report(self.reporter(purpose))
            .run(|[rows, slots]| {
                let invocations = Cost::product([rows.len(), slots.len() / together]);
                Cost::flat(invocations, 64, ACCESSES, STEPS)
            })?;
        Ok(Bins { storage, block, slots, lattices })
    }
}
