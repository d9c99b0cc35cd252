//! The gradient of the map: see `shaders/sampler/spread.wgsl`.

use super::passes::PATCH_ACCESSES;
use super::{Layout, Sampler, Samples, Values, parts};
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};
use crate::ops::sort::{Sorted, stable_sort_by_low_bits};
use crate::{Result, Tensor};

/// The entries that are summed apart where they share an anchor.
const RUN: usize = 32;
/// The most entries of one map in a block. It bounds an anchor's loop and its sum.
const MOST_ENTRIES: usize = 1 << 17;
/// The scratch of one entry, without its run's sums.
const ENTRY_WORDS: usize = 10;

pub(super) fn keys_kernel(layout: Layout) -> Kernel {
    layout.kernel("sampler/keys")
}

pub(super) fn bounds_kernel() -> Kernel {
    Kernel::new("sampler/bounds")
}

/// To sum into runs, and into cells.
pub(super) fn sum_kernels(layout: Layout, held: usize) -> [Kernel; 2] {
    let kernel = layout.kernel("sampler/spread").with("held", held).with("run", RUN);
    ["runs", "cells"].map(|into| kernel.clone().with("into", into))
}

/// Samples whose patches are sorted together. Those of one map fit a binding.
#[derive(Clone, Copy)]
struct Block<'a> {
    call: Call<'a>,
    sampler: &'a Sampler,
    samples: Samples,
}

impl Sampler {
    /// Gives `gradient` the share of `samples`, which have all the taps on this map. It is added to
    /// that of the queries before them.
    pub(super) fn spread(
        &self,
        call: Call<'_>,
        samples: Samples,
        upstream: Values<'_>,
        gradient: &Tensor,
    ) -> Result<()> {
        // With no cells there are no patches, but the kernels are compiled and faults passed on.
        let is_empty = self.cells() == 0 || self.channels == 0;
        let samples =
            Samples { images: if is_empty { Span::all(0) } else { samples.images }, ..samples };
        let entry_words = ENTRY_WORDS + 4 * self.channels / RUN;
        let room = call.gpu.policy().scratch_bytes as usize / 4 / entry_words;
        let room = room / samples.groups.len().max(1) / self.layout().parts();
        // An entry's shares take four words.
        let of_map =
            (MOST_ENTRIES.min(call.bindable_words() / 4) / self.layout().parts()).min(room);
        for taps in parts(samples.taps, of_map) {
            for queries in parts(samples.queries, of_map / taps.len().max(1)) {
                // An image's bounds take about as much as a fifth of an entry for each cell.
                let of_image = queries.len() * taps.len() + self.cells() / 5;
                for images in parts(samples.images, room / of_image.max(1)) {
                    let adds = queries.start > 0 || taps.start > samples.taps.start;
                    let samples = Samples { images, queries, taps, ..samples };
                    Block { call, sampler: self, samples }.spread(upstream, gradient, adds)?;
                }
            }
        }
        Ok(())
    }
}

impl Block<'_> {
    /// Those of one query.
    fn patches(self) -> usize {
        self.samples.taps.len() * self.sampler.layout().parts()
    }

    /// Those of one map.
    fn entries(self) -> usize {
        self.samples.queries.len() * self.patches()
    }

    fn maps(self) -> usize {
        self.samples.images.len() * self.samples.groups.len()
    }

    /// The dimensions of scratch with `len` elements for each map.
    fn dims(self, len: usize) -> [Span; 3] {
        [self.samples.images, self.samples.groups, len.into()]
    }

    /// The shader's `Block`.
    fn param(self) -> [usize; 8] {
        let Samples { images, groups, queries, taps } = self.samples;
        let per_patch = (self.patches() as f32).recip().to_bits() as usize;
        let (cells, entries) = (self.sampler.cells(), self.entries());
        [
            images.start,
            queries.start,
            taps.start,
            groups.len(),
            cells,
            entries,
            self.patches(),
            per_patch,
        ]
    }

    /// The sorted patches, and the shares of each in its first place.
    fn sorted(self) -> Result<(Sorted, Storage)> {
        let (Self { call, sampler, samples }, count) = (self, self.maps() * self.entries());
        let (keys, shares) = (call.scratch(count)?, call.scratch(4 * count)?);
        let parts = sampler.layout().parts();
        let entries = |Samples { images, groups, queries, taps }| {
            [images, groups, queries, Span::new(parts * taps.start, parts * taps.end)]
        };
        (sampler.locating_job(call, keys_kernel(sampler.layout()), samples.axes()))
            .param("block", self.param())
            .write("keys", &keys, entries(samples), |tile| entries(Samples::of(tile)))
            .write("shares", &shares, entries(samples), |tile| entries(Samples::of(tile)))
            .run(|tile| {
                Cost::flat(Samples::of(tile).count(), 64, parts as u64 * (PATCH_ACCESSES + 5), 0)
            })?;
        let bits = (self.maps() * (sampler.cells() + 1)).next_power_of_two().ilog2();
        Ok((stable_sort_by_low_bits(call, &keys, bits as usize)?, shares))
    }

    /// Where each anchor's entries start and end among the sorted `keys`.
    fn bounds(self, keys: &Storage) -> Result<Storage> {
        let (call, cells, entries) = (self.call, self.sampler.cells(), self.entries());
        let bounds = call.scratch(2 * self.maps() * cells)?;
        call.fill(&bounds, 0)?;
        let [images, groups, ..] = self.samples.axes();
        let axes =
            [images, groups, Axis::parallel("entries", entries), Axis::parallel("cells", cells)];
        call.job(bounds_kernel(), axes)
            .param("block", self.param())
            .read("keys", keys, self.dims(entries), |[images, groups, ..]| {
                [images, groups, entries.into()]
            })
            .update("bounds", &bounds, self.dims(2 * cells), |[images, groups, _, cells]| {
                [images, groups, Span::new(2 * cells.start, 2 * cells.end)]
            })
            .run(|[images, groups, entries, _]| {
                Cost::flat(Cost::product([images, groups, entries].map(Span::len)), 64, 5, 0)
            })?;
        Ok(bounds)
    }

    /// Writes the block's share of `gradient`, or with `adds` adds it.
    fn spread(self, upstream: Values<'_>, gradient: &Tensor, adds: bool) -> Result<()> {
        let (Self { call, sampler, samples }, entries) = (self, self.entries());
        let (held, (sorted, shares)) = (sampler.channel_group(call), self.sorted()?);
        let (run_count, channels) = (entries / RUN, sampler.channels);
        let runs = call.scratch(4 * self.maps() * run_count * channels)?;
        let of_maps =
            |len: usize| move |[images, groups, ..]: [Span; 4]| [images, groups, len.into()];
        // Sums into runs see the shares as vectors, and sums into cells as single `numbers`.
        let job = |kernel: Kernel, places: usize, numbers: usize| -> Job<'_, 4> {
            let [images, groups, ..] = samples.axes();
            let axes = [
                images,
                groups,
                Axis::parallel("channels", channels),
                Axis::parallel("places", places),
            ];
            let dims = sampler.value_box(upstream.held, channels.into());
            (sampler.job(call, kernel, axes))
                .param("block", self.param())
                .read("order", &sorted.order, self.dims(entries), of_maps(entries))
                .read("shares", &shares, self.dims(numbers * entries), of_maps(numbers * entries))
                .read(
                    "values",
                    upstream.tensor.storage(),
                    dims,
                    move |[images, groups, channels, _]| {
                        sampler.value_box(Samples { images, groups, ..samples }, channels)
                    },
                )
        };
        // However the entries fall, each is read at most once for each cell of its patch.
        let cost = |tile: [Span; 4], terms: usize| {
            let [images, groups, channels, places] = tile.map(Span::len);
            let chunks = Cost::product([images, groups, channels.div_ceil(held)]);
            let reads = (4 * entries).min(terms.saturating_mul(places)) * (held + 2);
            let cost =
                Cost::flat(chunks * places as u64, 64, 2 * held as u64 + 8, terms as u64 + 2);
            Cost { work: cost.work + chunks * reads as u64 * Cost::ACCESS, ..cost }
        };
        let run_dims = |numbers: usize| {
            [samples.images, samples.groups, run_count.into(), (numbers * channels).into()]
        };

        let [into_runs, into_cells] = sum_kernels(sampler.layout(), held);
        job(into_runs, run_count, 1)
            .read("bounds", &sorted.keys, self.dims(entries), of_maps(entries))
            .update("runs", &runs, run_dims(1), |[images, groups, channels, runs]| {
                [images, groups, runs, channels]
            })
            .run(|tile| cost(tile, RUN))?;
        let (bounds, reach) = (self.bounds(&sorted.keys)?, sampler.map_size[1] + 1);
        let job = job(into_cells, sampler.cells(), 4)
            .param("adds", adds)
            .read("bounds", &bounds, self.dims(sampler.cells()), |[images, groups, _, cells]| {
                [images, groups, Span::new(cells.start.saturating_sub(reach), cells.end)]
            })
            .read("runs", &runs, run_dims(4), |[images, groups, own, _]| {
                [images, groups, run_count.into(), own.elements(4, 4 * channels)]
            });
        let (storage, dims) = (gradient.storage(), sampler.map_dims());
        match adds {
            true => job.update("gradient", storage, dims, |tile| sampler.map_box(tile)),
            false => job.write("gradient", storage, dims, |tile| sampler.map_box(tile)),
        }
        .run(|tile| cost(tile, (4 * entries).min(8 * RUN + run_count)))
    }
}
