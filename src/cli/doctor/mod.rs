//! `inbounds doctor`: what a bug report needs to know of this machine.

mod compile;
mod self_test;

use std::env::consts::{ARCH, OS};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::{AdapterInfo, AdapterKind, Gpu, Precision};
use anyhow::Result;
use self_test::Check;

use crate::cli::console::say;

/// The environment variables that change which adapter is used, or how, start with one of these.
const SETTINGS: [&str; 6] = ["INBOUNDS_", "WGPU_", "VK_", "MESA_", "LP_", "GALLIVM_"];

/// A driver that takes this long over one thing may never end, so the thing is named at once.
const STUCK: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Arguments {
    /// Also compile every kernel that this device can be given, and test every family of operators
    #[arg(long)]
    full: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let system = sysinfo::System::long_os_version().unwrap_or_else(|| OS.into());
    say!("inbounds {} on {system}, {ARCH}", env!("CARGO_PKG_VERSION"))?;
    describe_environment()?;
    let adapters = Gpu::adapters();
    if adapters.is_empty() {
        section("Adapters: none")?;
    }
    for (index, adapter) in adapters.iter().enumerate() {
        describe_adapter(index, adapter)?;
    }
    let healthy = match Gpu::new() {
        Ok(gpu) => {
            describe_device(&gpu)?;
            test(&gpu, arguments.full)?
        }
        Err(error) => {
            section(&format!("Self-test: FAILED to open a device: {error}"))?;
            false
        }
    };
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn section(title: &str) -> Result<()> {
    say!("")?;
    say!("{title}")
}

fn field(name: &str, value: &str) -> Result<()> {
    say!("  {name:<20}{value}")
}

fn describe_environment() -> Result<()> {
    let mut settings: Vec<_> = std::env::vars_os()
        .map(|(name, value)| format!("{}={}", name.display(), value.display()))
        .filter(|setting| SETTINGS.iter().any(|prefix| setting.starts_with(prefix)))
        .collect();
    settings.sort();
    section(if settings.is_empty() { "Settings: none" } else { "Settings" })?;
    settings.iter().try_for_each(|setting| say!("  {setting}"))
}

fn describe_adapter(index: usize, adapter: &AdapterInfo) -> Result<()> {
    section(&format!("Adapter {index}: {adapter}"))?;
    field("driver", &adapter.driver)?;
    field("shader compiler", &adapter.shader_compiler)?;
    let limits = adapter.limits;
    let sizes = [
        format!("{} per binding", size(limits.binding_bytes)),
        format!("{} per buffer", size(limits.buffer_bytes)),
        format!("{} of workgroup memory", size(limits.workgroup_memory_bytes.into())),
        format!("{} workgroups per dimension", limits.workgroups_per_dimension),
        format!("{} loop steps per invocation", limits.loop_steps),
        format!("{} multiply-adds per submission", limits.submission_work),
        format!("{} terms per sum", limits.sum_terms),
    ];
    list("limits", &sizes)?;
    list("features", &adapter.features)
}

/// A field whose items run over as many lines as they need.
fn list(mut name: &str, items: &[String]) -> Result<()> {
    const WIDTH: usize = 76;
    let mut line = String::new();
    for item in items {
        if !line.is_empty() && line.len() + item.len() > WIDTH {
            field(std::mem::take(&mut name), std::mem::take(&mut line).trim_end())?;
        }
        line += &format!("{item}, ");
    }
    field(name, if line.is_empty() { "none" } else { line.trim_end_matches(", ") })
}

fn describe_device(gpu: &Gpu) -> Result<()> {
    section(&format!("Chosen: {}", gpu.adapter()))?;
    field("memory budget", &size(gpu.memory().budget))?;
    field("checker", if gpu.is_checking() { "on" } else { "off" })?;
    if gpu.adapter().kind == AdapterKind::Software {
        field("note", "this driver runs on the CPU; a GPU with its own driver is far faster")?;
    }
    Ok(())
}

fn test(gpu: &Gpu, full: bool) -> Result<bool> {
    let mut failed = Vec::new();
    if full {
        // This comes first, while the driver's cache has none of them.
        failed.extend(compile::run(gpu)?);
    }
    section("Self-test")?;
    failed.extend(check(gpu, Precision::F32, self_test::QUICK)?);
    if full {
        failed.extend(check(gpu, Precision::F32, self_test::REST)?);
        failed.extend(check(gpu, Precision::F16, self_test::HALF)?);
    }
    section(if failed.is_empty() { "The self-test passed." } else { "The self-test FAILED:" })?;
    failed.iter().try_for_each(|name| say!("  {name}"))?;
    Ok(failed.is_empty())
}

/// Returns the names of the checks that failed.
fn check(gpu: &Gpu, precision: Precision, checks: &[Check]) -> Result<Vec<String>> {
    let mut failed = Vec::new();
    for &(name, check) in checks {
        let result = watched(name, || precision.scope(|| check(gpu)));
        failed.extend(result.is_err().then(|| name.to_owned()));
        field(name, &result.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into()))?;
    }
    Ok(failed)
}

fn watched<T>(name: &str, work: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            if ended.recv_timeout(STUCK) == Err(RecvTimeoutError::Timeout) {
                let _ = field("", &format!("still at {name}, after {STUCK:?}"));
            }
        });
        work()
    })
}

fn size(bytes: u64) -> String {
    let units = [("GiB", 1u64 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)];
    match units.into_iter().find(|&(_, unit)| bytes >= unit) {
        Some((name, unit)) if bytes.is_multiple_of(unit) => format!("{} {name}", bytes / unit),
        Some((name, unit)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} bytes"),
    }
}
