use inbounds::{Gpu, Tensor, ops};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

/// Softmax over `axis` of a three-dimensional input, and its gradient.
pub fn define(input: &Array, axis: usize, upstream: &Array) -> [Array; 2] {
    let shape: [usize; 3] = input.dims();
    let line = |mut at: [usize; 3]| {
        at[axis] = 0;
        at
    };
    let [mut total, mut dot, mut output, mut gradient] = [(); 4].map(|()| Array::zeros(shape));
    indices(shape).for_each(|at| total[line(at)] += input[at].exp());
    indices(shape).for_each(|at| output[at] = input[at].exp() / total[line(at)]);
    indices(shape).for_each(|at| dot[line(at)] += output[at] * upstream[at]);
    indices(shape).for_each(|at| gradient[at] = output[at] * (upstream[at] - dot[line(at)]));
    [output, gradient]
}

fn check(gpus: &[&Gpu], input: &Array, axis: usize, upstream: &Array) {
    let [output, gradient] = define(input, axis, upstream);
    for gpu in gpus {
        let input = input.upload(gpu).tracked();
        let result = ops::softmax(&input, axis).unwrap();
        output.assert_matches(&result, "output");
        let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
        gradient.assert_matches(gradients.get(&input).unwrap(), "grad_input");
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn softmax_and_its_gradient(
        shape in [0..5usize, 1..150usize, 1..70usize],
        axis in 0..3usize,
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        // Far enough from zero that exp overflows f32.
        let input = random.array(shape).map(|value| f64::from((value * 8.0 + 200.0) as f32));
        check(&gpus(), &input, axis, &random.array(shape));
    }
}

#[test]
fn a_row_of_a_million_is_accurate_in_every_element() {
    let logits: Vec<f32> = (0..1_000_003).map(|index| (index % 7) as f32).collect();
    let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
    let input = Tensor::from_slice(gpu(), [logits.len()], &logits).unwrap();
    let output = ops::softmax(&input, 0).unwrap().to_vec::<f32>().unwrap();
    for (got, logit) in output.into_iter().zip(logits) {
        assert!((f64::from(got) * total / f64::from(logit).exp() - 1.0).abs() < 1e-5);
    }
}

#[test]
fn values_that_are_not_finite_stay_in_their_row() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let rows = [[-inf, 5.0], [-3e38, 3e38], [-inf, -inf], [inf, 0.0], [1.0, nan], [-1e30, -1e30]];
    let want = [[0.0, 1.0], [0.0, 1.0], [nan; 2], [nan; 2], [nan; 2], [0.5; 2]];
    let output = ops::softmax(&Array::new([6, 2], rows.concat()).upload(gpu()), 1).unwrap();
    Array::new([6, 2], want.concat()).assert_matches(&output, "output");
}

#[test]
fn the_logarithm_of_a_probability_near_1_keeps_its_digits() {
    for (gpu, len) in gpus().into_iter().zip([5000, 700]) {
        // Whole runs of the line are masked, and its peak is in a late one.
        let mut logits = vec![f32::NEG_INFINITY; len];
        logits[300..].fill(-30.0);
        logits[len - 7] = 0.0;
        let want = -((len - 301) as f64 * (-30f64).exp()).ln_1p();
        let logs = ops::log_softmax(&Tensor::from_slice(gpu, [len], &logits).unwrap(), 0).unwrap();
        let got = Array::read(&logs).values[len - 7];
        assert!((got / want - 1.0).abs() < 1e-4, "{got}, not {want}");
    }
}

#[test]
fn softmax_refuses_a_missing_axis() {
    let input = Tensor::zeros(gpu(), [2, 3]).unwrap();
    assert_refused!(ops::softmax(&input, 2), InvalidArgument, ["softmax", "[2, 3]", "axis 2"]);
}
