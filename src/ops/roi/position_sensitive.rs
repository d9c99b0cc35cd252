//! R-FCN's pooling, in which each bin has channels of its own.

use super::options::{PsRoiAlign, PsRoiPool};
use super::pool;
use crate::gpu::Call;
use crate::{Result, Tensor};

/// Position-sensitive [`roi_pool`](super::roi_pool), as in R-FCN: each bin gives the mean of its
/// cells, in channels of its own.
///
/// `input` is `[N, C × height × width, H, W]`, and the result `[K, C, height, width]`. Bin `(i, j)`
/// of channel `c` reads channel `(c × height + i) × width + j`. Invalid rows and limits are as for
/// `roi_pool`.
///
/// As in torchvision, the bins differ from `roi_pool`'s in two ways:
///
/// - A box ends before its x2 and y2, so L is max(e − a, 1).
/// - Both ends of a bin are clipped to size − 1, so no bin reaches the map's last row or column.
///   The gradient is that of this function, where torchvision's clips to the size.
pub fn ps_roi_pool(input: &Tensor, rois: &Tensor, options: PsRoiPool) -> Result<Tensor> {
    pool(Call::new("ps_roi_pool", input.gpu()), input, rois, options.0)
}

/// Position-sensitive [`roi_align`](super::roi_align), which is always aligned, as in torchvision.
///
/// Shapes and channels are as for [`ps_roi_pool`].
///
#[doc = example!(
    "let scores = Tensor::zeros(&gpu, [1, 21 * 3 * 3, 6, 8])?;",
    "let rois = Tensor::from_slice(&gpu, [1, 5], &[0.0f32, 10.0, 10.0, 90.0, 70.0])?;",
    "let votes = ops::ps_roi_align(&scores, &rois, ops::PsRoiAlign::new(3).spatial_scale(0.0625))?;",
    "assert_eq!(votes.shape(), [1, 21, 3, 3]);",
)]
pub fn ps_roi_align(input: &Tensor, rois: &Tensor, options: PsRoiAlign) -> Result<Tensor> {
    pool(Call::new("ps_roi_align", input.gpu()), input, rois, options.0)
}
