use inbounds::{Result, Tensor, internals, ops};

use super::elementwise::{larger, smaller};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus};

pub type Reducer = (&'static str, fn(&Tensor, &[usize]) -> Result<Tensor>, fn(&[f64]) -> f64);

pub const REDUCERS: [Reducer; 4] = [
    ("sum", |x, axes| ops::sum(x, axes), |line| line.iter().sum()),
    ("mean", |x, axes| ops::mean(x, axes), |line| line.iter().sum::<f64>() / line.len() as f64),
    ("max", |x, axes| ops::max(x, axes), |line| line.iter().copied().reduce(larger).unwrap()),
    ("min", |x, axes| ops::min(x, axes), |line| line.iter().copied().reduce(smaller).unwrap()),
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
        let last = |line: &[f64]| {
            (line.len() - 1) as f64 - first_largest(&line.iter().rev().copied().collect::<Vec<_>>())
        };
        let places = [
            ("argmin", define(&input.map(|x| -x), &[1], first_largest)),
            ("last_argmax", define(&input, &[1], last)),
        ];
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
            for (name, want) in &places {
                let found = internals::math(name, &tensor, &tensor).unwrap().unwrap();
                assert_eq!(&Array::read(&found), want, "{name}");
            }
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
    let of =
        |name, tensor: &Tensor| Array::try_read(&internals::math(name, tensor, tensor).unwrap()?);
    let input = Array::new([2, 3], vec![2.0, -3.0, 5.0, -1.0, -1.0, 0.0]);
    for tensor in [input.upload(gpu()), input.upload_i32(gpu())] {
        assert_eq!(of("prod", &tensor).unwrap().values, [-30.0, 0.0]);
    }
    assert_eq!(of("mean", &input.upload_i32(gpu())).unwrap().values, [1.0, 0.0]);

    let (floats, integers) =
        (Array::zeros([1, 0]).upload(gpu()), Array::zeros([1, 0]).upload_i32(gpu()));
    let results = |tensor| ["prod", "max", "min"].map(|name| of(name, tensor).unwrap().values[0]);
    assert_eq!(results(&floats), [1.0, f64::NEG_INFINITY, f64::INFINITY]);
    assert_eq!(results(&integers), [1, i32::MIN, i32::MAX].map(f64::from));
    assert_eq!(ops::sum_all(&floats).unwrap().to_scalar::<f32>().unwrap(), 0.0);
    assert!(ops::mean_all(&floats).unwrap().to_scalar::<f32>().unwrap().is_nan());

    let large = Tensor::full(gpu(), [1, 200], 20_000_000).unwrap();
    assert_refused!(
        ops::sum_all(&large).unwrap().to_vec::<i32>(),
        InvalidData,
        ["sum_all", "overflows"]
    );
    assert_refused!(of("prod", &large), InvalidData, ["prod", "overflows"]);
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
