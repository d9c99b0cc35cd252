//! `--image` and `--draw`. The models give back their input, or constants.

use std::fs;

use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder, Rgb, RgbImage};
use inbounds::onnx::f16;
use safetensors::SafeTensors;
use tempfile::{TempDir, tempdir};
use testkit::onnx::{FLOAT, FLOAT16, Graph, INT64, UINT8};

use super::run;

/// A folder with the model `m` and the photo `p`.
fn folder(graph: Graph, photo: &RgbImage) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("m"), graph.model()).unwrap();
    photo.save_with_format(folder.path().join("p"), image::ImageFormat::Png).unwrap();
    folder
}

fn echo(element: i64, shape: &[i64]) -> Graph {
    Graph::new().input("x", element, shape).node("y = Identity x").output("y", element)
}

/// The shape and the bytes that an `echo` model was given.
fn given(folder: &TempDir, options: &str) -> (Vec<usize>, Vec<u8>) {
    run(folder, format!("m --image p --out o {options}").trim(), 0);
    let bytes = fs::read(folder.path().join("o")).unwrap();
    let view = SafeTensors::deserialize(&bytes).unwrap().tensor("y").unwrap();
    (view.shape().into(), view.data().into())
}

#[test]
fn a_photo_takes_the_type_and_layout_of_the_input() {
    let photo = RgbImage::from_raw(2, 1, vec![0, 51, 102, 153, 204, 255]).unwrap();
    let floats = |values: &[f32]| bytemuck::cast_slice(values).to_vec();
    let planes = folder(echo(FLOAT, &[3, 1, -1]), &photo);
    assert_eq!(given(&planes, ""), (vec![3, 1, 2], floats(&[0.0, 0.6, 0.2, 0.8, 0.4, 1.0])));
    let normalised = given(&planes, "--bgr --scale 1/51 --mean -1,0,1 --std 2").1;
    assert_eq!(normalised, floats(&[1.5, 3.0, 0.5, 2.0, -0.5, 1.0]));

    let grey = [42.0, 195.0].map(|value| f16::from_f32(value).to_le_bytes()).concat().repeat(2);
    let pair = folder(echo(FLOAT16, &[2, 1, 1, 2]), &photo);
    assert_eq!(given(&pair, "--scale 1"), (vec![2, 1, 1, 2], grey));

    // Stored as a column of 16-bit grey with alpha, which EXIF turns a quarter clockwise.
    let turned = folder(echo(UINT8, &[1, 3, 2, 3]), &photo);
    let mut encoder = PngEncoder::new(fs::File::create(turned.path().join("p")).unwrap());
    let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    encoder.set_exif_metadata(exif.into()).unwrap();
    encoder.write_image(&[9, 9, 255, 255, 0, 0, 0, 0], 1, 2, ExtendedColorType::La16).unwrap();
    let rows = [[114; 6], [255, 255, 255, 9, 9, 9], [114; 6]].concat();
    assert_eq!(given(&turned, "--channels-last --fit letterbox").1, rows);
}

#[test]
fn free_sides_follow_the_photo_and_the_options() {
    let photo = RgbImage::new(100, 40);
    let free = folder(echo(UINT8, &[1, -1, -1, 3]), &photo);
    for (options, shape) in [
        ("", [1, 32, 96, 3]),
        ("--size 50 --multiple 8 --fit letterbox", [1, 24, 56, 3]),
        ("--size 7x5", [1, 5, 7, 3]),
    ] {
        assert_eq!(given(&free, options).0, shape, "{options}");
    }
}

#[test]
fn wrong_options_are_explained_and_nothing_is_overwritten() {
    let folder = folder(echo(UINT8, &[1, 3, 8, 8]), &RgbImage::new(4, 4));
    for (arguments, status, words) in [
        ("m", 2, "--image"),
        ("m --image p --inputs p", 2, "cannot be used with"),
        ("m --inputs p --bgr", 2, "cannot be used with"),
        ("m --image p --size 0x3", 2, "WIDTHxHEIGHT"),
        ("m --image p --scale 1/0", 2, "fraction"),
        ("m --image m", 1, "neither a JPEG nor a PNG"),
        ("m --image p --draw ./p", 1, "also an input"),
        ("m --image p --draw m", 1, "also an input"),
        ("m --image p --draw d --out ./d", 1, "the same file"),
        ("m --image p --size 9", 1, "width is 8"),
        ("m --image p --mean 1", 1, "as they are"),
    ] {
        let text = run(&folder, arguments, status);
        assert!(text.contains(words), "{arguments}: {text}");
    }
}

/// A model of a 40×40 input, with these constant outputs under numeric names.
fn constants(outputs: &[(i64, &[i64], &[f32])]) -> Graph {
    let add = |graph: Graph, (number, &(element, shape, values)): (usize, &(_, _, &[f32]))| {
        let name = number.to_string();
        let integers = Vec::from_iter(values.iter().map(|&value| value as i64));
        match element {
            FLOAT => graph.floats(&name, shape, values).output(&name, FLOAT),
            _ => graph.integers(&name, shape, &integers).output(&name, INT64),
        }
    };
    outputs.iter().enumerate().fold(Graph::new().input("x", FLOAT, &[1, 3, 40, 40]), add)
}

/// Draws on a black photo of 160×80, which lies in the input's rows 10 to 30 at a quarter of its
/// size. Asserts what is said, and which of `places` are coloured.
#[track_caller]
fn assert_draws(graph: Graph, words: &str, coloured: &[(u32, u32)], black: &[(u32, u32)]) {
    let folder = folder(graph, &RgbImage::new(160, 80));
    let text = run(&folder, "m --image p --fit letterbox --draw d.png", 0);
    assert!(text.contains(words), "{text}");
    let picture = image::open(folder.path().join("d.png")).unwrap().into_rgb8();
    for place in coloured.iter().chain(black) {
        assert_eq!(picture[*place] == Rgb([0; 3]), black.contains(place), "{place:?}");
    }
}

/// 1 in the cells of a square map that lie in the input's box 10, 20, 20, 25.
fn patch(side: usize) -> Vec<f32> {
    let inside = |x: usize, y: usize| (10..20).contains(&x) && (20..25).contains(&y);
    (0..side * side).map(|i| inside(i % side * 40 / side, i / side * 40 / side).into()).collect()
}

const PATCH: [(u32, u32); 2] = [(40, 59), (79, 59)];
const AROUND_PATCH: [(u32, u32); 3] = [(39, 59), (80, 59), (79, 60)];

#[test]
fn boxes_and_masks_are_drawn_in_the_photo_s_coordinates() {
    let boxes = [0.0, 0.0, 40.0, 40.0, 5.0, 15.0, 30.0, 28.0];
    let masks = [vec![1.0; 1600], patch(40)].concat();
    let list = constants(&[
        (FLOAT, &[2, 1, 40, 40], &masks),
        (INT64, &[2], &[1.0, 2.0]),
        (FLOAT, &[2], &[0.1, 0.9]),
        (FLOAT, &[2, 4], &boxes),
    ]);
    let coloured = [&PATCH[..], &[(119, 71), (20, 71)]].concat();
    assert_draws(list, "boxes with masks that score above 0.25: 1", &coloured, &AROUND_PATCH);
    let table = constants(&[(FLOAT, &[1, 1, 6], &[10.0, 20.0, 20.0, 25.0, 0.9, 0.0])]);
    assert_draws(table, "YOLO boxes", &PATCH, &AROUND_PATCH);
    let tensorflow = (constants(&[(FLOAT, &[1, 2, 4], &boxes), (FLOAT, &[1, 1], &[0.9])]))
        .floats("detection_boxes", &[1, 1, 4], &[0.5, 0.25, 0.625, 0.5])
        .output("detection_boxes", FLOAT);
    assert_draws(tensorflow, "boxes that score above 0.25: 1", &PATCH, &AROUND_PATCH);
    let none = constants(&[(FLOAT, &[0, 4], &[]), (FLOAT, &[0], &[]), (INT64, &[0], &[])]);
    assert_draws(none, "above 0.25: 0", &[], &PATCH);
}

#[test]
fn maps_are_drawn_in_the_photo_s_coordinates() {
    let planes = [vec![0.5; 64], vec![0.0; 64], patch(8)].concat();
    let interleaved = Vec::from_iter(patch(40).into_iter().flat_map(|score| [0.5, score]));
    let logits = Vec::from_iter(patch(40).iter().map(|inside| inside * 9.2 - 9.0));
    for (output, words) in [
        ((FLOAT, &[1, 3, 8, 8][..], &planes[..]), "[2 (6.2%)]"),
        ((FLOAT, &[1, 40, 40, 2], &interleaved), "[1 (6.2%)]"),
        ((INT64, &[1, 40, 40], &patch(40)), "[1 (6.2%)]"),
        ((FLOAT, &[1, 8, 8], &patch(8)), "probabilities above 0.5: 6.2%"),
        ((FLOAT, &[1, 1, 40, 40], &logits), "logits above 0: 6.2%"),
    ] {
        assert_draws(constants(&[output]), words, &PATCH, &AROUND_PATCH);
    }
}

#[test]
fn an_unknown_form_is_reported_and_the_outputs_are_still_saved() {
    let outputs = [(FLOAT, &[1, 4][..], &[0.5; 4][..]), (FLOAT, &[1, 1, 40, 40], &[7.0; 1600])];
    let folder = folder(constants(&outputs), &RgbImage::new(9, 9));
    let text = run(&folder, "m --image p --draw d.png --out o", 1);
    assert!(text.contains("knows no form") && text.contains("f32 [1, 4]"), "{text}");
    assert!(folder.path().join("o").exists() && !folder.path().join("d.png").exists());
}

#[test]
fn with_no_photo_the_input_is_drawn_on() {
    let photo = RgbImage::from_fn(5, 4, |x, y| Rgb([x as u8, 9 * y as u8, 200]));
    let graph = Graph::new().input("y", FLOAT, &[3, 4, 5]).floats("map", &[4, 5], &[0.0; 20]);
    let folder = folder(echo(FLOAT, &[3, 4, 5]), &photo);
    given(&folder, "");
    fs::write(folder.path().join("m"), graph.output("map", FLOAT).model()).unwrap();
    run(&folder, "m --inputs o --draw d.png", 0);
    assert_eq!(image::open(folder.path().join("d.png")).unwrap().into_rgb8(), photo);
}
