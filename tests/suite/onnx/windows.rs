//! Pools and `Resize`.

use super::builder::{FLOAT, INT64, Node, UINT8, node};
use super::{floats, run_node, vector};
use crate::operators::resize::define;
use crate::support::{Array, Random, assert_refused, indices};

const KERNEL: [usize; 3] = [2, 3, 110];
const STRIDES: [usize; 3] = [1, 2, 7];
const DILATIONS: [usize; 3] = [2, 1, 2];
const BEFORE: [usize; 3] = [1, 0, 30];

fn pool(text: &str) -> Node {
    let list = |sizes: &[usize]| sizes.iter().map(|&size| size as i64).collect::<Vec<_>>();
    (node(text).ints("kernel_shape", &list(&KERNEL)).ints("strides", &list(&STRIDES)))
        .ints("dilations", &list(&DILATIONS))
        .ints("pads", &list(&[BEFORE, [0; 3]].concat()))
        .int("ceil_mode", 1)
}

#[test]
fn dilated_pools_of_three_sides_match_the_definition() {
    let (sides, pooled) = ([3, 4, 230], [1, 2, 2, 2, 7]);
    let input = Random::new(1).array([1, 2, 3, 4, 230]).map(|value| (value * 30.0).round());
    let [mut maxima, mut winners, mut means] = [(); 3].map(|()| Array::zeros(pooled));
    for at @ [_, plane, output @ ..] in indices(pooled) {
        let cell = |tap: [usize; 3], a: usize| {
            let padded = output[a] * STRIDES[a] + tap[a] * DILATIONS[a];
            padded.checked_sub(BEFORE[a]).filter(|&cell| cell < sides[a])
        };
        let cells =
            indices(KERNEL).filter_map(|t| Some([0, plane, cell(t, 0)?, cell(t, 1)?, cell(t, 2)?]));
        let cells: Vec<_> = cells.collect();
        maxima[at] = cells.iter().map(|&cell| input[cell]).fold(f64::MIN, f64::max);
        let [.., z, y, x] = *cells.iter().find(|&&cell| input[cell] == maxima[at]).unwrap();
        winners[at] = (((plane * 3 + z) * 4 + y) * 230 + x) as f64;
        means[at] = cells.iter().map(|&cell| input[cell]).sum::<f64>() / cells.len() as f64;
    }
    let inputs = [floats(&input)];
    assert_eq!(run_node(pool("y = MaxPool a"), &inputs, FLOAT).unwrap(), maxima);
    assert_eq!(run_node(pool("maxima y = MaxPool a"), &inputs, INT64).unwrap(), winners);
    means.assert_close(&run_node(pool("y = AveragePool a"), &inputs, FLOAT).unwrap(), "means");
}

/// The first is as onnxruntime and PyTorch have it, and the second as ONNX's node tests do.
#[test]
fn an_overhang_counts_as_padding_only_in_a_dilated_pool() {
    let inputs = [floats(&Array::new([1, 1, 4], vec![6.0; 4]))];
    for (kernel, dilation, last) in [(3, 1, 6.0), (2, 2, 3.0)] {
        let node = node("y = AveragePool a").ints("kernel_shape", &[kernel]).ints("strides", &[2]);
        let node =
            node.ints("dilations", &[dilation]).int("ceil_mode", 1).int("count_include_pad", 1);
        assert_eq!(run_node(node, &inputs, FLOAT).unwrap().values, [6.0, last]);
    }
}

#[test]
fn a_window_with_no_cells_is_refused() {
    let inputs = [floats(&Array::zeros([1, 1, 2]))];
    let pool = |kernel, pads: [i64; 2]| {
        run_node(
            node("y = MaxPool a").ints("kernel_shape", &[kernel]).ints("pads", &pads),
            &inputs,
            FLOAT,
        )
    };
    assert_refused!(pool(2, [2, 0]), InvalidArgument, ["only padding"]);
    assert_refused!(pool(3, [0, 0]), Shape, ["[1, 1, 2]", "kernel [3]"]);
}

#[test]
fn a_window_of_counted_padding_has_a_mean_of_zero() {
    let node = node("y = AveragePool a").ints("kernel_shape", &[2]).ints("pads", &[2, 0]);
    let inputs = [floats(&Array::new([1, 1, 2], vec![4.0, 8.0]))];
    let means = run_node(node.int("count_include_pad", 1), &inputs, FLOAT);
    assert_eq!(means.unwrap().values, [0.0, 2.0, 6.0]);
}

#[test]
fn a_linear_resize_matches_the_definition() {
    let input = Random::new(2).array([2, 30, 20]);
    let [expected, _] = define(&input, &Array::zeros([2, 17, 45]), Default::default());
    let inputs = [floats(&input), vector(&[2i64, 17, 45])];
    let got = run_node(node("y = Resize a _ _ b").text("mode", "linear"), &inputs, FLOAT);
    expected.assert_close(&got.unwrap(), "resized");
}

/// onnxruntime gave these. In exact arithmetic the first would have 6 cells, and the second 7.
#[test]
fn sizes_and_nearest_cells_round_as_onnxruntime_s() {
    let ramp = |len| floats(&Array::new([len], (0..len).map(|cell| cell as f64).collect()));
    let shrunk = run_node(node("y = Resize a _ b"), &[ramp(10), vector(&[0.7f32])], FLOAT);
    assert_eq!(shrunk.unwrap().shape, [7]);
    let node = node("y = Resize a _ _ b").text("nearest_mode", "floor");
    let node = node.text("coordinate_transformation_mode", "asymmetric");
    assert_eq!(run_node(node, &[ramp(14), vector(&[16i64])], FLOAT).unwrap().values[8], 6.0);
}

#[test]
fn interpolated_bytes_are_rounded_and_do_not_wrap() {
    let inputs = [vector(&[0u8, 0, 255, 255]), vector(&[2.0f32])];
    let got = run_node(node("y = Resize a _ b").text("mode", "cubic"), &inputs, UINT8);
    assert_eq!(got.unwrap().values, [0.0, 0.0, 0.0, 58.0, 197.0, 255.0, 255.0, 255.0]);
}

#[test]
fn resize_refuses_scales_that_make_no_sense() {
    let resize = |scales: &[f32]| {
        run_node(node("y = Resize a _ b"), &[vector(&[1.0f32; 4]), vector(scales)], FLOAT)
    };
    for scale in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert_refused!(resize(&[scale]), InvalidArgument, ["scales", &format!("{scale:?}")]);
    }
    assert_refused!(resize(&[1e30]), TooLarge, ["elements"]);
    assert_refused!(resize(&[]), Shape, ["either scales or sizes"]);
    assert_refused!(resize(&[1.0; 2]), Shape, ["1 axes"]);
}
