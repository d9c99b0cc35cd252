//! Hooks for this repository's own tests and benchmarks. Anything here may change or go.

mod tuning;

use std::ops::Range;

pub use tuning::{Fault, plant_in_tuner, tried_methods};
pub(crate) use tuning::{TunerPlants, tried};

use crate::gpu::{Axis, Call, Cost, Kernel};
pub use crate::gpu::{kernels_needed_by, with_planted_clock};
pub use crate::notice::with_warnings;
pub use crate::ops::forced::with_conv_method;
use crate::variants::all as kernels;
use crate::{AdapterKind, DType, Gpu, GpuOptions, Result, Tensor};

/// Options for a device that works as an adapter of this `kind` would, whatever it really is.
/// `INBOUNDS_TEST_POLICY`, as `card` or `software`, does so for every other device.
pub fn with_policy_of(kind: AdapterKind, mut options: GpuOptions) -> GpuOptions {
    options.policy = Some(kind);
    options
}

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
    kernels().map(|kernel| Ok((kernel.to_string(), crate::gpu::instrumented(&kernel)?))).collect()
}

/// The IR that a user's kernel runs as, with or without the checker.
pub fn instrumented_custom(
    kernel: &crate::custom::Kernel,
    check: bool,
) -> Result<naga::Module, String> {
    kernel.program().instrumented(check)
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

/// Runs the benchmarks' baseline in one launch, with an invocation for each output element.
pub fn run_baseline(
    template: &'static str,
    direction: usize,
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

/// How many pipelines `gpu` has compiled.
pub fn compiled_pipelines(gpu: &Gpu) -> usize {
    gpu.compiled_kernels().len()
}

/// The kernel variants that `gpu` has compiled.
pub fn compiled_kernels(gpu: &Gpu) -> Vec<String> {
    gpu.compiled_kernels()
}

/// From now on, `gpu` compiles the library's kernels without wgpu's bounds checks.
///
/// # Safety
///
/// Every kernel that then runs must stay within its buffers and arrays.
#[allow(unsafe_code)]
pub unsafe fn drop_bounds_checks(gpu: &Gpu) {
    gpu.drop_bounds_checks();
}

/// The adapter's place on the PCI bus, such as `0000:01:00.0`. Empty if the driver does not say.
pub fn pci_address(gpu: &Gpu) -> String {
    gpu.pci_address()
}

/// How many batches `gpu` has submitted.
pub fn submissions(gpu: &Gpu) -> u64 {
    gpu.submissions()
}

/// Makes the coming allocations with these numbers fail, counting from 0. Returns how many were
/// asked for since the last call.
pub fn fail_allocations(gpu: &Gpu, turns: Range<u64>) -> u64 {
    gpu.fail_allocations(turns)
}

/// Makes the next compute pass end early while the driver reports success, as Metal's does when
/// its watchdog kills work.
pub fn kill_next_pass(gpu: &Gpu) {
    gpu.kill_next_pass();
}

/// Destroys the device, as a driver reset would.
pub fn lose_device(gpu: &Gpu) {
    gpu.destroy();
}
