//! `inbounds inspect`: says what a data set holds.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::data::Dataset;
use crate::models::Architecture;
use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::console::{plain, print_line, say};
use crate::cli::data_flags::{DATA_HELP, Reading, parse};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = DATA_HELP)]
    data: PathBuf,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Read the labels as this model would [default: the labels choose]
    #[arg(long, value_parser = parse::<Architecture>)]
    model: Option<Architecture>,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let options = arguments.reading.options().task(arguments.model.map(Architecture::task));
    let dataset = Dataset::open_with(&arguments.data, &options).map_err(plain)?;
    let model = arguments.model.unwrap_or(Architecture::default_for(dataset.task()));
    if arguments.json {
        let used = dataset.classes().iter().filter(|class| class.count > 0);
        let oddities = dataset.oddities().iter().map(|oddity| {
            let fields = json!({ "count": oddity.count, "description": oddity.description, "example": oddity.example });
            (oddity.kind, fields)
        });
        let all = json!({
            "format": dataset.format().to_string(),
            "model": model.to_string(),
            "photos": dataset.samples().len(),
            "splits": Value::from_iter(dataset.splits()),
            "objects": Value::from_iter(used.map(|class| (&class.name, class.count))),
            "oddities": Value::from_iter(oddities),
        });
        say!("{all}")?;
    } else {
        dataset.to_string().lines().try_for_each(print_line)?;
        say!("model: {model}")?;
    }
    Ok(ExitCode::SUCCESS)
}
