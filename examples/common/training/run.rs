//! A training run: its settings and its folder, and how it continues an earlier one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use inbounds::nn::{Checkpoint, Optimizer};
use inbounds::vision::PictureFile;
use serde::Serialize;

use super::arguments::Arguments;
use super::devices::Replicas;
use super::fit::{Plan, Task, fit};
use super::plot;
use super::trained::{self, Trained};
use crate::common::notice;

pub const CHECKPOINT: &str = "checkpoint.safetensors";

/// For what the arguments leave open. A run lasts `steps` or `epochs`, whichever is longer.
#[derive(Clone, Copy)]
pub struct Defaults {
    pub steps: usize,
    pub epochs: usize,
    pub batch: usize,
    pub learning_rate: f64,
}

pub struct Run<'a> {
    arguments: &'a Arguments,
    /// The run that this one continues.
    earlier: Option<Trained>,
    /// The text in its checkpoints.
    entries: BTreeMap<String, String>,
    plot: Option<PictureFile>,
}

impl<'a> Run<'a> {
    /// Makes `--out`, and opens the checkpoint there if the run resumes.
    pub fn start(arguments: &'a Arguments, program: &str) -> Result<Self> {
        let mut run =
            Self { arguments, earlier: None, entries: trained::header(program), plot: None };
        if let Some(out) = &arguments.out {
            let path = out.join(CHECKPOINT);
            if path.exists() {
                let path = path.display();
                ensure!(arguments.resume, "{path} exists; add --resume, or choose another --out");
            } else if arguments.resume {
                notice!("{} does not exist yet, so training starts afresh", path.display());
            }
            run.earlier = path.exists().then(|| Trained::open(&path, program)).transpose()?;
            std::fs::create_dir_all(out)
                .with_context(|| format!("cannot make the folder {}", out.display()))?;
            run.plot = Some(PictureFile::new(out.join("loss.png"), &[path])?);
        } else {
            notice!("with no --out, the model will not be saved");
        }
        if let Some(data) = run.data().map(std::path::absolute).transpose()? {
            run.entries.insert("--data".into(), data.to_string_lossy().into());
        }
        if let Some(split) = run.split().map(String::from) {
            run.entries.insert("--split".into(), split);
        }
        let source = if run.data().is_some() { "a --data folder" } else { "generated scenes" };
        run.setting("source", Some(source.to_owned()), String::new())?;
        Ok(run)
    }

    /// `--data`, or else that of the earlier run. A data set may move, so long as it stays the same.
    pub fn data(&self) -> Option<&Path> {
        self.arguments
            .data
            .as_deref()
            .or_else(|| self.earlier.as_ref()?.text("--data").map(Path::new))
    }

    pub fn split(&self) -> Option<&str> {
        self.arguments.split.as_deref().or_else(|| self.earlier.as_ref()?.text("--split"))
    }

    /// The value of an argument that cannot change in the course of a run.
    pub fn setting<T: Display + FromStr>(
        &mut self,
        name: &str,
        given: Option<T>,
        default: T,
    ) -> Result<T> {
        if let (Some(earlier), Some(given)) = (&self.earlier, &given) {
            let (path, stored) = (earlier.path().display(), earlier.entry::<String>(name)?);
            ensure!(
                stored == given.to_string(),
                "cannot resume {path}: its {name} is {stored}, not {given}. \
                 Leave that argument out, or start afresh in another --out"
            );
        }
        self.adjustable(name, given, default)
    }

    /// Records something else that cannot change, such as a fingerprint of the data.
    pub fn fix(&mut self, name: &str, text: String) -> Result<()> {
        if let Some(earlier) = &self.earlier {
            ensure!(
                earlier.text(name) == Some(&text),
                "cannot resume {}: the {name} would not be the same. \
                 Give it the --data that it had, or start afresh in another --out",
                earlier.path().display()
            );
        }
        self.entries.insert(name.into(), text);
        Ok(())
    }

    /// Records all that it takes to build the model again and to use it.
    pub fn describe(&mut self, description: &impl Serialize) -> Result<()> {
        self.fix(trained::DESCRIPTION, serde_json::to_string(description)?)
    }

    /// Trains to the end, and gives the model on the first device.
    pub fn train<T: Task>(mut self, task: &T, defaults: Defaults) -> Result<T::Model> {
        let (plan, devices) = self.plan(task.examples(), defaults)?;
        let mut losses = self.earlier.as_ref().map_or(Ok(Vec::new()), Trained::losses)?;
        let done = losses.len();
        ensure!(
            done <= plan.steps,
            "cannot resume: {done} steps are done, more than {}",
            plan.steps
        );

        let replicas = Replicas::new(task, devices, plan.seed)?;
        let mut optimizer = task.optimizer(replicas.parameters(), plan.learning_rate)?;
        match self.earlier.take() {
            Some(earlier) => earlier.resume(&mut optimizer)?,
            None => task.initialise(replicas.parameters())?,
        }
        let adapter = &replicas.parameters().gpu().adapter().name;
        let (steps, batch) = (plan.steps, plan.batch);
        notice!("{steps} steps of {batch} examples, from step {done}, on {devices} × {adapter}");

        let path = self.arguments.out.as_ref().map(|out| out.join(CHECKPOINT));
        let mut saved = (done > 0).then_some(done);
        let outcome = fit(&replicas, &mut optimizer, &plan, &mut losses, |optimizer, losses| {
            self.save(path.as_deref(), optimizer, losses).map(|()| saved = Some(losses.len()))
        });
        let plotted = self.plot(&losses);
        outcome.map_err(|error| with_way_back(error, path, saved))?;
        plotted.map(|()| replicas.into_model())
    }

    /// The value of an argument that a resumed run may change on purpose.
    fn adjustable<T: Display + FromStr>(
        &mut self,
        name: &str,
        given: Option<T>,
        default: T,
    ) -> Result<T> {
        let stored = self.earlier.as_ref().map(|earlier| earlier.entry::<T>(name)).transpose()?;
        if let (Some(stored), Some(given)) = (&stored, &given)
            && stored.to_string() != given.to_string()
        {
            notice!("{name} is {given} from here on");
        }
        let value = given.or(stored).unwrap_or(default);
        self.entries.insert(name.into(), value.to_string());
        Ok(value)
    }

    /// The plan, and the number of devices.
    fn plan(&mut self, examples: usize, defaults: Defaults) -> Result<(Plan, usize)> {
        ensure!(examples > 0, "there is nothing to train on");
        let given = self.arguments;
        let devices = self.adjustable("--devices", given.devices, 1)?;
        let batch = self.setting("--batch", given.batch, defaults.batch.max(devices))?;
        ensure!(
            (1..=batch).contains(&devices),
            "a --batch of {batch} cannot be split over {devices} devices"
        );
        let steps_in = |epochs: usize| (epochs * examples).div_ceil(batch);
        let steps = given.steps.or(given.epochs.map(steps_in));
        let rate = given.learning_rate;
        let plan = Plan {
            seed: self.setting("--seed", given.seed, 0)?,
            steps: self.adjustable(
                "--steps",
                steps,
                defaults.steps.max(steps_in(defaults.epochs)),
            )?,
            learning_rate: self.adjustable("--learning-rate", rate, defaults.learning_rate)?,
            save_every: Duration::from_secs(given.save_every),
            batch,
            examples,
        };
        Ok((plan, devices))
    }

    fn save(&mut self, path: Option<&Path>, optimizer: &Optimizer, losses: &[f32]) -> Result<()> {
        let Some(path) = path else { return Ok(()) };
        // A float's shortest text reads back as the same bits.
        let texts: Vec<_> = losses.iter().map(|loss| format!("{loss:?}")).collect();
        self.entries.insert("losses".into(), texts.join(" "));
        Ok(Checkpoint::save(path, optimizer, losses.len() as u64, &self.entries)?)
    }

    fn plot(&self, losses: &[f32]) -> Result<()> {
        let file = self.plot.as_ref().filter(|_| !losses.is_empty());
        file.map_or(Ok(()), |file| Ok(file.save(&plot::losses(losses)?)?))
    }
}

/// Adds to the error that ended a run what is left of it.
fn with_way_back(
    error: anyhow::Error,
    path: Option<PathBuf>,
    saved: Option<usize>,
) -> anyhow::Error {
    match (path, saved) {
        (Some(path), Some(step)) => anyhow!(
            "{error:#}\nThe last good checkpoint is {}, from step {step}; --resume continues it.",
            path.display()
        ),
        (None, Some(_)) => anyhow!("{error:#}\nNo checkpoint was kept, since there is no --out."),
        (_, None) => error,
    }
}
