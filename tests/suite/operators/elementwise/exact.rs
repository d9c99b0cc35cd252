//! Results that are whole numbers come out exactly, so that rounding them is never off by one.

use inbounds::ops::{self, Pool2d};
use inbounds::{Result, Tensor};

use crate::support::{Array, Random, gpu, gpus, indices};

/// Asserts that each result is within `units` of the definition rounded to f32, where subnormal
/// results count as 0.
#[track_caller]
fn check(
    pairs: &[[f32; 2]],
    apply: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
    define: fn(f64, f64) -> f64,
    units: u32,
) {
    let [a, b] = [0, 1].map(|side| {
        let values: Vec<_> = pairs.iter().map(|pair| pair[side]).collect();
        Tensor::from_slice(gpu(), [pairs.len()], &values).unwrap()
    });
    for (&[a, b], got) in pairs.iter().zip(apply(&a, &b).unwrap().to_vec::<f32>().unwrap()) {
        let want = define(a.into(), b.into()) as f32;
        let is_right = got.to_bits().abs_diff(want.to_bits()) <= units
            || (got.is_nan() && want.is_nan())
            || (got == 0.0 && want.is_subnormal());
        assert!(is_right, "{a:e} and {b:e} give {got:e}, not {want:e}");
    }
}

fn pow(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    ops::pow(a, b)
}

/// Floats of any bits, and all pairs of special ones.
fn any_pairs() -> Vec<[f32; 2]> {
    let special =
        [0.0, 1e-45, 1e-40, f32::MIN_POSITIVE, 1.0, 2e38, f32::MAX, f32::INFINITY, f32::NAN];
    let special: Vec<_> = special.into_iter().flat_map(|x| [x, -x]).collect();
    let mut random = Random::new(1);
    let any = (0..100_000)
        .map(|_| [(); 2].map(|()| f32::from_bits(random.pick(0..u32::MAX as usize) as u32)));
    any.chain(indices([special.len(); 2]).map(|pair| pair.map(|at| special[at]))).collect()
}

#[test]
fn quotients_are_rounded_as_ieee_s() {
    let whole = indices([300, 300]).map(|[q, b]| [(q * b) as f32, b as f32]);
    let pairs: Vec<_> = whole.chain(any_pairs()).collect();
    check(&pairs, |a, b| ops::div(a, b), |a, b| a / b, 0);
    check(&pairs, |a, _| ops::div(a, 15), |a, _| a / 15.0, 0);
    check(&pairs, |a, _| ops::reciprocal(a), |a, _| 1.0 / a, 0);
}

#[test]
fn square_roots_are_rounded_as_ieee_s() {
    let squares = (1..4096).flat_map(|root| [-1, 0, 1].map(|by| [(root * root + by) as f32; 2]));
    let pairs: Vec<_> = squares.chain(any_pairs()).collect();
    check(&pairs, |a, _| ops::sqrt(a), |a, _| a.sqrt(), 0);
}

#[test]
fn remainders_of_whole_quotients_are_zero() {
    let pairs: Vec<_> = indices([99, 99]).map(|[q, b]| [(q * b) as f32, b as f32]).collect();
    check(&pairs, |a, b| ops::remainder(a, b), |a, b| a % b, 0);
    check(&pairs, |a, b| ops::fmod(a, b), |a, b| a % b, 0);
}

#[test]
fn powers_that_f32_holds_are_exact() {
    // (root^parts)^(count / parts), for every odd root and every count that 24 bits allow.
    let mut pairs = Vec::new();
    for (root, parts) in
        (3..4096u32).step_by(2).flat_map(|root| [1, 2, 4, 8].map(|parts| (root, parts)))
    {
        let fits = |count: &u32| root.checked_pow(*count).is_some_and(|power| power < 1 << 24);
        for count in (0..16).filter(|count| fits(count) && fits(&parts)) {
            for scale in [1.0, 2.0, 0.125, 32.0f32] {
                let base = root.pow(parts) as f32 * scale.powi(parts as i32);
                pairs.push([base, count as f32 / parts as f32]);
                pairs.extend((parts == 1).then_some([-base, count as f32]));
            }
        }
    }
    for (twos, eighths) in (-149..128).flat_map(|twos| (-300..300).map(move |n| (twos, n))) {
        let base = f64::from(twos).exp2() as f32;
        pairs.extend((twos * eighths % 8 == 0).then_some([base, eighths as f32 / 8.0]));
    }
    // A third is not exact in f32, but these roots round to whole numbers.
    pairs.extend([8.0, 27.0, 64.0].map(|cube| [cube, 1.0 / 3.0]));
    check(&pairs, pow, f64::powf, 0);
    check(&[[0.0; 2]], |a, _| ops::exp(a), |a, _| a.exp(), 0);
}

#[test]
fn other_powers_are_within_three_units() {
    let mut random = Random::new(2);
    let mut pair = |width: f64| {
        let base = random.between(-width, width).exp2() as f32;
        [base, (random.between(-130.0, 130.0) / f64::from(base).log2()) as f32]
    };
    let pairs = (0..90_000).map(|at| pair([1e-5, 1.0, 126.0][at % 3]));
    check(&pairs.chain(any_pairs()).collect::<Vec<_>>(), pow, f64::powf, 3);
}

#[test]
fn gates_reach_their_ends_and_their_middles_exactly() {
    let pairs = [0.0, 30.0, 200.0, -200.0, 1e30].map(|x| [x; 2]);
    check(&pairs, |a, _| ops::sigmoid(a), |a, _| 1.0 / (1.0 + (-a).exp()), 0);
    check(&pairs, |a, _| ops::tanh(a), |a, _| a.tanh(), 0);
}

#[test]
fn means_that_are_whole_are_exact() {
    for side in [3, 7, 15, 41] {
        // Neither rows nor columns have whole means, but each channel has.
        let mut input = Array::zeros([1, 20, side, side]);
        indices([20, side, side]).for_each(|[c, y, x]| input[[0, c, y, x]] = c as f64);
        for c in 0..20 {
            input[[0, c, 0, 0]] += 1.0;
            input[[0, c, 1, 1]] -= 1.0;
        }
        let want: Vec<_> = (0..20).map(|c| c as f32).collect();
        for input in gpus().map(|gpu| input.upload(gpu)) {
            for means in [
                ops::mean(&input, [2, 3]),
                ops::mean(&ops::permute(&input, [0, 2, 1, 3]).unwrap(), [1, 3]),
                ops::global_avg_pool2d(&input),
                ops::avg_pool2d(&input, Pool2d::new(side)),
            ] {
                assert_eq!(means.unwrap().to_vec::<f32>().unwrap(), want, "{side} by {side}");
            }
        }
        let image = input.upload(gpu()).reshape([20, side, side]).unwrap();
        let crop = ops::resized_crops(&image, &[[0, 0, side as i32, side as i32]], [1, 1]);
        assert_eq!(crop.unwrap().to_vec::<f32>().unwrap(), want, "a crop of {side} by {side}");
    }
}

#[test]
fn an_overlap_of_a_half_is_a_half() {
    let boxes = |width: f64| (1..60).flat_map(move |side| [0.0, 0.0, width * f64::from(side), 3.0]);
    let [narrow, wide] =
        [1.0, 2.0].map(|width| Array::new([59, 4], boxes(width).collect()).upload(gpu()));
    let overlaps = Array::read(&ops::box_iou(&narrow, &wide).unwrap());
    assert!((0..59).all(|at| overlaps[[at, at]] == 0.5), "{overlaps:?}");
}

#[test]
fn a_mean_over_axes_apart_stays_finite_where_its_whole_sum_would_not() {
    let large = Tensor::full(gpu(), [61, 3, 67], 1e36f32).unwrap();
    Array::new([3], vec![1e36; 3]).assert_matches(&ops::mean(&large, [0, 2]).unwrap(), "mean");
}
