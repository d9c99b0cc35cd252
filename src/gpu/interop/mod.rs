//! Running on the application's own wgpu device.

pub mod copy;

use super::limits::ALIGNMENT;
use super::{AdapterInfo, Gpu, GpuOptions, guard};
use crate::{Error, Result};

/// A [`Gpu`] on the application's own `device` and `queue`. The choice of adapter in `options` has
/// no effect.
///
/// - The device must be on Vulkan, Metal or DX12, with the compute limits of
///   `wgpu::Limits::default()`. Otherwise the error says what falls short.
/// - Only the features and limits that you enabled are used, and cooperative matrices never are.
/// - Your error and device-lost handlers stay yours, and the library's errors never reach them.
/// - If you lose or destroy the device, calls give [`Error::DeviceLost`]. Destroy it only while no
///   other thread is in a call: wgpu's `destroy` can panic or deadlock if a buffer is being read,
///   written or freed.
/// - The library polls the device, so your wgpu callbacks may run inside its calls. They must not
///   panic or block. If one calls the library where that would hang, it gets an error.
/// - The [memory budget](GpuOptions::memory_budget) counts only the library's memory, and defaults
///   to most of the card. Set it to what you can spare.
pub fn share(device: &wgpu::Device, queue: &wgpu::Queue, options: GpuOptions) -> Result<Gpu> {
    let (adapter, limits) = (device.adapter_info(), device.limits());
    let refuse = |why: String| Error::NoAdapter {
        message: format!("the device on {} cannot be shared: {why}", adapter.name),
    };
    let info = AdapterInfo::describe(&adapter, &limits, device.features()).ok_or_else(|| {
        refuse(format!(
            "its backend {:?} has no bounds checks; open it on Vulkan, Metal or DX12",
            adapter.backend
        ))
    })?;
    let shortfalls = shortfalls(&limits);
    if !shortfalls.is_empty() {
        let list = shortfalls.join(", ");
        return Err(refuse(format!("{list}; open it with `wgpu::Limits::default()` or better")));
    }
    if !guard::catch_panic(|| device.queue() == *queue).unwrap_or(false) {
        let message = "the queue belongs to another device; pass the one that came with it".into();
        return Err(Error::WrongDevice { op: "wgpu_31::share", message });
    }
    Gpu::assemble(info, None, device.clone(), queue.clone(), &options)
}

/// The limits that are worse than the library's kernels need.
fn shortfalls(limits: &wgpu::Limits) -> Vec<String> {
    macro_rules! compare {
        ($($name:ident $fits:tt $needed:expr),* $(,)?) => {
            [$((stringify!($name), u64::from(limits.$name) $fits $needed, u64::from(limits.$name), $needed)),*]
        };
    }
    #[allow(clippy::useless_conversion, reason = "the limits are of several types")]
    let all = compare![
        max_bind_groups >= 1,
        max_bindings_per_bind_group >= 8,
        max_storage_buffers_per_shader_stage >= 8,
        max_uniform_buffers_per_shader_stage >= 1,
        max_dynamic_storage_buffers_per_pipeline_layout >= 1,
        max_dynamic_uniform_buffers_per_pipeline_layout >= 1,
        max_uniform_buffer_binding_size >= 512,
        max_storage_buffer_binding_size >= 1024,
        max_buffer_size >= 32_768,
        max_compute_invocations_per_workgroup >= 256,
        max_compute_workgroup_size_x >= 256,
        max_compute_workgroup_size_y >= 256,
        max_compute_workgroup_size_z >= 64,
        max_compute_workgroup_storage_size >= 16_384,
        max_compute_workgroups_per_dimension >= 1,
        min_storage_buffer_offset_alignment <= ALIGNMENT,
        min_uniform_buffer_offset_alignment <= ALIGNMENT,
    ];
    let short = all.into_iter().filter(|&(_, fits, ..)| !fits);
    short.map(|(name, _, has, needed)| format!("{name} is {has} and must be {needed}")).collect()
}
