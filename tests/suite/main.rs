//! The tests that need a device. One binary, so that they share devices and link once.

mod arithmetic;
mod catalogue;
mod detection;
mod layers;
mod nn;
#[cfg(feature = "onnx")]
mod onnx;
mod operators;
mod runtime;
#[cfg(feature = "_translate")]
mod shaders;
mod slow;
mod support;
mod vision;
mod weights;
