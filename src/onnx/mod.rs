//! Running ONNX models: load a [`Model`] once, and run it from any thread with named [`Value`]s.
//!
//! ```no_run
//! use inbounds::Gpu;
//! use inbounds::onnx::{Model, Value};
//!
//! let model = Model::open(&Gpu::new()?, "detector.onnx")?;
//! let image = Value::from_slice([3, 480, 640], &vec![0.5f32; 3 * 480 * 640])?;
//! let outputs = model.run([("image", image)])?;
//! println!("{:?}", outputs.get("labels")?.to_vec::<i64>()?);
//! # Ok::<(), inbounds::Error>(())
//! ```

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
pub use file::Header;
pub use half::f16;
pub use model::{Model, Outputs};
pub use operators::operators;
pub use options::ModelOptions;
pub use port::{Dim, Port};
#[doc(hidden)]
pub use stored::read_values;
pub use value::Value;

/// The kernels for conventions that only ONNX has.
pub(crate) fn kernels() -> [crate::gpu::Kernel; 2] {
    [range_check::kernel(), operators::corners_kernel()]
}
