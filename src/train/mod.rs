//! From labelled photos to a model in use: [`train`] one, and [`evaluate`] it.
//!
//! ```no_run
//! use inbounds::train::{EvalOptions, Event, TrainOptions, evaluate, train};
//! use inbounds::vision::Photo;
//!
//! let print = |event: Event<'_>| {
//!     event.line().inspect(|line| eprintln!("{line}"));
//!     Ok(())
//! };
//! let model = train(&inbounds::Gpu::new()?, &TrainOptions::new().data("photos").out("run"), print)?;
//! println!("{}", evaluate(&model, &EvalOptions::new(), print)?);
//! println!("{:?}", model.predict(&Photo::open("new.jpg")?)?.objects());
//! # Ok::<(), inbounds::Error>(())
//! ```

mod augmentation;
mod choice;
mod devices;
mod evaluate;
mod event;
mod fit;
mod folder;
mod full_size;
mod lesson;
mod matching;
mod options;
pub(crate) mod order;
mod pictures;
mod plot;
mod run;
pub(crate) mod scenes;
mod scores;
mod selection;
mod settings;
mod start;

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
