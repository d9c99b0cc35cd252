//! Boxes, lines, labels and dots on a photo, in sizes that suit the photo.

use std::ops::Range;
use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, ScaleFont, point};
use image::{Rgb, RgbImage};

static FONT: LazyLock<FontRef<'static>> = LazyLock::new(|| {
    FontRef::try_from_slice(dejavu::sans::bold()).expect("the built-in font is valid")
});

/// In pixels. Smaller text cannot be read.
const SMALLEST_TEXT: f32 = 13.0;
const BLACK: Rgb<u8> = Rgb([0, 0, 0]);

/// One of several colours that are easy to tell apart, and light enough to carry black text.
pub fn colour(index: usize) -> Rgb<u8> {
    const COLOURS: [[u8; 3]; 6] = [
        [255, 214, 10],
        [64, 220, 255],
        [120, 240, 100],
        [255, 140, 220],
        [255, 160, 70],
        [190, 175, 255],
    ];
    Rgb(COLOURS[index % COLOURS.len()])
}

/// A photo being drawn on. Boxes are `[x1, y1, x2, y2]` in its pixels, and may reach outside it.
pub struct Canvas {
    picture: RgbImage,
    /// The width of a line.
    stroke: i64,
    labels: Vec<Label>,
}

struct Label {
    around: Area,
    text: String,
    colour: Rgb<u8>,
}

#[derive(Clone)]
struct Area {
    x: Range<i64>,
    y: Range<i64>,
}

impl Area {
    fn overlaps(&self, other: &Self) -> bool {
        let meet = |a: &Range<i64>, b: &Range<i64>| a.start < b.end && b.start < a.end;
        meet(&self.x, &other.x) && meet(&self.y, &other.y)
    }
}

impl Canvas {
    pub fn new(picture: RgbImage) -> Self {
        let side = (f64::from(picture.width()) * f64::from(picture.height())).sqrt();
        let stroke = (side / 256.0).ceil() as i64;
        Self { picture, stroke, labels: Vec::new() }
    }

    /// Draws the sides of a box.
    pub fn outline(&mut self, corners: [f32; 4], colour: Rgb<u8>) {
        let (Area { x, y }, stroke) = (self.visible(corners), self.stroke);
        let edges = |side: &Range<i64>| {
            let stroke = stroke.min(side.end - side.start);
            [side.start..side.start + stroke, side.end - stroke..side.end]
        };
        for (column, row) in edges(&x).into_iter().zip(edges(&y)) {
            self.fill(&Area { x: column, y: y.clone() }, colour);
            self.fill(&Area { x: x.clone(), y: row }, colour);
        }
    }

    /// Draws the sides of a box, and `text` at one of its corners.
    pub fn labelled_box(&mut self, corners: [f32; 4], text: &str, colour: Rgb<u8>) {
        self.outline(corners, colour);
        self.labels.push(Label { around: self.visible(corners), text: text.into(), colour });
    }

    /// Draws a polygon, such as a rotated box, and any `text` at its highest corner.
    pub fn polygon(&mut self, corners: &[[f32; 2]], text: Option<&str>, colour: Rgb<u8>) {
        for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            self.line(from, to, self.stroke as f32, colour);
        }
        if let (Some(text), Some(&[x, y])) =
            (text, corners.iter().min_by(|a, b| a[1].total_cmp(&b[1])))
        {
            self.labels.push(Label {
                around: self.visible([x, y, x, y]),
                text: text.into(),
                colour,
            });
        }
    }

    /// Draws a line with round ends, unless a coordinate is not finite.
    pub fn line(&mut self, [x1, y1]: [f32; 2], [x2, y2]: [f32; 2], width: f32, colour: Rgb<u8>) {
        let (across, down, reach) = (x2 - x1, y2 - y1, width / 2.0 + 0.5);
        if !(across + down).is_finite() {
            return;
        }
        let area = self.visible([
            x1.min(x2) - reach,
            y1.min(y2) - reach,
            x1.max(x2) + reach,
            y1.max(y2) + reach,
        ]);
        let squared_length = (across * across + down * down).max(f32::MIN_POSITIVE);
        for row in area.y {
            for column in area.x.clone() {
                let (x, y) = (column as f32 + 0.5 - x1, row as f32 + 0.5 - y1);
                let along = ((x * across + y * down) / squared_length).clamp(0.0, 1.0);
                let distance = (x - along * across).hypot(y - along * down);
                if distance < reach {
                    self.blend(column, row, colour, reach - distance);
                }
            }
        }
    }

    /// Writes small black text below a point. `align` is 0 to start there, and 1 to end there.
    pub fn text(&mut self, [x, y]: [f32; 2], align: f32, text: &str) {
        let (glyphs, [width, _]) = lay_out(text, SMALLEST_TEXT + 1.0);
        self.write(glyphs, [(x - align * width as f32) as i64, y as i64]);
    }

    /// Draws a round dot, such as a landmark.
    pub fn dot(&mut self, centre: [f32; 2], colour: Rgb<u8>) {
        self.line(centre, centre, 2.0 + 1.5 * self.stroke as f32, colour);
    }

    /// The picture, with the labels over all lines. A photo that is too small to hold its labels
    /// gets a margin at the right and the bottom.
    pub fn finish(mut self) -> RgbImage {
        let mut taken = Vec::new();
        for label in std::mem::take(&mut self.labels) {
            let size = self.text_size(&label.text);
            let (glyphs, [width, height]) = lay_out(&label.text, size);
            self.grow_to([width, height]);
            let area = self.place(&label.around, [width, height], &taken);
            self.fill(&area, label.colour);
            self.write(glyphs, [area.x.start, area.y.start]);
            taken.push(area);
        }
        self.picture
    }

    fn write(&mut self, glyphs: Vec<Glyph>, [left, top]: [i64; 2]) {
        for outline in glyphs.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph)) {
            let corner = outline.px_bounds().min;
            let (left, top) = (left + corner.x as i64, top + corner.y as i64);
            outline.draw(|x, y, cover| {
                self.blend(left + i64::from(x), top + i64::from(y), BLACK, cover)
            });
        }
    }

    fn size(&self) -> [i64; 2] {
        [self.picture.width(), self.picture.height()].map(i64::from)
    }

    /// The pixels of a box that lie in the picture.
    fn visible(&self, [x1, y1, x2, y2]: [f32; 4]) -> Area {
        let [width, height] = self.size();
        let side = |low: f32, high: f32, size: i64| {
            let low = (low.floor() as i64).clamp(0, size);
            low..(high.ceil() as i64).clamp(low, size)
        };
        Area { x: side(x1, x2, width), y: side(y1, y2, height) }
    }

    /// In proportion to the lines, but no larger than fits.
    fn text_size(&self, text: &str) -> f32 {
        let usual = 8.0 * self.stroke as f32;
        let (needed, room) = (lay_out(text, usual).1, self.size());
        let fit = |axis: usize| (room[axis] - 2) as f32 / needed[axis] as f32;
        (usual * fit(0).min(fit(1)).min(1.0)).max(SMALLEST_TEXT)
    }

    fn grow_to(&mut self, [width, height]: [i64; 2]) {
        let (old_width, old_height) = self.picture.dimensions();
        let (width, height) = (old_width.max(width as u32), old_height.max(height as u32));
        if (width, height) != (old_width, old_height) {
            let mut grown = RgbImage::from_pixel(width, height, Rgb([64; 3]));
            image::imageops::replace(&mut grown, &self.picture, 0, 0);
            self.picture = grown;
        }
    }

    /// A place in the picture above a box, or else down its left side, clear of `taken` if any is.
    fn place(&self, around: &Area, [width, height]: [i64; 2], taken: &[Area]) -> Area {
        let room = self.size();
        let at_row = |row: i64| {
            let left = around.x.start.clamp(0, room[0] - width);
            let top = (around.y.start + row * height).clamp(0, room[1] - height);
            Area { x: left..left + width, y: top..top + height }
        };
        let rows = -1..=(around.y.end - around.y.start) / height + 1;
        let is_clear = |area: &Area| !taken.iter().any(|other| other.overlaps(area));
        rows.map(at_row).find(is_clear).unwrap_or_else(|| at_row(-1))
    }

    fn fill(&mut self, area: &Area, colour: Rgb<u8>) {
        for y in area.y.clone() {
            area.x.clone().for_each(|x| self.picture.put_pixel(x as u32, y as u32, colour));
        }
    }

    fn blend(&mut self, x: i64, y: i64, colour: Rgb<u8>, cover: f32) {
        let (Ok(x), Ok(y)) = (x.try_into(), y.try_into()) else { return };
        let Some(pixel) = self.picture.get_pixel_mut_checked(x, y) else { return };
        for (old, new) in pixel.0.iter_mut().zip(colour.0) {
            let step = (f32::from(new) - f32::from(*old)) * cover.min(1.0);
            *old = (f32::from(*old) + step).round() as u8;
        }
    }
}

/// The glyphs of one line of text, and the width and height of a label around them.
fn lay_out(text: &str, size: f32) -> (Vec<Glyph>, [i64; 2]) {
    let font = FONT.as_scaled(size);
    let margin = size / 8.0;
    let mut pen = point(2.0 * margin, (margin + font.ascent()).round());
    let mut glyphs = Vec::new();
    for id in text.chars().map(|character| font.glyph_id(character)) {
        glyphs.push(id.with_scale_and_position(size, pen));
        pen.x += font.h_advance(id);
    }
    (glyphs, [pen.x + 2.0 * margin, font.height() + 2.0 * margin].map(|side| side.ceil() as i64))
}
