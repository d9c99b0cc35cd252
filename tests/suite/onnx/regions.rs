//! The operators on boxes.

use super::builder::{FLOAT, INT64, node};
use super::{floats, integers, run_node, scalar, vector};
use crate::support::{Array, Random, assert_refused, indices};

const NMS: &str = "y = NonMaxSuppression a b c d";

fn overlap(a: &[f64], b: &[f64]) -> f64 {
    let ends = |corners: &[f64], i: usize| {
        (corners[i].min(corners[i + 2]), corners[i].max(corners[i + 2]))
    };
    let shared = |a, b| {
        let side = |i| (ends(a, i).1.min(ends(b, i).1) - ends(a, i).0.max(ends(b, i).0)).max(0.0);
        side(0) * side(1)
    };
    shared(a, b) / (shared(a, a) + shared(b, b) - shared(a, b))
}

#[test]
fn nms_runs_for_each_class_of_each_image() {
    let mut random = Random::new(1);
    for ([images, classes, len], most, least) in
        [([2, 3, 40], 9, Some(0.2)), ([2, 2, 9], 99, None), ([1, 1, 50], 7, None)]
    {
        let boxes = random.array([images, len, 4]);
        let scores = random.array([images, classes, len]).map(|score| (score * 8.0).round() / 8.0);
        let mut expected = Vec::new();
        for [image, class] in indices([images, classes]) {
            let (score, corners) =
                (|i| scores[[image, class, i]], |i| &boxes.values[4 * (image * len + i)..]);
            let mut order: Vec<_> =
                (0..len).filter(|&i| score(i) > least.unwrap_or(-2.0)).collect();
            order.sort_by(|&a, &b| score(b).partial_cmp(&score(a)).unwrap());
            let mut kept = Vec::new();
            for i in order {
                if kept.len() < most
                    && kept.iter().all(|&k| overlap(corners(i), corners(k)) <= 0.25)
                {
                    kept.push(i);
                }
            }
            expected.extend(kept.into_iter().flat_map(|i| [image, class, i].map(|n| n as f64)));
        }
        let mut inputs =
            vec![floats(&boxes), floats(&scores), scalar(most as i64), scalar(0.25f32)];
        inputs.extend(least.map(|least| scalar(least as f32)));
        let text = format!("{NMS}{}", if least.is_some() { " e" } else { "" });
        let got = run_node(node(&text), &inputs, INT64).unwrap();
        assert_eq!(got, Array::new([expected.len() / 3, 3], expected));
    }
}

#[test]
fn nms_keeps_what_onnxruntime_keeps_at_the_edges() {
    let kept = |boxes: &[f64], scores: &[f64], threshold: f32| {
        let boxes = floats(&Array::new([1, scores.len(), 4], boxes.into()));
        let scores = floats(&Array::new([1, 1, scores.len()], scores.into()));
        let inputs = [boxes, scores, scalar(i64::MAX), scalar(threshold)];
        run_node(node(NMS), &inputs, INT64).map(|rows| rows.values)
    };
    let both = [0.0, 0.0, 1.0, 0.0, 0.0, 0.0];
    assert_eq!(kept(&[0.0, 0.0, 1.0, 10.0, 0.0, 0.0, 1.0, 7.0], &[0.5, 0.6], 0.7).unwrap(), both);
    assert_eq!(
        kept(&[0.0, 0.0, 1.0, 1.0, f64::INFINITY, 0.0, 1.0, 1.0], &[0.5, 0.6], 0.0).unwrap(),
        both
    );
    assert!(kept(&[], &[], 0.5).unwrap().is_empty());
    assert_refused!(kept(&[], &[], 1.5), InvalidArgument, ["iou_threshold is 1.5"]);
}

#[test]
#[ignore = "slow"]
fn nms_takes_more_scores_than_one_call_of_nms_may() {
    const SHAPE: [usize; 3] = [2, 90, 9000];
    let mut scores = Array::zeros(SHAPE);
    let rows = [[0, 0, 5], [1, 25, 8999], [1, 26, 0], [1, 89, 7]];
    for [image, class, winner] in rows {
        (scores[[image, class, winner]], scores[[image, class, 100]]) = (0.9, 0.8);
    }
    let boxes = Array::new([2, 9000, 4], [0.0, 0.0, 1.0, 1.0].repeat(18_000));
    let inputs = [floats(&boxes), floats(&scores), scalar(9i64), scalar(0.5f32), scalar(0.1f32)];
    let got = run_node(node(&format!("{NMS} e")), &inputs, INT64).unwrap();
    assert!(got.values.into_iter().eq(rows.concat().into_iter().map(|n| n as f64)));
}

/// The cells and weights of a bin's samples along one side. One outside the map has no weight.
fn terms([low, high]: [f64; 2], bin: usize, ratio: usize, size: usize) -> Vec<(usize, f64)> {
    let width = (high - low) / 3.0;
    let samples = if ratio > 0 { ratio } else { width.ceil() as usize };
    let pair = |sample: usize| {
        let at = low - 0.5 + width * (bin as f64 + (sample as f64 + 0.5) / samples as f64);
        let (inside, at) =
            (f64::from((-1.0..=size as f64).contains(&at)), at.clamp(0.0, size as f64 - 1.0));
        [
            (at as usize, inside * (1.0 - at.fract())),
            ((at as usize + 1).min(size - 1), inside * at.fract()),
        ]
    };
    (0..samples).flat_map(pair).collect()
}

#[test]
fn roi_align_in_max_mode_gives_the_largest_term() {
    let mut random = Random::new(2);
    let (map, images) = (random.array([2, 2, 17, 21]).map(|value| value - 0.7), [1, 0, 1, 0]);
    let boxes = [
        [1.3, 2.1, 19.2, 9.9],
        [-9.1, 11.2, 30.3, 25.4],
        [4.2, 4.1, 4.9, 5.2],
        [8.0, 3.0, 2.0, 9.0],
    ];
    let boxes = Array::new([4, 4], boxes.concat());
    for ratio in [0, 2] {
        let mut expected = Array::zeros([4, 2, 3, 3]);
        for at @ [roi, channel, row, column] in indices(expected.dims()) {
            let side = |i: usize, bin, size| {
                terms([boxes[[roi, i]], boxes[[roi, i + 2]]], bin, ratio, size)
            };
            let across = side(0, column, 21);
            let products = side(1, row, 17).into_iter().flat_map(|(y, down)| {
                let map = &map;
                across
                    .iter()
                    .map(move |&(x, weight)| down * weight * map[[images[roi], channel, y, x]])
            });
            expected[at] = products.reduce(f64::max).unwrap_or(0.0);
        }
        let node =
            node("y = RoiAlign a b c").text("mode", "max").int("sampling_ratio", ratio as i64);
        let inputs = [floats(&map), floats(&boxes), vector(&images.map(|image| image as i64))];
        let got = run_node(node.int("output_height", 3).int("output_width", 3), &inputs, FLOAT);
        expected.assert_close(&got.unwrap(), &format!("with ratio {ratio}"));
    }
}

#[test]
fn a_box_of_no_image_is_an_error() {
    let map = floats(&Array::new([1, 1, 2, 2], vec![1.0, 5.0, 4.0, 3.0]));
    let pool = |image| {
        let rois = floats(&Array::new([1, 5], vec![image, 0.0, 0.0, 1.0, 1.0]));
        run_node(
            node("y = MaxRoiPool a b").ints("pooled_shape", &[2, 1]),
            &[map.clone(), rois],
            FLOAT,
        )
    };
    assert_eq!(pool(0.0).unwrap().values, [5.0, 4.0]);
    assert_refused!(pool(1.0), InvalidData, ["row 0"]);
    let inputs =
        [map.clone(), floats(&Array::zeros([1, 4])), integers(&Array::new([1], vec![-1.0]))];
    assert_refused!(
        run_node(node("y = RoiAlign a b c").text("mode", "max"), &inputs, FLOAT),
        InvalidData,
        ["row 0"]
    );
}
