//! mmcv's soft-NMS. Each step needs the last, so it runs on the host, as the original does.

use pyo3::prelude::*;

use crate::errors::choice;
use crate::work::detached;

#[derive(Clone, Copy)]
enum Decay {
    Naive,
    Linear,
    Gaussian,
}

fn area([x1, y1, x2, y2]: [f64; 4]) -> f64 {
    (x2 - x1).max(0.0) * (y2 - y1).max(0.0)
}

fn iou(a: [f64; 4], b: [f64; 4]) -> f64 {
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

/// The boxes that are kept, in order, and their lowered scores.
#[pyfunction]
fn soft_nms(
    py: Python<'_>,
    boxes: Vec<[f64; 4]>,
    scores: Vec<f64>,
    method: &str,
    iou_threshold: f64,
    sigma: f64,
    // In single precision, as the scores came, so that one equal to it stays.
    min_score: f32,
) -> PyResult<(Vec<usize>, Vec<f64>)> {
    let all = [("naive", Decay::Naive), ("linear", Decay::Linear), ("gaussian", Decay::Gaussian)];
    let decay = choice("method", method, &all)?;
    let factor = |iou: f64| match decay {
        Decay::Gaussian if iou > 0.0 => (-iou * iou / sigma).exp(),
        Decay::Naive if iou >= iou_threshold => 0.0,
        Decay::Linear if iou >= iou_threshold => 1.0 - iou,
        _ => 1.0,
    };
    detached(py, || {
        let mut left = Vec::from_iter(scores.into_iter().zip(boxes).enumerate());
        left.retain(|(_, (score, edges))| !score.is_nan() && edges.iter().all(|x| x.is_finite()));
        let mut kept = Vec::new();
        while !left.is_empty() {
            let score = |at: usize| left[at].1.0;
            let first_best =
                (1..left.len()).fold(0, |a, b| if score(b) > score(a) { b } else { a });
            let (index, (score, best)) = left.remove(first_best);
            kept.push((index, score));
            left.retain_mut(|(_, (score, edges))| {
                *score *= factor(iou(best, *edges));
                *score >= min_score.into()
            });
        }
        Ok(kept.into_iter().unzip())
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(soft_nms, module)?)
}
