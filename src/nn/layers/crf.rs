//! The dense CRF as a layer.

use crate::gpu::Call;
use crate::nn::parameters::Initial;
use crate::nn::{Parameter, Parameters, Pass};
use crate::{Result, Tensor, ops};

/// [`ops::dense_crf`] with matrices of its own: the CRF of CRF-RNN. Clones share them.
#[derive(Clone, Debug)]
pub struct Crf {
    matrices: [Parameter; 3],
    options: ops::DenseCrf,
}

impl Crf {
    /// Adds to `scope` three matrices of `[labels, labels]`. They start where each label supports
    /// only itself, so the layer cleans up masks before it is trained.
    pub fn new(scope: &Parameters, labels: usize, options: ops::DenseCrf) -> Result<Self> {
        let call = Call::new("Crf::new", scope.gpu());
        options.check(call, "the layer", labels)?;
        let identity_times = |factor: f32| {
            let mut values = vec![0.0; labels * labels];
            values.iter_mut().step_by(labels + 1).for_each(|value| *value = factor);
            Tensor::from_slice(call.gpu, [labels, labels], &values)
        };
        let [spatial, bilateral, compatibility] = [3.0, 5.0, -1.0].map(identity_times);
        let (spatial, bilateral, compatibility) = (spatial?, bilateral?, compatibility?);
        let named = [
            Initial::weight("spatial_weights", &spatial),
            Initial::weight("bilateral_weights", &bilateral),
            Initial::weight("compatibility", &compatibility),
        ];
        Ok(Self { matrices: scope.add(call, named)?, options })
    }

    /// The same matrices with other options, such as more iterations for inference.
    #[must_use]
    pub fn with_options(&self, options: ops::DenseCrf) -> Self {
        Self { options, ..self.clone() }
    }

    /// The parameter `spatial_weights`, which starts as `3 I`.
    pub fn spatial_weights(&self) -> &Parameter {
        &self.matrices[0]
    }

    /// The parameter `bilateral_weights`, which starts as `5 I`.
    pub fn bilateral_weights(&self) -> &Parameter {
        &self.matrices[1]
    }

    /// The parameter `compatibility`, which starts as `-I`.
    pub fn compatibility(&self) -> &Parameter {
        &self.matrices[2]
    }

    /// From `logits` of `[N, labels, H, W]` to the same shape. `image` is `[N, 3, H, W]`, with
    /// colours from 0 to 255.
    pub fn forward(&self, logits: &Tensor, image: &Tensor, pass: Pass) -> Result<Tensor> {
        let [spatial, bilateral, compatibility] = self.matrices.each_ref().map(|m| m.tensor(pass));
        ops::dense_crf(logits, image, &spatial, &bilateral, &compatibility, self.options)
    }
}
