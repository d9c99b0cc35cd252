//! Max pooling on a CPU, which pays for each load and store, and for each branch that lanes do not
//! share. The lanes of a vector are channels, and move two at a time where they can.

use super::bins::Bins;
use super::options::Method;
use super::problem::Problem;
use crate::gpu::{Axis, Cost, Kernel, Span, Storage};
use crate::{Result, Tensor};

const LANES: usize = 8;
/// The pairs of channels of one invocation in the forward pass, and the channels of a workgroup.
const PAIRS: usize = 4;
const GROUP: usize = 2 * PAIRS * LANES;

fn pack_kernel() -> Kernel {
    Kernel::new("roi/narrow/pack").with("pairs", PAIRS).labelled("wide")
}

fn forward_kernel(argmax: bool) -> Kernel {
    let kernel = Kernel::new("roi/narrow/forward").with("method", Method::Max.name());
    kernel.with("pairs", PAIRS).with("argmax", argmax).labelled("wide")
}

fn backward_kernel(words: usize) -> Kernel {
    let kernel = Kernel::new("roi/narrow/backward").with("method", Method::Max.name());
    kernel.with("words", words).labelled(if words == 2 { "wide" } else { "narrow" })
}

pub(super) fn kernels() -> impl Iterator<Item = Kernel> {
    let forward = [false, true].map(forward_kernel);
    forward.into_iter().chain([1, 2].map(backward_kernel)).chain([pack_kernel()])
}

/// A copy of the map with the channels of a cell together, in groups of [`GROUP`].
pub(super) struct Packed(Storage);

impl Problem<'_> {
    /// Whether the kernels here serve, where sizes allow.
    pub(super) fn is_narrow_max(&self) -> bool {
        let narrow = self.call.gpu.policy().kernels.narrow_workgroups;
        narrow && self.method() == Method::Max && self.channel_group() > 1
    }

    fn packed_dims(&self) -> [usize; 5] {
        let [batch, channels, height, width] = self.map;
        [batch, channels.div_ceil(GROUP), height, width, GROUP / 2]
    }

    /// The most loop steps of so many bins of one ROI. Neighbouring bins share at most two cells.
    fn packed_steps(&self, down: usize, across: usize) -> u64 {
        let [.., height, width] = self.map;
        Cost::product([height + 4 * down, width + 5 * across]) + 1
    }

    /// The packed `input`, if it is small and read often enough to pay. `argmax` is whether the
    /// forward pass will keep its maxima.
    pub(super) fn packed(&self, input: &Tensor, argmax: bool) -> Result<Option<Packed>> {
        let (call, [_, channels, _, width]) = (self.call, self.map);
        if !self.is_narrow_max()
            || !call.gpu.policy().lanes.has_wide_words()
            || channels < GROUP / 2
        {
            return Ok(None);
        }
        [pack_kernel(), forward_kernel(argmax)].iter().try_for_each(|own| call.prepare(own))?;
        call.prepare(&super::forward::kernel(Method::Max, self.channel_group(), argmax))?;
        let dims @ [batch, groups, height, ..] = self.packed_dims();
        let words = Cost::product(dims).saturating_mul(2);
        let most_words = Cost::product(self.output_shape()).min(call.bindable_words() as u64);
        if !(1..=most_words).contains(&words)
            || self.packed_steps(1, 1) > call.gpu.limits().loop_steps
        {
            return Ok(None);
        }

        let packed = call.scratch(words as usize)?;
        let axes = [("images", batch), ("groups", groups), ("rows", height)];
        self.with_sizes(call.job(pack_kernel(), axes.map(|(name, len)| Axis::parallel(name, len))))
            .param("channel_count", channels)
            .read("input", input.storage(), self.map, |[images, groups, rows]| {
                [images, groups.elements(GROUP, channels), rows, width.into()]
            })
            .write("packed", &packed, dims, |[images, groups, rows]| {
                [images, groups, rows, width.into(), dims[4].into()]
            })
            .run(|tile| {
                let [images, groups, rows] = tile.map(Span::len);
                let work = Cost::product([images, groups, rows, width, 2 * GROUP]) * Cost::ACCESS;
                Cost::new([rows, groups, images], work, (PAIRS * (width + 2) + 1) as u64)
            })?;
        Ok(Some(Packed(packed)))
    }

    /// As [`forward`](Self::forward).
    pub(super) fn forward_packed(
        &self,
        bins: &Bins,
        Packed(packed): &Packed,
        output: &Storage,
        argmax: Option<&Storage>,
        held: Span,
    ) -> Result<()> {
        let ([_, channels, height, width], dims) = (self.map, self.packed_dims());
        let axes = [
            Axis::parallel("groups", dims[1]),
            Axis::parallel("roi_rows", bins.block),
            Axis::parallel("bin_rows", self.settings.output_size[0]),
            Axis::parallel("bin_columns", self.settings.output_size[1]),
        ];
        let written = |[groups, rois, down, across]: [Span; 4]| {
            [rois, groups.elements(GROUP, channels), down, across]
        };
        let job = self.with_sizes(self.call.job(forward_kernel(argmax.is_some()), axes));
        bins.read_by(self.with_rois(job, |tile| tile[1]), |tile| tile[1])
            .param("channel_count", channels)
            .read("packed", packed, dims, |_| dims.map(Span::all))
            .write("output", output, self.output_part(held), written)
            .write("argmax", argmax, self.output_part(held), written)
            .run(|tile| {
                let [groups, rois, down, across] = tile.map(Span::len);
                let accesses = (height + 2 * down) * (width + 2 * across) / 2 + 2 * down * across;
                let work = Cost::product([groups, rois, GROUP, accesses, Cost::ACCESS as usize]);
                Cost::new([rois, groups, 1], work, self.packed_steps(down, across))
            })
    }

    /// Adds the gradient of the ROIs `block` to that of those before. `argmax` has the ROIs `held`.
    pub(super) fn scatter(
        &self,
        block: Span,
        grad_output: &Tensor,
        (argmax, held): (&Storage, Span),
        grad_input: &Tensor,
    ) -> Result<()> {
        let (call, [batch, channels, height, width]) = (self.call, self.map);
        let words =
            if call.gpu.policy().lanes.has_wide_words() && channels % 2 == 0 { 2 } else { 1 };
        let ([down, across], units) = (self.settings.output_size, channels / words);
        // Each row of an ROI's bins is one run, which is summed apart.
        let terms = |rois: usize, elements: usize| {
            Cost::product([rois, down.min(words * elements)]) + (words * elements) as u64
        };
        let spare_terms = call.gpu.limits().sum_terms.saturating_sub(terms(0, down * across));
        let rois_in_sum = (spare_terms / down as u64).min(self.roi_count as u64) as usize;
        // Each launch puts its own cells at the start of this, so the planner cuts until they fit.
        let earlier_words = grad_input.len().min(call.bindable_words());
        let earlier = (block.end > rois_in_sum).then(|| call.scratch(earlier_words)).transpose()?;
        let cells = |[images, units, rows, columns, ..]: [Span; 6]| {
            images.len() * units.len() * words * rows.len() * columns.len()
        };

        let axes = [
            Axis::parallel("images", batch),
            Axis::parallel("units", units).granule(LANES),
            Axis::parallel("rows", height),
            Axis::parallel("columns", width),
            Axis::summed("roi_rows", block).part_of(self.roi_count),
            Axis::summed("elements", down * across),
        ];
        let pooled = |[_, units, _, _, rois, elements]: [Span; 6]| [rois, units, elements];
        let dims = |rois: Span| [rois, units.into(), (down * across).into()];
        self.with_rois(self.with_sizes(call.job(backward_kernel(words), axes)), |tile| tile[4])
            .param("rois_in_sum", rois_in_sum)
            .read("grad_output", grad_output.storage(), dims(self.roi_count.into()), pooled)
            .read("argmax", argmax, dims(held), pooled)
            .write("grad_input", grad_input.storage(), self.map, |[n, units, y, x, ..]| {
                [n, units.elements(words, channels), y, x]
            })
            .write("earlier", earlier.as_ref(), [earlier_words], |tile| [cells(tile).into()])
            .run(|tile| {
                let [images, units, rows, columns, rois, elements] = tile.map(Span::len);
                let accesses = Cost::product([rois, units, words, elements, 4])
                    + Cost::product([images, units, rois])
                    + 6 * cells(tile) as u64;
                let steps = Cost::product([3, words * rows + 1, columns + 2])
                    + Cost::product([rois + 1, elements + 2]);
                // A CPU's threads each take a run of workgroups, and the ROIs may all be in one image.
                let grid = [images, units.div_ceil(LANES), 1];
                Cost::new(grid, accesses * Cost::ACCESS, steps).summing(terms(rois, elements))
            })
    }
}
