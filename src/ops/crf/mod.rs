//! The fully connected CRF, by mean field on permutohedral lattices.

mod bands;
mod embedding;
mod field;
mod filter;
mod kernel;
mod lattice;
mod matrices;
mod mean_field;
mod options;
mod problem;
mod quads;
mod refine;
mod rough;
mod splat;
mod steps;
mod value_check;

pub use kernel::{CrfKernel, CrfNormalization};
pub use mean_field::MeanField;
pub use options::DenseCrf;
use problem::{Slab, filters_by_slab};
pub use refine::{RefineMask, RefinedMask, refine_mask};
pub use rough::RoughMask;
use steps::Compatibility;
use value_check::{Allowed, FINITE, ValueCheck};

use crate::gpu::Call;
use crate::{Result, Tensor};

/// The most that a weighted mean may add to a logit. No finite logit overflows by it.
const MAX_WEIGHT: f32 = 1e30;

pub(super) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = vec![value_check::kernel()];
    kernels.extend(embedding::kernels());
    kernels.extend(lattice::kernels());
    kernels.extend(filter::kernels().into_iter().flat_map(quads::variants));
    kernels.extend(field::softmax_kernels().into_iter().flat_map(quads::variants));
    kernels.extend(quads::variants(matrices::mix_kernel()));
    kernels.extend(field::kernels());
    kernels.extend(matrices::kernels());
    kernels.extend([bands::kernel(), splat::lengths_kernel(), refine::kernel(), rough::kernel()]);
    kernels
}

/// Two of something, numbered 0 and 1.
fn both<T>(make: impl Fn(usize) -> Result<T>) -> Result<[T; 2]> {
    Ok([make(0)?, make(1)?])
}

/// The mean field of a fully connected CRF, as in CRF-RNN. It gives logits like `logits`, in which
/// pixels that are near each other and alike in colour agree.
///
/// `logits` is `[N, L, H, W]`, and `image` is `[N, 3, H, W]` with colours from 0 to 255. The
/// matrices are `[L, L]`, by output label and then input label; CRF-RNN starts them at `3 I`, `5 I`
/// and `-I`. From `Z = logits`, each iteration computes
///
/// ```text
/// Q = softmax(Z)
/// Z = logits - compatibility (spatial_weights Fs(Q) + bilateral_weights Fb(Q))
/// ```
///
/// where `Fs` is a Gaussian mean over position, and `Fb` one over position and colour. Gradients go
/// to all inputs but `image`. For a cleaner mask with no training, see [`refine_mask`], and for
/// other kernels [`MeanField`].
///
/// This waits for the device, to learn the size of the lattices. A value that is not finite is an
/// [`Error::InvalidData`](crate::Error::InvalidData).
pub fn dense_crf(
    logits: &Tensor,
    image: &Tensor,
    spatial_weights: &Tensor,
    bilateral_weights: &Tensor,
    compatibility: &Tensor,
    options: DenseCrf,
) -> Result<Tensor> {
    let call = Call::new("dense_crf", logits.gpu());
    let shape @ [_, labels, ..] = call.dims("logits", logits, ["N", "L", "H", "W"])?;
    options.check_with_image(call, image, "logits", shape)?;
    let named = [
        ("logits", logits),
        ("spatial_weights", spatial_weights),
        ("bilateral_weights", bilateral_weights),
        ("compatibility", compatibility),
    ];
    for (name, matrix) in &named[1..] {
        call.expect_shape(name, matrix, &[labels, labels], "the labels of logits")?;
    }

    let checks = ValueCheck::new(call)?;
    named.iter().try_for_each(|(name, tensor)| checks.check(name, tensor, FINITE))?;
    let compatibilities = both(|filter| {
        let (name, weights) = named[1 + filter];
        let matrix = matrices::tracked_product(call, compatibility, weights)?;
        let allowed = Allowed::within(MAX_WEIGHT, "within ±1e30");
        checks.check(&format!("compatibility × {name}"), &matrix, allowed)?;
        Ok(Compatibility::Matrix(matrix))
    })?;
    let potentials = options.potentials(call, image, checks)?;
    let slabs = filters_by_slab(call, shape, &potentials);
    steps::infer(call, logits, options.iterations, &compatibilities, slabs)
}
