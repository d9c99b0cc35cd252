//! Packing a constant weight, where the kernel reads another order faster.

use crate::gpu::Call;
use crate::ops::Strided;
use crate::{DType, Result, Tensor};

/// `weight` `[K, N]` as the right factor of many products. Any copy is made once, and stays with
/// its tensor.
///
/// A CPU reads a transposed weight as one stream for each column, which crowd its cache. A GPU's
/// tiles take either order at the same speed.
pub(crate) fn packed_weight(call: Call<'_>, weight: Strided) -> Result<Strided> {
    let (policy, base) = (call.gpu.policy(), weight.base());
    let &[depth, columns] = weight.shape() else { return Ok(weight) };
    let is_transposed = weight.strides() == [1, depth] && depth * columns == base.len();
    let fits = (1..=policy.scratch_bytes).contains(&(4 * base.len() as u64));
    // Rows of odd length would not lie in pairs.
    if !(policy.lanes.has_wide_words() && is_transposed && fits && columns % 2 == 0) {
        return Ok(weight);
    }
    call.expect("weight", base, DType::F32)?;
    let pack = || Ok(weight.to_tensor(call)?.storage().clone());
    let packed = base.storage().derived(&[depth, columns], pack)?;
    Ok(Strided::from(&Tensor::over(call.gpu, weight.shape(), DType::F32, (*packed).clone())))
}
