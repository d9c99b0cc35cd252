//! The progress bar, and notices that do not run into it.

use std::io::IsTerminal;
use std::sync::LazyLock;

use crate::files::printable;
use crate::train::Event;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::cli::console::print_notice;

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

/// Shows how training or scoring goes: as a bar on a terminal, and as a few lines in a log.
pub fn show(event: Event<'_>) -> crate::Result<()> {
    let (phase, done, total, message) = match event {
        Event::Progress { phase, done, total, .. } => (phase, done, total, String::new()),
        Event::Step { done, total, loss, .. } if std::io::stderr().is_terminal() => {
            ("training", done, total, format!("loss {loss:.3}"))
        }
        _ => {
            event.line().iter().for_each(|line| BAR.suspend(|| print_notice(line)));
            return Ok(());
        }
    };
    let is_new = BAR.prefix() != phase;
    if is_new
        && let Ok(style) =
            ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len}, {eta} left  {msg}")
    {
        BAR.set_style(style);
        BAR.set_prefix(phase);
        BAR.set_length(total as u64);
    }
    if BAR.is_hidden() {
        BAR.set_draw_target(ProgressDrawTarget::stderr());
    }
    BAR.set_position(done as u64);
    BAR.set_message(message);
    if is_new {
        BAR.reset_eta();
    }
    Ok(())
}

pub fn clear() {
    BAR.finish_and_clear();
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
