//! Choosing between `f32` and `f16`, for a device or for some calls of one thread.

use std::cell::Cell;
use std::str::FromStr;

use super::Gpu;
use crate::{Error, Result};

/// How precisely convolutions, matrix products and attention multiply. Tensors are `f32` either way.
///
/// The innermost [`scope`](Self::scope) decides, then
/// [`GpuOptions::precision`](crate::GpuOptions::precision), then `INBOUNDS_PRECISION`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Everything is `f32`.
    #[default]
    F32,
    /// Where it is faster, they and their gradients round both operands to `f16`, and sum in `f32`,
    /// on cooperative matrices if the adapter has them.
    ///
    /// Each product is then off by up to 2⁻⁹ of itself. Magnitudes below 2⁻¹⁴ may become zero,
    /// and one above 65,504 makes the results that it touches NaN.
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
    /// The precision that a call on this thread is allowed now.
    pub fn precision(&self) -> Precision {
        SCOPED.get().unwrap_or(self.0.precision)
    }

    /// Whether the device has `f16`, and a call on this thread may use it.
    pub(crate) fn uses_half(&self) -> bool {
        self.policy().half && self.precision() == Precision::F16
    }
}
