//! A second order of the candidates, in which neighbours in the image are neighbours in memory.
//!
//! A workgroup's candidates then cover a small area, and it passes over most kept boxes with one
//! test each. This affects the time, never the result.

use super::layout::Layout;
use crate::Result;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, Storage};
use crate::ops::sort::stable_sort;

pub(super) fn kernels(layout: Layout) -> [Kernel; 2] {
    [Kernel::new("nms/locate"), Kernel::new("nms/regroup")].map(|kernel| layout.of(kernel))
}

/// A copy of `boxes`, along a Morton curve.
pub(super) fn regroup(call: Call<'_>, layout: Layout, boxes: &Storage) -> Result<Storage> {
    let ([locate, regroup], len) = (kernels(layout), boxes.words() / layout.words());
    let keys = call.scratch(len)?;
    call.job(locate, [Axis::parallel("places", len)])
        .read("candidates", boxes, [len], |tile| tile)
        .write("keys", &keys, [len], |tile| tile)
        .run(|[places]| Cost::flat(places.len() as u64, 64, 5, 0))?;
    let order = stable_sort(call, &keys)?.order;

    let regrouped = call.scratch(boxes.words())?;
    let spots = |[spots, _]: [Span; 2]| [spots];
    call.job(regroup, [Axis::parallel("spots", len), Axis::parallel("places", len)])
        .read("order", &order, [len], spots)
        .read("candidates", boxes, [len], |[_, places]| [places])
        .update("regrouped", &regrouped, [len], spots)
        .run(|[spots, _]| Cost::flat(spots.len() as u64, 64, 16, 0))?;
    Ok(regrouped)
}
