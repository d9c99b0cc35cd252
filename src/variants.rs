//! The list of all kernel variants, for `inbounds doctor` and for the tests that compile each one.

use crate::gpu::{Call, Kernel, Lanes, Matrices, Policy};
use crate::{Gpu, Result};

/// One variant of one of the library's kernels.
#[derive(Clone, Debug)]
pub struct Variant(Kernel);

impl Variant {
    /// Every variant that `gpu` can be given.
    pub fn all_for(gpu: &Gpu) -> Vec<Self> {
        all().filter(|kernel| suits(kernel, gpu.policy())).map(Self).collect()
    }

    /// Its file's name, and then its constants.
    pub fn name(&self) -> String {
        self.0.to_string()
    }

    /// Has the driver compile it, as its first use would.
    pub(crate) fn compile(&self, gpu: &Gpu) -> Result<()> {
        Call::new("Variant::compile", gpu).prepare(&self.0)
    }
}

pub(crate) fn all() -> impl Iterator<Item = Kernel> {
    let frames = [false, true].map(crate::frame::letterbox_kernel);
    let bytes = frames.into_iter().chain([crate::tensor::widen_kernel()]);
    let operators = crate::ops::kernels().into_iter().chain(crate::detection::kernels());
    #[cfg(feature = "onnx")]
    let operators = operators.chain(crate::onnx::kernels());
    crate::gpu::kernels().into_iter().chain(operators).chain(bytes)
}

/// Whether `policy` has all that the constants of `kernel` ask for.
fn suits(kernel: &Kernel, policy: &Policy) -> bool {
    let is = |name, wanted: &dyn Fn(usize) -> bool| kernel.number(name).is_none_or(wanted);
    let matrices = kernel.number("side").zip(kernel.number("workgroup_size"));
    let matrices = matrices.map(|(side, workgroup_size)| Matrices { side, workgroup_size });
    let Lanes { subgroup_size, in_place } = policy.lanes;
    let has_lanes = is("subgroup_size", &|size| size == subgroup_size)
        && is("in_place", &|own| own == usize::from(in_place));
    (has_lanes || kernel.number("subgroup_size") == Some(1))
        && is("wide", &|wide| wide == usize::from(policy.lanes.has_wide_words()))
        && is("coalesced", &|coalesced| coalesced == usize::from(policy.kernels.coalesced))
        && is("half", &|half| half == 0 || policy.half)
        && is("cooperative", &|_| matrices.is_some_and(|own| policy.matrices.contains(&own)))
        && (kernel.label != Some("wide") || policy.lanes.has_wide_words())
        && (kernel.label != Some("narrow") || policy.kernels.narrow_workgroups)
}

/// Whether `gpu` has cooperative matrices, but a kernel on them failed the check at its first use.
pub(crate) fn matrix_kernel_failed(gpu: &Gpu) -> bool {
    crate::ops::matrices::any_failed(gpu)
}
