//! Matching and sampling.

use inbounds::detection::{self, Matcher, Matches, Sampler};
use inbounds::{Gpu, Tensor};

use super::boxes::with_bad_rows;
use super::definition::{DEGREES, Matching, RADIANS, UPRIGHT, columns_of, rows, table};
use crate::support::{Array, Random, assert_refused, gpu, gpus};

pub fn tensors_of(matches: Matches) -> Vec<Tensor> {
    vec![matches.verdicts, matches.indices, matches.overlaps]
}

#[test]
fn matching_follows_the_definition_for_any_box() {
    let mut random = Random::new(1);
    // The most true boxes here are more than one launch takes under tiny limits.
    for (format, truths, best_per_truth) in [
        (UPRIGHT, 9, false),
        (UPRIGHT, 101, true),
        (DEGREES, 101, true),
        (RADIANS, 9, true),
        (DEGREES, 4, true),
    ] {
        let matching = Matching { best_per_truth, high: 0.6, ..Matching::of(format) };
        let [boxes, truth] = [263, truths].map(|count| with_bad_rows(&mut random, format, count));
        let expected = matching.define(&rows(&boxes), &rows(&truth));
        let is_promoted =
            |m: &_| matches!(*m, super::definition::Match { verdict: 1, overlap: ..0.6, .. });
        assert_eq!(expected.iter().any(is_promoted), best_per_truth && truths > 4);
        for gpu in gpus() {
            let found = detection::match_boxes(
                &boxes.upload(gpu),
                &truth.upload(gpu),
                format,
                matching.options(),
            );
            for (want, got) in columns_of(&expected).iter().zip(tensors_of(found.unwrap())) {
                want.assert_close(&Array::read(&got), &format!("{matching:?}"));
            }
        }
    }
}

#[test]
fn thresholds_are_reached_exactly_and_ties_share_a_record_at_any_scale() {
    for scale in [1e-20, 1.0, 1e25].map(|scale: f64| scale.log2().round().exp2()) {
        let strips = |ends: &[[f64; 2]]| {
            table(4, ends.iter().map(|&[a, b]| vec![a, 0.0, b, 3.0]))
                .map(|v| v * scale)
                .upload(gpu())
        };
        let truth = strips(&[[0.0, 10.0], [50.0, 51.0], [90.0, 91.0]]);
        let boxes = strips(&[
            [0.0, 7.0],
            [0.0, 3.0],
            [0.0, 2.0],
            [44.1, 54.1],
            [47.3, 57.3],
            [47.0, 58.0],
            [70.0, 80.0],
        ]);
        let found = detection::match_boxes(
            &boxes,
            &truth,
            UPRIGHT,
            Matcher::new(0.3, 0.7).best_per_truth(true),
        );
        let Matches { verdicts, indices, .. } = found.unwrap();
        assert_eq!(verdicts.to_vec::<i32>().unwrap(), [1, 2, 0, 1, 1, 0, 0]);
        assert_eq!(indices.to_vec::<i32>().unwrap(), [0, 0, 0, 1, 1, 0, 0]);
    }
}

fn sample(gpu: &Gpu, verdicts: &[i32], sampler: Sampler<'_>) -> Vec<usize> {
    let verdicts = Tensor::from_slice(gpu, [verdicts.len()], verdicts).unwrap();
    let drawn = detection::sample_boxes(&verdicts, sampler).unwrap().to_vec::<i32>().unwrap();
    drawn.into_iter().map(|index| index as usize).collect()
}

#[test]
fn a_sample_is_balanced_and_follows_from_its_seed() {
    // What there is of negatives, positives and ignored boxes, and what is drawn of the first two.
    for (supply, [negatives, positives]) in [
        ([900, 200, 77], [71, 29]),
        ([300, 5, 9], [95, 5]),
        ([8, 200, 9], [8, 29]),
        ([0, 0, 5], [0, 0]),
        ([0; 3], [0, 0]),
    ] {
        let verdicts: Vec<i32> =
            (0..3).flat_map(|verdict| vec![verdict; supply[verdict as usize]]).collect();
        let [drawn, split] = gpus().map(|gpu| sample(gpu, &verdicts, Sampler::new(100, 0.29, 7)));
        let kinds: Vec<_> = drawn.iter().map(|&index| verdicts[index]).collect();
        assert_eq!(kinds, [vec![1; positives], vec![0; negatives]].concat());
        assert_eq!(drawn.iter().collect::<std::collections::HashSet<_>>().len(), drawn.len());
        assert_eq!(drawn, split);
        for seed in [8, 7 + (1 << 32)] {
            assert!(
                drawn.is_empty()
                    || drawn != sample(gpu(), &verdicts, Sampler::new(100, 0.29, seed))
            );
        }
    }
}

#[test]
fn every_box_is_as_likely_to_be_drawn() {
    let (verdicts, mut times) = ([0, 1].repeat(20), [0.0f64; 40]);
    for seed in 0..200 {
        sample(gpu(), &verdicts, Sampler::new(10, 0.5, seed))
            .into_iter()
            .for_each(|i| times[i] += 1.0);
    }
    // Each count has a mean of 50 and a variance of 37.5. One fair run in 5,000 is out of range.
    let chi_squared: f64 = times.iter().map(|count| (count - 50.0).powi(2) / 37.5).sum();
    assert!((14.0..85.0).contains(&chi_squared), "{times:?}");
}

#[test]
fn hard_negatives_come_by_falling_score() {
    let scores = [f32::NAN, 9.0, -2.0, f32::NEG_INFINITY, 8.0, 0.5, f32::INFINITY, 0.5];
    let scores = Tensor::from_slice(gpu(), [8, 1], &scores).unwrap();
    let drawn = |count| {
        sample(
            gpu(),
            &[0, 2, 0, 0, 1, 0, 0, 0],
            Sampler::new(count, 0.5, 1).hard_negatives(&scores),
        )
    };
    assert_eq!(drawn(3), [4, 6, 5]);
    assert_eq!(drawn(usize::MAX), [4, 6, 5, 7, 2, 0, 3]);
}

#[test]
fn bad_matchers_samplers_and_verdicts_are_refused() {
    let boxes = Tensor::zeros(gpu(), [3, 4]).unwrap();
    for (low, high) in [(0.7, 0.3), (0.0, 0.0), (f64::NAN, 0.5), (0.5, 50.0)] {
        let found = detection::match_boxes(&boxes, &boxes, UPRIGHT, Matcher::new(low, high));
        assert_refused!(found, InvalidArgument, [&*format!("low is {low} and its high is {high}")]);
    }
    let verdicts = Tensor::from_slice(gpu(), [3], &[0, 1, -1]).unwrap();
    let sample = |sampler| detection::sample_boxes(&verdicts, sampler);
    for count in [0, 2] {
        assert_refused!(
            sample(Sampler::new(count, 0.5, 0)),
            InvalidData,
            ["sample_boxes", "verdict 2 is -1"]
        );
    }
    assert_refused!(sample(Sampler::new(2, 25, 0)), InvalidArgument, ["positive_fraction is 25"]);
    assert_refused!(
        sample(Sampler::new(2, 0.5, 0).hard_negatives(&boxes)),
        Shape,
        ["scores", "[3]"]
    );
}
