//! A device, and tensors on it.

use inbounds::ops;
use inbounds::ops::unstable::primitives::{self, Layout};
use inbounds::{AdapterInfo, DType, GpuOptions};
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arrays::dtype;
use crate::errors::{Result, choice};
use crate::work::detached;

#[pyclass(frozen, module = "inbounds._native")]
pub struct Gpu(pub inbounds::Gpu);

#[pymethods]
impl Gpu {
    /// Opens an entry of `adapters`, or else the best adapter that the environment allows.
    #[new]
    #[pyo3(signature = (index=None))]
    fn new(py: Python<'_>, index: Option<usize>) -> PyResult<Self> {
        let options = index.into_iter().fold(GpuOptions::new(), GpuOptions::adapter_index);
        detached(py, || Ok(Self(inbounds::Gpu::with_options(options)?)))
    }

    /// The name, backend and kind of every adapter, best first.
    #[staticmethod]
    fn adapters(py: Python<'_>) -> PyResult<Vec<(String, String, String)>> {
        let words = |own: AdapterInfo| (own.name, own.backend.to_string(), own.kind.to_string());
        detached(py, || Ok(inbounds::Gpu::adapters().into_iter().map(words).collect()))
    }

    #[getter]
    fn adapter(&self) -> String {
        self.0.adapter().to_string()
    }

    /// The bytes in use, those in the pool, the peak and the budget.
    fn memory(&self, py: Python<'_>) -> PyResult<(u64, u64, u64, u64)> {
        let usage = detached(py, || Ok(self.0.memory()))?;
        Ok((usage.in_use, usage.pooled, usage.peak, usage.budget))
    }

    fn reset_peak_memory(&self) {
        self.0.reset_peak_memory();
    }

    fn trim_memory(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || Ok(self.0.trim_memory()?))
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || Ok(self.0.synchronize()?))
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

    #[getter]
    fn is_float(&self) -> bool {
        self.0.dtype() == DType::F32
    }

    fn reshape(&self, shape: Vec<usize>) -> Result<Self> {
        Ok(Self(self.0.reshape(shape)?))
    }

    /// The same bits, as floats or else as integers.
    fn reinterpret(&self, as_float: bool) -> Self {
        Self(primitives::reinterpret(&self.0, dtype(as_float)))
    }

    fn cast(&self, py: Python<'_>, to_float: bool) -> PyResult<Self> {
        computed(py, || Ok(ops::cast(&self.0, dtype(to_float))?))
    }

    fn permute(&self, py: Python<'_>, axes: Vec<usize>) -> PyResult<Self> {
        computed(py, || Ok(ops::permute(&self.0, axes)?))
    }

    fn broadcast_to(&self, py: Python<'_>, shape: Vec<usize>) -> PyResult<Self> {
        computed(py, || Ok(ops::broadcast_to(&self.0, shape)?))
    }

    fn slice(&self, py: Python<'_>, axis: usize, start: usize, end: usize) -> PyResult<Self> {
        computed(py, || Ok(ops::slice(&self.0, axis, start..end)?))
    }

    fn gather(&self, py: Python<'_>, axis: usize, indices: &Self) -> PyResult<Self> {
        computed(py, || Ok(ops::gather(&self.0, axis, &indices.0)?))
    }

    fn reduce(&self, py: Python<'_>, name: &str, axes: Vec<usize>) -> PyResult<Self> {
        type Reduction = fn(&inbounds::Tensor, Vec<usize>) -> inbounds::Result<inbounds::Tensor>;
        let reductions: [(_, Reduction); 6] = [
            ("sum", ops::sum),
            ("mean", ops::mean),
            ("max", ops::max),
            ("min", ops::min),
            ("prod", ops::prod),
            ("norm", ops::vector_norm),
        ];
        computed(py, || Ok(choice("name", name, &reductions)?(&self.0, axes)?))
    }

    /// A view of the flat elements, or with `values` a copy in which they replace that view.
    #[pyo3(signature = (shape, strides, offset, values=None))]
    fn strided(
        &self,
        py: Python<'_>,
        shape: Vec<usize>,
        strides: Vec<usize>,
        offset: usize,
        values: Option<&Self>,
    ) -> PyResult<Self> {
        let layout = Layout { shape: &shape, strides: &strides, offset };
        computed(py, || {
            Ok(match values {
                Some(values) => primitives::write_strided(&self.0, layout, &values.0)?,
                None => primitives::read_strided(&self.0, layout)?,
            })
        })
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
