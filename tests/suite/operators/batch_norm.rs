use inbounds::Tensor;
use inbounds::ops::{BatchNormStats, fold_batch_norm};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

/// The folded weight and bias of a linear layer.
pub fn define(
    [weight, bias, scale, shift, mean, variance]: [&Array; 6],
    epsilon: f64,
) -> [Array; 2] {
    let norm = |k, x: f64| (x - mean[k]) / (variance[k] + epsilon).sqrt() * scale[k] + shift[k];
    // An affine layer is known by what it makes of zero and of each unit vector.
    let (mut folded_weight, mut folded_bias) = (weight.clone(), bias.clone());
    for [k, i] in indices(weight.dims()) {
        folded_bias[[k]] = norm([k], bias[[k]]);
        folded_weight[[k, i]] = norm([k], bias[[k]] + weight[[k, i]]) - folded_bias[[k]];
    }
    [folded_weight, folded_bias]
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn the_folded_layer_equals_the_layer_and_its_norm(
        shape in [0..40usize, 1..90usize],
        has_bias: bool,
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let weight = random.array(shape);
        let [bias, scale, shift, mean, variance] = [(); 5].map(|()| random.array([shape[0]]));
        let variance = variance.map(f64::abs);
        let given_bias = if has_bias { bias.clone() } else { Array::zeros(&bias.shape) };
        let [want_weight, want_bias] =
            define([&weight, &given_bias, &scale, &shift, &mean, &variance], 0.01);
        for gpu in gpus() {
            let [weight, bias, scale, shift, mean, variance] =
                [&weight, &bias, &scale, &shift, &mean, &variance].map(|array| array.upload(gpu));
            let norm = BatchNormStats::new(&scale, &shift, &mean, &variance).epsilon(0.01);
            let (weight, bias) = fold_batch_norm(&weight, has_bias.then_some(&bias), norm).unwrap();
            want_weight.assert_matches(&weight, "weight");
            want_bias.assert_matches(&bias, "bias");
        }
    }
}

#[test]
fn folding_refuses_bad_statistics() {
    let weight = Tensor::zeros(gpu(), [2, 3]).unwrap();
    let ones = Tensor::full(gpu(), [2], 1.0).unwrap();
    let norm = BatchNormStats::new(&ones, &ones, &ones, &ones);
    let fold = |norm| fold_batch_norm(&weight, None, norm);
    assert_refused!(fold(norm.epsilon(f32::NAN)), InvalidArgument, ["fold_batch_norm", "NaN"]);
    assert_refused!(fold(norm.epsilon(1e39)), InvalidArgument, ["1e39"]);
    assert_refused!(
        fold(BatchNormStats::new(&ones, &ones, &weight, &ones)),
        Shape,
        ["mean", "[2]"]
    );

    for bad in [-1.0, f32::NAN] {
        let variance = Tensor::from_slice(gpu(), [2], &[1.0, bad]).unwrap();
        let norm = BatchNormStats::new(&ones, &ones, &ones, &variance);
        let (folded, _) = fold_batch_norm(&weight, None, norm).unwrap();
        assert_refused!(folded.to_vec::<f32>(), InvalidData, ["variance", "channel 1"]);
    }
}
