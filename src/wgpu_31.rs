//! Sharing a device, buffers and textures with an application that uses wgpu 31.
//!
//! A game or a video tool can run the library on its own device, and move data with no trip through
//! the host. This module re-exports that wgpu, and is the only place where its types appear.
//!
//! ```
//! use inbounds::wgpu_31::{self, wgpu};
//! use inbounds::{DType, GpuOptions, ops};
//!
//! # let instance = wgpu::Instance::default();
//! # let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
//! # let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
//! # let buffer = device.create_buffer(&wgpu::BufferDescriptor {
//! #     label: None,
//! #     size: 8,
//! #     usage: wgpu::BufferUsages::COPY_SRC | wgpu::BufferUsages::COPY_DST,
//! #     mapped_at_creation: false,
//! # });
//! # queue.write_buffer(&buffer, 0, bytemuck::cast_slice(&[-1.0f32, 2.0]));
//! // `device`, `queue` and `buffer` are the application's.
//! let gpu = wgpu_31::share(&device, &queue, GpuOptions::new().memory_budget(64 << 20))?;
//! let output = ops::relu(&wgpu_31::tensor_from_buffer(&gpu, &buffer, 0, [2], DType::F32)?)?;
//! wgpu_31::copy_to_buffer(&output, &buffer, 0)?;
//! # assert_eq!(output.to_vec::<f32>()?, [0.0, 2.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Copies
//!
//! Each copy is submitted to the shared queue before its function returns, and nothing waits for
//! the device. So it sees all that you submitted or wrote to the queue before the call, and it
//! comes before all that you submit later. Commands that are still in an encoder of yours are not
//! submitted yet. You may reuse or destroy the source at once.
//!
//! A buffer or texture that is destroyed, mapped, too small, of the wrong usage or of another
//! device gives [`Error::InvalidArgument`](crate::Error::InvalidArgument), and the device still
//! works.
//!
//! # Not blocking a frame
//!
//! [`Gpu::flush`], [`Tensor::is_ready`] and [`Tensor::start_read`] submit the recorded work and
//! return without waiting for it. [Some calls wait](crate#calls-that-wait), such as any kernel's
//! first use, so run one frame ahead of time. To keep each submission short beside your rendering,
//! lower [`Limits::submission_work`](crate::Limits::submission_work).

pub use wgpu;

use crate::frame::{Frame, Layout, PixelFormat};
use crate::gpu::Call;
use crate::gpu::interop::copy;
pub use crate::gpu::interop::share;
use crate::{DType, Gpu, Result, Tensor};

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
/// The buffer needs `COPY_DST`, and `offset` must be a multiple of 4.
///
/// This does not wait, so it cannot report a fault that the device has yet to find, such as an
/// invalid ROI in strict mode. Keep the tensor and ask [`Tensor::is_ready`]: `Ok(true)` means that
/// the data is good.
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
