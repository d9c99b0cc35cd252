//! Finding the fastest method that gives the right result.

use std::time::Duration;

use log::Level;

use super::choice::Problem;
use super::method::Method;
use super::trial::Trial;
use crate::gpu::{Call, Clock, Lap, Stopwatch};
use crate::{Error, Result, notice};

/// Before each further round, methods slower than the best by more than this factor drop out.
const CUTS: [f64; 4] = [3.0, 1.5, 1.25, 1.25];

/// Quick methods are repeated until a lap is this long, which drowns the cost of a round trip.
const LAP: Duration = Duration::from_millis(4);
const MOST_REPEATS: u32 = 16;

/// The default stays unless it takes this many times as long as the best, so noise changes little.
const MARGIN: f64 = 1.03;

/// A method that gave the right result, and its laps with the runs in each.
struct Contender {
    index: usize,
    laps: Vec<(Lap, u32)>,
}

/// The seconds of each contender's quickest run: disturbances only ever add time.
fn times(contenders: &[Contender]) -> Vec<f64> {
    let clock = Clock::of(contenders.iter().flat_map(|own| &own.laps).map(|(lap, _)| lap));
    let seconds = |(lap, runs): &(Lap, u32)| lap.by(clock).as_secs_f64() / f64::from(*runs);
    contenders.iter().map(|own| least(own.laps.iter().map(seconds))).collect()
}

fn least(times: impl IntoIterator<Item = f64>) -> f64 {
    times.into_iter().fold(f64::INFINITY, f64::min)
}

/// The contenders that take at most `factor` times as long as the best, fastest first.
fn leaders(contenders: Vec<Contender>, factor: f64) -> Vec<Contender> {
    let times = times(&contenders);
    let limit = least(times.iter().copied()) * factor;
    let mut kept: Vec<_> = times.into_iter().zip(contenders).filter(|own| own.0 <= limit).collect();
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    kept.into_iter().map(|(_, contender)| contender).collect()
}

/// A failure only puts one method out of the contest, unless the device is gone.
fn survived<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error @ Error::DeviceLost { .. }) => Err(error),
        Err(error) => {
            notice::log(Level::Debug, format_args!("tuning goes on after: {error}"));
            Ok(None)
        }
        Ok(value) => Ok(Some(value)),
    }
}

/// The index of the best of `candidates`, or `None` if none could be tried.
pub(super) fn winner(
    call: Call<'_>,
    problem: &Problem,
    candidates: &[Method],
    default: Method,
) -> Result<Option<usize>> {
    let Some(trial) = survived(Trial::new(call, problem))?.flatten() else {
        notice::log(Level::Info, format_args!("{}: no room to tune {problem:?}", call.op));
        return Ok(None);
    };
    let stopwatch = Stopwatch::new(call.gpu);
    let lap = |method: Method, runs: u32| {
        Ok((stopwatch.time(|| (0..runs).try_for_each(|_| trial.run(method)))?, runs))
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
    let (mut trusted, mut contenders) = (None::<Vec<f32>>, Vec::<Contender>::new());
    for (index, &method) in candidates.iter().enumerate() {
        let compute = || trial.result_of(method);
        #[cfg(feature = "internals")]
        let compute = || crate::internals::tried(call, &method.to_string(), compute);
        let Some(result) = survived(compute())? else { continue };
        let dispute = trusted.as_ref().and_then(|trusted| trial.difference(&result, trusted));
        // The definition settles a dispute, and may find against all that agreed so far.
        if dispute.is_some()
            && trusted.take_if(|own| !trial.meets_definition(own, dispute)).is_some()
        {
            contenders.drain(..).for_each(|own| reject(candidates[own.index]));
        }
        let is_right = match trusted {
            Some(_) => dispute.is_none(),
            None => trial.meets_definition(&result, dispute),
        };
        if !is_right {
            reject(method);
            continue;
        }
        trusted.get_or_insert(result);
        contenders
            .extend(survived(lap(method, 1))?.map(|lap| Contender { index, laps: vec![lap] }));
    }
    if contenders.is_empty() && wrong {
        return Err(call.internal("no method gives the right result on this device"));
    }

    for cut in CUTS {
        contenders = leaders(contenders, cut);
        if contenders.len() < 2 {
            break;
        }
        let runs = (LAP.as_secs_f64() / least(times(&contenders))) as u32;
        for Contender { index, laps } in &mut contenders {
            let method = candidates[*index];
            let again =
                trial.warm_up(method).and_then(|()| lap(method, runs.clamp(1, MOST_REPEATS)));
            laps.extend(survived(again)?);
        }
    }
    let best = leaders(contenders, MARGIN);
    let winner = best.iter().find(|own| candidates[own.index] == default).or(best.first());
    Ok(winner.map(|winner| winner.index))
}
