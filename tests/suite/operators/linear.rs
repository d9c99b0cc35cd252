use inbounds::{Tensor, ops};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

/// The output, and the gradients of the input, the weight and the bias.
pub fn define([input, weight, bias, upstream]: [&Array; 4]) -> (Array, [Array; 3]) {
    let ([batch, rows, inputs], outputs) = (input.dims(), weight.shape[0]);
    let mut output = Array::zeros(&upstream.shape);
    let mut gradients = [input, weight, bias].map(|array| Array::zeros(&array.shape));
    for [n, row, o] in indices([batch, rows, outputs]) {
        output[[n, row, o]] = bias[[o]];
        gradients[2][[o]] += upstream[[n, row, o]];
        for i in 0..inputs {
            output[[n, row, o]] += input[[n, row, i]] * weight[[o, i]];
            gradients[0][[n, row, i]] += upstream[[n, row, o]] * weight[[o, i]];
            gradients[1][[o, i]] += upstream[[n, row, o]] * input[[n, row, i]];
        }
    }
    (output, gradients)
}

fn check([batch, rows, inputs, outputs]: [usize; 4], seed: u64) {
    let mut random = Random::new(seed);
    let (input, weight) = (random.array([batch, rows, inputs]), random.array([outputs, inputs]));
    let (bias, upstream) = (random.array([outputs]), random.array([batch, rows, outputs]));
    let (output, gradients) = define([&input, &weight, &bias, &upstream]);
    for gpu in gpus() {
        let tensors = [&input, &weight, &bias].map(|array| array.upload(gpu).tracked());
        let result = ops::linear(&tensors[0], &tensors[1], Some(&tensors[2])).unwrap();
        output.assert_matches(&result, "output");
        let found = result.backward_with(&upstream.upload(gpu)).unwrap();
        for (want, tensor) in gradients.iter().zip(&tensors) {
            want.assert_matches(found.get(tensor).unwrap(), "gradient");
        }
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn linear_matches_the_definition(sizes in [1..3usize, 1..20usize, 1..300usize, 1..50usize], seed: u64) {
        check(sizes, seed);
    }
}

#[test]
fn empty_sizes_work() {
    for sizes in [[0, 2, 3, 4], [2, 1, 0, 4], [2, 1, 3, 0]] {
        check(sizes, 1);
    }
}

#[test]
fn a_wrong_width_is_refused() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    assert_refused!(
        ops::linear(&zeros(&[2, 5]), &zeros(&[3, 4]), None),
        Shape,
        ["linear", "[3, 4]", "[2, 5]"]
    );
    assert_refused!(ops::linear(&zeros(&[]), &zeros(&[3, 1]), None), Shape, ["linear"]);
    assert_refused!(
        ops::linear(&zeros(&[4]), &zeros(&[3, 4]), Some(&zeros(&[4]))),
        Shape,
        ["bias"]
    );
}
