//! Has the driver compile every kernel variant, and names those that fail or are slow.

use std::time::{Duration, Instant};

use crate::Gpu;
use crate::variants::Variant;
use anyhow::Result;

use super::{field, section, watched};

/// A first call that waits this long for one kernel is worth a report.
const SLOW: Duration = Duration::from_secs(2);

/// Returns the names of the variants that failed.
pub fn run(gpu: &Gpu) -> Result<Vec<String>> {
    let mut variants = Variant::all_for(gpu);
    variants.sort_by_key(family);
    section(&format!("Compiling {} kernel variants", variants.len()))?;
    let (mut failed, mut times) = (Vec::new(), Vec::new());
    for group in variants.chunk_by(|a, b| family(a) == family(b)) {
        // Printed first, so that it shows where a driver crashed.
        field(&family(&group[0]), &group.len().to_string())?;
        for variant in group {
            let (name, start) = (variant.name(), Instant::now());
            let result = watched(&name, || variant.compile(gpu));
            let time = start.elapsed();
            if time > SLOW {
                field("", &format!("slow: {name} took {:.1} s", time.as_secs_f64()))?;
            }
            if let Err(error) = result {
                error
                    .to_string()
                    .lines()
                    .try_for_each(|line| field("", &format!("FAILED: {line}")))?;
                failed.push(name.clone());
            }
            times.push((time, name));
        }
    }
    let total: Duration = times.iter().map(|(time, _)| time).sum();
    field("in all", &format!("{:.1} s", total.as_secs_f64()))?;
    if let Some((time, name)) = times.iter().max() {
        field("slowest", &format!("{name}, {:.2} s", time.as_secs_f64()))?;
    }
    Ok(failed)
}

/// The folder of its shader, or the file's name if it is in none.
fn family(variant: &Variant) -> String {
    variant.name().split(['/', ' ']).next().unwrap_or_default().to_owned()
}
