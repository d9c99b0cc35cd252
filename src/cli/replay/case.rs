//! Reading a case file. `help/replay.txt` describes the format.

use std::path::Path;

use crate::Error;
use crate::nn::Weights;
use anyhow::{Context, Result, anyhow, bail, ensure};

use super::array::Array;
use super::operators::Operator;
use super::params::Params;
use crate::cli::result_file;

const VERSION: u64 = 1;
const DEFAULT_TOLERANCE: f64 = 1e-4;

/// One call of one operator. Its tensors stay in the file until they are asked for.
pub struct Case {
    file: Weights,
    pub operator: &'static Operator,
    pub tolerance: f64,
}

impl Case {
    pub fn open(path: &Path) -> Result<Self> {
        let file = Weights::open(path).map_err(without_path)?;
        let text = |key: &str| file.metadata().get(key).map(|text| text.trim());
        ensure!(text(result_file::MARK).is_none(), "is a file of results, not a case");
        check_version(text("version"))?;
        let operator = Operator::named(text("op").context("is not a case: it has no `op`")?)?;
        let tolerance = text("tolerance").map_or(Ok(DEFAULT_TOLERANCE), |text| {
            (text.parse().ok().filter(|tolerance| (0.0..f64::INFINITY).contains(tolerance)))
                .with_context(|| {
                    format!("`tolerance` is {text:?}, but must be a number, 0 or more")
                })
        })?;
        let case = Self { file, operator, tolerance };
        case.check_names()?;
        Ok(case)
    }

    fn check_names(&self) -> Result<()> {
        let is_known = |name: &&str| name.starts_with("in.") || name.starts_with("want.");
        if let Some(stray) = self.file.names().find(|name| !is_known(name)) {
            bail!("tensor {stray:?} must be named `in.NAME` or `want.NAME`");
        }
        ensure!(
            self.refused().is_none() || self.wanted().next().is_none(),
            "a `refused` case has no results, so it cannot have `want` tensors"
        );
        self.operator.check_inputs(&self.names_after("in.").collect::<Vec<_>>())
    }

    /// Why the call must fail, if it must.
    pub fn refused(&self) -> Option<&str> {
        self.file.metadata().get("refused").map(String::as_str)
    }

    pub fn params(&self) -> Result<Params> {
        Params::parse(self.file.metadata().get("params").map_or("{}", String::as_str))
    }

    pub fn inputs(&self) -> Result<Vec<(&str, Array)>> {
        self.names_after("in.").map(|name| Ok((name, self.read("in.", name)?))).collect()
    }

    /// The names of the results that the case records.
    pub fn wanted(&self) -> impl Iterator<Item = &str> {
        self.names_after("want.")
    }

    pub fn want(&self, name: &str) -> Result<Array> {
        self.read("want.", name)
    }

    fn names_after(&self, prefix: &'static str) -> impl Iterator<Item = &str> {
        self.file.names().filter_map(move |name| name.strip_prefix(prefix))
    }

    fn read(&self, prefix: &str, name: &str) -> Result<Array> {
        Array::read(&self.file, &format!("{prefix}{name}")).map_err(without_path)
    }
}

fn check_version(text: Option<&str>) -> Result<()> {
    match text.map_or(Ok(1), str::parse) {
        Ok(1..=VERSION) => Ok(()),
        Ok(newer @ 1..) => bail!(
            "is a case of version {newer}, but this program reads up to version {VERSION}; \
             install a newer inbounds"
        ),
        _ => bail!("`version` is {:?}, but must be a whole number from 1", text.unwrap_or("")),
    }
}

/// The report names the file already.
fn without_path(error: Error) -> anyhow::Error {
    match error {
        Error::File { message, .. } => anyhow!(message),
        other => other.into(),
    }
}
