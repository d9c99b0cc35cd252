//! Labelled photos, in the formats and layouts that labelling tools export.
//!
//! ```no_run
//! use inbounds::data::Dataset;
//!
//! let dataset = Dataset::open("photos")?;
//! println!("{dataset}");
//! for sample in dataset.split("train").unwrap_or_default() {
//!     println!("{}: {} objects", sample.path().display(), sample.annotations().len());
//! }
//! # Ok::<(), inbounds::Error>(())
//! ```

mod classes;
mod dataset;
mod files;
mod formats;
pub(crate) mod masks;
mod oddities;
mod options;
pub(crate) mod outline;
pub(crate) mod parallel;
mod paths;
mod read;
pub(crate) mod sample;
mod splits;
mod text;
mod walk;

pub use classes::Class;
pub use dataset::Dataset;
pub use masks::rough::RoughMaskFile;
pub use oddities::Oddity;
pub use options::{DataOptions, Format, Task};
pub use sample::{Annotation, Sample};

pub(crate) use classes::name_key;
pub(crate) use splits::usual_name;

/// A reader's error, with all its context, as the library's.
fn file_error(op: &'static str, path: &std::path::Path, error: &anyhow::Error) -> crate::Error {
    crate::Error::File { op, path: path.into(), message: format!("{error:#}") }
}
