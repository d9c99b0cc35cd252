//! ROI align in ONNX's `max` mode.

use super::RoiAlign;
use super::bins::{Bins, Purpose};
use super::options::Method;
use super::problem::Problem;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, kernel};
use crate::{DType, Result, Tensor};

pub(super) fn kernel() -> Kernel {
    kernel!("roi/sampled_max").with("method", Method::Align.name())
}

/// As [`roi_align`](super::roi_align), but a bin is the largest term of its bilinear samples: of
/// each sample's four cells, times their weights. It has no gradient.
pub(crate) fn roi_align_max(input: &Tensor, rois: &Tensor, options: RoiAlign) -> Result<Tensor> {
    let call = Call::new("roi_align", input.gpu());
    call.expect("input", input, DType::F32)?;
    let problem = Problem::new(call, input.shape(), rois, options.0)?;
    let output = call.output(&problem.output_shape(), DType::F32)?;
    for block in problem.blocks(0) {
        problem.sampled_max(&problem.bins(block, Purpose::Forward)?, input, &output)?;
    }
    Ok(output)
}

impl Problem<'_> {
    fn sampled_max(&self, bins: &Bins, input: &Tensor, output: &Tensor) -> Result<()> {
        let ([batch, channels, height, width], ratio) = (self.map, self.settings.sampling_ratio);
        // Adaptive samples are more than half a cell apart, and count from −1 to the side's end.
        let most = [height, width].map(|cells| ratio.unwrap_or(2 * cells + 3));
        let axes = [
            Axis::parallel("channels", channels),
            Axis::parallel("roi_rows", bins.block),
            Axis::parallel("bin_rows", self.settings.output_size[0]),
            Axis::parallel("bin_columns", self.settings.output_size[1]),
            Axis::summed("images", batch),
            Axis::summed("rows", height),
            Axis::summed("columns", width),
            Axis::summed("sample_rows", most[0]),
            Axis::summed("sample_columns", most[1]),
        ];
        let written = |[c, rois, down, across, ..]: [Span; 9]| [rois, c, down, across];
        bins.read_by(self.with_sizes(self.call.job(kernel(), axes)), |tile| tile[1])
            .read("rois", self.rois.storage(), [self.roi_count, 5], |tile| [tile[1], 5.into()])
            .read("input", input.storage(), self.map, |[c, .., n, y, x, _, _]| [n, c, y, x])
            .write("output", output.storage(), self.output_shape(), written)
            .run(|tile| {
                let [channels, rois, down, across, .., rows, columns] = tile.map(Span::len);
                // Adaptive bins share the map's samples between them.
                let samples = |bins: usize, each: usize, side: usize| match ratio {
                    Some(_) => bins * each,
                    None => (bins * each).min(most[side] + bins),
                };
                let reads =
                    [channels, rois, samples(down, rows, 0), samples(across, columns, 1), 4];
                let steps = Cost::product([rows, columns + 2]) + 1;
                let cost = Cost::flat(Cost::product([channels, rois, down, across]), 64, 20, steps);
                let work =
                    cost.work.saturating_add(Cost::product(reads).saturating_mul(Cost::ACCESS));
                Cost { work, ..cost }
            })
    }
}
