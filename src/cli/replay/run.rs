//! Running, checking and timing one case.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::{Error, Gpu};
use anyhow::{Context, Result, bail};

use super::array::{Array, Results};
use super::case::Case;
use super::operators::{Call, Inputs};
use super::params::Inexpressible;
use super::report::{Report, Status, Times};
use crate::cli::result_file;

/// The runs on the clock that follow a case's first.
#[derive(Clone, Copy)]
pub struct Timing {
    pub repeats: u32,
    pub profile: bool,
}

/// Runs the case at `path`, times it, and fills in `report`.
pub fn replay(
    gpu: &Gpu,
    path: &Path,
    Timing { repeats, profile }: Timing,
    target: Option<&Path>,
    report: &mut Report,
) -> Result<()> {
    let case = Case::open(path)?;
    report.op = Some(case.operator.name);
    if let Some(target) = target.filter(|_| case.refused().is_none()) {
        result_file::check_replaceable(target)?;
    }
    let first_run = Runner::new(gpu, &case).and_then(|runner| Ok((runner.round_trip()?, runner)));
    let (first, runner) = match (first_run, case.refused()) {
        (Err(error), Some(_)) if is_refusal(&error) => {
            (report.status, report.message) = (Status::Refused, Some(error.to_string()));
            return Ok(());
        }
        (Ok(_), Some(reason)) => bail!("the call succeeded, but must be refused: {reason}"),
        (outcome, _) => outcome?,
    };
    // Written before they are judged, since wrong results are the ones that people look at.
    if let Some(target) = target {
        result_file::write(target, first.iter().map(|(name, array)| (*name, array)))?;
        report.out = Some(target.to_owned());
    }
    compare(&case, &first, report);
    if repeats > 0 {
        let round_trip = runner.time_round_trips(repeats, first)?;
        report.times = Some(Times { repeats, round_trip, device: runner.time_device(repeats)? });
    }
    if profile {
        let inputs = runner.all_inputs()?;
        let (outputs, profile) = gpu.profile(|| (runner.call)(&inputs));
        outputs?;
        report.profile = Some(profile);
    }
    Ok(())
}

/// Whether the call itself was at fault, rather than the case file, the budget or the device.
fn is_refusal(error: &anyhow::Error) -> bool {
    error.is::<Inexpressible>()
        || matches!(
            error.downcast_ref(),
            Some(
                Error::Shape { .. }
                    | Error::DType { .. }
                    | Error::InvalidArgument { .. }
                    | Error::InvalidData { .. }
                    | Error::TooLarge { .. }
            )
        )
}

fn compare(case: &Case, results: &Results, report: &mut Report) {
    let difference = |name: &str| {
        let (_, got) = results.iter().find(|(result, _)| *result == name).with_context(|| {
            let names: Vec<_> = results.iter().map(|(name, _)| *name).collect();
            format!("is wanted, but the call gave only {}", names.join(", "))
        })?;
        got.compare(&case.want(name)?, case.tolerance)
    };
    for name in case.wanted() {
        match difference(name) {
            Ok(difference) => report.agree(difference),
            Err(error) => report.fail(&format!("`{name}` {error:#}")),
        }
    }
}

/// A call with its weights on the device and its other inputs on the host.
struct Runner<'a> {
    gpu: &'a Gpu,
    call: Call,
    weights: Inputs<'a>,
    others: Vec<(&'a str, Array)>,
}

impl<'a> Runner<'a> {
    fn new(gpu: &'a Gpu, case: &'a Case) -> Result<Self> {
        let (weights, others): (Vec<_>, _) =
            case.inputs()?.into_iter().partition(|(name, _)| case.operator.weights.contains(name));
        let call = case.operator.with_params(case.params()?)?;
        Ok(Self { gpu, call, weights: upload(gpu, &weights, Inputs::new())?, others })
    }

    fn all_inputs(&self) -> crate::Result<Inputs<'a>> {
        upload(self.gpu, &self.others, self.weights.clone())
    }

    fn round_trip(&self) -> crate::Result<Results> {
        let outputs = (self.call)(&self.all_inputs()?)?;
        outputs.into_iter().map(|(name, tensor)| Ok((name, Array::download(&tensor)?))).collect()
    }

    fn time_round_trips(&self, repeats: u32, first: Results) -> Result<Duration> {
        median_of(repeats, |turn| {
            let start = Instant::now();
            let again = self.round_trip()?;
            let time = start.elapsed();
            for ((name, first), (_, again)) in first.iter().zip(&again) {
                if !first.has_same_bits(again) {
                    bail!("`{name}` does not repeat bit for bit: repeat {turn} differs");
                }
            }
            Ok(time)
        })
    }

    fn time_device(&self, repeats: u32) -> Result<Duration> {
        let inputs = self.all_inputs()?;
        self.gpu.synchronize()?;
        median_of(repeats, |_| {
            let start = Instant::now();
            let _outputs = (self.call)(&inputs)?;
            self.gpu.synchronize()?;
            Ok(start.elapsed())
        })
    }
}

fn upload<'a>(
    gpu: &Gpu,
    arrays: &[(&'a str, Array)],
    mut inputs: Inputs<'a>,
) -> crate::Result<Inputs<'a>> {
    for (name, array) in arrays {
        inputs.insert(name, array.upload(gpu)?);
    }
    Ok(inputs)
}

fn median_of(repeats: u32, timed: impl FnMut(u32) -> Result<Duration>) -> Result<Duration> {
    let mut times = (1..=repeats).map(timed).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    Ok((times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2)
}
