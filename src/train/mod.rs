//! From labelled photos to a model in use: [`train`] one, and [`evaluate`] it.
//!
//! ```
//! use inbounds::train::{EvalOptions, Event, TrainOptions, evaluate, train};
//! use inbounds::vision::{Photo, Predictor};
//! # let (gpu, folder) = (inbounds::Gpu::new()?, tempfile::tempdir()?);
//! # let [photos, run, resnet18] = ["photos", "run", "resnet18"].map(|n| folder.path().join(n));
//! # let trunk = inbounds::nn::Parameters::new(&gpu, 0);
//! # inbounds::models::ResNet::new(&trunk, inbounds::models::Trunk::ResNet18)?;
//! # trunk.save(&resnet18)?;
//! # std::fs::create_dir(&photos)?;
//! # for name in ["0", "1"] {
//! #     Photo::from_rgb([64, 64], vec![90; 3 * 64 * 64])?.save(photos.join(format!("{name}.png")))?;
//! #     std::fs::write(photos.join(format!("{name}.txt")), "0 0.5 0.5 0.4 0.4")?;
//! # }
//!
//! let log = |event: Event<'_>| {
//!     if let Some(line) = event.line() {
//!         eprintln!("{line}");
//!     }
//!     Ok(())
//! };
//! let options = TrainOptions::new().data(&photos).out(&run).weights(resnet18).steps(2);
//! train(&gpu, &options, log)?;
//!
//! let model = Predictor::open(&gpu, run.join("best.safetensors"))?;
//! println!("{}", evaluate(&model, &EvalOptions::new().data(&photos), log)?);
//! println!("{:?}", model.predict(&Photo::open(photos.join("0.png"))?)?.objects());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For a loop of your own, use a [`Detector`](crate::models::Detector) or a
//! [`Segmenter`](crate::models::Segmenter) with a [`Dataset`](crate::data::Dataset).

mod augmentation;
mod choice;
mod devices;
mod evaluate;
mod event;
mod fit;
mod folder;
mod full_size;
mod matching;
mod options;
pub(crate) mod order;
mod pictures;
mod plot;
mod records;
mod run;
pub(crate) mod scenes;
mod scores;
mod selection;
mod settings;
mod start;
mod training_set;

pub use augmentation::Flips;
pub use evaluate::{EvalOptions, evaluate};
pub use event::Event;
pub use full_size::{FullSizeStep, full_size_step};
pub use options::TrainOptions;
pub use run::train;
pub use scores::{ClassScore, CocoScores, Scores};

/// The name under which a run's errors come.
const OP: &str = "train";

fn bad_option(message: impl Into<String>) -> crate::Error {
    crate::Error::InvalidArgument { op: OP, message: message.into() }
}
