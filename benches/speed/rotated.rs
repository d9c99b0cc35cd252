//! The operators on rotated boxes, at RRPN's sizes, and their upright forms.

use anyhow::Result;
use inbounds::ops::{self, AngleDirection, AngleUnit, Angles, Nms, NmsRotated, RoiAlignRotated};
use inbounds::{Gpu, Tensor};

use crate::layers::random;
use crate::table::{Row, Table, gigabytes};
use crate::timing::{Workload, interleaved_within, on_device};

const ANGLES: Angles = Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise);
const IMAGE_SIDE: f32 = 800.0;
const SECONDS_EACH: f64 = 0.5;

/// Boxes of 32 to 362 pixels on average, and up to eight times as long as wide.
fn scattered(count: usize) -> Vec<[f32; 5]> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    let one = |_| {
        let [x, y, size, aspect, turn] = [(); 5].map(|()| rng.f32());
        let (size, stretch) = (32.0 * (3.5 * size).exp2(), (1.0 + 7.0 * aspect).sqrt());
        [x * IMAGE_SIDE, y * IMAGE_SIDE, size * stretch, size / stretch, 180.0 * turn]
    };
    (0..count).map(one).collect()
}

/// Rotated boxes, and the same with no angle.
fn boxes(gpu: &Gpu, count: usize) -> Result<[Tensor; 2]> {
    let rotated = scattered(count);
    let corners =
        |&[x, y, w, h, _]: &[f32; 5]| [x - w / 2.0, y - h / 2.0, x + w / 2.0, y + h / 2.0];
    let upright: Vec<_> = rotated.iter().flat_map(corners).collect();
    let rotated = Tensor::from_slice(gpu, [count, 5], rotated.as_flattened())?;
    Ok([rotated, Tensor::from_slice(gpu, [count, 4], &upright)?])
}

/// A row for each named workload, with the `rate` of its time.
fn rows(named: [(&str, Workload<'_>); 2], rate: impl Fn(f64) -> String) -> Result<Vec<Row>> {
    let (names, mut workloads): (Vec<_>, Vec<_>) = named.into_iter().unzip();
    workloads.iter_mut().try_for_each(|workload| workload(1))?;
    let times = names.into_iter().zip(interleaved_within(&mut workloads, SECONDS_EACH)?);
    Ok(times.map(|(work, seconds)| Row::new(work, seconds).rate(rate(seconds))).collect())
}

fn iou(gpu: &Gpu) -> Result<Vec<Row>> {
    let ([anchors, upright_anchors], [truth, upright_truth]) =
        (boxes(gpu, 20_000)?, boxes(gpu, 100)?);
    let rotated = on_device(gpu, || ops::box_iou_rotated(&anchors, &truth, ANGLES));
    let upright = on_device(gpu, || ops::box_iou(&upright_anchors, &upright_truth));
    let rate = |seconds| format!("{:.0} M pairs/s", 2.0 / seconds);
    rows([("box_iou 20000×100", upright), ("box_iou_rotated 20000×100", rotated)], rate)
}

fn nms(gpu: &Gpu) -> Result<Vec<Row>> {
    let ([rotated, upright], scores) = (boxes(gpu, 12_000)?, random(gpu, &[12_000], 1)?);
    let rotated =
        on_device(gpu, || ops::nms_rotated(&rotated, &scores, NmsRotated::new(0.7, ANGLES)));
    let upright = on_device(gpu, || ops::nms(&upright, &scores, Nms::new(0.7)));
    let rate = |seconds| format!("{:.0} k boxes/s", 12.0 / seconds);
    rows([("nms 12000", upright), ("nms_rotated 12000", rotated)], rate)
}

fn roi_align(gpu: &Gpu) -> Result<Vec<Row>> {
    let rois = scattered(256).into_iter().flat_map(|[x, y, w, h, angle]| [0.0, x, y, w, h, angle]);
    let rois = Tensor::from_slice(gpu, [256, 6], &rois.collect::<Vec<_>>())?;
    let (input, upstream) =
        (random(gpu, &[1, 256, 50, 50], 1)?, random(gpu, &[256, 256, 7, 7], 2)?);
    let options = RoiAlignRotated::new(7, ANGLES).spatial_scale(1.0 / 16.0).sampling_ratio(2);
    let forward = on_device(gpu, || ops::roi_align_rotated(&input, &rois, options));
    let backward = on_device(gpu, || {
        ops::roi_align_rotated_backward(&upstream, input.shape(), &rois, options)
    });
    let rate = |seconds| gigabytes(4 * (input.len() + upstream.len()) as u64, seconds);
    rows(
        [("roi_align_rotated 2 forward", forward), ("roi_align_rotated 2 backward", backward)],
        rate,
    )
}

pub fn run(gpu: &Gpu, table: &mut Table) -> Result<()> {
    let names = ["box_iou_rotated", "nms_rotated", "roi_align_rotated"];
    for (name, measure) in names.into_iter().zip([iou, nms, roi_align]) {
        if crate::selected(name) {
            measure(gpu)?.into_iter().for_each(|row| table.print(row));
        }
    }
    Ok(())
}
