//! Gradients against finite differences, for the operators whose own tests use a formula.

use inbounds::Tensor;
use inbounds::ops::{self, Activation, BatchNormStats};

use super::conv::definition::{LAYER, Layer};
use super::elementwise::{OfOne, hard_swish, silu};
use super::roi::definition::{KINDS, Operator, random_rois};
use super::{batch_norm, linear, pool, prelu, softmax};
use crate::support::{Array, Random, check_gradients, gpu};

pub const PLAIN: Layer = Layer {
    images: 2,
    channels: 3,
    filters: 4,
    size: [3, 4],
    kernel: [3, 3],
    padding: [1; 4],
    ..LAYER
};

fn convolved(layer: Layer, a: &[Array]) -> Array {
    let upstream = Array::zeros(&layer.data(0)[3].shape);
    layer.with([a[0].clone(), a[1].clone(), a[2].clone(), upstream]).output
}

#[test]
fn convolutions() {
    let strided = Layer { stride: [2, 2], filters: 2, ..PLAIN };
    let depthwise = Layer { groups: 3, channels: 1, filters: 1, ..PLAIN };
    for layer in [strided, depthwise, Layer { output_padding: Some([1, 0]), ..strided }] {
        let forward = |t: &[Tensor]| layer.apply(t.first_chunk().unwrap());
        check_gradients(
            &format!("{layer:?}"),
            &layer.data(1)[..3],
            |a| convolved(layer, a),
            forward,
        );
    }
}

#[test]
fn convolutions_with_a_residual_and_an_activation() {
    let activations: [(_, OfOne); 6] = [
        (Activation::Relu, |x| x.max(0.0)),
        (Activation::Silu, silu),
        (Activation::HardSwish, hard_swish),
        (Activation::Gelu, super::elementwise::gelu),
        (Activation::GeluTanh, super::elementwise::gelu_tanh),
        (Activation::Sigmoid, super::class_losses::sigmoid),
    ];
    let layer = Layer { images: 1, ..PLAIN };
    let mut inputs = layer.data(2);
    inputs[3] = inputs[3].map(|residual| residual * 4.0);
    for (activation, function) in activations {
        let (what, options) = (format!("{activation:?}"), layer.options().activation(activation));
        let define =
            |a: &[Array]| convolved(layer, a).zip(&a[3], |sum, residual| function(sum + residual));
        let forward =
            |t: &[Tensor]| ops::conv2d(&t[0], &t[1], Some(&t[2]), options.residual(&t[3]));
        check_gradients(&what, &inputs, define, forward);
        // Untracked, it takes another way: all in one kernel.
        let tensors = inputs.each_ref().map(|input| input.upload(gpu()));
        define(&inputs).assert_matches(&forward(&tensors).unwrap(), &what);
    }
}

#[test]
fn linear_prelu_softmax_and_reshape() {
    let mut random = Random::new(3);
    let inputs = [&[2, 3, 5][..], &[4, 5], &[4]].map(|shape| random.array(shape));
    let define = |a: &[Array]| linear::define([&a[0], &a[1], &a[2], &Array::zeros([2, 3, 4])]).0;
    check_gradients("linear", &inputs, define, |t| ops::linear(&t[0], &t[1], Some(&t[2])));

    let inputs = [&[2, 3, 5][..], &[3]].map(|shape| random.array(shape));
    let define = |a: &[Array]| prelu::define(&a[0], &a[1], &a[0])[0].clone();
    check_gradients("prelu", &inputs, define, |t| ops::prelu(&t[0], &t[1]));
    let define = |a: &[Array]| softmax::define(&a[0], 1, &a[0])[0].clone();
    check_gradients("softmax", &inputs[..1], define, |t| ops::softmax(&t[0], 1));
    let define = |a: &[Array]| Array::new([5, 6], a[0].values.clone());
    check_gradients("reshape", &inputs[..1], define, |t| t[0].reshape([5, 6]));
}

#[test]
fn pools() {
    let inputs = [Random::new(4).array([1, 2, 5, 6])];
    let pooled = |case: pool::Case, kind: usize| {
        move |a: &[Array]| {
            case.define(&a[0], &Array::zeros(case.output_shape(a[0].dims())))[kind][0].clone()
        }
    };
    let case = pool::Case::plain([3, 3], [2, 2], [1; 4]);
    check_gradients("max_pool2d", &inputs, pooled(case, 0), |t| {
        ops::max_pool2d(&t[0], case.options())
    });
    check_gradients("avg_pool2d", &inputs, pooled(case, 1), |t| {
        ops::avg_pool2d(&t[0], case.options())
    });
    let whole = pooled(pool::Case::plain([5, 6], [1, 1], [0; 4]), 1);
    check_gradients("global_avg_pool2d", &inputs, whole, |t| ops::global_avg_pool2d(&t[0]));
}

#[test]
fn roi_pools_and_roi_align() {
    let (mut random, map) = (Random::new(5), [2, 2, 5, 6]);
    let (inputs, rois) = ([random.array(map)], random_rois(&mut random, 5, map, 0.5));
    for kind in KINDS {
        let operator = Operator::new(kind, [2, 3], 0.5);
        let define =
            |a: &[Array]| operator.define(&a[0], &rois, &Array::zeros([5, 2, 2, 3]))[0].clone();
        let forward = |t: &[Tensor]| operator.forward(&t[0], &rois.upload(t[0].gpu()));
        check_gradients(&format!("{kind:?}"), &inputs, define, forward);
    }
}

#[test]
fn the_folding_of_a_batch_norm() {
    let mut random = Random::new(6);
    let mut inputs = vec![random.array([3, 5])];
    inputs.extend([(); 5].map(|()| random.array([3])));
    inputs[5] = inputs[5].map(f64::abs);
    // The weight and the bias are added, so that every input has a share in the result.
    let define = |a: &[Array]| {
        let [weight, bias] = batch_norm::define(std::array::from_fn(|index| &a[index]), 0.01);
        weight.zip(&Array::new([3, 1], bias.values).broadcast_to([3, 5]), |w, b| w + b)
    };
    check_gradients("fold_batch_norm", &inputs, define, |t| {
        let stats = BatchNormStats::new(&t[2], &t[3], &t[4], &t[5]).epsilon(0.01);
        let (weight, bias) = ops::fold_batch_norm(&t[0], Some(&t[1]), stats)?;
        ops::add(&weight, &bias.reshape([3, 1])?)
    });
}
