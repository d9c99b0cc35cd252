//! Whether a forward pass trains or infers.

use crate::gpu::recording;
use crate::ops::random::Key;

/// What a forward pass is for. Give it to every layer, and the model is written once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pass(Option<Key>);

impl Pass {
    /// No weight is tracked, dropout does nothing, and batch norm uses its running statistics.
    pub fn inference() -> Self {
        Self(None)
    }

    /// Weights that are not frozen are tracked. Dropout's masks follow from `seed` and the layers'
    /// names, so each step needs a seed of its own: see [`branch`](Self::branch).
    pub fn training(seed: u64) -> Self {
        Self(Some(Key(seed)))
    }

    /// The same kind of pass with an unrelated seed for each `index`: for a step, a replica, or
    /// a second use of one dropout layer.
    pub fn branch(self, index: u64) -> Self {
        Self(self.0.map(|key| key.branch(index)))
    }

    /// Whether this is a training pass.
    pub fn is_training(self) -> bool {
        self.key().is_some()
    }

    /// The seed of a training pass, for random choices of your own.
    pub fn seed(self) -> Option<u64> {
        self.key().map(|key| key.0)
    }

    /// Each training step has its own seed, so a plan must not replay one.
    fn key(self) -> Option<Key> {
        self.0.inspect(|_| recording::invalidate())
    }
}
