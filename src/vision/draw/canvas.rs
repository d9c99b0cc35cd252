//! Boxes, lines, dots, tints and labels on a photo, in sizes that suit the photo.

use std::fmt;

use tiny_skia::{
    FillRule, IntSize, LineCap, Paint, Path, PathBuilder, Pixmap, Rect, Stroke, Transform,
};

use super::labels::{self, Label, Obstacles, Placed};
use super::text;
use crate::error::zeroed;
use crate::files::printable;
use crate::vision::object::area;
use crate::vision::{Mask, Photo};
use crate::{Error, Result};

const OP: &str = "Canvas::new";
pub const COLOURS: [u32; 12] = [
    0xffd60a, 0x40dcff, 0x78f064, 0xff8cdc, 0xffa046, 0xbeafff, 0xff6464, 0x28c8a0, 0xf5f5f5,
    0x5a96ff, 0xb4b43c, 0xd26eff,
];
const BLACK: [u8; 3] = [0; 3];
/// In pixels.
const USUAL_TEXT: f32 = 13.0;
/// The labels beyond which a picture is crowded.
const CROWD: usize = 12;
/// How far outside the picture a point may be. The rasteriser works in fixed point.
const FAR: f32 = 1e4;

/// A photo being drawn on. Shapes may reach outside it, and one with a NaN is left out.
///
/// ```
/// use inbounds::vision::{Canvas, Photo};
///
/// let mut canvas = Canvas::new(&Photo::from_rgb([200, 300], vec![0; 3 * 200 * 300])?)?;
/// canvas.rectangle([40.0, 50.0, 160.0, 150.0], Canvas::color(0));
/// canvas.label([40.0, 50.0, 160.0, 150.0], "cat", Canvas::color(0));
/// assert_eq!(canvas.finish().pixels()[3 * (100 * 300 + 40)..][..3], Canvas::color(0));
/// # Ok::<(), inbounds::Error>(())
/// ```
pub struct Canvas {
    pixmap: Pixmap,
    stroke: f32,
    /// They are drawn last, over the labels.
    shapes: Vec<(Shape, [u8; 3])>,
    obstacles: Obstacles,
    labels: Vec<Label>,
}

enum Shape {
    /// Of whole pixels.
    Bar([f32; 4]),
    Line([[f32; 2]; 2], f32),
}

impl Canvas {
    /// A copy of `photo` to draw on.
    pub fn new(photo: &Photo) -> Result<Self> {
        let [height, width] = photo.size();
        let mut pixels = zeroed::<u8>(OP, 4 * height * width)?;
        for (to, &[red, green, blue]) in
            pixels.as_chunks_mut().0.iter_mut().zip(photo.pixels().as_chunks().0)
        {
            *to = [red, green, blue, 255];
        }
        let pixmap = IntSize::from_wh(width as u32, height as u32)
            .and_then(|size| Pixmap::from_vec(pixels, size));
        let pixmap = pixmap
            .ok_or_else(|| Error::TooLarge { op: OP, message: format!("{photo:?} is too wide") })?;
        let side = ((height * width) as f32).sqrt().min(2.0 * height.min(width) as f32);
        let (stroke, (shapes, obstacles, labels)) = ((side / 320.0).ceil(), Default::default());
        Ok(Self { pixmap, stroke, shapes, obstacles, labels })
    }

    /// One of twelve colours that are easy to tell apart, and light enough to carry black text.
    pub fn color(index: usize) -> [u8; 3] {
        let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
        [red, green, blue]
    }

    /// The width of an outline.
    pub(super) fn stroke(&self) -> f32 {
        self.stroke
    }

    fn room(&self) -> [f32; 2] {
        [self.pixmap.width() as f32, self.pixmap.height() as f32]
    }

    /// The whole pixels of a box that lie in the picture.
    fn visible(&self, edges: [f32; 4]) -> Option<[f32; 4]> {
        let [x1, y1, x2, y2] = [0, 1, 2, 3].map(|at| edges[at].clamp(0.0, self.room()[at % 2]));
        (x1 <= x2 && y1 <= y2).then(|| [x1.floor(), y1.floor(), x2.ceil(), y2.ceil()])
    }

    /// Draws the sides of a box, inside it.
    pub fn rectangle(&mut self, bounds: [f32; 4], color: [u8; 3]) {
        let Some(own @ [x1, y1, x2, y2]) = self.visible(bounds) else { return };
        // A small box in a large photo keeps its middle in sight.
        let stroke = self.stroke.min(((x2 - x1).min(y2 - y1) / 8.0).ceil());
        let bars = [
            [x1, y1, x2, y1 + stroke],
            [x1, y2 - stroke, x2, y2],
            [x1, y1, x1 + stroke, y2],
            [x2 - stroke, y1, x2, y2],
        ];
        for bar @ [left, top, right, bottom] in bars {
            let half = stroke / 2.0;
            self.obstacles
                .lines
                .push(([[left + half, top + half], [right - half, bottom - half]], stroke));
            self.shapes.push((Shape::Bar(bar), color));
        }
        self.obstacles.boxes.push(own);
    }

    /// Draws the sides of a polygon, such as an oriented box.
    pub fn polygon(&mut self, corners: &[[f32; 2]], color: [u8; 3]) {
        let sides =
            Vec::from_iter(corners.iter().copied().zip(corners.iter().copied().cycle().skip(1)));
        let shortest =
            sides.iter().map(|(a, b)| (a[0] - b[0]).hypot(a[1] - b[1])).fold(f32::MAX, f32::min);
        let stroke = self.stroke.min((shortest / 8.0).ceil()).max(1.0);
        sides.into_iter().for_each(|(from, to)| self.line(from, to, stroke, color));
    }

    /// Draws a line with round ends.
    pub fn line(&mut self, from: [f32; 2], to: [f32; 2], width: f32, color: [u8; 3]) {
        let room = self.room();
        let ends =
            [from, to].map(|point| [0, 1].map(|axis| point[axis].clamp(-FAR, room[axis] + FAR)));
        if width > 0.0 && !ends.as_flattened().iter().any(|at| at.is_nan()) {
            self.obstacles.lines.push((ends, width.min(FAR)));
            self.shapes.push((Shape::Line(ends, width.min(FAR)), color));
        }
    }

    /// Draws a round dot, such as a keypoint.
    pub fn dot(&mut self, center: [f32; 2], color: [u8; 3]) {
        self.line(center, center, 2.0 + 1.5 * self.stroke, color);
    }

    /// Mixes a colour into the pixels of a mask.
    pub fn tint(&mut self, mask: &Mask, color: [u8; 3]) {
        let (width, height) = (self.pixmap.width() as usize, self.pixmap.height() as usize);
        let pixels = self.pixmap.data_mut().as_chunks_mut::<4>().0;
        for (x, rows) in mask.columns().filter(|&(x, _)| x < width) {
            for y in rows.start..rows.end.min(height) {
                let pixel = &mut pixels[y * width + x];
                pixel.iter_mut().zip(color).for_each(|(own, tint)| *own = own.midpoint(tint));
            }
        }
    }

    /// Writes `text` beside or inside a box, at a place where it covers no other label, no line,
    /// and at most a third of any box. If there is no such place, the first label of each colour
    /// goes under the lines, and the others are left out. Labels cover at most a fifth of the
    /// picture.
    ///
    /// The font has no Chinese, Japanese or Korean characters.
    pub fn label(&mut self, bounds: [f32; 4], text: &str, color: [u8; 3]) {
        self.label_or(bounds, text.into(), text.into(), color);
    }

    pub(super) fn label_or(
        &mut self,
        bounds: [f32; 4],
        long: String,
        short: String,
        color: [u8; 3],
    ) {
        let (long, short) = (printable(&long), printable(&short));
        self.labels.extend(self.visible(bounds).map(|around| Label { around, long, short, color }));
    }

    /// Writes lines down from the top left corner, over at most half of the picture's height.
    pub(super) fn caption(&mut self, lines: &[String], color: [u8; 3]) {
        let (size, mut top) = (self.text_size(), 0.0);
        for line in lines.iter().map(|line| printable(line)) {
            let [width, height] = text::measure(&line, size);
            if top + height <= self.room()[1] / 2.0 {
                self.write(&Placed {
                    area: [0.0, top, width, top + height],
                    text: &line,
                    size,
                    color,
                });
            }
            top += height;
        }
    }

    /// Writes small black text below a point. `align` is 0 to start there, and 1 to end there.
    #[cfg(feature = "train")]
    pub(crate) fn text(&mut self, [x, y]: [f32; 2], align: f32, text: &str) {
        let size = USUAL_TEXT + 1.0;
        self.fill(text::outlines(text, size, [x - align * text::measure(text, size)[0], y]), BLACK);
    }

    /// The picture, which has the photo's size.
    pub fn finish(mut self) -> Photo {
        let size = self.text_size();
        let all = std::mem::take(&mut self.labels);
        labels::place(&all, &self.obstacles, self.room(), size)
            .iter()
            .for_each(|label| self.write(label));
        for (shape, color) in std::mem::take(&mut self.shapes) {
            match shape {
                Shape::Bar(bar) => self.bar(bar, color),
                Shape::Line([[x1, y1], [x2, y2]], width) => {
                    let mut path = PathBuilder::new();
                    path.move_to(x1, y1);
                    path.line_to(x2, y2);
                    let stroke = Stroke { width, line_cap: LineCap::Round, ..Stroke::default() };
                    self.fill(path.finish().and_then(|path| path.stroke(&stroke, 1.0)), color);
                }
            }
        }
        let size = [self.pixmap.height(), self.pixmap.width()].map(|side| side as usize);
        let mut pixels = self.pixmap.take();
        for pixel in 0..size[0] * size[1] {
            pixels.copy_within(4 * pixel..4 * pixel + 3, 3 * pixel);
        }
        pixels.truncate(3 * size[0] * size[1]);
        Photo { size, pixels }
    }

    /// It suits the photo, or in a crowd the middling box.
    fn text_size(&self) -> f32 {
        let mut areas = Vec::from_iter(self.labels.iter().map(|label| area(label.around)));
        areas.sort_by(f32::total_cmp);
        let side = if areas.len() > CROWD { areas[areas.len() / 2].sqrt() } else { f32::MAX };
        (7.0 * self.stroke).min(side / 6.0).max(USUAL_TEXT)
    }

    fn write(&mut self, label: &Placed<'_>) {
        self.bar(label.area, label.color);
        self.fill(text::outlines(label.text, label.size, [label.area[0], label.area[1]]), BLACK);
    }

    fn bar(&mut self, [x1, y1, x2, y2]: [f32; 4], color: [u8; 3]) {
        if let Some(bar) = Rect::from_ltrb(x1, y1, x2, y2).filter(|_| x1 < x2 && y1 < y2) {
            let paint = Paint { anti_alias: false, ..paint(color) };
            self.pixmap.fill_rect(bar, &paint, Transform::identity(), None);
        }
    }

    fn fill(&mut self, path: Option<Path>, color: [u8; 3]) {
        if let Some(path) = path {
            self.pixmap.fill_path(
                &path,
                &paint(color),
                FillRule::Winding,
                Transform::identity(),
                None,
            );
        }
    }
}

fn paint([red, green, blue]: [u8; 3]) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, 255);
    paint
}

impl fmt::Debug for Canvas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Canvas([{}, {}])", self.pixmap.height(), self.pixmap.width())
    }
}
