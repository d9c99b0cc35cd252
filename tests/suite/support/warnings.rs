//! The tests' logger. It shows warnings only with a test that fails, since many provoke them.

use std::cell::RefCell;

thread_local! {
    static HEARD: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

struct Captured;

impl log::Log for Captured {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let message = record.args().to_string();
        eprintln!("{message}");
        if record.target() == "inbounds" {
            let _ = HEARD.try_with(|all| all.borrow_mut().as_mut().map(|all| all.push(message)));
        }
    }

    fn flush(&self) {}
}

pub fn capture() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        if log::set_logger(&Captured).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
    });
}

/// Runs `work`, and also returns the warnings that this thread gave meanwhile.
pub fn with_warnings<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    capture();
    HEARD.set(Some(Vec::new()));
    (work(), HEARD.take().unwrap_or_default())
}
