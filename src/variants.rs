//! The list of all kernel variants, for `inbounds doctor`. Not part of the stable API.

use crate::gpu::{Call, Kernel, Matrices, Policy};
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
    pub fn compile(&self, gpu: &Gpu) -> Result<()> {
        Call::new("Variant::compile", gpu).prepare(&self.0)
    }
}

pub(crate) fn all() -> impl Iterator<Item = Kernel> {
    let frame = crate::frame::letterbox_kernel();
    let operators = crate::ops::kernels().into_iter().chain(crate::detection::kernels());
    crate::gpu::kernels().into_iter().chain(operators).chain([frame])
}

/// Whether `policy` has all that the constants of `kernel` ask for.
fn suits(kernel: &Kernel, policy: &Policy) -> bool {
    let value = |name| kernel.constants.iter().find(|own| own.0 == name).map(|own| own.1);
    let matrices = value("side").zip(value("lanes")).map(|(side, lanes)| Matrices { side, lanes });
    kernel.constants.iter().all(|&constant| match constant {
        ("share", lanes) => lanes == 1 || lanes == policy.broadcast_lanes,
        ("wide", wide) => wide == usize::from(policy.wide_words),
        ("narrow", _) => policy.kernels.narrow_workgroups,
        ("half", 1) => policy.half,
        ("cooperative", _) => matrices.is_some_and(|own| policy.matrices.contains(&own)),
        _ => true,
    })
}

/// Whether `gpu` has cooperative matrices, but their kernel failed the check at its first use.
pub fn matrix_kernel_failed(gpu: &Gpu) -> bool {
    gpu.checked_matrices().get() == Some(&None)
}
