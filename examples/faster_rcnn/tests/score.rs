//! Average precision, against figures worked out by hand.

use crate::detection::data::Object;
use crate::detection::network::Found;
use crate::detection::outline::Outline;
use crate::detection::score::Score;

/// Each detection has a class, a score, and its IoU with each object.
fn add<const N: usize>(
    score: &mut Score,
    objects: [(&str, bool); N],
    found: &[(&str, f32, [f32; N])],
) {
    let outline = Outline::upright([0.0, 0.0, 1.0, 1.0]);
    let objects =
        objects.map(|(class, difficult)| Object { class: class.into(), outline, difficult });
    let overlaps: Vec<_> = found.iter().flat_map(|found| found.2).collect();
    let found =
        found.iter().map(|&(class, score, _)| Found { class: class.into(), outline, score });
    score.add(&found.collect::<Vec<_>>(), &objects, &overlaps);
}

#[test]
fn precision_is_the_best_at_or_after_each_recall_over_all_photos() {
    let mut score = Score::default();
    add(&mut score, [("a", false); 2], &[("a", 0.9, [0.5, 0.0]), ("a", 0.6, [0.0, 0.8])]);
    add(&mut score, [], &[("a", 0.8, [])]);
    add(&mut score, [("a", false); 2], &[("a", 0.7, [0.49, 0.0]), ("a", 0.5, [0.9, 0.0])]);
    // Hit, miss, miss, hit, hit: precisions 1, 2/4 and 3/5, and one object is never found.
    assert_eq!(score.mean(), (1.0 + 0.6 + 0.6) / 4.0);
}

#[test]
fn a_second_claim_is_a_miss_even_if_another_object_is_near() {
    let mut score = Score::default();
    add(&mut score, [("a", false); 2], &[("a", 0.9, [0.9, 0.6]), ("a", 0.8, [0.8, 0.7])]);
    assert_eq!(score.mean(), 0.5);
}

#[test]
fn difficult_objects_count_neither_way() {
    let mut score = Score::default();
    let objects = [("a", true), ("a", false), ("b", true)];
    let found =
        [("a", 0.9, [0.9, 0.6, 0.0]), ("a", 0.8, [0.9, 0.0, 0.0]), ("a", 0.7, [0.0, 0.9, 0.0])];
    add(&mut score, objects, &found);
    assert_eq!(score.by_class(), [("a", 1.0)]);
}

#[test]
fn each_class_that_has_objects_counts_equally() {
    let mut score = Score::default();
    let found = [("c", 0.9, [1.0, 0.0]), ("a", 0.8, [0.0, 1.0]), ("a", 0.7, [1.0, 0.0])];
    add(&mut score, [("a", false), ("b", false)], &found);
    assert_eq!((score.by_class(), score.mean()), (vec![("a", 0.5), ("b", 0.0)], 0.25));
}
