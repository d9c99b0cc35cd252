//! Named tensors in a safetensors file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::error::zeroed;
use crate::files::{Dtype as Stored, Reader};
use crate::gpu::Call;
use crate::{DType, Element, Error, Gpu, Result, Tensor};

/// An open safetensors file.
///
/// F32, F16 and BF16 tensors load as `f32`, and I32 ones as `i32`. A tensor is read only when it
/// is asked for, so the file may hold other types too, such as PyTorch's I64 batch counters.
///
/// ```no_run
/// # fn main() -> inbounds::Result<()> {
/// let gpu = inbounds::Gpu::new()?;
/// let weights = inbounds::nn::Weights::open("resnet18.safetensors")?;
/// let stem = weights.tensor(&gpu, "conv1.weight")?;
/// # Ok(())
/// # }
/// ```
pub struct Weights {
    pub(super) file: Reader,
}

impl Weights {
    /// Opens a file and checks its header, of at most 100 MB, against its length. The file stays
    /// open, and should not be rewritten in place until this is dropped.
    ///
    /// The format has no checksum, so a changed value cannot be told from a true one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { file: Reader::open("Weights::open", path.as_ref())? })
    }

    /// As [`open`](Self::open), for a file's contents, such as those of `include_bytes!`. It copies
    /// them. Errors give their path as `<bytes>`.
    ///
    /// ```
    /// let header = br#"{"bias":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}"#;
    /// let bytes = [&(header.len() as u64).to_le_bytes(), &header[..], &0.5f32.to_le_bytes()].concat();
    /// assert_eq!(inbounds::nn::Weights::from_bytes(&bytes)?.to_vec::<f32>("bias")?, [0.5]);
    /// # Ok::<(), inbounds::Error>(())
    /// ```
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self { file: Reader::from_bytes("Weights::from_bytes", bytes)? })
    }

    /// The names of all tensors, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.file.tensors().keys().map(String::as_str)
    }

    /// The shape of a tensor, or `None` if the file has none of that name.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.file.tensors().get(name)?.shape)
    }

    /// The type that a tensor loads as, or `None` if it is absent or of a type that does not load.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        match self.file.tensors().get(name)?.dtype {
            Stored::F32 | Stored::F16 | Stored::BF16 => Some(DType::F32),
            Stored::I32 => Some(DType::I32),
            _ => None,
        }
    }

    /// The file's free-form text entries.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        self.file.metadata()
    }

    /// Reads a tensor and uploads it.
    pub fn tensor(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        self.upload(Call::new("Weights::tensor", gpu), name)
    }

    pub(super) fn upload(&self, call: Call<'_>, name: &str) -> Result<Tensor> {
        let (shape, dtype) = self.find(call.op, name)?;
        call.element_count(shape)?;
        // In a forked child, the lock on the file may be held for good.
        call.gpu.ensure_alive()?;
        let words: Vec<u32> = self.read(call.op, name)?;
        Ok(Tensor::over(call.gpu, shape, dtype, call.upload(bytemuck::cast_slice(&words))?))
    }

    /// Reads a tensor's elements, in row-major order, with no device.
    pub fn to_vec<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let op = "Weights::to_vec";
        let (_, dtype) = self.find(op, name)?;
        if dtype != T::DTYPE {
            let message = format!("tensor {name:?} loads as {dtype}, not as {}", T::DTYPE);
            return Err(Error::DType { op, message });
        }
        self.read(op, name)
    }

    /// Checks that the tensor `name` loads with the shape and the type of a model's `own`.
    pub(super) fn check_compatible(
        &self,
        op: &'static str,
        name: &str,
        own: &Tensor,
    ) -> Result<()> {
        let (shape, dtype) = self.find(op, name)?;
        if (shape, dtype) != (own.shape(), own.dtype()) {
            let message = format!(
                "tensor {name:?} is {shape:?} of {dtype}, but the model's is {:?} of {}; build the \
                 model that was saved, or take what fits with `Parameters::load_matching`",
                own.shape(),
                own.dtype()
            );
            return Err(self.file.error(op, message));
        }
        Ok(())
    }

    /// A tensor's shape, and the type that it loads as.
    fn find(&self, op: &'static str, name: &str) -> Result<(&[usize], DType)> {
        let info = self.file.find(op, name)?;
        let dtype = self.dtype(name).ok_or_else(|| {
            let stored = info.dtype;
            let message = format!("tensor {name:?} is {stored}; save it as F32, F16, BF16 or I32");
            self.file.error(op, message)
        })?;
        Ok((&info.shape, dtype))
    }

    /// The elements of a loadable tensor as any 32-bit type.
    fn read<T: bytemuck::Pod>(&self, op: &'static str, name: &str) -> Result<Vec<T>> {
        let stored = self.file.find(op, name)?.dtype;
        if matches!(stored, Stored::F32 | Stored::I32) {
            return self.file.read(op, name);
        }
        let halves: Vec<u16> = self.file.read(op, name)?;
        let mut values = zeroed(op, halves.len())?;
        let floats = bytemuck::cast_slice_mut(&mut values);
        match stored {
            Stored::F16 => halves.reinterpret_cast::<half::f16>().convert_to_f32_slice(floats),
            _ => halves.reinterpret_cast::<half::bf16>().convert_to_f32_slice(floats),
        }
        Ok(values)
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Weights({})", self.file)
    }
}
