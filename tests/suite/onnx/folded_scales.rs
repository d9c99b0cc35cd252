//! A scale that goes into a convolution's weights must keep them in range.

use inbounds::onnx::Model;
use inbounds::{GpuOptions, Precision, Tensor};

use super::builder::*;
use super::y_of;
use crate::operators::precision::{NEAR_ONE, card, rounded};

#[test]
fn one_large_scale_costs_the_other_channels_no_digits_in_f16() {
    let mut scales = [1.0; 64];
    scales[0] = 1000.0;
    let graph = (Graph::new().input("x", FLOAT, &[1, 64, 16, 16]))
        .floats("w", &[64, 64, 1, 1], &[1e-4; 64 * 64])
        .floats("b", &[64], &[1e-3; 64])
        .floats("scales", &[64, 1, 1], &scales);
    let bytes = graph.node("c = Conv x w b").node("y = Mul c scales").output("y", FLOAT).model();
    let gpu = card(GpuOptions::new());
    let model = Model::from_bytes(&gpu, &bytes).unwrap().with_precision(Precision::F16);
    let y = y_of::<f32>(&model, Tensor::full(&gpu, [1, 64, 16, 16], 1.0f32).unwrap()).unwrap();
    for (plane, scale) in y.chunks(256).zip(scales) {
        assert!(plane.iter().all(|y| (y / (7.4e-3 * scale) - 1.0).abs() < 1e-3), "{}", plane[0]);
    }
}

/// A convolution of 64 channels with equal weights, and then a `Mul`, on equal inputs.
fn scaled_convolution(precision: Precision, input: f32, weight: f32, scale: f32) -> Vec<f32> {
    let graph = (Graph::new().input("x", FLOAT, &[1, 64, 4, 4]))
        .floats("w", &[64, 64, 1, 1], &[weight; 64 * 64])
        .floats("scale", &[], &[scale]);
    let bytes = graph.node("c = Conv x w").node("y = Mul c scale").output("y", FLOAT).model();
    let gpu = card(GpuOptions::new());
    let model = Model::from_bytes(&gpu, &bytes).unwrap().with_precision(precision);
    y_of(&model, Tensor::full(&gpu, [1, 64, 4, 4], input).unwrap()).unwrap()
}

#[test]
fn a_scale_takes_no_weight_out_of_the_range_of_f16() {
    for (weight, scale) in [(100.0, 1000.0), (0.01, 1e-6), (-0.01, 1e-4), (100.0, -700.0)] {
        let (y, want) = (scaled_convolution(Precision::F16, 1.0, weight, scale), weight * scale);
        assert!(y.iter().all(|y| (y / (64.0 * want) - 1.0).abs() < 1e-3), "{want}: {}", y[0]);
    }
    // An ordinary scale leaves the layer in f16.
    let y = scaled_convolution(Precision::F16, NEAR_ONE, 0.5, 0.25);
    assert_eq!(y[0], 8.0 * rounded(&card(GpuOptions::new())));
}

#[test]
fn one_filter_past_f16_keeps_a_layer_in_f32_in_a_join_and_in_a_replay() {
    let mut scales = [1.0; 64];
    scales[5] = 1000.0;
    let gpu = card(GpuOptions::new());
    let ones = Tensor::full(&gpu, [1, 64, 4, 4], 1.0f32).unwrap();
    // The weights of one output channel lie together, or in a transposed layer 64 apart.
    for (op, spacing) in [("Conv", 64), ("ConvTranspose", 1)] {
        let weight = |at: usize| if at / spacing % 64 == 5 { 100.0 } else { 0.5 };
        let graph = (Graph::new().input("x", FLOAT, &[1, 64, 4, 4]))
            .floats("w", &[64, 64, 1, 1], &Vec::from_iter((0..64 * 64).map(weight)))
            .floats("scales", &[64, 1, 1], &scales)
            .node(format!("c = {op} x w").as_str())
            .node("m = Mul c scales")
            .node(node("y = Concat m x").int("axis", 1));
        let model = Model::from_bytes(&gpu, &graph.output("y", FLOAT).model()).unwrap();
        let model = model.with_precision(Precision::F16);
        for _ in 0..4 {
            let y = y_of::<f32>(&model, ones.clone()).unwrap();
            for (channel, want) in [(4, 32.0), (5, 6.4e6), (64, 1.0)] {
                assert!((y[16 * channel] / want - 1.0).abs() < 1e-5, "{op}: {}", y[16 * channel]);
            }
        }
    }
}

#[test]
fn a_scale_makes_no_weight_vanish_before_an_infinite_input() {
    let y = scaled_convolution(Precision::F32, f32::INFINITY, 1e-30, 1e-17);
    assert!(y.iter().all(|&y| y == f32::INFINITY), "{}", y[0]);
}
