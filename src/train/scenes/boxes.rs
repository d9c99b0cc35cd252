//! Generated scenes: ellipses, frames and striped boxes of any colour, among specks and noise.

use std::ops::Range;

use fastrand::Rng;
use image::RgbImage;

use crate::Result;
use crate::data::outline::{Outline, turn};
use crate::data::sample::Source;
use crate::data::{Annotation, Sample};
use crate::models::Architecture;
use crate::train::order::derive_seed;
use crate::vision::Photo;

pub const CLASSES: [&str; 3] = ["ellipse", "frame", "stripes"];

/// What kind of scenes. Lengths are in pixels.
#[derive(Clone)]
pub struct SceneKind {
    pub side: usize,
    /// Of objects: the square root of the area.
    pub sizes: Range<f64>,
    /// Of objects: the longer side over the shorter.
    pub elongations: Range<f64>,
    pub rotated: bool,
}

impl SceneKind {
    /// What a detector's small form learns from.
    pub fn of(architecture: Architecture) -> Self {
        let (sizes, elongations) = match architecture {
            Architecture::Mscnn => (18.0..100.0, 1.0..1.7),
            Architecture::Rrpn => (24.0..38.0, 1.6..2.8),
            _ => (24.0..56.0, 1.0..2.0),
        };
        Self { side: 128, sizes, elongations, rotated: architecture == Architecture::Rrpn }
    }

    /// Up to six objects that lie apart, and wholly inside the scene.
    pub fn scene(&self, number: u64) -> Sample {
        let mut random = Rng::with_seed(derive_seed(number, 0));
        let (side, mut objects) = (self.side as f64, Vec::<Annotation>::new());
        for _ in 0..12 {
            let mut between =
                |range: &Range<f64>| range.start * (range.end / range.start).powf(random.f64());
            let (size, stretch) = (between(&self.sizes), between(&self.elongations).sqrt());
            let stretch = if random.bool() { stretch } else { stretch.recip() };
            let degrees = if self.rotated { 180.0 * random.f64() } else { 0.0 };
            let outline =
                Outline { centre: [0.0; 2], size: [size * stretch, size / stretch], degrees };
            let [.., across, down] = outline.hull();
            let outline =
                outline.moved([across, down].map(|half| half + random.f64() * (side - 2.0 * half)));
            let fits = 2.0 * across.max(down) < side && objects.len() < 6;
            if fits && objects.iter().all(|other| lie_apart(outline, other.outline)) {
                objects.push(Annotation::new(random.usize(..CLASSES.len()), outline));
            }
        }
        Sample {
            annotations: objects,
            ..super::sample(number, self.side, Source::BoxScene(number))
        }
    }
}

/// Whether a line along a side of either box passes between them, with room to spare.
fn lie_apart(a: Outline, b: Outline) -> bool {
    const GAP: f64 = 3.0;
    let is_beyond = |a: Outline, b: Outline| {
        let seen =
            Outline { centre: local(a, b.centre), degrees: b.degrees - a.degrees, ..b }.hull();
        (0..2).any(|axis| seen[axis].max(-seen[axis + 2]) > a.size[axis] / 2.0 + GAP)
    };
    is_beyond(a, b) || is_beyond(b, a)
}

/// A point along the sides of a box, from its centre.
fn local(outline: Outline, [x, y]: [f64; 2]) -> [f64; 2] {
    turn([x - outline.centre[0], y - outline.centre[1]], -outline.degrees)
}

/// The picture of scene `number`.
pub fn paint(number: u64, size: [usize; 2], objects: &[Annotation]) -> Result<Photo> {
    let [height, width] = size.map(|side| side as u32);
    let mut random = Rng::with_seed(derive_seed(number, 1));
    let mut picture = RgbImage::new(width, height);
    let ground = [(); 3].map(|()| random.u8(10..70));
    random.fill(&mut picture);
    for pixel in picture.as_chunks_mut::<3>().0 {
        *pixel = [ground[0] + pixel[0] / 8, ground[1] + pixel[1] / 8, ground[2] + pixel[2] / 8];
    }
    for _ in 0..width * height / 2000 {
        let centre = [width, height].map(|side| f64::from(side) * random.f64());
        let size = [3.0 + 6.0 * random.f64(), 3.0];
        let speck = Outline { centre, size, degrees: 180.0 * random.f64() };
        fill(&mut picture, speck, "ellipse", &mut random);
    }
    for object in objects {
        fill(&mut picture, object.outline, CLASSES[object.class], &mut random);
    }
    Photo::from_image(picture)
}

fn fill(picture: &mut RgbImage, outline: Outline, class: &str, random: &mut Rng) {
    let mut colour = [random.u8(190..), random.u8(110..), random.u8(60..)];
    random.shuffle(&mut colour);
    let [half_width, half_height] = outline.size.map(|side| side / 2.0);
    let shorter = half_width.min(half_height);
    let [x1, y1, x2, y2] = outline.hull().map(|edge| edge as u32);
    for y in y1..picture.height().min(y2 + 1) {
        for x in x1..picture.width().min(x2 + 1) {
            let [u, v] = local(outline, [f64::from(x) + 0.5, f64::from(y) + 0.5]);
            // Depths are distances in from an edge, which give smooth edges.
            let in_box = (half_width - u.abs()).min(half_height - v.abs());
            let depth = match class {
                "ellipse" => (1.0 - (u / half_width).hypot(v / half_height)) * shorter,
                "frame" => in_box.min((shorter / 4.0).max(2.5) - in_box),
                _ => in_box.min(0.7 * ((u + v).rem_euclid(8.0) - 4.0).abs() - 1.0),
            };
            if depth > -0.5 {
                for (old, new) in picture.get_pixel_mut(x, y).0.iter_mut().zip(colour) {
                    let step = (f64::from(new) - f64::from(*old)) * (depth + 0.5).min(1.0);
                    *old = (f64::from(*old) + step) as u8;
                }
            }
        }
    }
}
