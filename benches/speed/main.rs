//! `cargo bench`: throughput at real networks' shapes, then one table of times.
//!
//! `INBOUNDS_BENCH` runs one of [`PARTS`] or [`OTHERS`] alone. The feature `cuda` adds `cuda` and
//! `bounds` to a whole run. An argument filters by name, as in `cargo bench -- roi`.

mod baseline;
mod bounds;
mod conv;
mod crf;
#[cfg(feature = "cuda")]
mod cuda;
mod host;
mod layers;
mod models;
mod product;
mod roi;
mod rotated;
mod sampling;
mod sweep;
mod table;
mod throughput;
mod timing;

use anyhow::{Context, Result};
use inbounds::Gpu;
use table::Table;

type Part = (&'static str, fn(&Gpu, &mut Table) -> Result<()>);

/// The parts of a whole run, in order.
const PARTS: &[Part] = &[
    ("throughput", |gpu, _| throughput::run(gpu)),
    ("product", product::run),
    ("operators", operators),
    ("sampling", sampling::run),
    ("crf", crf::run),
    ("models", models::run),
    ("host", host::run),
];

/// The parts that run only when they are named.
const OTHERS: &[Part] = &[
    // The former name.
    ("ratios", operators),
    ("systems", |gpu, table| conv::run(gpu, "systems", table)),
    ("crf-scaling", |gpu, _| crf::scaling(gpu)),
    ("sweep", |gpu, _| sweep::run(gpu)),
    ("bounds", |gpu, _| bounds::run(gpu)),
    ("cuda", |gpu, _| against_cuda(gpu, "core")),
    ("cuda-systems", |gpu, _| against_cuda(gpu, "systems")),
];

fn main() -> Result<()> {
    // `cargo test --benches` runs this without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let gpu = Gpu::new()?;
    println!("{}, {}\n", gpu.adapter(), gpu.adapter().driver);
    let mut table = Table::default();
    let wanted = std::env::var("INBOUNDS_BENCH").unwrap_or_default();
    if !wanted.is_empty() {
        let all = || PARTS.iter().chain(OTHERS);
        let (_, run) = all().find(|(name, _)| *name == wanted).with_context(|| {
            let names: Vec<_> = all().map(|(name, _)| *name).collect();
            format!("INBOUNDS_BENCH is {wanted:?}, but must be one of {}", names.join(", "))
        })?;
        return run(&gpu, &mut table);
    }
    PARTS.iter().try_for_each(|(_, run)| run(&gpu, &mut table))?;
    if cfg!(feature = "cuda") {
        let compared = against_cuda(&gpu, "core");
        bounds::run(&gpu)?;
        compared?;
    }
    Ok(())
}

#[cfg(feature = "cuda")]
use cuda::run as against_cuda;

#[cfg(not(feature = "cuda"))]
fn against_cuda(_: &Gpu, _: &str) -> Result<()> {
    anyhow::bail!("the comparison with CUDA needs `cargo bench --features cuda`")
}

fn operators(gpu: &Gpu, table: &mut Table) -> Result<()> {
    conv::run(gpu, "core", table)?;
    roi::run(gpu, table)?;
    rotated::run(gpu, table)
}

/// Whether the command line's filter, if it has one, matches `name`.
fn selected(name: &str) -> bool {
    let filter = std::env::args().nth(1).filter(|argument| !argument.starts_with('-'));
    filter.is_none_or(|filter| name.contains(&filter))
}
