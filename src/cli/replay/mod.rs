//! `inbounds replay`: runs case files and reports on each.

mod array;
mod case;
mod operators;
mod params;
mod report;
mod results;
mod rotated;
mod run;
mod sampling;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::Error;
use anyhow::Result;

use crate::cli::console::say;
use crate::cli::device::DeviceOptions;
use report::{Report, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// Case files, or folders to search for *.safetensors
    #[arg(required = true, value_name = "CASE")]
    cases: Vec<PathBuf>,

    /// Write each case's results to a file of the case's own name in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// After a warm-up, time N runs and check that they repeat bit for bit [with --json: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,

    /// Print one JSON object per case, with the median times, and nothing else
    #[arg(long)]
    json: bool,

    /// After a warm-up, show each case's operators and kernels with their device times
    #[arg(long)]
    profile: bool,

    #[command(flatten)]
    device: DeviceOptions,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let out = arguments.out.as_deref();
    let entries =
        crate::cli::search::find(&arguments.cases, out, ".safetensors file", &mut |path| {
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("safetensors"))
        });
    let cases = entries.iter().filter(|entry| entry.fault.is_none());
    let cases: Vec<_> = cases.map(|entry| entry.path.as_path()).collect();
    let targets = out.map(|folder| results::targets(folder, &cases)).transpose()?;
    let repeats = arguments.repeat.unwrap_or(arguments.json.into());
    let timing = run::Timing { repeats, profile: arguments.profile };

    let mut gpu = arguments.device.open()?;
    let mut statuses = Vec::new();
    for entry in &entries {
        let mut report = Report::new(&entry.path);
        let target = targets.as_ref().and_then(|targets| targets.get(entry.path.as_path()));
        match &entry.fault {
            Some(fault) => report.fail(fault),
            None => {
                let target = target.map(PathBuf::as_path);
                if let Err(error) = run::replay(&gpu, &entry.path, timing, target, &mut report) {
                    report.fail(&format!("{error:#}"));
                    if let Some(Error::DeviceLost { .. }) = error.downcast_ref() {
                        gpu = arguments.device.open().unwrap_or(gpu);
                    }
                }
            }
        }
        match arguments.json {
            true => say!("{}", report.to_json(gpu.adapter()))?,
            false => say!("{report}")?,
        }
        if let Some(profile) = report.profile.as_ref().filter(|_| !arguments.json) {
            format!("\n{profile}\n\n").lines().try_for_each(|line| say!("{line}"))?;
        }
        statuses.push(report.status);
    }
    if !arguments.json {
        say!("{} on {}", report::summary(&statuses), gpu.adapter())?;
    }
    Ok(if statuses.contains(&Status::Failed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
