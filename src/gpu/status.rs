//! Faults found on the device, which travel with the data.

use std::sync::{Arc, OnceLock};

use crate::{Error, Result};

/// The words of the `status` array that each launch may write. Zero means nothing to report.
pub(super) const STATUS_WORDS: usize = 16;

/// Turns the status words of a launch, when any is not zero, into a warning or an error.
pub(super) type Reporter = Arc<dyn Fn(&[u32]) -> Result<()> + Send + Sync>;

/// The outcome of one launch that can find a fault, set when its batch finishes.
pub(super) type Outcome = Arc<OnceLock<Result<()>>>;

/// What is known of the work that a storage's contents depend on.
#[derive(Clone, Default)]
pub(super) struct Status {
    /// The last batch that this depends on; batches count from 1.
    batch: u64,
    /// Outcomes still open, oldest first, and then at most one fault.
    outcomes: Vec<Outcome>,
}

impl Status {
    pub fn new(batch: u64, outcome: Option<Outcome>) -> Self {
        Self { batch, outcomes: outcome.into_iter().collect() }
    }

    pub fn batch(&self) -> u64 {
        self.batch
    }

    /// Adds the dependencies of `other`. Clean outcomes are dropped, so that a chain of any
    /// length holds no more of them than are in flight.
    pub fn absorb(&mut self, other: &Self) {
        self.batch = self.batch.max(other.batch);
        if other.outcomes.is_empty() {
            return;
        }
        let known: std::collections::HashSet<_> = self.outcomes.iter().map(Arc::as_ptr).collect();
        let new = other.outcomes.iter().filter(|outcome| !known.contains(&Arc::as_ptr(outcome)));
        self.outcomes.extend(new.cloned());
        self.outcomes.retain(|outcome| !matches!(outcome.get(), Some(Ok(()))));
        if let Some(fault) = self.outcomes.iter().position(|v| matches!(v.get(), Some(Err(_)))) {
            self.outcomes.truncate(fault + 1);
        }
    }

    /// Whether no fault has been found, and none can still be.
    pub fn is_sound(&self) -> bool {
        self.outcomes.iter().all(|outcome| matches!(outcome.get(), Some(Ok(()))))
    }

    /// The first fault found so far.
    pub fn result(&self) -> Result<(), Error> {
        self.outcomes.iter().filter_map(|outcome| outcome.get()).try_for_each(Clone::clone)
    }
}
