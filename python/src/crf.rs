//! The general CRF, for `inbounds.densecrf`.

use inbounds::ops::{self, CrfNormalization};
use pyo3::prelude::*;

use crate::errors::{Failure, choice};
use crate::tensor::{Gpu, Tensor, computed};
use crate::work::detached;

#[derive(FromPyObject)]
enum Compatibility {
    Matrix(Py<Tensor>),
    Weight(f64),
}

#[pyclass(frozen, module = "inbounds._native")]
struct CrfKernel(ops::CrfKernel);

#[pymethods]
impl CrfKernel {
    /// `position` has the thetas of the column and the row.
    #[new]
    fn new(
        position: Option<[f64; 2]>,
        features: Option<&Tensor>,
        thetas: Vec<f64>,
        compatibility: Compatibility,
        normalization: &str,
    ) -> PyResult<Self> {
        let kernel = match (position, features) {
            (Some([x, y]), None) => ops::CrfKernel::spatial(x, y),
            (Some([x, y]), Some(image)) => ops::CrfKernel::bilateral(x, y, &image.0, &thetas),
            (None, Some(features)) => ops::CrfKernel::features(&features.0, &thetas),
            (None, None) => return Err(Failure::bug("a kernel has no features").into()),
        };
        let kernel = match compatibility {
            Compatibility::Matrix(matrix) => kernel.compatibility(&matrix.get().0),
            Compatibility::Weight(weight) => kernel.weight(weight),
        };
        let all = [
            ("none", CrfNormalization::None),
            ("before", CrfNormalization::Before),
            ("after", CrfNormalization::After),
            ("symmetric", CrfNormalization::Symmetric),
        ];
        let normalization = choice("normalization", normalization, &all)?;
        Ok(Self(kernel.normalization(normalization).like_pydensecrf(true)))
    }
}

#[pyclass(frozen, module = "inbounds._native")]
struct MeanField(ops::MeanField);

#[pymethods]
impl MeanField {
    #[new]
    fn new(
        py: Python<'_>,
        gpu: &Gpu,
        shape: [usize; 4],
        kernels: Vec<Py<CrfKernel>>,
    ) -> PyResult<Self> {
        let kernels = Vec::from_iter(kernels.iter().map(|kernel| kernel.get().0.clone()));
        detached(py, || Ok(Self(ops::MeanField::new(&gpu.0, shape, &kernels)?)))
    }

    /// The probabilities after this many `iterations`.
    fn probabilities(
        &self,
        py: Python<'_>,
        logits: &Tensor,
        iterations: usize,
    ) -> PyResult<Tensor> {
        computed(py, || Ok(ops::softmax(&self.0.infer(&logits.0, iterations)?, 1)?))
    }

    /// The probabilities one iteration after these.
    fn step(&self, py: Python<'_>, logits: &Tensor, probabilities: &Tensor) -> PyResult<Tensor> {
        computed(py, || {
            let messages = self.0.messages(&probabilities.0)?;
            Ok(ops::softmax(&ops::add(&logits.0, &messages)?, 1)?)
        })
    }

    fn messages(&self, py: Python<'_>, probabilities: &Tensor) -> PyResult<Tensor> {
        computed(py, || Ok(self.0.messages(&probabilities.0)?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<CrfKernel>()?;
    module.add_class::<MeanField>()
}
