//! For this repository's own tests and benchmarks: the controls of `gpu::hooks`, and ways to read
//! and run kernels. Anything here may change or go.

use std::ops::Range;

pub use crate::files::{Metadata, Reader, write_tensors};
pub use crate::gpu::hooks::controls::*;
use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::ops::{Activation, Epilogue, Strided, product};
pub use crate::variants::Variant;
use crate::variants::all as kernels;
#[cfg(feature = "vision")]
pub use crate::vision::steps::Scene;
use crate::{DType, Result, Tensor};

/// The name and the WGSL of every kernel variant.
pub fn kernel_sources() -> Result<Vec<(String, String)>> {
    kernels().map(|kernel| Ok((kernel.to_string(), kernel.source()?.text))).collect()
}

/// The WGSL of the library's kernel `name`, with constants that choose by name.
pub fn kernel_source(
    name: &'static str,
    constants: &[(&'static str, &'static str)],
) -> Result<String> {
    let kernel = constants.iter().fold(Kernel::new(name), |kernel, own| kernel.with(own.0, own.1));
    Ok(kernel.source()?.text)
}

/// The name of every kernel variant, and its IR under the checker.
pub fn instrumented_kernels() -> Result<Vec<(String, naga::Module)>> {
    kernels().map(|kernel| Ok((kernel.to_string(), kernel.instrumented()?))).collect()
}

/// The IR that a user's kernel runs as, with or without the checker.
pub fn instrumented_custom(
    kernel: &crate::custom::Kernel,
    check: bool,
) -> Result<naga::Module, String> {
    kernel.program.instrumented(check)
}

/// Runs `source` as if it were one of the library's kernels, one invocation for each of the
/// `elements` of `input` and `output`, in workgroups of 64.
pub fn run_as_library(name: &'static str, source: &str, input: &Tensor) -> Result<Tensor> {
    let (call, len) = (Call::new(name, input.gpu()), input.len());
    let output = call.output(input.shape(), DType::F32)?;
    let kernel = Kernel::from_text(name, source.to_owned().leak());
    call.job(kernel, [Axis::parallel("elements", len).granule(64)])
        .read("input", input.storage(), [len], |tile| tile)
        .write("output", output.storage(), [len], |tile| tile)
        .run(|[elements]| Cost::flat(elements.len() as u64, 64, 2, 0))?;
    Ok(output)
}

/// Every tensor of a safetensors file as an ONNX value, by name.
#[cfg(feature = "onnx")]
pub fn read_values(op: &'static str, file: &Reader) -> Result<Vec<(String, crate::onnx::Value)>> {
    crate::onnx::read_values(op, file)
}

/// A tensor, a slice of each of its axes, and then an order of them.
pub type View<'a> = (&'a Tensor, &'a [Range<usize>], &'a [usize]);

/// The matrix product with all that it can fuse, which only models otherwise reach.
pub fn fused_product(
    factors: [View<'_>; 2],
    scale: f32,
    bias_gain_residual: [Option<&Tensor>; 3],
    activation: Activation,
    order: Option<&[usize]>,
) -> Result<Tensor> {
    let call = Call::new("fused_product", factors[0].0.gpu());
    let [a, b] = factors.map(|(tensor, slices, order)| {
        let slice = |view: Strided, (axis, range)| view.slice(call, axis, range);
        slices.iter().cloned().enumerate().try_fold(tensor.into(), slice)?.permute(call, order)
    });
    let fused = bias_gain_residual.map(|tensor| tensor.map(Strided::from));
    let [bias, gain, residual] = fused.each_ref().map(Option::as_ref);
    product(call, &a?, &b?, Epilogue { scale, bias, gain, residual, activation, order })
}

/// Runs the benchmarks' baseline in one launch, with an invocation for each output element.
pub fn run_baseline(
    template: &'static str,
    direction: &'static str,
    [a, b]: [&Tensor; 2],
    shape: &[usize],
    params: &[(&'static str, usize)],
) -> Result<Tensor> {
    let call = Call::new("baseline", a.gpu());
    let output = call.output(shape, DType::F32)?;
    let job = call.job(Kernel::from_text("baseline", template).with("direction", direction), []);
    (params.iter().fold(job, |job, &(name, value)| job.param(name, value)))
        .read("a", a.storage(), [a.len()], |[]| [a.len().into()])
        .read("b", b.storage(), [b.len()], |[]| [b.len().into()])
        .write("output", output.storage(), [output.len()], |[]| [output.len().into()])
        .run(|[]| Cost::flat(output.len() as u64, 64, 1 << 12, 0))?;
    Ok(output)
}
