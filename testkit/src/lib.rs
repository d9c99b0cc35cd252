//! What the tests and the benchmarks of `inbounds` share.
//!
//! Cargo builds this for every example too, so a module with a costly dependency has a feature.

#[cfg(feature = "cuda")]
pub mod cuda;
pub mod damage;
pub mod onnx;
#[cfg(feature = "translate")]
pub mod translate;
