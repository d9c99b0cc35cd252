//! The library's photos as the `image` crate's, which has the editing that is needed here.

use std::path::Path;

use anyhow::{Context, Result};
use image::RgbImage;
use image::imageops::{self, FilterType};
use inbounds::vision::Photo;

pub fn open(path: &Path) -> Result<RgbImage> {
    Ok(to_image(Photo::open(path).context("cannot read the photo")?))
}

pub fn to_image(photo: Photo) -> RgbImage {
    let [height, width] = photo.size().map(|side| side as u32);
    RgbImage::from_raw(width, height, photo.into_pixels()).expect("a photo has all its pixels")
}

pub fn from_image(image: RgbImage) -> Result<Photo> {
    let size = [image.height(), image.width()].map(|side| side as usize);
    Ok(Photo::from_rgb(size, image.into_raw())?)
}

/// The photo at another size. Every source pixel counts, so fine patterns do not alias.
pub fn resize(photo: &RgbImage, width: u32, height: u32) -> RgbImage {
    let resize =
        |photo: &RgbImage, height| imageops::resize(photo, width, height, FilterType::Triangle);
    // `image` changes the height first, which would make a very wide photo vast.
    match height > photo.height() && width < photo.width() {
        true => resize(&resize(photo, photo.height()), height),
        false => resize(photo, height),
    }
}

/// The pixels as `[3, H, W]`, each channel as `(value − mean) / deviation` with values in 0..=255.
pub fn planes(photo: &RgbImage, mean: [f32; 3], deviation: [f32; 3]) -> Vec<f32> {
    let mut planes = Vec::with_capacity(photo.len());
    for channel in 0..3 {
        let values = photo.pixels().map(|pixel| f32::from(pixel[channel]));
        planes.extend(values.map(|value| (value - mean[channel]) / deviation[channel]));
    }
    planes
}
