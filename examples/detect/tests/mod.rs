//! These models give a constant, so that what they find is known.

mod inputs;

use std::sync::LazyLock;

use clap::Parser;
use image::{Rgb, RgbImage};
use inbounds::Gpu;
use tempfile::TempDir;
use testkit::onnx::{FLOAT, FLOAT16, Graph, entry};

use crate::{Arguments, draw, run};

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());

const NAMES: (&str, &str) = ("names", r#"{0: 'cat', 1: "rabbit's\x1b 足"}"#);
const SQUARE: (i64, &[i64]) = (FLOAT, &[1, 3, 64, 64]);

/// A folder with a black `photo.png` of 128×64, and `model.onnx`. In a square input of 64, the
/// photo is halved and has 16 rows above it.
fn folder(
    input: (i64, &[i64]),
    shape: &[i64],
    output: &[f32],
    metadata: &[(&str, &str)],
) -> TempDir {
    let graph = Graph::new().input("images", input.0, input.1).floats("known", shape, output);
    let model = graph.node("output0 = Identity known").output("output0", FLOAT).model_of_opset(17);
    let model =
        metadata.iter().fold(model, |model, (key, value)| model.bytes(14, entry(key, value)));
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("model.onnx"), model.0).unwrap();
    RgbImage::new(128, 64).save(folder.path().join("photo.png")).unwrap();
    folder
}

/// A model whose raw output has these columns.
fn raw<const N: usize>(anchors: &[[f32; N]], task: &str) -> TempDir {
    let rows = Vec::from_iter((0..N).flat_map(|row| anchors.iter().map(move |anchor| anchor[row])));
    folder(SQUARE, &[1, N as i64, anchors.len() as i64], &rows, &[NAMES, ("task", task)])
}

/// The lines of the objects, and then any error.
fn detect(folder: &TempDir, photos: &[&str], options: &[&str]) -> Vec<String> {
    let path = |name: &&str| folder.path().join(name).to_str().unwrap().to_owned();
    let words = ["detect".into(), "--out".into(), path(&"out"), path(&"model.onnx")].into_iter();
    let words = words.chain(photos.iter().map(path)).chain(options.iter().map(|&word| word.into()));
    let mut report = Vec::new();
    let error = run(&Arguments::parse_from(words), &GPU, &mut report).err();
    let lines = str::from_utf8(&report).unwrap().lines().filter_map(|line| line.strip_prefix("  "));
    lines.map(String::from).chain(error.map(|error| format!("{error:#}"))).collect()
}

#[test]
fn raw_boxes_are_thinned_by_class_and_drawn_in_the_photo() {
    let folder = raw(
        &[
            [20.0, 37.0, 20.0, 14.0, 0.6, 0.1],
            [21.0, 37.0, 20.0, 14.0, 0.9, 0.3],
            [20.0, 37.0, 20.0, 14.0, 0.1, 0.5],
            [60.0, 20.0, 20.0, 20.0, 0.4, 0.0],
            [40.0, 40.0, 10.0, 10.0, 0.25, 0.2],
        ],
        "detect",
    );
    let all = [
        "22.0,28.0,62.0,56.0  0.900  cat",
        "20.0,28.0,60.0,56.0  0.500  rabbit's\\u{1b} 足",
        "100.0,0.0,128.0,28.0  0.400  cat",
    ];
    let found = |options| detect(&folder, &["photo.png"], options);
    assert_eq!(found(&[]), all);
    assert_eq!(found(&["--iou", "0.95"]).len(), 4);
    assert_eq!(found(&["--min-score", "1"]), [""; 0]);
    assert_eq!(found(&["--max-boxes", "1"]), all[..1]);
    let picture = image::open(folder.path().join("out/photo.boxes.png")).unwrap().into_rgb8();
    let corner = [(61, 55), (60, 54), (62, 56)].map(|place| picture[place]);
    assert_eq!(corner, [draw::colour(0), Rgb([0; 3]), Rgb([0; 3])]);
}

#[test]
fn oriented_boxes_overlap_exactly_or_as_gaussians() {
    // The union's measure gives 0.6, and that of the Gaussians 1 − √(1 − exp(−3/32)) = 0.701.
    let turn = 0.6f32.atan2(0.8);
    let anchors =
        [[30.0, 30.0, 20.0, 10.0, 0.9, 0.0, turn], [34.0, 33.0, 20.0, 10.0, 0.8, 0.0, turn]];
    let folder = raw(&anchors, "obb");
    let exact = detect(&folder, &["photo.png"], &["--iou", "0.65"]);
    assert_eq!(
        (&*exact[0], exact.len()),
        ("50.0,8.0,82.0,32.0,70.0,48.0,38.0,24.0  0.900  cat", 2)
    );
    assert_eq!(detect(&folder, &["photo.png"], &["--iou", "0.65", "--gaussian"]), exact[..1]);
}

#[test]
fn tables_get_no_second_nms() {
    let found = |input, columns, row: &[f32], metadata: &[_]| {
        let table = [row, row, &vec![0.0; row.len()]].concat();
        detect(&folder(input, &[1, 3, columns], &table, metadata), &["photo.png"], &[])
    };
    let row = [1.0, 18.0, 11.0, 20.0, 0.5, 7.0, 0.0, 3.0, 3.0];
    let upright = ["2.0,4.0,22.0,8.0  0.500  7"; 2];
    assert_eq!(found((FLOAT16, &[2, 3, 64, 64]), 6, &row[..6], &[]), upright);
    assert_eq!(found(SQUARE, 9, &row, &[("task", "pose"), ("end2end", "True")]), upright);
    let oriented = ["-9.0,-16.0,13.0,-16.0,13.0,24.0,-9.0,24.0  0.500  7"; 2];
    assert_eq!(found(SQUARE, 7, &row[..7], &[]), oriented);
    // With free sides the input is 96×64, and the photo in it is 96×48.
    let free = found((FLOAT, &[-1, 3, -1, 96]), 6, &row[..6], &[("imgsz", "[96, 96]")]);
    assert_eq!(free, ["1.3,13.3,14.7,16.0  0.500  7"; 2]);
}

#[test]
fn other_models_are_refused_and_a_bad_photo_stops_no_other() {
    let row = [1.0, 18.0, 11.0, 20.0, 0.5, 0.0];
    let photos = ["model.onnx", "photo.png"];
    let lines = detect(&folder(SQUARE, &[1, 1, 6], &row, &[]), &photos, &[]);
    assert_eq!(lines, ["2.0,4.0,22.0,8.0  0.500  0", "1 of 2 photos failed"]);
    let lines = detect(&folder((FLOAT, &[3, 64, 64]), &[1, 1, 6], &row, &[]), &photos, &[]);
    assert!(lines[0].contains("YOLO's is [N, 3, H, W]"), "{lines:?}");
    for folder in [
        // A classifier's scores, YOLOv5's row for one class, and RT-DETR's two forms.
        folder(SQUARE, &[1, 6], &row, &[]),
        folder(SQUARE, &[1, 1, 6], &[9.0, 9.0, 4.0, 4.0, 0.9, 0.8], &[]),
        folder(SQUARE, &[1, 1, 6], &row, &[("head", "RTDETRDecoder")]),
        raw(&[[0.5; 9]; 8], "detect"),
    ] {
        assert_eq!(detect(&folder, &photos[1..], &[]), ["1 of 1 photos failed"]);
    }
}
