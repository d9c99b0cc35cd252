//! The layer on which a convolution's kernels on cooperative matrices are checked.

use super::Geometry;
use super::benchmark::Benchmark;
use super::choice::{Computation, Problem};
use super::method::{Family, Method, TILES};
use crate::Result;
use crate::gpu::{Call, hooks};
use crate::ops::{Activation, matrices};

/// Many workgroups of many steps, where a race has room to show, with tiles that end part-way.
fn layer() -> Geometry {
    let plain = Geometry::matrix_product(136, 72, 1);
    let size = [29, 31];
    Geometry { input: size, output: size, taps: [3; 2], origin: [-1; 2], ..plain }
}

/// Settles which form of the kernel for `computation` this device uses, if any. The first call waits.
pub(super) fn run_once(call: Call<'_>, computation: Computation) -> Result<()> {
    let agrees = |matrices| agrees(call, computation, Family::Matrix(matrices).into());
    matrices::checked(call, computation.name(), agrees).map(drop)
}

fn agrees(call: Call<'_>, computation: Computation, method: Method) -> Result<bool> {
    let problem = Problem::new(computation, layer(), false);
    let Some(mut benchmark) = Benchmark::new(call, &problem)? else { return Ok(false) };
    // The smooth activations have a pipeline of their own, which the driver may build otherwise.
    let activations = match computation {
        Computation::Correlation => &[Activation::Identity, Activation::Silu][..],
        Computation::WeightGradient => &[Activation::Identity],
    };
    for &activation in activations {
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
