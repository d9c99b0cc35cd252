use inbounds::{Result, Tensor, ops};

use super::elementwise::{larger, smaller};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus};

pub type Reducer = (&'static str, fn(&Tensor, &[usize]) -> Result<Tensor>, fn(&[f64]) -> f64);

pub const REDUCERS: [Reducer; 7] = [
    ("sum", |x, axes| ops::sum(x, axes), |line| line.iter().sum()),
    ("mean", |x, axes| ops::mean(x, axes), |line| line.iter().sum::<f64>() / line.len() as f64),
    ("max", |x, axes| ops::max(x, axes), |line| line.iter().copied().reduce(larger).unwrap()),
    ("min", |x, axes| ops::min(x, axes), |line| line.iter().copied().reduce(smaller).unwrap()),
    ("prod", |x, axes| ops::prod(x, axes), |line| line.iter().product()),
    (
        "logsumexp",
        |x, axes| ops::logsumexp(x, axes),
        |line| line.iter().map(|x| x.exp()).sum::<f64>().ln(),
    ),
    (
        "vector_norm",
        |x, axes| ops::vector_norm(x, axes),
        |line| line.iter().map(|x| x * x).sum::<f64>().sqrt(),
    ),
];

/// `join` of the values that differ only in their place along `axes`.
pub fn define(input: &Array, axes: &[usize], join: impl Fn(&[f64]) -> f64) -> Array {
    let sizes = || {
        input.shape.iter().enumerate().map(|(axis, &size)| (!axes.contains(&axis)).then_some(size))
    };
    let kept: Vec<_> = sizes().map(|size| size.unwrap_or(1)).collect();
    let mut lines = vec![Vec::new(); kept.iter().product()];
    Array::sources(&kept, &input.shape).zip(&input.values).for_each(|(at, &x)| lines[at].push(x));
    Array::new(sizes().flatten().collect::<Vec<_>>(), lines.iter().map(|line| join(line)).collect())
}

pub fn first_largest(line: &[f64]) -> f64 {
    let best = REDUCERS[2].2(line);
    line.iter().position(|&x| x == best || x.is_nan()).unwrap() as f64
}

#[test]
fn reductions_have_their_gradients() {
    let mut random = Random::new(1);
    let cases: &[(&[usize], &[usize])] = &[
        (&[2, 3, 2, 5], &[3, 0, 2]),
        (&[2, 70], &[1]),
        (&[3, 1, 4], &[1]),
        (&[4], &[]),
        (&[0, 3], &[1]),
    ];
    for &(shape, axes) in cases {
        let inputs = [random.array(shape)];
        for (name, apply, join) in REDUCERS {
            check_gradients(name, &inputs, |a| define(&a[0], axes, join), |t| apply(&t[0], axes));
        }
    }
    let inputs = [random.array([3, 5])];
    let all = |index: usize| move |a: &[Array]| define(&a[0], &[0, 1], REDUCERS[index].2);
    check_gradients("sum_all", &inputs, all(0), |t| ops::sum_all(&t[0]));
    check_gradients("mean_all", &inputs, all(1), |t| ops::mean_all(&t[0]));
}

#[test]
fn long_and_scattered_axes_of_either_type() {
    let mut random = Random::new(2);
    let cases: &[(&[usize], &[usize])] =
        &[(&[2, 4500], &[1]), (&[3, 130, 21], &[1]), (&[2, 3, 2, 3, 2, 3, 2, 3], &[1, 3, 5, 7])];
    for &(shape, axes) in cases {
        // Few enough values that there are ties.
        let input = random.array(shape).map(|x| (x * 300.0).round());
        for tensor in gpus().into_iter().flat_map(|gpu| [input.upload(gpu), input.upload_i32(gpu)])
        {
            for (name, apply, join) in [0, 2, 3].map(|index| REDUCERS[index]) {
                let result = apply(&tensor, axes).unwrap();
                assert_eq!(
                    (result.dtype(), Array::read(&result)),
                    (tensor.dtype(), define(&input, axes, join)),
                    "{name}"
                );
            }
            let found = Array::read(&ops::argmax(&tensor, 1).unwrap());
            assert_eq!(found, define(&input, &[1], first_largest));
            let found = Array::read(&ops::argmin(&tensor, 1).unwrap());
            assert_eq!(found, define(&input.map(|x| -x), &[1], first_largest));
        }
    }
}

#[test]
fn a_nan_wins_and_ties_share_the_gradient() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let rows = [[2.0, -inf, 2.0], [inf, nan, 0.0], [-inf; 3], [inf; 3]];
    let input = Array::new([4, 3], rows.concat());
    let tensor = input.upload(gpu()).tracked();
    for (name, apply, join) in REDUCERS {
        define(&input, &[1], join).assert_matches(&apply(&tensor, &[1]).unwrap(), name);
    }
    assert_eq!(ops::argmax(&tensor, 1).unwrap().to_vec::<i32>().unwrap(), [0, 1, 0, 0]);
    let upstream = Tensor::full(gpu(), [4], 6.0f32).unwrap();
    let gradients = ops::max(&tensor, [1]).unwrap().backward_with(&upstream).unwrap();
    let want = [[3.0, 0.0, 3.0], [0.0, 6.0, 0.0], [2.0; 3], [2.0; 3]];
    Array::new([4, 3], want.concat()).assert_matches(gradients.get(&tensor).unwrap(), "gradient");
}

#[test]
fn products_and_reductions_of_nothing() {
    let product = |tensor: &Tensor| Array::try_read(&ops::prod(tensor, [1])?);
    let input = Array::new([2, 3], vec![2.0, -3.0, 5.0, -1.0, -1.0, 0.0]);
    for tensor in [input.upload(gpu()), input.upload_i32(gpu())] {
        assert_eq!(product(&tensor).unwrap().values, [-30.0, 0.0]);
    }

    let (floats, integers) =
        (Array::zeros([1, 0]).upload(gpu()), Array::zeros([1, 0]).upload_i32(gpu()));
    assert_eq!([&floats, &integers].map(|tensor| product(tensor).unwrap().values), [[1.0]; 2]);
    assert_eq!(Array::read(&ops::logsumexp(&floats, [1]).unwrap()).values, [f64::NEG_INFINITY]);
    assert_eq!(ops::sum_all(&floats).unwrap().to_scalar::<f32>().unwrap(), 0.0);
    assert!(ops::mean_all(&floats).unwrap().to_scalar::<f32>().unwrap().is_nan());

    let large = Tensor::full(gpu(), [1, 200], 20_000_000).unwrap();
    assert_refused!(
        ops::sum_all(&large).unwrap().to_vec::<i32>(),
        InvalidData,
        ["sum_all", "overflows"]
    );
    assert_refused!(product(&large), InvalidData, ["prod", "overflows"]);
}

#[test]
fn products_have_their_gradients_at_zeros() {
    let rows = [[2.0, -3.0, 5.0], [2.0, 0.0, 5.0], [0.0, 4.0, -0.0]];
    let product = |a: &[Array]| define(&a[0], &[1], REDUCERS[4].2);
    check_gradients("prod", &[Array::new([3, 3], rows.concat())], product, |t| {
        ops::prod(&t[0], [1])
    });
}

#[test]
fn logsumexp_holds_for_values_of_any_size() {
    let input = Array::new([2, 2], vec![1e30, 1e30, -1000.0, f64::NEG_INFINITY]);
    let x = input.upload(gpu()).tracked();
    let output = ops::logsumexp(&x, [1]).unwrap();
    assert_eq!(output.to_vec::<f32>().unwrap(), [1e30, -1000.0]);
    let gradients = ops::sum_all(&output).unwrap().backward().unwrap();
    assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>().unwrap(), [0.5, 0.5, 1.0, 0.0]);
}

#[test]
fn norms_hold_for_values_of_any_size() {
    let scales = [0.0, 2f32.powi(-120), 1.0, 2f32.powi(125)];
    let values = scales.map(|scale| [3.0 * scale, 0.0, -4.0 * scale]);
    let x = Tensor::from_slice(gpu(), [4, 3], values.as_flattened()).unwrap().tracked();
    let norms = ops::vector_norm(&x, [1]).unwrap();
    assert_eq!(norms.to_vec::<f32>().unwrap(), scales.map(|scale| 5.0 * scale));
    let gradients = norms.backward_with(&Tensor::full(gpu(), [4], 5.0f32).unwrap()).unwrap();
    let want = Array::new([4, 3], [vec![0.0; 3], [3.0, 0.0, -4.0].repeat(3)].concat());
    want.assert_matches(gradients.get(&x).unwrap(), "gradient");
    let of_nothing = ops::vector_norm(&Tensor::zeros(gpu(), [0]).unwrap(), [0]).unwrap();
    assert_eq!(of_nothing.to_scalar::<f32>().unwrap(), 0.0);
}

pub fn define_cumsum(input: &Array, axis: usize) -> Array {
    let (len, inner) = (input.shape[axis], input.shape[axis + 1..].iter().product::<usize>());
    let mut sums = input.clone();
    for at in (0..sums.values.len()).filter(|at| at / inner % len > 0) {
        sums.values[at] += sums.values[at - inner];
    }
    sums
}

#[test]
fn running_sums_match_the_definition() {
    let mut random = Random::new(3);
    for (shape, axis) in [(&[17_000][..], 0), (&[3, 300, 5], 1), (&[70, 129], 1), (&[2, 0, 3], 1)] {
        let input = random.array(shape).map(|x| (x * 1000.0).round());
        for tensor in gpus().into_iter().flat_map(|gpu| [input.upload(gpu), input.upload_i32(gpu)])
        {
            let sums = ops::cumsum(&tensor, axis).unwrap();
            assert!(Array::read(&sums) == define_cumsum(&input, axis), "{tensor:?}");
        }
    }
    let inputs = [random.array([2, 131, 3])];
    check_gradients("cumsum", &inputs, |a| define_cumsum(&a[0], 1), |t| ops::cumsum(&t[0], 1));
}

#[test]
fn a_running_sum_is_refused_only_if_it_overflows() {
    let sums = |values: &[i32]| {
        ops::cumsum(&Tensor::from_slice(gpu(), [values.len()], values)?, 0)?.to_vec::<i32>()
    };
    // The values from 128 to 255 add up to more than an i32 holds.
    let mut values = [0; 400];
    (values[0], values[130], values[140]) = (i32::MIN, i32::MAX, i32::MAX);
    assert_eq!(sums(&values).unwrap()[399], i32::MAX - 1);
    values[399] = 2;
    assert_refused!(sums(&values), InvalidData, ["cumsum", "overflows"]);
}

#[test]
fn bad_axes_are_refused() {
    let input = Tensor::zeros(gpu(), [2, 0]).unwrap();
    assert_refused!(ops::sum(&input, [2]), InvalidArgument, ["sum", "[2, 0]", "axis 2"]);
    assert_refused!(ops::mean(&input, [0, 0]), InvalidArgument, ["axis 0", "twice"]);
    assert_refused!(ops::min(&input, [1]), Shape, ["min", "no values", "axis 1"]);
    assert_refused!(ops::argmax(&input, 1), Shape, ["argmax", "no values"]);
    assert_refused!(ops::argmax(&input, usize::MAX), InvalidArgument, ["argmax", "no axis"]);
    assert_refused!(
        ops::mean_all(&Tensor::full(gpu(), [1], 1).unwrap()),
        DType,
        ["mean_all", "i32"]
    );
}
