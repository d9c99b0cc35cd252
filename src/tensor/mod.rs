//! Tensors: shape, element type, upload and read-back, and the gradient graph.

mod bytes;
mod checks;
mod dtype;
mod graph;
mod readback;

use std::fmt;
use std::sync::Arc;

pub(crate) use bytes::widen_kernel;
pub(crate) use checks::MAX_ELEMENTS;
pub use dtype::{DType, Element};
pub use graph::Gradients;
pub use readback::Readback;
#[cfg(feature = "onnx")]
pub(crate) use readback::expect_room;

use crate::gpu::{Call, Storage};
use crate::{Gpu, Result};

/// An immutable, contiguous, row-major array of `f32` or `i32` on one device. Images are
/// `[N, C, H, W]`.
///
/// Clones and [`reshape`](Self::reshape) share memory, and threads may share a tensor. It has at
/// most 8 dimensions and 2³¹ − 1 elements, where a size of 0 counts as 1.
///
/// The common [operators](crate::ops) are also methods. Their axes may count from the end, and `+`,
/// `-`, `*` and `/` give a `Result`.
///
/// ```
/// use inbounds::{Gpu, Tensor};
///
/// let x = Tensor::from_slice(&Gpu::new()?, [2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
/// let sums = (&x * &x)?.cumsum(-1)?; // recorded, and not yet run
/// assert_eq!(sums.to_vec::<f32>()?, [1.0, 5.0, 9.0, 25.0]); // waits
/// # Ok::<(), inbounds::Error>(())
/// ```
///
/// Most operators only record work, and [reading a tensor waits](crate#calls-that-wait) for it. A
/// fault that only the device can see, such as a label out of range, travels with the data. Reading
/// any tensor that depends on it gives the error.
///
/// [`Gradients`] shows how to differentiate.
#[derive(Clone)]
pub struct Tensor {
    // Declared before `gpu`, so that its buffers are back in the pool when the device closes.
    storage: Storage,
    node: Option<Arc<graph::Node>>,
    gpu: Gpu,
    shape: Arc<[usize]>,
    dtype: DType,
}

impl Tensor {
    /// Uploads `values`, which are in row-major order.
    pub fn from_slice<T: Element>(
        gpu: &Gpu,
        shape: impl AsRef<[usize]>,
        values: &[T],
    ) -> Result<Self> {
        let (call, shape) = (Call::new("Tensor::from_slice", gpu), shape.as_ref());
        call.expect_values(shape, values.len())?;
        Ok(Self::over(gpu, shape, T::DTYPE, call.upload(bytemuck::cast_slice(values))?))
    }

    /// A tensor whose every element is `value`.
    pub fn full<T: Element>(gpu: &Gpu, shape: impl AsRef<[usize]>, value: T) -> Result<Self> {
        Call::new("Tensor::full", gpu).filled(shape.as_ref(), value)
    }

    /// An `f32` tensor of zeros.
    pub fn zeros(gpu: &Gpu, shape: impl AsRef<[usize]>) -> Result<Self> {
        Call::new("Tensor::zeros", gpu).filled(shape.as_ref(), 0.0f32)
    }

    /// A tensor over `storage`, which has as many words as `shape` has elements.
    pub(crate) fn over(gpu: &Gpu, shape: &[usize], dtype: DType, storage: Storage) -> Self {
        Self { storage, node: None, gpu: gpu.clone(), shape: shape.into(), dtype }
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.storage.words()
    }

    /// Whether a dimension is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device that holds it.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// An untracked tensor of this shape and type, over other storage.
    pub(crate) fn with_storage(&self, storage: Storage) -> Self {
        let (gpu, shape) = (self.gpu.clone(), Arc::clone(&self.shape));
        Self { storage, node: None, gpu, shape, dtype: self.dtype }
    }

    /// The same elements in another shape. Nothing is copied.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let (call, shape) = (Call::new("Tensor::reshape", &self.gpu), shape.as_ref());
        let len = call.element_count(shape)?;
        if len != self.len() {
            let (old, old_len) = (self.shape(), self.len());
            return Err(
                call.bad_shape(format!("{old:?} has {old_len} elements, but {shape:?} has {len}"))
            );
        }
        let old = Arc::clone(&self.shape);
        let reshaped = Self { shape: shape.into(), ..self.detached() };
        Ok(reshaped.with_rule([Some(self)], move |gradient, _| Ok([Some(gradient.reshape(old)?)])))
    }

    /// This tensor on `gpu`: itself if it is there already, and otherwise a copy made through the
    /// host, which waits for it. Gradients flow back across the copy.
    pub fn to_gpu(&self, gpu: &Gpu) -> Result<Self> {
        const OP: &str = "Tensor::to_gpu";
        if *gpu == self.gpu {
            return Ok(self.clone());
        }
        let words = self.read_words::<u32>(OP)?;
        let storage = Call::new(OP, gpu).upload(bytemuck::cast_slice(&words))?;
        let home = self.gpu.clone();
        let copy = Self::over(gpu, &self.shape, self.dtype, storage);
        Ok(copy.with_rule([Some(self)], move |gradient, _| Ok([Some(gradient.to_gpu(&home)?)])))
    }
}

impl Call<'_> {
    /// A tensor for this call's kernels to write. It holds garbage until they have.
    pub(crate) fn output(self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        Ok(Tensor::over(self.gpu, shape, dtype, self.scratch(self.element_count(shape)?)?))
    }

    /// An untracked tensor with the contents of `tensor` and storage of its own.
    pub(crate) fn copy_of(self, tensor: &Tensor) -> Result<Tensor> {
        let copy = self.output(tensor.shape(), tensor.dtype())?;
        self.copy_all(tensor.storage(), copy.storage())?;
        Ok(copy)
    }

    pub(crate) fn filled<T: Element>(self, shape: &[usize], value: T) -> Result<Tensor> {
        let tensor = self.output(shape, T::DTYPE)?;
        self.fill(tensor.storage(), bytemuck::cast(value))?;
        Ok(tensor)
    }
}

/// So that a list may hold tensors or references to them.
impl AsRef<Self> for Tensor {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tracked = if self.is_tracked() { ", tracked" } else { "" };
        write!(f, "Tensor({:?}, {}{tracked})", self.shape(), self.dtype)
    }
}
