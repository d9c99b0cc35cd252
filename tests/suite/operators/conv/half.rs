//! Lower precision: only when asked for, and within its stated error.

use inbounds::internals::{Fault, inject_method_faults, tried_methods, with_conv_method};
use inbounds::{Gpu, GpuOptions, Precision, Tensor, ops};

use super::definition::{LAYER, Layer};
use crate::support::{gpu, open, tiny_limits, with_warnings};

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

    // It is allowed only for convolutions.
    let allowed = open(GpuOptions::new().precision(Precision::F16));
    let square = Tensor::zeros(&allowed, [2, 2]).unwrap().tracked();
    let backward = || ops::linear(&square, &square, None).unwrap().backward_with(&square).unwrap();
    let (_, methods) = with_conv_method("", backward);
    assert!(!methods.is_empty() && methods.iter().all(|method| !method.contains("f16")));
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
            let inputs = case.inputs.each_ref().map(|array| array.upload(&gpu));
            let magnitudes = case
                .inputs
                .each_ref()
                .map(|array| array.map(f64::abs).upload(crate::support::gpu()));
            let bounds = layer.apply(&magnitudes).unwrap().to_vec::<f32>().unwrap();
            for method in methods(&gpu) {
                let output = with_conv_method(&method, || layer.apply(&inputs)).0.unwrap();
                assert_eq!(output.shape(), case.output.shape);
                let results = output.to_vec::<f32>().unwrap().into_iter().zip(&case.output.values);
                for ((got, want), bound) in results.zip(&bounds) {
                    let error = (f64::from(got) - want).abs();
                    assert!(error <= f64::from(*bound) / 512.0, "{method}: {got}, not {want}");
                }
            }
        }
    }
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
