//! Mean IoU, worked out by hand.

use crate::segmentation::mask::LabelMap;
use crate::segmentation::score::Confusion;

fn confusion(labels: &[u8], pairs: &[(&[u8], &[u8])]) -> Confusion {
    let map = |row: &[u8]| LabelMap::from_raw(row.len() as u32, 1, row.into()).unwrap();
    let mut confusion = Confusion::new(labels);
    pairs.iter().for_each(|(truth, predicted)| confusion.add(&map(truth), &map(predicted)));
    confusion
}

#[test]
fn pixels_are_pooled_over_the_split_and_255_does_not_count() {
    let pairs: [(&[u8], &[u8]); 2] = [(&[0, 0, 0, 1, 255], &[0, 0, 1, 1, 2]), (&[1, 1], &[0, 1])];
    let confusion = confusion(&[0, 1, 2], &pairs);
    assert_eq!(confusion.by_label(), [(0, 2.0 / 4.0), (1, 2.0 / 4.0)]);
    assert_eq!(confusion.mean(), 0.5);
}

#[test]
fn a_label_that_is_only_true_or_only_predicted_scores_zero() {
    let confusion = confusion(&[0, 1, 2], &[(&[0, 0, 0, 0, 9], &[0, 0, 0, 2, 0])]);
    assert_eq!(confusion.by_label(), [(0, 0.6), (2, 0.0), (9, 0.0)]);
    assert_eq!(confusion.mean(), 0.6 / 3.0);
}

#[test]
fn white_counts_where_it_is_a_class() {
    let confusion = confusion(&[0, 255], &[(&[0, 255, 255, 255], &[0, 0, 255, 255])]);
    assert_eq!(confusion.by_label(), [(0, 0.5), (255, 2.0 / 3.0)]);
}
