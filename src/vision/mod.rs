//! Photos in, objects out.
//!
//! A [`Predictor`] prepares a [`Photo`] or a [`Frame`](crate::frame::Frame) for a model, runs it,
//! and decodes its outputs. The [`Prediction`] is in the photo's own pixels. [`Form`] lists the
//! kinds of model that it knows, and [`Canvas`] draws shapes of your own.
//!
//! ```
//! use inbounds::vision::{Photo, Predictor, PredictorOptions};
//! # use testkit::onnx::{FLOAT, Graph};
//! # let folder = tempfile::tempdir()?;
//! # let [model_path, photo_path, out] = ["m.onnx", "a.jpg", "b.png"].map(|n| folder.path().join(n));
//! # let graph = Graph::new().input("images", FLOAT, &[-1, 3, 64, 64]);
//! # let graph = graph.floats("output0", &[1, 1, 6], &[8.0, 8.0, 40.0, 40.0, 0.9, 0.0]);
//! # std::fs::write(&model_path, graph.output("output0", FLOAT).model())?;
//! # Photo::from_rgb([64, 64], vec![0; 3 * 64 * 64])?.save(&photo_path)?;
//!
//! let options = PredictorOptions::new().min_score(0.5).names(["cat", "dog"]);
//! let model = Predictor::open_with(&inbounds::Gpu::new()?, model_path, &options)?;
//! let photo = Photo::open(photo_path)?;
//! let found = model.predict(&photo)?;
//! for object in found.objects() {
//!     println!("{} {:.2} {:?}", object.name(), object.score(), object.bounds());
//! }
//! found.draw(&photo)?.save(out)?;
//! # assert_eq!(found.objects()[0].name(), "cat");
//! # Ok::<(), Box<dyn std::error::Error>>(())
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
mod probe;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod steps;
pub(crate) mod tiles;
#[cfg(feature = "train")]
pub(crate) mod trained;
pub(crate) mod view;

pub use draw::Canvas;
pub use form::Form;
pub use mask::Mask;
pub use normalization::Normalization;
pub use object::Object;
pub use options::{Fit, InputSize, PredictorOptions};
#[cfg(feature = "cli")]
pub(crate) use photo::is_photo;
pub use photo::{Photo, PhotoOptions, PictureFile};
pub use prediction::{Prediction, ValueMap};
pub use predictor::{Predictor, Source};

/// The name under which a prediction's errors come.
const OP: &str = "Predictor::predict";
