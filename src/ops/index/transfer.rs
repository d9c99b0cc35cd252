//! The parts of a concatenation that a driver copies faster than a kernel.

use super::strided::{View, Write, copy};
use crate::gpu::Call;
use crate::ops::part::Part;
use crate::{Result, Tensor};

/// The most separate runs of one part that are left to the driver.
const MOST_RUNS: usize = 16;

/// Compiles what [`transfer_part`] may need at any size.
pub(in crate::ops) fn prepare_transfers(call: Call<'_>) -> Result<()> {
    let is_used = call.gpu.policy().kernels.driver_copy_words.is_some();
    if is_used { call.prepare(&Write::Copy.kernel()) } else { Ok(()) }
}

/// Copies `part` into `output` from position `at` of `axis` on, if it lies in a few long runs and
/// the policy leaves those to the driver. Tells whether it did.
pub(in crate::ops) fn transfer_part(
    call: Call<'_>,
    part: &Part,
    output: &Tensor,
    axis: usize,
    at: usize,
) -> Result<bool> {
    let (shape, extents) = (part.shape(), part.extents());
    let [runs, words] = [&shape[..axis], &shape[axis..]].map(|sizes| sizes.iter().product());
    let is_dense = extents.iter().all(|extent| extent.shift == 0)
        && extents[axis + 1..].iter().all(|extent| extent.is_all());
    if !(is_dense && runs <= MOST_RUNS && call.should_transfer(words)) {
        return Ok(false);
    }
    let source = (extents.iter().enumerate())
        .fold(View::of(part.whole()), |view, (axis, extent)| view.starting_at(axis, extent.start));
    copy(call, &shape, &source, &View::of(output).starting_at(axis, at)).map(|()| true)
}
