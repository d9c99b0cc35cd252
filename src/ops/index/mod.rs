//! Operators that move elements, of either type, and compute nothing.

#[cfg(feature = "onnx")]
mod elements;
mod gather;
mod layout;
mod lines;
mod locate;
mod nonzero;
mod pick;
#[cfg(feature = "onnx")]
mod reframe;
mod scatter;
mod strided;
mod top_k;

pub(super) use gather::around;
pub use gather::gather;
pub use layout::{broadcast_to, concat, crop, permute, slice};
pub(super) use lines::{EACH, Lines};
pub(crate) use nonzero::nonzero;
pub(crate) use pick::pick;
pub use top_k::top_k;
#[cfg(feature = "onnx")]
pub(crate) use {
    elements::{gather_elements, gather_nd, scatter_elements, scatter_nd},
    gather::gather_signed,
    locate::unravel,
    reframe::{Border, Stride, pad, strided_slice, tile},
    scatter::Combine,
    top_k::{Order, first_k},
};

use crate::gpu::Call;
use crate::{Result, Tensor};

/// The length of `axis` of `input`, which must have one of that number.
fn expect_axis(call: Call<'_>, input: &Tensor, axis: usize) -> Result<usize> {
    let shape = input.shape();
    shape.get(axis).copied().ok_or_else(|| {
        call.bad_argument(format!(
            "there is no axis {axis} in shape {shape:?}; it must be below {}",
            shape.len()
        ))
    })
}

pub(super) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = vec![strided::strided_kernel(), gather::gather_kernel()];
    kernels.extend([locate::locate_kernel(), locate::coordinate_kernel()]);
    kernels.extend(scatter::kernels());
    kernels.extend(top_k::kernels());
    kernels.extend(nonzero::kernels());
    #[cfg(feature = "onnx")]
    kernels.extend(scatter::claim_kernels());
    kernels
}
