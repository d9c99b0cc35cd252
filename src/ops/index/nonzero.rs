//! Listing the elements that are not zero.

use super::locate::coordinates;
use super::strided::strides;
use crate::gpu::{Axis, Call, Cost, Kernel, Span, kernel};
use crate::ops::scan::{Scan, exclusive_scan};
use crate::{DType, Result, Tensor};

/// The elements that one invocation looks at.
const RUN: usize = 64;

pub(super) fn kernels() -> [Kernel; 2] {
    [0, 1].map(|collect| kernel!("index/nonzero").with("run", RUN).with("collect", collect))
}

/// The `i32` coordinates `[rank, count]` of the elements that are not zero, in row-major order.
/// A NaN is not zero. Waits for the count.
pub(crate) fn nonzero(input: &Tensor) -> Result<Tensor> {
    let (call, [count, collect]) = (Call::new("nonzero", input.gpu()), kernels());
    let (len, runs) = (input.len(), input.len().div_ceil(RUN));
    let mask = if input.dtype() == DType::F32 { u32::MAX >> 1 } else { u32::MAX };
    let job = |kernel, places: usize| {
        call.job(kernel, [Axis::parallel("runs", runs), Axis::parallel("places", places)])
            .param("len", len)
            .param("mask", mask)
            .read("input", input.storage(), [len], |[runs, _]| [runs.elements(RUN, len)])
    };
    let own = |[runs, _]: [Span; 2]| [runs];
    let cost =
        |[runs, _]: [Span; 2]| Cost::flat(runs.len() as u64, 64, 2 * RUN as u64, RUN as u64 + 1);

    let counts = call.scratch(runs)?;
    job(count, 1)
        .read("starts", None, [runs], own)
        .write("output", &counts, [runs], own)
        .run(cost)?;
    let Scan { sums, total } = exclusive_scan(call, &counts)?;
    let found = Tensor::over(call.gpu, &[], DType::I32, total).read_words::<u32>(call.op)?[0];
    let shape = [input.shape().len(), found as usize];
    call.element_count(&shape)?;

    let positions = call.scratch(shape[1])?;
    job(collect, shape[1])
        .read("starts", &sums, [runs], own)
        .update("output", &positions, [shape[1]], |[_, places]| [places])
        .run(cost)?;
    let axes: Vec<_> =
        input.shape().iter().zip(strides(input.shape())).map(|(&n, s)| [n, s]).collect();
    Ok(Tensor::over(call.gpu, &shape, DType::I32, coordinates(call, &positions, &axes)?))
}
