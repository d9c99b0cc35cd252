//! Recording a thread's launches as they are made, and replaying them on other inputs.
//!
//! The [`tape`] collects them. A finished tape is a [`Recording`], and the [`cache`] keeps a few of
//! those for each piece of work.
//!
//! Reading a recorded value invalidates the tape, so an operator needs no code of its own for this.
//! Only state that changes outside tensors needs a [`Revision`].

mod cache;
mod causes;
mod lifetimes;
mod replay;
mod revision;
mod tape;

pub(crate) use cache::Recordings;
pub(crate) use replay::Recording;
pub(super) use revision::Readers;
pub(crate) use revision::Revision;
pub(crate) use tape::{Recorder, invalidate, unrecorded};
pub(super) use tape::{Trace, note_dispatch, note_inheritance, note_transfer, trace_scratch};
