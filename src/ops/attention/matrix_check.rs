//! The attention on which the kernel on cooperative matrices is checked.

use super::fused::forward_by;
use super::method::Method;
use super::problem::{EmptyRows, MaskedFill, Problem};
use crate::Result;
use crate::gpu::{Call, Matrices, hooks};
use crate::ops::Strided;
use crate::ops::matrices::eighths;

/// Several workgroups of many steps, where a race has room to show, with tiles that end part-way.
const ROWS: usize = 200;
const KEYS: usize = 300;
const WIDTH: usize = 72;

/// Whether the kernel in this form gives what a plain one does.
pub(super) fn agrees(call: Call<'_>, matrices: Matrices) -> Result<bool> {
    // Products of eighths add up exactly, so both kernels round the same weights to `f16`.
    let operand = |rows: usize, seed: usize| eighths(call, [rows, WIDTH], seed);
    let problem = Problem {
        query: operand(ROWS, 1)?,
        key: operand(KEYS, 2)?,
        value: operand(KEYS, 3)?,
        mask: None,
        fill: MaskedFill::default(),
        scale: 0.5,
        causal: false,
        empty_rows: EmptyRows::Zero,
    };
    let result_of = |method: Method| {
        // Or a kernel that wrote nothing would pass with the last one's result.
        let output = call.filled(&[ROWS, WIDTH], f32::NAN)?;
        forward_by(call, &problem, &Strided::from(&output), |_, _| Ok(method))?;
        output.to_vec::<f32>()
    };
    let want = result_of(Method::PLAIN_HALF)?;
    let compute = || result_of(Method::Matrix(matrices));
    let got = hooks::autotune_result(call, "checking attention on matrix-f16", compute)?;
    // A weight that lies between two `f16` may still go either way.
    Ok(got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= 1.0 / 1024.0))
}
