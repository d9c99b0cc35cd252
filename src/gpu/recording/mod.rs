//! Recording a thread's launches as they are made, and replaying them on other inputs.
//!
//! The `tape` takes them down. A finished tape is a `replay`able [`Recording`], and the `cache`
//! keeps a few of those for each piece of work.

mod cache;
mod lifetimes;
mod replay;
mod tape;

pub(crate) use cache::Recordings;
pub(crate) use replay::Recording;
pub(crate) use tape::{Recorder, Revision};
pub(super) use tape::{Trace, note_dispatch, note_inheritance, note_transfer};
pub(super) use tape::{spoil, trace_scratch, unrecorded};
