//! Timing work on the device, for the profiler and the tuner.

mod clock;
mod listen;
mod profile;
mod stopwatch;

pub use clock::Clock;
pub(crate) use clock::Lap;
pub use profile::{CallTime, KernelTime, OperatorTime, Profile};
pub(super) use stopwatch::Stamps;
pub(crate) use stopwatch::Stopwatch;
#[cfg(feature = "internals")]
pub use stopwatch::planted::with_planted_clock;
