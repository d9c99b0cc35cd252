//! Jobs for kernels whose entry point is that of `shaders/shared/each.wgsl`.

use crate::Result;
use crate::gpu::{Axis, Call, Cost, Job, Kernel, Storage};

const WORKGROUP_SIZE: usize = 128;
const PER_INVOCATION: u64 = 4;

impl<'a> Call<'a> {
    /// A job that visits each element of its `inputs` and `outputs`, which all have `len`.
    pub(super) fn each(
        self,
        kernel: Kernel,
        len: usize,
        inputs: &[(&'static str, Option<&'a Storage>)],
        outputs: &[(&'static str, Option<&'a Storage>)],
    ) -> Job<'a, 1> {
        let job = self.job(kernel, [Axis::parallel("elements", len)]);
        let job =
            inputs.iter().fold(job, |job, &(name, input)| job.read(name, input, [len], |t| t));
        outputs.iter().fold(job, |job, &(name, output)| job.write(name, output, [len], |t| t))
    }
}

impl Job<'_, 1> {
    /// Runs a job made by [`Call::each`].
    pub(super) fn visit(self) -> Result<()> {
        const ACCESSES: u64 = 6;
        self.run(|[elements]| {
            let invocations = (elements.len() as u64).div_ceil(PER_INVOCATION);
            Cost::flat(invocations, WORKGROUP_SIZE, ACCESSES * PER_INVOCATION, PER_INVOCATION + 1)
        })
    }
}
