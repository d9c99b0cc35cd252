//! What tests and benchmarks may ask of a device, and do to it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering;

use super::{Allocations, CLOCK_READINGS, ClockReading, Counters, FORCED_METHOD, ForcedMethod};
use super::{MethodFaults, NEEDED_KERNELS};
use crate::Result;
use crate::gpu::{AdapterKind, Gpu, GpuOptions, Kernel, Program, pipeline};
use crate::sync::lock;

/// Options for a device that works as an adapter of this `kind` would, whatever it really is.
/// `INBOUNDS_TEST_POLICY`, as `card` or `software`, does so for every other device.
pub fn with_policy_of(kind: AdapterKind, mut options: GpuOptions) -> GpuOptions {
    options.policy = Some(kind);
    options
}

/// The kernel variants that `work` would compile on a fresh device.
pub fn kernels_needed_by(work: impl FnOnce()) -> BTreeSet<String> {
    NEEDED_KERNELS.set(Some(Vec::new()));
    work();
    NEEDED_KERNELS.take().into_iter().flatten().collect()
}

/// How many pipelines `gpu` has compiled.
pub fn compiled_pipelines(gpu: &Gpu) -> usize {
    compiled_kernels(gpu).len()
}

/// The kernel variants that `gpu` has compiled.
pub fn compiled_kernels(gpu: &Gpu) -> Vec<String> {
    lock(&gpu.0.pipelines.cache).keys().map(Kernel::to_string).collect()
}

/// From now on, `gpu` compiles the library's kernels without wgpu's bounds checks.
///
/// # Safety
///
/// Every kernel that then runs must stay within its buffers and arrays.
#[allow(unsafe_code)]
pub unsafe fn drop_bounds_checks(gpu: &Gpu) {
    gpu.0.hooks.drops_bounds_checks.store(true, Ordering::Relaxed);
    lock(&gpu.0.pipelines.cache).clear();
}

/// The adapter's place on the PCI bus, such as `0000:01:00.0`. Empty if the driver does not say.
pub fn pci_address(gpu: &Gpu) -> String {
    gpu.0.device.adapter_info().device_pci_bus_id
}

/// How many batches `gpu` has submitted.
pub fn submissions(gpu: &Gpu) -> u64 {
    gpu.0.queue.submissions()
}

/// How often a device has done the things that a steady loop should, or should not, repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// Buffers created, staging too.
    pub buffers: u64,
    /// Bind groups created.
    pub bind_groups: u64,
    /// Recordings replayed.
    pub replays: u64,
    /// Waits for a result, or for all work.
    pub waits: u64,
}

/// The counts of `gpu` so far.
pub fn counts(gpu: &Gpu) -> Counts {
    let Counters { buffers, bind_groups, replays, waits } = &gpu.0.hooks.counters;
    let [buffers, bind_groups, replays, waits] =
        [buffers, bind_groups, replays, waits].map(|counter| counter.load(Ordering::Relaxed));
    Counts { buffers, bind_groups, replays, waits }
}

/// The device and the queue under `gpu`, for timing wgpu alone.
pub fn wgpu_handles(gpu: &Gpu) -> (wgpu::Device, wgpu::Queue) {
    (gpu.0.device.clone(), gpu.0.queue.submitter.queue.clone())
}

/// Makes the coming allocations with these numbers fail, counting from 0. Returns how many were
/// asked for since the last call.
pub fn fail_allocations(gpu: &Gpu, failing: Range<u64>) -> u64 {
    std::mem::replace(&mut *lock(&gpu.0.hooks.allocations), Allocations { count: 0, failing }).count
}

/// Makes the next compute pass end early while the driver reports success, as Metal's does when
/// its watchdog kills work.
pub fn kill_next_pass(gpu: &Gpu) {
    gpu.0.hooks.kills_next_pass.store(true, Ordering::Relaxed);
}

/// Destroys the device, as a driver reset would.
pub fn lose_device(gpu: &Gpu) {
    // `wgpu::Device::destroy` also unmaps every buffer, and so races with other threads' calls.
    gpu.0.device.as_core().expect("a native device").destroy();
}

/// Runs `work` with this thread's timings reading, in turn and round again, these wall times and
/// these timestamps in nanoseconds.
pub fn with_fake_clock<T>(readings: &[ClockReading], work: impl FnOnce() -> T) -> T {
    CLOCK_READINGS.set(readings.to_vec());
    let result = work();
    CLOCK_READINGS.take();
    result
}

/// Runs `work` with the method `name` for each of its convolutions and matrix products that has
/// one of that name. Also returns the names of all the methods that they have.
pub fn with_conv_method<T>(name: &str, work: impl FnOnce() -> T) -> (T, Vec<String>) {
    FORCED_METHOD.set(Some(ForcedMethod { wanted: name.into(), offered: Vec::new() }));
    let result = work();
    (result, FORCED_METHOD.take().unwrap_or_default().offered)
}

/// What goes wrong with a method when the tuner first tries it.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It returns an error.
    Fails,
    /// One of its values is off by this much.
    Off(f32),
}

/// Gives each method the fault that `faults` returns for its name, if `gpu` tunes.
pub fn inject_method_faults(gpu: &Gpu, faults: MethodFaults) {
    *lock(&gpu.0.hooks.method_faults) = Some(faults);
}

/// The methods that the tuner of `gpu` has tried since the last call.
pub fn tried_methods(gpu: &Gpu) -> Vec<String> {
    std::mem::take(&mut *lock(&gpu.0.hooks.tried_methods))
}

impl Kernel {
    /// A kernel that is no file of `shaders/`, though it may include those.
    pub(crate) fn from_text(name: &'static str, text: &'static str) -> Self {
        Self { text: Some(text), ..Self::new(name) }
    }

    /// Its IR under the checker.
    pub(crate) fn instrumented(&self) -> Result<naga::Module> {
        Ok(pipeline::translate(self, &self.source()?, true)?.0)
    }
}

impl Program {
    /// The IR that it runs as, with or without the checker.
    pub(crate) fn instrumented(&self, check: bool) -> Result<naga::Module, String> {
        Ok(self.shader(check, &Default::default())?.module)
    }
}
