//! What the profiler reports.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use super::{Clock, Timing};

/// One timed dispatch.
pub(super) struct Launch {
    pub call: u64,
    pub op: &'static str,
    pub kernel: String,
    pub timing: Timing,
}

/// Where the device's time went during [`Gpu::profile`](crate::Gpu::profile). It prints as a
/// table of the calls, and one of the totals by operator.
#[derive(Clone, Debug)]
pub struct Profile {
    calls: Vec<CallTime>,
    clock: Clock,
}

/// One call of an operator, or of its gradient rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallTime {
    /// The operator's name, as in its errors.
    pub op: &'static str,
    /// The time of all its kernels.
    pub time: Duration,
    /// The kernels that it chose, in the order of their first launch.
    pub kernels: Vec<KernelTime>,
}

/// One kernel's part in a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// The shader and the constants of its variant. These may change in any release.
    pub name: String,
    /// How often it was launched.
    pub launches: usize,
    /// The time of all those launches.
    pub time: Duration,
}

/// All the calls of one operator.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OperatorTime {
    /// The operator's name.
    pub op: &'static str,
    /// How often it was called.
    pub calls: usize,
    /// The time of all those calls.
    pub time: Duration,
}

/// The number and the total of the times of each name, in the order of its first appearance.
fn tally<'a>(times: impl Iterator<Item = (&'a str, Duration)>) -> Vec<(&'a str, usize, Duration)> {
    let mut totals: Vec<(&str, usize, Duration)> = Vec::new();
    for (name, time) in times {
        match totals.iter_mut().find(|(known, ..)| *known == name) {
            Some(total) => *total = (name, total.1 + 1, total.2 + time),
            None => totals.push((name, 1, time)),
        }
    }
    totals
}

impl Profile {
    pub(super) fn of(launches: &[Launch]) -> Self {
        let clock = Clock::of(launches.iter().map(|launch| &launch.timing));
        let call = |launches: &[Launch]| {
            let times = launches.iter().map(|launch| (&*launch.kernel, launch.timing.by(clock)));
            let kernels: Vec<_> = (tally(times).into_iter())
                .map(|(name, launches, time)| KernelTime { name: name.into(), launches, time })
                .collect();
            let time = kernels.iter().map(|kernel| kernel.time).sum();
            CallTime { op: launches[0].op, time, kernels }
        };
        Self { calls: launches.chunk_by(|a, b| a.call == b.call).map(call).collect(), clock }
    }

    /// The calls that launched a kernel, in order.
    pub fn calls(&self) -> &[CallTime] {
        &self.calls
    }

    /// The totals of each operator, longest first.
    pub fn by_operator(&self) -> Vec<OperatorTime> {
        let totals = tally(self.calls.iter().map(|call| (call.op, call.time))).into_iter();
        let mut totals: Vec<_> =
            totals.map(|(op, calls, time)| OperatorTime { op, calls, time }).collect();
        totals.sort_by_key(|total| Reverse(total.time));
        totals
    }

    /// The time of all the calls.
    pub fn total(&self) -> Duration {
        self.calls.iter().map(|call| call.time).sum()
    }

    /// The clock that every time in this profile was read from.
    pub fn clock(&self) -> Clock {
        self.clock
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.calls.is_empty() {
            return f.write_str("no kernel was launched");
        }
        let ms = |time: Duration| format!("{:>10.3}", time.as_secs_f64() * 1e3);
        let width = self.calls.iter().map(|call| call.op.len()).fold("operator".len(), usize::max);
        writeln!(
            f,
            "{:>5}  {:width$} {:>10} {:>10}  kernel",
            "call", "operator", "ms", "kernel ms"
        )?;
        for (index, call) in self.calls.iter().enumerate() {
            let mut start = format!("{:>5}  {:width$} {}", index + 1, call.op, ms(call.time));
            for KernelTime { name, launches, time } in &call.kernels {
                let times =
                    if *launches > 1 { format!(" ({launches} launches)") } else { "".into() };
                writeln!(f, "{start} {}  {name}{times}", ms(*time))?;
                start = " ".repeat(start.len());
            }
        }
        let total = self.total();
        writeln!(f, "\n{:>5}  {:width$} {:>10} {:>10}", "calls", "operator", "ms", "share")?;
        for OperatorTime { op, calls, time } in self.by_operator() {
            let share = 100.0 * time.div_duration_f64(total.max(Duration::from_nanos(1)));
            writeln!(f, "{calls:>5}  {op:width$} {} {share:>9.1}%", ms(time))?;
        }
        write!(f, "{:>5}  {:width$} {}  by {}", self.calls.len(), "total", ms(total), self.clock)
    }
}
