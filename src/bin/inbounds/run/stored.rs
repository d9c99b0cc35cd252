//! A model's values in safetensors files, under their own element types.
//!
//! The runner of the ONNX node tests includes this file by its path.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use inbounds::nn::Weights;
use inbounds::onnx::{ElementType, Scalar, Value, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// Every tensor of a file, by name.
pub fn read(path: &Path) -> Result<Vec<(String, Value)>> {
    // This says best what is wrong with a file.
    Weights::open(path)?;
    let read = || parse(&std::fs::read(path)?);
    read().with_context(|| path.display().to_string())
}

pub fn parse(bytes: &[u8]) -> Result<Vec<(String, Value)>> {
    let mut tensors = SafeTensors::deserialize(bytes)?.tensors();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let named = |(name, view): (String, TensorView<'_>)| {
        let value = value(&view).with_context(|| format!("tensor {name:?}"))?;
        Ok((name, value))
    };
    tensors.into_iter().map(named).collect()
}

fn value(view: &TensorView<'_>) -> Result<Value> {
    fn of<T: Pod>(view: &TensorView<'_>) -> Vec<T> {
        pod_collect_to_vec(view.data())
    }
    fn mapped<T: Pod, S: Scalar>(view: &TensorView<'_>, map: fn(T) -> S) -> Vec<S> {
        of(view).into_iter().map(map).collect()
    }
    let shape = view.shape();
    Ok(match view.dtype() {
        Dtype::F32 => Value::from_slice(shape, &of::<f32>(view)),
        Dtype::F16 => Value::from_slice(shape, &mapped(view, f16::from_bits)),
        Dtype::I64 => Value::from_slice(shape, &of::<i64>(view)),
        Dtype::I32 => Value::from_slice(shape, &of::<i32>(view)),
        Dtype::I8 => Value::from_slice(shape, &of::<i8>(view)),
        Dtype::U8 => Value::from_slice(shape, view.data()),
        Dtype::BOOL => Value::from_slice(shape, &mapped(view, |byte: u8| byte != 0)),
        other => bail!("it is {other}; save it as F32, F16, I64, I32, I8, U8 or BOOL"),
    }?)
}

/// A value that has been read back, as a file holds it.
pub struct Stored {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Stored {
    /// Waits for `value`.
    pub fn of(value: &Value) -> Result<Self> {
        fn bytes<T: Scalar + Pod>(value: &Value) -> Result<Vec<u8>> {
            Ok(cast_slice(&value.to_vec::<T>()?).to_vec())
        }
        let (dtype, bytes) = match value.element_type() {
            ElementType::F32 => (Dtype::F32, bytes::<f32>(value)?),
            ElementType::F16 => {
                (Dtype::F16, value.to_vec()?.into_iter().flat_map(f16::to_le_bytes).collect())
            }
            ElementType::I64 => (Dtype::I64, bytes::<i64>(value)?),
            ElementType::I32 => (Dtype::I32, bytes::<i32>(value)?),
            ElementType::I8 => (Dtype::I8, bytes::<i8>(value)?),
            ElementType::U8 => (Dtype::U8, value.to_vec()?),
            ElementType::Bool => (Dtype::BOOL, cast_slice(&value.to_vec::<bool>()?).to_vec()),
            other => bail!("{other} cannot be stored"),
        };
        Ok(Self { dtype, shape: value.shape().into(), bytes })
    }
}

impl safetensors::View for &Stored {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.bytes.as_slice().into()
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}
