//! Choosing between `f32` and `f16`, for a device or for some calls of one thread.

use std::cell::Cell;
use std::str::FromStr;

use super::Gpu;
use crate::{Error, Result};

/// How precisely convolutions, matrix products and attention multiply. Tensors and sums are `f32`
/// either way.
///
/// The first of these that applies decides:
///
/// 1. an ONNX model's own precision, though its constants are always folded in `f32`;
/// 2. the innermost [`scope`](Self::scope);
/// 3. [`GpuOptions::precision`](crate::GpuOptions::precision);
/// 4. `INBOUNDS_PRECISION`.
///
/// A gradient has the precision of its forward call. So to train in `f16`, put the forward pass in
/// a scope.
///
/// # Where `f16` is used
///
/// | Work | In `f16` on a GPU |
/// |---|---|
/// | A convolution's forward pass and input gradient | Where the pass makes more than 32 channels from at least 24, in each group, unless a scale that an ONNX model fused into the layer forbids it |
/// | Its weight gradient | All but depthwise layers. Without cooperative matrices, layers that suit Winograd's method keep that, in `f32` |
/// | `matmul`, `linear`, their gradients, and ONNX `MatMul` and `Gemm` | All |
/// | `attention` and its gradients | Every product. The mask and the softmax stay in `f32` |
///
/// A device without `f16` stays in `f32`. So does a software driver, where `f32` is faster.
/// [Autotuning](crate::GpuOptions::tune) gives a convolution `f16` wherever it wins, even for
/// narrow layers and on software drivers.
///
/// # Cooperative matrices
///
/// Cooperative matrices (tensor cores) are used where the adapter has `f16` ones with `f32` sums.
/// wgpu calls that feature experimental. Every device is opened with it, since any later call may
/// choose `f16`, but no `f32` kernel uses it. A device that an application shares never does.
///
/// wgpu does not promise the memory ordering that these kernels need. So the first call of each
/// waits while it is checked against a plain kernel. If it is wrong, or the budget is below the 16
/// MiB that the check needs, plain `f16` is used, with a warning. A rare race could pass that
/// check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Everything is `f32`.
    #[default]
    F32,
    /// Where it is faster, both operands of a product are rounded to `f16`, in the forward pass and
    /// in the gradients.
    ///
    /// - Each product is off by at most 2⁻⁹ of itself. So a result is off by at most 2⁻⁹ of the sum
    ///   of its products' magnitudes.
    /// - Magnitudes below 2⁻¹⁴ may become zero, so scale small gradients up. One above 65,504 makes
    ///   the results that it touches NaN.
    /// - In attention, scores that are off by δ put each weight off by a factor of at most exp(2δ).
    ///   Weights are scaled up before they are rounded, so only those below 2⁻²⁹ may become zero.
    F16,
}

thread_local! {
    static SCOPED: Cell<Option<Precision>> = const { Cell::new(None) };
}

impl Precision {
    /// Runs `work` with this precision for every call that it makes on this thread, on any device.
    /// The gradients of those calls have it too, wherever the backward pass runs.
    ///
    /// ```
    /// use inbounds::{Gpu, Precision, Tensor, ops};
    ///
    /// let a = Tensor::full(&Gpu::new()?, [1, 1], 3.0f32)?;
    /// let square = Precision::F16.scope(|| ops::matmul(&a, &a))?;
    /// assert_eq!(square.to_scalar::<f32>()?, 9.0);
    /// # Ok::<(), inbounds::Error>(())
    /// ```
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        /// A panic in `work` must end the scope too.
        struct Outer(Option<Precision>);
        impl Drop for Outer {
            fn drop(&mut self) {
                SCOPED.set(self.0);
            }
        }
        let _outer = Outer(SCOPED.replace(Some(self)));
        work()
    }
}

impl FromStr for Precision {
    type Err = Error;

    /// Reads `f32` or `f16`, in any case.
    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "f32" => Ok(Self::F32),
            "f16" => Ok(Self::F16),
            _ => Err(Error::InvalidArgument {
                op: "Precision::from_str",
                message: format!("the precision is {text:?}, but must be f32 or f16"),
            }),
        }
    }
}

impl Gpu {
    /// The precision of a call made now on this thread: that of the innermost
    /// [scope](Precision::scope), or else the device's own.
    pub fn precision(&self) -> Precision {
        SCOPED.get().unwrap_or(self.0.precision)
    }

    /// Whether the device has `f16`, and a call on this thread may use it.
    pub(crate) fn uses_half(&self) -> bool {
        self.policy().half && self.precision() == Precision::F16
    }
}
