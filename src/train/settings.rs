//! A run's settings: those that were given, or else the resumed run's, or else the usual ones.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use super::augmentation::Augmentation;
use super::fit::Plan;
use super::options::MOST_STEPS;
use super::{Flips, TrainOptions, bad_option};
use crate::Result;
use crate::data::Task;
use crate::models::config::{Description, Form};
use crate::models::file::{Entries, ModelFile};

/// A run lasts `steps` or `epochs`, whichever is longer.
struct Defaults {
    steps: usize,
    epochs: usize,
    batch: usize,
    learning_rate: f64,
}

impl Defaults {
    fn of(description: &Description, has_data: bool) -> Self {
        let (steps, epochs, batch, learning_rate) =
            match (description.architecture.task(), has_data) {
                (Task::Boxes, false) => (400, 0, 4, 2e-3),
                (Task::OrientedBoxes, false) => (500, 0, 4, 2e-3),
                (Task::ClassMaps, false) => (400, 0, 4, 3e-3),
                (Task::ClassMaps, true) => (300, 10, 4, 2e-3),
                // Its heads are four times as wide.
                _ if description.trunk == crate::models::Trunk::ResNet50 => (300, 8, 2, 2e-4),
                _ => (300, 8, 2, 1e-3),
            };
        Self { steps, epochs, batch, learning_rate }
    }
}

pub struct Settings<'a> {
    earlier: Option<&'a ModelFile>,
    /// What the checkpoints record of them.
    pub entries: Entries,
    /// Of those that a resumed run changes.
    pub notes: Vec<String>,
}

impl<'a> Settings<'a> {
    pub fn new(earlier: Option<&'a ModelFile>, entries: Entries) -> Self {
        Self { earlier, entries, notes: Vec::new() }
    }

    /// The plan for `examples` to train on and `validated` photos, and the number of devices.
    pub fn plan(
        &mut self,
        given: &TrainOptions,
        description: &Description,
        [examples, validated]: [usize; 2],
    ) -> Result<(Plan, usize)> {
        let usual = Defaults::of(description, self.entries.contains_key("--data"));
        let devices = self.adjustable("--devices", given.devices, 1)?;
        let batch = self.fixed("--batch", given.batch, usual.batch.max(devices))?;
        let steps_in = |epochs: usize| (epochs * examples).div_ceil(batch.max(1));
        let steps = given.steps.or(given.epochs.map(steps_in));
        let steps = self.adjustable(
            "--steps",
            steps,
            usual.steps.max(steps_in(usual.epochs)).min(MOST_STEPS),
        )?;
        let learning_rate =
            self.adjustable("--learning-rate", given.learning_rate, usual.learning_rate)?;
        // Those of a checkpoint have not been checked yet.
        TrainOptions::new()
            .devices(devices)
            .batch(batch)
            .steps(steps)
            .learning_rate(learning_rate)
            .check()?;
        if devices > batch {
            return Err(bad_option(format!(
                "a --batch of {batch} cannot be split over {devices} devices"
            )));
        }
        let plan = Plan {
            seed: self.fixed("--seed", given.seed, 0)?,
            save_every: given.save_every.unwrap_or(Duration::from_secs(60)),
            // Whole epochs, long enough that validation takes about a tenth of the time.
            validate_every: steps_in((4 * validated).max(100).div_ceil(examples)),
            steps,
            batch,
            learning_rate,
        };
        Ok((plan, devices))
    }

    pub fn augmentation(&mut self, given: &TrainOptions) -> Result<Augmentation> {
        let jitter = if self.is_plain() { 0.0 } else { 0.2 };
        let scale_jitter = self.adjustable("--scale-jitter", given.scale_jitter, jitter)?;
        let color_jitter = self.adjustable("--color-jitter", given.color_jitter, jitter)?;
        TrainOptions::new().scale_jitter(scale_jitter).color_jitter(color_jitter).check()?;
        Ok(Augmentation {
            flips: self.adjustable("--flips", given.flips, Flips::Horizontal)?,
            scale_jitter,
            color_jitter,
        })
    }

    /// The scopes in the ResNet that do not learn.
    pub fn frozen(
        &mut self,
        given: &TrainOptions,
        description: &Description,
    ) -> Result<&'static [&'static str]> {
        let all: &[_] = match description.form {
            Form::Pyramid => &["conv1", "layer1", "layer2", "layer3", "layer4"],
            Form::Pretrained => &["conv1", "layer1", "layer2", "layer3"],
            _ if given.trainable_stages.is_some() => {
                return Err(bad_option(
                    "--trainable-stages needs a ResNet, which this model lacks",
                ));
            }
            _ => return Ok(&[]),
        };
        let usual = if self.is_plain() { 0 } else { all.len() - 2 };
        Ok(&all[..all.len().saturating_sub(self.adjustable(
            "--trainable-stages",
            given.trainable_stages,
            usual,
        )?)])
    }

    /// Generated scenes need no jitter, and a run of version 1 had none, and a frozen trunk.
    fn is_plain(&self) -> bool {
        !self.entries.contains_key("--data")
            || self.earlier.is_some_and(|file| file.version() == Some("1"))
    }

    /// One that cannot change in the course of a run.
    fn fixed<T: Display + FromStr + PartialEq>(
        &mut self,
        name: &str,
        given: Option<T>,
        usual: T,
    ) -> Result<T> {
        if let (Some(file), Some(stored)) = (self.earlier, self.stored(name)?) {
            unchanged(file, name, &stored, given.as_ref())?;
        }
        self.adjustable(name, given, usual)
    }

    /// One that a resumed run may change on purpose.
    fn adjustable<T: Display + FromStr + PartialEq>(
        &mut self,
        name: &str,
        given: Option<T>,
        usual: T,
    ) -> Result<T> {
        let stored = self.stored(name)?;
        if let Some(given) =
            given.as_ref().filter(|&given| stored.as_ref().is_some_and(|stored| stored != given))
        {
            self.notes.push(format!("{name} is {given} from here on"));
        }
        let value = given.or(stored).unwrap_or(usual);
        self.entries.insert(name.into(), value.to_string());
        Ok(value)
    }

    fn stored<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let Some(file) = self.earlier else { return Ok(None) };
        let parse = |text: &String| {
            text.parse().map_err(|_| file.error(format!("has no valid entry {name:?}")))
        };
        file.entries().get(name).map(parse).transpose()
    }
}

/// Refuses to resume `file` with another value of a setting.
pub fn unchanged<T: Display + PartialEq>(
    file: &ModelFile,
    name: &str,
    stored: &T,
    given: Option<&T>,
) -> Result<()> {
    given.filter(|&given| given != stored).map_or(Ok(()), |given| {
        Err(bad_option(format!(
            "cannot resume {}: its {name} is {stored}, not {given}. Leave that argument out, or \
             start in another --out with --start-from",
            file.path.display()
        )))
    })
}
