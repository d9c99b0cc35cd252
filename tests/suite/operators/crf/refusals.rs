use inbounds::{Result, Tensor};

use super::definition::{Crf, Inputs, inputs_for};
use super::{USUAL, scene};
use crate::support::{Array, Random, assert_refused, gpu, gpus};

const NAMES: [&str; 5] =
    ["logits", "spatial_weights", "bilateral_weights", "compatibility", "image"];

fn sound() -> Inputs {
    inputs_for(&mut Random::new(1), scene([2, 4, 5]), 3)
}

fn call(crf: Crf, inputs: &Inputs) -> Result<Tensor> {
    crf.apply(&inputs.each_ref().map(|input| input.upload(gpu())))
}

fn with(which: usize, input: Array) -> Result<Tensor> {
    let mut inputs = sound();
    inputs[which] = input;
    call(USUAL, &inputs)
}

#[test]
fn a_theta_that_is_not_positive_is_named() {
    for (which, name) in ["theta_alpha", "theta_beta", "theta_gamma"].into_iter().enumerate() {
        for theta in [0.0, -3.0, f64::NAN, f64::INFINITY] {
            let mut crf = USUAL;
            crf.thetas[which] = theta;
            let says = ["dense_crf", &format!("{name} is {theta:?}"), "positive"];
            assert_refused!(call(crf, &sound()), InvalidArgument, says);
        }
    }
}

#[test]
fn sizes_that_disagree_are_named() {
    assert_refused!(with(0, Array::zeros([3, 4, 5])), Shape, ["logits", "[N, L, H, W]"]);
    assert_refused!(with(0, Array::zeros([2, 0, 4, 5])), Shape, ["logits has 0 labels"]);
    for shape in [[1, 3, 4, 5], [2, 1, 4, 5], [2, 3, 5, 4]] {
        let says = [&format!("image has shape {shape:?}"), "[2, 3, 4, 5]", "logits"];
        assert_refused!(with(4, Array::zeros(shape)), Shape, says);
    }
    for (which, name) in NAMES.into_iter().enumerate().take(4).skip(1) {
        assert_refused!(with(which, Array::zeros([3, 4])), Shape, [name, "[3, 4]", "[3, 3]"]);
    }
}

#[test]
fn a_tensor_of_another_type_or_device_is_named() {
    for (which, name) in NAMES.into_iter().enumerate().skip(1) {
        let mut tensors = sound().map(|input| input.upload(gpu()));
        tensors[which] = tensors[which].to_gpu(gpus()[1]).unwrap();
        assert_refused!(USUAL.apply(&tensors), WrongDevice, [name]);
        tensors[which] = Tensor::full(gpu(), tensors[which].shape(), 1).unwrap();
        assert_refused!(USUAL.apply(&tensors), DType, [name]);
    }
}

#[test]
fn a_value_that_is_not_finite_is_named_with_its_place() {
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for (which, name) in NAMES.into_iter().enumerate() {
            let mut input = sound()[which].clone();
            input.values[7..].fill(value);
            let place = if input.shape.len() == 2 { "[2, 1]" } else { "[0, 0, 1, 2]" };
            let says = ["dense_crf", &format!("of {name} at {place} is not finite")];
            assert_refused!(with(which, input), InvalidData, says);
        }
    }
    let mut inputs = sound();
    inputs[5][[1, 2, 3, 4]] = f64::NAN;
    for gradient in &super::run(gpu(), USUAL, &inputs)[1..] {
        assert_refused!(gradient.to_vec::<f32>(), InvalidData, ["gradient at [1, 2, 3, 4]"]);
    }
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let endless = Crf { iterations: usize::MAX, ..USUAL };
    assert_refused!(call(endless, &sound()), TooLarge, ["iterations", "1000"]);
    let fine = Crf { thetas: [8.0, 1e-9, 2.0], ..USUAL };
    assert_refused!(call(fine, &sound()), TooLarge, ["image", "theta_beta is 1e-9"]);
    assert_refused!(with(4, scene([2, 4, 5]).map(|c| c * -1e30)), TooLarge, ["image", "255"]);
    assert_refused!(with(0, Array::zeros([2, 4097, 4, 5])), TooLarge, ["4097 labels", "4096"]);
    let huge = sound()[2].map(|weight| weight * 1e38);
    assert_refused!(with(2, huge), InvalidData, ["compatibility × bilateral_weights", "1e30"]);

    let mut inputs = sound();
    [inputs[0], inputs[4]] = [(); 2].map(|()| Array::zeros([0, 3, 1, (1 << 20) + 1]));
    assert_refused!(call(USUAL, &inputs), TooLarge, ["1 by 1048577", "tiles"]);
}
