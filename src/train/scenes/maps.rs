//! Generated scenes: reddish ellipses, greenish boxes and bluish stars. Specks of the same colours
//! are background, so a pixel's colour alone does not tell its class.

use std::f32::consts::TAU;
use std::ops::Range;

use fastrand::Rng;
use image::{GrayImage, Luma, Rgb, RgbImage};

use crate::Result;
use crate::data::masks::IGNORED;
use crate::train::order::derive_seed;
use crate::vision::Photo;

pub const SIDE: usize = 96;
/// With the background.
pub const LABELS: usize = 4;

/// The picture of scene `number`, and its labels.
pub fn paint(number: u64, size: [usize; 2]) -> Result<(Photo, Vec<u8>)> {
    let [height, width] = size.map(|side| side as u32);
    let mut random = Rng::with_seed(derive_seed(number, 0));
    let ground = Rgb([(); 3].map(|()| random.u8(20..100)));
    let photo = RgbImage::from_pixel(width, height, ground);
    let mut scene = Scene { photo, map: GrayImage::new(width, height), random };
    for _ in 0..8 {
        let colour = scene.random.usize(..3);
        scene.add(0, Some(colour), 0.02..0.045, is_in_ellipse);
    }
    for _ in 0..scene.random.u8(3..6) {
        let kind = scene.random.usize(..3);
        let shape = [is_in_ellipse, is_in_box, is_in_star][kind];
        scene.add(kind as u8 + 1, Some(kind), 0.14..0.28, shape);
    }
    // A grey patch hides a part of some scenes.
    if scene.random.u8(..4) == 0 {
        scene.add(IGNORED, None, 0.08..0.15, is_in_box);
    }
    let mut noise = vec![0; scene.photo.len()];
    scene.random.fill(&mut noise);
    scene.photo.iter_mut().zip(noise).for_each(|(sample, noise)| *sample += noise / 12);
    Ok((Photo::from_image(scene.photo)?, scene.map.into_raw()))
}

struct Scene {
    photo: RgbImage,
    map: GrayImage,
    random: Rng,
}

impl Scene {
    /// Paints a `shape` anywhere, at any angle. Its colour has one strong channel, or is grey.
    /// `radii` are shares of the scene's side.
    fn add(
        &mut self,
        label: u8,
        channel: Option<usize>,
        radii: Range<f32>,
        shape: fn(f32, f32) -> bool,
    ) {
        let (random, (width, height)) = (&mut self.random, self.photo.dimensions());
        let colour = Rgb([0, 1, 2].map(|own| match channel {
            Some(strong) if strong == own => random.u8(160..230),
            Some(_) => random.u8(40..140),
            None => 128,
        }));
        let side = ((width * height) as f32).sqrt();
        let radius = side * (radii.start + (radii.end - radii.start) * random.f32());
        let [centre_x, centre_y] = [width, height].map(|side| side as f32 * random.f32());
        let (sine, cosine) = (TAU * random.f32()).sin_cos();
        let around =
            |centre: f32, end: u32| (centre - radius) as u32..end.min((centre + radius) as u32 + 1);
        for y in around(centre_y, height) {
            for x in around(centre_x, width) {
                let (u, v) = ((x as f32 - centre_x) / radius, (y as f32 - centre_y) / radius);
                if shape(u * cosine + v * sine, v * cosine - u * sine) {
                    self.photo.put_pixel(x, y, colour);
                    self.map.put_pixel(x, y, Luma([label]));
                }
            }
        }
    }
}

// The shapes fit into a circle of radius 1.

fn is_in_ellipse(u: f32, v: f32) -> bool {
    u * u + 2.0 * v * v < 1.0
}

fn is_in_box(u: f32, v: f32) -> bool {
    u.abs() < 0.85 && v.abs() < 0.5
}

fn is_in_star(u: f32, v: f32) -> bool {
    u.hypot(v) < 0.68 + 0.32 * (5.0 * v.atan2(u)).cos()
}
