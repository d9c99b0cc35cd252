//! Watching the tuner, and spoiling its candidates.

use std::sync::Mutex;

use crate::gpu::Call;
use crate::sync::lock;
use crate::{Gpu, Result};

/// What goes wrong with a method when the tuner first tries it.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It returns an error.
    Fails,
    /// One of its values is off by this much.
    Off(f32),
}

type Faults = fn(&str) -> Option<Fault>;

#[derive(Default)]
pub(crate) struct TunerPlants {
    faults: Mutex<Option<Faults>>,
    tried: Mutex<Vec<String>>,
}

/// Gives each method the fault that `faults` returns for its name, if `gpu` tunes.
pub fn plant_in_tuner(gpu: &Gpu, faults: Faults) {
    if let Some(tuner) = gpu.tuner() {
        *lock(&tuner.planted.faults) = Some(faults);
    }
}

/// The methods that the tuner of `gpu` has tried since the last call.
pub fn tried_methods(gpu: &Gpu) -> Vec<String> {
    gpu.tuner().map(|tuner| std::mem::take(&mut *lock(&tuner.planted.tried))).unwrap_or_default()
}

/// What `compute` gives for `method`, after any planted fault.
pub(crate) fn tried(
    call: Call<'_>,
    method: &str,
    compute: impl FnOnce() -> Result<Vec<f32>>,
) -> Result<Vec<f32>> {
    let Some(tuner) = call.gpu.tuner() else { return compute() };
    lock(&tuner.planted.tried).push(method.into());
    let fault = lock(&tuner.planted.faults).and_then(|faults| faults(method));
    match fault {
        None => compute(),
        Some(Fault::Fails) => Err(call.internal("a planted failure")),
        Some(Fault::Off(error)) => compute().map(|mut values| {
            let middle = values.len() / 2;
            values[middle] += error;
            values
        }),
    }
}
