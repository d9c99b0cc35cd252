//! The pixels of an object.

use std::fmt;
use std::ops::Range;

/// A set of a photo's pixels. It is kept as runs, so its memory follows its outline.
#[derive(Clone, PartialEq, Eq)]
pub struct Mask {
    size: [usize; 2],
    /// Of pixels counted down each column in turn, as COCO does. They rise, and none touch.
    runs: Vec<Range<u32>>,
}

impl Mask {
    pub(super) fn empty(size: [usize; 2]) -> Self {
        Self { size, runs: Vec::new() }
    }

    /// Adds `rows` of column `x`, which must not start before the last run does.
    pub(super) fn push(&mut self, x: usize, rows: Range<usize>) {
        let top = x * self.size[0];
        self.push_run((top + rows.start) as u32..(top + rows.end) as u32);
    }

    fn push_run(&mut self, run: Range<u32>) {
        match self.runs.last_mut() {
            Some(last) if last.end >= run.start => last.end = last.end.max(run.end),
            _ => self.runs.push(run),
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        let mut runs = std::mem::take(&mut self.runs);
        runs.extend_from_slice(&other.runs);
        runs.sort_by_key(|run| run.start);
        runs.into_iter().for_each(|run| self.push_run(run));
    }

    /// Each column's runs of rows.
    pub(super) fn columns(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let height = self.size[0];
        self.runs.iter().flat_map(move |run| {
            let (start, end) = (run.start as usize, run.end as usize);
            (start / height..end.div_ceil(height))
                .map(move |x| (x, start.saturating_sub(x * height)..(end - x * height).min(height)))
        })
    }

    /// The box around its pixels, if it has any.
    pub(super) fn bounds(&self) -> Option<[f32; 4]> {
        let boxes = self.columns().map(|(x, rows)| [x, rows.start, x + 1, rows.end]);
        boxes.map(|edges| edges.map(|edge| edge as f32)).reduce(super::object::union)
    }

    /// The photo's `[height, width]`.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// The number of its pixels.
    pub fn area(&self) -> usize {
        self.runs.iter().map(ExactSizeIterator::len).sum()
    }

    /// Whether it has the pixel in column `x` and row `y`.
    pub fn contains(&self, [x, y]: [usize; 2]) -> bool {
        x < self.size[1] && y < self.size[0] && {
            let index = (x * self.size[0] + y) as u32;
            let after = self.runs.partition_point(|run| run.end <= index);
            self.runs.get(after).is_some_and(|run| run.contains(&index))
        }
    }

    /// For each pixel of the photo, row by row, whether the mask has it.
    pub fn to_vec(&self) -> Vec<bool> {
        let mut pixels = vec![false; self.size[0] * self.size[1]];
        for (x, rows) in self.columns() {
            rows.for_each(|y| pixels[y * self.size[1] + x] = true);
        }
        pixels
    }

    /// The `counts` of COCO's compressed run-length code, as pycocotools' `encode` gives them.
    pub fn to_rle(&self) -> String {
        let mut edges = vec![0];
        edges.extend(self.runs.iter().flat_map(|run| [run.start, run.end]).map(i64::from));
        let pixels = (self.size[0] * self.size[1]) as i64;
        edges.extend((edges.last() != Some(&pixels)).then_some(pixels));
        let counts = Vec::from_iter(edges.windows(2).map(|pair| pair[1] - pair[0]));
        let mut code = String::new();
        for (index, count) in counts.iter().enumerate() {
            // From the fourth on, a count is told by its difference from the last of its kind.
            let number = count - if index > 2 { counts[index - 2] } else { 0 };
            // In two's complement, five bits to a character. A sixth says that more follow.
            let bits = 65 - (number ^ (number >> 63)).leading_zeros();
            for shift in (0..bits).step_by(5) {
                let more = if shift + 5 < bits { 32 } else { 0 };
                code.push(char::from(b'0' + more + ((number >> shift) & 31) as u8));
            }
        }
        code
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mask({} pixels of {:?})", self.area(), self.size)
    }
}
