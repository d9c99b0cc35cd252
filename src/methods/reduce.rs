//! The methods that work along axes.

use super::elementwise::forward;
use super::{Axes, Axis};
use crate::{Result, Tensor, ops};

macro_rules! reductions {
    ($($name:ident $keepdim:ident),*) => {$(
        #[doc = concat!("[`ops::", stringify!($name), "`] over `axes`, which are removed.")]
        pub fn $name(&self, axes: impl Axes) -> Result<Self> {
            ops::$name(self, self.axes(stringify!($name), axes)?)
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), but `axes` stay, with size 1.")]
        pub fn $keepdim(&self, axes: impl Axes) -> Result<Self> {
            let axes = self.axes(stringify!($keepdim), axes)?;
            ops::$name(self, &axes)?.reshape(self.with_ones_at(&axes))
        }
    )*};
}

macro_rules! positions {
    ($($name:ident $keepdim:ident),*) => {$(
        #[doc = concat!("[`ops::", stringify!($name), "`] along `axis`, which is removed.")]
        pub fn $name(&self, axis: impl Axis) -> Result<Self> {
            ops::$name(self, self.axis(stringify!($name), axis)?)
        }

        #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), but `axis` stays, with size 1.")]
        pub fn $keepdim(&self, axis: impl Axis) -> Result<Self> {
            let axis = self.axis(stringify!($keepdim), axis)?;
            ops::$name(self, axis)?.reshape(self.with_ones_at(&[axis]))
        }
    )*};
}

/// # Along axes
///
/// A negative [`Axis`] counts from the end. [`Axes`] are one, a list, or `..` for all.
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let x = Tensor::from_slice(&Gpu::new()?, [2, 2], &[1.0f32, 3.0, 10.0, 20.0])?;
/// assert_eq!((&x - x.mean_keepdim(-1))?.to_vec::<f32>()?, [-1.0, 1.0, -5.0, 5.0]);
/// assert_eq!(x.max(..)?.to_scalar::<f32>()?, 20.0);
/// # Ok::<(), inbounds::Error>(())
/// ```
impl Tensor {
    reductions!(sum sum_keepdim, mean mean_keepdim, max max_keepdim, min min_keepdim);
    reductions!(prod prod_keepdim, logsumexp logsumexp_keepdim, vector_norm vector_norm_keepdim);
    positions!(argmax argmax_keepdim, argmin argmin_keepdim);

    forward! {
        sum_all();
        mean_all();
        matmul(other: &Self);
    }

    /// [`ops::cumsum`] along `axis`.
    pub fn cumsum(&self, axis: impl Axis) -> Result<Self> {
        ops::cumsum(self, self.axis("cumsum", axis)?)
    }

    /// [`ops::softmax`] along `axis`.
    pub fn softmax(&self, axis: impl Axis) -> Result<Self> {
        ops::softmax(self, self.axis("softmax", axis)?)
    }

    /// [`ops::log_softmax`] along `axis`.
    pub fn log_softmax(&self, axis: impl Axis) -> Result<Self> {
        ops::log_softmax(self, self.axis("log_softmax", axis)?)
    }

    fn with_ones_at(&self, axes: &[usize]) -> Vec<usize> {
        let mut shape = self.shape().to_vec();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        shape
    }
}
