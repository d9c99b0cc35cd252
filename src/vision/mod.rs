//! Photos in, objects out.
//!
//! A [`Predictor`] prepares a [`Photo`] or a [`Frame`](crate::frame::Frame) for a model, runs
//! that, and reads its outputs. The [`Prediction`] is in the photo's own pixels.
//!
//! ```no_run
//! use inbounds::vision::{Photo, Predictor};
//!
//! let model = Predictor::open(&inbounds::Gpu::new()?, "yolo11n.onnx")?;
//! for object in model.predict(&Photo::open("street.jpg")?)?.objects() {
//!     println!("{} {:.2} {:?}", object.name(), object.score(), object.bounds());
//! }
//! # Ok::<(), inbounds::Error>(())
//! ```
//!
//! Sizes are `[height, width]`. Points are `[x, y]` and boxes `[x1, y1, x2, y2]`, where pixel `i`
//! spans `i` to `i + 1`.

mod draw;
mod exported;
mod form;
mod forms;
mod input;
mod mask;
mod metadata;
mod names;
mod normalization;
mod object;
mod options;
mod photo;
mod prediction;
mod predictor;
mod prepare;
#[doc(hidden)]
pub mod steps;
pub(crate) mod tiles;
#[cfg(feature = "train")]
pub(crate) mod trained;
mod trial;
pub(crate) mod view;

pub use draw::Canvas;
pub use form::Form;
pub use mask::Mask;
pub use normalization::Normalization;
pub use object::Object;
pub use options::{Fit, PredictorOptions};
#[doc(hidden)]
pub use photo::is_photo;
pub use photo::{Photo, PhotoOptions, PictureFile};
pub use prediction::{Prediction, ValueMap};
pub use predictor::{Predictor, Source};

/// The name under which a prediction's errors come.
const OP: &str = "Predictor::predict";
