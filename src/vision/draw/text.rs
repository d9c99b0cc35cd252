//! One line of text, as glyph outlines.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, OutlineCurve, Point, ScaleFont};
use tiny_skia::{Path, PathBuilder};

static FONT: LazyLock<FontRef<'static>> = LazyLock::new(|| {
    FontRef::try_from_slice(dejavu::sans::bold()).expect("the built-in font is valid")
});

/// The whole width and height of a label around `text`.
pub fn measure(text: &str, size: f32) -> [f32; 2] {
    let font = FONT.as_scaled(size);
    let width: f32 = text.chars().map(|character| font.h_advance(font.glyph_id(character))).sum();
    [width + size / 2.0, font.height() + size / 8.0].map(f32::ceil)
}

/// The glyphs of such a label, whose top left corner is at this point.
pub fn outlines(text: &str, size: f32, [left, top]: [f32; 2]) -> Option<Path> {
    let (font, mut path) = (FONT.as_scaled(size), PathBuilder::new());
    let (scale, baseline) = (font.h_scale_factor(), (top + size / 16.0 + font.ascent()).round());
    let mut pen = left + size / 4.0;
    for glyph in text.chars().map(|character| font.glyph_id(character)) {
        let placed = |point: Point| (pen + scale * point.x, baseline - scale * point.y);
        let mut last = None;
        for curve in FONT.outline(glyph).into_iter().flat_map(|outline| outline.curves) {
            // TrueType has no cubic curves.
            let (from, control, to) = match curve {
                OutlineCurve::Line(from, to) | OutlineCurve::Cubic(from, _, _, to) => {
                    (from, from, to)
                }
                OutlineCurve::Quad(from, control, to) => (from, control, to),
            };
            if last.replace(to) != Some(from) {
                path.move_to(placed(from).0, placed(from).1);
            }
            path.quad_to(placed(control).0, placed(control).1, placed(to).0, placed(to).1);
        }
        pen += font.h_advance(glyph);
    }
    path.finish()
}
