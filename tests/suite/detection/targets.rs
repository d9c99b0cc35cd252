//! Training targets.

use inbounds::detection::{self, BoxFormat, Sampler, Selection, Targets, Truth};
use inbounds::ops::{self, BinaryCrossEntropy, CrossEntropy, SmoothL1};
use inbounds::{Gpu, Result, Tensor};

use super::definition::{Coding, DEGREES, Matching, Row, UPRIGHT, list, random_boxes, rows, table};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, indices};

const CLASSES: usize = 4;

/// Anchors or ROIs, and the objects of each image. Object `i` is of class `1 + i % 3`.
#[derive(Clone)]
pub struct Batch {
    format: BoxFormat,
    pub boxes: Array,
    pub objects: Vec<Vec<Row>>,
}

/// Gives each of `boxes` a random one of `images`.
pub fn as_rois(random: &mut Random, boxes: &Array, images: usize) -> Array {
    let rois =
        rows(boxes).into_iter().map(|row| [vec![random.pick(0..images) as f64], row].concat());
    table(1 + boxes.shape[1], rois)
}

pub fn tensors_of(targets: Targets) -> Vec<Tensor> {
    vec![targets.indices, targets.rois, targets.labels, targets.deltas, targets.weights]
}

impl Batch {
    pub fn random(
        random: &mut Random,
        format: BoxFormat,
        len: usize,
        objects: &[usize],
        are_rois: bool,
    ) -> Self {
        let boxes = random_boxes(random, format, len, 60.0);
        let boxes = if are_rois { as_rois(random, &boxes, objects.len()) } else { boxes };
        let objects = objects.iter().map(|&count| rows(&random_boxes(random, format, count, 60.0)));
        Self { format, boxes, objects: objects.collect() }
    }

    fn are_rois(&self) -> bool {
        self.boxes.shape[1] > self.format.columns()
    }

    fn truth(&self, gpu: &Gpu) -> Result<Truth> {
        let images = self.objects.iter().map(|boxes| {
            let values: Vec<_> = boxes.iter().flatten().map(|&value| value as f32).collect();
            (values, (0..boxes.len() as i32).map(|i| 1 + i % 3).collect::<Vec<_>>())
        });
        Truth::new(gpu, self.format, CLASSES, images)
    }

    pub fn run(&self, boxes: &Tensor, sampler: Sampler<'_>) -> Result<Targets> {
        let targets =
            if self.are_rois() { detection::roi_targets } else { detection::anchor_targets };
        let (matcher, coder) =
            (Matching::of(self.format).options(), Coding::of(self.format).options());
        targets(boxes, &self.truth(boxes.gpu())?, matcher, sampler, coder)
    }

    /// The boxes that `image` may draw, each with its index.
    fn pool(&self, image: usize) -> (Vec<usize>, Vec<Row>) {
        let given = rows(&self.boxes).into_iter();
        if !self.are_rois() {
            return (image * self.boxes.shape[0]..).zip(given).unzip();
        }
        let truth = self
            .objects
            .iter()
            .enumerate()
            .flat_map(|(i, all)| all.iter().map(move |row| (i, row.clone())));
        let all = given.map(|roi| (roi[0] as usize, roi[1..].to_vec())).chain(truth).enumerate();
        all.filter(|(_, (owner, _))| *owner == image).map(|(index, (_, row))| (index, row)).unzip()
    }

    /// The targets, if `choose` picks them from an image's positives and negatives.
    pub fn define(&self, mut choose: impl FnMut([Vec<usize>; 2]) -> Vec<usize>) -> [Array; 5] {
        let (mut all, columns): ([Vec<Row>; 5], _) = (Default::default(), self.format.columns());
        for (image, truth) in self.objects.iter().enumerate() {
            let (indices, boxes) = self.pool(image);
            let matches = Matching::of(self.format).define(&boxes, truth);
            let judged =
                |verdict| indices.iter().zip(&matches).filter(move |(_, m)| m.verdict == verdict);
            for index in choose([1, 0].map(|verdict| judged(verdict).map(|(&i, _)| i).collect())) {
                let place = indices.iter().position(|&other| other == index).unwrap();
                let (found, row) = (matches[place], &boxes[place]);
                let (label, deltas) = match found.verdict {
                    1 => (
                        1 + found.index % 3,
                        Coding::of(self.format).encode(&truth[found.index], row),
                    ),
                    _ => (0, vec![0.0; columns]),
                };
                let roi = [&[image as f64], &row[..]].concat();
                let sample = [
                    vec![index as f64],
                    roi,
                    vec![label as f64],
                    deltas,
                    vec![found.verdict.into()],
                ];
                all.iter_mut().zip(sample).for_each(|(rows, row)| rows.push(row));
            }
        }
        let [indices, rois, labels, deltas, weights] = all;
        [
            list(indices.concat()),
            table(1 + columns, rois),
            list(labels.concat()),
            table(columns, deltas),
            table(1, weights),
        ]
    }
}

/// Up to `count` of `negatives`, by falling score.
pub fn hardest(mut negatives: Vec<usize>, scores: &Array, count: usize) -> Vec<usize> {
    negatives.sort_by(|&a, &b| scores.values[b].total_cmp(&scores.values[a]));
    negatives.into_iter().take(count).collect()
}

#[test]
fn targets_follow_the_definition_for_anchors_and_rois() {
    let mut random = Random::new(1);
    for [rotated, rois, hard] in indices([2, 2, 2]) {
        let batch =
            Batch::random(&mut random, [UPRIGHT, DEGREES][rotated], 271, &[7, 0, 1], rois == 1);
        let scores = random.array(&[3, 271][rois..]);
        for gpu in gpus() {
            let (sampler, on_device) = (Sampler::new(24, 0.25, 5), scores.upload(gpu));
            let sampler = if hard == 1 { sampler.hard_negatives(&on_device) } else { sampler };
            let targets = batch.run(&batch.boxes.upload(gpu).tracked(), sampler).unwrap();
            let mut drawn =
                targets.indices.to_vec::<i32>().unwrap().into_iter().map(|i| i as usize);
            let expected = batch.define(|[positives, negatives]| {
                let taken = positives.len().min(6);
                let chosen: Vec<_> = drawn.by_ref().take(24).collect();
                assert!(chosen[..taken].iter().all(|index| positives.contains(index)));
                assert!(chosen[taken..].iter().all(|index| negatives.contains(index)));
                assert!(hard == 0 || chosen[taken..] == hardest(negatives, &scores, 24 - taken));
                chosen
            });
            let positives = expected[4].values.iter().sum::<f64>() as usize;
            assert!(targets.len() == 72 && targets.positives == positives && positives > 6);
            for (want, got) in expected.iter().zip(tensors_of(targets)) {
                want.assert_close(&Array::read(&got), &format!("case {rotated}{rois}{hard}"));
                assert!(!got.is_tracked());
            }
        }
    }
}

#[test]
fn gradients_reach_the_sampled_rows_and_the_labelled_class() {
    let mut random = Random::new(2);
    let batch = Batch::random(&mut random, UPRIGHT, 13, &[3, 2], false);
    let targets = |gpu: &Gpu| batch.run(&batch.boxes.upload(gpu), Sampler::new(6, 0.5, 1)).unwrap();
    let Targets { indices, labels, .. } = targets(gpu());
    let [indices, labels] = [indices, labels].map(|tensor| tensor.to_vec::<i32>().unwrap());
    assert!(labels.contains(&0) && labels.contains(&2));

    let define = |a: &[Array]| table(2, indices.iter().map(|&i| rows(&a[0])[i as usize].clone()));
    check_gradients("sampled", &[random.array([2, 13, 2])], define, |t| {
        targets(t[0].gpu()).sampled(&t[0])
    });
    let own = |(row, &label): (Row, &i32)| row[4 * label as usize..][..4].to_vec();
    let define = |a: &[Array]| table(4, rows(&a[0]).into_iter().zip(&labels).map(own));
    let deltas = random.array([labels.len(), 4 * CLASSES]);
    check_gradients("of_class", &[deltas], define, |t| targets(t[0].gpu()).of_class(&t[0]));
}

#[test]
fn a_step_with_no_objects_and_no_proposals_trains_on() -> Result<()> {
    let (mut random, sampler) = (Random::new(3), Sampler::new(8, 0.5, 1));
    let batch = Batch::random(&mut random, UPRIGHT, 18, &[0, 0], false);
    let (anchors, coder) = (batch.boxes.upload(gpu()), Coding::of(UPRIGHT).options());
    let [scores, deltas] =
        [2, 8].map(|channels| random.array([2, channels, 3, 3]).upload(gpu()).tracked());
    let (logits, shifts) = (detection::per_anchor(&scores, 1)?, detection::per_anchor(&deltas, 4)?);
    let box_loss = |found: &Tensor, targets: &Targets| {
        ops::smooth_l1(found, &targets.deltas, SmoothL1::new().weights(&targets.weights))
    };

    let first = batch.run(&anchors, sampler)?;
    assert_eq!((first.len(), first.positives), (16, 0));
    let objectness = ops::binary_cross_entropy(
        &first.sampled(&logits)?,
        &first.weights,
        BinaryCrossEntropy::new(),
    )?;
    let selection = Selection::new(0.7, 10).min_size(100);
    let found = detection::proposals(&anchors, &logits, &shifts, &[[60; 2]; 2], coder, selection)?;
    assert_eq!((found.rois.shape(), &found.counts[..]), (&[0, 5][..], &[0, 0][..]));

    let matcher = Matching::of(UPRIGHT).options();
    let second =
        detection::roi_targets(&found.rois, &batch.truth(gpu())?, matcher, sampler, coder)?;
    let [classes, refinements] =
        [CLASSES, 4 * CLASSES].map(|len| Array::zeros([0, len]).upload(gpu()).tracked());
    let others = [
        box_loss(&first.sampled(&shifts)?, &first)?,
        ops::cross_entropy(&classes, &second.labels, CrossEntropy::new())?,
        box_loss(&second.of_class(&refinements)?, &second)?,
    ];
    let loss = others.iter().try_fold(objectness.clone(), |sum, loss| ops::add(&sum, loss))?;
    assert!(second.is_empty() && loss.to_scalar::<f32>()? == objectness.to_scalar::<f32>()?);
    let gradients = loss.backward()?;
    let pushed = gradients.get(&scores).unwrap().to_vec::<f32>()?;
    assert_eq!(pushed.iter().filter(|&&gradient| gradient > 0.0).count(), 16);
    Array::zeros(deltas.shape()).assert_matches(gradients.get(&deltas).unwrap(), "deltas");

    // With objects, the true boxes stand in for the missing proposals.
    let batch = Batch::random(&mut random, UPRIGHT, 0, &[2, 1], true);
    assert_eq!(batch.run(&found.rois, sampler)?.positives, 3);
    Ok(())
}

#[test]
fn a_label_or_an_image_out_of_range_is_named() {
    let truth =
        |labels: &[i32]| Truth::new(gpu(), UPRIGHT, 3, [(&[][..], &[][..]), (&[0.0; 8], labels)]);
    for label in [3, 0, -1] {
        let words = ["object 1 of image 1", &format!("the label {label},"), "below 3"];
        assert_refused!(truth(&[2, label]), InvalidArgument, words);
    }
    assert_refused!(truth(&[1]), Shape, ["image 1 has 1 labels and 8 values"]);

    let (mut batch, sampler) =
        (Batch::random(&mut Random::new(4), UPRIGHT, 5, &[1, 1], true), Sampler::new(4, 0.5, 1));
    let targets = batch.run(&batch.boxes.upload(gpu()), sampler).unwrap();
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    assert_refused!(targets.sampled(&zeros(&[2, 5, 1])), InvalidArgument, ["targets of ROIs"]);
    assert_refused!(targets.of_class(&zeros(&[targets.len(), 12])), Shape, ["4 classes"]);
    let (matcher, coder) = (Matching::of(DEGREES).options(), Coding::of(DEGREES).options());
    let mixed = detection::anchor_targets(
        &zeros(&[1, 5]),
        &truth(&[1, 2]).unwrap(),
        matcher,
        sampler,
        coder,
    );
    assert_refused!(mixed, InvalidArgument, ["truth is Upright", "Rotated"]);
    for image in [2.0, -1.0, 0.5, f64::NAN] {
        batch.boxes[[3, 0]] = image;
        let words = ["roi_targets", "row 3", &format!("index {image},"), "below 2"];
        assert_refused!(batch.run(&batch.boxes.upload(gpu()), sampler), InvalidData, words);
    }
}
