//! R-FCN's pooling. Its bins are those of the plain operators, each in a plane of its own.

use inbounds::ops::{self, PsRoiAlign, PsRoiPool};
use inbounds::{Result, Tensor};
use proptest::prelude::*;

use super::definition::{ADAPTIVE, AVERAGE, Kind, Operator, random_rois, rows};
use crate::operators::sampler::check;
use crate::support::{Array, Random, gpus, indices, seeded};

pub fn forward(operator: Operator, t: &[Tensor]) -> Result<Tensor> {
    let (Operator { kind, size, scale, .. }, rois) = (operator, &t[1]);
    let Kind::Align { ratio, .. } = kind else {
        return ops::ps_roi_pool(&t[0], rois, PsRoiPool::new(size).spatial_scale(scale));
    };
    let options = PsRoiAlign::new(size).spatial_scale(scale);
    ops::ps_roi_align(&t[0], rois, ratio.into_iter().fold(options, PsRoiAlign::sampling_ratio))
}

/// torchvision's cells of one bin, with their weights.
fn pooled_cells(
    operator: Operator,
    corners: [f64; 2],
    axis: usize,
    bin: usize,
    size: usize,
) -> Vec<(usize, f64)> {
    let [a, e] = corners.map(|corner| (corner * operator.scale).round() as i64);
    let (length, bin, parts) = ((e - a).max(1), bin as i64, operator.size[axis] as i64);
    let edges = [bin * length / parts, ((bin + 1) * length + parts - 1) / parts];
    let [start, end] = edges.map(|edge| (a + edge).min(size as i64 - 1).max(0) as usize);
    (start..end).map(|cell| (cell, 1.0 / (end - start) as f64)).collect()
}

/// The output and the input's gradient, from the input, the ROIs and the output's gradient.
pub fn define(operator: Operator, a: &[Array]) -> [Array; 2] {
    let (input, rois, upstream) = (&a[0], &a[1], &a[2]);
    let ([images, _, height, width], [down, across]) = (input.dims(), operator.size);
    let cells =
        if matches!(operator.kind, Kind::Align { .. }) { Operator::taps } else { pooled_cells };
    let [mut output, mut gradient] = [upstream, input].map(|own| Array::zeros(&own.shape));
    for at @ [roi, channel, i, j] in indices(upstream.dims()) {
        let row @ [image, x1, y1, x2, y2] = std::array::from_fn(|value| rois[[roi, value]]);
        if image >= images as f64 || !row.iter().all(|value| value.is_finite()) {
            continue;
        }
        for (y, a) in cells(operator, [y1, y2], 0, i, height) {
            for (x, b) in cells(operator, [x1, x2], 1, j, width) {
                let cell = [image as usize, (channel * down + i) * across + j, y, x];
                output[at] += a * b * input[cell];
                gradient[cell] += a * b * upstream[at];
            }
        }
    }
    [output, gradient]
}

/// `map` has the output's channels.
pub fn data(operator: Operator, random: &mut Random, map: [usize; 4], rois: Array) -> [Array; 3] {
    let ([images, channels, height, width], [down, across]) = (map, operator.size);
    let upstream = random.array([rois.shape[0], channels, down, across]);
    [random.array([images, channels * down * across, height, width]), rois, upstream]
}

fn check_both_passes(operator: Operator, data: [Array; 3]) {
    let (want, [input, rois, upstream]) = (define(operator, &data), data);
    check(&gpus(), &[input, upstream], &want, |t| {
        forward(operator, &[t[0].clone(), rois.upload(t[0].gpu())])
    });
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn any_shape_matches_the_definition(
        kind in prop::sample::select(&[AVERAGE, ADAPTIVE, Kind::Align { ratio: Some(2), aligned: true }][..]),
        map in [1..3usize, 1..8usize, 1..14usize, 1..20usize],
        size in [1..4usize, 1..4usize],
        count in 1..40usize,
        seed: u64,
    ) {
        let (operator, mut random) = (Operator::new(kind, size, 0.3), Random::new(seed));
        let rois = random_rois(&mut random, count, map, 0.3);
        check_both_passes(operator, data(operator, &mut random, map, rois));
    }
}

#[test]
fn invalid_rows_and_empty_tensors_give_zeros() {
    let rois = rows(&[
        [0.0, 1.0, f64::NAN, 3.0, 3.0],
        [0.0, -1.0, 0.0, 9.0, 3.0],
        [5.0, 0.0, 0.0, 2.0, 2.0],
    ]);
    for operator in [AVERAGE, ADAPTIVE].map(|kind| Operator::new(kind, [2, 3], 1.0)) {
        for map in [[1, 2, 4, 5], [0, 2, 4, 4], [1, 0, 4, 4], [1, 2, 0, 4], [1, 2, 4, 0]] {
            check_both_passes(operator, data(operator, &mut Random::new(1), map, rois.clone()));
        }
        check_both_passes(operator, data(operator, &mut Random::new(1), [1, 2, 4, 4], rows(&[])));
    }
}
