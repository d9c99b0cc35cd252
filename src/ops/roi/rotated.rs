//! Rotated ROI align.
//!
//! It is not separable, so in place of bins along two axes each ROI gets a lattice of samples, as
//! in `shaders/roi/rotated/lattice.wgsl`. Its two bins are the rows and columns of its hull.

use super::options::{Method, RoiAlignRotated};
use super::problem::Problem;
use crate::gpu::{Call, Cost, Kernel};
use crate::{Result, Tensor};

/// The words of one `Lattice`.
pub(super) const LATTICE_WORDS: usize = 32;

/// The longest side of a map, and the most samples along a side of an ROI if their number is
/// fixed. A place's error grows by 2⁻³² of a cell with each sample.
const MAX_SIDE: usize = 1 << 16;
/// One invocation takes all the samples of a bin.
const MAX_SAMPLING_RATIO: usize = 128;

/// Resamples each rotated box of a feature map into a grid of bins, as RRPN does.
///
/// `input` is `[N, C, H, W]`. `rois` is `[K, 6]`, and each row is an image's index, cx, cy, w, h
/// and angle. The result is `[K, C, height, width]`, whose columns run along the box's w and whose
/// rows run along its h. Only `input` gets a gradient.
///
/// It is [`roi_align`](super::roi_align) with `aligned`, on a turned grid. Samples outside the map
/// and invalid rows are treated as there. For a clockwise θ, the point (u, v) of the scaled box is
/// sampled at
///
/// ```text
/// x = cx · spatial_scale − 0.5 + u cos θ − v sin θ
/// y = cy · spatial_scale − 0.5 + u sin θ + v cos θ
/// ```
///
/// A box is laid out in double precision, and positions are rounded to 2⁻²⁴ of a cell. Only samples
/// near the map are visited, so the time is bounded by the map's size.
///
/// # Limits
///
/// | Quantity | Limit |
/// |---|---|
/// | A side of the map | 65,536 |
/// | `sampling_ratio` | 128 |
/// | A side of the output, times `sampling_ratio` if that is set | 65,536 |
///
/// With no `sampling_ratio`, the forward pass takes the map in parts, and each is a launch over all
/// the outputs. A part is about 60×60 cells where [`Limits::loop_steps`](crate::Limits::loop_steps)
/// is 32,768, and grows with it. On a much larger map, a fixed ratio is faster.
pub fn roi_align_rotated(
    input: &Tensor,
    rois: &Tensor,
    options: RoiAlignRotated,
) -> Result<Tensor> {
    super::pool(Call::new("roi_align_rotated", input.gpu()), input, rois, options.0)
}

/// The gradient of [`roi_align_rotated`]'s input of shape `[N, C, H, W]`, from `grad_output` of
/// shape `[K, C, height, width]`.
///
/// It has the bits of a tracked call's gradient.
pub fn roi_align_rotated_backward(
    grad_output: &Tensor,
    input_shape: impl AsRef<[usize]>,
    rois: &Tensor,
    options: RoiAlignRotated,
) -> Result<Tensor> {
    let call = Call::new("roi_align_rotated_backward", grad_output.gpu());
    Problem::new(call, input_shape.as_ref(), rois, options.0)?.backward(grad_output, None)
}

pub(super) fn prepare_kernel() -> Kernel {
    Kernel::new("roi/rotated/prepare").with("method", Method::Rotated.name())
}

impl Problem<'_> {
    pub(super) fn check_rotated_limits(&self) -> Result<()> {
        let (map, size) = (self.map, self.settings.output_size);
        let ratio = self.settings.sampling_ratio.unwrap_or(1);
        let fault = if map[2].max(map[3]) > MAX_SIDE {
            format!("input {map:?} has a side past the limit of {MAX_SIDE}; crop or shrink it")
        } else if ratio > MAX_SAMPLING_RATIO {
            format!(
                "sampling_ratio {ratio} is past the limit of {MAX_SAMPLING_RATIO}; use a lower \
                 one, or leave it unset"
            )
        } else if size[0].max(size[1]) * ratio > MAX_SIDE {
            format!(
                "output_size {size:?} with sampling_ratio {ratio} is past the limit of {MAX_SIDE} \
                 samples along a side; lower one of them"
            )
        } else {
            return Ok(());
        };
        Err(self.call.too_large(fault))
    }

    /// More than the error, in cells, of the searches that the kernels make in `f32`.
    pub(super) fn slack(&self) -> f32 {
        1e-3 + 2e-6 * (self.map[2] + self.map[3]) as f32
    }

    /// The most samples along one side of a bin that are near a part of the map.
    fn samples_near(&self, rows: usize, columns: usize) -> usize {
        // Adaptive samples of one bin are more than half a cell apart.
        let [high, wide] = [rows, columns].map(|cells| cells as f32 + 1.0 + 3.0 * self.slack());
        self.settings.sampling_ratio.unwrap_or((2.0 * high.hypot(wide)) as usize + 1)
    }

    /// The most samples of one ROI's `bins` that touch a part of the map.
    fn samples_in(&self, bins: usize, rows: usize, columns: usize) -> usize {
        match self.settings.sampling_ratio {
            Some(ratio) => bins.saturating_mul(ratio * ratio),
            None => bins.saturating_add((4 * (rows + 2)).saturating_mul(columns + 2)),
        }
    }

    pub(super) fn rotated_forward_cost(&self, tile: [usize; 7]) -> Cost {
        let [channels, rois, down, across, _, rows, columns] = tile;
        let (group, side) = (self.channel_group(), self.samples_near(rows, columns) as u64);
        let groups = channels.div_ceil(group);
        let invocations = self.forward_invocations([channels, rois, down, across]);
        let cost =
            Cost::flat(invocations, 64, (group + LATTICE_WORDS) as u64, side * (side + 2) + 1);
        let samples = self.samples_in(down * across, rows, columns);
        let reads = Cost::product([rois, groups, 4 * (group + 1), samples]);
        let work = cost.work.saturating_add(reads.saturating_mul(Cost::ACCESS));
        Cost { work, ..cost }.summing(2 * side)
    }

    /// The work and the loop steps of one ROI, for a part of the map in `group` channels.
    pub(super) fn rotated_gather_cost(&self, tile: [usize; 7], group: usize) -> [u64; 2] {
        let [_, _, rows, columns, _, down, across] = tile;
        let near = self.samples_near(1, 1);
        // All of a tiny ROI is near one cell, but bins of several adaptive samples are not tiny.
        let [high, wide] = [down, across].map(|bins| match self.settings.sampling_ratio {
            Some(_) => bins * near,
            None => (bins * near).min(bins.max(3 * near)),
        });
        let steps = Cost::product([high + down, wide + 2 * across]) + 2 * down as u64 + 2;
        let cells = Cost::product([rows, columns]);
        let visits = 4 * cells + 16 * Cost::product([down, across]);
        let samples = self.samples_in(down * across, rows, columns) as u64;
        let accesses = cells * LATTICE_WORDS as u64 + visits * (group as u64 + 8);
        [accesses.saturating_add(samples.saturating_mul(32)).saturating_mul(Cost::ACCESS), steps]
    }
}
