//! Detection and segmentation networks on any GPU. Every call gives the right result or a typed
//! [`Error`].
//!
//! Open a [`Gpu`], put data in a [`Tensor`], and call its methods or the functions of [`ops`].
//!
//! ```
//! use inbounds::{Gpu, Tensor, ops};
//!
//! let gpu = Gpu::new()?;
//! let values = Tensor::from_slice(&gpu, [3], &[-1.0f32, 0.5, 2.0])?;
//! assert_eq!(ops::relu(&values)?.to_vec::<f32>()?, [0.0, 0.5, 2.0]);
//! # Ok::<(), inbounds::Error>(())
//! ```
//!
//! # Modules and features
//!
//! No feature is on by default. `train` turns on `vision`, and `vision` turns on `onnx`.
//!
//! | Module | Feature | Has |
//! |---|---|---|
//! | [`ops`] | | The operators, with their gradients |
//! | [`nn`] | | Named weights, layers, optimisers and checkpoints |
//! | [`detection`] | | Anchors, box coding, matching, sampling and proposals |
//! | [`models`] | | ResNet trunks and feature pyramids. With `train`, whole networks |
//! | [`frame`] | | Video frames as a network's input |
//! | [`custom`] | | Your own WGSL kernels and gradient rules |
//! | [`onnx`](onnx/index.html) | `onnx` | Loading and running ONNX models |
//! | [`vision`](vision/index.html) | `vision` | Reading photos, finding objects in them, and drawing |
//! | [`data`](data/index.html) | `train` | Labelled photos |
//! | [`train`](train/index.html) | `train` | The training loop, and scores |
//! | [`wgpu_31`](wgpu_31/index.html) | `wgpu-31` | Sharing a device with an application that uses wgpu 31 |
//!
//! The feature `cli` builds the `inbounds` program. `cuda` adds a baseline to the repository's
//! benchmarks, and nothing to the library.
//!
//! # Environment variables
//!
//! These are read when a device opens. An option that is set in code wins. A blank variable counts
//! as unset, and a value that makes no sense is an error.
//!
//! | Variable | Value | In code |
//! |---|---|---|
//! | `WGPU_BACKEND` | `vulkan`, `metal` or `dx12` | [`GpuOptions::backend`] |
//! | `WGPU_ADAPTER_NAME` | Part of the adapter's name | [`GpuOptions::adapter_name`] |
//! | `INBOUNDS_MEMORY_BUDGET` | Bytes, or a size such as `512MiB` or `2GB` | [`GpuOptions::memory_budget`] |
//! | `INBOUNDS_CHECK` | `1` turns on the checker | [`GpuOptions::check`] |
//! | `INBOUNDS_PRECISION` | `f32` or `f16` | [`GpuOptions::precision`] |
//! | `INBOUNDS_TUNE` | `1` turns on autotuning | [`GpuOptions::tune`] |
//! | `INBOUNDS_TUNING_FILE` | A path | [`GpuOptions::tuning_file`] |
//!
//! With `train`, downloaded weights go to `INBOUNDS_CACHE_DIR` if that is set. Downloads also
//! follow `HF_HOME`, `HF_HUB_CACHE`, `HF_HUB_OFFLINE`, `HF_ENDPOINT`, `HF_TOKEN` and the usual
//! proxy variables.
//!
//! # Calls that wait
//!
//! An operator checks its arguments, records its work and returns. The work goes to the device in
//! batches, so end a timing with [`Gpu::synchronize`]. These calls wait for the device:
//!
//! | Call | Why |
//! |---|---|
//! | [`Tensor::to_vec`], [`Tensor::read_into`], [`Tensor::to_scalar`], [`Readback::wait`], [`Readback::wait_into`], printing a tensor with `{}`, reading detections or an ONNX value | It reads a result |
//! | [`nn::Parameters::save`], [`nn::Checkpoint::save`], [`nn::save_tensors`] | It writes tensors to a file |
//! | [`Tensor::to_gpu`] and its gradient, [`nn::Parameters::copy_from`], [`nn::NamedGradients::average`] | A copy to another device goes through the host |
//! | [`ops::nonzero`], [`ops::nms`], [`ops::nms_rotated`], [`detection::sample_boxes`], [`detection::anchor_targets`], [`detection::roi_targets`], [`detection::proposals`], [`detection::detections`], [`models::multi_level_roi_align`] | The result's shape depends on the data |
//! | [`ops::dense_crf`], [`ops::refine_mask`], [`ops::MeanField`], [`nn::Crf`] | The size of the lattices depends on the data |
//! | [`nn::Optimizer::step`] | It checks that the gradients and the new weights are finite |
//! | Running an ONNX model | Only where a size or a branch depends on the data |
//! | [`Gpu::synchronize`], [`Gpu::trim_memory`], dropping a device's last handle | The recorded work must end first |
//!
//! So do the detectors and segmenters of `models`, `Predictor` and training, which call these. Any
//! other call waits only in these cases:
//!
//! - It uses a kernel for the first time. The driver compiles it, and one on [cooperative
//!   matrices](Precision#cooperative-matrices) is also checked.
//! - It is being [tuned](GpuOptions::tune) or [profiled](Gpu::profile).
//! - The memory budget is short, or 64 submissions are unfinished.
//! - The driver is lavapipe, which holds up each submission until the one before has ended.
//!
//! # Warnings
//!
//! Warnings go to the `log` crate, with the target `inbounds`. In a program with no logger they go
//! to stderr, and `log::set_max_level(log::LevelFilter::Error)` silences them. A warning about a
//! call comes on that call's thread, when it next waits, flushes or ends.
//!
//! The library holds none of its locks while it logs, so your logger may block, panic or use the
//! device. wgpu's own records are different: wgpu may log them under a lock. For those, a logger
//! must not panic, use the device, or wait for a thread that uses it.
//!
//! # Stability
//!
//! What this reference shows is stable. Items that are hidden from it serve the `inbounds` program
//! and the Python package, and may change in any release. So may the features `internals` and
//! `_translate`, which serve the library's tests and benchmarks.

#![cfg_attr(docsrs, feature(doc_cfg))]

// Public only for the `inbounds` program and the Python package.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod custom;
#[cfg(feature = "train")]
pub mod data;
pub mod detection;
mod error;
mod files;
pub mod frame;
mod gpu;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod methods;
pub mod models;
pub mod nn;
mod notice;
#[cfg(feature = "onnx")]
pub mod onnx;
pub mod ops;
mod plan;
mod sync;
mod tensor;
#[cfg(feature = "train")]
pub mod train;
// Without its one user it is still compiled, so that `ops` needs no feature conditions.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod variants;
#[cfg(feature = "vision")]
pub mod vision;
#[cfg(feature = "wgpu-31")]
pub mod wgpu_31;

pub use error::{CustomError, Error, Result};
pub use gpu::{AdapterInfo, AdapterKind, Backend, Gpu, GpuOptions, Limits, MemoryUsage, Precision};
pub use gpu::{CallTime, Clock, KernelTime, OperatorTime, Profile};
pub use methods::{Axes, Axis, RightOperand, Sizes};
pub use plan::Plan;
pub use tensor::{DType, Element, Gradients, Readback, Tensor};
