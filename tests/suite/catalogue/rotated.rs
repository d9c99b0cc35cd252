//! The calls on rotated boxes.

use inbounds::Tensor;
use inbounds::ops::{self, NmsRotated};

use super::{Sample, Size};
use crate::operators::rotated::nms::Scene;
use crate::operators::rotated::roi::{ADAPTIVE, random_rois};
use crate::operators::rotated::{DEGREES, iou, random_shapes, table};
use crate::support::{Array, Random};

pub fn box_iou(random: &mut Random, Size { images, side }: Size) -> Sample {
    let inputs = [images * side, side].map(|count| iou::random_upright(random, count));
    Sample::new(inputs, 0, |t| ops::box_iou(&t[0], &t[1]), |a| [iou::define_upright(&a[0], &a[1])])
}

pub fn box_iou_rotated(random: &mut Random, Size { images, side }: Size) -> Sample {
    let inputs = [images * side, side].map(|count| table(&random_shapes(random, count, 30.0)));
    let forward = |t: &[Tensor]| ops::box_iou_rotated(&t[0], &t[1], DEGREES);
    Sample::new(inputs, 0, forward, |a| [iou::define_rotated(&a[0], &a[1], DEGREES)])
}

pub fn nms(random: &mut Random, Size { images, side }: Size) -> Sample {
    let scene = Scene::random(random, images * side * 3, 6.0 * side as f64, 0.3);
    let forward = |t: &[Tensor]| ops::nms_rotated(&t[0], &t[1], NmsRotated::new(0.3, DEGREES));
    Sample::new(scene.inputs(), 0, forward, move |_| {
        let kept = scene.expected();
        [Array::new([kept.len()], kept.into_iter().map(|index| index as f64).collect())]
    })
}

/// The input, ROIs and upstream gradient.
fn roi_data(random: &mut Random, Size { images, side }: Size) -> [Array; 3] {
    let map = [images, 3, side, side + random.pick(0..4)];
    let (input, rois) = (random.array(map), random_rois(random, images * side / 2, map, 1.0));
    let upstream = ADAPTIVE.upstream(&input, &rois);
    [input, rois, upstream]
}

pub fn roi_align(random: &mut Random, size: Size) -> Sample {
    let forward = |t: &[Tensor]| ops::roi_align_rotated(&t[0], &t[1], ADAPTIVE.options());
    Sample::new(roi_data(random, size), 1, forward, |a| ADAPTIVE.define(&a[0], &a[1], &a[2]))
}

pub fn roi_align_backward(random: &mut Random, size: Size) -> Sample {
    let [input, rois, upstream] = roi_data(random, size);
    let (shape, options) = (input.shape.clone(), ADAPTIVE.options());
    let forward =
        move |t: &[Tensor]| ops::roi_align_rotated_backward(&t[1], &shape, &t[0], options);
    let define = move |a: &[Array]| [ADAPTIVE.define(&input, &a[0], &a[1])[1].clone()];
    Sample::new([rois, upstream], 0, forward, define)
}
