//! Invalid rows, and arguments that are refused.

use inbounds::ops::{self, RoiAlign, RoiPool};
use inbounds::{GpuOptions, Tensor};

use super::definition::{ADAPTIVE, KINDS, MAX, Operator, rows};
use crate::support::{Array, Random, assert_refused, gpu, gpus, open, tiny_limits};

/// Two valid rows for a batch of two, around nine invalid ones.
fn mixed_rows() -> Array {
    let mut all = vec![[-0.0, 1.0, 1.0, 5.0, 4.0]];
    all.extend([2.0, -1.0, 0.5, 1e-45, 3e9, f64::NAN].map(|image| [image, 0.0, 0.0, 4.0, 4.0]));
    all.extend([f64::NAN, f64::INFINITY, -f64::INFINITY].map(|x2| [1.0, 0.0, 0.0, x2, 4.0]));
    all.push([1.0, 0.5, 2.0, 6.0, 5.0]);
    rows(&all)
}

#[test]
fn invalid_rows_give_zeros_and_no_gradient() {
    let input = Random::new(1).array([2, 3, 6, 7]);
    for kind in KINDS {
        Operator::new(kind, [2, 3], 1.0).check(&gpus(), &input, &mixed_rows());
    }
}

#[test]
fn each_invalid_row_is_counted_once_per_forward_call() {
    let gpu = open(GpuOptions::new().limits(tiny_limits()));
    let input = Random::new(2).array([2, 2, 12, 13]).upload(&gpu).tracked();
    let output = Operator::new(MAX, [1, 200], 1.0).forward(&input, &mixed_rows().upload(&gpu));
    let output = output.unwrap();
    output.backward_with(&output.detached()).unwrap();
    gpu.synchronize().unwrap();
    assert_eq!(gpu.invalid_roi_count(), 9);
}

#[test]
fn a_strict_call_fails_only_what_depends_on_it() {
    for (gpu, kind, channels) in [(gpu(), ADAPTIVE, 2), (gpus()[1], MAX, 2), (gpu(), MAX, 0)] {
        let strict = Operator { strict: true, ..Operator::new(kind, [2, 2], 1.0) };
        let input = Random::new(3).array([2, channels, 6, 7]);
        let (tracked, rois) = (input.upload(gpu).tracked(), mixed_rows().upload(gpu));
        let faulty = strict.forward(&tracked, &rois).unwrap();
        strict.check(&[gpu], &input, &rows(&[[1.0, 0.0, 0.0, 4.0, 4.0]]));

        let upstream = Tensor::zeros(gpu, faulty.shape()).unwrap();
        let raw = strict.backward(&upstream, &tracked, &rois).unwrap();
        let gradients = faulty.backward_with(&upstream).unwrap();
        let later = (channels > 0).then(|| ops::relu(&faulty).unwrap());
        for result in [&faulty, &raw, gradients.get(&tracked).unwrap()].into_iter().chain(&later) {
            assert_refused!(result.to_vec::<f32>(), InvalidData, ["roi_", "row 1 ", "below 2"]);
        }
    }
}

#[test]
fn bad_tensors_are_refused() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let (input, rois) = (zeros(&[1, 2, 4, 4]), zeros(&[3, 5]));
    let (pool, align) = (RoiPool::new(2), RoiAlign::new(2));
    assert_refused!(ops::roi_pool(&rois, &rois, pool), Shape, ["roi_pool", "[N, C, H, W]"]);
    assert_refused!(ops::roi_pool(&input, &zeros(&[3, 4]), pool), Shape, ["[3, 4]", "[K, 5]"]);
    let integers = Tensor::full(gpu(), [3, 5], 0).unwrap();
    assert_refused!(ops::roi_align(&input, &integers, align), DType, ["roi_align", "rois", "i32"]);
    let elsewhere = rois.to_gpu(gpus()[1]).unwrap();
    assert_refused!(ops::roi_align(&input, &elsewhere, align), WrongDevice, ["rois", "to_gpu"]);
    let mismatched = ops::roi_pool_backward(&input, &input, &rois, pool);
    assert_refused!(mismatched, Shape, ["roi_pool_backward", "grad_output", "[3, 2, 2, 2]"]);
    for shape in [[usize::MAX; 4], [1, 2, 1, (1 << 24) + 1]] {
        let result = ops::roi_align_backward(&zeros(&[3, 2, 2, 2]), shape, &rois, align);
        assert_refused!(result, TooLarge, ["roi_align_backward", "limit"]);
    }
}

#[test]
fn bad_options_are_refused() {
    let input = Tensor::zeros(gpu(), [1, 2, 4, 4]).unwrap();
    let rois = Tensor::zeros(gpu(), [3, 5]).unwrap();
    let pool = |options| ops::roi_pool(&input, &rois, options);
    let align = |options| ops::roi_align(&input, &rois, options);
    assert_refused!(pool(RoiPool::new([7, 0])), InvalidArgument, ["output_size", "[7, 0]"]);
    assert_refused!(pool(RoiPool::new(usize::MAX)), TooLarge, ["output_size", "65536"]);
    assert_refused!(pool(RoiPool::new(65_536)), TooLarge, ["elements"]);
    assert_refused!(pool(RoiPool::new(2).pad_ratio(f32::NAN)), InvalidArgument, ["pad_ratio"]);
    let options = RoiAlign::new(2);
    for scale in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_refused!(align(options.spatial_scale(scale)), InvalidArgument, ["spatial_scale"]);
    }
    assert_refused!(align(options.sampling_ratio(0)), InvalidArgument, ["leave it unset"]);
    assert_refused!(align(options.sampling_ratio(usize::MAX)), TooLarge, ["sampling_ratio"]);
}
