//! The progress bar, and notices that do not run into it.

use std::sync::LazyLock;

use inbounds::files::printable;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::console::print_notice;

static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// The bar shows on a terminal, for more than one photo.
pub fn start(photos: usize) -> &'static ProgressBar {
    BAR.set_length(photos as u64);
    if let Ok(style) = ProgressStyle::with_template("{wide_bar} {pos}/{len} photos, {eta} left") {
        BAR.set_style(style);
    }
    if photos > 1 {
        BAR.set_draw_target(ProgressDrawTarget::stderr());
        BAR.tick();
    }
    &BAR
}

/// Has the library's warnings go through [`notice`].
pub fn take_notices() {
    if log::set_logger(&Notices).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// One line, whatever a file's name in it holds.
pub fn notice(text: &str) {
    BAR.suspend(|| print_notice(&printable(text)));
}

/// The library's warnings.
struct Notices;

impl log::Log for Notices {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "inbounds"
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            notice(&format!("inbounds: {}", record.args()));
        }
    }

    fn flush(&self) {}
}
