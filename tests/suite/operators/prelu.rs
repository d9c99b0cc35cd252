use inbounds::{Tensor, ops};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

/// The output for a three-dimensional input, and the gradients of the input and the weight.
pub fn define(input: &Array, weight: &Array, upstream: &Array) -> [Array; 3] {
    let (mut output, mut grad_input) = (input.clone(), upstream.clone());
    let mut grad_weight = Array::zeros(&weight.shape);
    for at in indices(input.dims::<3>()).filter(|&at| input[at] <= 0.0) {
        let slope = [at[1] % weight.shape[0]];
        output[at] *= weight[slope];
        grad_input[at] *= weight[slope];
        grad_weight[slope] += input[at] * upstream[at];
    }
    [output, grad_input, grad_weight]
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn prelu_and_its_gradients(
        shape in [0..4usize, 1..12usize, 0..300usize],
        one_slope: bool,
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let slopes = if one_slope { 1 } else { shape[1] };
        let (input, weight) = (random.array(shape), random.array([slopes]));
        let upstream = random.array(shape);
        let [output, grad_input, grad_weight] = define(&input, &weight, &upstream);
        for gpu in gpus() {
            let [input, weight] = [&input, &weight].map(|array| array.upload(gpu).tracked());
            let result = ops::prelu(&input, &weight).unwrap();
            output.assert_matches(&result, "output");
            let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
            grad_input.assert_matches(gradients.get(&input).unwrap(), "grad_input");
            grad_weight.assert_matches(gradients.get(&weight).unwrap(), "grad_weight");
        }
    }
}

#[test]
fn prelu_refuses_slopes_for_other_channels() {
    let [input, weight] = [&[2, 3][..], &[2]].map(|shape| Tensor::zeros(gpu(), shape).unwrap());
    assert_refused!(ops::prelu(&input, &weight), Shape, ["prelu", "[2, 3]", "[2]"]);
    assert_refused!(ops::prelu(&weight, &weight), Shape, ["[N, 2, ..]"]);
}
