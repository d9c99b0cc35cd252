//! Operators that move elements, of either type.
//!
//! On a software driver, a slice or a join whose parts are a few long runs is copied by the driver,
//! with no kernel. The channels of a small batch are such runs. A profile and the checker cannot
//! see that copy, so under them a kernel does it, several times more slowly. On a GPU a kernel
//! always does.

mod gather;
mod layout;
mod lines;
mod locate;
pub(crate) mod nonzero;
pub(crate) mod pad;
pub(crate) mod pick;
mod scatter;
mod selection;
pub(crate) mod shuffle;
mod slices;
mod strided;
mod targets;
pub(crate) mod top_k;
mod transfer;
mod triangle;
mod view;

pub use gather::{gather, gather_along, gather_nd};
pub use layout::{broadcast_to, concat, permute, stack, tile};
pub(super) use lines::{EACH, Lines};
pub(crate) use locate::{StridedAxis, unravel};
pub use nonzero::nonzero;
pub use pad::{PadMode, pad};
pub(crate) use pick::{AxisPicks, pick};
pub use scatter::{ScatterMode, scatter, scatter_nd};
pub(crate) use selection::{Indices, Selection};
pub use shuffle::{pixel_shuffle, pixel_unshuffle};
pub(super) use slices::reverse;
pub(crate) use slices::{AxisSlice, strided_slice};
pub use slices::{crop, flip, slice, slice_step, split};
pub use top_k::{SortOrder, sort, top_k};
pub(super) use transfer::{prepare_transfers, transfer_part};
pub use triangle::{tril, triu};
pub(crate) use view::Strided;
pub(super) use view::inverse_order;

use crate::gpu::Call;
use crate::{Result, Tensor};

/// The length of `axis` of `input`, which must have one of that number.
pub(super) fn expect_axis(call: Call<'_>, input: &Tensor, axis: usize) -> Result<usize> {
    let shape = input.shape();
    shape.get(axis).copied().ok_or_else(|| {
        call.bad_argument(format!(
            "there is no axis {axis} in shape {shape:?}; it must be below {}",
            shape.len()
        ))
    })
}

/// For each axis of `input`, whether it is among `axes`, where none may come twice.
pub(super) fn axis_mask(call: Call<'_>, input: &Tensor, axes: &[usize]) -> Result<Vec<bool>> {
    let mut mask = vec![false; input.shape().len()];
    for &axis in axes {
        expect_axis(call, input, axis)?;
        if std::mem::replace(&mut mask[axis], true) {
            return Err(call.bad_argument(format!("axis {axis} comes twice in {axes:?}")));
        }
    }
    Ok(mask)
}

pub(super) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = vec![gather::gather_kernel(), strided::transpose_kernel()];
    kernels.extend([strided::Write::Copy, strided::Write::Add].map(strided::Write::kernel));
    kernels.extend([locate::locate_kernel(), locate::coordinate_kernel()]);
    kernels.extend(targets::kernels());
    kernels.extend(top_k::kernels());
    kernels.extend(nonzero::kernels());
    kernels
}
