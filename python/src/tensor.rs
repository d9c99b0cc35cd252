//! A device, and tensors on it.

use inbounds::DType;
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::Result;
use crate::work::detached;

#[pyclass(frozen, module = "inbounds._native")]
pub struct Gpu(pub inbounds::Gpu);

#[pymethods]
impl Gpu {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        detached(py, || Ok(Self(inbounds::Gpu::new()?)))
    }

    #[getter]
    fn adapter(&self) -> String {
        self.0.adapter().to_string()
    }
}

#[pyclass(frozen, module = "inbounds._native")]
pub struct Tensor(pub inbounds::Tensor);

#[pymethods]
impl Tensor {
    /// Uploads a C-contiguous array of `float32` or `int32`.
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, array: &Bound<'_, PyAny>) -> PyResult<Self> {
        match array.extract::<PyReadonlyArrayDyn<'_, f32>>() {
            Ok(floats) => upload(py, gpu, &floats),
            Err(_) => upload(py, gpu, &array.extract::<PyReadonlyArrayDyn<'_, i32>>()?),
        }
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Waits for the elements.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.0.dtype() {
            DType::F32 => array(py, self.shape(), || Ok(self.0.to_vec::<f32>()?)),
            _ => array(py, self.shape(), || Ok(self.0.to_vec::<i32>()?)),
        }
    }

    fn tracked(&self) -> Self {
        Self(self.0.tracked())
    }

    /// The gradient of each of the tracked `inputs`, given this tensor's own.
    fn gradients(
        &self,
        py: Python<'_>,
        gradient: &Self,
        inputs: Vec<Py<Self>>,
    ) -> PyResult<Vec<Self>> {
        detached(py, || {
            let all = self.0.backward_with(&gradient.0)?;
            let of = |Self(input): &Self| {
                let zeros = || inbounds::Tensor::zeros(input.gpu(), input.shape());
                Ok(Self(all.get(input).cloned().map_or_else(zeros, Ok)?))
            };
            inputs.iter().map(Py::get).map(of).collect()
        })
    }
}

fn upload<T: Element + inbounds::Element>(
    py: Python<'_>,
    gpu: &Gpu,
    array: &PyReadonlyArrayDyn<'_, T>,
) -> PyResult<Tensor> {
    let (shape, values) = (array.shape().to_vec(), array.as_slice()?);
    computed(py, || Ok(inbounds::Tensor::from_slice(&gpu.0, shape, values)?))
}

/// The tensor that `work` gives, made without the GIL.
pub fn computed(
    py: Python<'_>,
    work: impl FnOnce() -> Result<inbounds::Tensor> + Send,
) -> PyResult<Tensor> {
    detached(py, work).map(Tensor)
}

/// A NumPy array that takes over the elements that `read` gives without the GIL.
pub fn array<'py, T: Element>(
    py: Python<'py>,
    shape: &[usize],
    read: impl FnOnce() -> Result<Vec<T>> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(PyArray1::from_vec(py, detached(py, read)?).reshape(shape)?.into_any())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Gpu>()?;
    module.add_class::<Tensor>()
}
