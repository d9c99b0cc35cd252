//! The losses that are built on IoU, alone and through box decoding.

use std::f64::consts::PI;

use inbounds::ops::{self, BoxIouLoss, Reduction};
use inbounds::{Result, Tensor, detection};

use super::loss::{REDUCTIONS, join};
use crate::detection::definition::{
    Coding, DEGREES, RADIANS, UPRIGHT, list, random_boxes, rows, table,
};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu};

const EPSILON: f64 = 1e-7;

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Plain,
    Generalized,
    Distance,
    Complete,
}

const FORMS: [Form; 4] = [Form::Plain, Form::Generalized, Form::Distance, Form::Complete];

/// The parts of torchvision's losses of one pair.
struct Parts {
    iou: f64,
    uncovered: f64,
    distance: f64,
    aspect: f64,
}

impl Parts {
    fn of(a: &[f64], b: &[f64]) -> Self {
        let sides = |x: &[f64]| [x[2] - x[0], x[3] - x[1]];
        let area = |[width, height]: [f64; 2]| width * height;
        let common = [0, 1].map(|i| (a[i + 2].min(b[i + 2]) - a[i].max(b[i])).max(0.0));
        let hull = [0, 1].map(|i| a[i + 2].max(b[i + 2]) - a[i].min(b[i]));
        let offset = [0, 1].map(|i| (a[i] + a[i + 2] - b[i] - b[i + 2]) / 2.0);
        let union = area(sides(a)) + area(sides(b)) - area(common);
        let square = |[x, y]: [f64; 2]| x * x + y * y;
        let angle = |[width, height]: [f64; 2]| (width / height).atan();
        Self {
            iou: area(common) / (union + EPSILON),
            uncovered: (area(hull) - union) / (area(hull) + EPSILON),
            distance: square(offset) / (square(hull) + EPSILON),
            aspect: 4.0 / (PI * PI) * (angle(sides(a)) - angle(sides(b))).powi(2),
        }
    }
}

impl Form {
    pub fn apply(self, boxes: &Tensor, targets: &Tensor, options: BoxIouLoss) -> Result<Tensor> {
        match self {
            Self::Plain => ops::box_iou_loss(boxes, targets, options),
            Self::Generalized => ops::generalized_box_iou_loss(boxes, targets, options),
            Self::Distance => ops::distance_box_iou_loss(boxes, targets, options),
            Self::Complete => ops::complete_box_iou_loss(boxes, targets, options),
        }
    }

    /// The terms of boxes and their targets. CIoU's α is a constant, and comes from the pair `fixed`.
    pub fn define(self, pair: [&Array; 2], fixed: [&Array; 2]) -> Array {
        let parts = |[a, b]: [&Array; 2]| {
            Vec::from_iter(a.values.chunks(4).zip(b.values.chunks(4)).map(|(a, b)| Parts::of(a, b)))
        };
        list(parts(pair).into_iter().zip(parts(fixed)).map(|(own, fixed)| {
            let alpha = fixed.aspect / (1.0 - fixed.iou + fixed.aspect + EPSILON);
            let penalty = match self {
                Self::Plain => 0.0,
                Self::Generalized => own.uncovered,
                Self::Distance => own.distance,
                Self::Complete => own.distance + alpha * own.aspect,
            };
            1.0 - own.iou + penalty
        }))
    }
}

/// Small boxes, whose slopes are then large beside the tolerance. About half of the pairs overlap.
pub fn random_pairs(random: &mut Random, count: usize) -> [Array; 2] {
    let boxes = random_boxes(random, UPRIGHT, count, 1.0);
    let shifts = random.array([count, 1]).broadcast_to([count, 4]);
    let moved = boxes.zip(&shifts, |x, shift| x + 0.4 * shift);
    [boxes, moved.zip(&random.array([count, 4]), |x, noise| f64::from((x + 0.06 * noise) as f32))]
}

fn with_gradient(form: Form, boxes: [f64; 4], targets: [f64; 4], weight: f64) -> Vec<f64> {
    let [boxes, targets] =
        [boxes, targets].map(|row| table(4, [row.into()]).upload(gpu()).tracked());
    let weights = list([weight]).upload(gpu());
    let loss = form.apply(&boxes, &targets, BoxIouLoss::new().weights(&weights)).unwrap();
    let gradients = loss.backward().unwrap();
    let results = [&loss, gradients.get(&boxes).unwrap(), gradients.get(&targets).unwrap()];
    results.into_iter().flat_map(|tensor| Array::read(tensor).values).collect()
}

#[test]
fn iou_losses_and_their_gradients_match_the_definition() {
    let mut random = Random::new(1);
    let [mean, sum, none] = REDUCTIONS;
    for form in FORMS {
        for (count, reduction) in [(301, none), (5, mean), (9, sum), (0, mean)] {
            let [boxes, targets] = random_pairs(&mut random, count);
            let define = |a: &[Array]| {
                let terms = form.define([&a[0], &a[1]], [&boxes, &targets]);
                join(terms.zip(&a[2], |term, weight| term * weight), count, reduction)
            };
            let inputs = [boxes.clone(), targets.clone(), random.array([count])];
            let options = BoxIouLoss::new().reduction(reduction);
            let forward = |t: &[Tensor]| form.apply(&t[0], &t[1], options.weights(&t[2]));
            check_gradients(&format!("{form:?} of {count}"), &inputs, define, forward);
        }
    }
}

#[test]
fn decoding_passes_gradients_to_the_deltas() {
    let mut random = Random::new(2);
    for (format, own_axes) in [(UPRIGHT, false), (DEGREES, false), (RADIANS, true)] {
        let coding = Coding { own_axes, ..Coding::of(format) };
        let references = random_boxes(&mut random, format, 50, 2.0);
        let mut deltas = random.array(&references.shape);
        // Past the largest growth.
        deltas[[0, 2]] = 100.0;
        let decode = |deltas: &Array| {
            let pairs = rows(deltas).into_iter().zip(rows(&references));
            table(format.columns(), pairs.map(|(row, from)| coding.decode(&row, &from)))
        };
        let forward =
            |t: &Tensor| detection::decode_boxes(t, &references.upload(t.gpu()), coding.options());
        let inputs = [deltas];
        check_gradients(&format!("{coding:?}"), &inputs, |a| decode(&a[0]), |t| forward(&t[0]));
        if format == UPRIGHT {
            let (boxes, targets) = (decode(&inputs[0]), random_boxes(&mut random, format, 50, 2.0));
            let options = BoxIouLoss::new().reduction(Reduction::None);
            check_gradients(
                "CIoU of decoded boxes",
                &inputs,
                |a| Form::Complete.define([&decode(&a[0]), &targets], [&boxes, &targets]),
                |t| Form::Complete.apply(&forward(&t[0])?, &targets.upload(t[0].gpu()), options),
            );
        }
    }
}

#[test]
fn any_finite_boxes_give_finite_results_and_others_nan_unless_shut_out() {
    let (unit, huge) = ([0.0, 0.0, 1.0, 1.0], [-3e38, -3e38, 3e38, 3e38]);
    let awkward = [unit, huge, [0.0; 4], [5.0, 5.0, 2.0, 7.0], [0.0, 0.0, 1e-30, 1e-30]];
    for form in FORMS {
        for (a, b) in awkward.into_iter().flat_map(|a| awkward.map(|b| (a, b))) {
            let results = with_gradient(form, a, b, 1.0);
            assert!(results.iter().all(|x| x.is_finite()), "{form:?} of {a:?}, {b:?}: {results:?}");
        }
        for same in [unit, huge] {
            let results = with_gradient(form, same, same, 1.0);
            assert!(results.iter().all(|x| x.abs() < 1e-6), "{form:?} of {same:?}: {results:?}");
        }
        let broken = [0.0, f64::NAN, 1.0, f64::INFINITY];
        assert!(with_gradient(form, broken, unit, 1.0).iter().all(|x| x.is_nan()));
        assert_eq!(with_gradient(form, broken, unit, 0.0), [0.0; 9]);
    }
}

#[test]
fn iou_losses_refuse_bad_shapes_and_options() {
    let [boxes, wide, row] = [&[3, 4][..], &[3, 5], &[4]].map(|s| Tensor::zeros(gpu(), s).unwrap());
    let plain = BoxIouLoss::new();
    assert_refused!(ops::box_iou_loss(&wide, &wide, plain), Shape, ["box_iou_loss", "[.., 4]"]);
    assert_refused!(ops::box_iou_loss(&boxes, &row, plain), Shape, ["targets", "[3, 4]"]);
    assert_refused!(ops::box_iou_loss(&boxes, &boxes, plain.weights(&row)), Shape, ["[4]", "[3]"]);
    let negative = ops::box_iou_loss(&boxes, &boxes, plain.epsilon(-1));
    assert_refused!(negative, InvalidArgument, ["epsilon"]);
}
