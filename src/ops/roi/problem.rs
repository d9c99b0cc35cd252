//! The checked arguments of one call.

use super::options::{Method, Settings};
use super::rotated::LATTICE_WORDS;
use crate::gpu::{Call, Job, Span};
use crate::ops::rotated::{box_columns, box_meaning};
use crate::{Result, Tensor};

/// The channels that one invocation may handle. They share its geometry.
pub(super) const CHANNEL_GROUPS: [usize; 2] = [1, 16];

/// The most bins along a side, and the most samples along a bin's side. The shaders' arithmetic is
/// exact, or precise enough, up to here.
const MAX_DIVISIONS: usize = 1 << 16;

/// The longest side of a map for ROI align. Past it, an f32 cannot name every cell.
const MAX_SAMPLED_SIDE: usize = 1 << 24;

pub(super) struct Problem<'a> {
    pub call: Call<'a>,
    /// The input's shape, where the planes that bins have to themselves count as one channel.
    pub map: [usize; 4],
    pub rois: &'a Tensor,
    pub roi_count: usize,
    pub settings: Settings,
}

impl<'a> Problem<'a> {
    pub fn new(
        call: Call<'a>,
        input_shape: &[usize],
        rois: &'a Tensor,
        settings: Settings,
    ) -> Result<Self> {
        let mut map = call.sizes("input", input_shape, ["N", "C", "H", "W"])?;
        rois.warn_if_tracked(call.op, "rois");
        let columns = 1 + box_columns(settings.angles);
        let [roi_count, values] = call.dims("rois", rois, ["K", &columns.to_string()])?;
        if values != columns {
            return Err(call.bad_shape(format!(
                "rois has shape {:?}, but must be [K, {columns}]: an image's index, then {}",
                rois.shape(),
                box_meaning(settings.angles)
            )));
        }
        check_settings(call, settings)?;
        if settings.method == Method::Align && map[2].max(map[3]) > MAX_SAMPLED_SIDE {
            return Err(call.too_large(format!(
                "input {map:?} has a side past the limit of {MAX_SAMPLED_SIDE}; crop or shrink it"
            )));
        }
        if settings.by_position {
            let [down, across] = settings.output_size;
            if map[1] % (down * across) != 0 {
                return Err(call.bad_shape(format!(
                    "input {map:?} must have as many channels for each of the {down}×{across} bins"
                )));
            }
            map[1] /= down * across;
        }
        let problem = Self { call, map, rois, roi_count, settings };
        if settings.method == Method::Rotated {
            problem.check_rotated_limits()?;
        }
        call.element_count(&problem.output_shape())?;
        Ok(problem)
    }

    pub fn method(&self) -> Method {
        self.settings.method
    }

    /// The planes of one channel, down and across.
    pub fn planes(&self) -> [usize; 2] {
        if self.settings.by_position { self.settings.output_size } else { [1; 2] }
    }

    /// The map, with the planes of a channel apart.
    pub fn map_dims(&self) -> [usize; 5] {
        let ([batch, channels, height, width], [down, across]) = (self.map, self.planes());
        [batch, channels, down * across, height, width]
    }

    /// The planes that these rows and columns of bins read.
    pub fn planes_of(&self, bins: [Span; 2]) -> Span {
        self.in_planes(bins, self.planes()[1])
    }

    /// From the first to the last of these `items` of these planes, where each has so `many`.
    pub fn in_planes(&self, [planes, items]: [Span; 2], many: usize) -> Span {
        match self.settings.by_position {
            true => {
                Span::new(planes.start * many + items.start, (planes.end - 1) * many + items.end)
            }
            false => Span::new(items.start.min(many - 1), items.end.min(many)),
        }
    }

    pub fn input_shape(&self) -> [usize; 4] {
        let [batch, channels, planes, height, width] = self.map_dims();
        [batch, channels * planes, height, width]
    }

    pub fn output_shape(&self) -> [usize; 4] {
        let [height, width] = self.settings.output_size;
        [self.roi_count, self.map[1], height, width]
    }

    /// The shape of the output's rows `rois`.
    pub fn output_part(&self, rois: Span) -> [Span; 4] {
        let [_, channels, height, width] = self.output_shape().map(Span::all);
        [rois, channels, height, width]
    }

    /// The bins that one ROI has along the map's rows and columns.
    pub fn bin_counts(&self) -> [usize; 2] {
        if self.method() == Method::Rotated { [1, 1] } else { self.settings.output_size }
    }

    /// Those along both axes.
    pub fn slots(&self) -> usize {
        self.bin_counts().iter().sum()
    }

    /// The words of one ROI's lattice, if it has one.
    pub fn lattice_words(&self) -> Option<usize> {
        (self.method() == Method::Rotated).then_some(LATTICE_WORDS)
    }

    /// Lets a kernel read the rows of `rois` that `rows` gives for a tile.
    pub fn with_rois<'j, const N: usize>(
        &'j self,
        job: Job<'j, N>,
        rows: impl Fn([Span; N]) -> Span + 'j,
    ) -> Job<'j, N> {
        let dims @ [_, columns] = [self.roi_count, self.rois.shape()[1]];
        job.read("rois", self.rois.storage(), dims, move |tile| [rows(tile), columns.into()])
    }

    /// The channels that one invocation handles.
    pub fn channel_group(&self) -> usize {
        CHANNEL_GROUPS[usize::from(self.map[1] > 4)]
    }

    /// The ROIs in blocks whose bins, with `extra_bytes` for each ROI, fit the scratch limit. With
    /// no ROIs there is one empty block, so that the same kernels are compiled.
    pub fn blocks(&self, extra_bytes: u64) -> impl Iterator<Item = Span> {
        let words = self.slots() * self.method().bin_words() + self.lattice_words().unwrap_or(0);
        let bytes = 4 * words as u64 + extra_bytes;
        let (size, count) = ((self.call.gpu.policy().scratch_bytes / bytes).max(1), self.roi_count);
        let starts = (0..count.max(1)).step_by(size as usize);
        starts.map(move |start| Span::new(start, count.min(start + size as usize)))
    }

    /// Gives a kernel the sizes of the map and of the output.
    pub fn with_sizes<'j, const N: usize>(&self, job: Job<'j, N>) -> Job<'j, N> {
        job.param("map_size", [self.map[2], self.map[3]])
            .param("output_size", self.settings.output_size)
            .param("by_position", self.settings.by_position)
            .param("slack", self.slack())
    }
}

fn check_settings(call: Call<'_>, settings: Settings) -> Result<()> {
    let Settings { output_size, spatial_scale, pad_ratio, sampling_ratio, .. } = settings;
    let bad = |message: String| Err(call.bad_argument(message));
    let past_limit = |what: String| {
        Err(call.too_large(format!("{what} is past the limit of {MAX_DIVISIONS}; use a lower one")))
    };
    if output_size.contains(&0) {
        return bad(format!("output_size is {output_size:?}, but each side must be at least 1"));
    }
    if output_size.iter().any(|&side| side > MAX_DIVISIONS) {
        return past_limit(format!("a side of output_size {output_size:?}"));
    }
    if !(spatial_scale.is_finite() && spatial_scale > 0.0) {
        return bad(format!("spatial_scale is {spatial_scale}, but must be positive and finite"));
    }
    if !pad_ratio.is_finite() {
        return bad(format!("pad_ratio is {pad_ratio}, but must be finite"));
    }
    match sampling_ratio {
        Some(0) => bad("sampling_ratio is 0, but must be at least 1; \
                        leave it unset for a number of samples that adapts to each box"
            .into()),
        Some(ratio) if ratio > MAX_DIVISIONS => past_limit(format!("sampling_ratio {ratio}")),
        _ => Ok(()),
    }
}
