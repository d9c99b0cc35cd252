//! Listing the elements that are not zero.

use super::layout::transpose;
use super::strided::strides;
use super::{StridedAxis, unravel};
use crate::gpu::{Axis, Call, Cost, Kernel, Span};
use crate::ops::scan::{Scan, exclusive_scan};
use crate::{DType, Result, Tensor};

pub(super) fn kernels() -> [Kernel; 2] {
    [false, true].map(|collect| Kernel::new("index/nonzero").with("collect", collect))
}

/// The `i32` coordinates of the elements of `input` that are not zero, as `[count, axes]`, in
/// row-major order. A NaN is not zero. It waits for the device, to learn the count.
///
#[doc = example!(
    "let mask = Tensor::from_slice(&gpu, [2, 3], &[0, 0, 1, 1, 0, 0])?;",
    "assert_eq!(ops::nonzero(&mask)?.to_vec::<i32>()?, [0, 2, 1, 0]);",
)]
pub fn nonzero(input: &Tensor) -> Result<Tensor> {
    let call = Call::new("nonzero", input.gpu());
    transpose(call, &nonzero_by_axis(call, input)?, &[1, 0])
}

/// As [`nonzero`], but `[axes, count]`.
pub(crate) fn nonzero_by_axis(call: Call<'_>, input: &Tensor) -> Result<Tensor> {
    let [count, collect] = kernels();
    // The elements that one invocation looks at. On a card they are one sector of memory.
    let run = if call.is_coalesced() { 8 } else { 64 };
    let (len, runs) = (input.len(), input.len().div_ceil(run));
    let mask = if input.dtype() == DType::F32 { u32::MAX >> 1 } else { u32::MAX };
    let job = |kernel, places: usize| {
        call.job(kernel, [Axis::parallel("runs", runs), Axis::parallel("places", places)])
            .param("len", len)
            .param("run", run)
            .param("mask", mask)
            .read("input", input.storage(), [len], |[runs, _]| [runs.elements(run, len)])
    };
    let own = |[runs, _]: [Span; 2]| [runs];
    let cost =
        |[runs, _]: [Span; 2]| Cost::flat(runs.len() as u64, 64, 2 * run as u64, run as u64 + 1);

    let counts = call.scratch(runs)?;
    job(count, 1)
        .read("starts", None, [runs], own)
        .write("output", &counts, [runs], own)
        .run(cost)?;
    let Scan { sums, total } = exclusive_scan(call, &counts)?;
    let found = Tensor::over(call.gpu, &[], DType::I32, total).read_words::<u32>(call.op)?[0];
    let shape = [input.shape().len(), found as usize];
    call.element_count(&shape)?;

    let positions = call.output(&shape[1..], DType::I32)?;
    job(collect, shape[1])
        .read("starts", &sums, [runs], own)
        .update("output", positions.storage(), [shape[1]], |[_, places]| [places])
        .run(cost)?;
    let axes: Vec<_> = input
        .shape()
        .iter()
        .zip(strides(input.shape()))
        .map(|(&size, stride)| StridedAxis { size, stride })
        .collect();
    unravel(call, &positions, &axes)
}
