//! `cargo bench`: throughput at real networks' shapes, then one table of ratios.
//!
//! `INBOUNDS_BENCH` runs one part only: `throughput`, `ratios`, `crf`, `models`, or the longer `systems`,
//! `sweep` and `crf-scaling`.
//! The feature `cuda` adds `cuda` and `bounds` to a whole run, and offers `cuda-systems`.
//! An argument filters by name, as in `cargo bench -- roi`.

mod baseline;
mod bounds;
mod conv;
mod crf;
#[cfg(feature = "cuda")]
mod cuda;
mod layers;
mod models;
mod roi;
mod rotated;
mod sweep;
mod table;
mod throughput;
mod timing;

use anyhow::{Result, bail};
use inbounds::Gpu;
use layers::Layer;
use table::Ratios;

fn main() -> Result<()> {
    // `cargo test --benches` runs this without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let gpu = Gpu::new()?;
    println!("{}, {}\n", gpu.adapter(), gpu.adapter().driver);
    let mut ratios = Ratios::default();
    match std::env::var("INBOUNDS_BENCH").unwrap_or_default().as_str() {
        "" => {
            throughput::run(&gpu)?;
            default_ratios(&gpu, &mut ratios)?;
            crf::ratios(&gpu, &mut ratios)?;
            if cfg!(feature = "cuda") {
                // The table so far must not wait for code that a driver could abort.
                print!("{}", std::mem::take(&mut ratios));
                let compared = against_cuda(&gpu, "core");
                bounds::run(&gpu)?;
                compared?;
            }
        }
        "cuda" => against_cuda(&gpu, "core")?,
        "cuda-systems" => against_cuda(&gpu, "systems")?,
        "bounds" => bounds::run(&gpu)?,
        "throughput" => throughput::run(&gpu)?,
        "ratios" => default_ratios(&gpu, &mut ratios)?,
        "systems" => conv::ratios(&gpu, &Layer::suite("systems")?, &mut ratios)?,
        "crf" => crf::ratios(&gpu, &mut ratios)?,
        "crf-scaling" => crf::scaling(&gpu)?,
        "models" => models::run(&gpu)?,
        "sweep" => sweep::run(&gpu)?,
        other => {
            bail!(
                "INBOUNDS_BENCH is {other:?}, but must be throughput, ratios, crf, crf-scaling, models, systems, sweep, cuda, cuda-systems or bounds"
            )
        }
    }
    print!("{ratios}");
    Ok(())
}

#[cfg(feature = "cuda")]
use cuda::run as against_cuda;

#[cfg(not(feature = "cuda"))]
fn against_cuda(_: &Gpu, _: &str) -> Result<()> {
    bail!("the comparison with CUDA needs `cargo bench --features cuda`")
}

fn default_ratios(gpu: &Gpu, ratios: &mut Ratios) -> Result<()> {
    let layers = Layer::suite("core")?;
    baseline::ratios(gpu, ratios)?;
    conv::ratios(gpu, &layers, ratios)?;
    roi::ratios(gpu, ratios)?;
    rotated::ratios(gpu, ratios)
}

/// Whether the command line's filter, if it has one, matches `name`.
fn selected(name: &str) -> bool {
    let filter = std::env::args().nth(1).filter(|argument| !argument.starts_with('-'));
    filter.is_none_or(|filter| name.contains(&filter))
}
