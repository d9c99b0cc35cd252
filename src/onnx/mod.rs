//! Running ONNX models: load a [`Model`] once, and run it from any thread with named [`Value`]s.
//!
//! ```
//! use inbounds::Gpu;
//! use inbounds::onnx::{Model, Value};
//! # use testkit::onnx::{FLOAT, Graph, INT64};
//! # let graph = Graph::new().input("image", FLOAT, &[3, -1, -1]).integers("labels", &[1], &[7]);
//! # let graph = graph.floats("boxes", &[1, 4], &[0.0; 4]).output("boxes", FLOAT);
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("detector.onnx");
//! # std::fs::write(&path, graph.output("labels", INT64).model())?;
//! # let pixels = vec![0.5f32; 3 * 48 * 64];
//!
//! let model = Model::open(&Gpu::new()?, &path)?;
//! for port in model.inputs() {
//!     println!("{port}"); // image: f32 [3, height, width]
//! }
//! let outputs = model.run([("image", Value::from_slice([3, 48, 64], &pixels)?)])?;
//! let boxes = outputs.get("boxes")?.to_vec::<f32>()?;
//! let labels = outputs.get("labels")?.to_vec::<i64>()?;
//! # assert_eq!((boxes.len(), labels), (4, vec![7]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Models of opsets 7 to 29 run. One of a newer opset runs as 29, with a warning. Tensor work runs
//! on the device, `RoiAlign`, `GridSample`, `DeformConv`, `NonMaxSuppression` and `TopK` included.
//!
//! - [`Model::open`] tells what happens at load, and which files are refused.
//! - [`Model::run`] tells when the host waits, and which inputs are refused.
//! - [`Value`] has the element types.
//! - [`operators()`] lists the operators, and tells how they behave at the edges.
//!
//! # Integers past 32 bits
//!
//! No integer wraps. Overflow, a division by zero and a `Cast` that does not fit are errors.
//!
//! The device's integers have 32 bits. An int64 value with a larger element stays on the host,
//! where it has all 64. Within the limits below, no integer, bool or shape depends on whether a
//! value is on the host or on the device.
//!
//! | Operators | With such a value |
//! |---|---|
//! | Comparisons, `Min`, `Max` and `Clip`, if the value is one bound, such as 2⁶³ − 1, that cannot be the result | Run on the device, at any size |
//! | Their other uses; `Where`, `Cast`, arithmetic, `CumSum`, `Einsum`, `OneHot`; reductions to a sum, mean, product or extreme; `Concat`, `Gather`, `Tile`, and those that reshape, slice or transpose | Run on the host |
//! | `Pad`, `Trilu`, `GatherElements`, `GatherND`, `TopK`, `ArgMax`, `ArgMin`, `NonZero`, `DepthToSpace`, `SpaceToDepth`; scatters that replace, or take a minimum or maximum | Run on the device, on the elements' positions in sorted order |
//! | `Resize`; scatters that add or multiply | An error |
//!
//! In the second and third rows, a value may have at most 2²⁰ elements, and the host waits for any
//! operand that is on the device.
//!
//! Arithmetic on the device may also pass 32 bits. So a run waits for its outputs if the device
//! has done int64 arithmetic, a `Cast` from floats to int64, or a reduction or `Einsum` of
//! integers. If that overflowed, the model runs again with those nodes on the host, and gives the
//! exact result. For a value of more than 2²⁰ elements, the overflow stays an error.
//!
//! # Quantised models
//!
//! Both of the standard's forms run, with int8 and uint8. They use the kernels for floats. So they
//! are no faster than a model of floats, and their weights take as much of the device's memory.
//!
//! | Form | How it runs |
//! |---|---|
//! | QDQ: `QuantizeLinear` and `DequantizeLinear` around nodes of floats | Weights are converted to `f32` once, at load. Scales may be per tensor, per axis or per block |
//! | `ConvInteger`, `MatMulInteger`, `QLinearConv` and `QLinearMatMul`, with `DynamicQuantizeLinear` | Sums are exact, in `i32`, even where `f16` is allowed. Every 256 terms of a sum take one convolution or product |
//!
//! A file that onnxruntime has quantised or optimised with operators of its own is refused. Use
//! the original, or quantise the original in the QDQ form.
//!
//! # Fusion
//!
//! Neighbouring nodes run as one kernel where nothing else reads the values between them:
//!
//! - a convolution or a matrix product, with the scale, bias, activation and residual after it;
//! - an activation, a norm or attention that the exporter has written as several nodes;
//! - a chain of elementwise nodes;
//! - any of these with the slices, transposes and `Concat`s around it, where no copy is needed.
//!
//! Sizes may be dynamic. Where a run's shapes do not suit a fused kernel, its nodes run one by one,
//! and an error names the node at fault. [`Gpu::profile`](crate::Gpu::profile) and
//! `inbounds run --profile` show what was launched.
//!
//! Fusion changes only the rounding, and gives no NaN where the nodes would give none. There are
//! two exceptions:
//!
//! - If two values of a normalised line are 3 × 10³⁸ apart, a fused norm may make the whole line
//!   NaN, where its nodes would make only some of it NaN.
//! - In `f16`, attention rounds the query and the key before it scales them, which loses fewer
//!   small values. So they must fit the range of `f16` before they are scaled.
//!
//! # Limits
//!
//! | Quantity | Limit |
//! |---|---|
//! | The model's own file | Less than 2 GiB. External data is limited only by the memory budget |
//! | Entries in one message of the file, such as a graph's nodes and weights | 1,048,576 |
//! | Graphs within graphs | 16 levels |
//! | Calls within calls of local functions | 32 levels, so none may call itself |
//! | What all those calls expand to | 131,072 nodes, inputs and outputs, and 16 MiB |
//! | Rounds of all `Loop`s, and steps of all `RNN`, `GRU` and `LSTM` nodes, in one run | 100,000 together |
//! | Inputs of an `Einsum` | 64 |
//! | Numbers in an input that lists sizes, such as `Split`'s | 65,536 |
//! | Elements of a `Range` | 2²⁴ |
//! | Taps of a `ConvInteger`'s or `QLinearConv`'s kernel | 4,096 |
//! | Output planes times taps in depth, in a 3-D convolution | 2²⁰ |
//! | Boxes of one class above `NonMaxSuppression`'s score threshold | 1,048,576 |
//! | Elements and dimensions of a value | As for any [`Tensor`](crate::Tensor) |
//! | Values on the host | 64 MiB |
//!
//! The device's budget does not cover the host, so a model counts its own memory there. The 64 MiB
//! hold its constants on the host, the values of one run, `Resize`'s tables and a `Loop`'s scan
//! outputs. Past that, the load or the run gives [`Error::TooLarge`](crate::Error::TooLarge). Its
//! recorded plans may keep another 64 MiB, after which no more are recorded. The model's file and
//! its parsed graph are not counted.

mod compile;
mod element;
mod errors;
mod file;
mod fuse;
mod graph;
mod host;
mod inputs;
mod ledger;
mod model;
mod node;
mod operators;
mod options;
mod plans;
mod port;
mod range_check;
mod stored;
mod support;
mod value;
mod view;
mod wide;

pub use element::{ElementType, Scalar};
#[doc(hidden)]
pub use file::Header;
pub use half::f16;
pub use model::{Model, Outputs};
pub use operators::operators;
pub use options::ModelOptions;
pub use port::{Dim, Port};
#[cfg_attr(not(feature = "cli"), allow(unused_imports))]
pub(crate) use stored::read_values;
pub use value::Value;

/// The kernels for conventions that only ONNX has.
pub(crate) fn kernels() -> [crate::gpu::Kernel; 2] {
    [range_check::kernel(), operators::corners_kernel()]
}
