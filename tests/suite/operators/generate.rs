//! Ranges, one-hot labels and random tensors.

use inbounds::{DType, Error, GpuOptions, Tensor, ops};

use super::index::tabulate;
use crate::support::{Array, Random, assert_refused, bits, gpu, gpus, open};

#[test]
fn ranges_count_as_pytorch_s() {
    let floats = |start: f64, end: f64, step: f64| {
        ops::arange(gpu(), start, end, step, DType::F32)?.to_vec::<f32>()
    };
    assert_eq!(floats(0.0, 0.3, 0.1).unwrap(), [0.0, 0.1, 0.2]);
    assert_eq!(floats(1.0, -1.0, -0.75).unwrap(), [1.0, 0.25, -0.5]);
    assert!(floats(1.0, 1.0, 1.0).unwrap().is_empty() && floats(2.0, 1.0, 1.0).unwrap().is_empty());
    let widest = ops::arange(gpu(), i32::MIN, i32::MAX, i32::MAX, DType::I32).unwrap();
    assert_eq!(widest.to_vec::<i32>().unwrap(), [i32::MIN, -1, i32::MAX - 1]);

    assert_refused!(floats(0.0, 1.0, 0.0), InvalidArgument, ["arange", "steps of 0.0"]);
    assert_refused!(floats(0.0, f64::NAN, 1.0), InvalidArgument, ["NaN", "finite f32"]);
    assert_refused!(ops::arange(gpu(), 0, 3, 0.5, DType::I32), InvalidArgument, ["0.5", "i32"]);
    assert_refused!(floats(0.0, 1e30, 1e-30), TooLarge, ["arange"]);
    let small = open(GpuOptions::new().memory_budget(1 << 20));
    let huge = ops::arange(&small, 0, i32::MAX, 1, DType::I32);
    assert!(matches!(huge, Err(Error::Budget { .. })), "{huge:?}");
}

#[test]
fn one_hot_marks_each_label_and_refuses_a_stray_one() {
    for gpu in gpus() {
        for (shape, classes) in [([3, 130], 7), ([2, 2], 1500), ([5, 1], 1), ([0, 4], 0)] {
            let labels = Random::new(1).array(shape).map(|x| (x.abs() * classes as f64).floor());
            let is_hot = |at: Vec<usize>| (labels[[at[0], at[1]]] == at[2] as f64).into();
            let want = tabulate(&[shape[0], shape[1], classes], is_hot);
            want.assert_matches(
                &ops::one_hot(&labels.upload_i32(gpu), classes).unwrap(),
                "one_hot",
            );
        }
        for stray in [-1, 3, i32::MIN] {
            let result = ops::one_hot(&Tensor::from_slice(gpu, [2], &[0, stray]).unwrap(), 3);
            let words = ["one_hot", &format!("label {stray} "), "0..3"];
            assert_refused!(result.unwrap().to_vec::<f32>(), InvalidData, words);
        }
    }
    let labels = Tensor::full(gpu(), [2], 0).unwrap();
    assert_refused!(ops::one_hot(&labels, 0), InvalidArgument, ["classes is 0"]);
    assert_refused!(ops::one_hot(&labels, usize::MAX), TooLarge, ["one_hot"]);
    assert_refused!(ops::one_hot(&Tensor::zeros(gpu(), [2]).unwrap(), 2), DType, ["labels"]);
}

const DRAWS: usize = 40_000;

#[test]
fn random_tensors_have_their_distributions() {
    // Each pair is a value, and the probability of a draw below it.
    let uniform = [(0.0, 0.0), (0.1, 0.1), (0.5, 0.5), (0.75, 0.75), (1.0, 1.0)];
    let normal = [(-2.0, 0.02275), (-1.0, 0.15866), (0.0, 0.5), (0.5, 0.69146), (3.0, 0.99865)];
    let draws = [ops::rand(gpu(), [DRAWS], 0), ops::randn(gpu(), [DRAWS], 0)];
    for (values, quantiles) in draws.into_iter().zip([uniform, normal]) {
        let values = Array::read(&values.unwrap()).values;
        for (bound, want) in quantiles {
            let got = values.iter().filter(|&&value| value < bound).count() as f64 / DRAWS as f64;
            let deviation = f64::sqrt(want * (1.0 - want) / DRAWS as f64);
            assert!((got - want).abs() <= 4.0 * deviation, "{got} are below {bound}, not {want}");
        }
    }
}

#[test]
fn random_tensors_depend_on_the_seed_alone() {
    let [whole, split] = gpus();
    let flat = ops::randn(whole, [DRAWS], 5).unwrap();
    assert!(bits(&flat) == bits(&ops::randn(split, [200, DRAWS / 200], 5).unwrap()));
    let (first, next) =
        (Array::read(&flat).values, Array::read(&ops::randn(whole, [DRAWS], 6).unwrap()).values);
    for other in [&next[..], &first[1..]] {
        let correlation = first.iter().zip(other).map(|(a, b)| a * b).sum::<f64>() / DRAWS as f64;
        assert!(correlation.abs() < 0.02, "{correlation}");
    }
}
