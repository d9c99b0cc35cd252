//! Progress on standard error: a bar on a terminal, and a few lines in a log.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::common::notice;

/// A bar that is hidden if there is no terminal, and goes away when it is dropped.
pub fn bar(label: &str, len: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len}, {eta} left  {msg}");
    ProgressBar::new(len as u64)
        .with_style(style.expect("the template is valid"))
        .with_prefix(label.to_owned())
        .with_finish(ProgressFinish::AndClear)
}

pub struct Progress {
    bar: ProgressBar,
    steps: usize,
    started: Instant,
}

impl Progress {
    pub fn new(done: usize, steps: usize) -> Self {
        let bar = bar("training", steps).with_position(done as u64);
        bar.reset_eta();
        Self { bar, steps, started: Instant::now() }
    }

    /// `losses` has one for each step that is done.
    pub fn show(&self, losses: &[f32]) {
        let (done, steps, period) = (losses.len(), self.steps, self.steps.div_ceil(20));
        let recent = &losses[done.saturating_sub(period.min(50))..];
        let loss = recent.iter().sum::<f32>() / recent.len() as f32;
        self.bar.set_position(done as u64);
        self.bar.set_message(format!("loss {loss:.3}"));
        if self.bar.is_hidden() && done <= steps && (done % period == 0 || done == steps) {
            let (bar, seconds) = ("#".repeat(20 * done / steps), self.started.elapsed().as_secs());
            notice!("training [{bar:.<20}] {done}/{steps}, {seconds} s, loss {loss:.3}");
        }
    }

    pub fn warn(&self, message: &str) {
        self.bar.suspend(|| notice!("warning: {message}"));
    }
}
