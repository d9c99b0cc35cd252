//! Training, on a thread of its own. Python asks for its events.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use inbounds::Error;
use inbounds::data::DataOptions;
use inbounds::train::{Event, TrainOptions, train};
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
    colour_jitter: Option<f64>,
}

fn parsed<T: FromStr<Err = Error>>(name: Option<String>) -> Result<Option<T>> {
    Ok(name.map(|name| name.parse()).transpose()?)
}

impl Options {
    fn build(self) -> Result<TrainOptions> {
        let options = (TrainOptions::new().out(self.out).resume(self.resume))
            .data_options(DataOptions::new().format(parsed(self.format)?))
            .architecture(parsed(self.model)?)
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
            .colour_jitter(self.colour_jitter);
        let options = given(options, self.data, TrainOptions::data);
        let options = given(options, self.start_from, TrainOptions::start_from);
        Ok(given(options, self.weights, TrainOptions::weights))
    }
}

/// An event, as a dictionary of what it has.
#[derive(Default, IntoPyObject)]
struct News {
    line: Option<String>,
    /// The fields of `inbounds.Step`.
    step: Option<(usize, usize, f32, f64)>,
    validated: Option<Validated>,
    model: Option<Predictor>,
}

/// The fields of `inbounds.Validated`.
type Validated = (usize, f64, Option<f64>, Vec<(String, f64)>, bool);

impl From<Event<'_>> for News {
    fn from(event: Event<'_>) -> Self {
        let mut news = Self { line: event.line(), ..Self::default() };
        match event {
            Event::Step { done, total, loss, seconds, .. } => {
                news.step = Some((done, total, loss, seconds));
            }
            Event::Validated { step, scores, is_best, .. } => {
                let classes = scores.classes.iter().map(|own| (own.name.clone(), own.score));
                let coco = scores.coco.map(|coco| coco.all);
                news.validated = Some((step, scores.mean, coco, classes.collect(), is_best));
            }
            _ => {}
        }
        news
    }
}

#[pyclass(frozen, module = "inbounds._native")]
struct Training {
    /// Nothing, once it is told to stop.
    news: Mutex<Option<Receiver<Result<News>>>>,
    thread: JoinHandle<()>,
}

#[pymethods]
impl Training {
    #[new]
    fn new(py: Python<'_>, gpu: &Gpu, options: Options) -> Result<Self> {
        let (gpu, options, in_flight) = (gpu.0.clone(), options.build()?, InFlight::new(py));
        let (sender, news) = sync_channel(0);
        let run = move || {
            // In this order, the device is let go of while the work still counts.
            let (_in_flight, gpu) = (in_flight, gpu);
            let tell = |event: Event<'_>| {
                // The empty one is taken only once Python has dealt with the first.
                let mut both = [event.into(), News::default()].into_iter();
                let is_heard = both.all(|news| sender.send(Ok(news)).is_ok());
                is_heard.then_some(()).ok_or_else(|| Error::custom("training was stopped"))
            };
            let model = guarded(|| Ok(Predictor(train(&gpu, &options, tell)?)));
            _ = sender.send(model.map(|model| News { model: Some(model), ..News::default() }));
        };
        let thread = (thread::Builder::new().name("inbounds".into()).stack_size(STACK).spawn(run))
            .map_err(|error| Failure::bug(&format!("no thread for training: {error}")))?;
        Ok(Self { news: Mutex::new(Some(news)), thread })
    }

    /// The next event, which is empty if none comes in time. The last is the model or an error.
    fn next(&self, py: Python<'_>, seconds: f64) -> PyResult<News> {
        detached(py, || {
            let news = self.news.lock().unwrap_or_else(PoisonError::into_inner);
            match news.as_ref().map(|news| news.recv_timeout(Duration::from_secs_f64(seconds))) {
                Some(Ok(news)) => news,
                Some(Err(RecvTimeoutError::Timeout)) => Ok(News::default()),
                _ => Err(Failure::bug("training has ended")),
            }
        })
    }

    /// Has it end at its current event, or else at its next.
    fn stop(&self) {
        self.news.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Training>()
}
