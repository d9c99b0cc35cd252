//! One named weight.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::Pass;
use crate::gpu::{Call, Revision};
use crate::sync::{Guard, lock};
use crate::{Gradients, Result, Tensor};

/// A handle to a named weight or buffer, made by [`Parameters`](super::Parameters). Clones are
/// cheap, and all see the new tensor when an optimiser replaces it.
#[derive(Clone)]
pub struct Parameter(Arc<Shared>);

struct Shared {
    name: String,
    /// Marks each of its values in the gradient graph.
    id: u64,
    is_buffer: bool,
    state: Mutex<State>,
    /// Tells a plan that has read the state when it changes.
    revision: Revision,
}

#[derive(Clone)]
pub(super) struct State {
    /// A leaf of the gradient graph, whether or not it is handed out as one.
    pub leaf: Tensor,
    /// Equal versions have equal values, on whichever device.
    pub version: u64,
    pub is_frozen: bool,
}

fn new_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Parameter {
    pub(super) fn new(name: String, value: &Tensor, is_buffer: bool) -> Self {
        let id = new_version();
        let state = State { leaf: value.tracked_for(id), version: id, is_frozen: false };
        let (state, revision) = (Mutex::new(state), Revision::default());
        Self(Arc::new(Shared { name, id, is_buffer, state, revision }))
    }

    /// Its full dotted name, such as `layer1.0.conv1.weight`.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The tensor to compute with. It is tracked in training, unless it is frozen or a buffer.
    pub fn tensor(&self, pass: Pass) -> Tensor {
        if pass.is_training() && self.is_trained() { self.state().leaf } else { self.value() }
    }

    /// Its value now, untracked.
    pub fn value(&self) -> Tensor {
        self.read().leaf.detached()
    }

    /// Replaces its value by one of the same shape, type and device.
    pub fn set(&self, value: &Tensor) -> Result<()> {
        self.check_compatible("Parameter::set", "the value", value)?;
        self.replace(value);
        Ok(())
    }

    /// Whether training leaves it as it is. See [`Parameters::freeze`](super::Parameters::freeze).
    pub fn is_frozen(&self) -> bool {
        self.read().is_frozen
    }

    pub(super) fn is_trained(&self) -> bool {
        !self.0.is_buffer && !self.is_frozen()
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn state(&self) -> State {
        self.read().clone()
    }

    fn read(&self) -> Guard<'_, State> {
        let state = lock(&self.0.state);
        self.0.revision.note_read(state.leaf.gpu());
        state
    }

    fn write(&self) -> Guard<'_, State> {
        let state = lock(&self.0.state);
        self.0.revision.note_changed();
        state
    }

    /// Its gradient, if it has one. That of an earlier value is an error.
    pub(super) fn gradient(&self, call: Call<'_>, from: &Gradients) -> Result<Option<Tensor>> {
        let gradient = from.get(&self.state().leaf).cloned();
        if from.count_for(self.0.id) > usize::from(gradient.is_some()) {
            return Err(call.bad_argument(format!(
                "{:?} has changed since the forward pass; name the gradients before a step, a load \
                 or `set` changes the weights",
                self.name()
            )));
        }
        Ok(gradient)
    }

    /// Checks that `tensor` has this one's shape, type and device.
    pub(super) fn check_compatible(
        &self,
        op: &'static str,
        what: &str,
        tensor: &Tensor,
    ) -> Result<()> {
        let (own, name) = (self.value(), self.name());
        let call = Call::new(op, own.gpu());
        call.expect(&format!("{what} for {name:?}"), tensor, own.dtype())?;
        if tensor.shape() != own.shape() {
            let (given, own) = (tensor.shape(), own.shape());
            return Err(call.bad_shape(format!("{name:?} is {own:?}, but {what} is {given:?}")));
        }
        Ok(())
    }

    pub(super) fn replace(&self, value: &Tensor) {
        self.replace_as(value, new_version());
    }

    pub(super) fn replace_as(&self, value: &Tensor, version: u64) {
        let mut state = self.write();
        (state.leaf, state.version) = (value.tracked_for(self.0.id), version);
    }

    pub(super) fn set_frozen(&self, is_frozen: bool) {
        self.write().is_frozen = is_frozen;
    }
}

impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let frozen = if self.is_frozen() { ", frozen" } else { "" };
        write!(f, "Parameter({:?}, {:?}{frozen})", self.name(), self.value().shape())
    }
}
