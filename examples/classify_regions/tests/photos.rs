//! Resizing photos.

use image::{Rgb, RgbImage};

use crate::photo;
use crate::scene::trunk_size;

#[test]
fn a_very_wide_photo_is_resized_in_little_memory() {
    // By its height first, this would take 48 GB.
    let wide = RgbImage::from_pixel(100_000, 1, Rgb([7; 3]));
    assert_eq!(photo::resize(&wide, 1, 30_000), RgbImage::from_pixel(1, 30_000, Rgb([7; 3])));
}

#[test]
fn shrinking_averages_fine_patterns() {
    let stripes = RgbImage::from_fn(210, 21, |x, _| Rgb([if x % 2 == 0 { 0 } else { 254 }; 3]));
    assert!(photo::resize(&stripes, 30, 3).iter().all(|value| value.abs_diff(127) < 12));
}

#[test]
fn only_very_large_and_tiny_photos_are_resized() {
    for (photo, seen) in [
        ((512, 512), (512, 512)),
        ((1000, 600), (1000, 600)),
        ((8000, 6000), (640, 480)),
        ((1, 60_000), (1, 4096)),
        ((1, 1), (224, 224)),
    ] {
        assert_eq!(trunk_size(photo), seen);
    }
}
