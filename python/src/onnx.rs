//! ONNX models.

use std::collections::BTreeMap;
use std::path::PathBuf;

use inbounds::onnx::{self, Dim, Port, Scalar, Value};
use numpy::{Element, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::tensor::{Gpu, Tensor, array};
use crate::work::detached;

#[pyclass(frozen, module = "inbounds._native")]
struct Model(onnx::Model);

/// A C-contiguous array, or a tensor, which serves for any kind of float.
#[derive(FromPyObject)]
enum Input<'py> {
    F32(PyReadonlyArrayDyn<'py, f32>),
    I64(PyReadonlyArrayDyn<'py, i64>),
    I32(PyReadonlyArrayDyn<'py, i32>),
    I8(PyReadonlyArrayDyn<'py, i8>),
    U8(PyReadonlyArrayDyn<'py, u8>),
    Bool(PyReadonlyArrayDyn<'py, bool>),
    Tensor(Bound<'py, Tensor>),
}

#[derive(IntoPyObject)]
enum Size {
    Fixed(usize),
    Named(Option<String>),
}

/// A name, an element type and a shape.
type Description = (String, String, Option<Vec<Size>>);

#[pymethods]
impl Model {
    #[staticmethod]
    fn open(py: Python<'_>, gpu: &Gpu, path: PathBuf) -> PyResult<Self> {
        detached(py, || Ok(Self(onnx::Model::open(&gpu.0, path)?)))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, gpu: &Gpu, bytes: &[u8]) -> PyResult<Self> {
        detached(py, || Ok(Self(onnx::Model::from_bytes(&gpu.0, bytes)?)))
    }

    fn inputs(&self) -> Vec<Description> {
        self.0.inputs().iter().map(describe).collect()
    }

    fn outputs(&self) -> Vec<Description> {
        self.0.outputs().iter().map(describe).collect()
    }

    fn metadata(&self) -> &BTreeMap<String, String> {
        self.0.metadata()
    }

    /// The fields of `ModelMetadata` but the last, in its order.
    fn header(&self) -> (&str, &str, &str, &str, &str, i64) {
        let own = self.0.header();
        let (graph, graph_description) = (&own.graph_name, &own.graph_description);
        (&own.producer_name, graph, &own.domain, &own.description, graph_description, own.version)
    }

    /// The `wanted` outputs, as `float32` or `int64`.
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<(String, Input<'py>)>,
        wanted: Vec<String>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let values = inputs.iter().map(|(name, input)| Ok((name, input.value(py)?)));
        let values = values.collect::<PyResult<Vec<_>>>()?;
        let outputs = detached(py, || {
            let all = self.0.run(values)?;
            wanted.iter().map(|name| Ok(all.get(name)?.clone())).collect::<Result<Vec<_>, _>>()
        })?;
        let read = |value: &Value| match value.element_type().is_float() {
            true => array(py, value.shape(), || Ok(value.to_vec::<f32>()?)),
            false => array(py, value.shape(), || Ok(value.to_vec::<i64>()?)),
        };
        outputs.iter().map(read).collect()
    }
}

impl Input<'_> {
    fn value(&self, py: Python<'_>) -> PyResult<Value> {
        match self {
            Self::F32(array) => copied(py, array),
            Self::I64(array) => copied(py, array),
            Self::I32(array) => copied(py, array),
            Self::I8(array) => copied(py, array),
            Self::U8(array) => copied(py, array),
            Self::Bool(array) => copied(py, array),
            Self::Tensor(tensor) => Ok(tensor.get().0.clone().into()),
        }
    }
}

fn copied<T: Element + Scalar>(
    py: Python<'_>,
    array: &PyReadonlyArrayDyn<'_, T>,
) -> PyResult<Value> {
    let (shape, values) = (array.shape().to_vec(), array.as_slice()?);
    detached(py, || Ok(Value::from_slice(shape, values)?))
}

fn describe(port: &Port) -> Description {
    let size = |dim: &Dim| match dim {
        Dim::Fixed(size) => Size::Fixed(*size),
        Dim::Named(name) => Size::Named(Some(name.clone())),
        _ => Size::Named(None),
    };
    let shape = port.shape().map(|dims| dims.iter().map(size).collect());
    (port.name().into(), port.element_type().to_string(), shape)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Model>()
}
