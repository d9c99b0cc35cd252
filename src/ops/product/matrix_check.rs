//! The product on which the kernels on cooperative matrices are checked.

use super::method::Method;
use super::{Epilogue, multiply};
use crate::Result;
use crate::gpu::{Call, Matrices, hooks};
use crate::ops::matrices::eighths;
use crate::ops::{Activation, Strided};

/// Several workgroups of many steps, where a race has room to show, with tiles that end part-way.
const ROWS: usize = 200;
const COLUMNS: usize = 140;
const DEPTH: usize = 300;

/// Whether each kernel in this form gives what a plain one does.
pub(super) fn agrees(call: Call<'_>, matrices: Matrices) -> Result<bool> {
    let (a, b) = (eighths(call, [ROWS, DEPTH], 0)?, eighths(call, [DEPTH, COLUMNS], 0)?);
    // The smooth activations have a pipeline of their own, which the driver may build otherwise.
    for activation in [Activation::Identity, Activation::Silu] {
        let result_of = |method: Method| {
            // Or a kernel that wrote nothing would pass with the last one's result.
            let output = call.filled(&[ROWS, COLUMNS], f32::NAN)?;
            let epilogue = Epilogue { activation, ..Epilogue::default() };
            multiply(call, &[method], [&a, &b], epilogue, &Strided::from(&output))?;
            output.to_vec::<f32>()
        };
        let want = result_of(Method::PLAIN)?;
        for method in Method::on_matrices(matrices) {
            let got =
                hooks::autotune_result(call, format!("checking {method}"), || result_of(method))?;
            let is_close =
                |(got, want): (&f32, &f32)| (got - want).abs() <= 1e-4 * want.abs().max(1.0);
            if !got.iter().zip(&want).all(is_close) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
