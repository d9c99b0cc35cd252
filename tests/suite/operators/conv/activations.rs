//! The smooth activations, which have their own variant of each kernel that ends a convolution.

use inbounds::ops::Activation::{Gelu, GeluTanh, HardSwish, Relu, Sigmoid, Silu};
use inbounds::ops::{self, Conv2d};
use inbounds::{Tensor, internals};

use super::definition::Layer;
use crate::operators::class_losses::sigmoid;
use crate::operators::differences::PLAIN;
use crate::operators::elementwise::{gelu, gelu_tanh, hard_swish, silu};
use crate::support::{Array, gpu, gpus};

#[test]
fn they_are_fused_into_winograd_and_a_transposed_convolution() {
    let transposed = Layer { stride: [2, 2], filters: 2, output_padding: Some([1, 0]), ..PLAIN };
    let [plain, case] = [PLAIN, transposed].map(|layer| layer.with_data(7));
    let [input, weight, bias] = plain.inputs.each_ref().map(|array| array.upload(gpu()));
    let options = PLAIN.options().activation(Silu);
    let convolve = || ops::conv2d(&input, &weight, Some(&bias), options).unwrap();
    let (output, offered) = internals::with_conv_method("winograd-direct-4", convolve);
    assert!(offered.iter().any(|name| name == "winograd-direct-4"));
    plain.output.map(silu).assert_matches(&output, "by Winograd");

    let [input, weight, bias] = case.inputs.each_ref().map(|array| array.upload(gpu()));
    let options = transposed.transposed_options().unwrap().activation(HardSwish);
    let output = ops::conv_transpose2d(&input, &weight, Some(&bias), options).unwrap();
    case.output.map(hard_swish).assert_matches(&output, "transposed");
}

#[test]
fn a_sum_that_is_cut_is_activated_once() {
    let layer = Layer { images: 1, channels: 40, ..PLAIN };
    let case = layer.with_data(8);
    let [input, weight, bias] = case.inputs.each_ref().map(|array| array.upload(gpus()[1]));
    let options = layer.options().activation(Silu);
    let output = ops::conv2d(&input, &weight, Some(&bias), options).unwrap();
    case.output.map(silu).assert_matches(&output, "output");
}

#[test]
fn a_sum_that_is_nan_stays_so() {
    let input =
        Tensor::from_slice(gpu(), [1, 2, 1, 1], &[f32::INFINITY, f32::NEG_INFINITY]).unwrap();
    let weight = Tensor::full(gpu(), [1, 2, 1, 1], 1f32).unwrap();
    for activation in [Relu, Silu, HardSwish, Gelu, GeluTanh, Sigmoid] {
        let output = ops::conv2d(&input, &weight, None, Conv2d::new().activation(activation));
        assert!(output.unwrap().to_vec::<f32>().unwrap()[0].is_nan(), "{activation:?}");
    }
}

#[test]
fn gelu_and_the_sigmoid_are_accurate_over_the_whole_line() {
    let far = [1e3, 1e20, 3e38, f64::INFINITY].into_iter().flat_map(|x| [x, -x]);
    let values: Vec<_> = (-768..=768).map(|step| f64::from(step) / 64.0).chain(far).collect();
    let input = Array::new([1, 1, 1, values.len()], values.clone()).upload(gpu());
    let weight = Tensor::full(gpu(), [1, 1, 1, 1], 1f32).unwrap();
    for (activation, define) in
        [(Gelu, gelu as fn(f64) -> f64), (GeluTanh, gelu_tanh), (Sigmoid, sigmoid)]
    {
        let output = ops::conv2d(&input, &weight, None, Conv2d::new().activation(activation));
        for (&x, got) in values.iter().zip(Array::read(&output.unwrap()).values) {
            let want = define(x);
            let is_near = want.is_finite() && (got - want).abs() < 1e-6 * want.abs().max(1.0);
            assert!(got == want || is_near, "{activation:?} of {x} is {got}, not {want}");
        }
    }
}

#[test]
fn relu_clears_every_negative_sum_and_no_other() {
    let sums = [f32::NEG_INFINITY, f32::MIN, -1e-30, 0.0, 1e-30, f32::MAX, f32::INFINITY];
    let input = Tensor::from_slice(gpu(), [1, 1, 1, sums.len()], &sums).unwrap();
    let weight = Tensor::full(gpu(), [1, 1, 1, 1], 1f32).unwrap();
    let output = ops::conv2d(&input, &weight, None, Conv2d::new().activation(Relu)).unwrap();
    assert_eq!(output.to_vec::<f32>().unwrap(), sums.map(|sum| sum.max(0.0)));
}

#[test]
fn each_tile_activates_all_its_channels() {
    let gpu = crate::operators::precision::card(inbounds::GpuOptions::new());
    let layer = Layer { images: 1, filters: 203, ..PLAIN };
    let case = layer.with_data(9);
    let [input, weight, bias] = case.inputs.each_ref().map(|array| array.upload(&gpu));
    let options = layer.options().activation(Silu);
    let convolve = || ops::conv2d(&input, &weight, Some(&bias), options).unwrap();
    for method in ["tiled-32x64", "tiled-64x128", "tiled-128x128"] {
        let (output, offered) = internals::with_conv_method(method, convolve);
        assert!(offered.iter().any(|name| name == method), "{offered:?}");
        case.output.map(silu).assert_matches(&output, method);
    }
}
