//! Boxes within tensors, and how a kernel comes to see one.

use super::Limits;
use super::limits::ALIGNMENT;

/// The most dimensions in an operand's view.
pub(super) const MAX_RANK: usize = 5;

/// A half-open range of indices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end: end.max(start) }
    }

    pub fn all(len: usize) -> Self {
        Self { start: 0, end: len }
    }

    /// The part of `start..end` that lies in `0..len`.
    pub fn clipped(start: i64, end: i64, len: usize) -> Self {
        let clip = |index: i64| index.clamp(0, len as i64) as usize;
        Self::new(clip(start), clip(end))
    }

    pub fn len(self) -> usize {
        self.end - self.start
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// The indices below `len` in this span of blocks of `size`.
    pub fn elements(self, size: usize, len: usize) -> Self {
        Self::new((self.start * size).min(len), (self.end * size).min(len))
    }

    /// The blocks of `size` indices that this span touches.
    pub fn blocks(self, size: usize) -> Self {
        if self.is_empty() {
            Self::all(0)
        } else {
            Self::new(self.start / size, self.end.div_ceil(size))
        }
    }
}

impl From<usize> for Span {
    fn from(len: usize) -> Self {
        Self::all(len)
    }
}

/// A box: one span per dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Region {
    spans: [Span; MAX_RANK],
    rank: usize,
}

/// What turns coordinates in the whole tensor into an index in a binding: `Window` in the shaders.
/// The arithmetic wraps, which lets `base` cancel the origin of the part that is bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Window {
    /// The strides of all dimensions but the last, whose stride is 1.
    pub strides: [u32; MAX_RANK - 1],
    pub base: u32,
}

/// A range of one buffer of a storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bound {
    pub chunk: usize,
    pub offset: u64,
    pub bytes: u64,
    pub window: Window,
}

impl Region {
    pub fn new<const RANK: usize>(spans: [Span; RANK]) -> Self {
        const { assert!(RANK >= 1 && RANK <= MAX_RANK) };
        let mut padded = [Span::all(1); MAX_RANK];
        padded[..RANK].copy_from_slice(&spans);
        Self { spans: padded, rank: RANK }
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans[..self.rank]
    }

    pub fn len(&self) -> u64 {
        self.spans().iter().fold(1, |len, span| len.saturating_mul(span.len() as u64))
    }

    pub fn contains(&self, other: &Self) -> bool {
        let inside = |(a, b): (&Span, &Span)| a.start <= b.start && b.end <= a.end;
        self.spans().iter().zip(other.spans()).all(inside)
    }

    /// The same box with five dimensions, in single words where it counted elements.
    pub fn in_words(&self, words_per_element: usize) -> [Span; MAX_RANK] {
        let mut spans = [Span::all(1); MAX_RANK];
        spans[MAX_RANK - self.rank..].copy_from_slice(self.spans());
        let last = &mut spans[MAX_RANK - 1];
        *last = Span::new(last.start * words_per_element, last.end * words_per_element);
        spans
    }

    /// For a storage that holds exactly this box, the one binding that covers the non-empty
    /// `part` of it, if one can.
    pub fn bind(&self, part: &Self, words_per_element: usize, limits: &Limits) -> Option<Bound> {
        let mut window = Window::default();
        let (mut stride, mut origin, mut first, mut last) = (1u64, 0u64, 0u64, 0u64);
        for (axis, (held, wanted)) in self.spans().iter().zip(part.spans()).enumerate().rev() {
            if axis + 1 < self.rank {
                window.strides[axis] = stride as u32;
            }
            origin = origin.wrapping_add(stride.wrapping_mul(held.start as u64));
            first += stride * (wanted.start - held.start) as u64;
            last += stride * (wanted.end - 1 - held.start) as u64;
            stride *= held.len() as u64;
        }
        let element = 4 * words_per_element as u64;
        let (start, end) = (first * element / ALIGNMENT * ALIGNMENT, (last + 1) * element);
        window.base = origin.wrapping_add(start / element).wrapping_neg() as u32;
        let (chunk, offset) = (start / limits.buffer_bytes, start % limits.buffer_bytes);
        let bytes = end - start;
        let fits = bytes <= limits.binding_bytes && offset + bytes <= limits.buffer_bytes;
        fits.then_some(Bound { chunk: chunk as usize, offset, bytes, window })
    }
}
