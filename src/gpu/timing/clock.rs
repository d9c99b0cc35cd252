//! The two clocks, and which of them to believe.

use std::fmt;
use std::time::Duration;

/// How far timestamps may run ahead of the host's clock, besides a tenth.
const LEAD: Duration = Duration::from_micros(100);

/// The longest that submitting work and waking up afterwards is taken to last.
const LATENCY: Duration = Duration::from_millis(50);

/// What the times of a [`Profile`](crate::Profile) were read from.
///
/// Timestamps are used if the device has timestamp queries and they are plausible. They are not if
/// one is zero, if a pair runs backwards, if they span more than the host waited, or if even the
/// longest spans only a small fraction of the wait. A shared device has them only if the
/// application enabled `TIMESTAMP_QUERY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Clock {
    /// The device's own timestamps. Each launch's time includes one empty launch, which shows that
    /// it ran to its end.
    Timestamps,
    /// The host's clock, because timestamps were missing or absurd. Each launch's time includes
    /// a round trip to the device, and any work that other threads gave it meanwhile.
    Wall,
}

/// One stretch of work, by both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    wall: Duration,
    stamped: Option<Duration>,
}

impl Timing {
    /// `passes` are the timestamps at the start and end of each pass, in nanoseconds.
    pub(super) fn new(wall: Duration, passes: Option<Vec<[u64; 2]>>) -> Self {
        let add = |sum: u64, [start, end]: [u64; 2]| {
            sum.checked_add(end.checked_sub(start).filter(|_| start > 0)?)
        };
        let stamped = passes.and_then(|passes| passes.into_iter().try_fold(0, add));
        let possible = |stamped: &Duration| *stamped <= wall + wall / 10 + LEAD;
        Self { wall, stamped: stamped.map(Duration::from_nanos).filter(possible) }
    }

    pub fn by(&self, clock: Clock) -> Duration {
        self.stamped.filter(|_| clock == Clock::Timestamps).unwrap_or(self.wall)
    }
}

impl Clock {
    /// The one clock by which all of `timings` can be compared.
    pub(crate) fn of<'a>(timings: impl IntoIterator<Item = &'a Timing>) -> Self {
        let both = timings.into_iter().map(|timing| Some((timing.stamped?, timing.wall)));
        // A clock that stands still or runs slow shows best on the longest timing.
        match both.collect::<Option<Vec<_>>>().and_then(|timings| timings.into_iter().max()) {
            Some((stamped, wall)) if !stamped.is_zero() && wall <= 10 * stamped + LATENCY => {
                Self::Timestamps
            }
            _ => Self::Wall,
        }
    }
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Timestamps => "device timestamps",
            Self::Wall => "wall time",
        })
    }
}
