//! The forward pass over a block of ROIs.

use super::bins::Bins;
use super::narrow::Packed;
use super::options::Method;
use super::problem::Problem;
use crate::gpu::{Axis, Cost, Kernel, Span, Storage};
use crate::{Result, Tensor};

/// The cells of the map that stay in the cache while all ROIs pass over them.
const CACHED_CELLS: usize = 1 << 20;

pub(super) fn kernel(method: Method, channels: usize, argmax: bool) -> Kernel {
    let kernel = match method {
        Method::Rotated => Kernel::new("roi/rotated/forward"),
        _ => Kernel::new("roi/forward").with("argmax", argmax),
    };
    kernel.with("method", method.name()).with("channels", channels)
}

impl Problem<'_> {
    /// Pools the ROIs of `bins` into `output` and `argmax`, which hold the ROIs `held`.
    pub(super) fn forward(
        &self,
        bins: &Bins,
        input: &Tensor,
        packed: Option<&Packed>,
        output: &Storage,
        argmax: Option<&Storage>,
        held: Span,
    ) -> Result<()> {
        if let Some(packed) = packed {
            return self.forward_packed(bins, packed, output, argmax, held);
        }
        let ([batch, channels, height, width], group) = (self.map, self.channel_group());
        // The host does not know the boxes, so any bin may cover all of any image.
        let axes = [
            Axis::parallel("channels", channels).granule(group),
            Axis::parallel("roi_rows", bins.block),
            Axis::parallel("bin_rows", self.settings.output_size[0]),
            Axis::parallel("bin_columns", self.settings.output_size[1]),
            Axis::summed("images", batch),
            Axis::summed("rows", height),
            Axis::summed("columns", width),
        ];
        let job = self.call.job(kernel(self.method(), group, argmax.is_some()), axes);
        let written = |[c, rois, down, across, ..]: [Span; 7]| [rois, c, down, across];
        bins.read_by(self.with_rois(self.with_sizes(job), |tile| tile[1]), |tile| tile[1])
            .param("cached_groups", self.cached_groups())
            .read("input", input.storage(), self.map_dims(), |[c, _, down, across, n, y, x]| {
                [n, c, self.planes_of([down, across]), y, x]
            })
            .write("output", output, self.output_part(held), written)
            .write("argmax", argmax, self.output_part(held), written)
            .run(|tile| self.forward_cost(tile.map(Span::len)))
    }

    /// The groups of channels that all ROIs pass over together: see `shaders/roi/outputs.wgsl`.
    fn cached_groups(&self) -> usize {
        let group_cells = self.map_dims()[2..].iter().product::<usize>().max(1);
        1 << (CACHED_CELLS / self.channel_group() / group_cells).max(1).ilog2()
    }

    /// The invocations for so many channels, ROIs and bins.
    pub(super) fn forward_invocations(&self, [channels, rois, down, across]: [usize; 4]) -> u64 {
        let groups = channels.div_ceil(self.channel_group());
        let whole_turns = groups.next_multiple_of(self.cached_groups().min(groups));
        Cost::product([whole_turns, rois, down, across])
    }

    fn forward_cost(&self, tile: [usize; 7]) -> Cost {
        if self.method() == Method::Rotated {
            return self.rotated_forward_cost(tile);
        }
        let [channels, rois, down, across, _, rows, columns] = tile;
        let group = self.channel_group();
        // A sample has two cells, and reaching it from the one before takes at most three steps.
        let at_most = |cells: usize, per_sample: usize| {
            self.settings.sampling_ratio.map_or(cells, |ratio| cells.min(per_sample * ratio))
        };
        // Neighbouring bins share at most two cells.
        let read = |cells, bins: usize| {
            at_most(cells, 2).saturating_mul(bins).min(cells + 2 * bins).max(bins)
        };
        let [y_steps, x_steps] = [rows, columns].map(|cells| at_most(cells, 6) as u64);
        let steps = y_steps * (x_steps + 2) + 1;
        let terms = if self.method() == Method::Max { 0 } else { y_steps + x_steps };

        let groups = channels.div_ceil(group);
        let reads = Cost::product([rois, groups, group, read(rows, down), read(columns, across)]);
        let invocations = self.forward_invocations([channels, rois, down, across]);
        let cost = Cost::flat(invocations, 64, group as u64, steps);
        let work = cost.work.saturating_add(reads.saturating_mul(Cost::ACCESS));
        Cost { work, ..cost }.summing(terms)
    }
}
