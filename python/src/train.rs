//! Training, on a thread of its own. Python asks for its events.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use inbounds::Error;
use inbounds::data::DataOptions;
use inbounds::train::{Event, Scores, TrainOptions, train};
use pyo3::prelude::*;

use crate::errors::{Failure, Result};
use crate::ops::given;
use crate::tensor::Gpu;
use crate::vision::Predictor;
use crate::work::{InFlight, detached, guarded};

/// As much as a main thread has on Linux.
const STACK: usize = 8 << 20;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    data: Option<PathBuf>,
    out: PathBuf,
    model: Option<String>,
    trunk: Option<String>,
    start_from: Option<PathBuf>,
    resume: bool,
    weights: Option<PathBuf>,
    format: Option<String>,
    devices: Option<usize>,
    save_every: Option<u64>,
    epochs: Option<usize>,
    steps: Option<usize>,
    batch: Option<usize>,
    learning_rate: Option<f64>,
    trainable_stages: Option<usize>,
    seed: Option<u64>,
    size: Option<usize>,
    tile: Option<usize>,
    flips: Option<String>,
    scale_jitter: Option<f64>,
    color_jitter: Option<f64>,
}

fn parsed<T: FromStr<Err = Error>>(name: Option<String>) -> Result<Option<T>> {
    Ok(name.map(|name| name.parse()).transpose()?)
}

impl Options {
    fn build(self) -> Result<TrainOptions> {
        let options = (TrainOptions::new().out(self.out).resume(self.resume))
            .data_options(DataOptions::new().format(parsed(self.format)?))
            .model(parsed(self.model)?)
            .trunk(parsed(self.trunk)?)
            .devices(self.devices)
            .save_every(self.save_every.map(Duration::from_secs))
            .epochs(self.epochs)
            .steps(self.steps)
            .batch(self.batch)
            .learning_rate(self.learning_rate)
            .trainable_stages(self.trainable_stages)
            .seed(self.seed)
            .size(self.size)
            .tile(self.tile)
            .flips(parsed(self.flips)?)
            .scale_jitter(self.scale_jitter)
            .color_jitter(self.color_jitter);
        let options = given(options, self.data, TrainOptions::data);
        let options = given(options, self.start_from, TrainOptions::start_from);
        Ok(given(options, self.weights, TrainOptions::weights))
    }
}

/// An event, as a dictionary of what it has.
#[derive(Default, IntoPyObject)]
struct Message {
    line: Option<String>,
    /// The fields of `inbounds.Step`.
    step: Option<(usize, usize, f32, f64)>,
    /// The fields of `inbounds.Validated`.
    validated: Option<(usize, ScoreFields, bool)>,
    model: Option<Predictor>,
}

/// The fields of `inbounds.Scores`, with those of its classes and of COCO's scores in order.
#[derive(IntoPyObject)]
struct ScoreFields {
    split: String,
    photos: usize,
    classes: Vec<(String, Option<usize>, f64, Option<f64>)>,
    mean: f64,
    coco: Option<[Option<f64>; 6]>,
}

impl From<&Scores> for ScoreFields {
    fn from(scores: &Scores) -> Self {
        let classes =
            scores.classes.iter().map(|own| (own.name.clone(), own.id, own.score, own.coco));
        let coco = scores.coco.map(|own| {
            [Some(own.ap), Some(own.ap50), Some(own.ap75), own.small, own.medium, own.large]
        });
        let (split, photos, mean) = (scores.split.clone(), scores.photos, scores.mean);
        Self { split, photos, classes: classes.collect(), mean, coco }
    }
}

impl From<Event<'_>> for Message {
    fn from(event: Event<'_>) -> Self {
        let mut message = Self { line: event.line(), ..Self::default() };
        match event {
            Event::Step { done, total, loss, seconds, .. } => {
                message.step = Some((done, total, loss, seconds));
            }
            Event::Validated { step, scores, is_best, .. } => {
                message.validated = Some((step, scores.into(), is_best));
            }
            _ => {}
        }
        message
    }
}

#[pyclass(frozen, module = "inbounds._native")]
struct Training {
    /// Nothing, once it is told to stop.
    messages: Mutex<Option<Receiver<Result<Message>>>>,
    thread: JoinHandle<()>,
}

#[pymethods]
impl Training {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, options: Options) -> Result<Self> {
        let (gpu, options, in_flight) = (gpu.0.clone(), options.build()?, InFlight::new(py));
        let (sender, messages) = sync_channel(0);
        let run = move || {
            // In this order, the device is let go of while the work still counts.
            let (_in_flight, gpu) = (in_flight, gpu);
            let tell = |event: Event<'_>| {
                // The empty one is taken only once Python has dealt with the first.
                let mut both = [event.into(), Message::default()].into_iter();
                let is_heard = both.all(|message| sender.send(Ok(message)).is_ok());
                is_heard.then_some(()).ok_or_else(|| Error::custom("training was stopped"))
            };
            let model = guarded(|| Ok(Predictor(train(&gpu, &options, tell)?)));
            _ = sender
                .send(model.map(|model| Message { model: Some(model), ..Message::default() }));
        };
        let thread = (thread::Builder::new().name("inbounds".into()).stack_size(STACK).spawn(run))
            .map_err(|error| Failure::bug(&format!("no thread for training: {error}")))?;
        Ok(Self { messages: Mutex::new(Some(messages)), thread })
    }

    /// The next event, which is empty if none comes in time. The last is the model or an error.
    fn next(&self, py: Python<'_>, seconds: f64) -> PyResult<Message> {
        detached(py, || {
            let messages = self.messages.lock().unwrap_or_else(PoisonError::into_inner);
            match messages
                .as_ref()
                .map(|messages| messages.recv_timeout(Duration::from_secs_f64(seconds)))
            {
                Some(Ok(message)) => message,
                Some(Err(RecvTimeoutError::Timeout)) => Ok(Message::default()),
                _ => Err(Failure::bug("training has ended")),
            }
        })
    }

    /// Has it end at its current event, or else at its next.
    fn stop(&self) {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Training>()
}
