//! Max pooling that also tells where its maxima are.

use super::options::{Method, RoiPool};
use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::{DType, Result, Tensor};

pub(super) fn kernel() -> Kernel {
    Kernel::new("roi/indices").with("method", Method::Max.name())
}

/// [`roi_pool`](super::roi_pool), and an `i32` tensor of where each maximum lies in its plane, as
/// `row * W + column`.
///
/// As in torchvision's `argmax`, the index of an empty bin is −1. So are those of an invalid row.
/// The mode must be [`PoolMode::Max`](super::PoolMode::Max).
///
/// ```
/// use inbounds::ops::{self, RoiPool};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let map = Tensor::from_slice(&gpu, [1, 1, 2, 3], &[1.0, 5.0, 2.0, 4.0, 3.0, 6.0])?;
/// let rois = Tensor::from_slice(&gpu, [1, 5], &[0.0, 0.0, 0.0, 2.0, 2.0])?;
/// let (_, indices) = ops::roi_pool_with_indices(&map, &rois, RoiPool::new([3, 1]))?;
/// assert_eq!(indices.to_vec::<i32>()?, [1, 5, -1]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn roi_pool_with_indices(
    input: &Tensor,
    rois: &Tensor,
    options: RoiPool,
) -> Result<(Tensor, Tensor)> {
    let call = Call::new("roi_pool_with_indices", input.gpu());
    let (output, Some(argmax)) = super::pool_keeping(call, input, rois, options.0, true)? else {
        return Err(call.bad_argument("an average has no indices; use PoolMode::Max"));
    };
    let (indices, len) = (call.output(output.shape(), DType::I32)?, output.len());
    call.job(kernel(), [Axis::parallel("elements", len)])
        .param("width", input.shape()[3])
        .read("argmax", argmax.storage(), [len], |tile| tile)
        .write("indices", indices.storage(), [len], |tile| tile)
        .run(|[elements]| Cost::flat(elements.len() as u64, 256, 2, 0))?;
    indices.storage().inherit(output.storage());
    Ok((output, indices))
}
