//! What bounds checks cost: the same WGSL with and without those that wgpu adds. It runs on any
//! adapter. The switch exists only under the feature `internals`, and cannot reach the driver:
//!
//! | Backend | Switched off | On in both columns |
//! |---|---|---|
//! | Vulkan with robustBufferAccess2, such as lavapipe | Clamps on workgroup and private arrays | The driver's checks on buffers |
//! | Other Vulkan | Clamps on buffers and arrays | The driver's robustBufferAccess |
//! | Metal | Clamps on buffers and arrays | |
//! | DX12 | Clamps on workgroup and private arrays | Direct3D's checks on buffers |
//!
//! So where the driver checks buffers, the figure leaves that cost out. To estimate it, the
//! comparison with CUDA times a kernel with and without a clamp on each index.

use anyhow::Result;
use inbounds::{Backend, Gpu, Tensor, internals};

use crate::layers::{Layer, Pass};
use crate::roi::{COMMON_OPERATORS, FASTER_RCNN};
use crate::timing::{check_agreement, interleaved, on_device};

pub fn run(gpu: &Gpu) -> Result<()> {
    // The environment that chose `gpu` chooses the same adapter again.
    let gpus = [gpu, &Gpu::new()?];
    // SAFETY: only the library's own kernels run on it. The tests run them under the checker,
    // which fails on any access out of bounds.
    #[allow(unsafe_code)]
    unsafe {
        internals::drop_bounds_checks(gpus[1]);
    }
    println!("\nWhat wgpu's bounds checks cost. {}\n", what_remains(gpu.adapter().backend));
    println!("| {:<34} | Checked, ms | Unchecked, ms | Time with checks |", "Work");
    println!("|{}|", [36, 13, 15, 18].map(|width| "-".repeat(width)).join("|"));
    for layer in Layer::suite("core")?.iter().filter(|layer| crate::selected(layer.name)) {
        let loaded = [layer.on(gpus[0])?, layer.on(gpus[1])?];
        for pass in Pass::ALL {
            compare(&format!("{} {pass}", layer.name), gpus, |side| loaded[side].run(pass))?;
        }
    }
    let loaded = [FASTER_RCNN.on(gpus[0])?, FASTER_RCNN.on(gpus[1])?];
    for (name, operator) in COMMON_OPERATORS.into_iter().filter(|(name, _)| crate::selected(name)) {
        compare(&format!("{name} forward"), gpus, |side| loaded[side].forward(operator))?;
        compare(&format!("{name} backward"), gpus, |side| loaded[side].backward(operator))?;
    }
    Ok(())
}

fn what_remains(backend: Backend) -> &'static str {
    match backend {
        Backend::Vulkan => {
            "The driver's robust buffer access is on in both columns: wgpu cannot switch it off.\n\
             Where the driver has robustBufferAccess2, wgpu leaves buffers to it, and only the \
             clamps on workgroup and private arrays differ."
        }
        Backend::Dx12 => {
            "Direct3D checks buffers itself in both columns, and that cannot be switched off.\n\
             Only the clamps on workgroup and private arrays differ."
        }
        _ => "The clamps on buffers and on workgroup and private arrays all differ.",
    }
}

fn compare(
    work: &str,
    gpus: [&Gpu; 2],
    run: impl Fn(usize) -> inbounds::Result<Tensor> + Copy,
) -> Result<()> {
    check_agreement(work, &run(1)?, &run(0)?)?;
    let times = interleaved(&mut [0, 1].map(|side| on_device(gpus[side], move || run(side))))?;
    let [checked, unchecked] = [times[0], times[1]].map(|seconds| 1e3 * seconds);
    println!(
        "| {work:<34} | {checked:>11.3} | {unchecked:>13.3} | {:>15.2}× |",
        checked / unchecked
    );
    Ok(())
}
