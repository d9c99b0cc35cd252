//! `cargo bench`: throughput at real networks' shapes, then one table of times.
//!
//! `INBOUNDS_BENCH` names one part to run alone. An argument filters by name, as in
//! `cargo bench -- 3x3`. A whole run takes a few minutes on Mesa 26's lavapipe, and has these parts:
//!
//! | `INBOUNDS_BENCH` | Measures |
//! |---|---|
//! | `throughput` | Convolution in GFLOP/s and the ROI operators in GB/s, with Criterion |
//! | `product` | `linear`, `matmul` and `attention` |
//! | `operators`, or `ratios` | The core layers of `benches/layers.csv`, the ROI operators, NMS, and the operators on rotated boxes |
//! | `sampling` | `grid_sample`, `deform_conv2d`, `deformable_attention`, `ps_roi_pool` and `ps_roi_align` |
//! | `crf` | The dense CRF at 500×500 with 21 labels, forward and with gradients |
//! | `models` | A small classifier and its launches, from an ONNX file and in a training step |
//! | `host` | The calling thread's time for a launch |
//!
//! These run only when they are named. The feature `cuda` adds `cuda` and `bounds` to a whole run.
//!
//! | `INBOUNDS_BENCH` | Measures |
//! |---|---|
//! | `systems` | The other layers of `benches/layers.csv` |
//! | `crf-scaling` | The dense CRF at 1, 4 and 10 times the pixels: five minutes on lavapipe |
//! | `sweep` | Every convolution method on every layer |
//! | `bounds` | What bounds checks cost |
//! | `cuda` | The core layers at 1 and 16 images, matrix products and Faster R-CNN's ROIs, against CUDA |
//! | `cuda-systems` | The other layers and MS-CNN's ROIs, against CUDA |
//!
//! An operator is timed until its work has finished, on tensors that are on the device. Work that
//! is compared takes turns, and the median counts. A rate in GFLOP/s counts the operations of the
//! definition, even where Winograd's method does fewer.
//!
//! The targets are set for lavapipe on Mesa 26 (`scripts/with-mesa26.sh`). A missed one does not
//! fail the run. Those for cards are in `cuda/mod.rs`. Use an idle machine, since a software driver
//! shares its cores with everything. That lavapipe keeps its memory in a file under
//! `XDG_RUNTIME_DIR`: point it at `/dev/shm`, or the times include writing to a disk.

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
    // Another name for `operators`.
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
