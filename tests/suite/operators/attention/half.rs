//! Attention in `f16`.

use inbounds::internals::{Fault, inject_method_faults};
use inbounds::{GpuOptions, Precision, Tensor, ops};

use super::{CAUSAL, PLAIN, Setup};
use crate::operators::precision::card;
use crate::support::{Array, tiny_limits};

#[test]
fn f16_stays_within_its_stated_error() {
    let mut split = tiny_limits();
    (split.binding_bytes, split.buffer_bytes) = (16 << 10, 32 << 10);
    let options = GpuOptions::new().precision(Precision::F16);
    let setup = Setup { is_boolean: true, ..CAUSAL };
    let inputs = setup.inputs(&[&[2, 70, 24], &[2, 67, 24], &[2, 67, 66], &[2, 70, 67]]);
    let want = setup.output(&inputs);
    // Queries are within 4, and keys and values within 1.
    let allowed = (1.0 + 2.0 * 4.0 * 24f64.sqrt()) / 512.0;
    for options in [options.clone(), options.limits(split)] {
        let gpu = card(options);
        let has = |name: &str| gpu.adapter().features.iter().any(|own| own.contains(name));
        let tensors = setup.upload(&gpu, &inputs);
        let (output, profile) = gpu.profile(|| setup.apply(&tensors).unwrap());
        let errors = Array::read(&output).zip(&want, |got, want| (got - want).abs()).values;
        assert!(errors.iter().all(|&error| error <= allowed));
        // Roundings have both signs, so their effect is far below that bound.
        assert!(errors.iter().sum::<f64>() <= errors.len() as f64 / 2048.0);
        let used =
            |text: &str| profile.calls()[0].kernels.iter().any(|own| own.name.contains(text));
        assert_eq!(used("half=1"), has("SHADER_F16"), "{profile}");
        // A card may have matrices in other shapes only, but lavapipe's are ours.
        assert!(
            used("cooperative") == has("COOPERATIVE") || !gpu.adapter().name.contains("llvmpipe")
        );
    }
}

#[test]
fn f16_keeps_small_weights_and_never_hides_an_overflow() {
    let gpu = card(GpuOptions::new().precision(Precision::F16));
    let mut inputs = [[1, 2], [3000, 2], [3000, 1], [1, 3000]].map(Array::zeros);
    inputs[2].values[1..].fill(60_000.0);
    inputs[3].values[0] = 17.0;
    let result = |inputs: &[Array]| {
        Array::read(&PLAIN.apply(&PLAIN.upload(&gpu, inputs)).unwrap()).values[0]
    };
    let is_right = |inputs: &[Array]| {
        (result(inputs) / PLAIN.output(inputs).values[0] - 1.0).abs() <= 1.0 / 512.0
    };
    assert!(is_right(&inputs));
    inputs[2].values[0] = 131_072.0;
    assert!(result(&inputs).is_nan() || is_right(&inputs));
}

#[test]
fn f16_keeps_small_weights_in_wide_heads_and_in_the_gradient_of_the_values() {
    let gpu = card(GpuOptions::new().precision(Precision::F16));
    // As it stands, `f16` would round this weight to 0.
    let weight = 1.0 / (1.0 + 18f64.exp());
    let mask = Tensor::from_slice(&gpu, [2], &[18.0f32, 0.0]).unwrap();
    let values = Tensor::from_slice(&gpu, [2, 1], &[0.0f32, 1.0]).unwrap();
    for width in [2, 300] {
        let [query, key] = [1, 2].map(|rows| Tensor::zeros(&gpu, [rows, width]).unwrap());
        let (values, options) = (values.tracked(), ops::Attention::new().mask(&mask));
        let output = ops::attention(&query, &key, &values, options).unwrap();
        let gradients = output.backward_with(&Tensor::full(&gpu, [1, 1], 1.0f32).unwrap()).unwrap();
        let gradient = Array::read(gradients.get(&values).unwrap());
        for got in [Array::read(&output).values[0], gradient.values[1]] {
            assert!((got / weight - 1.0).abs() <= 1.0 / 512.0, "{width}: {got}, not {weight}");
        }
    }
}

#[test]
fn f16_does_not_lose_a_query_to_a_small_scale() {
    let gpu = card(GpuOptions::new().precision(Precision::F16));
    for width in [256, 512] {
        // The scores are 0.25 and −0.25.
        let setup = Setup { scale: Some(2f64.powi(-12) / width as f64), ..PLAIN };
        let keys = [32_768.0, -32_768.0].map(|key| vec![key; width]).concat();
        let inputs = [
            Array::new([1, width], vec![1.0 / 32.0; width]),
            Array::new([2, width], keys),
            Array::new([2, 1], vec![1.0, 0.0]),
        ];
        let tensors = setup.upload(&gpu, &inputs);
        let output = setup.apply(&tensors).unwrap();
        let gradients = output.backward_with(&Tensor::full(&gpu, [1, 1], 1.0f32).unwrap()).unwrap();
        let weight = 1.0 / (1.0 + (-0.5f64).exp());
        for got in
            [&output, gradients.get(&tensors[2]).unwrap()].map(|own| Array::read(own).values[0])
        {
            assert!((got / weight - 1.0).abs() <= 1.0 / 512.0, "{width}: {got}, not {weight}");
        }
    }
}

#[test]
fn attention_uses_cooperative_matrices_only_if_they_pass_their_check() {
    let folder = tempfile::tempdir().unwrap();
    // Faults are injected in the tuner, which a file brings into being.
    let options = GpuOptions::new().tuning_file(folder.path().join("none.jsonl"));
    let gpu = card(options.precision(Precision::F16));
    inject_method_faults(&gpu, |method| method.contains("matrix").then_some(Fault::Off(0.5)));
    let inputs = [0.0, 0.0, 0.75].map(|value| Array::new([5, 3], vec![value; 15]));
    let tensors = PLAIN.upload(&gpu, &inputs);
    let (output, profile) = gpu.profile(|| PLAIN.apply(&tensors).unwrap());
    inputs[2].assert_matches(&output, "plain f16");
    assert!(!profile.calls()[0].kernels[0].name.contains("cooperative"), "{profile}");
}
