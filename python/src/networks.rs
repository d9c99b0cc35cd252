//! The layers of networks, for the PyTorch device. `half` allows `Precision::F16`.

#![allow(clippy::too_many_arguments, reason = "they are those of PyTorch's operators")]

use inbounds::Precision;
use inbounds::ops::unstable::passes::{self, Method, Table};
use inbounds::ops::{
    self, Attention, Conv2d, ConvTranspose2d, GridSample, Pool2d, SampleMode, SamplePadding,
};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::errors::{Result, choice};
use crate::ops::given;
use crate::tensor::{Tensor, computed};
use crate::work::detached;

type Pair = [usize; 2];

fn inner(tensor: Option<&Tensor>) -> Option<&inbounds::Tensor> {
    tensor.map(|own| &own.0)
}

fn with_precision<T>(half: bool, work: impl FnOnce() -> inbounds::Result<T>) -> Result<T> {
    Ok(if half { Precision::F16.scope(work) } else { work() }?)
}

/// The stride, padding, dilation and groups, and the output padding if it is transposed.
#[derive(FromPyObject)]
struct Geometry(Pair, Pair, Pair, usize, Option<Pair>);

impl Geometry {
    fn plain(&self) -> Conv2d<'static> {
        Conv2d::new().stride(self.0).padding(self.1).dilation(self.2).groups(self.3)
    }

    fn transposed(&self) -> Option<ConvTranspose2d> {
        let options = ConvTranspose2d::new().stride(self.0).padding(self.1).dilation(self.2);
        self.4.map(|extra| options.groups(self.3).output_padding(extra))
    }
}

#[pyfunction]
fn convolution(
    py: Python<'_>,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    geometry: Geometry,
    half: bool,
) -> PyResult<Tensor> {
    computed(py, || {
        with_precision(half, || match geometry.transposed() {
            None => ops::conv2d(&input.0, &weight.0, inner(bias), geometry.plain()),
            Some(options) => ops::conv_transpose2d(&input.0, &weight.0, inner(bias), options),
        })
    })
}

/// The gradients of the input, the weight and the bias, where they are `wanted`.
#[pyfunction]
fn convolution_backward(
    py: Python<'_>,
    gradient: &Tensor,
    input: &Tensor,
    weight: &Tensor,
    geometry: Geometry,
    wanted: [bool; 3],
    half: bool,
) -> PyResult<[Option<Tensor>; 3]> {
    let (Tensor(gradient), Tensor(input), Tensor(weight)) = (gradient, input, weight);
    let (plain, transposed) = (geometry.plain(), geometry.transposed());
    let of_input = || match transposed {
        None => ops::conv2d_backward_input(gradient, weight, input.shape(), plain),
        Some(own) => ops::conv_transpose2d_backward_input(gradient, weight, input.shape(), own),
    };
    let of_weight = || match transposed {
        None => ops::conv2d_backward_weight(gradient, input, weight.shape(), plain),
        Some(own) => ops::conv_transpose2d_backward_weight(gradient, input, weight.shape(), own),
    };
    let all = || {
        Ok([
            wanted[0].then(of_input).transpose()?,
            wanted[1].then(of_weight).transpose()?,
            wanted[2].then(|| ops::conv2d_backward_bias(gradient)).transpose()?,
        ])
    };
    Ok(detached(py, || with_precision(half, all))?.map(|own| own.map(Tensor)))
}

/// Each factor comes with whether it is to be transposed.
#[pyfunction]
fn product(
    py: Python<'_>,
    a: (Py<Tensor>, bool),
    b: (Py<Tensor>, bool),
    scale: f32,
    bias: Option<&Tensor>,
    is_weight: bool,
    half: bool,
) -> PyResult<Tensor> {
    let factors = [&a, &b].map(|(own, is_swapped)| (&own.get().0, *is_swapped));
    computed(py, || {
        with_precision(half, || passes::product(factors, scale, inner(bias), is_weight))
    })
}

#[pyfunction]
fn attention(
    py: Python<'_>,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    mask: Option<&Tensor>,
    causal: bool,
    scale: Option<f64>,
    half: bool,
) -> PyResult<Tensor> {
    let options = given(Attention::new().causal(causal), scale, Attention::scale);
    let options = mask.map_or(options, |mask| options.mask(&mask.0));
    computed(py, || with_precision(half, || ops::attention(&query.0, &key.0, &value.0, options)))
}

#[pyfunction]
fn softmax(py: Python<'_>, input: &Tensor, axis: usize, log: bool) -> PyResult<Tensor> {
    let function = if log { ops::log_softmax } else { ops::softmax };
    computed(py, || Ok(function(&input.0, axis)?))
}

#[pyfunction]
fn batch_statistics(py: Python<'_>, input: &Tensor, epsilon: f32) -> PyResult<[Tensor; 3]> {
    detached(py, || Ok(passes::batch_statistics(&input.0, epsilon)?.map(Tensor)))
}

#[pyfunction]
fn batch_norm(
    py: Python<'_>,
    input: &Tensor,
    mean: &Tensor,
    variance: &Tensor,
    scale: &Tensor,
    shift: &Tensor,
    epsilon: f32,
) -> PyResult<Tensor> {
    let vectors = [mean, variance, scale, shift].map(|own| &own.0);
    computed(py, || Ok(passes::batch_norm(&input.0, vectors, epsilon)?))
}

#[pyfunction]
fn batch_norm_backward(
    py: Python<'_>,
    gradient: &Tensor,
    input: &Tensor,
    mean: &Tensor,
    variance: &Tensor,
    scale: &Tensor,
    epsilon: f32,
    is_of_batch: bool,
) -> PyResult<[Tensor; 3]> {
    let vectors = [mean, variance, scale].map(|own| &own.0);
    let all = || passes::batch_norm_backward(&gradient.0, &input.0, vectors, epsilon, is_of_batch);
    detached(py, || Ok(all()?.map(Tensor)))
}

#[pyfunction]
fn normalize(
    py: Python<'_>,
    input: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    groups: Option<usize>,
    epsilon: f32,
) -> PyResult<[Tensor; 3]> {
    let parameters = [weight, bias].map(inner);
    detached(py, || Ok(passes::normalize(&input.0, parameters, groups, epsilon)?.map(Tensor)))
}

#[pyfunction]
fn normalize_backward(
    py: Python<'_>,
    gradient: &Tensor,
    input: &Tensor,
    mean: &Tensor,
    factor: &Tensor,
    weight: Option<&Tensor>,
    groups: Option<usize>,
    wanted: [bool; 3],
) -> PyResult<[Option<Tensor>; 3]> {
    let tensors = [gradient, input, mean, factor].map(|own| &own.0);
    let all = || Ok(passes::normalize_backward(tensors, inner(weight), groups, wanted)?);
    Ok(detached(py, all)?.map(|own| own.map(Tensor)))
}

/// The kernel, stride, padding and dilation, and `ceil_mode` and `count_include_pad`.
#[derive(FromPyObject)]
struct Windows(Pair, Pair, Pair, Pair, bool, bool);

impl Windows {
    fn options(&self) -> Pool2d {
        let options = Pool2d::new(self.0).stride(self.1).padding(self.2).dilation(self.3);
        options.ceil_mode(self.4).count_include_pad(self.5)
    }
}

#[pyfunction]
fn max_pool2d(py: Python<'_>, input: &Tensor, windows: Windows) -> PyResult<(Tensor, Tensor)> {
    let both = detached(py, || Ok(ops::max_pool2d_with_indices(&input.0, windows.options())?))?;
    Ok((Tensor(both.0), Tensor(both.1)))
}

#[pyfunction]
fn avg_pool2d(py: Python<'_>, input: &Tensor, windows: Windows) -> PyResult<Tensor> {
    computed(py, || Ok(ops::avg_pool2d(&input.0, windows.options())?))
}

#[pyfunction]
fn pool2d_backward(
    py: Python<'_>,
    gradient: &Tensor,
    input: &Tensor,
    indices: Option<&Tensor>,
    windows: Windows,
) -> PyResult<Tensor> {
    let (indices, options) = (inner(indices), windows.options());
    computed(py, || Ok(passes::pool2d_backward(&gradient.0, &input.0, indices, options)?))
}

/// An axis, and the fields of its [`Table`].
#[derive(FromPyObject)]
struct Resampling<'py>(usize, usize, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f32>);

#[pyfunction]
fn resample(
    py: Python<'_>,
    input: &Tensor,
    axes: Vec<Resampling<'_>>,
    backward: bool,
) -> PyResult<Tensor> {
    let mut tables = Vec::new();
    for Resampling(axis, inputs, starts, weights) in &axes {
        let (starts, weights) = (starts.as_slice()?, weights.as_slice()?);
        tables.push((*axis, Table { inputs: *inputs, starts, weights }));
    }
    computed(py, || Ok(passes::resample(&input.0, &tables, backward)?))
}

#[pyfunction]
fn grid_sample(
    py: Python<'_>,
    input: &Tensor,
    grid: &Tensor,
    mode: &str,
    padding: &str,
    align_corners: bool,
) -> PyResult<Tensor> {
    let modes = [
        ("bilinear", SampleMode::Bilinear),
        ("nearest", SampleMode::Nearest),
        ("bicubic", SampleMode::Bicubic),
    ];
    let paddings = [
        ("zeros", SamplePadding::Zeros),
        ("border", SamplePadding::Border),
        ("reflection", SamplePadding::Reflection),
    ];
    let options = GridSample::new().mode(choice("mode", mode, &modes)?);
    let options = options.padding(choice("padding", padding, &paddings)?);
    computed(py, || Ok(ops::grid_sample(&input.0, &grid.0, options.align_corners(align_corners))?))
}

#[pyfunction]
fn blend(py: Python<'_>, a: &Tensor, of_a: f64, b: &Tensor, of_b: f64) -> PyResult<Tensor> {
    computed(py, || Ok(passes::blend((&a.0, of_a), (&b.0, of_b))?))
}

/// The fields of a [`Method`].
#[derive(FromPyObject)]
enum Step {
    Sgd(f64, bool),
    AdamW([f64; 2], f64, u64),
}

/// The new weight, and then its new state.
#[pyfunction]
fn update(
    py: Python<'_>,
    weight: &Tensor,
    gradient: &Tensor,
    state: Vec<Py<Tensor>>,
    step: Step,
    learning_rate: f64,
    weight_decay: f64,
) -> PyResult<Vec<Tensor>> {
    let method = match step {
        Step::Sgd(momentum, nesterov) => Method::Sgd { momentum, nesterov },
        Step::AdamW(betas, epsilon, number) => Method::AdamW { betas, epsilon, number },
    };
    let state = Vec::from_iter(state.iter().map(|own| own.get().0.clone()));
    detached(py, || {
        let tensors = [&weight.0, &gradient.0];
        let (weight, state) = passes::update(tensors, &state, method, learning_rate, weight_decay)?;
        Ok([weight].into_iter().chain(state).map(Tensor).collect())
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(convolution, module),
        wrap_pyfunction!(convolution_backward, module),
        wrap_pyfunction!(product, module),
        wrap_pyfunction!(attention, module),
        wrap_pyfunction!(softmax, module),
        wrap_pyfunction!(batch_statistics, module),
        wrap_pyfunction!(batch_norm, module),
        wrap_pyfunction!(batch_norm_backward, module),
        wrap_pyfunction!(normalize, module),
        wrap_pyfunction!(normalize_backward, module),
        wrap_pyfunction!(max_pool2d, module),
        wrap_pyfunction!(avg_pool2d, module),
        wrap_pyfunction!(pool2d_backward, module),
        wrap_pyfunction!(resample, module),
        wrap_pyfunction!(grid_sample, module),
        wrap_pyfunction!(blend, module),
        wrap_pyfunction!(update, module),
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function?))
}
