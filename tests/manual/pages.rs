//! Runs every Rust block of `README.md` and `docs/`, as one test for each page.
//!
//! - A page's blocks run in order, in an empty folder, and each sees the names of those before it.
//!   Nothing is imported for them, so they work as a reader copies them.
//! - What else a block takes for granted, and what is asserted of it, goes in an HTML comment, from
//!   a line `<!-- test` to a line `-->`. Readers do not see it.
//! - A block labelled with a file's name too, such as `wgsl scale.wgsl`, can be `include_str!`ed.
//!
//! An error names a generated file, whose line numbers are those of the page.
#![allow(unused, reason = "a block shows a call, and need not use its result")]

mod links;

fn run(page: fn() -> anyhow::Result<()>) {
    // A process has only one current folder.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    page().unwrap();
    std::env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
}

include!(concat!(env!("OUT_DIR"), "/tests.rs"));
