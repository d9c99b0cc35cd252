//! The backward pass, in which each tile of the map gathers from the bins that touch it.

use super::Maxima;
use super::bins::{Bins, Purpose};
use super::lists::WORD;
use super::options::Method;
use super::problem::Problem;
use crate::gpu::{Axis, Cost, Kernel, Span, Storage};
use crate::{DType, Result, Tensor};

/// A variant of the backward kernels. One workgroup has `channels` of a square of side `tile`.
#[derive(Clone, Copy)]
pub(super) struct Gather {
    method: Method,
    tile: usize,
    channels: usize,
    /// The cells of a column in one invocation. Max pooling and rotated align take only one.
    rows: usize,
    narrow: bool,
    /// The lanes that share their loads, in the upright kernel.
    subgroup_size: usize,
}

impl Gather {
    /// A `narrow` workgroup has the eight or sixteen invocations that a CPU runs at a time.
    /// With `broadcasts`, the device has subgroups of at least eight.
    pub fn new(method: Method, channel_group: usize, narrow: bool, broadcasts: bool) -> Self {
        let narrow = narrow && channel_group > 1 && method != Method::Max;
        let subgroup_size = if narrow && broadcasts { 8 } else { 1 };
        let (tile, rows) = match (method, narrow) {
            (Method::Rotated, true) => (4, 1),
            (Method::Max | Method::Rotated, _) => (8, 1),
            (_, true) => (8, 8),
            (_, false) => (8, 2),
        };
        Self { method, tile, channels: channel_group, rows, narrow, subgroup_size }
    }

    pub fn kernel(self) -> Kernel {
        let kernel = match self.method {
            Method::Rotated => Kernel::new("roi/rotated/backward"),
            _ => Kernel::new("roi/backward")
                .with("rows", self.rows)
                .with("subgroup_size", self.subgroup_size),
        };
        let kernel = if self.narrow { kernel.labelled("narrow") } else { kernel };
        (kernel.with("method", self.method.name()))
            .with("channels", self.channels)
            .with("tile", self.tile)
    }

    fn cost(self, problem: &Problem<'_>, tile: [usize; 7]) -> Cost {
        let [images, channels, rows, columns, rois, down, across] = tile;
        // Each bin that has a plane also has workgroups of its own.
        let [planes, down, across] =
            if problem.settings.by_position { [down * across, 1, 1] } else { [1, down, across] };
        let (groups, words) = (planes * channels.div_ceil(self.channels), rois / WORD + 2);
        let [high, wide] = [rows, columns].map(|cells| cells.div_ceil(self.tile));
        let one_roi = match self.method {
            Method::Rotated => problem.rotated_gather_cost(tile, self.channels),
            _ => self.separable_cost([high, wide], [down, across]),
        };
        let [work, steps] = one_roi.map(|amount| amount.saturating_mul(rois as u64));
        let cells = Cost::product([images, channels, planes, rows, columns]);
        let work = work.saturating_mul(groups as u64).saturating_add(cells * Cost::ACCESS);
        let steps = steps.saturating_add((rois + words + self.tile + 4) as u64);
        // All bins of a tiny ROI add to one cell. The upright kernels sum each row of them apart.
        let terms = match self.method {
            Method::Rotated => Cost::product([rois, down, across]),
            _ => Cost::product([rois, down]).saturating_add(across as u64),
        };
        Cost::new([wide, high, images * groups], work, steps).summing(terms)
    }

    /// The work and the loop steps of one upright ROI, for so many tiles and bins.
    fn separable_cost(self, [high, wide]: [usize; 2], [down, across]: [usize; 2]) -> [u64; 2] {
        // An ROI lies in one image, and the bins along an axis overlap by less than a tile.
        let meetings = |tiles: usize, bins: usize| tiles.saturating_mul(bins).min(tiles + 2 * bins);
        let visits = Cost::product([meetings(high, down), meetings(wide, across)]);
        let searches = Cost::product([high, wide, down + across]);
        // A visit takes 64 multiply-adds per channel, or four accesses.
        let work = (visits.saturating_mul((64 * (self.channels + 4)) as u64))
            .saturating_add(searches.saturating_mul(8 * Cost::ACCESS));
        [work, Cost::product([down + 1, across + 4])]
    }
}

impl Problem<'_> {
    /// The input's gradient. Max pooling needs its `maxima`.
    pub(super) fn backward(&self, grad_output: &Tensor, maxima: Option<Maxima>) -> Result<Tensor> {
        let (call, shape) = (self.call, self.output_shape());
        call.expect_shape("grad_output", grad_output, &shape, "the output")?;
        grad_output.warn_if_tracked(call.op, "grad_output");
        let grad_input = call.output(&self.input_shape(), DType::F32)?;

        let per_roi = shape[1..].iter().product::<usize>();
        let packed = match maxima {
            Some(Maxima::In(input)) => self.packed(input, true)?,
            _ => None,
        };
        // Counted even when they were kept, so that both ways sum in the same order.
        let maxima_bytes = maxima.map_or(0, |_| 8 * per_roi as u64);
        for block in self.blocks(self.list_bytes(self.variant().tile) + maxima_bytes) {
            let bins = self.bins(block, Purpose::Backward)?;
            let found;
            let argmax = match maxima {
                None => None,
                Some(Maxima::Kept(argmax)) => Some((argmax.storage(), shape[0].into())),
                Some(Maxima::In(input)) => {
                    let values = call.scratch(block.len() * per_roi)?;
                    found = call.scratch(block.len() * per_roi)?;
                    self.forward(&bins, input, packed.as_ref(), &values, Some(&found), block)?;
                    Some((&found, block))
                }
            };
            match argmax.filter(|_| self.is_narrow_max()) {
                Some(argmax) => self.scatter(block, grad_output, argmax, &grad_input)?,
                None => self.gather(&bins, grad_output, argmax, &grad_input)?,
            }
            // With an empty map nothing is launched, but a strict call must still fail.
            grad_input.storage().inherit(&bins.storage);
        }
        Ok(grad_input)
    }

    fn variant(&self) -> Gather {
        let policy = self.call.gpu.policy();
        let (narrow, broadcasts) =
            (policy.kernels.narrow_workgroups, policy.lanes.subgroup_size == 8);
        Gather::new(self.method(), self.channel_group(), narrow, broadcasts)
    }

    /// Adds the gradient of the ROIs of `bins` to that of those before. `argmax` comes with the
    /// ROIs that it holds.
    fn gather(
        &self,
        bins: &Bins,
        grad_output: &Tensor,
        argmax: Option<(&Storage, Span)>,
        grad_input: &Tensor,
    ) -> Result<()> {
        let [batch, channels, height, width] = self.map;
        let gather @ Gather { tile: side, .. } = self.variant();
        let (block, (argmax, held)) = (bins.block, argmax.unzip());
        let lists = self.lists(bins, side)?;
        // Under very low limits, a workgroup's whole tile would not fit one binding.
        let granule = gather.channels.min(self.call.bindable_words() / (side * side));
        let of_bins = |name, len: usize| match self.settings.by_position {
            true => Axis::parallel(name, len),
            false => Axis::summed(name, len),
        };
        let axes = [
            Axis::parallel("images", batch),
            Axis::parallel("channels", channels).granule(granule),
            Axis::parallel("rows", height).granule(side),
            Axis::parallel("columns", width).granule(side),
            Axis::summed("roi_rows", block).part_of(self.roi_count),
            of_bins("bin_rows", self.settings.output_size[0]),
            of_bins("bin_columns", self.settings.output_size[1]),
        ];
        let words =
            |rois: Span| Span::new(rois.start - block.start, rois.end - block.start).blocks(WORD);
        let pooled = |[_, c, _, _, rois, down, across]: [Span; 7]| [rois, c, down, across];
        let job = self.with_sizes(self.call.job(gather.kernel(), axes));
        let job = bins
            .read_by(job, |tile| tile[4])
            .param("block", block)
            .read(
                "lists",
                &lists,
                self.list_dims(block, side),
                |[n, _, y, x, rois, down, across]| {
                    let tiles = |bins, cells: Span, size: usize| {
                        self.in_planes([bins, cells.blocks(side)], size.div_ceil(side))
                    };
                    [words(rois), n, tiles(down, y, height), tiles(across, x, width)]
                },
            )
            .read("grad_output", grad_output.storage(), self.output_shape(), pooled)
            .read("argmax", argmax, self.output_part(held.unwrap_or(block)), pooled);
        let (storage, dims) = (grad_input.storage(), self.map_dims());
        let cells =
            |[n, c, y, x, _, down, across]: [Span; 7]| [n, c, self.planes_of([down, across]), y, x];
        // The planes of a box of bins have others between them.
        match self.settings.by_position {
            true => job.update("grad_input", storage, dims, cells),
            false => job.write("grad_input", storage, dims, cells),
        }
        .run(|tile| gather.cost(self, tile.map(Span::len)))
    }
}
