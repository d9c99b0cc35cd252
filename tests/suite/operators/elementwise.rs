use inbounds::{Tensor, ops};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, seeded};

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn relu_of_a_sum_and_its_gradients(shape in [0..4usize, 1..60usize, 1..60usize], seed: u64) {
        let mut random = Random::new(seed);
        let [a, b, upstream] = [(); 3].map(|()| random.array(shape));
        let output = a.zip(&b, |a, b| (a + b).max(0.0));
        let gradient = output.zip(&upstream, |y, dy| if y > 0.0 { dy } else { 0.0 });
        for gpu in gpus() {
            let [a, b] = [&a, &b].map(|array| array.upload(gpu).tracked());
            let result = ops::relu(&ops::add(&a, &b).unwrap()).unwrap();
            output.assert_matches(&result, "output");
            let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
            gradient.assert_matches(gradients.get(&a).unwrap(), "grad_a");
            gradient.assert_matches(gradients.get(&b).unwrap(), "grad_b");
        }
    }
}

#[test]
fn relu_keeps_nan_and_infinity() {
    let input = Array::new([4], vec![f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -2.0]);
    let want = Array::new([4], vec![f64::NAN, f64::INFINITY, 0.0, 0.0]);
    want.assert_matches(&ops::relu(&input.upload(gpu())).unwrap(), "output");
}

#[test]
fn add_refuses_what_does_not_match() {
    let a = Tensor::zeros(gpu(), [2, 3]).unwrap();
    assert_refused!(ops::add(&a, &a.reshape([3, 2]).unwrap()), Shape, ["add", "[3, 2]", "[2, 3]"]);
    assert_refused!(ops::add(&a, &Tensor::full(gpu(), [2, 3], 1).unwrap()), DType, ["i32", "f32"]);
    let elsewhere = Tensor::zeros(gpus()[1], [2, 3]).unwrap();
    assert_refused!(ops::add(&a, &elsewhere), WrongDevice, ["add", "to_gpu"]);
}
