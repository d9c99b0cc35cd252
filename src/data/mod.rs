//! Labelled photos, in the formats and layouts that labelling tools export.
//!
//! ```
//! use inbounds::data::Dataset;
//! # let temporary = tempfile::tempdir()?;
//! # let folder = temporary.path();
//! # inbounds::vision::Photo::from_rgb([8, 8], vec![0; 192])?.save(folder.join("a.png"))?;
//! # std::fs::write(folder.join("a.txt"), "0 0.5 0.5 0.5 0.5")?;
//!
//! let dataset = Dataset::open(folder)?;
//! println!("{dataset}");
//! for sample in dataset.samples() {
//!     println!("{}: {} objects", sample.path().display(), sample.annotations().len());
//! }
//! # assert_eq!(dataset.samples()[0].annotations()[0].bounds(), [2.0, 2.0, 6.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Format`] lists the files that are read, [`Task`] what becomes of each shape, and [`Oddity`]
//! what is left out or corrected. Coordinates are taken as written, with no shift for VOC's
//! counting from 1. They are those of the photo once its EXIF data has turned it upright.
//!
//! # Layouts
//!
//! A label file belongs to the photo of its name in the same place. Words such as `images`,
//! `labels` and `annotations` in the folders' names do not count. If there is no such photo, it
//! belongs to the only one of that name in its split. This covers the exports of Roboflow, CVAT and
//! Label Studio, and the layouts of ultralytics, darknet, COCO, VOC and DOTA.
//!
//! Hidden files and the pictures that this library draws are not read. A folder with two data sets,
//! each with its own `data.yaml` or colour map, is refused. Text is UTF-8, UTF-16 with a byte-order
//! mark, or what an XML declaration says, with any line endings.
//!
//! # Splits
//!
//! They come from the first of these that names them:
//!
//! 1. `train`, `val` and `test` in `data.yaml`. A path from another machine is found by its end.
//! 2. Lists such as `train.txt` and `valid.txt`, with a name or a path on each line.
//! 3. The name of a COCO file or of the innermost such folder, such as `instances_val2017.json` or
//!    `valid`.
//!
//! `train` has no photo of another split. If nothing names it, it is `trainval` less `val`, or else
//! all the rest.
//!
//! # Limits
//!
//! | What | At most |
//! |---|---|
//! | Files under the folder | 2,000,000 |
//! | A COCO file | 2 GiB |
//! | `data.yaml` | 1 MiB |
//! | Any other label file or list | 256 MiB |
//! | Classes | 4,096 for boxes, 254 and a background for polygons, 64 for colours with no colour map |
//! | A coordinate | 10⁷ |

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
