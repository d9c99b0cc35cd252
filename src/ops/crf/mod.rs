//! The fully connected CRF, by mean field on permutohedral lattices.
//!
//! - **There is no hash table** to overflow or spin. The corners of all pixels' simplices are
//!   sorted by key, which numbers the vertices by place and then by colour. Neighbours are found by
//!   bisection. A key takes as many words as the image's size, its range of colours and the thetas
//!   need. The lattices are built once, and serve every iteration and the backward pass.
//! - **Positions are 64-bit integers**, with 32 bits of fraction. So a small theta loses no
//!   accuracy, and every device builds the same lattice.
//! - **The splat gathers**, as a tree of runs of 64, so a flat image is as quick and as accurate as
//!   any other. Within blocks of 4,096, vertices are taken by their number of entries, so that
//!   lanes end together.
//! - **The matrices commute with the filters.** Going forward they multiply the vertices or the
//!   pixels, whichever are fewer, and each slice adds straight to the logits.
//! - **Each pixel's or vertex's labels lie together.** On a GPU, neighbouring invocations take four
//!   labels each, and so touch neighbouring addresses. On a software driver an invocation takes 24,
//!   and loads their indices once.
//! - **The backward pass** runs the blur's axes in reverse order. It keeps only each iteration's Q,
//!   and recomputes nothing.
//! - **An array that outgrows a binding** is read in `bands`, and learning their ranges takes more
//!   waits. A range that still outgrows a binding is read in shards, with one launch for each.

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

/// The mean field of a fully connected CRF, as in CRF-RNN. It gives new logits, in which pixels
/// agree that are near each other and alike in colour.
///
/// For a cleaner mask with no training, see [`refine_mask`]. [`nn::Crf`](crate::nn::Crf) is this
/// operator as a layer, and [`MeanField`] takes other kernels.
///
/// `logits` is `[N, L, H, W]`. `image` is `[N, 3, H, W]`, with colours from 0 to 255, not
/// normalised. For another scale, scale [`theta_beta`](DenseCrf::theta_beta) with it. The matrices
/// are `[L, L]`, by output label and then input label. CRF-RNN starts them at `3 I`, `5 I` and
/// `-I`. From `Z = logits`, each iteration computes
///
/// ```text
/// Q = softmax(Z)
/// Z = logits - compatibility (spatial_weights Fs(Q) + bilateral_weights Fb(Q))
/// ```
///
/// A filter is `F(Q) = K(Q) / K(1)`, where `K` is the permutohedral lattice's approximation of a
/// Gaussian, and counts the pixel itself. The features of `Fs` are (x, y) / `theta_gamma`. Those of
/// `Fb` are (x, y) / `theta_alpha`, and the colours / `theta_beta`. Gradients go to all inputs but
/// `image`.
///
/// pydensecrf gives the softmax of this with `normalization=NORMALIZE_AFTER`. Its `sxy` are
/// `theta_gamma` and `theta_alpha`, its `srgb` is `theta_beta`, and its `compat` are the diagonals
/// of the weights.
///
/// # Errors
///
/// The call waits for the device, to learn the size of the lattices. So bad values are reported at
/// once, unless the table says otherwise.
///
/// | Input | [`Error`](crate::Error) |
/// |---|---|
/// | A theta that is not positive and finite | `InvalidArgument` |
/// | Sizes that disagree, or no labels | `Shape` |
/// | A value that is not finite in any tensor | `InvalidData`, with the tensor's name and the first such place |
/// | An element of `compatibility` times either weights beyond ±10³⁰ | `InvalidData` |
/// | An output's gradient that is not finite | `InvalidData`, when a gradient is read. So an optimiser's step fails, and is not just skipped |
/// | More than 4,096 labels or 1,000 iterations. An image past 2²⁰ on a side or 2²⁸ pixels | `TooLarge` |
/// | A colour of more than 2²⁸ × `theta_beta` in size. For 255, that is a `theta_beta` below 10⁻⁶ | `TooLarge` |
///
/// `theta_alpha` and `theta_gamma` may be as small as you like. Up to 1/16 they leave each pixel
/// alone, and such a `theta_alpha` lifts the limit on colours.
///
/// # Memory and time
///
/// Both grow with the pixels, and with the vertices of the bilateral lattice. At the default thetas
/// a photo has about 0.6 vertices for each pixel, and pure noise has nearly 6. With L rounded up to
/// a multiple of 4, a call holds:
///
/// | What | Bytes |
/// |---|---|
/// | The lattices | About 150 for each pixel, and 55 for each vertex |
/// | An iteration | 12 L for each pixel, or 16 L going back. And 8 L for each vertex |
/// | An iteration, if the vertices outnumber the pixels | 16 L for each pixel. Labels go in groups, so that the vertices take at most a quarter of the budget, or 32 each |
/// | For the backward pass, if an input is tracked | The lattices, and 4 L for each pixel and iteration |
///
/// A batch goes one image at a time, or 2¹⁸ pixels at a time if the images are smaller. Only the
/// last row of the table grows with the batch.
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
