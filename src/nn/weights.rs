//! Named tensors in a safetensors file.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use safetensors::Dtype as Stored;
use safetensors::tensor::TensorInfo;

use super::header;
use crate::gpu::Call;
use crate::sync::lock;
use crate::tensor::zeroed;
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
    path: PathBuf,
    file: Mutex<File>,
    data_start: u64,
    tensors: BTreeMap<String, TensorInfo>,
    metadata: BTreeMap<String, String>,
}

impl Weights {
    /// Opens a file and checks its header against its length. The file stays open, and should not
    /// be rewritten in place until this is dropped.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_for("Weights::open", path.as_ref())
    }

    pub(super) fn open_for(op: &'static str, path: &Path) -> Result<Self> {
        let path = path.to_owned();
        let header::Opened { file, header, data_start } = header::open(&path)
            .map_err(|message| Error::File { op, path: path.clone(), message })?;
        let tensors = header.tensors().into_iter().map(|(name, info)| (name, info.clone()));
        Ok(Self {
            path,
            file: Mutex::new(file),
            data_start,
            tensors: tensors.collect(),
            metadata: header.metadata().clone().into_iter().flatten().collect(),
        })
    }

    /// The names of all tensors, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    /// The shape of a tensor, or `None` if the file has none of that name.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.tensors.get(name)?.shape)
    }

    /// The type that a tensor loads as, or `None` if it is absent or of a type that does not load.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        match self.tensors.get(name)?.dtype {
            Stored::F32 | Stored::F16 | Stored::BF16 => Some(DType::F32),
            Stored::I32 => Some(DType::I32),
            _ => None,
        }
    }

    /// The file's free-form text entries.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Reads a tensor and uploads it.
    pub fn tensor(&self, gpu: &Gpu, name: &str) -> Result<Tensor> {
        self.upload(Call::new("Weights::tensor", gpu), name)
    }

    pub(super) fn upload(&self, call: Call<'_>, name: &str) -> Result<Tensor> {
        let (info, dtype) = self.find(call.op, name)?;
        call.element_count(&info.shape)?;
        // In a forked child, the lock on the file may be held for good.
        call.gpu.ensure_alive()?;
        let words: Vec<u32> = self.read(call.op, name, info)?;
        Ok(Tensor::over(call.gpu, &info.shape, dtype, call.upload(bytemuck::cast_slice(&words))?))
    }

    /// Reads a tensor's elements, in row-major order, with no device.
    pub fn to_vec<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let op = "Weights::to_vec";
        let (info, dtype) = self.find(op, name)?;
        if dtype != T::DTYPE {
            let message = format!("tensor {name:?} loads as {dtype}, not as {}", T::DTYPE);
            return Err(Error::DType { op, message });
        }
        self.read(op, name, info)
    }

    /// A tensor's shape, the type that it loads as, and the bits of its elements.
    pub(super) fn words(
        &self,
        op: &'static str,
        name: &str,
    ) -> Result<(&[usize], DType, Vec<u32>)> {
        let (info, dtype) = self.find(op, name)?;
        Ok((&info.shape, dtype, self.read(op, name, info)?))
    }

    /// Checks that the tensor `name` loads with the shape and the type of a model's `own`.
    pub(super) fn check_fit(&self, op: &'static str, name: &str, own: &Tensor) -> Result<()> {
        let (TensorInfo { shape, .. }, dtype) = self.find(op, name)?;
        if (&shape[..], dtype) != (own.shape(), own.dtype()) {
            return Err(self.fault(op, format!(
                "tensor {name:?} is {shape:?} of {dtype}, but the model's is {:?} of {}; build the \
                 model that was saved",
                own.shape(),
                own.dtype()
            )));
        }
        Ok(())
    }

    fn find(&self, op: &'static str, name: &str) -> Result<(&TensorInfo, DType)> {
        let info = self.tensors.get(name).ok_or_else(|| self.fault(op, self.no_such(name)))?;
        let dtype = self.dtype(name).ok_or_else(|| {
            let stored = info.dtype;
            self.fault(op, format!("tensor {name:?} is {stored}; save it as F32, F16, BF16 or I32"))
        })?;
        Ok((info, dtype))
    }

    /// The elements of a loadable tensor as any 32-bit type.
    fn read<T: bytemuck::Pod>(
        &self,
        op: &'static str,
        name: &str,
        info: &TensorInfo,
    ) -> Result<Vec<T>> {
        let (start, end) = info.data_offsets;
        let fill = |bytes: &mut [u8]| {
            let mut file = lock(&self.file);
            file.seek(SeekFrom::Start(self.data_start + start as u64))
                .and_then(|_| file.read_exact(bytes))
                .map_err(|error| self.fault(op, format!("tensor {name:?} cannot be read: {error}")))
        };
        let mut values = zeroed(op, (end - start) / (info.dtype.bitsize() / 8))?;
        if matches!(info.dtype, Stored::F32 | Stored::I32) {
            fill(bytemuck::cast_slice_mut(&mut values))?;
            return Ok(values);
        }
        let mut halves: Vec<u16> = zeroed(op, values.len())?;
        fill(bytemuck::cast_slice_mut(&mut halves))?;
        let floats = bytemuck::cast_slice_mut(&mut values);
        match info.dtype {
            Stored::F16 => halves.reinterpret_cast::<half::f16>().convert_to_f32_slice(floats),
            _ => halves.reinterpret_cast::<half::bf16>().convert_to_f32_slice(floats),
        }
        Ok(values)
    }

    fn no_such(&self, name: &str) -> String {
        // Edit distance takes quadratic time, and real names are far shorter than this.
        const LONGEST: usize = 200;
        let distance = |other: &str| {
            // Checkpoints often differ by a prefix, such as `module.` or `backbone.`.
            let prefixed = other.ends_with(name) || name.ends_with(other);
            if prefixed { 0 } else { strsim::levenshtein(name, other) }
        };
        let comparable = self.names().filter(|other| other.len().max(name.len()) <= LONGEST);
        let mut ranked: Vec<_> = comparable.map(|other| (distance(other), other)).collect();
        ranked.sort_unstable();
        let nearest: Vec<_> = ranked.iter().take(3).map(|(_, near)| format!("{near:?}")).collect();
        let absent = format!("has no tensor {name:?} among its {}", self.tensors.len());
        match nearest.is_empty() {
            true => absent,
            false => format!("{absent}; the nearest names are {}", nearest.join(", ")),
        }
    }

    pub(super) fn fault(&self, op: &'static str, message: String) -> Error {
        Error::File { op, path: self.path.clone(), message }
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Weights({:?}, {} tensors)", self.path, self.tensors.len())
    }
}
