//! What the runtime does for every operator.

mod checker;
mod custom;
pub mod custom_faults;
mod devices;
mod faults;
pub mod frames;
mod gradients;
mod memory;
mod profiler;
#[cfg(feature = "wgpu-31")]
mod sharing;
mod sizes;
mod tensors;
mod threads;
mod tuning;
