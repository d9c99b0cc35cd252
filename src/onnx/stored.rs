//! A model's values in safetensors files, under their own element types.

use std::borrow::Cow;

use bytemuck::{NoUninit, cast_slice};

use super::{ElementType, Scalar, Value, f16};
use crate::Result;
use crate::files::{Dtype, Reader, Writable};

/// Every tensor of a file, by name.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) fn read_values(op: &'static str, file: &Reader) -> Result<Vec<(String, Value)>> {
    let read = |name: &str, dtype, shape: &[usize]| match dtype {
        Dtype::F32 => Value::from_slice(shape, &file.read::<f32>(op, name)?),
        Dtype::F16 => {
            let halves = file.read(op, name)?.into_iter().map(f16::from_bits);
            Value::from_slice(shape, &Vec::from_iter(halves))
        }
        Dtype::F64 => {
            let floats = file.read::<f64>(op, name)?.into_iter().map(|double| double as f32);
            Ok(Value::of_floats(ElementType::F64, shape, floats.collect()))
        }
        Dtype::I64 => Value::from_slice(shape, &file.read::<i64>(op, name)?),
        Dtype::I32 => Value::from_slice(shape, &file.read::<i32>(op, name)?),
        Dtype::I8 => Value::from_slice(shape, &file.read::<i8>(op, name)?),
        Dtype::U8 => Value::from_slice(shape, &file.read::<u8>(op, name)?),
        Dtype::BOOL => {
            let flags = file.read::<u8>(op, name)?.into_iter().map(|byte| byte != 0);
            Value::from_slice(shape, &Vec::from_iter(flags))
        }
        other => Err(file.error(
            op,
            format!(
                "tensor {name:?}: it is {other}; save it as F32, F16, F64, I64, I32, I8, U8 or BOOL"
            ),
        )),
    };
    let tensors = file.tensors().iter();
    tensors.map(|(name, info)| Ok((name.clone(), read(name, info.dtype, &info.shape)?))).collect()
}

impl Writable for Value {
    fn dtype(&self) -> Dtype {
        match self.element_type() {
            ElementType::F32 => Dtype::F32,
            ElementType::F16 => Dtype::F16,
            ElementType::F64 => Dtype::F64,
            ElementType::I64 => Dtype::I64,
            ElementType::I32 => Dtype::I32,
            ElementType::I8 => Dtype::I8,
            ElementType::U8 => Dtype::U8,
            ElementType::Bool => Dtype::BOOL,
        }
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn bytes(&self, _: &'static str) -> Result<Cow<'_, [u8]>> {
        fn bytes_of<T: Scalar + NoUninit>(value: &Value) -> Result<Vec<u8>> {
            Ok(cast_slice(&value.to_vec::<T>()?).to_vec())
        }
        Ok(Cow::Owned(match self.element_type() {
            ElementType::F32 => bytes_of::<f32>(self)?,
            ElementType::F16 => self.to_vec()?.into_iter().flat_map(f16::to_le_bytes).collect(),
            ElementType::F64 => {
                let doubles = self.to_vec::<f32>()?.into_iter().map(f64::from);
                doubles.flat_map(f64::to_le_bytes).collect()
            }
            ElementType::I64 => bytes_of::<i64>(self)?,
            ElementType::I32 => bytes_of::<i32>(self)?,
            ElementType::I8 => bytes_of::<i8>(self)?,
            ElementType::U8 => self.to_vec()?,
            ElementType::Bool => bytes_of::<bool>(self)?,
        }))
    }
}
