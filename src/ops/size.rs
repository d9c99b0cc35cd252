//! The ways to write a stride, a kernel size or a padding.

/// A height and a width. Write `3` for both, or `[height, width]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size2d(pub(crate) [usize; 2]);

impl From<usize> for Size2d {
    fn from(both: usize) -> Self {
        Self([both; 2])
    }
}

impl From<[usize; 2]> for Size2d {
    fn from(size: [usize; 2]) -> Self {
        Self(size)
    }
}

/// The cells around an image. Write `1` for all four sides, `[height, width]`, or
/// `[top, left, bottom, right]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Padding {
    /// Top and left.
    pub(crate) before: [usize; 2],
    /// Bottom and right.
    pub(crate) after: [usize; 2],
}

impl From<usize> for Padding {
    fn from(all: usize) -> Self {
        [all; 2].into()
    }
}

impl From<[usize; 2]> for Padding {
    fn from(both: [usize; 2]) -> Self {
        Self { before: both, after: both }
    }
}

impl From<[usize; 4]> for Padding {
    fn from([top, left, bottom, right]: [usize; 4]) -> Self {
        Self { before: [top, left], after: [bottom, right] }
    }
}

impl std::fmt::Display for Padding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", [self.before, self.after].as_flattened())
    }
}
