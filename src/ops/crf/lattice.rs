//! Building a permutohedral lattice.
//!
//! There is no hash table. The corners of all pixels are sorted by key, which makes them the
//! *entries* of the vertices, and numbers the vertices in the same way on every run.

use std::array::from_fn;

use super::embedding::{Embedding, Packing, TERMS, remainder_mask};
use super::{Slab, both};
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::scan::{Scan, exclusive_scan};
use crate::ops::sort::{Sorted, stable_sort_by_low_bits};

/// The terms that the splat adds up at each level of its tree. A power of two.
pub(super) const RUN: usize = 64;

pub(super) fn kernels() -> [Kernel; 5] {
    [
        Kernel::new("crf/gather"),
        Kernel::new("crf/ends"),
        Kernel::new("crf/starts"),
        Kernel::new("crf/link").with("run", RUN),
        Kernel::new("crf/neighbours"),
    ]
}

pub(super) struct Lattice {
    pub slab: Slab,
    /// The corners of one pixel.
    pub corners: usize,
    pub vertices: usize,
    /// Both `[pixels, corners]`, and then any padding.
    pub corner_vertices: Storage,
    pub corner_weights: Storage,
    /// The same corners, by vertex and then by pixel: `[entries, 2]`, of a pixel and a weight.
    pub entries: Storage,
    /// Each vertex's first entry, and then the number of entries.
    pub starts: Storage,
    /// For each [`RUN`] of entries, 1 if they are all of one vertex.
    pub unbroken: Storage,
    /// For each axis, the vertex ahead of each and the one behind. A missing one has all bits set.
    pub neighbours: Vec<[Storage; 2]>,
}

impl Lattice {
    /// The lattice of one slab. Waits to learn the number of vertices.
    pub fn build(call: Call<'_>, embedding: &Embedding, slab: Slab) -> Result<Self> {
        let (corners, packings) = (embedding.corners(), embedding.packings(slab.images));
        kernels().iter().try_for_each(|kernel| call.prepare(kernel))?;
        let corner_weights = call.scratch(slab.pixels() * corners)?;
        let padded = (slab.images.start..slab.images.end).filter(|_| embedding.is_padded);
        let words = packings.iter().enumerate().map(|(word, packing)| {
            let own =
                embedding.embed(call, slab, packing, (word == 0).then_some(&corner_weights))?;
            let padding = padded.clone().flat_map(|image| packing.at_origin(image, corners));
            followed_by(call, own, &Vec::from_iter(padding))
        });
        let (words, order) = sort(call, words.collect::<Result<_>>()?, &packings)?;
        let corner_weights = followed_by(call, corner_weights, &vec![0; padded.count() * corners])?;

        let Scan { sums: owners, total } = exclusive_scan(call, &ends(call, &words)?)?;
        let mut vertices = 0u32;
        call.download(&total, bytemuck::bytes_of_mut(&mut vertices))?;
        let vertices = vertices as usize;
        let starts = starts(call, &owners, vertices)?;
        let keys = call.scratch(vertices * packings.len())?;
        for (column, word) in words.into_iter().enumerate() {
            gather_into(call, &word, &starts, &keys, [vertices, packings.len()], column)?;
        }

        let [corner_vertices, entries, unbroken] = link(call, &order, &owners, slab, corners)?;
        gather_into(call, &corner_weights, &order, &entries, [order.words(), 2], 1)?;
        drop((order, owners));
        let neighbours = (0..corners).map(|axis| neighbours(call, &keys, &packings, corners, axis));
        Ok(Self {
            slab,
            corners,
            vertices,
            corner_vertices,
            corner_weights,
            entries,
            starts,
            unbroken,
            neighbours: neighbours.collect::<Result<_>>()?,
        })
    }

    pub fn entry_count(&self) -> usize {
        self.corner_weights.words()
    }

    /// A vertex has at most one entry from each pixel of its image, and one from the padding.
    pub fn most_entries(&self) -> usize {
        self.entry_count() / self.corners / self.slab.images.len()
    }
}

fn followed_by(call: Call<'_>, words: Storage, more: &[u32]) -> Result<Storage> {
    if more.is_empty() {
        return Ok(words);
    }
    let all = call.scratch(words.words() + more.len())?;
    call.copy_all(&words, &all)?;
    let line = |start| [1.into(), 1.into(), 1.into(), 1.into(), Span::new(start, all.words())];
    let (more, end) = (call.upload(bytemuck::cast_slice(more))?, line(words.words()));
    call.copy_box(more.holding(end), all.holding(line(0)), end)?;
    Ok(all)
}

fn one_each(elements: Span) -> Cost {
    Cost::flat(elements.len() as u64, 256, 5, 0)
}

/// Fills one column of `output`, which is `[rows, columns]`, with `source` at the first `indices`.
fn gather_into(
    call: Call<'_>,
    source: &Storage,
    indices: &Storage,
    output: &Storage,
    dims: [usize; 2],
    column: usize,
) -> Result<()> {
    let [gather, ..] = kernels();
    call.job(gather, [Axis::parallel("elements", dims[0]), Axis::summed("shard", source.words())])
        .param("column", column)
        .read("indices", indices, [dims[0]], |[elements, _]| [elements])
        .read("source", source, [source.words()], |[_, shard]| [shard])
        .write("output", output, dims, |[elements, _]| [elements, Span::new(column, column + 1)])
        .run(|[elements, _]| one_each(elements))
}

fn gather(call: Call<'_>, source: &Storage, indices: &Storage) -> Result<Storage> {
    let output = call.scratch(indices.words())?;
    gather_into(call, source, indices, &output, [indices.words(), 1], 0)?;
    Ok(output)
}

/// Sorts keys of several words, least significant first. Gives the words, and each key's old index.
fn sort(
    call: Call<'_>,
    mut words: Vec<Storage>,
    packings: &[Packing],
) -> Result<(Vec<Storage>, Storage)> {
    let Sorted { keys: mut top, mut order } =
        stable_sort_by_low_bits(call, &words[0], packings[0].bits)?;
    for (word, packing) in words.iter().zip(packings).skip(1) {
        drop(top);
        let sorted = stable_sort_by_low_bits(call, &gather(call, word, &order)?, packing.bits)?;
        (top, order) = (sorted.keys, gather(call, &order, &sorted.order)?);
    }
    words.pop();
    let lower = words.into_iter().map(|word| gather(call, &word, &order));
    Ok((lower.chain([Ok(top)]).collect::<Result<_>>()?, order))
}

fn and_next(span: Span, len: usize) -> [Span; 1] {
    [Span::new(span.start, len.min(span.end + 1))]
}

/// 1 for each sorted key that differs from the next.
fn ends(call: Call<'_>, words: &[Storage]) -> Result<Storage> {
    let ([_, kernel, ..], len) = (kernels(), words[0].words());
    let ends = call.scratch(len)?;
    for (word, keys) in words.iter().enumerate() {
        call.job(kernel.clone(), [Axis::parallel("entries", len)])
            .param("len", len)
            .param("word", word)
            .read("keys", keys, [len], |[entries]| and_next(entries, len))
            .update("ends", &ends, [len], |tile| tile)
            .run(|[entries]| one_each(entries))?;
    }
    Ok(ends)
}

fn starts(call: Call<'_>, owners: &Storage, vertices: usize) -> Result<Storage> {
    let ([_, _, kernel, ..], len) = (kernels(), owners.words());
    let starts = call.scratch(vertices + 1)?;
    call.job(kernel, [Axis::parallel("entries", len), Axis::parallel("shard", vertices + 1)])
        .param("len", len)
        .read("owners", owners, [len], |[entries, _]| and_next(entries, len))
        .update("starts", &starts, [vertices + 1], |[_, shard]| [shard])
        .run(|[entries, _]| one_each(entries))?;
    Ok(starts)
}

/// The lattice's `corner_vertices`, the pixels of its `entries`, and `unbroken`.
fn link(
    call: Call<'_>,
    order: &Storage,
    owners: &Storage,
    slab: Slab,
    corners: usize,
) -> Result<[Storage; 3]> {
    let ([.., kernel, _], len) = (kernels(), order.words());
    let runs = len.div_ceil(RUN);
    let links = [call.scratch(len)?, call.scratch(2 * len)?, call.scratch(runs)?];
    let entries = |[entries, _]: [Span; 2]| [entries];
    call.job(kernel, [Axis::parallel("entries", len).granule(RUN), Axis::parallel("shard", len)])
        .param("len", len)
        .param("corners", corners)
        .param("pixels", slab.pixels())
        .read("order", order, [len], entries)
        .read("owners", owners, [len], entries)
        .update("corner_vertices", &links[0], [len], |[_, shard]| [shard])
        .write("entry_pixels", &links[1], [len, 2], |[entries, _]| [entries, 1.into()])
        .write("unbroken", &links[2], [runs], |[entries, _]| [entries.blocks(RUN)])
        .run(|[entries, _]| one_each(entries))?;
    Ok(links)
}

/// Both neighbours of each vertex along `axis`, from the `keys` of all.
fn neighbours(
    call: Call<'_>,
    keys: &Storage,
    packings: &[Packing],
    corners: usize,
    axis: usize,
) -> Result<[Storage; 2]> {
    let ([.., kernel], words) = (kernels(), packings.len());
    let vertices = keys.words() / words;
    let neighbours = both(|_| {
        let missing = call.scratch(vertices)?;
        call.fill(&missing, u32::MAX).map(|()| missing)
    })?;
    let lower_bits: usize = packings[..words - 1].iter().map(|packing| packing.bits).sum();
    let each_word = |change: &dyn Fn(&Packing) -> u32| -> [u32; TERMS] {
        from_fn(|word| packings.get(word).map_or(0, change))
    };
    let steps = (vertices.max(1).ilog2() as u64 + 2) * (words as u64 + 2);
    call.job(kernel, [Axis::parallel("vertices", vertices), Axis::parallel("shard", vertices)])
        .param("step", each_word(&|packing| packing.step(axis)))
        .param("wrap", each_word(&|packing| packing.wrap(corners)))
        .param("words", words)
        .param("remainder_mask", remainder_mask(corners))
        .param("most_alike", 1usize << lower_bits.min(31))
        .read("keys", keys, [vertices, words], |[vertices, _]| [vertices, words.into()])
        .read("candidates", keys, [vertices, words], |[_, shard]| [shard, words.into()])
        .update("ahead", &neighbours[0], [vertices], |[vertices, _]| [vertices])
        .update("behind", &neighbours[1], [vertices], |[_, shard]| [shard])
        .run(|[vertices, _]| Cost::flat(vertices.len() as u64, 256, steps, steps))?;
    Ok(neighbours)
}
