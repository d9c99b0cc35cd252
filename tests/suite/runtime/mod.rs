//! What the runtime does for every operator.

mod checker;
mod custom;
pub mod custom_faults;
mod frames;
mod gradients;
#[cfg(feature = "wgpu-31")]
mod sharing;
mod tensors;
