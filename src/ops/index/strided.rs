//! Copying between two strided views: the kernels behind slices, joins and transposes.

use crate::gpu::{Axis, Call, Cost, Job, Kernel, Span, Storage};
use crate::{Result, Tensor};

/// The elements that one invocation copies.
const PER_INVOCATION: usize = 16;
/// The axes of the kernel beside its rows and columns, and the names of their steps.
const OUTER: [(&str, &str); 7] = [
    ("d0", "step0"),
    ("d1", "step1"),
    ("d2", "step2"),
    ("d3", "step3"),
    ("d4", "step4"),
    ("d5", "step5"),
    ("d6", "step6"),
];
/// Neighbouring invocations should touch this many neighbouring words.
const COALESCED: usize = 32;
/// A workgroup of this size transposes a tile of 2 to this power elements.
const TILE_WORKGROUP: usize = 128;
const TILE_BITS: u32 = 10;

/// What the kernel does to the destination.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Write {
    Copy,
    /// For `f32`.
    Add,
}

impl Write {
    pub fn kernel(self) -> Kernel {
        let kernel = Kernel::new("index/strided")
            .with("per_invocation", PER_INVOCATION)
            .with("outer", OUTER.len());
        kernel.with("write", if self == Self::Add { "add" } else { "copy" })
    }
}

pub(super) fn transpose_kernel() -> Kernel {
    Kernel::new("index/transpose")
        .with("workgroup_size", TILE_WORKGROUP)
        .with("tile_bits", TILE_BITS as usize)
        .with("outer", OUTER.len())
}

/// Where the elements of an array lie in a storage.
#[derive(Clone)]
pub(super) struct View<'a> {
    pub storage: &'a Storage,
    pub origin: usize,
    /// One for each axis. Zero repeats an element.
    pub steps: Vec<i64>,
}

impl<'a> View<'a> {
    /// All of `tensor`, as it lies.
    pub fn of(tensor: &'a Tensor) -> Self {
        let steps = strides(tensor.shape()).into_iter().map(|stride| stride as i64).collect();
        Self { storage: tensor.storage(), origin: 0, steps }
    }

    /// Without the first `start` positions of `axis`.
    pub fn starting_at(mut self, axis: usize, start: usize) -> Self {
        self.origin += start * self.steps[axis] as usize;
        self
    }
}

/// The row-major strides of `shape`.
pub(super) fn strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect()
}

/// An axis of a copy, with its steps in the source and the destination.
#[derive(Clone, Copy)]
struct Dimension {
    len: usize,
    steps: [i64; 2],
}

const SINGLE: Dimension = Dimension { len: 1, steps: [0; 2] };

/// The fewest dimensions that visit the same elements in the same order.
fn merged(shape: &[usize], source: &View<'_>, destination: &View<'_>) -> Vec<Dimension> {
    let mut dimensions: Vec<Dimension> = Vec::new();
    for (axis, &len) in shape.iter().enumerate().filter(|&(_, &len)| len != 1) {
        let steps = [source.steps[axis], destination.steps[axis]];
        match dimensions.last_mut() {
            Some(last) if last.steps == steps.map(|step| step * len as i64) => {
                *last = Dimension { len: last.len * len, steps };
            }
            _ => dimensions.push(Dimension { len, steps }),
        }
    }
    dimensions
}

/// Takes out the dimension that an invocation loops over, and the one that its neighbours share.
fn rows_and_columns(dimensions: &mut Vec<Dimension>) -> [Dimension; 2] {
    let columns = dimensions.pop().unwrap_or(SINGLE);
    let long_enough =
        || (0..dimensions.len()).filter(|&axis| dimensions[axis].len >= PER_INVOCATION);
    let nearest = long_enough().min_by_key(|&axis| dimensions[axis].steps[0].unsigned_abs());
    let longest = (0..dimensions.len()).max_by_key(|&axis| dimensions[axis].len);
    match nearest.or(longest.filter(|&axis| dimensions[axis].len * COALESCED > columns.len)) {
        Some(axis) => [dimensions.remove(axis), columns],
        None => [columns, SINGLE],
    }
}

/// Copies an array of `shape`, which has at most 8 axes once merged. The rest of the destination stays.
pub(super) fn copy(
    call: Call<'_>,
    shape: &[usize],
    source: &View<'_>,
    destination: &View<'_>,
) -> Result<()> {
    let dimensions = merged(shape, source, destination);
    let runs = few_runs(&dimensions).filter(|&(_, words)| call.should_transfer(words));
    let Some((runs, words)) = runs else {
        return by_kernel(call, Write::Copy, dimensions, source, destination);
    };
    call.prepare(&Write::Copy.kernel())?;
    (0..runs.len as i64).try_for_each(|run| {
        let start =
            |view: &View<'_>, side: usize| (view.origin as i64 + run * runs.steps[side]) as usize;
        let (from, to) = (start(source, 0), start(destination, 1));
        call.transfer_words(source.storage, from, destination.storage, to, words)
    })
}

/// As [`copy`], but adds to the destination, no element of which may come twice in its view.
pub(super) fn add(
    call: Call<'_>,
    shape: &[usize],
    source: &View<'_>,
    destination: &View<'_>,
) -> Result<()> {
    by_kernel(call, Write::Add, merged(shape, source, destination), source, destination)
}

/// How a copy's runs lie and how long each is, if they are few and contiguous.
fn few_runs(dimensions: &[Dimension]) -> Option<(Dimension, usize)> {
    let (runs, run) = match *dimensions {
        [run] => (SINGLE, run),
        [runs, run] => (runs, run),
        _ => return None,
    };
    (run.steps == [1, 1] && (1..=16).contains(&runs.len)).then_some((runs, run.len))
}

fn by_kernel(
    call: Call<'_>,
    write: Write,
    mut outer: Vec<Dimension>,
    source: &View<'_>,
    destination: &View<'_>,
) -> Result<()> {
    let [rows, columns] = rows_and_columns(&mut outer);
    let spacing = match columns.len < COALESCED {
        true if rows.len >= 2 * PER_INVOCATION * COALESCED => COALESCED,
        true if call.is_coalesced() => (rows.len / 2).clamp(1, COALESCED).next_power_of_two(),
        _ => 1,
    };
    (job(call, write.kernel(), &outer, [rows, columns], source, destination))
        .param("row_bits", spacing.ilog2())
        .run(|tile| {
            let mut counts = tile.map(Span::len);
            let rows = counts[OUTER.len()];
            counts[OUTER.len()] = rows.div_ceil(PER_INVOCATION * spacing) * spacing;
            let each = rows.min(PER_INVOCATION) as u64;
            Cost::flat(
                Cost::product(counts),
                64,
                (2 + u64::from(write == Write::Add)) * each + 2,
                each + 1,
            )
        })
}

/// The base-2 logarithm of the rows of the tile that fits best, unless it would be mostly empty.
fn tile_row_bits(rows: usize, columns: usize) -> Option<u32> {
    let bits = |len: usize| len.next_power_of_two().ilog2();
    let row_bits = bits(rows).min(TILE_BITS - bits(columns).min(TILE_BITS / 2));
    let filled = rows.min(1 << row_bits) * columns.min(1 << (TILE_BITS - row_bits));
    (filled >= TILE_WORKGROUP).then_some(row_bits)
}

/// A job over `outer`, `rows` and `columns`, of a kernel that includes `shaders/index/views.wgsl`.
fn job<'a>(
    call: Call<'a>,
    kernel: Kernel,
    outer: &[Dimension],
    [rows, columns]: [Dimension; 2],
    source: &View<'a>,
    destination: &View<'a>,
) -> Job<'a, { OUTER.len() + 2 }> {
    // The planner cuts the first axes first, and the kernel counts through d0 first.
    let mut axes = [("", SINGLE); OUTER.len() + 2];
    for (slot, (name, _)) in OUTER.into_iter().enumerate() {
        let dimension = outer.iter().rev().nth(slot).copied().unwrap_or(SINGLE);
        axes[OUTER.len() - 1 - slot] = (name, dimension);
    }
    axes[OUTER.len()..].copy_from_slice(&[("rows", rows), ("columns", columns)]);
    let origin = [source.origin, destination.origin];
    let reach = move |side: usize, tile: [Span; OUTER.len() + 2]| {
        let (mut low, mut high) = (origin[side] as i64, origin[side] as i64);
        for (span, (_, dimension)) in tile.into_iter().zip(axes) {
            let [a, b] = [span.start, span.end - 1].map(|at| at as i64 * dimension.steps[side]);
            (low, high) = (low + a.min(b), high + a.max(b));
        }
        [Span::new(low as usize, high as usize + 1)]
    };

    let mut job = call.job(kernel, axes.map(|(name, d)| Axis::parallel(name, d.len)));
    for (slot, (_, step)) in OUTER.into_iter().enumerate() {
        job = job.param(step, axes[OUTER.len() - 1 - slot].1.steps);
    }
    let (from, to) = (source.storage, destination.storage);
    job.param("origin", origin)
        .param("row_step", rows.steps)
        .param("column_step", columns.steps)
        .param("outer", outer.len())
        .read("source", from, [from.words()], move |tile| reach(0, tile))
        .update("destination", to, [to.words()], move |tile| reach(1, tile))
}

/// A new untracked tensor with the elements of `view`, a view of `input`. Under a card's policy, a
/// view that moves the last axis goes through tiles in workgroup memory.
pub(super) fn collect(
    call: Call<'_>,
    input: &Tensor,
    view: &View<'_>,
    shape: &[usize],
) -> Result<Tensor> {
    let output = call.output(shape, input.dtype())?;
    let destination = View::of(&output);
    let mut outer = merged(shape, view, &destination);
    let columns = outer.pop().unwrap_or(SINGLE);
    let rows = outer.iter().position(|own| own.steps[0] == 1).filter(|_| columns.steps[0] > 1);
    let rows = rows.map(|axis| outer.remove(axis));
    if rows.is_some() {
        prepare_transpose(call)?;
    }
    let tiled = rows.and_then(|rows| Some((rows, tile_row_bits(rows.len, columns.len)?)));
    let Some((rows, row_bits)) = tiled.filter(|_| call.is_coalesced()) else {
        copy(call, shape, view, &destination)?;
        return Ok(output);
    };
    (job(call, transpose_kernel(), &outer, [rows, columns], view, &destination))
        .param("row_bits", row_bits)
        .run(|tile| {
            let [planes @ .., rows, columns] = tile.map(Span::len);
            let tiles =
                rows.div_ceil(1 << row_bits) * columns.div_ceil(1 << (TILE_BITS - row_bits));
            let invocations = Cost::product(planes) * (tiles * TILE_WORKGROUP) as u64;
            let each = (1 << TILE_BITS) / TILE_WORKGROUP as u64;
            Cost::flat(invocations, TILE_WORKGROUP, 2 * each, 2 * each + 2)
        })?;
    Ok(output)
}

/// Compiles what [`collect`] needs for a transpose of any size.
pub(super) fn prepare_transpose(call: Call<'_>) -> Result<()> {
    call.prepare(&Write::Copy.kernel())?;
    if call.is_coalesced() { call.prepare(&transpose_kernel()) } else { Ok(()) }
}
