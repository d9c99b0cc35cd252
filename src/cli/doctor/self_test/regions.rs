//! Operators on boxes.

use crate::detection::{self, Anchors, BoxCoder, BoxFormat, Matcher, Selection};
use crate::ops::{self, AngleDirection, AngleUnit, Angles, Nms, NmsRotated};
use crate::ops::{RoiAlign, RoiAlignRotated, RoiPool};
use crate::{Gpu, Tensor};
use anyhow::Result;

use super::{expect, expect_gradient, expect_integers, list, upload};

/// A 4×4 map whose cell (y, x) holds 4y + x, and one ROI over all of it.
fn ramp(gpu: &Gpu) -> Result<(Tensor, Tensor)> {
    let map = upload(gpu, [1, 1, 4, 4], &list(16, |cell| cell as f64))?;
    Ok((map.tracked(), upload(gpu, [1, 5], &[0.0, 0.0, 0.0, 3.0, 3.0])?))
}

pub fn roi_pool(gpu: &Gpu) -> Result<()> {
    let ((map, rois), maxima) = (ramp(gpu)?, [5.0, 7.0, 13.0, 15.0]);
    let output = ops::roi_pool(&map, &rois, RoiPool::new([2, 2]))?;
    expect("the output", &output, &maxima)?;
    // With the output as its own gradient, each maximum gets its value back.
    let kept = list(16, |cell| if maxima.contains(&(cell as f64)) { cell as f64 } else { 0.0 });
    expect_gradient(&output, &maxima, &map, &kept)
}

/// The mean of a ramp is its value at the bin's centre, 0.75 or 2.25 along each axis.
pub fn roi_align(gpu: &Gpu) -> Result<()> {
    let (map, rois) = ramp(gpu)?;
    let output = ops::roi_align(&map, &rois, RoiAlign::new([2, 2]))?;
    expect("the output", &output, &[3.75, 5.25, 9.75, 11.25])?;
    // The first bin's samples lie at 0.375 and 1.125.
    let weights = [0.3125, 0.625, 0.0625, 0.0];
    let want = list(16, |cell| weights[cell / 4] * weights[cell % 4]);
    expect_gradient(&output, &[1.0, 0.0, 0.0, 0.0], &map, &want)
}

/// Pairs of boxes far apart, with rising scores. Returns their scores, and the better of each pair.
fn pairs(gpu: &Gpu) -> Result<(Tensor, Vec<i32>)> {
    let scores = upload(gpu, [BOXES], &list(BOXES, |index| index as f64))?;
    Ok((scores, (0..BOXES as i32).rev().step_by(2).collect()))
}

const BOXES: usize = 3000;

fn left_edge(index: usize) -> f64 {
    (index / 2 * 20 + index % 2) as f64
}

pub fn nms(gpu: &Gpu) -> Result<()> {
    let corners = |index| [left_edge(index), 0.0, left_edge(index) + 10.0, 10.0];
    let boxes = upload(gpu, [BOXES, 4], &list(4 * BOXES, |at| corners(at / 4)[at % 4]))?;
    let (scores, kept) = pairs(gpu)?;
    expect_integers("the kept boxes", &ops::nms(&boxes, &scores, Nms::new(0.5))?, &kept)
}

pub fn rotated(gpu: &Gpu) -> Result<()> {
    let angles = Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise);
    // A square and itself turned by 45° share a regular octagon.
    let squares = upload(gpu, [2, 5], &[5.0, 5.0, 2.0, 2.0, 10.0, 5.0, 5.0, 2.0, 2.0, 55.0])?;
    let (iou, octagon) = (ops::box_iou_rotated(&squares, &squares, angles)?, 0.5f64.sqrt());
    expect("the IoU", &iou, &[1.0, octagon, octagon, 1.0])?;

    let row = |index| [left_edge(index), 0.0, 10.0, 10.0, 30.0];
    let boxes = upload(gpu, [BOXES, 5], &list(5 * BOXES, |at| row(at / 5)[at % 5]))?;
    let (scores, kept) = pairs(gpu)?;
    let keep = ops::nms_rotated(&boxes, &scores, NmsRotated::new(0.5, angles))?;
    expect_integers("the kept boxes", &keep, &kept)?;

    // The four middle cells, turned by a quarter.
    let (map, rois) = (ramp(gpu)?.0, upload(gpu, [1, 6], &[0.0, 2.0, 2.0, 2.0, 2.0, 90.0])?);
    let output = ops::roi_align_rotated(&map, &rois, RoiAlignRotated::new([2, 2], angles))?;
    let cells = [6.0, 10.0, 5.0, 9.0];
    expect("ROI align", &output, &cells)?;
    let kept = list(16, |cell| if cells.contains(&(cell as f64)) { cell as f64 } else { 0.0 });
    expect_gradient(&output, &cells, &map, &kept)
}

pub fn detector_parts(gpu: &Gpu) -> Result<()> {
    let coder = BoxCoder::new(BoxFormat::Upright);
    let anchors = detection::anchors(gpu, [1, 2], &Anchors::new(16, &[16.0], &[1.0]))?;
    expect("the anchors", &anchors, &[0.0, 0.0, 16.0, 16.0, 16.0, 0.0, 32.0, 16.0])?;

    let truth = upload(gpu, [1, 4], &[12.0, 0.0, 32.0, 16.0])?;
    let matcher = Matcher::new(0.3, 0.7);
    let matches = detection::match_boxes(&anchors, &truth, BoxFormat::Upright, matcher)?;
    expect("the overlaps", &matches.overlaps, &[0.125, 0.8])?;

    let boxes = upload(gpu, [2, 4], &[4.0, 0.0, 12.0, 16.0, 12.0, 0.0, 44.0, 16.0])?;
    let (deltas, ln2) = (detection::encode_boxes(&boxes, &anchors, coder)?, 2f64.ln());
    expect("the deltas", &deltas, &[0.0, 0.0, -ln2, 0.0, 0.25, 0.0, ln2, 0.0])?;

    let (scores, deltas) = (upload(gpu, [1, 2], &[0.25, 0.75])?, deltas.reshape([1, 2, 4])?);
    let selection = Selection::new(0.7, 10);
    let found = detection::proposals(&anchors, &scores, &deltas, &[[16, 32]], coder, selection)?;
    expect("the proposals", &found.rois, &[0.0, 12.0, 0.0, 32.0, 16.0, 0.0, 4.0, 0.0, 12.0, 16.0])
}
