//! Which method a pass uses when the user has asked for tuning, or has given a tuning file.

use super::choice::{Choice, Problem};
use super::method::Method;
use super::{Geometry, autotune};
use crate::gpu::{Call, TuningKey};
use crate::{Gpu, Result};

/// The bucket of `problem`, as the name of its layer and the name of its size.
///
/// Whatever [`Problem::candidates`] depends on is exact here, so that a winner can solve every
/// problem in its bucket.
fn bucket_name(problem: &Problem, gpu: &Gpu) -> [String; 2] {
    let Problem { computation, geometry, winograd } = *problem;
    let winograd = if winograd { " or winograd" } else { "" };
    let half = if gpu.uses_half() { " or f16" } else { "" };
    let pass = format!("{}{winograd}{half}", computation.name());
    let Geometry { groups, input_channels, output_channels, output, .. } = geometry;
    let [taps, stride, dilation] = [geometry.taps, geometry.stride, geometry.dilation]
        .map(|[rows, columns]| format!("{rows}x{columns}"));
    let (pixels, width) = (bucket(geometry.pixels(), 64, 1 << 16), bucket(output[1], 16, 16));
    let filter = format!("{taps} stride {stride} dilation {dilation}");
    [
        format!(
            "{pass}, {filter}, groups {groups}, channels {input_channels} to {output_channels}, "
        ),
        format!("pixels {pixels}, width {width}"),
    ]
}

/// The range that holds `count`. Ranges end at `first` and at each fourfold of it, up to `last`.
fn bucket(count: usize, first: usize, last: usize) -> String {
    let ends = std::iter::successors(Some(first), |end| Some(4 * end));
    let end = ends.take_while(|&end| end <= last).find(|&end| count <= end);
    end.map_or(format!(">{last}"), |end| format!("<={end}"))
}

/// The tuned choice for `problem` if there is one or it can be measured, and else the heuristic's.
pub(super) fn choose(call: Call<'_>, problem: &Problem) -> Result<Choice> {
    let mut choice = problem.heuristic(call.gpu);
    let Some(tuner) = call.gpu.tuner() else { return Ok(choice) };
    let geometry = problem.geometry;
    if geometry.output_dims().contains(&0) || geometry.input_dims().contains(&0) {
        return Ok(choice);
    }
    let candidates = problem.candidates(call.gpu);
    let methods: Vec<_> = candidates.iter().map(Method::to_string).collect();
    let [layer, size] = bucket_name(problem, call.gpu);
    let name = [&*layer, &size].concat();
    let key = TuningKey { problem: &name, methods: &methods, kernels: super::kernels };
    let measure =
        || call.gpu.unprofiled(|| autotune::winner(call, problem, &candidates, choice.method));
    if let Some(winner) = tuner.winner(&key, measure)? {
        choice.method = candidates[winner];
    }
    // The layer's winners at other sizes are compiled now too.
    let winners = tuner.winners_of(&layer);
    let won = candidates.iter().zip(&methods).filter(|(_, name)| winners.contains(name));
    choice.suited.extend(won.map(|(method, _)| method));
    Ok(choice)
}
