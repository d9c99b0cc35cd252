//! Reading photos, however they were saved.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use testkit::damage;

use super::assert_fails;
use crate::common::photo;
use crate::scene::trunk_size;

const COLOURS: [[u8; 3]; 4] = [[220, 30, 30], [30, 200, 60], [40, 60, 210], [230, 220, 90]];
/// [`quarters`] as Pillow saves it, in ways that the `image` crate cannot.
const CMYK: &[u8] = include_bytes!("cmyk.jpg");
const PROGRESSIVE: &[u8] = include_bytes!("progressive.jpg");

/// 64×32, with [`COLOURS`] in its quarters in reading order.
fn quarters() -> RgbImage {
    RgbImage::from_fn(64, 32, |x, y| Rgb(COLOURS[(y / 16 * 2 + x / 32) as usize]))
}

#[track_caller]
fn assert_quarters(photo: &RgbImage, order: [usize; 4]) {
    for (quarter, colour) in (0..4).zip(order) {
        let (x, y) = (1 + quarter % 2 * 2, 1 + quarter / 2 * 2);
        let got = photo.get_pixel(photo.width() * x / 4, photo.height() * y / 4).0;
        let is_close = got.iter().zip(COLOURS[colour]).all(|(got, want)| got.abs_diff(want) < 6);
        assert!(is_close, "quarter {quarter} is {got:?}, not {:?}", COLOURS[colour]);
    }
}

fn encoded(photo: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    photo.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn every_pixel_format_reads_as_rgb() {
    let through_png =
        |photo: DynamicImage| photo::decode(&encoded(photo, ImageFormat::Png)).unwrap();
    let colour = DynamicImage::from(quarters());
    for same in [colour.to_rgba8().into(), colour.to_rgb16().into(), colour.to_rgba16().into()] {
        assert_eq!(through_png(same), quarters());
    }
    let grey = colour.grayscale();
    for same in [grey.clone(), grey.to_luma16().into(), grey.to_luma_alpha8().into()] {
        assert_eq!(through_png(same), grey.to_rgb8());
    }
    let fading = RgbaImage::from_fn(3, 1, |x, _| Rgba([0, 100, 255, [0, 51, 255][x as usize]]));
    assert_eq!(through_png(fading.into()).into_raw(), [255, 255, 255, 204, 224, 255, 0, 100, 255]);
    for jpeg in [CMYK, PROGRESSIVE, &[PROGRESSIVE, b"a phone's trailer"].concat()] {
        assert_quarters(&photo::decode(jpeg).unwrap(), [0, 1, 2, 3]);
    }
}

#[test]
fn every_exif_orientation_is_turned_upright() {
    fn tagged(mut encoder: impl ImageEncoder, orientation: u8) {
        let entry = [0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation, 0, 0];
        encoder
            .set_exif_metadata([b"MM\0*\0\0\0\x08\0\x01", &entry[..], &[0; 4]].concat())
            .unwrap();
        quarters().write_with_encoder(encoder).unwrap();
    }
    // From the standard's table of where the stored rows and columns begin.
    let orders = [
        [0, 1, 2, 3],
        [1, 0, 3, 2],
        [3, 2, 1, 0],
        [2, 3, 0, 1],
        [0, 2, 1, 3],
        [2, 0, 3, 1],
        [3, 1, 2, 0],
        [1, 3, 0, 2],
    ];
    for (orientation, order) in (1..).zip(orders) {
        let (mut jpeg, mut png) = (Vec::new(), Vec::new());
        tagged(JpegEncoder::new_with_quality(&mut jpeg, 95), orientation);
        tagged(PngEncoder::new(&mut png), orientation);
        for bytes in [jpeg, png] {
            let photo = photo::decode(&bytes).unwrap();
            assert_eq!(photo.width(), if orientation < 5 { 64 } else { 32 });
            assert_quarters(&photo, order);
        }
    }
}

#[test]
fn a_file_is_known_by_its_content() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("photo.png");
    let open = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        photo::open(&path)
    };
    assert_quarters(&open(PROGRESSIVE).unwrap(), [0, 1, 2, 3]);
    assert_fails(open(b""), "photo.png: it is empty");
    assert_fails(open(b"some text"), "neither a JPEG nor a PNG");
    assert_fails(open(b"GIF89a\x01\0\x01\0"), "convert it");
    assert_fails(open(&CMYK[..CMYK.len() - 20]), "truncated");
    assert_fails(photo::open(folder.path()), "directory");

    let mut vast = PROGRESSIVE.to_vec();
    let frame = vast.windows(2).position(|marker| marker == [0xff, 0xc2]).unwrap();
    vast[frame + 5..][..4].fill(0xf0);
    assert_fails(open(&vast), "61680x61680 pixels");
}

#[test]
fn a_damaged_photo_never_panics_and_a_truncated_one_is_never_filled_in() {
    let [png, jpeg] = [ImageFormat::Png, ImageFormat::Jpeg].map(|kind| encoded(quarters(), kind));
    for whole in [png, jpeg, CMYK.to_vec(), PROGRESSIVE.to_vec()] {
        let (len, clean) = (whole.len(), photo::decode(&whole).unwrap());
        let config = Config { cases: 300, failure_persistence: None, ..Config::default() };
        let mut runner = TestRunner::new_with_rng(config, TestRunner::deterministic().new_rng());
        let outcome = runner.run(&damage::damaged(whole, len), |bytes| {
            let read = photo::decode(&bytes);
            prop_assert!(bytes.len() == len || read.ok().is_none_or(|photo| photo == clean));
            Ok(())
        });
        outcome.unwrap();
    }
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
