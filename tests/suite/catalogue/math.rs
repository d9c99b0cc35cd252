//! The calls of elementwise operators, reductions, losses, `matmul` and `attention`.

use inbounds::ops::{self, BinaryCrossEntropy, Comparison, CrossEntropy, Reduction, SmoothL1};
use inbounds::{DType, Tensor};

use super::{Sample, Size};
use crate::operators::attention::CAUSAL;
use crate::operators::elementwise::{BINARY, CONVERSIONS, UNARY, domain};
use crate::operators::reduce::{self, REDUCERS};
use crate::operators::{loss, matmul};
use crate::support::{Array, Random};

pub fn lines(random: &mut Random, Size { images, side }: Size) -> Array {
    let cells = side * side + random.pick(0..3);
    random.array([images, 3, cells])
}

pub fn unary(name: &str, random: &mut Random, size: Size) -> Sample {
    let (_, apply, define) =
        *UNARY.iter().chain(CONVERSIONS).find(|function| function.0 == name).unwrap();
    let input = domain(name, &lines(random, size));
    Sample::new([input], 0, move |t| apply(&t[0]), move |a| [a[0].map(define)])
}

/// With one value for each channel.
pub fn binary(name: &str, random: &mut Random, size: Size) -> Sample {
    let (_, apply, define) = *BINARY.iter().find(|function| function.0 == name).unwrap();
    let inputs = [lines(random, size), random.array([3, 1])].map(|array| domain(name, &array));
    let define = move |a: &[Array]| [a[0].zip(&a[1].broadcast_to(&a[0].shape), define)];
    Sample::new(inputs, 0, move |t| apply(&t[0], &t[1]), define)
}

/// As [`unary`], with its gradient.
pub fn tracked_unary(name: &str, random: &mut Random, size: Size) -> Sample {
    let (_, apply, define) = *UNARY.iter().find(|function| function.0 == name).unwrap();
    let input = domain(name, &lines(random, size));
    let slope = move |x: f64| (define(x + 1e-8) - define(x - 1e-8)) / 2e-8;
    let define = move |a: &[Array]| [a[0].map(define), a[0].zip(&a[1], |x, dy| slope(x) * dy)];
    let upstream = random.array(&input.shape);
    Sample::new([input, upstream], 1, move |t| apply(&t[0]), define)
}

/// `apply` gets flags that say which values are positive, of an input and of one for each channel.
pub fn logical(
    apply: fn(&Tensor, &Tensor) -> inbounds::Result<Tensor>,
    define: fn(bool, bool) -> bool,
    random: &mut Random,
    size: Size,
) -> Sample {
    let inputs = [lines(random, size), Array::new([3, 1], vec![0.5, -0.5, 0.5])];
    // Through `tanh`, because the inputs of a sample must fit as `f32` only.
    let flags = |x: &Tensor| ops::compare(&ops::tanh(x)?, Comparison::Greater, 0);
    let define = move |a: &[Array]| {
        [a[0].zip(&a[1].broadcast_to(&a[0].shape), |a, b| define(a > 0.0, b > 0.0).into())]
    };
    Sample::new(inputs, 0, move |t| apply(&flags(&t[0])?, &flags(&t[1])?), define)
}

pub fn logical_not(random: &mut Random, size: Size) -> Sample {
    let forward = |t: &[Tensor]| ops::logical_not(&ops::compare(&t[0], Comparison::Less, 0)?);
    Sample::new([lines(random, size)], 0, forward, |a| [a[0].map(|x| (x >= 0.0).into())])
}

pub fn mul(random: &mut Random, size: Size) -> Sample {
    let input = lines(random, size);
    let (scales, upstream) = (random.array([3, 1]), random.array(&input.shape));
    Sample::new(
        [input, scales, upstream],
        2,
        |t| ops::mul(&t[0], &t[1]),
        |a| {
            let times = |x: &Array, y: &Array| x.zip(&y.broadcast_to(&x.shape), |x, y| x * y);
            let of_scales = reduce::define(&times(&a[2], &a[0]), &[0, 2], REDUCERS[0].2);
            [times(&a[0], &a[1]), times(&a[2], &a[1]), Array::new([3, 1], of_scales.values)]
        },
    )
}

pub fn cast(random: &mut Random, size: Size) -> Sample {
    let input = domain("cast", &lines(random, size));
    Sample::new([input], 0, |t| ops::cast(&t[0], DType::I32), |a| [a[0].map(f64::trunc)])
}

pub fn compare(random: &mut Random, size: Size) -> Sample {
    let forward = |t: &[Tensor]| ops::compare(&t[0], Comparison::Less, 0);
    Sample::new([lines(random, size)], 0, forward, |a| [a[0].map(|x| (x < 0.0).into())])
}

pub fn select(random: &mut Random, size: Size) -> Sample {
    let flags = Array::new([3, 1], vec![1.0, 0.0, 1.0]);
    let (input, same_flags) = (lines(random, size), flags.clone());
    let forward = move |t: &[Tensor]| ops::select(&flags.try_upload_i32(t[0].gpu())?, &t[0], 0);
    let define =
        move |a: &[Array]| [a[0].zip(&same_flags.broadcast_to(&a[0].shape), |x, on| x * on)];
    Sample::new([input], 0, forward, define)
}

pub fn reduction(name: &str, random: &mut Random, size: Size) -> Sample {
    let (_, apply, join) = REDUCERS.into_iter().find(|reducer| reducer.0 == name).unwrap();
    let define = move |a: &[Array]| [reduce::define(&a[0], &[2], join)];
    Sample::new([lines(random, size)], 0, move |t| apply(&t[0], &[2]), define)
}

/// The sum (0) or the mean (1).
pub fn of_all(kind: usize, random: &mut Random, size: Size) -> Sample {
    let define = move |a: &[Array]| [reduce::define(&a[0], &[0, 1, 2], REDUCERS[kind].2)];
    let forward = move |t: &[Tensor]| [ops::sum_all, ops::mean_all][kind](&t[0]);
    Sample::new([lines(random, size)], 0, forward, define)
}

pub fn argmax(random: &mut Random, size: Size) -> Sample {
    let define = |a: &[Array]| [reduce::define(&a[0], &[2], reduce::first_largest)];
    Sample::new([lines(random, size)], 0, |t| ops::argmax(&t[0], 2), define)
}

pub fn argmin(random: &mut Random, size: Size) -> Sample {
    let define = |a: &[Array]| [reduce::define(&a[0].map(|x| -x), &[2], reduce::first_largest)];
    Sample::new([lines(random, size)], 0, |t| ops::argmin(&t[0], 2), define)
}

/// Over the channels, whose product does not underflow.
pub fn prod(random: &mut Random, size: Size) -> Sample {
    let define = |a: &[Array]| [reduce::define(&a[0], &[1], |line| line.iter().product())];
    Sample::new([lines(random, size)], 0, |t| ops::prod(&t[0], [1]), define)
}

pub fn cumsum(random: &mut Random, size: Size) -> Sample {
    let define = |a: &[Array]| [reduce::define_cumsum(&a[0], 2)];
    Sample::new([lines(random, size)], 0, |t| ops::cumsum(&t[0], 2), define)
}

pub fn log_softmax(random: &mut Random, size: Size) -> Sample {
    let define = |a: &[Array]| [loss::log_softmax(&a[0])];
    Sample::new([lines(random, size)], 0, |t| ops::log_softmax(&t[0], 1), define)
}

pub fn cross_entropy(random: &mut Random, size: Size) -> Sample {
    let logits = lines(random, size);
    let labels = loss::random_labels(random, &logits.shape);
    let (same_labels, options) = (labels.clone(), CrossEntropy::new().ignore(loss::IGNORED));
    let forward = move |t: &[Tensor]| {
        ops::cross_entropy(&t[0], &same_labels.try_upload_i32(t[0].gpu())?, options)
    };
    Sample::new([logits, random.array([])], 1, forward, move |a| {
        let counted = labels.values.iter().filter(|&&label| label != f64::from(loss::IGNORED));
        let scale = a[1].values[0] / counted.count().max(1) as f64;
        let mut gradient = loss::log_softmax(&a[0]).map(f64::exp);
        for at @ [n, class, cell] in crate::support::indices(a[0].dims()) {
            let label = labels[[n, cell]];
            let share = gradient[at] - f64::from(label == class as f64);
            gradient[at] = if label == f64::from(loss::IGNORED) { 0.0 } else { share * scale };
        }
        [loss::cross_entropy(&a[0], &labels, Reduction::Mean), gradient]
    })
}

pub fn binary_cross_entropy(random: &mut Random, size: Size) -> Sample {
    let logits = lines(random, size);
    let targets = random.array(&logits.shape).map(f64::abs);
    let forward = |t: &[Tensor]| ops::binary_cross_entropy(&t[0], &t[1], BinaryCrossEntropy::new());
    Sample::new([logits, targets], 0, forward, |a| {
        [loss::join(a[0].zip(&a[1], loss::logistic), a[0].values.len(), Reduction::Mean)]
    })
}

pub fn smooth_l1(random: &mut Random, size: Size) -> Sample {
    let input = lines(random, size);
    let inputs = [random.array(&input.shape), input, random.array([])];
    let forward = |t: &[Tensor]| ops::smooth_l1(&t[0], &t[1], SmoothL1::new());
    Sample::new(inputs, 1, forward, |a| {
        let (errors, len) = (a[0].zip(&a[1], |x, target| x - target), a[0].values.len());
        let gradient = errors.map(|error| error.clamp(-1.0, 1.0) * a[2].values[0] / len as f64);
        [loss::join(errors.map(|error| loss::huber(error, 1.0)), len, Reduction::Mean), gradient]
    })
}

pub fn matmul(random: &mut Random, Size { images, side }: Size) -> Sample {
    let inputs = [[images, side, 5], [images, 5, 3 * side]].map(|shape| random.array(shape));
    let define = move |a: &[Array]| [matmul::define(&a[0], &a[1], &[images])];
    Sample::new(inputs, 0, |t| ops::matmul(&t[0], &t[1]), define)
}

pub fn attention(random: &mut Random, Size { images, side }: Size) -> Sample {
    let [rows, keys] = [side, side + 2];
    let matrices = [[rows, 6], [keys, 6], [keys, 4], [1, keys], [rows, 4]];
    let inputs = matrices.map(|[height, width]| random.array([images, 2, height, width]));
    // A mask of i32 is valid, but a sample must refuse one in place of its floats. Halving does.
    let forward = |t: &[Tensor]| {
        let mask = ops::mul(&ops::mul(&t[3], 0.5)?, 2)?;
        CAUSAL.apply(&[&t[..3], &[mask]].concat())
    };
    Sample::new(inputs, 4, forward, |a| CAUSAL.define(&a[..4], Some(&a[4])))
}
