use inbounds::ops::{self, BinaryCrossEntropy, CrossEntropy, Reduction, SmoothL1};
use inbounds::{Result, Tensor};

use super::reduce;
use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus};

pub const REDUCTIONS: [Reduction; 3] = [Reduction::Mean, Reduction::Sum, Reduction::None];
pub const IGNORED: i32 = 255;

pub fn join(terms: Array, count: usize, reduction: Reduction) -> Array {
    let sum: f64 = terms.values.iter().sum();
    match reduction {
        Reduction::Mean => Array::new([], vec![sum / count.max(1) as f64]),
        Reduction::Sum => Array::new([], vec![sum]),
        _ => terms,
    }
}

/// Along axis 1.
pub fn log_softmax(input: &Array) -> Array {
    let mut totals = reduce::define(input, &[1], |line| line.iter().map(|x| x.exp()).sum());
    totals.shape.insert(1, 1);
    input.zip(&totals.broadcast_to(&input.shape), |x, total| x - total.ln())
}

pub fn cross_entropy(logits: &Array, labels: &Array, reduction: Reduction) -> Array {
    let (logs, classes) = (log_softmax(logits), logits.shape[1]);
    let inner: usize = logits.shape[2..].iter().product();
    let (mut terms, mut count) = (Array::zeros(&labels.shape), 0);
    for (at, &label) in labels.values.iter().enumerate().filter(|(_, l)| **l != f64::from(IGNORED))
    {
        terms.values[at] =
            -logs.values[(at / inner * classes + label as usize) * inner + at % inner];
        count += 1;
    }
    join(terms, count, reduction)
}

/// A quarter of them are ignored.
pub fn random_labels(random: &mut Random, logits: &[usize]) -> Array {
    let label =
        |x: f64| if x < -0.5 { IGNORED.into() } else { (x.abs() * logits[1] as f64).floor() };
    random.array([&logits[..1], &logits[2..]].concat()).map(label)
}

pub fn logistic(logit: f64, target: f64) -> f64 {
    let p = 1.0 / (1.0 + (-logit).exp());
    -target * p.ln() - (1.0 - target) * (1.0 - p).ln()
}

pub fn huber(error: f64, beta: f64) -> f64 {
    if error.abs() < beta { error * error / (2.0 * beta) } else { error.abs() - beta / 2.0 }
}

#[test]
fn cross_entropy_and_log_softmax_have_their_gradients() {
    let mut random = Random::new(1);
    for shape in [&[7, 5][..], &[2, 3, 4, 5], &[2, 70], &[0, 4], &[2, 3, 0]] {
        // Far enough from zero that exp overflows f32.
        let inputs = [random.array(shape).map(|x| f64::from((x * 4.0 + 100.0) as f32))];
        let labels = random_labels(&mut random, shape);
        for reduction in REDUCTIONS {
            let options = CrossEntropy::new().ignore(IGNORED).reduction(reduction);
            let forward =
                |t: &[Tensor]| ops::cross_entropy(&t[0], &labels.upload_i32(t[0].gpu()), options);
            check_gradients(
                "cross_entropy",
                &inputs,
                |a| cross_entropy(&a[0], &labels, reduction),
                forward,
            );
        }
        check_gradients(
            "log_softmax",
            &inputs,
            |a| log_softmax(&a[0]),
            |t| ops::log_softmax(&t[0], 1),
        );
    }
}

#[test]
fn cross_entropy_splits_its_labels_and_its_classes() {
    let mut random = Random::new(2);
    for shape in [&[2, 5, 700][..], &[3, 3000]] {
        let (logits, labels) = (random.array(shape), random_labels(&mut random, shape));
        let want = cross_entropy(&logits, &labels, Reduction::None);
        let (classes, inner) = (shape[1], shape[2..].iter().product::<usize>());
        let mut slopes = log_softmax(&logits).map(f64::exp);
        for (at, slope) in slopes.values.iter_mut().enumerate() {
            let line = at / inner / classes * inner + at % inner;
            let is_label = labels.values[line] == (at / inner % classes) as f64;
            // The loss is its own upstream gradient, and is 0 where the label is ignored.
            *slope = (*slope - f64::from(is_label)) * want.values[line];
        }
        for gpu in gpus() {
            let logits = logits.upload(gpu).tracked();
            let options = CrossEntropy::new().ignore(IGNORED).reduction(Reduction::None);
            let loss = ops::cross_entropy(&logits, &labels.upload_i32(gpu), options).unwrap();
            want.assert_matches(&loss, "loss");
            let gradients = loss.backward_with(&want.upload(gpu)).unwrap();
            let got = Array::read(gradients.get(&logits).unwrap());
            assert_eq!(got.shape, slopes.shape);
            // Each against its own size, since most are thousands of times below the largest.
            for (got, want) in got.values.iter().zip(&slopes.values) {
                assert!((got - want).abs() <= 1e-5 * want.abs(), "{got}, not {want}");
            }
        }
    }
}

/// The loss of `input`, and its gradient.
fn loss_of(input: &[f32], loss: impl Fn(&Tensor) -> Result<Tensor>) -> (f32, Vec<f32>) {
    let input = Tensor::from_slice(gpu(), [input.len() / 2, 2], input).unwrap().tracked();
    let loss = loss(&input).unwrap();
    let gradient = loss.backward().unwrap().get(&input).unwrap().to_vec().unwrap();
    (loss.to_scalar().unwrap(), gradient)
}

#[test]
fn equal_logits_of_any_size_share_equally() {
    let (labels, log_two) = (Tensor::from_slice(gpu(), [1], &[0]).unwrap(), 2f64.ln());
    let first = Tensor::from_slice(gpu(), [1, 2], &[1f32, 0.0]).unwrap();
    let of_first = |values: Result<Tensor>| ops::sum_all(&ops::mul(&values?, &first)?);
    for logit in [1e7, -1e7, 3e38] {
        let check = |loss: &dyn Fn(&Tensor) -> Result<Tensor>, want: [f64; 3]| {
            let (value, gradient) = loss_of(&[logit; 2], loss);
            let got = Array::new([3], [value, gradient[0], gradient[1]].map(f64::from).into());
            Array::new([3], want.into()).assert_close(&got, &format!("at {logit:e}"));
        };
        check(&|x| ops::cross_entropy(x, &labels, CrossEntropy::new()), [log_two, -0.5, 0.5]);
        check(&|x| of_first(ops::log_softmax(x, 1)), [-log_two, 0.5, -0.5]);
        check(&|x| of_first(ops::softmax(x, 1)), [0.5, 0.25, -0.25]);
    }
}

#[test]
fn what_is_ignored_leaves_no_trace_and_large_logits_are_safe() {
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    let classify = |labels: [i32; 2]| {
        let labels = Tensor::from_slice(gpu(), [2], &labels).unwrap();
        move |x: &Tensor| ops::cross_entropy(x, &labels, CrossEntropy::new().ignore(-100))
    };
    assert_eq!(loss_of(&[nan, 1.0, inf, 0.0], classify([-100; 2])), (0.0, vec![0.0; 4]));
    let one_counted = loss_of(&[nan, 1.0, 1e30, 0.0], classify([-100, 1]));
    assert_eq!(one_counted, (1e30, vec![0.0, 0.0, 1.0, -1.0]));
    assert_eq!(loss_of(&[-inf, 1.0, 0.0, -inf], classify([1, 0])), (0.0, vec![0.0; 4]));
    assert!(loss_of(&[nan, 1.0, 0.0, 0.0], classify([1, 0])).0.is_nan());

    let targets = Tensor::from_slice(gpu(), [2, 2], &[nan, 0.0, 0.0, 1.0]).unwrap();
    assert!(loss_of(&[0.0; 4], |x| ops::smooth_l1(x, &targets, SmoothL1::new())).1[0].is_nan());
    for (weight, logistic, l1) in
        [(0.0f32, (0.0, 0.0), (0.0, 0.0)), (2.0, (1e4, 1.0), (19_998.0, 1.0))]
    {
        let weights = Tensor::from_slice(gpu(), [2, 1], &[0.0, weight]).unwrap();
        let (input, options) = ([0.0, inf, 1e4, 1e4], BinaryCrossEntropy::new().weights(&weights));
        let found = loss_of(&input, |x| ops::binary_cross_entropy(x, &targets, options));
        assert_eq!(found, (logistic.0, vec![0.0, 0.0, logistic.1, 0.0]));
        let found =
            loss_of(&input, |x| ops::smooth_l1(x, &targets, SmoothL1::new().weights(&weights)));
        assert_eq!(found, (l1.0, vec![0.0, 0.0, l1.1, l1.1]));
    }
}

#[test]
fn weighted_losses_have_their_gradients() {
    let mut random = Random::new(3);
    for (shape, reduction) in [[9, 4], [0, 4]].into_iter().flat_map(|s| REDUCTIONS.map(|r| (s, r)))
    {
        let mut inputs =
            [shape, shape, [shape[0], 1]].map(|shape| random.array(shape).map(|x| 2.0 * x));
        inputs[1] = inputs[1].map(|target| target.abs() / 2.0);
        let define = |a: &[Array], term: &dyn Fn(f64, f64) -> f64| {
            let terms = a[0].zip(&a[1], term).zip(&a[2].broadcast_to(shape), |term, w| term * w);
            join(terms, a[0].values.len(), reduction)
        };
        check_gradients(
            "binary_cross_entropy",
            &inputs,
            |a| define(a, &logistic),
            |t| {
                let options = BinaryCrossEntropy::new().weights(&t[2]).reduction(reduction);
                ops::binary_cross_entropy(&t[0], &t[1], options)
            },
        );
        for beta in [0.0, 0.75] {
            check_gradients(
                "smooth_l1",
                &inputs,
                |a| define(a, &|x, t| huber(x - t, beta)),
                |t| {
                    let options = SmoothL1::new().beta(beta).weights(&t[2]).reduction(reduction);
                    ops::smooth_l1(&t[0], &t[1], options)
                },
            );
        }
    }
}

#[test]
fn a_label_out_of_range_is_named() {
    for (classes, label) in [(3, 3), (3, -1), (3, IGNORED), (0, 0)] {
        let logits = Tensor::zeros(gpu(), [2, classes]).unwrap().tracked();
        let labels = Tensor::from_slice(gpu(), [2], &[7, label]).unwrap();
        let loss = ops::cross_entropy(&logits, &labels, CrossEntropy::new().ignore(7)).unwrap();
        let words =
            ["cross_entropy", &format!("label {label} in row 1"), &format!("{classes} classes")];
        assert_refused!(loss.to_scalar::<f32>(), InvalidData, words);
        assert_refused!(
            loss.backward().unwrap().get(&logits).unwrap().to_vec::<f32>(),
            InvalidData,
            words
        );
    }
}

#[test]
fn a_binary_target_out_of_range_is_named() {
    let row = |values: [f32; 3]| Tensor::from_slice(gpu(), [3], &values).unwrap();
    for target in [-1.0, 1.001, 255.0, f32::INFINITY] {
        let (logits, targets) = (row([0.0; 3]).tracked(), row([1.0 + f32::EPSILON, target, 0.0]));
        let loss = |options| ops::binary_cross_entropy(&logits, &targets, options).unwrap();
        let (plain, weights) = (BinaryCrossEntropy::new(), row([1.0, 0.0, 1.0]));
        let words = ["binary_cross_entropy", &format!("target {target:?} is outside")];
        assert_refused!(loss(plain).to_scalar::<f32>(), InvalidData, words);
        let gradients = loss(plain).backward().unwrap();
        assert_refused!(gradients.get(&logits).unwrap().to_vec::<f32>(), InvalidData, words);
        Array::new([], vec![2f64.ln()]).assert_matches(&loss(plain.weights(&weights)), "shut out");
    }
}

#[test]
fn bad_shapes_and_options_are_refused() {
    let [x, row] = [&[3, 4][..], &[3]].map(|shape| Tensor::zeros(gpu(), shape).unwrap());
    let (labels, plain) = (Tensor::full(gpu(), [4], 0).unwrap(), CrossEntropy::new());
    assert_refused!(ops::cross_entropy(&x, &labels, plain), Shape, ["[4]", "must be [3]"]);
    assert_refused!(ops::cross_entropy(&row, &labels, plain), Shape, ["[N, C, ..]"]);
    assert_refused!(ops::cross_entropy(&x, &row, plain), DType, ["labels", "i32"]);
    assert_refused!(
        ops::binary_cross_entropy(&x, &row, BinaryCrossEntropy::new()),
        Shape,
        ["targets"]
    );
    assert_refused!(ops::smooth_l1(&x, &x, SmoothL1::new().weights(&row)), Shape, ["weights [3]"]);
    assert_refused!(ops::smooth_l1(&x, &x, SmoothL1::new().beta(-1)), InvalidArgument, ["beta"]);
}
