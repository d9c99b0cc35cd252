use inbounds::nn::{self, AdamW, Optimizer, Parameters, Pass};

use crate::operators::crf::USUAL;
use crate::operators::crf::definition::{Crf, diagonal, photo};
use crate::support::{Random, assert_refused, gpu};

#[test]
fn the_layer_starts_as_crf_rnn_s_and_owns_three_matrices() {
    let (parameters, mut random) = (Parameters::new(gpu(), 1), Random::new(1));
    let layer = nn::Crf::new(&parameters.scope("crf"), 3, USUAL.options()).unwrap();
    let matrices = [layer.spatial_weights(), layer.bilateral_weights(), layer.compatibility()];
    let names = ["crf.spatial_weights", "crf.bilateral_weights", "crf.compatibility"];
    assert_eq!((matrices.map(|matrix| matrix.name()), parameters.all().len()), (names, 3));

    let [spatial, bilateral, compatibility] = [3.0, 5.0, -1.0].map(|value| diagonal(3, value));
    let (logits, image) = (random.array([1, 3, 5, 6]), photo(&mut random, [1, 5, 6]));
    let tensors = [&logits, &image].map(|array| array.upload(gpu()));
    let inputs = [logits, spatial, bilateral, compatibility, image];
    let longer = Crf { iterations: 3, ..USUAL };
    for (crf, layer) in [(longer, layer.with_options(longer.options())), (USUAL, layer)] {
        let output = layer.forward(&tensors[0], &tensors[1], Pass::inference()).unwrap();
        assert!(!output.is_tracked());
        crf.define(&inputs)[0].assert_matches(&output, "output");
    }
}

/// The logits favour the wrong label everywhere, so only the matrices can mend them.
#[test]
fn training_the_layer_alone_swaps_two_labels() {
    let (parameters, mut random) = (Parameters::new(gpu(), 1), Random::new(2));
    let layer = nn::Crf::new(&parameters, 2, USUAL.options().iterations(1)).unwrap();
    let mut optimizer = Optimizer::adamw(&parameters, AdamW::new(0.5)).unwrap();
    let image = photo(&mut random, [1, 4, 4]).upload(gpu());
    let logits =
        inbounds::Tensor::from_slice(gpu(), [1, 2, 4, 4], [[1f32; 16], [0.0; 16]].as_flattened());
    let logits = logits.unwrap();
    let output = |pass| layer.forward(&logits, &image, pass).unwrap();
    let is_first = || {
        let values = output(Pass::inference()).to_vec::<f32>().unwrap();
        (0..16).filter(|&pixel| values[pixel] > values[16 + pixel]).count()
    };
    assert_eq!(is_first(), 16);
    for step in 0..3 {
        // This is the gradient of the sum of the first label's outputs.
        let gradients = output(Pass::training(step)).backward_with(&logits).unwrap();
        let report = optimizer.step(parameters.gradients(&gradients).unwrap()).unwrap();
        assert!(report.skipped.is_none());
    }
    assert_eq!(is_first(), 0);
}

#[test]
fn a_bad_layer_is_refused_and_adds_nothing() {
    let parameters = Parameters::new(gpu(), 1);
    let new = |labels, options| nn::Crf::new(&parameters, labels, options);
    assert_refused!(new(0, USUAL.options()), Shape, ["Crf::new", "0 labels"]);
    assert_refused!(new(usize::MAX, USUAL.options()), TooLarge, ["4096"]);
    assert_refused!(new(2, USUAL.options().theta_beta(0)), InvalidArgument, ["theta_beta"]);
    assert!(parameters.all().is_empty());
}
