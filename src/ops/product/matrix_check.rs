//! The product on which the kernels on cooperative matrices are checked.

use super::method::Method;
use super::{Epilogue, ProductActivation, multiply};
use crate::gpu::{Call, Matrices, hooks};
use crate::ops::Strided;
use crate::{DType, Result, Tensor};

/// Several workgroups of many steps, where a race has room to show, with tiles that end part-way.
const ROWS: usize = 200;
const COLUMNS: usize = 140;
const DEPTH: usize = 300;

/// Whether each kernel in this form gives what a plain one does.
pub(super) fn agrees(call: Call<'_>, matrices: Matrices) -> Result<bool> {
    // Eighths from −1 to 1 multiply and add exactly, in `f16` and in any order.
    let operand = |shape: [usize; 2]| {
        let eighths = |at: usize| (at * at % 1009 % 17) as f32 / 8.0 - 1.0;
        let values: Vec<_> = (0..shape[0] * shape[1]).map(eighths).collect();
        Tensor::from_slice(call.gpu, shape, &values).map(|tensor| Strided::from(&tensor))
    };
    let (a, b) = (operand([ROWS, DEPTH])?, operand([DEPTH, COLUMNS])?);
    // The smooth activations have a pipeline of their own, which the driver may build otherwise.
    for activation in [ProductActivation::Identity, ProductActivation::Silu] {
        let result_of = |method: Method| {
            let output = call.output(&[ROWS, COLUMNS], DType::F32)?;
            // Or a kernel that wrote nothing would pass with the last one's result.
            call.fill(output.storage(), f32::NAN.to_bits())?;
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
