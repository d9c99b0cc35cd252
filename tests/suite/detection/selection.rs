//! Proposals and detections.

use inbounds::detection::{self, BoxFormat, Detections, Proposals, Selection};
use inbounds::{Result, Tensor};

use super::boxes::with_bad_rows;
use super::definition::{Coding, DEGREES, Offer, Selecting, UPRIGHT, list, rows, table};
use super::targets::{as_rois, hardest};
use crate::support::{Array, Random, assert_refused, gpu, gpus, indices};

const SELECTING: Selecting = Selecting { iou: 0.3, count: 23, min_size: 4.0, min_score: -0.5 };

/// A head's task. Its inputs are the anchors or ROIs, the scores and the deltas.
#[derive(Clone)]
pub struct Head {
    coding: Coding,
    sizes: Vec<[usize; 2]>,
}

fn options<'a>() -> Selection<'a> {
    let Selecting { iou, count, min_size, min_score } = SELECTING;
    Selection::new(iou, count).min_size(min_size).min_score(min_score)
}

impl Head {
    pub fn new(format: BoxFormat, images: usize) -> Self {
        let sizes = (0..images).map(|image| [47 + 5 * image, 61 - 3 * image]).collect();
        Self { coding: Coding { own_axes: true, ..Coding::of(format) }, sizes }
    }

    pub fn propose(&self, t: &[Tensor], levels: &[usize], candidates: usize) -> Result<Proposals> {
        let selection = options().levels(levels).candidates(candidates);
        detection::proposals(&t[0], &t[1], &t[2], &self.sizes, self.coding.options(), selection)
    }

    /// The ROIs and their scores.
    pub fn define_proposals(&self, a: &[Array], levels: &[usize], candidates: usize) -> [Array; 2] {
        let (anchors, deltas, mut offers) = (rows(&a[0]), rows(&a[2]), Vec::new());
        for [image, group] in indices([self.sizes.len(), levels.len()]) {
            let start = image * anchors.len() + levels[..group].iter().sum::<usize>();
            for index in hardest((start..start + levels[group]).collect(), &a[1], candidates) {
                let row = self.coding.decode(&deltas[index], &anchors[index % anchors.len()]);
                offers.push(Offer { image, group, score: a[1].values[index], row });
            }
        }
        let kept = SELECTING.define(self.coding.format, offers, &self.sizes);
        let rois = kept.iter().map(|offer| [&[offer.image as f64], &offer.row[..]].concat());
        [table(1 + a[0].shape[1], rois), list(kept.iter().map(|offer| offer.score))]
    }

    pub fn detect(&self, t: &[Tensor]) -> Result<Detections> {
        detection::detections(&t[0], &t[1], &t[2], &self.sizes, self.coding.options(), options())
    }

    /// The boxes, and their scores, labels and images.
    pub fn define_detections(&self, a: &[Array]) -> [Array; 4] {
        let (rois, deltas, columns) = (rows(&a[0]), rows(&a[2]), self.coding.format.columns());
        let offers = indices(a[1].dims()).filter(|&[_, class]| class > 0).map(|[roi, group]| {
            let own = deltas[roi].chunks(columns).cycle().nth(group).unwrap();
            let row = self.coding.decode(own, &rois[roi][1..]);
            Offer { image: rois[roi][0] as usize, group, score: a[1][[roi, group]], row }
        });
        let kept = SELECTING.define(self.coding.format, offers.collect(), &self.sizes);
        let column = |value: fn(&Offer) -> f64| list(kept.iter().map(value));
        let boxes = table(columns, kept.iter().map(|offer| offer.row.clone()));
        [boxes, column(|o| o.score), column(|o| o.group as f64), column(|o| o.image as f64)]
    }
}

fn images_of(counts: &[usize]) -> Vec<f64> {
    counts.iter().enumerate().flat_map(|(image, &count)| vec![image as f64; count]).collect()
}

#[test]
fn proposals_follow_the_definition_for_any_box() {
    let mut random = Random::new(1);
    for (format, levels, candidates) in
        [(UPRIGHT, &[271][..], 30), (UPRIGHT, &[200, 0, 60, 11], 40), (DEGREES, &[250, 21], 300)]
    {
        let (head, anchors) = (Head::new(format, 2), with_bad_rows(&mut random, format, 271));
        let (mut scores, mut deltas) =
            (random.array([2, 271]), random.array([2, 271, format.columns()]));
        // The best scores go to what must be dropped.
        (0..7).for_each(|anchor| scores[[1, anchor]] = 2.0 + anchor as f64);
        (scores[[0, 9]], deltas[[1, 4, 0]], deltas[[1, 5, 2]], deltas[[1, 6, 1]]) =
            (f64::NAN, f64::NAN, -99.0, 1e9);
        let inputs = [anchors, scores, deltas];
        let [rois, scores] = head.define_proposals(&inputs, levels, candidates);
        assert!(rois.shape[0] > 20);
        for gpu in gpus() {
            let found = head
                .propose(&inputs.each_ref().map(|a| a.upload(gpu).tracked()), levels, candidates)
                .unwrap();
            rois.assert_matches(&found.rois, &format!("{format:?} {levels:?}"));
            scores.assert_matches(&found.scores, "scores");
            assert_eq!(
                images_of(&found.counts),
                rows(&rois).iter().map(|roi| roi[0]).collect::<Vec<_>>()
            );
            assert!(!found.rois.is_tracked() && !found.scores.is_tracked());
        }
    }
}

#[test]
fn detections_follow_the_definition_for_any_box() {
    let mut random = Random::new(2);
    for (format, len, sets) in [(UPRIGHT, 89, 4), (UPRIGHT, 15, 1), (DEGREES, 89, 4)] {
        let (head, boxes) = (Head::new(format, 3), with_bad_rows(&mut random, format, len));
        let (mut scores, mut deltas) =
            (random.array([len, 4]), random.array([len, sets * format.columns()]));
        (scores[[7, 1]], *deltas.values.last_mut().unwrap()) = (f64::NAN, f64::NAN);
        let inputs = [as_rois(&mut random, &boxes, 3), scores, deltas];
        let [boxes, scores, labels, images] = head.define_detections(&inputs);
        assert!(boxes.shape[0] > 15);
        for gpu in gpus() {
            let found = head.detect(&inputs.each_ref().map(|a| a.upload(gpu).tracked())).unwrap();
            assert!(images_of(&found.counts) == images.values && !found.scores.is_tracked());
            let objects = found.to_vec().unwrap();
            assert_eq!(objects.iter().map(Vec::len).collect::<Vec<_>>(), found.counts);
            let objects = objects.concat();
            let coordinates =
                objects.iter().map(|o| o.coordinates.iter().map(|&v| v.into()).collect());
            boxes.assert_close(&table(format.columns(), coordinates), &format!("{format:?}"));
            assert_eq!(list(objects.iter().map(|object| object.score.into())), scores);
            assert_eq!(list(objects.iter().map(|object| object.label as f64)), labels);
        }
    }
}

#[test]
fn bad_selections_are_refused() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let (head, coder) = (Head::new(UPRIGHT, 2), Coding::of(UPRIGHT).options());
    let t = [zeros(&[5, 4]), zeros(&[2, 5]), zeros(&[2, 5, 4])];
    assert_refused!(head.propose(&t, &[3, 3], 9), Shape, ["levels is [3, 3]", "5 anchors"]);
    assert_refused!(head.propose(&t, &[usize::MAX, 6], 9), Shape, ["levels"]);
    assert_refused!(Head::new(UPRIGHT, 1).propose(&t, &[5], 9), Shape, ["1 image sizes"]);
    let many = [zeros(&[1025, 4]), zeros(&[1024, 1025]), zeros(&[1024, 1025, 4])];
    let crowded = Head { sizes: vec![[9, 9]; 1024], ..head.clone() }.propose(&many, &[1025], 2000);
    assert_refused!(crowded, TooLarge, ["proposals: 1049600 boxes", "Selection::candidates"]);
    for (selection, words) in [
        (Selection::new(f64::NAN, 1), "iou_threshold is NaN"),
        (options().min_size(-1), "min_size is -1"),
        (options().min_score(f64::NAN), "min_score is NaN"),
    ] {
        let found = detection::proposals(&t[0], &t[1], &t[2], &head.sizes, coder, selection);
        assert_refused!(found, InvalidArgument, ["proposals", words]);
    }

    let rois = table(5, [vec![0.0; 5], vec![2.0; 5]]).upload(gpu());
    let detect = |head: &Head, classes, deltas| {
        head.detect(&[rois.clone(), zeros(&[2, classes]), zeros(&[2, deltas])])
    };
    assert_refused!(
        detect(&head, 3, 12),
        InvalidData,
        ["detections", "row 1", "index 2,", "below 2"]
    );
    assert_refused!(detect(&Head::new(UPRIGHT, 0), 3, 4), InvalidData, ["below 0"]);
    assert_refused!(detect(&head, 3, 8), Shape, ["deltas", "[2, 12]", "[2, 4]"]);
    assert_refused!(detect(&head, 1, 4), Shape, ["scores", "background"]);
}
