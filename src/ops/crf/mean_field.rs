//! A CRF of any kernels, whose lattices serve many calls.

use std::fmt;
use std::sync::Arc;

use super::CrfKernel;
use super::options::{check_iterations, check_labels};
use super::problem::{Filters, filters_by_slab};
use super::steps::{self, Compatibility};
use super::value_check::{Allowed, FINITE, ValueCheck};
use crate::gpu::Call;
use crate::{Gpu, Result, Tensor};

/// A fully connected CRF with any list of [`CrfKernel`]s. It holds their lattices, so they are
/// built once for any number of calls. Clones share them.
///
/// From `Z = logits`, each iteration of the mean field computes
///
/// ```text
/// Z = logits + messages(softmax(Z))
/// messages(Q) = -Σ compatibility F(Q)
/// ```
///
/// where the sum is over the kernels, and `F` is a kernel's normalised filter.
/// [`dense_crf`](super::dense_crf) is the case of one spatial and one bilateral kernel.
///
/// Every call waits for the device. A value that is not finite is an
/// [`Error::InvalidData`](crate::Error::InvalidData). The limits on labels, iterations and an
/// image's size are those of `dense_crf`.
///
/// ```
/// use inbounds::ops::{self, CrfKernel, CrfNormalization, MeanField};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// // Five points at two depths. Only the first and the last lean towards a label.
/// let depths = Tensor::from_slice(&gpu, [1, 1, 1, 5], &[1.0f32, 1.1, 4.0, 0.9, 4.2])?;
/// let scores = [2f32, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0];
/// let logits = Tensor::from_slice(&gpu, [1, 2, 1, 5], &scores)?;
///
/// let kernel = CrfKernel::features(&depths, &[0.5]).weight(3);
/// let kernel = kernel.normalization(CrfNormalization::Symmetric);
/// let crf = MeanField::new(&gpu, logits.shape(), &[kernel])?;
/// let labels = ops::argmax(&crf.infer(&logits, 5)?, 1)?;
/// assert_eq!(labels.to_vec::<i32>()?, [0, 0, 1, 0, 1]);
/// # Ok::<(), inbounds::Error>(())
/// ```
#[derive(Clone)]
pub struct MeanField {
    gpu: Gpu,
    shape: [usize; 4],
    compatibilities: Vec<Compatibility>,
    slabs: Vec<Arc<Filters>>,
}

impl MeanField {
    /// Builds the lattices of `kernels`, for logits of `shape`, which is `[N, L, H, W]` with 1 to
    /// 4,096 labels. Pixels of different images never meet.
    pub fn new(gpu: &Gpu, shape: impl AsRef<[usize]>, kernels: &[CrfKernel]) -> Result<Self> {
        let call = Call::new("MeanField::new", gpu);
        let shape @ [_, labels, height, width] =
            call.sizes("the CRF", shape.as_ref(), ["N", "L", "H", "W"])?;
        check_labels(call, "the CRF", labels)?;
        let named = || kernels.iter().enumerate().map(|(i, own)| (format!("kernel {i}"), own));
        named().try_for_each(|(name, kernel)| kernel.check(call, &name, shape))?;
        let potentials = named()
            .map(|(name, kernel)| {
                Ok(kernel.potential([height, width], &kernel.measure(call, &name)?))
            })
            .collect::<Result<Vec<_>>>()?;
        let slabs = filters_by_slab(call, shape, &potentials).collect::<Result<_>>()?;
        let compatibilities = kernels.iter().map(|kernel| kernel.compatibility.clone()).collect();
        Ok(Self { gpu: gpu.clone(), shape, compatibilities, slabs })
    }

    /// The logits after 0 to 1,000 `iterations`. Their softmax along axis 1 is each label's
    /// probability. Gradients go to `logits` and to each kernel's matrix.
    pub fn infer(&self, logits: &Tensor, iterations: usize) -> Result<Tensor> {
        let call = Call::new("MeanField::infer", &self.gpu);
        check_iterations(call, iterations)?;
        self.check(call, "logits", logits, FINITE)?;
        let slabs = self.slabs.iter().cloned().map(Ok);
        steps::infer(call, logits, iterations, &self.compatibilities, slabs)
    }

    /// What one iteration adds to the logits, given the `probabilities` of the one before. Use it
    /// to watch or to steer the iterations, or to compute an energy.
    ///
    /// They need not sum to 1, but must be within ±10⁶. It has no gradient.
    pub fn messages(&self, probabilities: &Tensor) -> Result<Tensor> {
        const OP: &str = "MeanField::messages";
        let call = Call::new(OP, &self.gpu);
        self.check(call, "probabilities", probabilities, Allowed::within(1e6, "within ±1e6"))?;
        let output = steps::messages(call, probabilities, &self.compatibilities, &self.slabs)?;
        let inputs = steps::inputs(probabilities, &self.compatibilities);
        Ok(output.with_variadic_rule(inputs, |gradient, _| {
            Err(Call::new(OP, gradient.gpu()).no_gradient())
        }))
    }

    fn check(&self, call: Call<'_>, name: &str, tensor: &Tensor, allowed: Allowed) -> Result<()> {
        call.expect_shape(name, tensor, &self.shape, "the CRF's shape")?;
        let checks = ValueCheck::new(call)?;
        checks.check(name, tensor, allowed)?;
        checks.finish()
    }
}

impl fmt::Debug for MeanField {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("MeanField"))
            .field("shape", &self.shape)
            .field("kernels", &self.compatibilities.len())
            .finish_non_exhaustive()
    }
}
