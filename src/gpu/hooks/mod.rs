//! Every hook of this repository's tests and benchmarks: `probes` are what the library calls, and
//! `controls` what the tests do, through `internals`. Without that feature a probe does nothing.
#![cfg_attr(not(feature = "internals"), allow(dead_code))]

pub mod controls;
mod loose;
mod probes;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

pub(crate) use probes::{autotune_result, forced_method};
pub(super) use probes::{clock_reading, kernel_needed, policy_override, watches_kernels};

const ENABLED: bool = cfg!(feature = "internals");

/// The hooks of one device.
#[derive(Default)]
pub(super) struct Hooks {
    loose_arithmetic: bool,
    drops_bounds_checks: AtomicBool,
    kills_next_pass: AtomicBool,
    allocations: Mutex<Allocations>,
    counters: Counters,
    method_faults: Mutex<Option<MethodFaults>>,
    tried_methods: Mutex<Vec<String>>,
}

/// See [`controls::Counts`].
#[derive(Default)]
pub(super) struct Counters {
    pub buffers: AtomicU64,
    pub bind_groups: AtomicU64,
    pub replays: AtomicU64,
    pub waits: AtomicU64,
}

#[derive(Default)]
struct Allocations {
    count: u64,
    failing: Range<u64>,
}

type MethodFaults = fn(&str) -> Option<controls::Fault>;

/// A wall time, and a pass's timestamps in nanoseconds.
type ClockReading = (Duration, Option<[u64; 2]>);

#[derive(Default)]
struct ForcedMethod {
    wanted: String,
    offered: Vec<String>,
}

thread_local! {
    static NEEDED_KERNELS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
    static CLOCK_READINGS: RefCell<Vec<ClockReading>> = const { RefCell::new(Vec::new()) };
    static FORCED_METHOD: RefCell<Option<ForcedMethod>> = const { RefCell::new(None) };
}
