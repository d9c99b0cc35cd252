//! The backward pass: each tile of the map gathers from the bins that touch it.

use super::Maxima;
use super::bins::{Bins, Purpose};
use super::options::Method;
use super::problem::Problem;
use crate::gpu::{Axis, Cost, Kernel, Span, Storage};
use crate::{Result, Tensor};

/// The ROIs in one word of a mask.
const WORD: usize = 32;

/// A variant of the backward kernels. One workgroup has `channels` of a square of side `tile`.
#[derive(Clone, Copy)]
pub(super) struct Gather {
    method: Method,
    tile: usize,
    channels: usize,
    /// The cells of a column in one invocation, in average pooling and upright align.
    rows: usize,
    narrow: bool,
}

impl Gather {
    /// A `narrow` workgroup has the eight or sixteen invocations that a CPU runs at a time.
    pub fn new(method: Method, channel_group: usize, narrow: bool) -> Self {
        let narrow = narrow && channel_group > 1;
        let (tile, channels, rows) = match (method, narrow) {
            (Method::Max, true) => (16, 8, 1),
            (Method::Max, false) => (8, 32, 1),
            (Method::Rotated, true) => (4, channel_group, 1),
            (Method::Rotated, false) => (8, channel_group, 1),
            (_, true) => (8, channel_group, 8),
            (_, false) => (8, channel_group, 2),
        };
        Self { method, tile, channels, rows, narrow }
    }

    pub fn kernel(self) -> Kernel {
        let kernel = match self.method {
            Method::Max => Kernel::new("roi/backward_max"),
            Method::Rotated => Kernel::new("roi/rotated/backward"),
            _ => Kernel::new("roi/backward").with("rows", self.rows),
        };
        let kernel = if self.narrow { kernel.labelled("narrow") } else { kernel };
        (kernel.with("method", self.method.name()))
            .with("channels", self.channels)
            .with("tile", self.tile)
    }

    fn cost(self, problem: &Problem<'_>, tile: [usize; 7]) -> Cost {
        let [images, channels, rows, columns, rois, down, across] = tile;
        let (groups, words) = (channels.div_ceil(self.channels), rois / WORD + 2);
        let [high, wide] = [rows, columns].map(|cells| cells.div_ceil(self.tile));
        let one_roi = match self.method {
            Method::Rotated => problem.rotated_gather_cost(tile, self.channels),
            _ => self.separable_cost([high, wide], [down, across]),
        };
        let [work, steps] = one_roi.map(|amount| amount.saturating_mul(rois as u64));
        let scans = Cost::product([images, high, wide, words]);
        let cells = Cost::product([images, channels, rows, columns]);
        let per_group = work.saturating_add(scans.saturating_mul(8 * Cost::ACCESS));
        let work = per_group.saturating_mul(groups as u64).saturating_add(cells * Cost::ACCESS);
        let steps = steps.saturating_add((3 * words + 2 * self.tile + 4) as u64);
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

pub(super) fn cull_kernel(method: Method) -> Kernel {
    Kernel::new("roi/cull").with("method", method.of_bins().name())
}

impl Problem<'_> {
    /// The input's gradient. Max pooling needs its `maxima`.
    pub(super) fn backward(&self, grad_output: &Tensor, maxima: Option<Maxima>) -> Result<Tensor> {
        let (call, shape) = (self.call, self.output_shape());
        call.expect_shape("grad_output", grad_output, &shape, "the output")?;
        grad_output.warn_if_tracked(call.op, "grad_output");
        let grad_input = call.filled(&self.map, 0.0f32)?;

        let per_roi = shape[1..].iter().product::<usize>();
        let strips = self.map[0] * self.strips(0) + self.strips(1);
        // Counted even when they were kept, so that both ways sum in the same order.
        let maxima_bytes = maxima.map_or(0, |_| 8 * per_roi as u64);
        for block in self.blocks(strips.div_ceil(8) as u64 + maxima_bytes) {
            let bins = self.bins(block, Purpose::Backward)?;
            let found;
            let argmax = match maxima {
                None => None,
                Some(Maxima::Kept(argmax)) => Some((argmax.storage(), shape[0].into())),
                Some(Maxima::In(input)) => {
                    let values = call.scratch(block.len() * per_roi)?;
                    found = call.scratch(block.len() * per_roi)?;
                    self.forward(&bins, input, &values, Some(&found), block)?;
                    Some((&found, block))
                }
            };
            self.gather(&bins, grad_output, argmax, &grad_input)?;
            // With an empty map nothing is launched, but a strict call must still fail.
            grad_input.storage().inherit(&bins.storage);
        }
        Ok(grad_input)
    }

    fn variant(&self) -> Gather {
        let narrow = self.call.gpu.policy().kernels.narrow_workgroups;
        Gather::new(self.method(), self.channel_group(), narrow)
    }

    /// The tiles along the map's rows (axis 0) or columns (axis 1).
    fn strips(&self, axis: usize) -> usize {
        self.map[2 + axis].div_ceil(self.variant().tile)
    }

    /// A bit for each ROI and strip along `axis`, set if they meet. Rows have strips per image.
    fn masks(&self, bins: &Bins, axis: usize) -> Result<Storage> {
        let (block, by_image) = (bins.block, axis == 0);
        let images = if by_image { self.map[0] } else { 1 };
        let dims = [images, self.strips(axis), block.len().div_ceil(WORD)];
        let masks = self.call.scratch(dims.iter().product())?;
        let edges = [0, self.bin_counts()[0], self.slots()];
        let axes = [
            Axis::parallel("images", dims[0]),
            Axis::parallel("strips", dims[1]),
            Axis::parallel("words", dims[2]),
            Axis::summed("slots", Span::new(edges[axis], edges[axis + 1])),
        ];
        let rois = move |[_, _, words, _]: [Span; 4]| {
            let roi = |word| block.end.min(block.start + WORD * word);
            Span::new(roi(words.start), roi(words.end))
        };
        let slots = Span::all(self.slots());
        self.with_rois(self.call.job(cull_kernel(self.method()), axes), rois)
            .param("block", block)
            .param("strip_cells", self.variant().tile)
            .param("by_image", by_image)
            .read("bins", &bins.storage, [block, slots], move |tile| [rois(tile), tile[3]])
            .write("masks", &masks, dims, |[images, strips, words, _]| [images, strips, words])
            .run(|[images, strips, words, slots]| {
                let steps = (WORD.min(block.len()) * (slots.len() + 2) + 1) as u64;
                let invocations = Cost::product([images.len(), strips.len(), words.len()]);
                Cost::flat(invocations, 64, steps, steps)
            })?;
        Ok(masks)
    }

    /// Adds the gradient of the ROIs of `bins`. `argmax` comes with the ROIs that it holds.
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
        let (row_masks, column_masks) = (self.masks(bins, 0)?, self.masks(bins, 1)?);
        // Under very low limits, a workgroup's whole tile would not fit one binding.
        let room = self.call.gpu.policy().scratch_bytes.min(self.call.gpu.limits().binding_bytes);
        let granule = gather.channels.min(room as usize / (4 * side * side));
        let axes = [
            Axis::parallel("images", batch),
            Axis::parallel("channels", channels).granule(granule),
            Axis::parallel("rows", height).granule(side),
            Axis::parallel("columns", width).granule(side),
            Axis::summed("roi_rows", block),
            Axis::summed("bin_rows", self.settings.output_size[0]),
            Axis::summed("bin_columns", self.settings.output_size[1]),
        ];
        let words =
            |rois: Span| Span::new(rois.start - block.start, rois.end - block.start).blocks(WORD);
        let all_words = words(block).len();
        let pooled = |[_, c, _, _, rois, down, across]: [Span; 7]| [rois, c, down, across];
        let job = self.with_sizes(self.call.job(gather.kernel(), axes));
        bins.read_by(job, |tile| tile[4])
            .param("block", block)
            .read("row_masks", &row_masks, [batch, self.strips(0), all_words], |tile| {
                [tile[0], tile[2].blocks(side), words(tile[4])]
            })
            .read("column_masks", &column_masks, [self.strips(1), all_words], |tile| {
                [tile[3].blocks(side), words(tile[4])]
            })
            .read("grad_output", grad_output.storage(), self.output_shape(), pooled)
            .read("argmax", argmax, self.output_part(held.unwrap_or(block)), pooled)
            .update("grad_input", grad_input.storage(), self.map, |[n, c, y, x, ..]| [n, c, y, x])
            .run(|tile| gather.cost(self, tile.map(Span::len)))
    }
}
