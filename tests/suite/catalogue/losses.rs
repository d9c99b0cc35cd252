//! The calls of the weighted, focal, Dice and IoU losses.

use inbounds::Tensor;
use inbounds::ops::{self, BoxIouLoss, DiceLoss, Reduction, SigmoidFocalLoss};

use super::math::lines;
use super::{Sample, Size};
use crate::operators::box_losses::{Form, random_pairs};
use crate::operators::class_losses::{Mixture, dice, focal, one_hot, sigmoid};
use crate::operators::index::define_permute;
use crate::operators::loss::{IGNORED, join, log_softmax, random_labels};
use crate::operators::softmax;
use crate::support::{Array, Random, indices};

const STEP: f64 = 1e-6;

/// The gradient of `input`, each of whose `rows` decides only the same row of `define`.
pub fn row_gradients(
    input: &Array,
    rows: usize,
    upstream: &Array,
    define: impl Fn(&Array) -> Array,
) -> Array {
    let [width, outputs] = [input, upstream].map(|array| array.values.len() / rows.max(1));
    let mut gradient = Array::zeros(&input.shape);
    for column in 0..width {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = input.clone();
            moved.values.iter_mut().skip(column).step_by(width).for_each(|value| *value += step);
            define(&moved)
        });
        let changes = above.zip(&below, |above, below| above - below).zip(upstream, |a, b| a * b);
        for (row, changes) in changes.values.chunks(outputs).enumerate() {
            gradient.values[row * width + column] = changes.iter().sum::<f64>() / (2.0 * STEP);
        }
    }
    gradient
}

pub fn weighted_cross_entropy(random: &mut Random, size: Size) -> Sample {
    let mixture = Mixture { smoothing: 0.1, gamma: 2.0, reduction: Reduction::None };
    let (logits, weights) = (lines(random, size), random.array([3]).map(|weight| weight + 1.5));
    let labels = random_labels(random, &logits.shape);
    let (same_labels, upstream) = (labels.clone(), random.array(&labels.shape));
    let forward = move |t: &[Tensor]| {
        let labels = same_labels.try_upload_i32(t[0].gpu())?;
        ops::weighted_cross_entropy(&t[0], &labels, &t[1], mixture.options())
    };
    Sample::new([logits, weights, upstream], 1, forward, move |a| {
        // With the classes last, each row of logits decides one term.
        let rows = define_permute(&a[0], &[0, 2, 1]);
        let define =
            |rows: &Array| mixture.define(&define_permute(rows, &[0, 2, 1]), &labels, &a[1]);
        let gradient = row_gradients(&rows, labels.values.len(), &a[2], define);
        [define(&rows), define_permute(&gradient, &[0, 2, 1])]
    })
}

pub fn sigmoid_focal_loss(random: &mut Random, size: Size) -> Sample {
    let logits = lines(random, size);
    let [targets, upstream] = [(); 2].map(|()| random.array(&logits.shape));
    let options = SigmoidFocalLoss::new().reduction(Reduction::None);
    let forward = move |t: &[Tensor]| ops::sigmoid_focal_loss(&t[0], &t[1], options);
    Sample::new([logits, targets.map(f64::abs), upstream], 1, forward, |a| {
        let define = |logits: &Array| logits.zip(&a[1], |x, target| focal(x, target, 0.25, 2.0));
        [define(&a[0]), row_gradients(&a[0], a[0].values.len(), &a[2], define)]
    })
}

pub fn dice_loss(random: &mut Random, size: Size) -> Sample {
    let logits = lines(random, size);
    let labels = random_labels(random, &logits.shape);
    let masks = one_hot(&labels, &logits.shape);
    let forward = move |t: &[Tensor]| {
        ops::dice_loss(&t[0], &labels.try_upload_i32(t[0].gpu())?, DiceLoss::new().ignore(IGNORED))
    };
    Sample::new([logits, random.array([])], 1, forward, move |a| {
        let probabilities = log_softmax(&a[0]).map(f64::exp);
        let terms = dice(&probabilities, &masks, 1.0, false);
        // The quotient rule: a term's slope in a probability is (1 - term - 2 t) / (Σ p + Σ t + 1).
        let counted =
            || indices(masks.dims()).filter(|&at: &[_; 3]| masks[at] != f64::from(IGNORED));
        let (mut divisors, mut slopes) = ([1.0; 3], Array::zeros(&masks.shape));
        counted().for_each(|at| divisors[at[1]] += probabilities[at] + masks[at]);
        for at @ [_, class, _] in counted() {
            let slope = (1.0 - terms[[class]] - 2.0 * masks[at]) / divisors[class];
            slopes[at] = slope * a[1].values[0] / 3.0;
        }
        let [_, gradient] = softmax::define(&a[0], 1, &slopes);
        [join(terms, 3, Reduction::Mean), gradient]
    })
}

/// On many small planes, which keeps the differences quick.
pub fn binary_dice_loss(random: &mut Random, Size { images, side }: Size) -> Sample {
    let shape = [images, side * side / 3, 11];
    let inputs =
        [random.array(shape), random.array(shape).map(f64::abs), random.array(&shape[..2])];
    let options = DiceLoss::new().per_image(true).reduction(Reduction::None);
    let forward = move |t: &[Tensor]| ops::binary_dice_loss(&t[0], &t[1], options);
    Sample::new(inputs, 1, forward, move |a| {
        let define = |logits: &Array| dice(&logits.map(sigmoid), &a[1], 1.0, true);
        [define(&a[0]), row_gradients(&a[0], a[2].values.len(), &a[2], define)]
    })
}

pub fn iou(form: Form, random: &mut Random, Size { images, side }: Size) -> Sample {
    let count = images * side * side * 3 / 4;
    let pair = random_pairs(random, count);
    let inputs = [&pair[..], &[random.array([count])]].concat();
    let options = BoxIouLoss::new().reduction(Reduction::None);
    let forward = move |t: &[Tensor]| form.apply(&t[0], &t[1], options);
    Sample::new(inputs, 1, forward, move |a| {
        let define = |boxes: &Array| form.define([boxes, &a[1]], pair.each_ref());
        [define(&a[0]), row_gradients(&a[0], count, &a[2], define)]
    })
}
