//! Finds a column's fastest candidate among those that give the right result.

use anyhow::{Result, anyhow, ensure};
use testkit::cuda::driver::{Device, Work};

use crate::timing::{Workload, relative_error, seconds_per_call};

/// A candidate is timed for about this long.
const CANDIDATE_SECONDS: f64 = 0.003;

pub struct Entry<'a> {
    pub label: String,
    pub work: Box<dyn Work + 'a>,
    /// How far its result is from the wanted one, as a fraction of the largest value.
    pub error: f32,
    seconds: f64,
}

pub fn workload<'a>(device: &'a Device, work: &'a dyn Work) -> Workload<'a> {
    Box::new(move |calls| {
        (0..calls).try_for_each(|_| work.launch())?;
        device.synchronize()
    })
}

pub struct Search<'a, 'w> {
    device: &'a Device,
    want: &'w [f32],
    tolerance: f32,
    best: Option<Entry<'a>>,
    failures: Vec<String>,
}

impl<'a, 'w> Search<'a, 'w> {
    pub fn new(device: &'a Device, want: &'w [f32], tolerance: f32) -> Self {
        Self { device, want, tolerance, best: None, failures: Vec::new() }
    }

    pub fn offer(&mut self, label: String, work: Result<impl Work + 'a>) {
        if let Err(error) = work.and_then(|work| self.try_out(&label, Box::new(work))) {
            self.reject(&label, &error);
        }
    }

    pub fn reject(&mut self, label: &str, error: &anyhow::Error) {
        self.failures.push(format!("{label}: {error:#}"));
    }

    fn try_out(&mut self, label: &str, work: Box<dyn Work + 'a>) -> Result<()> {
        let seconds = {
            let mut workload = workload(self.device, &*work);
            // The first call may load or compile code.
            workload(1)?;
            let once = seconds_per_call(&mut workload, 1)?;
            match (CANDIDATE_SECONDS / once) as u64 {
                0 => once,
                calls => seconds_per_call(&mut workload, calls.min(200))?,
            }
        };
        if self.best.as_ref().is_none_or(|best| seconds < best.seconds) {
            let got = work.result()?;
            let error = relative_error(&got, self.want);
            ensure!(
                got.len() == self.want.len() && error <= self.tolerance,
                "its result differs from WGSL's by {error:.1e}"
            );
            self.best = Some(Entry { label: label.into(), work, error, seconds });
        }
        Ok(())
    }

    /// The winner, and why other candidates were dropped.
    pub fn finish(self) -> Result<(Entry<'a>, Vec<String>)> {
        match (self.best, self.failures.first()) {
            (Some(best), _) => Ok((best, self.failures)),
            (None, Some(first)) => Err(anyhow!("no candidate worked; {first}")),
            (None, None) => Err(anyhow!("there is no algorithm for it")),
        }
    }
}
