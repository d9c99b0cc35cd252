//! The passes that read the map: the samples, and the gradients of their positions and weights.

use super::{Layout, Sampler, Samples, Values};
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span};
use crate::{Result, Tensor};

/// Finding a patch, as a number of memory accesses.
pub(super) const PATCH_ACCESSES: u64 = 12;

pub(super) fn forward_kernel(layout: Layout, held: usize) -> Kernel {
    layout.kernel("sampler/forward").with("held", held)
}

pub(super) fn slopes_kernel(layout: Layout) -> Kernel {
    layout.kernel("sampler/slopes")
}

impl Sampler {
    /// A job over `samples`, `channels` and the map's cells. Only the device knows which cells a
    /// sample needs, so where the map outgrows a binding, each part of it sees every sample.
    fn reading_job<'a>(
        &'a self,
        call: Call<'a>,
        kernel: Kernel,
        [images, groups, queries, taps]: [Axis; 4],
        channels: Axis,
    ) -> Job<'a, 6> {
        let axes = [images, groups, queries, taps, channels, Axis::summed("cells", self.cells())];
        self.locating_job(call, kernel, axes).read(
            "map",
            self.map.storage(),
            self.map_dims(),
            |[images, groups, .., channels, cells]| self.map_box([images, groups, channels, cells]),
        )
    }

    /// Writes the results of `samples`. Attention's taps add to those before them.
    pub(super) fn forward(&self, call: Call<'_>, samples: Samples, to: Values<'_>) -> Result<()> {
        let (layout, held, mut axes) = (self.layout(), self.channel_group(call), samples.axes());
        if layout == Layout::Attention {
            axes[3] = Axis::summed("taps", samples.taps).part_of(self.samples.taps);
        }
        let channels = Axis::parallel("channels", self.channels);
        let dims = self.value_box(to.held, self.channels.into());
        self.reading_job(call, forward_kernel(layout, held), axes, channels)
            .write("values", to.tensor.storage(), dims, |tile| {
                self.value_box(Samples::of(tile), tile[4])
            })
            .run(|tile| {
                let (mut samples, mut patches) = (Samples::of(tile), layout.parts() as u64);
                if layout == Layout::Attention {
                    patches *= std::mem::replace(&mut samples.taps, Span::all(1)).len() as u64;
                }
                let invocations = samples.count() * tile[4].len().div_ceil(held) as u64;
                let accesses = patches * (PATCH_ACCESSES + 4 * held as u64) + held as u64;
                Cost::flat(invocations, 64, accesses, patches + 1).summing(patches)
            })
    }

    /// Writes the gradients of the positions and the weights of `samples`.
    pub(super) fn slopes(
        &self,
        call: Call<'_>,
        samples: Samples,
        upstream: Values<'_>,
        of_positions: &Tensor,
        of_weights: Option<&Tensor>,
    ) -> Result<()> {
        let (layout, channels) = (self.layout(), Axis::summed("channels", self.channels));
        let dims = self.value_box(upstream.held, self.channels.into());
        let [pairs, singles] = [2, 1].map(|numbers| self.sample_box(self.samples, numbers));
        self.reading_job(call, slopes_kernel(layout), samples.axes(), channels)
            .read("values", upstream.tensor.storage(), dims, |tile| {
                self.value_box(Samples::of(tile), tile[4])
            })
            .write("grad_positions", of_positions.storage(), pairs, |tile| {
                self.sample_box(Samples::of(tile), 2)
            })
            .write("grad_weights", of_weights.map(Tensor::storage), singles, |tile| {
                self.sample_box(Samples::of(tile), 1)
            })
            .run(|tile| {
                let (parts, channels) = (layout.parts() as u64, tile[4].len() as u64);
                let accesses = parts * (PATCH_ACCESSES + 5 * channels);
                Cost::flat(Samples::of(tile).count(), 64, accesses, parts * (channels + 2) + 1)
                    .summing(channels)
            })
    }
}
