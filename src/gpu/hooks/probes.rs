//! The places where the library lets a test watch it, or inject a fault.

use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::controls::Fault;
use super::{
    CLOCK_READINGS, Counters, ENABLED, FORCED_METHOD, ForcedMethod, Hooks, NEEDED_KERNELS, loose,
};
use crate::Result;
use crate::gpu::checker::Checker;
use crate::gpu::options::setting;
use crate::gpu::source::Source;
use crate::gpu::{AdapterKind, Call, GpuOptions, Kernel};
use crate::sync::lock;

type Translated = Result<(naga::Module, Option<Checker>)>;

impl Hooks {
    pub fn new() -> Result<Self> {
        let is_loose = |text: &str| (text == "loose").then_some(());
        let loose_arithmetic =
            ENABLED && setting(None, "INBOUNDS_TEST_ARITHMETIC", "loose", is_loose)?.is_some();
        Ok(Self { loose_arithmetic, ..Self::default() })
    }

    pub fn fails_allocation(&self) -> bool {
        ENABLED && {
            let mut allocations = lock(&self.allocations);
            allocations.count += 1;
            allocations.failing.contains(&(allocations.count - 1))
        }
    }

    pub fn count(&self, counter: fn(&Counters) -> &AtomicU64) {
        if ENABLED {
            counter(&self.counters).fetch_add(1, Ordering::Relaxed);
        }
    }

    pub fn kills_pass(&self) -> bool {
        ENABLED && self.kills_next_pass.swap(false, Ordering::Relaxed)
    }

    pub fn keeps_bounds_checks(&self) -> bool {
        !(ENABLED && self.drops_bounds_checks.load(Ordering::Relaxed))
    }

    /// What `translate` makes of the source of `kernel`, with loose arithmetic if that is chosen.
    pub fn translate(
        &self,
        kernel: &Kernel,
        translate: impl Fn(&Source) -> Translated,
    ) -> Translated {
        let (source, failed) = (kernel.source()?, |message| kernel.failed(message));
        if !(ENABLED && self.loose_arithmetic) {
            return translate(&source);
        }
        let (module, checker) = translate(&source.followed_by(&loose::helpers().map_err(failed)?))?;
        Ok((loose::apply(&module).map_err(failed)?, checker))
    }
}

/// The kind of adapter whose policy a test wants.
pub(crate) fn policy_override(options: &GpuOptions) -> Result<Option<AdapterKind>> {
    if !ENABLED {
        return Ok(None);
    }
    setting(options.policy, "INBOUNDS_TEST_POLICY", "card or software", |text| match text {
        "card" => Some(AdapterKind::Discrete),
        "software" => Some(AdapterKind::Software),
        _ => None,
    })
}

pub(crate) fn watches_kernels() -> bool {
    ENABLED && NEEDED_KERNELS.with_borrow(Option::is_some)
}

pub(crate) fn kernel_needed(kernel: &Kernel) {
    if ENABLED {
        NEEDED_KERNELS.with_borrow_mut(|all| all.as_mut().map(|all| all.push(kernel.to_string())));
    }
}

/// The wall time and the timestamps that stand in for those just read.
pub(crate) fn clock_reading() -> Option<(Duration, Option<Vec<[u64; 2]>>)> {
    if !ENABLED {
        return None;
    }
    CLOCK_READINGS.with_borrow_mut(|readings| {
        let (wall, pass) = *readings.first()?;
        readings.rotate_left(1);
        Some((wall, pass.map(|pass| vec![pass])))
    })
}

/// The one of `candidates` that this thread must use.
pub(crate) fn forced_method<M: Display>(candidates: impl FnOnce() -> Vec<M>) -> Option<M> {
    if !ENABLED {
        return None;
    }
    FORCED_METHOD.with_borrow_mut(|forced| {
        let ForcedMethod { wanted, offered } = forced.as_mut()?;
        let candidates = candidates();
        for name in candidates.iter().map(M::to_string) {
            if !offered.contains(&name) {
                offered.push(name);
            }
        }
        candidates.into_iter().find(|method| method.to_string() == *wanted)
    })
}

/// What `compute` gives when `method` is checked, after any injected fault.
pub(crate) fn autotune_result(
    call: Call<'_>,
    method: impl Display,
    compute: impl FnOnce() -> Result<Vec<f32>>,
) -> Result<Vec<f32>> {
    if !ENABLED || call.gpu.tuner().is_none() {
        return compute();
    }
    let (hooks, method) = (&call.gpu.0.hooks, method.to_string());
    let fault = lock(&hooks.method_faults).and_then(|faults| faults(&method));
    lock(&hooks.tried_methods).push(method);
    match fault {
        None => compute(),
        Some(Fault::Fails) => Err(call.internal("an injected failure")),
        Some(Fault::Off(error)) => compute().map(|mut values| {
            let middle = values.len() / 2;
            values[middle] += error;
            values
        }),
    }
}
