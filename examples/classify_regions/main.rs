//! Classifies regions of a photo.
#[path = "../common/mod.rs"]
mod common;
fn main() {}
