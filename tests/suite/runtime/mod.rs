//! What the runtime does for every operator.

mod checker;
mod custom;
pub mod custom_faults;
mod custom_gradients;
mod devices;
mod display;
mod faults;
#[cfg(unix)]
mod fork;
pub mod frames;
mod gradients;
mod locks;
mod memory;
mod plans;
mod policy;
mod profiler;
#[cfg(feature = "wgpu-31")]
mod sharing;
mod sizes;
mod tensors;
mod threads;
mod transfers;
mod tuning;
