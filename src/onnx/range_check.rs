//! The range check that keeps narrow integers from wrapping.

use std::ops::RangeInclusive;

use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::{DType, Error, Result, Tensor};

pub(super) fn kernel() -> Kernel {
    Kernel::new("onnx/range_check")
}

/// A copy of `input` that carries a fault if an element is outside the range of the type `name`.
pub(super) fn range_checked(
    call: Call<'_>,
    input: &Tensor,
    range: RangeInclusive<i32>,
    name: &'static str,
) -> Result<Tensor> {
    call.expect("input", input, DType::I32)?;
    let (output, len, op) = (call.output(input.shape(), DType::I32)?, input.len(), call.op);
    call.job(kernel(), [Axis::parallel("elements", len)])
        .param("least", i64::from(*range.start()))
        .param("most", i64::from(*range.end()))
        .read("input", input.storage(), [len], |tile| tile)
        .write("output", output.storage(), [len], |tile| tile)
        .on_report(move |words| {
            let message = format!("element {} does not fit {name}", words[0] - 1);
            Err(Error::InvalidData { op, message })
        })
        .run(|[elements]| Cost::flat(elements.len() as u64, 64, 2, 0))?;
    Ok(output)
}
