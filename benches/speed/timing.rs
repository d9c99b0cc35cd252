//! Timing finished work, counting its launches, and checking that results agree.

use std::time::Instant;

use anyhow::{Result, ensure};
use inbounds::{Gpu, Tensor};

/// Calls run back to back for about this long, so that waiting for the device costs little.
const SAMPLE_SECONDS: f64 = 0.03;
/// After three rounds, a comparison ends once it has taken this long.
const COMPARISON_SECONDS: f64 = 2.0;
/// A comparison ends once it has taken this long, however few its rounds.
const LONGEST_SECONDS: f64 = 6.0;
const MOST_ROUNDS: usize = 15;

/// Runs its work this many times, and returns when all of it has finished.
pub type Workload<'a> = Box<dyn FnMut(u64) -> Result<()> + 'a>;

/// A workload that records `work` on `gpu`.
pub fn on_device<'a, T>(
    gpu: &'a Gpu,
    mut work: impl FnMut() -> inbounds::Result<T> + 'a,
) -> Workload<'a> {
    Box::new(move |calls| {
        (0..calls).try_for_each(|_| work().map(drop))?;
        Ok(gpu.synchronize()?)
    })
}

pub fn seconds_per_call(workload: &mut Workload<'_>, calls: u64) -> Result<f64> {
    let start = Instant::now();
    workload(calls)?;
    Ok(start.elapsed().as_secs_f64() / calls as f64)
}

/// The median seconds per call of each workload. They take turns, so that a change in the
/// machine's speed touches all alike. Each must have run once before, to compile its kernels.
pub fn interleaved(workloads: &mut [Workload<'_>]) -> Result<Vec<f64>> {
    interleaved_within(workloads, COMPARISON_SECONDS)
}

/// As [`interleaved`], but ends after `usual_seconds` if there have been three rounds.
pub fn interleaved_within(workloads: &mut [Workload<'_>], usual_seconds: f64) -> Result<Vec<f64>> {
    let mut samples = vec![Vec::new(); workloads.len()];
    let mut calls = vec![1; workloads.len()];
    let start = Instant::now();
    for round in 0..MOST_ROUNDS {
        for (index, workload) in workloads.iter_mut().enumerate() {
            let seconds = seconds_per_call(workload, calls[index])?;
            calls[index] = ((SAMPLE_SECONDS / seconds) as u64).clamp(1, 1000);
            samples[index].push(seconds);
        }
        let allowed = if round >= 2 { usual_seconds } else { LONGEST_SECONDS };
        if start.elapsed().as_secs_f64() > allowed {
            break;
        }
    }
    Ok(samples.into_iter().map(median).collect())
}

/// The launches of one call of `work`, after a first call that compiles and packs.
pub fn launches<T>(gpu: &Gpu, mut work: impl FnMut() -> inbounds::Result<T>) -> Result<usize> {
    work()?;
    let (result, profile) = gpu.profile(work);
    result?;
    let kernels = profile.calls().iter().flat_map(|call| &call.kernels);
    Ok(kernels.map(|kernel| kernel.launches).sum())
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The largest difference, as a fraction of the largest wanted value or of 1. NaN if any is.
pub fn relative_error(got: &[f32], want: &[f32]) -> f32 {
    let scale = want.iter().fold(1.0f32, |largest, value| largest.max(value.abs()));
    let differences = got.iter().zip(want).map(|(got, want)| (got - want).abs());
    differences.max_by(f32::total_cmp).unwrap_or(0.0) / scale
}

/// Fails unless two results agree within the cases' tolerance.
pub fn check_agreement(what: &str, got: &Tensor, want: &Tensor) -> Result<()> {
    let error = relative_error(&got.to_vec()?, &want.to_vec()?);
    ensure!(got.shape() == want.shape() && error <= 1e-4, "{what}: results differ by {error:e}");
    Ok(())
}
