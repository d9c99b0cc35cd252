//! `inbounds._native`: the private extension module under the Python package beside it.
//!
//! Nothing here calls back into Python, so no lock of the library's ever waits for the GIL.

mod arrays;
mod crf;
mod errors;
mod networks;
mod notices;
mod onnx;
mod ops;
mod soft_nms;
mod tensor;
mod train;
mod vision;
mod work;

use std::ffi::OsString;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the `inbounds` command, and says whether it succeeded.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> bool {
    py.detach(|| inbounds::cli::main(arguments) == ExitCode::SUCCESS)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    arrays::register(module)?;
    crf::register(module)?;
    networks::register(module)?;
    notices::register(module)?;
    onnx::register(module)?;
    ops::register(module)?;
    soft_nms::register(module)?;
    tensor::register(module)?;
    train::register(module)?;
    vision::register(module)?;
    work::register(module)
}
