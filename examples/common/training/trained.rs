//! An example's checkpoint: weights, and text that says what they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use inbounds::nn::{Checkpoint, Optimizer, Parameters};
use serde::de::DeserializeOwned;

/// Of the entries below and of the examples' descriptions. The library versions the file itself.
const VERSION: &str = "1";
pub const DESCRIPTION: &str = "model";

/// The entries that every checkpoint of `program` starts with.
pub fn header(program: &str) -> BTreeMap<String, String> {
    BTreeMap::from([("example".into(), program.into()), ("version".into(), VERSION.into())])
}

pub struct Trained {
    path: PathBuf,
    checkpoint: Checkpoint,
}

impl Trained {
    /// Opens a checkpoint that the example called `program` wrote.
    pub fn open(path: &Path, program: &str) -> Result<Self> {
        let trained = Self { path: path.to_owned(), checkpoint: Checkpoint::open(path)? };
        let path = path.display();
        match trained.text("example") {
            Some(writer) if writer == program => {}
            Some(writer) => bail!("{path} was trained by the example {writer:?}, not by {program}"),
            None => bail!("{path} was not written by the example {program}"),
        }
        let version: String = trained.entry("version")?;
        ensure!(version == VERSION, "{path} has version {version:?}, but this reads {VERSION}");
        Ok(trained)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.checkpoint.metadata().get(key).map(String::as_str)
    }

    pub fn entry<T: FromStr>(&self, key: &str) -> Result<T> {
        self.text(key).and_then(|text| text.parse().ok()).with_context(|| self.damaged(key))
    }

    /// What was given to `Run::describe`.
    pub fn description<D: DeserializeOwned>(&self) -> Result<D> {
        let text = self.text(DESCRIPTION).unwrap_or_default();
        serde_json::from_str(text).with_context(|| self.damaged(DESCRIPTION))
    }

    /// One for each step so far.
    pub fn losses(&self) -> Result<Vec<f32>> {
        let losses = self.text("losses").unwrap_or_default().split_whitespace().map(str::parse);
        let losses = losses.collect::<Result<Vec<_>, _>>().ok();
        let is_whole = |losses: &Vec<f32>| losses.len() as u64 == self.checkpoint.step();
        losses.filter(is_whole).with_context(|| self.damaged("losses"))
    }

    pub fn load(&self, parameters: &Parameters) -> Result<()> {
        Ok(self.checkpoint.load(parameters)?)
    }

    pub fn resume(&self, optimizer: &mut Optimizer) -> Result<()> {
        Ok(self.checkpoint.resume(optimizer)?)
    }

    fn damaged(&self, key: &str) -> String {
        format!("{} has no valid entry {key:?}", self.path.display())
    }
}
