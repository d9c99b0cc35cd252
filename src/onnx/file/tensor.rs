//! Stored tensors, and the declared types of values.

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::{Folder, proto};
use crate::Result;
use crate::gpu::Call;
use crate::onnx::element::{Numbers, widened};
use crate::onnx::errors::{invalid, unsupported, within};
use crate::onnx::{Dim, ElementType, Port, Value};
use crate::tensor::zeroed;

/// `TensorProto.DataLocation.EXTERNAL`.
const EXTERNAL: i32 = 1;

impl proto::Tensor {
    /// The tensor, on the host.
    pub(in crate::onnx) fn load(&self, call: Call<'_>, folder: Option<&Folder>) -> Result<Value> {
        self.value(call, folder)
            .map_err(|error| within(format_args!("tensor {:?}", self.name), error))
    }

    fn value(&self, call: Call<'_>, folder: Option<&Folder>) -> Result<Value> {
        let element = ElementType::from_code(self.data_type.into())?;
        let shape = self.dims.iter().map(|&size| size.try_into().ok()).collect::<Option<Vec<_>>>();
        let shape = shape.ok_or_else(|| invalid("its shape has a negative size"))?;
        let len = call.element_count(&shape)?;
        let bytes = len as u64 * element.bytes() as u64;

        let numbers = if self.data_location == EXTERNAL {
            let folder = folder.ok_or_else(|| {
                invalid("its data is in another file; load the model with `Model::open`")
            })?;
            let entries =
                self.external_data.iter().map(proto::decode).collect::<Result<Vec<_>>>()?;
            from_bytes(call, element, &folder.read(&entries, bytes)?)?
        } else if self.raw_data.is_empty() {
            self.listed_numbers(element)
        } else if self.raw_data.len() as u64 == bytes {
            from_bytes(call, element, &self.raw_data)?
        } else {
            let found = self.raw_data.len();
            return Err(invalid(format!("{element} {shape:?} needs {bytes} bytes, not {found}")));
        };
        let range = element.range();
        match &numbers {
            Numbers::Floats(values) if values.len() == len => {}
            Numbers::Integers(all) if all.len() == len && all.iter().all(|x| range.contains(x)) => {
            }
            _ => return Err(invalid(format!("it does not hold {len} values of {element}"))),
        }
        Ok(Value::on_host(element, &shape, numbers))
    }

    fn listed_numbers(&self, element: ElementType) -> Numbers {
        let half = |&bits: &i32| f16::from_bits(bits as u16).to_f32();
        match element {
            ElementType::F32 => Numbers::Floats(self.float_data.clone()),
            ElementType::F16 => Numbers::Floats(self.int32_data.iter().map(half).collect()),
            ElementType::I64 => Numbers::Integers(self.int64_data.clone()),
            _ => Numbers::Integers(widened(&self.int32_data)),
        }
    }
}

fn from_bytes(call: Call<'_>, element: ElementType, bytes: &[u8]) -> Result<Numbers> {
    fn aligned<T: bytemuck::Pod>(call: Call<'_>, bytes: &[u8]) -> Result<Vec<T>> {
        let mut values = zeroed(call.op, bytes.len() / size_of::<T>())?;
        bytemuck::cast_slice_mut(&mut values).copy_from_slice(bytes);
        Ok(values)
    }
    Ok(match element {
        ElementType::F32 => Numbers::Floats(aligned(call, bytes)?),
        ElementType::F16 => {
            use half::slice::HalfBitsSliceExt;
            let mut floats = zeroed(call.op, bytes.len() / 2)?;
            aligned::<u16>(call, bytes)?
                .reinterpret_cast::<f16>()
                .convert_to_f32_slice(&mut floats);
            Numbers::Floats(floats)
        }
        ElementType::I64 => Numbers::Integers(aligned(call, bytes)?),
        ElementType::I32 => Numbers::Integers(widened(&aligned::<i32>(call, bytes)?)),
        ElementType::I8 => Numbers::Integers(widened::<i8, _>(bytemuck::cast_slice(bytes))),
        ElementType::U8 => Numbers::Integers(widened(bytes)),
        ElementType::Bool => Numbers::Integers(bytes.iter().map(|&x| (x != 0).into()).collect()),
    })
}

impl proto::ValueInfo {
    pub(in crate::onnx) fn port(&self) -> Result<Port> {
        self.declared().map_err(|error| within(format_args!("value {:?}", self.name), error))
    }

    fn declared(&self) -> Result<Port> {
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
