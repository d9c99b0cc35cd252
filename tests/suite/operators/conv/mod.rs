mod activations;
pub mod definition;
mod half;
mod refusals;
mod variants;
mod winograd;

use definition::{LAYER, Layer};
use inbounds::ops::{self, Activation, Conv2d};
use inbounds::{AdapterKind, GpuOptions, Tensor, internals};
use proptest::prelude::*;

use crate::support::{Array, Random, bits, gpu, gpus, open, open_as, seeded, tiny_limits};

fn any_layer() -> impl Strategy<Value = Layer> {
    let counts = [1..3usize, 1..4usize, 1..7usize, 1..7usize];
    let pairs = [[1..14usize, 1..19], [1..6, 1..9], [1..4, 1..5], [1..3, 1..4]];
    let transposed = prop::option::of([0..4usize, 0..4usize]);
    (counts, pairs, [0..4usize, 0..4, 0..4, 0..4], transposed)
        .prop_map(
            |(
                [images, groups, channels, filters],
                [size, kernel, stride, dilation],
                padding,
                output_padding,
            )| {
                Layer {
                    images,
                    groups,
                    channels,
                    filters,
                    size,
                    kernel,
                    stride,
                    dilation,
                    padding,
                    output_padding,
                }
            },
        )
        .prop_filter("no output", |layer| layer.output_size().is_some())
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_layer_matches_the_definition(layer in any_layer(), seed: u64) {
        let case = layer.with_data(seed);
        for gpu in gpus() {
            case.check(gpu, "default");
        }
        internals::with_conv_method("tiled-64x64", || case.check(gpu(), "tiled"));
    }
}

#[test]
fn a_software_driver_takes_a_wide_layer_in_the_smallest_bindings() {
    let mut limits = tiny_limits();
    limits.binding_bytes = 1024;
    let gpu = open_as(AdapterKind::Software, GpuOptions::new().limits(limits));
    let pointwise =
        Layer { images: 1, channels: 9, filters: 64, size: [3, 5], kernel: [1, 1], ..LAYER };
    pointwise.with_data(1).check(&gpu, "default");
}

#[test]
fn empty_and_extreme_layers() {
    let base = Layer { images: 2, channels: 3, filters: 5, size: [6, 7], kernel: [3, 3], ..LAYER };
    let far = (1 << 30) - 7;
    let layers = [
        Layer { images: 0, ..base },
        Layer { channels: 0, ..base },
        Layer { filters: 0, ..base },
        Layer { padding: [9, 0, 0, 40], ..base },
        Layer { kernel: [6, 7], ..base },
        // Few filters on many channels, whose weight gradient swaps its operands.
        Layer {
            channels: 33,
            filters: 7,
            kernel: [2, 5],
            dilation: [2, 1],
            padding: [3, 0, 1, 2],
            ..base
        },
        Layer { channels: 7, filters: 33, kernel: [2, 5], padding: [0, 1, 1, 2], ..base },
        Layer { kernel: [1, 1], stride: [2, 3], ..base },
        Layer {
            kernel: [16, 16],
            stride: [8, 8],
            size: [16, 17],
            images: 1,
            channels: 2,
            filters: 2,
            ..base
        },
        Layer { kernel: [2, 2], dilation: [5, 6], ..base },
    ];
    let transposed =
        layers.map(|layer| Layer { output_padding: Some([0, 1]), size: [3, 4], ..layer });
    let plain = [
        Layer { size: [0, 0], padding: [2; 4], ..base },
        Layer { stride: [far, 2 * far], ..base },
        Layer { dilation: [far, far], padding: [far; 4], ..base },
        Layer { stride: [far, far], padding: [far; 4], ..base },
    ];
    for layer in layers
        .into_iter()
        .chain(transposed)
        .chain(plain)
        .filter(|layer| layer.output_size().is_some())
    {
        let case = layer.with_data(1);
        case.check(gpu(), "default");
        internals::with_conv_method("tiled-64x64", || case.check(gpu(), "tiled"));
    }
}

#[test]
fn residual_and_relu_are_fused_and_differentiable() {
    let layer = Layer {
        images: 2,
        channels: 5,
        filters: 6,
        size: [9, 10],
        kernel: [3, 3],
        padding: [1; 4],
        ..LAYER
    };
    let case = layer.with_data(2);
    let residual = Random::new(3).array(&case.output.shape);
    let activated = case.output.zip(&residual, |sum, residual| (sum + residual).max(0.0));
    let passed = activated.zip(&case.upstream, |y, dy| if y > 0.0 { dy } else { 0.0 });
    for (gpu, method) in gpus()
        .into_iter()
        .flat_map(|gpu| ["", "tiled-64x64", "winograd-tiled-64x64"].map(|m| (gpu, m)))
    {
        internals::with_conv_method(method, || {
            let [input, weight, bias] =
                case.inputs.each_ref().map(|array| array.upload(gpu).tracked());
            let residual = residual.upload(gpu).tracked();
            let options = layer.options().activation(Activation::Relu).residual(&residual);
            let output = ops::conv2d(&input, &weight, Some(&bias), options).unwrap();
            activated.assert_matches(&output, method);
            let gradients = output.backward_with(&case.upstream.upload(gpu)).unwrap();
            let of = |tensor: &Tensor| gradients.get(tensor).unwrap();
            passed.assert_matches(of(&residual), "grad_residual");

            let (passed, plain) = (passed.upload(gpu), layer.options());
            let of_input = ops::conv2d_backward_input(&passed, &weight, input.shape(), plain);
            let of_weight = ops::conv2d_backward_weight(&passed, &input, weight.shape(), plain);
            assert_eq!(bits(of(&input)), bits(&of_input.unwrap()));
            assert_eq!(bits(of(&weight)), bits(&of_weight.unwrap()));
            assert_eq!(bits(of(&bias)), bits(&ops::conv2d_backward_bias(&passed).unwrap()));
        });
    }
}

#[test]
fn the_transposed_convolution_has_raw_gradients_and_a_fused_activation() {
    let layer = Layer { groups: 2, channels: 3, filters: 5, size: [4, 5], kernel: [2, 3], ..LAYER };
    // Merged phases, and separate ones with gaps between them.
    for stride in [[2, 3], [3, 2]] {
        let case = Layer { stride, output_padding: Some([1, 0]), ..layer }.with_data(4);
        let options = case.layer.transposed_options().unwrap();
        let [input, weight, bias] = case.inputs.each_ref().map(|array| array.upload(gpu()));
        let upstream = case.upstream.upload(gpu());
        let of_input =
            ops::conv_transpose2d_backward_input(&upstream, &weight, input.shape(), options);
        case.gradients[0].assert_matches(&of_input.unwrap(), "grad_input");
        let of_weight =
            ops::conv_transpose2d_backward_weight(&upstream, &input, weight.shape(), options);
        case.gradients[1].assert_matches(&of_weight.unwrap(), "grad_weight");
        let output = ops::conv_transpose2d(
            &input,
            &weight,
            Some(&bias),
            options.activation(Activation::Relu),
        );
        case.output.map(|sum| sum.max(0.0)).assert_matches(&output.unwrap(), "output");
    }
}

#[test]
fn without_winograd_a_nan_reaches_only_its_own_window() {
    let mut input = Array::zeros([1, 32, 16, 16]);
    input[[0, 3, 6, 9]] = f64::NAN;
    let weight = Tensor::full(gpu(), [32, 32, 3, 3], 1.0f32).unwrap();
    let output =
        ops::conv2d(&input.upload(gpu()), &weight, None, Conv2d::new().padding(1).winograd(false));
    let mut want = Array::zeros([1, 32, 16, 16]);
    for [k, y, x] in crate::support::indices([32, 3, 3]) {
        want[[0, k, 5 + y, 8 + x]] = f64::NAN;
    }
    want.assert_matches(&output.unwrap(), "output");
}

#[test]
fn a_new_image_size_compiles_nothing() {
    let gpu = open(GpuOptions::new());
    let run = |images: usize, size: [usize; 2]| {
        for (channels, kernel, stride) in [(64, 3, 1), (6, 3, 2), (3, 4, 2), (8, 1, 2)] {
            let input =
                Tensor::zeros(&gpu, [images, channels, size[0], size[1]]).unwrap().tracked();
            let weight = Tensor::zeros(&gpu, [64, channels, kernel, kernel]).unwrap().tracked();
            let bias = Tensor::zeros(&gpu, [64]).unwrap().tracked();
            let output =
                ops::conv2d(&input, &weight, Some(&bias), Conv2d::new().padding(2).stride(stride))
                    .unwrap();
            output.backward_with(&output).unwrap();
        }
        internals::compiled_pipelines(&gpu)
    };
    let compiled = run(1, [1, 1]);
    assert_eq!([run(2, [17, 23]), run(1, [5, 34]), run(0, [9, 9])], [compiled; 3]);
}
