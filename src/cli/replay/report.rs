//! What became of a case, as a line of text or of JSON.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{AdapterInfo, CallTime, Clock, KernelTime, Profile};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Every recorded result was matched.
    Passed,
    /// The call was refused, as the case says it must be.
    Refused,
    /// The call worked, and the case records no result.
    Ran,
    Failed,
}

impl Status {
    fn word(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Refused => "refused",
            Self::Ran => "ran",
            Self::Failed => "failed",
        }
    }
}

/// Medians over `repeats` runs.
#[derive(Clone, Copy)]
pub struct Times {
    pub repeats: u32,
    pub device: Duration,
    pub round_trip: Duration,
}

pub struct Report {
    case: PathBuf,
    pub op: Option<&'static str>,
    pub status: Status,
    pub message: Option<String>,
    /// The largest among the results that matched, in the units of the tolerance.
    difference: Option<f64>,
    pub times: Option<Times>,
    pub profile: Option<Profile>,
    pub out: Option<PathBuf>,
}

impl Report {
    pub fn new(case: &Path) -> Self {
        Self {
            case: case.to_owned(),
            op: None,
            status: Status::Ran,
            message: None,
            difference: None,
            times: None,
            profile: None,
            out: None,
        }
    }

    /// Notes a result that matched.
    pub fn agree(&mut self, difference: f64) {
        if self.status != Status::Failed {
            self.status = Status::Passed;
            self.difference = Some(difference.max(self.difference.unwrap_or(0.0)));
        }
    }

    pub fn fail(&mut self, reason: &str) {
        (self.status, self.difference) = (Status::Failed, None);
        let earlier = self.message.take().map(|earlier| earlier + "; ").unwrap_or_default();
        self.message = Some(earlier + reason);
    }

    pub fn to_json(&self, adapter: &AdapterInfo) -> Value {
        json!({
            "case": self.case.to_string_lossy(),
            "op": self.op,
            "ok": self.status != Status::Failed,
            "status": self.status.word(),
            "message": self.message,
            "difference": self.difference,
            "repeats": self.times.map(|times| times.repeats),
            "device_ms": self.times.map(|times| milliseconds(times.device)),
            "round_trip_ms": self.times.map(|times| milliseconds(times.round_trip)),
            "profile": self.profile.as_ref().map(profile_to_json),
            "out": self.out.as_deref().map(Path::to_string_lossy),
            "adapter": adapter.to_string(),
        })
    }
}

fn profile_to_json(profile: &Profile) -> Value {
    let kernel = |kernel: &KernelTime| json!({ "name": kernel.name, "launches": kernel.launches, "ms": milliseconds(kernel.time) });
    let call = |call: &CallTime| {
        let kernels = Value::from_iter(call.kernels.iter().map(kernel));
        json!({ "op": call.op, "ms": milliseconds(call.time), "kernels": kernels })
    };
    let clock = if profile.clock() == Clock::Timestamps { "timestamps" } else { "wall" };
    json!({ "clock": clock, "calls": Value::from_iter(profile.calls().iter().map(call)) })
}

fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = if self.status == Status::Failed { "FAILED" } else { self.status.word() };
        write!(f, "{word:<8}{}", self.case.display())?;
        if let Some(times) = self.times {
            let [device, round_trip] = [times.device, times.round_trip].map(milliseconds);
            write!(f, " (device {device:.3} ms, round trip {round_trip:.3} ms)")?;
        }
        if let Some(out) = &self.out {
            write!(f, " -> {}", out.display())?;
        }
        self.message.as_ref().map_or(Ok(()), |message| write!(f, ": {message}"))
    }
}

pub fn summary(statuses: &[Status]) -> String {
    let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
    let [passed, refused, ran, failed] =
        [Status::Passed, Status::Refused, Status::Ran, Status::Failed].map(count);
    format!("{passed} passed, {refused} rightly refused, {ran} ran unchecked, {failed} failed")
}
