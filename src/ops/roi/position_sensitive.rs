//! R-FCN's pooling, in which each bin has channels of its own.

use super::options::{PsRoiAlign, PsRoiPool};
use super::pool;
use crate::gpu::Call;
use crate::{Result, Tensor};

/// Position-sensitive [`roi_pool`](super::roi_pool), as in torchvision: each bin gives the mean of
/// its cells, in channels of its own.
///
/// `input` is `[N, C × height × width, H, W]`, and the result `[K, C, height, width]`. Bin `(i, j)`
/// of channel `c` reads channel `(c × height + i) × width + j`. A box ends before its x2 and y2, and
/// no bin reaches the map's last row or column. Invalid rows are as for `roi_pool`.
pub fn ps_roi_pool(input: &Tensor, rois: &Tensor, options: PsRoiPool) -> Result<Tensor> {
    pool(Call::new("ps_roi_pool", input.gpu()), input, rois, options.0)
}

/// Position-sensitive [`roi_align`](super::roi_align), which is always aligned, as in torchvision.
///
/// Shapes and channels are as for [`ps_roi_pool`].
pub fn ps_roi_align(input: &Tensor, rois: &Tensor, options: PsRoiAlign) -> Result<Tensor> {
    pool(Call::new("ps_roi_align", input.gpu()), input, rois, options.0)
}
