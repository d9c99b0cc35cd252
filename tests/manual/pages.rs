//! Runs every Rust block of `README.md` and `docs/`, as one test for each page.
//!
//! - A page's blocks run in order, in an empty folder, and each sees the names of those before it.
//! - They start with a `gpu`, and with this file's imports and functions.
//! - What else a block takes for granted, and what is asserted of it, goes in an HTML comment, from
//!   a line `<!-- test` to a line `-->`. Readers do not see it.
//! - A block labelled with a file's name too, such as `wgsl scale.wgsl`, can be `include_str!`ed.
//!
//! An error names a generated file, whose line numbers are those of the page.
#![allow(unused, reason = "a block shows a call, and need not use its result")]

use std::sync::{LazyLock, Mutex, PoisonError};

use inbounds::nn::*;
use inbounds::ops::*;
use inbounds::*;

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());

fn run(page: fn(Gpu) -> anyhow::Result<()>) {
    // A process has only one current folder.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(folder.path()).unwrap();
    page(GPU.clone()).unwrap();
    std::env::set_current_dir(env!("CARGO_MANIFEST_DIR")).unwrap();
}

/// Seeded values from 0 to 1.
fn floats<const N: usize>(shape: [usize; N]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(1);
    let values: Vec<_> = (0..shape.iter().product()).map(|_| rng.f32()).collect();
    Tensor::from_slice(&GPU, shape, &values).unwrap()
}

/// The labels 0 to `classes - 1`, in turn.
fn class_labels<const N: usize>(shape: [usize; N], classes: i32) -> Tensor {
    let values: Vec<_> = (0..classes).cycle().take(shape.iter().product()).collect();
    Tensor::from_slice(&GPU, shape, &values).unwrap()
}

fn rows<const N: usize>(rows: &[[f32; N]]) -> Tensor {
    Tensor::from_slice(&GPU, [rows.len(), N], rows.as_flattened()).unwrap()
}

include!(concat!(env!("OUT_DIR"), "/tests.rs"));
