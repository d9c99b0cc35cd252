//! Timing work on the device, for the profiler and the tuner.

mod clock;
mod profile;
mod stopwatch;
mod timer;

pub use clock::Clock;
pub(crate) use clock::Timing;
pub use profile::{CallTime, KernelTime, OperatorTime, Profile};
pub(super) use stopwatch::Stamps;
pub(crate) use stopwatch::Stopwatch;
