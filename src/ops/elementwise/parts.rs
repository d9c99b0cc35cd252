//! The host's side of `shaders/elementwise/parts.wgsl`.

use std::array::from_fn;

use super::lines::{DIMENSIONS, INPUTS, Tile};
use crate::gpu::{Job, Span, Storage};
use crate::ops::part::Extent;

/// The shift that takes every coordinate to 0.
const BROADCAST: u32 = 31;

/// How an operand lies along one axis of a result: it covers the positions from `at` on.
#[derive(Clone, Copy)]
pub(super) struct Cover {
    pub at: usize,
    pub extent: Extent,
}

impl Cover {
    pub fn span(self) -> Span {
        Span::new(self.at, self.at + self.extent.len)
    }

    /// This axis and the next as one, if the operand's elements allow it. The result has these
    /// sizes along them.
    fn merged(self, next: Self, [size, next_size]: [usize; 2]) -> Option<Self> {
        let (outer, inner) = (self.extent, next.extent);
        let len = outer.len * next_size;
        let extent = if inner.shift == BROADCAST {
            let is_fixed = inner.whole == 1 && (outer.shift == BROADCAST || size == 1);
            is_fixed.then_some(Extent { len, shift: BROADCAST, ..outer })?
        } else {
            let is_dense = inner == Extent::all(next_size) && outer.shift == 0;
            let [whole, start] = [outer.whole, outer.start].map(|rows| rows * next_size);
            is_dense.then_some(Extent { whole, start, len, shift: 0 })?
        };
        Some(Self { at: self.at * next_size, extent })
    }
}

/// How a part lies along each axis of a result of `shape`, to which it broadcasts.
pub(super) fn broadcast(extents: &[Extent], shape: &[usize]) -> Vec<Cover> {
    let missing = std::iter::repeat_n(Extent::all(1), shape.len() - extents.len());
    let cover = |(extent, &len): (Extent, &usize)| match extent.len == len {
        true => Cover { at: 0, extent },
        false => Cover { at: 0, extent: Extent { len, shift: BROADCAST, ..extent } },
    };
    missing.chain(extents.iter().copied()).zip(shape).map(cover).collect()
}

/// A result and its operands, in the kernels' four dimensions.
pub(super) struct Layout {
    pub sizes: [usize; DIMENSIONS],
    pub operands: Vec<[Cover; DIMENSIONS]>,
}

impl Layout {
    /// `None` if the axes of `shape` do not merge into so few.
    pub fn of(shape: &[usize], operands: &[Vec<Cover>]) -> Option<Self> {
        let mut merged: Vec<(usize, Vec<Cover>)> = Vec::new();
        for (axis, &size) in shape.iter().enumerate() {
            let covers: Vec<_> = operands.iter().map(|operand| operand[axis]).collect();
            if size == 1 && covers.iter().all(|cover| cover.extent.whole == 1) {
                continue;
            }
            let joined = merged.last().and_then(|(outer_size, outer)| {
                let pairs = outer.iter().zip(&covers);
                let joined = pairs.map(|(outer, &inner)| outer.merged(inner, [*outer_size, size]));
                Some((outer_size * size, joined.collect::<Option<_>>()?))
            });
            if joined.is_some() {
                merged.pop();
            }
            merged.push(joined.unwrap_or((size, covers)));
        }
        let spare = DIMENSIONS.checked_sub(merged.len())?;
        let dimension = |axis: usize| axis.checked_sub(spare).map(|axis| &merged[axis]);
        let single = Cover { at: 0, extent: Extent::all(1) };
        let operand = |index| from_fn(|axis| dimension(axis).map_or(single, |own| own.1[index]));
        Some(Self {
            sizes: from_fn(|axis| dimension(axis).map_or(1, |own| own.0)),
            operands: (0..operands.len()).map(operand).collect(),
        })
    }
}

/// The part of `tile` that an operand covers.
pub(super) fn covered(covers: [Cover; DIMENSIONS], tile: Tile) -> Tile {
    from_fn(|axis| {
        let own = covers[axis].span();
        Span::new(tile[axis].start.max(own.start), tile[axis].end.min(own.end))
    })
}

/// The box of an operand's tensor that `tile` touches.
pub(super) fn touched(covers: [Cover; DIMENSIONS], tile: Tile) -> Tile {
    let own = covered(covers, tile);
    from_fn(|axis| {
        let Cover { at, extent } = covers[axis];
        extent.reach(Span::new(own[axis].start - at, own[axis].end - at))
    })
}

pub(super) fn starts(covers: [Cover; DIMENSIONS]) -> [i64; DIMENSIONS] {
    covers.map(|Cover { at, extent }| extent.start as i64 - at as i64)
}

/// Adds the inputs to `job`. One with no storage is never read.
pub(super) fn read<'a>(
    mut job: Job<'a, DIMENSIONS>,
    inputs: impl Iterator<Item = (Option<&'a Storage>, [Cover; DIMENSIONS])>,
) -> Job<'a, DIMENSIONS> {
    let mut all = [(None, [Cover { at: 0, extent: Extent::all(1) }; DIMENSIONS]); INPUTS.len()];
    all.iter_mut().zip(inputs).for_each(|(place, input)| *place = input);
    for (name, (storage, covers)) in INPUTS.into_iter().zip(all) {
        let whole = covers.map(|cover| cover.extent.whole);
        job = job.read(name, storage, whole, move |tile| touched(covers, tile));
    }
    job.param("starts", all.map(|(_, covers)| starts(covers)))
        .param("shifts", all.map(|(_, covers)| covers.map(|cover| cover.extent.shift)))
}
