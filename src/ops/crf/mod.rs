//! The fully connected CRF, by mean field on permutohedral lattices.

mod bands;
mod embedding;
mod field;
mod filter;
mod lattice;
mod matrices;
mod mean_field;
mod options;
mod problem;
mod quads;
mod refine;
mod rough;
mod splat;
mod value_check;

use field::Field;
use filter::Weight;
use mean_field::{Direction, Model, Trace, iterate};
pub use options::DenseCrf;
use problem::{Problem, Slab};
pub use refine::{RefineMask, RefinedMask, refine_mask};
pub use rough::RoughMask;
use value_check::{Allowed, FINITE, ValueCheck};

use crate::gpu::Call;
use crate::{DType, Result, Tensor};

/// The most that a filter may add to a logit. No finite logit overflows by it.
const MAX_WEIGHT: f32 = 1e30;

pub(super) fn kernels() -> Vec<crate::gpu::Kernel> {
    let mut kernels = vec![value_check::kernel(), embedding::kernel(2), embedding::kernel(5)];
    kernels.extend(lattice::kernels());
    kernels.extend(filter::kernels().into_iter().flat_map(quads::variants));
    kernels.extend(field::softmax_kernels().into_iter().flat_map(quads::variants));
    kernels.extend(quads::variants(matrices::mix_kernel()));
    kernels.extend(field::kernels());
    kernels.extend(matrices::kernels());
    kernels.extend([bands::kernel(), splat::lengths_kernel(), refine::kernel(), rough::kernel()]);
    kernels
}

/// Something for the spatial filter (0) and for the bilateral one (1).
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
/// to all inputs but `image`. For a cleaner mask with no training, see [`refine_mask`].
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
    const OP: &str = "dense_crf";
    let call = Call::new(OP, logits.gpu());
    let shape @ [_, labels, ..] = call.dims("logits", logits, ["N", "L", "H", "W"])?;
    let problem = Problem::new(call, image, "logits", shape, options)?;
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
    let weights = [spatial_weights, bilateral_weights].map(Tensor::detached);
    let model = Model { weights, compatibility: compatibility.detached() };
    let matrices = model.matrices(call, Direction::Forward)?;
    let names = ["(compatibility × spatial_weights)ᵀ", "(compatibility × bilateral_weights)ᵀ"];
    let allowed = Allowed { range: [-MAX_WEIGHT, MAX_WEIGHT], rule: "within ±1e30" };
    both(|filter| checks.check(names[filter], &matrices[filter], allowed))?;

    let inputs = named.map(|(_, tensor)| Some(tensor));
    let is_tracked = named.iter().any(|(_, tensor)| tensor.is_tracked());
    let (output, mut traces) = (call.output(&shape, DType::F32)?, Vec::new());
    problem.for_each_slab(checks, |slab, filters| {
        let (unary, mut probabilities) = (Field::pack(call, logits, slab, false)?, Vec::new());
        let weights = matrices.each_ref().map(Weight::Matrix);
        let keep = |step| probabilities.extend(is_tracked.then_some(step));
        iterate(call, &filters, unary, options.iterations, weights, keep)?.unpack(call, &output)?;
        traces.extend(is_tracked.then_some(Trace { slab, filters, probabilities }));
        Ok(())
    })?;
    Ok(output.with_rule(inputs, move |gradient, wanted| {
        model.backward(Call::new(OP, gradient.gpu()), traces, gradient, wanted)
    }))
}
