//! Stored tensors, and the declared types of values.

use std::borrow::Cow;

use bytemuck::pod_read_unaligned as read;
use half::f16;

use super::{Folder, proto};
use crate::gpu::Call;
use crate::onnx::element::{Numbers, widened};
use crate::onnx::errors::{invalid, unsupported, within};
use crate::onnx::host::is_small;
use crate::onnx::{Dim, ElementType, Port, Value};
use crate::ops::tabulate;
use crate::{Result, Tensor};

/// `TensorProto.DataLocation.EXTERNAL`.
const EXTERNAL: i32 = 1;
/// `TensorProto.DataType.UNDEFINED`.
const UNDEFINED: i64 = 0;

impl proto::Tensor {
    pub(in crate::onnx) fn type_code(&self) -> i64 {
        self.data_type.into()
    }

    /// The tensor, [placed as a constant](Value::placed_as_constant).
    pub(in crate::onnx) fn load(&self, call: Call<'_>, folder: Option<&Folder>) -> Result<Value> {
        self.value(call, folder)
            .map_err(|error| within(format_args!("tensor {:?}", self.name), error))
    }

    fn value(&self, call: Call<'_>, folder: Option<&Folder>) -> Result<Value> {
        let element = ElementType::from_code(self.type_code())?;
        let shape = self.dims.iter().map(|&size| size.try_into().ok()).collect::<Option<Vec<_>>>();
        let shape = shape.ok_or_else(|| invalid("its shape has a negative size"))?;
        let len = call.element_count(&shape)?;
        let size = len as u64 * element.bytes() as u64;

        let bytes = if self.data_location == EXTERNAL {
            let folder = folder.ok_or_else(|| {
                invalid("its data is in another file; load the model with `Model::open`")
            })?;
            let entries =
                self.external_data.iter().map(proto::decode).collect::<Result<Vec<_>>>()?;
            Cow::Owned(folder.read(&entries, size, || call.scratch(len).map(drop))?)
        } else if self.raw_data.is_empty() {
            return self.listed(element, &shape, len)?.placed_as_constant(call);
        } else if self.raw_data.len() as u64 == size {
            Cow::Borrowed(&self.raw_data[..])
        } else {
            let found = self.raw_data.len();
            return Err(invalid(format!("{element} {shape:?} needs {size} bytes, not {found}")));
        };
        from_bytes(call, element, &shape, &bytes)
    }

    fn listed(&self, element: ElementType, shape: &[usize], len: usize) -> Result<Value> {
        let half = |&bits: &i32| f16::from_bits(bits as u16).to_f32();
        let numbers = match element {
            ElementType::F32 => Numbers::Floats(self.float_data.clone()),
            ElementType::F64 => {
                Numbers::Floats(self.double_data.iter().map(|&x| x as f32).collect())
            }
            ElementType::F16 => Numbers::Floats(self.int32_data.iter().map(half).collect()),
            ElementType::I64 => Numbers::Integers(self.int64_data.clone()),
            _ => Numbers::Integers(widened(&self.int32_data)),
        };
        let range = element.range();
        match &numbers {
            Numbers::Floats(values) if values.len() == len => {}
            Numbers::Integers(all) if all.len() == len && all.iter().all(|x| range.contains(x)) => {
            }
            _ => return Err(invalid(format!("it does not hold {len} values of {element}"))),
        }
        Ok(Value::on_host(element, shape, numbers))
    }
}

/// A large tensor goes to the device with no second copy on the host.
fn from_bytes(
    call: Call<'_>,
    element: ElementType,
    shape: &[usize],
    bytes: &[u8],
) -> Result<Value> {
    let (size, dtype) = (element.bytes(), element.dtype());
    let (len, own) = (bytes.len() / size, |index: usize| &bytes[index * size..][..size]);
    let float = |index| match element {
        ElementType::F64 => read::<f64>(own(index)) as f32,
        ElementType::F16 => f16::from_bits(read(own(index))).to_f32(),
        _ => read(own(index)),
    };
    let integer = |index| match (element, own(index)) {
        (ElementType::I64, bytes) => read::<i64>(bytes),
        (ElementType::I32, bytes) => read::<i32>(bytes).into(),
        (ElementType::I8, bytes) => bytes[0].cast_signed().into(),
        (ElementType::U8, bytes) => bytes[0].into(),
        (_, bytes) => (bytes[0] != 0).into(),
    };
    let is_wide =
        element == ElementType::I64 && (0..len).any(|index| i32::try_from(integer(index)).is_err());
    let tensor = match (is_small(shape) || is_wide, element.is_float()) {
        (true, true) => return Ok(Value::of_floats(element, shape, (0..len).map(float).collect())),
        (true, false) => {
            return Ok(Value::of_integers(element, shape, (0..len).map(integer).collect()));
        }
        _ if size == 4 => Tensor::over(call.gpu, shape, dtype, call.upload(bytes)?),
        (false, true) => tabulate(call, len, dtype, |index| float(index).to_bits())?,
        (false, false) => tabulate(call, len, dtype, |index| integer(index) as u32)?,
    };
    Ok(Value::on_device(element, tensor.reshape(shape)?))
}

impl proto::ValueInfo {
    /// Whether the file gives it a type at all.
    pub(in crate::onnx) fn has_type(&self) -> Result<bool> {
        Ok(!self.kind.is_empty() && self.type_code()? != Some(UNDEFINED))
    }

    /// The code of its element type, if it is declared as a tensor.
    pub(in crate::onnx) fn type_code(&self) -> Result<Option<i64>> {
        Ok(proto::decode::<proto::Type>(&self.kind)?.tensor_type.map(|own| own.elem_type.into()))
    }

    pub(in crate::onnx) fn port(&self) -> Result<Port> {
        self.declared().map_err(|error| within(format_args!("value {:?}", self.name), error))
    }

    fn declared(&self) -> Result<Port> {
        if !self.has_type()? {
            return Err(invalid(
                "it has no declared type, which each input and output needs; Python's \
                 `onnx.shape_inference.infer_shapes` adds those of the outputs",
            ));
        }
        let tensor = proto::decode::<proto::Type>(&self.kind)?.tensor_type.ok_or_else(|| {
            unsupported("it is not declared as a tensor; sequences and optionals are not supported")
        })?;
        let dim = |dim: proto::Dimension| match dim.dim_value.map(usize::try_from) {
            Some(Ok(size)) => Dim::Fixed(size),
            _ if dim.dim_param.is_empty() => Dim::Unknown,
            _ => Dim::Named(dim.dim_param),
        };
        let shape = tensor.shape.as_ref().map(proto::decode::<proto::Shape>).transpose()?;
        Ok(Port {
            name: self.name.clone(),
            element: ElementType::from_code(tensor.elem_type.into())?,
            shape: shape.map(|shape| shape.dim.into_iter().map(dim).collect()),
        })
    }
}
