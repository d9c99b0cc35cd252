//! The three passes of a convolution, on checked sizes and untracked memory.

use super::choice::{Computation, Problem};
use super::correlation::{self, correlate};
use super::method::Method;
use super::phases::Phases;
use super::weight_gradient::{self, GradientOperands, weight_gradient};
use super::{Channels, Destination, Filter, Geometry, winograd};
use crate::Result;
use crate::gpu::{Call, Storage, hooks};

/// Chooses a method for `problem`, compiles the others that its layer may need, and runs it.
fn solve(
    call: Call<'_>,
    problem: Problem,
    prepare: impl Fn(Method) -> Result<()>,
    run: impl Fn(Method) -> Result<()>,
) -> Result<()> {
    // In a forked child, the tuner's locks may be held for good.
    call.gpu.ensure_alive()?;
    super::matrix_check::run_once(call, problem.computation)?;
    if let Some(method) = hooks::forced_method(|| problem.candidates(call.gpu)) {
        return run(method);
    }
    let choice = super::tuning::choose(call, &problem)?;
    choice.suited.into_iter().try_for_each(prepare)?;
    run(choice.method)
}

/// A convolution's sizes, and what its passes may use.
#[derive(Clone, Copy)]
pub(crate) struct Convolution {
    pub geometry: Geometry,
    pub allows_winograd: bool,
}

impl Convolution {
    fn may_use_winograd(&self, call: Call<'_>) -> bool {
        self.allows_winograd && winograd::fits(call, &self.geometry)
    }

    pub fn forward<'a>(
        &self,
        call: Call<'_>,
        input: impl Into<Channels<'a>>,
        filter: Filter<'_>,
        destination: Destination<'_>,
    ) -> Result<()> {
        let input = input.into();
        destination.inherit([input.storage, filter.weight]);
        let geometry = &self.geometry;
        let problem =
            Problem::new(Computation::Correlation, *geometry, self.may_use_winograd(call));
        let prepare = |method| correlation::prepare(call, geometry, method, destination.activation);
        let run = |method| correlate(call, geometry, method, input, filter, destination);
        solve(call, problem, prepare, run)
    }

    pub(super) fn backward_input(
        &self,
        call: Call<'_>,
        gradient: Channels<'_>,
        weight: &Storage,
        destination: Destination<'_>,
    ) -> Result<()> {
        destination.inherit([gradient.storage, weight]);
        let phases = Phases::of(call, &self.geometry)?;
        // A phase of a larger kernel may be 3×3 too, but the user expects Winograd only of a 3×3.
        let winograd = self.geometry.taps == [3; 2] && self.may_use_winograd(call);
        let problem = Problem::new(Computation::Correlation, phases.largest(), winograd);
        let prepare = |method| phases.prepare(call, method, destination.activation);
        solve(call, problem, prepare, |method| {
            phases.run(call, method, gradient, weight, destination)
        })
    }

    pub(super) fn backward_weight(
        &self,
        call: Call<'_>,
        operands: GradientOperands<'_>,
    ) -> Result<()> {
        let geometry = &self.geometry;
        if let Some(swapped) = geometry.with_roles_swapped() {
            let GradientOperands { input, gradient, output } = operands;
            let mirrored = call.scratch(output.words())?;
            let operands = GradientOperands { input: gradient, gradient: input, output: &mirrored };
            Self { geometry: swapped, ..*self }.backward_weight(call, operands)?;
            return Filter::of(&mirrored, &swapped).mirror_into(call, geometry, output);
        }
        let problem =
            Problem::new(Computation::WeightGradient, *geometry, self.may_use_winograd(call));
        let prepare = |method| weight_gradient::prepare(call, geometry, method);
        solve(call, problem, prepare, |method| weight_gradient(call, geometry, method, operands))
    }
}
