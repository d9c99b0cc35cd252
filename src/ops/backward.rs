//! Starting a backward pass.

use super::elementwise::sum_of;
use crate::gpu::Call;
use crate::{DType, Gradients, Result, Tensor};

impl Tensor {
    /// The gradients of this one-element tensor, such as a loss.
    ///
    /// This consumes the graph behind it, and frees each activation as the pass leaves it. So a
    /// second pass, or a retry after an error, needs a new forward pass.
    pub fn backward(&self) -> Result<Gradients> {
        let call = Call::new("Tensor::backward", self.gpu());
        call.expect("the tensor", self, DType::F32)?;
        if self.len() != 1 {
            return Err(call.bad_shape(format!(
                "{:?} is not one element; give its gradient to `backward_with`",
                self.shape()
            )));
        }
        self.backward_from(call, call.filled(self.shape(), 1.0f32)?)
    }

    /// As [`backward`](Self::backward), for a tensor of any shape whose own gradient is given.
    pub fn backward_with(&self, gradient: &Tensor) -> Result<Gradients> {
        let call = Call::new("Tensor::backward_with", self.gpu());
        call.expect_shape("gradient", gradient, self.shape(), "the tensor")?;
        // The seed takes on this tensor's faults, which must not reach the caller's `gradient`.
        let is_sound = self.storage().is_sound();
        let seed = if is_sound { gradient.detached() } else { call.copy_of(gradient)? };
        self.backward_from(call, seed)
    }

    fn backward_from(&self, call: Call<'_>, seed: Tensor) -> Result<Gradients> {
        call.gpu.ensure_alive()?;
        // A rule need not read the forward result, but a fault in it must reach every gradient.
        if !self.storage().is_sound() {
            seed.storage().inherit(self.storage());
        }
        self.propagate(call, seed, |a, b| sum_of(Call::new(call.op, a.gpu()), a, b))
    }
}
