//! Finding the fastest method that gives the right result.

use std::time::Duration;

use log::Level;

use super::benchmark::Benchmark;
use super::choice::Problem;
use super::method::Method;
use crate::gpu::{Call, Clock, Stopwatch, Timing, hooks};
use crate::{Error, Result, notice};

/// Before each further round, methods slower than the best by more than this factor drop out.
const CUTS: [f64; 4] = [3.0, 1.5, 1.25, 1.25];

/// Quick methods are repeated until a timing is this long, which drowns the cost of a round trip.
const LEAST_TIMING: Duration = Duration::from_millis(4);
const MOST_REPEATS: u32 = 16;

/// The default stays unless it takes this many times as long as the best, so noise changes little.
const MARGIN: f64 = 1.03;

/// A method that gave the right result, and its timings with the runs in each.
struct Candidate {
    index: usize,
    timings: Vec<(Timing, u32)>,
}

/// The seconds of each candidate's quickest run: disturbances only ever add time.
fn times(candidates: &[Candidate]) -> Vec<f64> {
    let clock = Clock::of(candidates.iter().flat_map(|own| &own.timings).map(|(timing, _)| timing));
    let seconds =
        |(timing, runs): &(Timing, u32)| timing.by(clock).as_secs_f64() / f64::from(*runs);
    candidates.iter().map(|own| least(own.timings.iter().map(seconds))).collect()
}

fn least(times: impl IntoIterator<Item = f64>) -> f64 {
    times.into_iter().fold(f64::INFINITY, f64::min)
}

/// The candidates that take at most `factor` times as long as the best, fastest first.
fn fastest(candidates: Vec<Candidate>, factor: f64) -> Vec<Candidate> {
    let times = times(&candidates);
    let limit = least(times.iter().copied()) * factor;
    let mut kept: Vec<_> = times.into_iter().zip(candidates).filter(|own| own.0 <= limit).collect();
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    kept.into_iter().map(|(_, candidate)| candidate).collect()
}

/// A failure only rules out one method, unless the device is gone.
fn unless_failed<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error @ Error::DeviceLost { .. }) => Err(error),
        Err(error) => {
            notice::log(Level::Debug, format_args!("tuning goes on after: {error}"));
            Ok(None)
        }
        Ok(value) => Ok(Some(value)),
    }
}

/// The index of the best of `methods`, or `None` if none could be tried.
pub(super) fn winner(
    call: Call<'_>,
    problem: &Problem,
    methods: &[Method],
    default: Method,
) -> Result<Option<usize>> {
    let Some(benchmark) = unless_failed(Benchmark::new(call, problem))?.flatten() else {
        notice::log(Level::Info, format_args!("{}: no room to tune {problem:?}", call.op));
        return Ok(None);
    };
    let stopwatch = Stopwatch::new(call.gpu);
    let timing = |method: Method, runs: u32| {
        Ok((stopwatch.time(|| (0..runs).try_for_each(|_| benchmark.run(method)))?, runs))
    };

    let mut wrong = false;
    let mut reject = |method: Method| {
        wrong = true;
        notice::warn(format_args!(
            "{}: tuning rejects {method}, which gave a wrong result on {}; please report this, \
             with the output of `inbounds doctor`",
            call.op,
            call.gpu.adapter()
        ));
    };

    // The first candidate is the plainest. Once it has met the definition, it checks the others.
    let (mut reference, mut candidates) = (None::<Vec<f32>>, Vec::<Candidate>::new());
    for (index, &method) in methods.iter().enumerate() {
        let result = hooks::autotune_result(call, method, || benchmark.result_of(method));
        let Some(result) = unless_failed(result)? else { continue };
        let mismatch =
            reference.as_ref().and_then(|reference| benchmark.difference(&result, reference));
        // The definition settles a mismatch, and may reject all the methods that agreed so far.
        if mismatch.is_some()
            && reference.take_if(|own| !benchmark.meets_definition(own, mismatch)).is_some()
        {
            candidates.drain(..).for_each(|own| reject(methods[own.index]));
        }
        let is_right = match reference {
            Some(_) => mismatch.is_none(),
            None => benchmark.meets_definition(&result, mismatch),
        };
        if !is_right {
            reject(method);
            continue;
        }
        reference.get_or_insert(result);
        candidates.extend(
            unless_failed(timing(method, 1))?
                .map(|timing| Candidate { index, timings: vec![timing] }),
        );
    }
    if candidates.is_empty() && wrong {
        return Err(call.internal("no method gives the right result on this device"));
    }

    for cut in CUTS {
        candidates = fastest(candidates, cut);
        if candidates.len() < 2 {
            break;
        }
        let runs = (LEAST_TIMING.as_secs_f64() / least(times(&candidates))) as u32;
        for Candidate { index, timings } in &mut candidates {
            let method = methods[*index];
            let again = benchmark
                .warm_up(method)
                .and_then(|()| timing(method, runs.clamp(1, MOST_REPEATS)));
            timings.extend(unless_failed(again)?);
        }
    }
    let best = fastest(candidates, MARGIN);
    let winner = best.iter().find(|own| methods[own.index] == default).or(best.first());
    Ok(winner.map(|winner| winner.index))
}
