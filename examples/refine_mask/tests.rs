//! The command, on a disc whose rough mask is a square.

use std::path::Path;
use std::sync::LazyLock;

use clap::Parser;
use image::{GrayImage, Luma, Rgb, RgbImage};
use inbounds::Gpu;
use png::{BitDepth, ColorType};

use crate::mask::stored::{Format, Stored, Value};
use crate::rough::{Rough, UNKNOWN};
use crate::{Command, mask};

const SIZE: [u32; 2] = [61, 48];
static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());

fn pixels() -> impl Iterator<Item = (u32, u32)> {
    (0..SIZE[1]).flat_map(|y| (0..SIZE[0]).map(move |x| (x, y)))
}

fn is_in_disc((x, y): (u32, u32)) -> bool {
    x.abs_diff(30).pow(2) + y.abs_diff(24).pow(2) < 15 * 15
}

fn is_in_square((x, y): (u32, u32)) -> bool {
    x.abs_diff(31).max(y.abs_diff(23)) < 14
}

fn folder() -> tempfile::TempDir {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let photo = RgbImage::from_fn(SIZE[0], SIZE[1], |x, y| {
        let colour = if is_in_disc((x, y)) { [200, 90, 40] } else { [50, 110, 90] };
        Rgb(colour.map(|sample| sample + random.u8(..16)))
    });
    photo.save(folder.path().join("photo.png")).unwrap();
    folder
}

/// Runs the command on files in `folder`.
fn run(folder: &Path, [photo, rough, out]: [&str; 3]) -> anyhow::Result<()> {
    let [photo, rough, out] = [photo, rough, out].map(|name| folder.join(name));
    let words = ["refine_mask".into(), photo, rough, "--out".into(), out];
    crate::run(&Command::try_parse_from(words)?, || Ok(GPU.clone()))
}

/// The format of the refined `rough`, and how many pixels lack their value of `outside_and_inside`.
fn refined(folder: &Path, rough: &str, outside_and_inside: [Value; 2]) -> (Format, usize) {
    run(folder, ["photo.png", rough, "out.png"]).unwrap();
    let out = Stored::open(&folder.join("out.png")).unwrap();
    assert!(out.size == SIZE && out.values.iter().all(|value| outside_and_inside.contains(value)));
    let is_wrong = |&(pixel, &value): &(_, &u16)| {
        out.values[usize::from(value)] != outside_and_inside[usize::from(is_in_disc(pixel))]
    };
    let wrong = pixels().zip(&out.pixels).filter(is_wrong).count();
    (out.format, wrong)
}

#[test]
fn the_mask_moves_to_the_edges_and_keeps_its_format_and_values() {
    let folder = folder();
    assert!(pixels().filter(|&pixel| is_in_disc(pixel) != is_in_square(pixel)).count() > 100);
    let format = |kind, depth| Format { kind, depth, ..Format::GREY };
    let palette = Format::with_palette(vec![1, 2, 3, 4, 5, 6, 7, 8, 9]);
    for (format, inside) in [
        (Format::GREY, [255, 0, 0, 0]),
        (Format::GREY, [1, 0, 0, 0]),
        (format(ColorType::Grayscale, BitDepth::One), [1, 0, 0, 0]),
        (format(ColorType::Grayscale, BitDepth::Sixteen), [1000, 0, 0, 0]),
        (format(ColorType::Rgb, BitDepth::Eight), [255, 9, 99, 0]),
        (format(ColorType::Rgba, BitDepth::Eight), [0, 0, 0, 255]),
        (Format { depth: BitDepth::Two, transparency: vec![0], ..palette }, [2, 0, 0, 0]),
    ] {
        let (values, pixels) = ([[0; 4], inside], pixels().map(|p| is_in_square(p).into()));
        let rough = Stored { format, size: SIZE, values: values.into(), pixels: pixels.collect() };
        rough.save(&folder.path().join("rough.png")).unwrap();
        let (format, wrong) = refined(folder.path(), "rough.png", values);
        assert!(format == rough.format && wrong <= 5, "{wrong} are wrong in {format:?}");
    }
}

#[test]
fn soft_edges_and_a_jpeg_are_two_classes_and_an_unknown_band_is_filled_in() {
    let folder = folder();
    let square = |x, y| Luma([255 * u8::from(is_in_square((x, y)))]);
    let soft = image::imageops::blur(&GrayImage::from_fn(SIZE[0], SIZE[1], square), 2.0);
    for name in ["soft.png", "soft.jpg"] {
        soft.save(folder.path().join(name)).unwrap();
        let (format, wrong) = refined(folder.path(), name, [[0; 4], [255, 0, 0, 0]]);
        assert!(format == Format::GREY && wrong <= 5, "{wrong} are wrong in {name}");
    }
    let mut banded = soft;
    for label in banded.iter_mut() {
        *label = match *label {
            0..40 => 0,
            40..215 => 255,
            215.. => 15,
        };
    }
    mask::save(&banded, &folder.path().join("voc.png")).unwrap();
    assert!(refined(folder.path(), "voc.png", [[0; 4], [15, 0, 0, 0]]).1 <= 5);
}

#[test]
fn white_is_unknown_only_beside_two_labels() {
    let folder = tempfile::tempdir().unwrap();
    let classes = |greys: &[u8], keep_255| {
        let path = folder.path().join("rough.png");
        GrayImage::from_raw(greys.len() as u32, 1, greys.into()).unwrap().save(&path).unwrap();
        Rough::open(&path, keep_255).unwrap().classes
    };
    assert_eq!(classes(&[255, 0], false), [1, 0]);
    assert_eq!(classes(&[255], false), [0]);
    assert_eq!(classes(&[0, 255, 2], false), [0, UNKNOWN, 1]);
    assert_eq!(classes(&[0, 255, 2], true), [0, 2, 1]);
    assert_eq!(classes(&[0, 255, 128], false), [0, 2, 1]);
    assert_eq!(classes(&Vec::from_iter(0..150), false), Vec::from_iter(0..150));
}

#[test]
fn mistakes_are_named_and_nothing_is_written() {
    let folder = folder();
    let folder = folder.path();
    GrayImage::new(SIZE[0], SIZE[1]).save(folder.join("rough.png")).unwrap();
    GrayImage::new(30, 24).save(folder.join("small.png")).unwrap();
    for (names, words) in [
        (["photo.png", "small.png", "out.png"], "small.png is 30x24"),
        (["photo.png", "none.png", "out.png"], "none.png"),
        (["rough.png", "photo.png", "out.png"], "The photo comes first"),
        (["photo.png", "rough.png", "rough.png"], "it is also an input"),
        (["photo.png", "rough.png", "out.jpg"], "should end in .png"),
    ] {
        let error = format!("{:#}", run(folder, names).unwrap_err());
        assert!(error.contains(words), "{error}");
    }
    assert_eq!(folder.read_dir().unwrap().count(), 3);
}
