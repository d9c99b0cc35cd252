//! Lower precision: only when asked for, and within its stated error.

use inbounds::internals::{Fault, inject_method_faults, tried_methods, with_conv_method};
use inbounds::{Gpu, GpuOptions, Precision, Tensor, ops};

use super::definition::{LAYER, Layer};
use crate::operators::precision::{NEAR_ONE, assert_within_f16, card, rounded};
use crate::support::{Array, gpu, open, tiny_limits, with_warnings};

const WIDE: Layer = Layer {
    images: 2,
    channels: 37,
    filters: 70,
    size: [6, 9],
    kernel: [2, 3],
    padding: [1, 0, 0, 2],
    ..LAYER
};

fn half_methods(gpu: &Gpu) -> Vec<String> {
    let zeros = |shape: [usize; 4]| Tensor::zeros(gpu, shape).unwrap();
    let conv = || ops::conv2d(&zeros([1, 1, 1, 1]), &zeros([1, 1, 1, 1]), None, LAYER.options());
    with_conv_method("", conv).1.into_iter().filter(|method| method.contains("f16")).collect()
}

/// The default method, and each one in f16 that the adapter has.
fn methods(gpu: &Gpu) -> Vec<String> {
    let methods = half_methods(gpu);
    let has_half = gpu.adapter().features.iter().any(|feature| feature == "SHADER_F16");
    assert_eq!(!methods.is_empty(), has_half);
    println!("{methods:?}");
    [vec!["default".to_owned()], methods].concat()
}

#[test]
fn f16_is_never_used_unasked() {
    assert_eq!(half_methods(gpu()), [""; 0]);
}

#[test]
fn f16_stays_within_its_stated_error() {
    let mut split = tiny_limits();
    (split.binding_bytes, split.buffer_bytes) = (16 << 10, 32 << 10);
    let options = GpuOptions::new().precision(Precision::F16);
    for gpu in [open(options.clone()), open(options.limits(split))] {
        for layer in
            [WIDE, Layer { groups: 2, stride: [2, 1], output_padding: Some([1, 0]), ..WIDE }]
        {
            let case = layer.with_data(5);
            let [input, weight, bias] = &case.inputs;
            let bounds = layer.with([input, weight, bias, &case.upstream].map(|x| x.map(f64::abs)));
            for method in methods(&gpu) {
                let inputs = case.inputs.each_ref().map(|array| array.upload(&gpu).tracked());
                with_conv_method(&method, || {
                    let output = layer.apply(&inputs).unwrap();
                    assert_within_f16(&Array::read(&output), &case.output, &bounds.output, &method);
                    let gradients = output.backward_with(&case.upstream.upload(&gpu)).unwrap();
                    for (own, input) in inputs.iter().enumerate() {
                        let got = Array::read(gradients.get(input).unwrap());
                        let what = format!("gradient {own} by {method}");
                        assert_within_f16(
                            &got,
                            &case.gradients[own],
                            &bounds.gradients[own],
                            &what,
                        );
                    }
                });
            }
        }
    }
}

#[test]
fn a_weight_gradient_takes_the_best_kernel_in_f16_that_a_card_has() {
    let gpu = card(GpuOptions::new());
    // Enough pixels for the sum to be split into parts.
    let input = Tensor::full(&gpu, [2, 40, 16, 16], NEAR_ONE).unwrap();
    let upstream = Tensor::full(&gpu, [2, 70, 16, 16], 1.0f32).unwrap();
    let gradient = || {
        let run =
            || ops::conv2d_backward_weight(&upstream, &input, [70, 40, 1, 1], LAYER.options());
        let (gradient, profile) = gpu.profile(run);
        (gradient.unwrap().to_vec::<f32>().unwrap(), profile.to_string())
    };
    assert_eq!(gradient().0, [512.0 * NEAR_ONE; 2800]);
    let ((values, profile), offered) = Precision::F16.scope(|| (gradient(), half_methods(&gpu)));
    assert_eq!(values, [512.0 * rounded(&gpu); 2800]);
    assert_eq!(profile.contains("weight_matrix"), offered.contains(&"matrix-f16".into()));
}

#[test]
fn f16_sums_in_f32_and_never_hides_an_overflow() {
    let gpu = open(GpuOptions::new().precision(Precision::F16));
    let weight = Tensor::full(&gpu, [40, 301, 1, 1], 1.0f32).unwrap();
    for method in methods(&gpu) {
        let sum_of = |value: f32| {
            let input = Tensor::full(&gpu, [1, 301, 1, 1], value).unwrap();
            let conv = || ops::conv2d(&input, &weight, None, LAYER.options());
            with_conv_method(&method, conv).0.unwrap().to_vec::<f32>().unwrap()[39]
        };
        assert_eq!(sum_of(1001.0), 301_301.0, "{method}");
        let overflowed = sum_of(131_072.0);
        assert!(overflowed.is_nan() || overflowed == 301.0 * 131_072.0, "{method}: {overflowed}");
    }
}

#[test]
fn a_matrix_kernel_that_gives_a_wrong_result_is_never_used() {
    let folder = tempfile::tempdir().unwrap();
    let stale: fn(&str) -> _ = |method| method.contains("matrix").then_some(Fault::Off(0.5));
    for (faults, is_right) in [((|_| None) as fn(&str) -> _, true), (stale, false)] {
        // Faults are injected in the tuner, which a file brings into being.
        let options = GpuOptions::new().precision(Precision::F16).tune(false);
        let gpu = open(options.tuning_file(folder.path().join("none.jsonl")));
        let has_matrices = gpu.adapter().features.iter().any(|name| name.contains("COOPERATIVE"));
        inject_method_faults(&gpu, faults);
        let (methods, warnings) = with_warnings(|| [half_methods(&gpu), half_methods(&gpu)]);
        let was_checked = !tried_methods(&gpu).is_empty();
        // A card may have matrices in other shapes only, but lavapipe's are ours.
        assert!(was_checked == has_matrices || !gpu.adapter().name.contains("llvmpipe"));
        for methods in methods {
            assert_eq!(methods.contains(&"matrix-f16".into()), was_checked && is_right);
        }
        let notices = warnings.iter().filter(|warning| warning.contains("cooperative matrices"));
        assert_eq!(notices.count(), usize::from(was_checked && !is_right), "{warnings:?}");

        let (input, weight) = ([1, 64, 9, 9], [64, 64, 1, 1]);
        let [input, weight] =
            [input, weight].map(|shape| Tensor::full(&gpu, shape, 0.5f32).unwrap());
        let (output, profile) = gpu.profile(|| ops::conv2d(&input, &weight, None, LAYER.options()));
        assert_eq!(output.unwrap().to_vec::<f32>().unwrap(), [16.0; 64 * 81]);
        assert!(is_right || !profile.to_string().contains("conv/matrix"), "{profile}");
        assert_eq!(tried_methods(&gpu), [""; 0], "it is checked only once");
    }
}
