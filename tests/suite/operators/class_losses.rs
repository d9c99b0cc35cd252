//! Class weights, label smoothing, and the focal and Dice losses.

use inbounds::ops::{self, CrossEntropy, DiceLoss, Reduction, SigmoidFocalLoss};
use inbounds::{Result, Tensor};

use super::loss::{IGNORED, REDUCTIONS, join, log_softmax, logistic, random_labels};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu};

pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// torchvision's, in which a negative `alpha` is none.
pub fn focal(logit: f64, target: f64, alpha: f64, gamma: f64) -> f64 {
    let p = sigmoid(logit) * target + (1.0 - sigmoid(logit)) * (1.0 - target);
    let weight = if alpha < 0.0 { 1.0 } else { alpha * target + (1.0 - alpha) * (1.0 - target) };
    weight * (1.0 - p).powf(gamma) * logistic(logit, target)
}

/// `labels` as a mask for each class of `shape`, in which ignored cells stay so.
pub fn one_hot(labels: &Array, shape: &[usize]) -> Array {
    let cells: usize = shape[2..].iter().product();
    let mask = (0..shape.iter().product()).map(|at: usize| {
        let label = labels.values[at / (cells * shape[1]) * cells + at % cells];
        if label == f64::from(IGNORED) {
            label
        } else {
            f64::from(label == (at / cells % shape[1]) as f64)
        }
    });
    Array::new(shape, mask.collect())
}

#[derive(Clone, Copy, Debug)]
pub struct Mixture {
    pub smoothing: f64,
    pub gamma: f64,
    pub reduction: Reduction,
}

impl Mixture {
    pub fn options(self) -> CrossEntropy {
        let options = CrossEntropy::new().ignore(IGNORED).reduction(self.reduction);
        options.label_smoothing(self.smoothing).focal(self.gamma)
    }

    pub fn define(self, logits: &Array, labels: &Array, weights: &Array) -> Array {
        let (classes, cells) = (logits.shape[1], logits.shape[2..].iter().product::<usize>());
        let (mut terms, mut total) = (Array::zeros(&labels.shape), 0.0);
        let (logs, masks) = (log_softmax(logits), one_hot(labels, &logits.shape));
        for (at, (&log, &mask)) in logs.values.iter().zip(&masks.values).enumerate() {
            if mask != f64::from(IGNORED) {
                let weight = weights.values[at / cells % classes];
                let target = mask * (1.0 - self.smoothing) + self.smoothing / classes as f64;
                terms.values[at / (cells * classes) * cells + at % cells] -=
                    weight * target * (1.0 - log.exp()).powf(self.gamma) * log;
                total += weight * mask;
            }
        }
        let divisor = if self.reduction == Reduction::Mean && total > 0.0 { total } else { 1.0 };
        join(terms, 1, self.reduction).map(|loss| loss / divisor)
    }
}

/// Each term of a Dice loss.
pub fn dice(probabilities: &Array, masks: &Array, smooth: f64, per_image: bool) -> Array {
    let shape = &masks.shape[usize::from(!per_image)..2];
    let cells: usize = masks.shape[2..].iter().product();
    let (mut overlap, mut total) = (Array::zeros(shape), Array::zeros(shape));
    for (at, (p, &t)) in probabilities.values.iter().zip(&masks.values).enumerate() {
        if t != f64::from(IGNORED) {
            let term = at / cells % total.values.len();
            overlap.values[term] += p * t;
            total.values[term] += p + t;
        }
    }
    overlap.zip(&total, |overlap, total| 1.0 - (2.0 * overlap + smooth) / (total + smooth))
}

fn tensor<T: inbounds::Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(gpu(), shape, values).unwrap()
}

/// A loss, followed by its gradient.
fn with_gradient(logits: &Tensor, loss: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Vec<f32>> {
    let logits = logits.tracked();
    let loss = loss(&logits)?;
    let gradient = loss.backward()?.get(&logits).unwrap().to_vec()?;
    Ok([loss.to_vec()?, gradient].concat())
}

#[test]
fn class_weights_smoothing_and_focus_have_their_gradients() {
    let mut random = Random::new(1);
    let [mean, sum, none] = REDUCTIONS;
    for (shape, smoothing, gamma, reduction) in [
        (&[7, 5][..], 0.0, 0.0, mean),
        (&[2, 3, 4, 5], 0.1, 0.0, mean),
        (&[2, 3, 211], 0.0, 2.0, none),
        (&[3, 70], 0.3, 0.5, sum),
        (&[4, 2], 1.0, 0.0, none),
        (&[0, 4], 0.1, 2.0, mean),
    ] {
        let mixture = Mixture { smoothing, gamma, reduction };
        let labels = random_labels(&mut random, shape);
        // So small that the labels' weights add up to less than 1.
        let weights = random.array([shape[1]]).map(|x| (x + 1.5) / 32.0);
        let inputs = [random.array(shape).map(|x| 4.0 * x), weights];
        let (what, ones) = (format!("{mixture:?} of {shape:?}"), inputs[1].map(|_| 1.0));
        let own = |t: &[Tensor]| labels.upload_i32(t[0].gpu());
        check_gradients(
            &what,
            &inputs,
            |a| mixture.define(&a[0], &labels, &a[1]),
            |t| ops::weighted_cross_entropy(&t[0], &own(t), &t[1], mixture.options()),
        );
        check_gradients(
            &what,
            &inputs[..1],
            |a| mixture.define(&a[0], &labels, &ones),
            |t| ops::cross_entropy(&t[0], &own(t), mixture.options()),
        );
    }
}

#[test]
fn the_focal_loss_has_its_gradients() {
    let mut random = Random::new(2);
    let [mean, sum, none] = REDUCTIONS;
    for (shape, alpha, gamma, reduction) in [
        ([9, 4], 0.25, 2.0, mean),
        ([3, 401], -1.0, 0.5, none),
        ([5, 3], 0.9, 0.0, sum),
        ([0, 4], 0.25, 2.0, mean),
    ] {
        let [logits, targets, weights] = [shape, shape, [shape[0], 1]].map(|s| random.array(s));
        let inputs = [logits.map(|x| 8.0 * x), targets.map(f64::abs), weights];
        let options = SigmoidFocalLoss::new().gamma(gamma).reduction(reduction);
        let options = if alpha < 0.0 { options.no_alpha() } else { options.alpha(alpha) };
        let terms = |x: &Array, t: &Array| x.zip(t, |x, t| focal(x, t, alpha, gamma));
        let joined = |terms| join(terms, shape[0] * shape[1], reduction);
        check_gradients(
            "soft targets",
            &inputs,
            |a| joined(terms(&a[0], &a[1]).zip(&a[2].broadcast_to(shape), |term, w| term * w)),
            |t| ops::sigmoid_focal_loss(&t[0], &t[1], options.weights(&t[2])),
        );
        let hard = inputs[1].map(f64::round);
        check_gradients(
            "hard targets",
            &inputs[..1],
            |a| joined(terms(&a[0], &hard)),
            |t| ops::sigmoid_focal_loss(&t[0], &hard.upload(t[0].gpu()), options),
        );
    }
}

#[test]
fn dice_losses_have_their_gradients() {
    let mut random = Random::new(3);
    let [mean, sum, none] = REDUCTIONS;
    for (shape, smooth, per_image, reduction) in [
        (&[2, 3, 4, 5][..], 1.0, false, mean),
        (&[2, 2, 601], 1e-3, true, none),
        (&[9, 4], 0.5, false, sum),
        (&[0, 2, 3], 1.0, true, mean),
        (&[2, 2, 0], 1.0, false, none),
    ] {
        let options = DiceLoss::new().smooth(smooth).per_image(per_image).reduction(reduction);
        let define = |probabilities: Array, masks: &Array| {
            let terms = dice(&probabilities, masks, smooth, per_image);
            // Scaled up, so that the tolerance does not hide the small slopes.
            join(terms.map(|term| 100.0 * term), terms.values.len(), reduction)
        };
        let scaled = |loss: Result<Tensor>| ops::mul(&loss?, 100);
        let inputs = [random.array(shape).map(|x| 4.0 * x), random.array(shape).map(f64::abs)];
        let labels = random_labels(&mut random, shape);
        let (masks, ignoring) = (one_hot(&labels, shape), options.ignore(IGNORED));
        check_gradients(
            "labels",
            &inputs[..1],
            |a| define(log_softmax(&a[0]).map(f64::exp), &masks),
            |t| scaled(ops::dice_loss(&t[0], &labels.upload_i32(t[0].gpu()), ignoring)),
        );
        check_gradients(
            "masks with ignored cells",
            &inputs[..1],
            |a| define(a[0].map(sigmoid), &masks),
            |t| scaled(ops::binary_dice_loss(&t[0], &masks.upload(t[0].gpu()), ignoring)),
        );
        check_gradients(
            "soft masks",
            &inputs,
            |a| define(a[0].map(sigmoid), &a[1]),
            |t| scaled(ops::binary_dice_loss(&t[0], &t[1], options)),
        );
    }
}

#[test]
fn extreme_logits_and_empty_masks_give_finite_losses_and_gradients() {
    let (weights, dice) = (tensor(&[2], &[0.5f32, 2.0]), DiceLoss::new().smooth(0));
    for size in [20f32, 87.0, 110.0, 1e30] {
        let logits = tensor(&[1, 2, 2], &[size, size, -size, -size]);
        for (label, gamma) in [(0, 0.0), (0, 0.25), (1, 0.25), (0, 2.0), (1, 2.0)] {
            let (labels, masks) =
                (tensor(&[1, 2], &[label; 2]), tensor(&[1, 2, 2], &[label as f32; 4]));
            let (softmax, binary) =
                (CrossEntropy::new().focal(gamma), SigmoidFocalLoss::new().gamma(gamma));
            let smoothed = softmax.label_smoothing(0.1);
            let results = [
                with_gradient(&logits, |x| ops::cross_entropy(x, &labels, softmax)),
                with_gradient(&logits, |x| {
                    ops::weighted_cross_entropy(x, &labels, &weights, smoothed)
                }),
                with_gradient(&logits, |x| ops::sigmoid_focal_loss(x, &masks, binary)),
                with_gradient(&logits, |x| ops::dice_loss(x, &labels, dice)),
                with_gradient(&logits, |x| ops::binary_dice_loss(x, &masks, dice)),
            ]
            .map(Result::unwrap);
            assert!(results.concat().iter().all(|x| x.is_finite()), "{size} {gamma}: {results:?}");
            // A sure mistake is not lowered, and what is surely right has no loss.
            let wrong = 2.0 * size * label as f32;
            assert!((results[0][0] - wrong).abs() <= 1e-5 * wrong, "{size} {gamma}: {results:?}");
        }
    }
    let (none, empty) = (tensor(&[1, 1, 2], &[-200f32; 2]), tensor(&[1, 1, 2], &[0f32; 2]));
    assert_eq!(with_gradient(&none, |x| ops::binary_dice_loss(x, &empty, dice)).unwrap(), [0.0; 3]);
}

#[test]
fn what_is_ignored_or_has_no_weight_leaves_no_trace() {
    let logits = tensor(&[2, 2], &[f32::NAN, 1.0, f32::INFINITY, 0.0]);
    let (labels, masks) = (tensor(&[2], &[IGNORED; 2]), tensor(&[2, 2], &[IGNORED as f32; 4]));
    let (weights, zeros) = (tensor(&[2], &[0f32, 1.0]), tensor(&[2], &[0f32; 2]));
    let (options, dice) =
        (CrossEntropy::new().ignore(IGNORED).focal(2), DiceLoss::new().ignore(IGNORED));
    let (smoothed, shut) = (options.label_smoothing(0.1), SigmoidFocalLoss::new().weights(&zeros));
    let (masked, first) = (tensor(&[2, 2], &[-3e38f32, 3e38, 0.0, 0.0]), tensor(&[2], &[0; 2]));
    for result in [
        with_gradient(&logits, |x| ops::weighted_cross_entropy(x, &labels, &weights, smoothed)),
        with_gradient(&masked, |x| ops::weighted_cross_entropy(x, &first, &weights, options)),
        with_gradient(&logits, |x| ops::sigmoid_focal_loss(x, &masks, shut)),
        with_gradient(&logits, |x| ops::dice_loss(x, &labels, dice)),
        with_gradient(&logits, |x| ops::binary_dice_loss(x, &masks, dice)),
    ] {
        assert_eq!(result.unwrap(), [0.0; 5]);
    }
}

#[test]
fn bad_targets_and_options_are_named() {
    let (x, row) = (tensor(&[2, 2], &[0f32; 4]), tensor(&[3], &[1f32; 3]));
    let (labels, masks) = (tensor(&[2], &[1, 2]), tensor(&[2, 2], &[0f32, 1.0, 255.0, 0.0]));
    let (plain, dice, binary) = (CrossEntropy::new(), DiceLoss::new(), SigmoidFocalLoss::new());
    let weights = tensor(&[2], &[1f32; 2]);
    let weighted = with_gradient(&x, |x| ops::weighted_cross_entropy(x, &labels, &weights, plain));
    assert_refused!(weighted, InvalidData, ["weighted_cross_entropy", "label 2 in row 1"]);
    let of_labels = with_gradient(&x, |x| ops::dice_loss(x, &labels, dice));
    assert_refused!(of_labels, InvalidData, ["dice_loss", "label 2 in image 1", "2 classes"]);
    let of_masks = with_gradient(&x, |x| ops::binary_dice_loss(x, &masks, dice));
    assert_refused!(of_masks, InvalidData, ["target 255.0 in image 1", "DiceLoss::ignore"]);
    let of_masks = with_gradient(&x, |x| ops::sigmoid_focal_loss(x, &masks, binary));
    assert_refused!(of_masks, InvalidData, ["sigmoid_focal_loss", "target 255.0"]);

    assert_refused!(ops::weighted_cross_entropy(&x, &labels, &row, plain), Shape, ["[3]", "[2]"]);
    assert_refused!(
        ops::cross_entropy(&x, &labels, plain.label_smoothing(2)),
        InvalidArgument,
        ["2.0"]
    );
    assert_refused!(ops::cross_entropy(&x, &labels, plain.focal(-1)), InvalidArgument, ["gamma"]);
    assert_refused!(
        ops::sigmoid_focal_loss(&x, &x, binary.alpha(-1)),
        InvalidArgument,
        ["no_alpha"]
    );
    assert_refused!(ops::dice_loss(&x, &labels, dice.smooth(-1)), InvalidArgument, ["smooth"]);
    assert_refused!(ops::binary_dice_loss(&row, &row, dice), Shape, ["[N, C, ..]"]);
    let single = tensor(&[2, 1], &[0f32; 2]);
    assert_refused!(ops::dice_loss(&single, &labels, dice), Shape, ["binary_dice_loss"]);
}
