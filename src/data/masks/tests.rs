//! Masks in every form, from bytes that are spelled out here.

use png::BitDepth::{self, Eight, Four, One, Sixteen, Two};
use png::ColorType::{self, Grayscale, GrayscaleAlpha, Indexed, Rgb, Rgba};

use super::stored::Stored;
use super::{Legend, voc_colour};

const BLACK: [u8; 3] = [0; 3];
const WHITE: [u8; 3] = [255; 3];
/// VOC's labels 1, 2, 7 and 255.
const RED: [u8; 3] = [128, 0, 0];
const GREEN: [u8; 3] = [0, 128, 0];
const GREY: [u8; 3] = [128; 3];
const CREAM: [u8; 3] = [224, 224, 192];

/// A PNG of one row of four pixels.
fn png(kind: ColorType, depth: BitDepth, palette: &[[u8; 3]], row: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, 4, 1);
    encoder.set_color(kind);
    encoder.set_depth(depth);
    if !palette.is_empty() {
        encoder.set_palette(palette.as_flattened());
    }
    encoder.write_header().unwrap().write_image_data(row).unwrap();
    bytes
}

fn read(bytes: &[u8]) -> anyhow::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("mask.png"), bytes)?;
    Ok(super::read(&folder.path().join("mask.png"), &Legend::default())?.1)
}

#[track_caller]
fn assert_fails(result: anyhow::Result<Vec<u8>>, words: &[&str]) {
    let error = format!("{:#}", result.unwrap_err());
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn a_palette_of_any_depth_and_colours_gives_its_indices() {
    let own = [[9, 9, 200], [255, 0, 0], WHITE, BLACK];
    for palette in [&own[..], &[BLACK; 4], &[BLACK, [85; 3], [170; 3], WHITE], &[BLACK, RED]] {
        for (depth, row) in [(Two, &[0b0001_1011][..]), (Four, &[1, 0x23]), (Eight, &[0, 1, 2, 3])]
        {
            assert_eq!(read(&png(Indexed, depth, palette, row)).unwrap(), [0, 1, 2, 3]);
        }
    }
    for palette in [&own[..2], &[BLACK, WHITE]] {
        assert_eq!(read(&png(Indexed, One, palette, &[0b0110_0000])).unwrap(), [0, 1, 1, 0]);
    }
}

#[test]
fn every_way_to_save_the_same_labels_reads_alike() {
    let voc: Vec<_> = (0..=255).map(voc_colour).collect();
    let stretched = [0, 0, 1, 1, 2, 2, 255, 255];
    let files = [
        png(Indexed, Eight, &voc, &[0, 1, 2, 255]),
        png(Grayscale, Eight, &[], &[0, 1, 2, 255]),
        png(Grayscale, Sixteen, &[], &[0, 0, 0, 1, 0, 2, 0, 255]),
        png(Grayscale, Sixteen, &[], &[0, 0, 0, 1, 0, 2, 255, 255]),
        png(Grayscale, Sixteen, &[], &stretched),
        png(GrayscaleAlpha, Eight, &[], &[77, 0, 1, 255, 2, 255, 255, 255]),
        png(Rgb, Eight, &[], [BLACK, RED, GREEN, CREAM].as_flattened()),
        png(Rgb, Eight, &[], [BLACK, RED, GREEN, WHITE].as_flattened()),
        png(Rgb, Eight, &[], [BLACK, [1; 3], [2; 3], WHITE].as_flattened()),
        png(
            Rgb,
            Sixteen,
            &[],
            [BLACK, RED, GREEN, CREAM].map(|c| c.map(|s| [s; 2])).as_flattened().as_flattened(),
        ),
        png(Rgba, Eight, &[], &[9, 8, 7, 0, 128, 0, 0, 255, 0, 128, 0, 99, 224, 224, 192, 255]),
        png(Rgba, Eight, &[], &[0, 0, 0, 0, 1, 1, 1, 0, 2, 2, 2, 0, 255, 255, 255, 0]),
        // As an optimiser leaves them.
        png(Indexed, Two, &[GREEN, CREAM, BLACK, RED], &[0b1011_0001]),
        png(Indexed, Two, &[[2; 3], WHITE, BLACK, [1; 3]], &[0b1011_0001]),
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(read(file).unwrap(), [0, 1, 2, 255], "file {index}");
    }
    assert_eq!(read(&png(Grayscale, One, &[], &[0b0110_0000])).unwrap(), [0, 255, 255, 0]);
    assert_eq!(read(&png(Grayscale, Two, &[], &[0b0001_1011])).unwrap(), [0, 1, 2, 3]);
}

#[test]
fn an_interlaced_mask_reads_as_a_plain_one() {
    let label = |pixel: u8| (pixel % 11 + 2 * (pixel / 11)) % 3;
    let expected: Vec<_> = (0..11 * 9).map(label).collect();
    assert_eq!(read(include_bytes!("interlaced.png")).unwrap(), expected);
}

#[test]
fn a_grey_of_voc_is_its_class_unless_other_greys_are_beside_it() {
    let labels = |row: [[u8; 3]; 4]| read(&png(Rgb, Eight, &[], row.as_flattened())).unwrap();
    assert_eq!(labels([BLACK, GREY, GREY, CREAM]), [0, 7, 7, 255]);
    assert_eq!(labels([BLACK, GREY, [3; 3], WHITE]), [0, 128, 3, 255]);
    assert_eq!(read(&png(Grayscale, Eight, &[], &[0, 128, 64, 0])).unwrap(), [0, 128, 64, 0]);
}

#[test]
fn what_is_no_mask_is_refused_with_the_cause() {
    let pink = png(Rgb, Eight, &[], [BLACK, RED, [255, 9, 99], RED].as_flattened());
    assert_fails(read(&pink), &["x 2, y 0", "[255, 9, 99]"]);
    let high = png(Grayscale, Sixteen, &[], &[0, 0, 1, 44, 0, 0, 0, 0]);
    assert_fails(read(&high), &["x 1, y 0", "label 300"]);
    assert_fails(read(b""), &["empty"]);
    assert_fails(read(b"\xff\xd8\xff\xe0"), &["not a PNG"]);
    let whole = png(Grayscale, Eight, &[], &[0, 1, 2, 3]);
    for length in 4..whole.len() - 20 {
        assert_fails(read(&whole[..length]), &["damaged"]);
    }
}

#[test]
fn a_label_map_is_saved_with_the_palette_of_voc() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("map.png");
    Stored::of_labels([16, 16], 0..=255).save(&path).unwrap();
    assert_eq!(super::read(&path, &Legend::default()).unwrap(), ([16, 16], (0..=255).collect()));
    assert_eq!(std::fs::read(&path).unwrap()[24..26], [8, Indexed as u8]);
    let shown = image::open(&path).unwrap().into_rgb8();
    let colour = |label: u32| shown[(label % 16, label / 16)].0;
    let expected = [BLACK, RED, GREEN, GREY, [192, 128, 128], [0, 64, 128], CREAM];
    assert_eq!([0, 1, 2, 7, 15, 20, 255].map(colour), expected);
}
