//! Recording a thread's launches as they are made, and replaying them on other inputs.
//!
//! The `tape` takes them down. A finished tape is a `replay`able [`Recording`], and the `cache`
//! keeps a few of those for each piece of work.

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
pub(crate) use tape::{Recorder, spoil, unrecorded};
pub(super) use tape::{Trace, note_dispatch, note_inheritance, note_transfer, trace_scratch};
