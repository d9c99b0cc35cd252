//! The library's notices, which wait here for Python to hand them to `logging`.

use std::sync::Mutex;

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

/// Each with its level in `logging`.
static WAITING: Mutex<Vec<(u8, String)>> = Mutex::new(Vec::new());

struct Notices;

impl Log for Notices {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "inbounds"
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata())
            && let Ok(mut waiting) = WAITING.lock()
        {
            let level = if record.level() <= Level::Warn { 30 } else { 20 };
            waiting.push((level, record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// Not done on import, since the `inbounds` command has a logger of its own.
#[pyfunction]
fn keep_notices() {
    if log::set_logger(&Notices).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

#[pyfunction]
fn take_notices() -> Vec<(u8, String)> {
    // A thread that holds the lock takes the notices itself, once its call is done.
    WAITING.try_lock().map(|mut waiting| std::mem::take(&mut *waiting)).unwrap_or_default()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(keep_notices, module)?)?;
    module.add_function(wrap_pyfunction!(take_notices, module)?)
}
