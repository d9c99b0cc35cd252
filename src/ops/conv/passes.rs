//! The three passes of a convolution, on checked sizes and untracked memory.

use super::choice::Problem;
use super::correlation::{self, correlate};
use super::method::Method;
use super::phases::Phases;
use super::weight_gradient::{self, weight_gradient};
use super::{Destination, Filter, Geometry, winograd};
use crate::Result;
use crate::gpu::{Call, Storage};

/// Chooses a method for `problem`, compiles the others that its layer may need, and runs it.
fn solve(
    call: Call<'_>,
    problem: Problem,
    prepare: impl Fn(Method) -> Result<()>,
    run: impl Fn(Method) -> Result<()>,
) -> Result<()> {
    // In a forked child, the tuner's locks may be held for good.
    call.gpu.ensure_alive()?;
    if matches!(problem, Problem::Correlation { geometry, .. } if !geometry.is_matrix) {
        super::matrix_check::run_once(call)?;
    }
    #[cfg(feature = "internals")]
    if let Some(method) = super::forced::method_for(&problem, call.gpu) {
        return run(method);
    }
    let choice = super::tuning::choose(call, &problem)?;
    choice.suited.into_iter().try_for_each(prepare)?;
    run(choice.method)
}

pub(crate) fn forward(
    call: Call<'_>,
    (geometry, winograd): (&Geometry, bool),
    operands: (&Storage, Filter<'_>),
    destination: Destination<'_>,
) -> Result<()> {
    destination.inherit([operands.0, operands.1.weight]);
    let winograd = winograd && winograd::fits(call, geometry);
    let problem = Problem::Correlation { geometry: *geometry, winograd };
    let prepare = |method| correlation::prepare(call, geometry, method, destination.activation);
    solve(call, problem, prepare, |method| correlate(call, geometry, method, operands, destination))
}

/// `operands` are the output's gradient and the weight.
pub(super) fn backward_input(
    call: Call<'_>,
    (geometry, winograd): (&Geometry, bool),
    operands: (&Storage, &Storage),
    destination: Destination<'_>,
) -> Result<()> {
    destination.inherit([operands.0, operands.1]);
    let phases = Phases::of(call, geometry)?;
    // A phase of a larger kernel may be 3×3 too, but the user expects Winograd only of a 3×3.
    let winograd = winograd && geometry.taps == [3; 2] && winograd::fits(call, geometry);
    let problem = Problem::Correlation { geometry: phases.largest(), winograd };
    let prepare = |method| phases.prepare(call, method, destination.activation);
    solve(call, problem, prepare, |method| phases.run(call, method, operands, destination))
}

/// `operands` are the input and the output's gradient. `result` is where the weight's gradient
/// goes, and a bias to add to each of its rows.
pub(crate) fn backward_weight(
    call: Call<'_>,
    (geometry, winograd): (&Geometry, bool),
    operands: (&Storage, &Storage),
    result: (&Storage, Option<&Storage>),
) -> Result<()> {
    if let Some(swapped) = geometry.with_roles_swapped() {
        let mirrored = call.scratch(result.0.words())?;
        backward_weight(call, (&swapped, winograd), (operands.1, operands.0), (&mirrored, None))?;
        return Filter::of(&mirrored, &swapped).mirror_into(call, geometry, result.0);
    }
    let winograd = winograd && winograd::fits(call, geometry);
    let prepare = |method| weight_gradient::prepare(call, geometry, method);
    let run = |method| weight_gradient(call, geometry, method, operands, result);
    solve(call, Problem::WeightGradient { geometry: *geometry, winograd }, prepare, run)
}
