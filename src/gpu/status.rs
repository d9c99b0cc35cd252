//! Faults found on the device, which travel with the data.

use std::sync::{Arc, OnceLock};

use crate::{Error, Result};

/// The words of the `status` array that each launch may write. Zero means nothing to report.
pub(super) const STATUS_WORDS: usize = 16;

/// Turns the status words of a launch, when any is not zero, into a warning or an error.
pub(super) type Reporter = Arc<dyn Fn(&[u32]) -> Result<()> + Send + Sync>;

/// The outcome of one launch that can find a fault, set when its batch finishes.
pub(super) type Verdict = Arc<OnceLock<Result<()>>>;

/// What is known of the work that a storage's contents depend on.
#[derive(Clone, Default)]
pub(super) struct Status {
    /// The last batch that this depends on; batches count from 1.
    batch: u64,
    /// Verdicts still open, oldest first, and then at most one fault.
    verdicts: Vec<Verdict>,
}

impl Status {
    pub fn new(batch: u64, verdict: Option<Verdict>) -> Self {
        Self { batch, verdicts: verdict.into_iter().collect() }
    }

    pub fn batch(&self) -> u64 {
        self.batch
    }

    /// Adds the dependencies of `other`. Clean verdicts are dropped, so that a chain of any
    /// length holds no more of them than are in flight.
    pub fn absorb(&mut self, other: &Self) {
        self.batch = self.batch.max(other.batch);
        if other.verdicts.is_empty() {
            return;
        }
        let known: std::collections::HashSet<_> = self.verdicts.iter().map(Arc::as_ptr).collect();
        let new = other.verdicts.iter().filter(|verdict| !known.contains(&Arc::as_ptr(verdict)));
        self.verdicts.extend(new.cloned());
        self.verdicts.retain(|verdict| !matches!(verdict.get(), Some(Ok(()))));
        if let Some(fault) = self.verdicts.iter().position(|v| matches!(v.get(), Some(Err(_)))) {
            self.verdicts.truncate(fault + 1);
        }
    }

    /// Whether no fault has been found, and none can still be.
    pub fn is_sound(&self) -> bool {
        self.verdicts.iter().all(|verdict| matches!(verdict.get(), Some(Ok(()))))
    }

    /// The first fault found so far.
    pub fn result(&self) -> Result<(), Error> {
        self.verdicts.iter().filter_map(|verdict| verdict.get()).try_for_each(Clone::clone)
    }
}
