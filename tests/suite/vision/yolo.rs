//! YOLO's outputs, raw and finished.

use inbounds::ops::RotatedOverlap;
use inbounds::vision::Form;
use testkit::onnx::{FLOAT, Graph};

use super::{Metadata, constants, lines, open, predict, usual};
use crate::support::{assert_refused, indices, with_warnings};

const NAMES: (&str, &str) = ("names", r#"{0: 'cat', 1: "rabbit's\x1b\u202e 足"}"#);
/// An input of 64 has this many anchors: 8×8, 4×4 and 2×2.
const ANCHORS: usize = 84;

/// A model whose raw output has these columns, and then zeros.
fn raw<const N: usize>(anchors: &[[f32; N]]) -> Graph {
    let value = |[row, anchor]: [usize; 2]| anchors.get(anchor).map_or(0.0, |column| column[row]);
    constants(&[(
        "output0",
        &[1, N as i64, ANCHORS as i64],
        &Vec::from_iter(indices([N, ANCHORS]).map(value)),
    )])
}

/// A model with this row twice, and then one of zeros.
fn table(row: &[f32]) -> Graph {
    constants(&[(
        "output0",
        &[1, 3, row.len() as i64],
        &[row, row, &vec![0.0; row.len()]].concat(),
    )])
}

fn found(graph: &Graph, metadata: Metadata<'_>) -> Vec<String> {
    lines(&predict(graph, metadata, usual()).unwrap())
}

#[test]
fn raw_boxes_are_suppressed_by_class() {
    let model = raw(&[
        [20.0, 37.0, 20.0, 14.0, 0.6, 0.1],
        [21.0, 37.0, 20.0, 14.0, 0.9, 0.3],
        [20.0, 37.0, 20.0, 14.0, 0.1, 0.5],
        [60.0, 20.0, 20.0, 20.0, 0.4, 0.0],
        [40.0, 40.0, 10.0, 10.0, 0.25, 0.2],
    ]);
    let all = [
        "22.0,28.0,62.0,56.0  0.900  cat",
        "20.0,28.0,60.0,56.0  0.500  rabbit's\\u001b\\u202e 足",
        "100.0,0.0,128.0,28.0  0.400  cat",
    ];
    let with = |options| lines(&predict(&model, &[NAMES, ("task", "detect")], options).unwrap());
    assert_eq!(with(usual()), all);
    assert_eq!(with(usual().iou(0.95)).len(), 4);
    assert_eq!(with(usual().min_score(1.0)), [""; 0]);
    assert_eq!(with(usual().max_objects(1)), all[..1]);
    assert_eq!(with(usual().max_objects(0)), [""; 0]);
    let (named, warnings) = with_warnings(|| with(usual().names(["dog"])));
    assert!(named[0].ends_with("dog") && named[1].ends_with("  1"), "{named:?}");
    assert!(warnings[0].contains("2 classes"), "{warnings:?}");
}

#[test]
fn oriented_boxes_overlap_as_gaussians_or_exactly() {
    // The union's measure gives 0.6, and that of the Gaussians 1 − √(1 − exp(−3/32)) = 0.701.
    let turn = 0.6f32.atan2(0.8);
    let model =
        raw(&[[30.0, 30.0, 20.0, 10.0, 0.9, 0.0, turn], [34.0, 33.0, 20.0, 10.0, 0.8, 0.0, turn]]);
    let with = |options| predict(&model, &[NAMES, ("task", "obb")], options).unwrap();
    assert_eq!(
        lines(&with(usual().iou(0.65))),
        ["50.0,8.0,82.0,32.0,70.0,48.0,38.0,24.0  0.900  cat"]
    );
    assert_eq!(with(usual().iou(0.65).rotated_overlap(RotatedOverlap::Union)).objects().len(), 2);

    // A tall box lies a quarter turn from a wide one.
    let tall = predict(&table(&[30.0, 30.0, 10.0, 20.0, 0.9, 0.0, turn]), &[], usual()).unwrap();
    let (got, want) = (
        tall.objects()[0].oriented_box().unwrap(),
        [60.0, 28.0, 40.0, 20.0, turn.to_degrees() - 90.0],
    );
    assert!(got.iter().zip(want).all(|(got, want)| (got - want).abs() < 1e-3), "{got:?}");
}

#[test]
fn tables_get_no_second_nms() {
    let row = [1.0, 18.0, 11.0, 20.0, 0.5, 7.0, 0.0];
    assert_eq!(found(&table(&row[..6]), &[]), ["2.0,4.0,22.0,8.0  0.500  7"; 2]);
    assert_eq!(
        found(&table(&row), &[]),
        ["-9.0,-16.0,13.0,-16.0,13.0,24.0,-9.0,24.0  0.500  7"; 2]
    );
    // RT-DETR's are fractions of a stretched photo.
    let fractions = table(&[0.5, 0.25, 0.5, 0.25, 0.5, 7.0]);
    assert_eq!(
        found(&fractions, &[("head", "RTDETRDecoder")]),
        ["32.0,8.0,96.0,24.0  0.500  7"; 2]
    );
    let older = table(&[0.5, 0.25, 0.5, 0.25, 0.1, 0.5, 0.2]);
    let metadata = [("task", "detect"), ("names", "['a', 'b', 'c']")];
    assert_eq!(found(&older, &metadata), ["32.0,8.0,96.0,24.0  0.500  b"; 2]);
    assert_refused!(
        predict(&fractions, &[], usual()),
        InvalidData,
        ["fractions", "--form", "rt-detr"]
    );
}

#[test]
fn keypoints_are_in_the_photo() {
    let (points, pose) = ([30.0, 20.0, 0.75, 70.0, 2.0, 0.25], ("task", "pose"));
    let raw = raw(&[[20.0, 37.0, 20.0, 14.0, 0.9, 30.0, 20.0, 0.75, 70.0, 2.0, 0.25]]);
    let table = table(&[&[10.0, 30.0, 30.0, 44.0, 0.9, 0.0], &points[..]].concat());
    let chosen = usual().form(Form::YoloKeypoints);
    for found in [
        predict(&raw, &[pose, ("kpt_shape", "[2, 3]")], usual()),
        predict(&raw, &[], chosen.clone().names(["0"])),
        predict(&raw, &[], usual().keypoints(2, 3)),
        predict(&table, &[pose, ("end2end", "True")], usual()),
        predict(&table, &[], chosen.clone()),
    ] {
        let found = found.unwrap();
        assert_eq!(lines(&found)[0], "20.0,28.0,60.0,56.0  0.900  0");
        assert_eq!(found.objects()[0].keypoints(), [[60.0, 8.0, 0.75], [128.0, 0.0, 0.25]]);
    }
    assert_refused!(predict(&raw, &[], usual()), InvalidData, ["--form", "yolo-keypoints"]);
    assert_refused!(predict(&raw, &[], chosen.clone()), InvalidArgument, ["--keypoints"]);
    let pairs = self::table(&[10.0, 30.0, 30.0, 44.0, 0.9, 0.0, 30.0, 20.0, 9.0, 20.0, 7.0, 20.0]);
    assert_refused!(predict(&pairs, &[], chosen), InvalidData, ["--keypoints"]);
    let found = predict(&pairs, &[], usual().keypoints(3, 2)).unwrap();
    assert_eq!(found.objects()[0].keypoints()[2], [14.0, 8.0, 1.0]);
}

#[test]
fn mask_coefficients_are_no_classes() {
    // Linear in the input's x and y, so that bilinear sampling is exact.
    let planes = indices([3, 16, 16])
        .map(|[plane, y, x]| [4.0 * x as f32 + 2.0, 4.0 * y as f32 + 2.0, 1.0][plane]);
    let planes = Vec::from_iter(planes);
    let with_masks =
        |graph: Graph| graph.floats("output1", &[1, 3, 16, 16], &planes).output("output1", FLOAT);
    let raw = raw(&[
        [20.0, 37.0, 20.0, 14.0, 0.1, 0.8, 0.9, -0.6, 3.05],
        // Its mask is empty.
        [50.0, 30.0, 9.0, 9.0, 0.7, 0.0, 0.0, 0.0, -1.0],
    ]);
    let table = table(&[10.0, 30.0, 30.0, 44.0, 0.8, 1.0, 0.9, -0.6, 3.05]);
    for (model, count) in [(raw, 1), (table, 2)] {
        let found = predict(&with_masks(model), &[], usual()).unwrap();
        assert_eq!(lines(&found), vec!["20.0,28.0,60.0,56.0  0.800  1"; count]);
        let is_inside = |[y, x]: [usize; 2]| {
            let (u, v) = ((x as f64 + 0.5) / 2.0, (y as f64 + 0.5) / 2.0 + 16.0);
            (20..60).contains(&x) && (28..56).contains(&y) && 0.9 * u - 0.6 * v + 3.05 > 0.0
        };
        let (mask, want) =
            (found.objects()[0].mask().unwrap(), Vec::from_iter(indices([64, 128]).map(is_inside)));
        assert!(mask.to_vec() == want && (300..900).contains(&mask.area()));
        assert!(indices([65, 129]).all(|[y, x]| mask.contains([x, y]) == is_inside([y, x])));
    }
}

#[test]
fn rows_with_an_objectness_may_be_offsets_or_pixels() {
    let model = |anchors: usize, row: [f32; 7], background: f32| {
        let mut rows = vec![[background, background, 0.0, 0.0, 0.0, 0.0, 0.0]; anchors];
        // Row 1 and column 2 at a stride of 16.
        rows[64 + 6] = row;
        constants(&[("output", &[1, anchors as i64, 7], rows.as_flattened())])
    };
    let (offsets, pixels) =
        ([0.5, 0.25, 0.0, 0.5f32.ln(), 0.5, 0.2, 0.8], [40.0, 20.0, 16.0, 8.0, 0.5, 0.2, 0.8]);
    let (raw, decoded) = (model(ANCHORS, offsets, 0.5), model(ANCHORS, pixels, 32.0));
    let chosen = |form| lines(&predict(&decoded, &[], usual().form(form)).unwrap());
    assert_eq!(found(&raw, &[]), ["64.0,32.0,96.0,48.0  0.400  1"]);
    let said = open(&raw, usual()).unwrap().to_string();
    assert_eq!(said, "yolox, 2 classes; pad to 64x64; BGR, scale 1, mean 0, std 1");
    // Boxes in pixels may also be those of a transposed YOLOv8.
    assert_refused!(open(&decoded, usual()), InvalidArgument, ["yolox, yolo-v5, yolo"]);
    assert_eq!(chosen(Form::Yolox), ["64.0,32.0,96.0,48.0  0.400  1"]);
    assert_eq!(chosen(Form::Yolo), ["64.0,0.0,96.0,16.0  0.800  2"]);
    assert_eq!(found(&model(3 * ANCHORS, pixels, 32.0), &[]), ["64.0,0.0,96.0,16.0  0.400  1"]);
}

#[test]
fn outputs_that_mean_something_else_are_refused() {
    let long = constants(&[("output0", &[1, 20, 9], &[0.0; 180])]);
    assert_refused!(
        open(&long, usual()),
        InvalidArgument,
        ["[1, 20, 9]", "more than one reading", "--form"]
    );
    assert_refused!(
        open(&long, usual().form(Form::Detr)),
        InvalidArgument,
        ["do not fit the form detr"]
    );
    assert_refused!(
        predict(&table(&[9.0, 9.0, 4.0, 4.0, 0.9, 0.8]), &[], usual()),
        InvalidData,
        ["a class"]
    );
    let angled = raw(&[[9.0, 9.0, 4.0, 4.0, 0.9, -0.5]]);
    assert_refused!(predict(&angled, &[], usual()), InvalidData, ["yolo-oriented"]);
    assert_refused!(
        predict(&angled, &[NAMES, ("task", "obb")], usual()),
        Unsupported,
        ["[1, 6, 84]"]
    );
}

#[test]
fn a_nan_is_not_passed_over_in_silence() {
    let good = [20.0, 37.0, 20.0, 14.0, 0.6];
    for bad in [[50.0, 30.0, 9.0, 9.0, f32::NAN], [50.0, f32::NAN, 9.0, 9.0, 0.9]] {
        let (found, warnings) = with_warnings(|| found(&raw(&[good, bad]), &[]));
        assert!(found.len() == 1 && warnings.concat().contains("NaN"), "{found:?} {warnings:?}");
    }
}
