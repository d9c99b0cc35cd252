//! Checking each kernel on cooperative matrices against a plain one, before a device uses it.
//!
//! naga's SPIR-V declares Vulkan's memory model for them, but never makes stores to workgroup
//! memory visible, so a driver may legally give them stale tiles.

use std::collections::HashMap;
use std::sync::Mutex;

use super::Strided;
use crate::gpu::{Call, Kernel, Matrices};
use crate::sync::lock;
use crate::{Error, Gpu, Result, Tensor, notice};

/// The scratch that a check may count on.
const CHECK_BYTES: u64 = 1 << 20;

/// For each kernel that was tried, the one of the policy's forms that gave the right result.
#[derive(Default)]
struct Verdicts(Mutex<HashMap<&'static str, Option<Matrices>>>);

/// Every form that a device may have.
pub(super) fn all() -> impl Iterator<Item = Matrices> {
    let forms = [(8, 128), (8, 256), (16, 128), (16, 256)].into_iter();
    forms.map(|(side, workgroup_size)| Matrices { side, workgroup_size })
}

/// The kernel `name` in this form.
pub(super) fn kernel(name: &'static str, Matrices { side, workgroup_size }: Matrices) -> Kernel {
    let kernel = Kernel::new(name).with("side", side).with("workgroup_size", workgroup_size);
    kernel.with("half", 1).with("cooperative", 1)
}

/// The most loop steps that `shared/cooperative.wgsl` takes for a sum of so many terms.
pub(super) fn loop_steps(terms: u64) -> u64 {
    6 * terms.div_ceil(32) + 68
}

/// The form in which this call may use the kernel for `work`: the first that `agrees` with a plain
/// kernel. That is settled once for each device, and the call that settles it waits.
pub(super) fn checked(
    call: Call<'_>,
    work: &'static str,
    agrees: impl FnMut(Matrices) -> Result<bool>,
) -> Result<Option<Matrices>> {
    let gpu = call.gpu;
    if !gpu.uses_half() || gpu.policy().matrices.is_empty() {
        return Ok(None);
    }
    // In a forked child, the lock may be held for good.
    gpu.ensure_alive()?;
    let verdicts = &gpu.extension::<Verdicts>().0;
    if let Some(&verdict) = lock(verdicts).get(work) {
        return Ok(verdict);
    }
    // Memory that is short fails this call and settles nothing, or it would decide later results.
    let outcome = gpu.unprofiled(|| first_right(gpu, agrees))?;
    let mut verdicts = lock(verdicts);
    if let Some(&verdict) = verdicts.get(work) {
        return Ok(verdict);
    }
    verdicts.insert(work, outcome.clone().ok());
    drop(verdicts);
    let warn = |reason: &String| {
        notice::warn(format_args!(
            "{}: on {}, the {work} kernel on cooperative matrices {reason}; plain f16 is used in \
             its place",
            call.op,
            gpu.adapter()
        ));
    };
    Ok(outcome.inspect_err(warn).ok())
}

/// What [`checked`] settled, if it has.
pub(super) fn settled(gpu: &Gpu, work: &str) -> Option<Matrices> {
    *lock(&gpu.extension::<Verdicts>().0).get(work)?
}

/// Whether any kernel has failed its check on `gpu`.
pub(crate) fn any_failed(gpu: &Gpu) -> bool {
    lock(&gpu.extension::<Verdicts>().0).values().any(Option::is_none)
}

/// The first form that `agrees`, or why the last did not.
fn first_right(
    gpu: &Gpu,
    mut agrees: impl FnMut(Matrices) -> Result<bool>,
) -> Result<Result<Matrices, String>> {
    let mut reason = "cannot be checked within so small a budget".to_owned();
    for &matrices in
        gpu.policy().matrices.iter().filter(|_| gpu.policy().scratch_bytes >= CHECK_BYTES)
    {
        reason = match agrees(matrices) {
            Ok(true) => return Ok(Ok(matrices)),
            Ok(false) => "gives a wrong result".into(),
            Err(error @ Error::Shader { .. }) => format!("does not compile ({error})"),
            Err(error) => return Err(error),
        };
    }
    Ok(Err(reason))
}

/// An operand for a check. Eighths from −1 to 1 multiply and add exactly, in `f16` and in any order.
pub(super) fn eighths(call: Call<'_>, shape: [usize; 2], seed: usize) -> Result<Strided> {
    let eighth = |at: usize| ((at + seed) * at % 1009 % 17) as f32 / 8.0 - 1.0;
    let values: Vec<_> = (0..shape[0] * shape[1]).map(eighth).collect();
    Ok(Strided::from(&Tensor::from_slice(call.gpu, shape, &values)?))
}
