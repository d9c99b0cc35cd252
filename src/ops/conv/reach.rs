//! Which cells of an operand a tile touches.

use super::Geometry;
use crate::gpu::Span;

/// Shaders hold pairs as (x, y).
pub(super) fn xy<T>([rows, columns]: [T; 2]) -> [T; 2] {
    [columns, rows]
}

/// The smallest box around a span of three-digit numbers, whose lower digits count up to `radix`.
/// Highest digit first.
pub(super) fn box_around(flat: Span, radix: [usize; 2]) -> [Span; 3] {
    let within = |span: Span, radix: usize| match span.blocks(radix).len() {
        0 => Span::all(0),
        1 => Span::new(span.start % radix, (span.end - 1) % radix + 1),
        _ => Span::all(radix),
    };
    let lines = flat.blocks(radix[1]);
    [lines.blocks(radix[0]), within(lines, radix[0]), within(flat, radix[1])]
}

/// From `origin + first * step` to `origin + last * step`, for a step of either sign.
pub(super) fn stepped(origin: i64, indices: Span, step: i64) -> (i64, i64) {
    let ends = [indices.start as i64, indices.end as i64 - 1].map(|index| origin + index * step);
    (ends[0].min(ends[1]), ends[0].max(ends[1]))
}

impl Geometry {
    /// The input cells along `axis` that `taps` meet for these `outputs`.
    pub(super) fn under(&self, axis: usize, outputs: Span, taps: Span) -> Span {
        if outputs.is_empty() || taps.is_empty() {
            return Span::all(0);
        }
        let (low, high) = stepped(self.origin[axis], outputs, self.stride[axis] as i64);
        let (near, far) = stepped(0, taps, self.dilation[axis] as i64);
        Span::clipped(low + near, high + far + 1, self.input[axis])
    }
}
