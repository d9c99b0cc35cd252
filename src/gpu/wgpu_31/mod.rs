//! Sharing a device, buffers and textures with an application that uses wgpu 31.
//!
//! Each copy here is submitted to the shared queue before its function returns, and nothing waits
//! for the device. So a copy comes after all that the application has submitted or written to the
//! queue, and before all that it submits later.

mod copy;

pub use wgpu;

use super::limits::ALIGNMENT;
use super::{AdapterInfo, Call, Gpu, GpuOptions, guard};
use crate::frame::{Frame, Layout, PixelFormat};
use crate::{DType, Error, Result, Tensor};

/// A [`Gpu`] on the application's own `device` and `queue`.
///
/// It uses only the features and limits that the device was opened with, and leaves its error and
/// device-lost handlers alone. The choice of adapter in `options` has no effect.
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
        max_bind_groups >= 2,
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

/// A tensor with a copy of the row-major values in `buffer`, from byte `offset` on.
///
/// The buffer needs `COPY_SRC`, and `offset` must be a multiple of 4.
pub fn tensor_from_buffer(
    gpu: &Gpu,
    buffer: &wgpu::Buffer,
    offset: u64,
    shape: impl AsRef<[usize]>,
    dtype: DType,
) -> Result<Tensor> {
    let (call, shape) = (Call::new("wgpu_31::tensor_from_buffer", gpu), shape.as_ref());
    let words = call.element_count(shape)?;
    check_buffer(call, buffer, offset, shape, wgpu::BufferUsages::COPY_SRC)?;
    Ok(Tensor::over(gpu, shape, dtype, copy::from_buffer(call, buffer, offset, words)?))
}

/// Copies `tensor`'s values into `buffer`, from byte `offset` on.
///
/// The buffer needs `COPY_DST`, and `offset` must be a multiple of 4. Since this does not wait, it
/// reports only a fault that is already known. [`Tensor::is_ready`] reports a later one.
pub fn copy_to_buffer(tensor: &Tensor, buffer: &wgpu::Buffer, offset: u64) -> Result<()> {
    let call = Call::new("wgpu_31::copy_to_buffer", tensor.gpu());
    check_buffer(call, buffer, offset, tensor.shape(), wgpu::BufferUsages::COPY_DST)?;
    copy::to_buffer(call, tensor.storage(), buffer, offset)
}

fn check_buffer(
    call: Call<'_>,
    buffer: &wgpu::Buffer,
    offset: u64,
    shape: &[usize],
    usage: wgpu::BufferUsages,
) -> Result<()> {
    let (bytes, size) = (4 * shape.iter().product::<usize>() as u64, buffer.size());
    let problem = if !buffer.usage().contains(usage) {
        format!("the buffer has {:?}; create it with {usage:?} too", buffer.usage())
    } else if !offset.is_multiple_of(wgpu::COPY_BUFFER_ALIGNMENT) {
        format!("offset {offset} must be a multiple of {}", wgpu::COPY_BUFFER_ALIGNMENT)
    } else if offset.checked_add(bytes).is_none_or(|end| end > size) {
        format!("{shape:?} takes {bytes} bytes from offset {offset}, but the buffer has {size}")
    } else {
        return Ok(());
    };
    Err(call.bad_argument(problem))
}

/// A frame with a copy of `texture`'s first layer and mip level.
///
/// The texture needs `COPY_SRC`, and is two-dimensional, not multisampled, and `Rgba8Unorm`,
/// `Bgra8Unorm` or their sRGB forms. Its bytes are taken as they are, so sRGB changes nothing.
pub fn frame_from_texture(gpu: &Gpu, texture: &wgpu::Texture) -> Result<Frame> {
    let call = Call::new("wgpu_31::frame_from_texture", gpu);
    let refuse = |problem: String| Err(call.bad_argument(format!("the texture {problem}")));
    let format = match texture.format().remove_srgb_suffix() {
        wgpu::TextureFormat::Rgba8Unorm => PixelFormat::Rgba,
        wgpu::TextureFormat::Bgra8Unorm => PixelFormat::Bgra,
        _ => {
            let format = texture.format();
            return refuse(format!("is {format:?}; draw it into an Rgba8Unorm or a Bgra8Unorm"));
        }
    };
    if texture.dimension() != wgpu::TextureDimension::D2 {
        return refuse(format!("is {:?}, but must be D2", texture.dimension()));
    }
    if texture.sample_count() > 1 {
        return refuse(format!("has {} samples; resolve it first", texture.sample_count()));
    }
    if !texture.usage().contains(wgpu::TextureUsages::COPY_SRC) {
        return refuse(format!("has {:?}; create it with COPY_SRC too", texture.usage()));
    }
    let layout = Layout::new(format, [texture.height() as usize, texture.width() as usize]);
    let row_bytes = layout.aligned_row(call, wgpu::COPY_BYTES_PER_ROW_ALIGNMENT as usize)?;
    Ok(Frame::over(gpu, layout, copy::from_texture(call, texture, row_bytes as u64)?))
}
