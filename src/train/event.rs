//! What a run tells its caller as it goes.

use super::Scores;
use crate::Result;
use crate::files::printable;

/// What [`train`](super::train) and [`evaluate`](super::evaluate) report as they go. An error from
/// the callback ends the work.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Event<'a> {
    /// What the user should read, such as the data set's summary. It may have several lines.
    Note(&'a str),
    /// So much of a phase is done: `downloading`, in MiB, or `checking` or `scoring`, in photos.
    #[non_exhaustive]
    Progress { phase: &'static str, done: usize, total: usize },
    /// A training step is done. `loss` is the mean of the last few.
    #[non_exhaustive]
    Step { done: usize, total: usize, loss: f32, seconds: f64 },
    /// The weights after `step` were scored on the validation photos.
    #[non_exhaustive]
    Validated { step: usize, scores: &'a Scores, is_best: bool },
}

impl Event<'_> {
    /// Its text for a log, if it is worth one: notes, validations, and twenty of a run's steps.
    pub fn line(&self) -> Option<String> {
        match *self {
            Self::Note(text) => Some(Vec::from_iter(text.split('\n').map(printable)).join("\n")),
            Self::Step { done, total, loss, seconds }
                if done % total.div_ceil(20) == 0 || done == total =>
            {
                let bar = "#".repeat(20 * done / total);
                Some(format!(
                    "training [{bar:.<20}] {done}/{total}, {seconds:.0} s, loss {loss:.3}"
                ))
            }
            Self::Validated { step, scores, is_best } => {
                let best = if is_best { ", the best so far" } else { "" };
                Some(format!(
                    "step {step}, on {}: {}{best}",
                    printable(&scores.split),
                    scores.headline()
                ))
            }
            _ => None,
        }
    }
}

pub struct Listener<'a>(pub &'a mut dyn FnMut(Event<'_>) -> Result<()>);

impl Listener<'_> {
    pub fn tell(&mut self, event: Event<'_>) -> Result<()> {
        (self.0)(event)
    }

    pub fn note(&mut self, text: impl std::fmt::Display) -> Result<()> {
        self.tell(Event::Note(&text.to_string()))
    }

    pub fn progress(&mut self, phase: &'static str, done: usize, total: usize) -> Result<()> {
        self.tell(Event::Progress { phase, done, total })
    }
}
