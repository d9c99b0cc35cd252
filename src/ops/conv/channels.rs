//! The channels of a tensor that a convolution reads or writes, where it may have more.

use crate::gpu::{Span, Storage};
use crate::ops::part::Part;

#[derive(Clone, Copy)]
pub(crate) struct Channels<'a> {
    pub storage: &'a Storage,
    /// The tensor's channels before these, and after them.
    others: [usize; 2],
}

impl<'a> From<&'a Storage> for Channels<'a> {
    fn from(storage: &'a Storage) -> Self {
        Self { storage, others: [0; 2] }
    }
}

impl<'a> Channels<'a> {
    /// `None` unless `part` has all of every other axis, and the other channels would make whole
    /// groups beside its own `groups`.
    pub fn of(part: &'a Part, groups: usize) -> Option<Self> {
        let &[images, channels, rows, columns] = part.extents() else { return None };
        let is_range = channels.shift == 0 && [images, rows, columns].iter().all(|e| e.is_all());
        let others =
            is_range.then(|| [channels.start, channels.whole - channels.start - channels.len])?;
        let is_whole = |count: usize| groups == 1 || count.is_multiple_of(channels.len / groups);
        others.into_iter().all(is_whole).then(|| Self { storage: part.whole().storage(), others })
    }

    /// These as `dims`, which are [images, groups, channels, rows, columns].
    pub(super) fn grouped(self, dims: [usize; 5]) -> Grouped {
        let (axis, size) = if dims[1] == 1 { (2, 1) } else { (1, dims[2].max(1)) };
        let [before, after] = self.others.map(|channels| channels / size);
        let mut grouped = Grouped { dims, start: [0; 2] };
        grouped.dims[axis] += before + after;
        grouped.start[axis - 1] = before;
        grouped
    }
}

/// Some channels of a tensor whose groups are apart.
#[derive(Clone, Copy)]
pub(super) struct Grouped {
    /// Of the whole tensor.
    pub dims: [usize; 5],
    /// Their first group, and their first channel within a group.
    pub start: [usize; 2],
}

impl Grouped {
    /// Where a box of these channels lies in the whole tensor.
    pub fn place(self, mut cells: [Span; 5]) -> [Span; 5] {
        for (span, start) in cells[1..3].iter_mut().zip(self.start) {
            *span = Span::new(span.start + start, span.end + start);
        }
        cells
    }
}
