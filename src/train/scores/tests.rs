//! Scores, against pycocotools and against figures that are worked out here.

use std::collections::BTreeMap;

use serde_json::Value;

use super::boxes::BoxTally;
use super::maps::MapTally;
use super::*;
use crate::data::sample::Source;
use crate::data::{Annotation, Class, Dataset, Sample};
use crate::ops::{self, AngleDirection, AngleUnit, Angles};
use crate::vision::Photo;
use crate::{Gpu, Tensor};

fn classes(ids: &[usize]) -> Vec<Class> {
    ids.iter().map(|&id| Class { name: id.to_string(), id: Some(id), count: 1 }).collect()
}

/// A box of height 1, from and to these places along x.
type Span = [f64; 2];
/// Objects with their class and whether they are difficult, and detections with their class and
/// score.
type Scene<'a> = (&'a [(usize, Span, bool)], &'a [(usize, Span, f32)]);

fn voc(scenes: &[Scene<'_>]) -> Vec<(usize, f64)> {
    let (mut tally, outline) =
        (BoxTally::new(3), |[from, to]: Span| Outline::upright([from, 0.0, to, 1.0]));
    for (objects, found) in scenes {
        let objects = objects.iter().map(|&(class, span, is_difficult)| Annotation {
            is_difficult,
            ..Annotation::new(class, outline(span))
        });
        let sample = Sample {
            path: "".into(),
            size: [1; 2],
            annotations: objects.collect(),
            unusable: Vec::new(),
            source: Source::Boxes,
        };
        tally.add(
            &sample,
            &Vec::from_iter(found.iter().map(|&(class, span, score)| Found {
                class,
                outline: outline(span),
                score,
            })),
        );
    }
    tally
        .finish(&classes(&[0, 1, 2]))
        .0
        .iter()
        .map(|class| (class.id.unwrap(), class.score))
        .collect()
}

#[test]
fn precision_is_the_best_at_or_after_each_recall_over_all_photos() {
    let objects = &[(0, [0.0, 100.0], false), (0, [200.0, 300.0], false)];
    let scores = voc(&[
        (objects, &[(0, [0.0, 50.0], 0.9), (0, [200.0, 280.0], 0.6)]),
        (&[], &[(0, [0.0, 9.0], 0.8)]),
        (objects, &[(0, [0.0, 49.0], 0.7), (0, [0.0, 90.0], 0.5)]),
    ]);
    // Hit, miss, miss, hit, hit: precisions 1, 2/4 and 3/5, and one object is never found.
    assert_eq!(scores, [(0, (1.0 + 0.6 + 0.6) / 4.0)]);
}

#[test]
fn a_second_claim_is_a_miss_even_if_another_object_is_near() {
    let objects = &[(0, [0.0, 100.0], false), (0, [20.0, 120.0], false)];
    assert_eq!(voc(&[(objects, &[(0, [0.0, 100.0], 0.9), (0, [5.0, 105.0], 0.8)])]), [(0, 0.5)]);
}

#[test]
fn difficult_objects_count_neither_way_and_each_class_with_objects_counts() {
    let (a, b) = ([0.0, 10.0], [20.0, 30.0]);
    assert_eq!(
        voc(&[(
            &[(0, a, true), (0, b, false), (1, a, true)],
            &[(0, a, 0.9), (0, a, 0.8), (0, b, 0.7)]
        )]),
        [(0, 1.0)]
    );
    assert_eq!(
        voc(&[(&[(0, a, false), (1, b, false)], &[(2, a, 0.9), (0, b, 0.8), (0, a, 0.7)])]),
        [(0, 0.5), (1, 0.0)]
    );
}

#[test]
fn cocos_scores_are_those_of_pycocotools() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/train/files/coco.json");
    let (fixture, folder): (Value, _) =
        (std::fs::read_to_string(path).unwrap().parse().unwrap(), tempfile::tempdir().unwrap());
    std::fs::copy(path, folder.path().join("labels.json")).unwrap();
    let (images, photo) = (
        fixture["images"].as_array().unwrap(),
        Photo::from_rgb([300; 2], vec![0; 270_000]).unwrap(),
    );
    images.iter().for_each(|image| {
        photo.save(folder.path().join(image["file_name"].as_str().unwrap())).unwrap()
    });

    let dataset = Dataset::open(folder.path()).unwrap();
    let mut tally = BoxTally::new(dataset.classes.len());
    for sample in &dataset.samples {
        let id: f64 = sample.path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
        let rows: Vec<[f64; 7]> = serde_json::from_value(fixture["found"].clone()).unwrap();
        let mut found = Vec::from_iter(rows.into_iter().filter(|row| row[0] == id).map(
            |[_, x, y, width, height, score, category]| {
                Found {
                    class: dataset
                        .classes
                        .iter()
                        .position(|class| class.id == Some(category as usize))
                        .unwrap(),
                    outline: Outline::upright([x, y, x + width, y + height]),
                    score: score as f32,
                }
            },
        ));
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        tally.add(sample, &found);
    }
    let CocoScores { ap, ap50, ap75, small, medium, large } =
        tally.finish(&dataset.classes).1.unwrap();
    let expected: [f64; 6] = serde_json::from_value(fixture["scores"].clone()).unwrap();
    for (own, expected) in
        [ap, ap50, ap75, small.unwrap(), medium.unwrap(), large.unwrap()].into_iter().zip(expected)
    {
        assert!((own - expected).abs() < 1e-9 && expected > 0.05, "{own} and {expected}");
    }
}

#[test]
fn rotated_overlaps_are_those_of_the_operator() {
    let (gpu, mut random) = (Gpu::new().unwrap(), fastrand::Rng::with_seed(3));
    let outlines = Vec::from_iter((0..40).map(|index| {
        let [x, y, width, height, turn] = [(); 5].map(|()| random.f64());
        let degrees = if index % 4 == 0 { 0.0 } else { 360.0 * turn };
        Outline {
            centre: [30.0 * x, 30.0 * y],
            size: [1.0 + 40.0 * width, 1.0 + 20.0 * height],
            degrees,
        }
    }));
    let rows = Tensor::from_slice(
        &gpu,
        [40, 5],
        &Vec::from_iter(outlines.iter().flat_map(|own| own.row().map(|x| x as f32))),
    )
    .unwrap();
    let expected = ops::box_iou_rotated(
        &rows,
        &rows,
        Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise),
    );
    for (at, expected) in expected.unwrap().to_vec::<f32>().unwrap().into_iter().enumerate() {
        let own = boxes::overlap(
            &Found { class: 0, outline: outlines[at / 40], score: 1.0 },
            &Annotation::new(0, outlines[at % 40]),
        );
        assert!((own - f64::from(expected)).abs() < 1e-4, "{at}: {own} and {expected}");
    }
}

fn ious(ids: &[usize], pairs: &[(&[u8], &[u32])]) -> Vec<(usize, f64)> {
    let classes = classes(ids);
    let mut tally = MapTally::new(&classes, &ids.iter().copied().zip(0..).collect());
    pairs.iter().for_each(|(truth, predicted)| tally.add(truth, predicted));
    tally
        .finish(&classes, &BTreeMap::new())
        .iter()
        .map(|class| (class.id.unwrap(), class.score))
        .collect()
}

#[test]
fn pixels_are_pooled_over_the_split_and_255_counts_only_as_a_class() {
    assert_eq!(
        ious(&[0, 1, 2], &[(&[0, 0, 0, 1, 255], &[0, 0, 1, 1, 2]), (&[1, 1], &[0, 1])]),
        [(0, 0.5), (1, 0.5)]
    );
    assert_eq!(
        ious(&[0, 255], &[(&[0, 255, 255, 255], &[0, 0, 255, 255])]),
        [(0, 0.5), (255, 2.0 / 3.0)]
    );
}

#[test]
fn a_class_that_is_only_true_or_only_predicted_scores_zero() {
    assert_eq!(
        ious(&[0, 9], &[(&[0, 0, 0, 0, 9], &[0, 0, 0, 2, 0])]),
        [(0, 0.6), (9, 0.0), (2, 0.0)]
    );
}
