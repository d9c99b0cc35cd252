//! Checking the kernel on cooperative matrices against the plain one, before a device uses it.
//!
//! naga's SPIR-V declares Vulkan's memory model for it, but never makes stores to workgroup memory
//! visible, so a driver may legally give it stale tiles.

use std::sync::OnceLock;

use super::Geometry;
use super::benchmark::Benchmark;
use super::choice::{Computation, Problem};
use super::method::{Family, Method, TILES};
use crate::gpu::{Call, Matrices, hooks};
use crate::ops::Activation;
use crate::{Error, Result, notice};

/// The one of the policy's matrix kernels that gave the right result, once they were tried.
#[derive(Default)]
pub(crate) struct CheckedMatrices(pub OnceLock<Option<Matrices>>);

/// Many workgroups of many steps, where a race has room to show, with tiles that end part-way.
fn layer() -> Geometry {
    let plain = Geometry::matrix_product(136, 72, 1);
    let size = [29, 31];
    Geometry { input: size, output: size, taps: [3; 2], origin: [-1; 2], is_matrix: false, ..plain }
}

/// Settles which of the policy's matrix kernels this device uses, if any. The first call waits.
pub(super) fn run_once(call: Call<'_>) -> Result<()> {
    let (gpu, checked) = (call.gpu, &call.gpu.extension::<CheckedMatrices>().0);
    if gpu.policy().matrices.is_empty() || checked.get().is_some() {
        return Ok(());
    }
    // Memory that is short fails this call and settles nothing, or it would decide later results.
    let outcome = gpu.unprofiled(|| first_right(call))?;
    if let (Ok(()), Err(reason)) = (checked.set(outcome.clone().ok()), outcome) {
        notice::warn(format_args!(
            "{}: on {}, the kernel on cooperative matrices {reason}; convolutions use plain f16 \
             in its place",
            call.op,
            gpu.adapter()
        ));
    }
    Ok(())
}

/// The first candidate that agrees with the plain kernel, or why the last did not.
fn first_right(call: Call<'_>) -> Result<Result<Matrices, String>> {
    let mut reason = "cannot be checked within so small a budget".to_owned();
    let problem = Problem::new(Computation::Correlation, layer(), false);
    let Some(mut benchmark) = Benchmark::new(call, &problem)? else { return Ok(Err(reason)) };
    for &matrices in &call.gpu.policy().matrices {
        reason = match agrees(call, &mut benchmark, Family::Matrix(matrices).into()) {
            Ok(true) => return Ok(Ok(matrices)),
            Ok(false) => "gives a wrong result".into(),
            Err(error @ Error::Shader { .. }) => format!("does not compile ({error})"),
            Err(error) => return Err(error),
        };
    }
    Ok(Err(reason))
}

fn agrees(call: Call<'_>, benchmark: &mut Benchmark<'_>, method: Method) -> Result<bool> {
    // The smooth activations have a pipeline of their own, which the driver may build otherwise.
    for activation in [Activation::Identity, Activation::Silu] {
        benchmark.activation = activation;
        let want = benchmark.result_of(Family::Tiled(TILES[1]).into())?;
        let compute = || benchmark.result_of(method);
        let got = hooks::autotune_result(call, format!("checking {method}"), compute)?;
        if benchmark.difference(&got, &want).is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}
