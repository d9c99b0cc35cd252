//! The general operators of the PyTorch device: elementwise, indexing, sorting and random numbers.

use inbounds::DType;
use inbounds::ops::unstable::primitives::{self, Argument};
use inbounds::ops::{self, Comparison, PadMode, ScatterMode, SortOrder};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};

use crate::errors::{Failure, choice};
use crate::tensor::{Gpu, Tensor, computed};
use crate::work::detached;

pub fn dtype(is_float: bool) -> DType {
    if is_float { DType::F32 } else { DType::I32 }
}

fn no_tensor(name: &str) -> Failure {
    Failure::bad_argument(format!("{name} needs a tensor among its operands"))
}

/// The function that the shaders call `name`. A `float` stands for an `f32`, and an `int` for an `i32`.
#[pyfunction]
#[pyo3(signature = (name, gives_floats, *operands))]
fn elementwise(name: &str, gives_floats: bool, operands: &Bound<'_, PyTuple>) -> PyResult<Tensor> {
    let (mut gpu, mut arguments) = (None, Vec::with_capacity(4));
    let held = Vec::from_iter(operands);
    for operand in &held {
        arguments.push(if let Ok(tensor) = operand.cast::<Tensor>() {
            gpu = gpu.or(Some(tensor.get().0.gpu()));
            Argument::Tensor(&tensor.get().0)
        } else if let Ok(float) = operand.cast::<PyFloat>() {
            Argument::Bits((float.value() as f32).to_bits())
        } else {
            Argument::Bits(operand.extract::<i32>()?.cast_unsigned())
        });
    }
    let gpu = gpu.ok_or_else(|| no_tensor(name))?;
    let dtype = dtype(gives_floats);
    computed(operands.py(), || Ok(primitives::elementwise(gpu, name, &arguments, dtype)?))
}

#[derive(FromPyObject)]
enum Operand {
    Tensor(Py<Tensor>),
    Number(f64),
}

/// The operator `name` of `inbounds::ops`. A number takes the type of the last tensor.
#[pyfunction]
#[pyo3(signature = (name, *operands))]
fn apply(py: Python<'_>, name: &str, operands: Vec<Operand>) -> PyResult<Tensor> {
    let like = operands.iter().rev().find_map(|operand| match operand {
        Operand::Tensor(tensor) => Some(&tensor.get().0),
        Operand::Number(_) => None,
    });
    let like = like.ok_or_else(|| no_tensor(name))?;
    computed(py, || {
        let tensor = |operand: &Operand| match *operand {
            Operand::Tensor(ref tensor) => Ok(tensor.get().0.clone()),
            Operand::Number(x) if like.dtype() == DType::I32 && f64::from(x as i32) == x => {
                inbounds::Tensor::full(like.gpu(), [], x as i32)
            }
            Operand::Number(x) => inbounds::Tensor::full(like.gpu(), [], x as f32),
        };
        macro_rules! binary {
            ($b:expr, $a:expr) => {
                match name {
                    "add" => ops::add($a, $b),
                    "sub" => ops::sub($a, $b),
                    "mul" => ops::mul($a, $b),
                    "div" => ops::div($a, $b),
                    "pow" => ops::pow($a, $b),
                    "maximum" => ops::maximum($a, $b),
                    _ => ops::compare($a, choice("name", name, &COMPARISONS)?, $b),
                }
            };
        }
        Ok(match &operands[..] {
            [a] => choice("name", name, &UNARY)?(&tensor(a)?),
            [a, Operand::Number(b)] => binary!(*b, &tensor(a)?),
            [a, b] => binary!(&tensor(b)?, &tensor(a)?),
            [a, b, c] if name == "select" => ops::select(&tensor(a)?, &tensor(b)?, &tensor(c)?),
            _ => return Err(Failure::bad_argument(format!("{name} has the wrong operands"))),
        }?)
    })
}

type Unary = fn(&inbounds::Tensor) -> inbounds::Result<inbounds::Tensor>;

const UNARY: [(&str, Unary); 4] =
    [("abs", ops::abs), ("exp", ops::exp), ("neg", ops::neg), ("sqrt", ops::sqrt)];

const COMPARISONS: [(&str, Comparison); 4] = [
    ("eq", Comparison::Equal),
    ("ne", Comparison::NotEqual),
    ("lt", Comparison::Less),
    ("gt", Comparison::Greater),
];

#[pyfunction]
fn full(gpu: &Gpu, shape: Vec<usize>, value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let py = value.py();
    if let Ok(float) = value.cast::<PyFloat>() {
        let value = float.value() as f32;
        return computed(py, || Ok(inbounds::Tensor::full(&gpu.0, shape, value)?));
    }
    let value = value.extract::<i32>()?;
    computed(py, || Ok(inbounds::Tensor::full(&gpu.0, shape, value)?))
}

#[pyfunction]
fn random(
    py: Python<'_>,
    gpu: &Gpu,
    shape: Vec<usize>,
    seed: u64,
    is_normal: bool,
) -> PyResult<Tensor> {
    let draw = if is_normal { ops::randn } else { ops::rand };
    computed(py, || Ok(draw(&gpu.0, shape, seed)?))
}

#[pyfunction]
fn concat(py: Python<'_>, tensors: Vec<Py<Tensor>>, axis: usize) -> PyResult<Tensor> {
    computed(py, || Ok(ops::concat(tensors.iter().map(|tensor| &tensor.get().0), axis)?))
}

#[pyfunction]
fn flip(py: Python<'_>, input: &Tensor, axes: Vec<usize>) -> PyResult<Tensor> {
    computed(py, || Ok(ops::flip(&input.0, axes)?))
}

#[pyfunction]
fn pad(py: Python<'_>, input: &Tensor, amounts: Vec<[usize; 2]>, value: f64) -> PyResult<Tensor> {
    computed(py, || Ok(ops::pad(&input.0, amounts, PadMode::Constant(value))?))
}

#[pyfunction]
fn triangle(py: Python<'_>, input: &Tensor, diagonal: isize, is_upper: bool) -> PyResult<Tensor> {
    let keep = if is_upper { ops::triu } else { ops::tril };
    computed(py, || Ok(keep(&input.0, diagonal)?))
}

#[pyfunction]
fn cumsum(py: Python<'_>, input: &Tensor, axis: usize) -> PyResult<Tensor> {
    computed(py, || Ok(ops::cumsum(&input.0, axis)?))
}

/// The position of the largest value along `axis`, or else of the smallest.
#[pyfunction]
fn arg_extreme(py: Python<'_>, input: &Tensor, axis: usize, is_largest: bool) -> PyResult<Tensor> {
    let find = if is_largest { ops::argmax } else { ops::argmin };
    computed(py, || Ok(find(&input.0, axis)?))
}

#[pyfunction]
fn sort(
    py: Python<'_>,
    input: &Tensor,
    axis: usize,
    descending: bool,
) -> PyResult<(Tensor, Tensor)> {
    let order = if descending { SortOrder::Descending } else { SortOrder::Ascending };
    let (values, indices) = detached(py, || Ok(ops::sort(&input.0, axis, order)?))?;
    Ok((Tensor(values), Tensor(indices)))
}

#[pyfunction]
fn top_k(py: Python<'_>, input: &Tensor, k: usize) -> PyResult<(Tensor, Tensor)> {
    let (values, indices) = detached(py, || Ok(ops::top_k(&input.0, k)?))?;
    Ok((Tensor(values), Tensor(indices)))
}

#[pyfunction]
fn nonzero(py: Python<'_>, input: &Tensor) -> PyResult<Tensor> {
    computed(py, || Ok(ops::nonzero(&input.0)?))
}

#[pyfunction]
fn gather_along(py: Python<'_>, input: &Tensor, axis: usize, indices: &Tensor) -> PyResult<Tensor> {
    computed(py, || Ok(ops::gather_along(&input.0, axis, &indices.0)?))
}

/// `ops::scatter` along `axis`, or with none `ops::scatter_nd`.
#[pyfunction]
fn scatter(
    py: Python<'_>,
    input: &Tensor,
    axis: Option<usize>,
    indices: &Tensor,
    updates: &Tensor,
    mode: &str,
) -> PyResult<Tensor> {
    let modes = [
        ("replace", ScatterMode::Replace),
        ("sum", ScatterMode::Add),
        ("prod", ScatterMode::Multiply),
        ("amin", ScatterMode::Min),
        ("amax", ScatterMode::Max),
    ];
    let mode = choice("mode", mode, &modes)?;
    computed(py, || {
        Ok(match axis {
            Some(axis) => ops::scatter(&input.0, axis, &indices.0, &updates.0, mode)?,
            None => ops::scatter_nd(&input.0, &indices.0, &updates.0, mode)?,
        })
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    macro_rules! add {
        ($($function:ident),*) => {$(module.add_function(wrap_pyfunction!($function, module)?)?;)*};
    }
    add!(elementwise, apply, full, random, concat, flip, pad, triangle, cumsum, arg_extreme);
    add!(sort, top_k, nonzero, gather_along, scatter);
    Ok(())
}
