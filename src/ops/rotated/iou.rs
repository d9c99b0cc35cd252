//! The IoU of every pair of boxes from two lists.

use super::{Angles, box_columns, box_count};
use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::{DType, Result, Tensor};

/// The work of one `rotated_iou` in `shaders/rotated/iou.wgsl`.
pub(crate) const IOU_WORK: u64 = 768;
/// The side of a workgroup's tile. Its pairs must be at most 32 for each of twice as many invocations.
const TILE: usize = 64;

fn kernel(rotated: bool) -> Kernel {
    Kernel::new("rotated/pairwise").with("rotated", rotated).with("tile", TILE)
}

pub(in crate::ops) fn kernels() -> [Kernel; 2] {
    [false, true].map(kernel)
}

/// The intersection over union of each box of `a` with each box of `b`, as `[N, M]`.
///
/// `a` is `[N, 4]` and `b` is `[M, 4]`, as x1, y1, x2, y2. A box that is empty, inverted or not
/// finite overlaps nothing. It has no gradient, so a backward pass through it is an error.
pub fn box_iou(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    pairwise(Call::new("box_iou", a.gpu()), a, b, None)
}

/// The intersection over union of each rotated box of `a` with each of `b`, as `[N, M]`.
///
/// `a` is `[N, 5]` and `b` is `[M, 5]`, as cx, cy, w, h, angle. It has no gradient, so a backward
/// pass through it is an error.
///
/// - Each result lies in [0, 1]. A box has exactly 1 with itself, and either order gives the same
///   bits.
/// - A box with a side of 0 or less, or a value that is not finite, overlaps nothing.
/// - A result is within 10⁻⁵ of the true one for boxes of any size, place and angle, up to 10¹²
///   times as long as wide. Thinner boxes still give a value in range, but angles closer than 3 ×
///   10⁻¹⁹ radians count as equal.
/// - A pair whose upright bounding boxes do not meet costs one comparison.
///
/// The result holds every pair. The matcher of [`detection`](crate::detection) uses the same IoU,
/// and stores no such table.
///
/// ```
/// use inbounds::ops::{self, AngleDirection, AngleUnit, Angles};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let angles = Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise);
/// let a = Tensor::from_slice(&gpu, [1, 5], &[0.0, 0.0, 8.0, 2.0, 30.0])?;
/// let b = Tensor::from_slice(&gpu, [1, 5], &[0.0, 0.0, 2.0, 8.0, 120.0])?;
/// assert_eq!(ops::box_iou_rotated(&a, &b, angles)?.to_vec::<f32>()?, [1.0]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn box_iou_rotated(a: &Tensor, b: &Tensor, angles: Angles) -> Result<Tensor> {
    pairwise(Call::new("box_iou_rotated", a.gpu()), a, b, Some(angles))
}

fn pairwise(call: Call<'_>, a: &Tensor, b: &Tensor, angles: Option<Angles>) -> Result<Tensor> {
    let shape @ [n, m] = [box_count(call, "a", a, angles)?, box_count(call, "b", b, angles)?];
    let iou = call.output(&shape, DType::F32)?;
    let values = box_columns(angles);
    let pair_work = if angles.is_some() { IOU_WORK } else { 16 * Cost::ACCESS };
    let axes = [Axis::parallel("rows", n), Axis::parallel("columns", m)];
    call.job(kernel(angles.is_some()), axes)
        .param("angles", angles.map_or(0, Angles::code))
        .read("a", a.storage(), [n, values], |[rows, _]| [rows, values.into()])
        .read("b", b.storage(), [m, values], |[_, columns]| [columns, values.into()])
        .write("iou", iou.storage(), shape, |tile| tile)
        .run(|[rows, columns]| Cost {
            grid: [rows.len().div_ceil(TILE), columns.len().div_ceil(TILE), 1],
            work: Cost::product([rows.len() + 1, columns.len() + 1]) * pair_work,
            steps: 2 * 33,
            terms: 0,
        })?;
    Ok(iou.with_no_gradient(call.op, [a, b]))
}
