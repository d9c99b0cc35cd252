//! An application draws frames on its own device, and analyses them without ever waiting.
//!
//!     cargo run --example frame_loop --features wgpu-31

use std::time::Duration;

use inbounds::frame::Letterbox;
use inbounds::wgpu_31::{self, wgpu};
use inbounds::{GpuOptions, Readback, ops};

fn main() -> anyhow::Result<()> {
    let instance = wgpu::Instance::default();
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let screen = device.create_texture(&wgpu::TextureDescriptor {
        label: Some("screen"),
        size: wgpu::Extent3d { width: 1280, height: 720, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format: wgpu::TextureFormat::Bgra8Unorm,
        usage: wgpu::TextureUsages::RENDER_ATTACHMENT | wgpu::TextureUsages::COPY_SRC,
        view_formats: &[],
        texture_binding_view_dimension: None,
    });

    let gpu = wgpu_31::share(&device, &queue, GpuOptions::new().memory_budget(256 << 20))?;
    let mut pending: Option<(u32, Readback<f32>)> = None;
    for number in 0..20 {
        queue.submit([draw(&device, &screen, f64::from(number) / 20.0)]);

        // While the last analysis is still running, frames go by without one.
        pending = match pending {
            Some(running) if !running.1.is_ready()? => Some(running),
            finished => {
                if let Some((of, colour)) = finished {
                    println!("frame {number}: frame {of} had the colour {:.2?}", colour.wait()?);
                }
                let frame = wgpu_31::frame_from_texture(&gpu, &screen)?;
                let (input, _placement) = frame.letterbox(Letterbox::new([180, 320]))?;
                // A detector would run here, and `_placement` would map its boxes to the screen.
                let colour = ops::global_avg_pool2d(&input)?;
                Some((number, colour.start_read()?))
            }
        };
        std::thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}

/// Stands for the application's rendering.
fn draw(device: &wgpu::Device, screen: &wgpu::Texture, red: f64) -> wgpu::CommandBuffer {
    let mut encoder = device.create_command_encoder(&Default::default());
    let load = wgpu::LoadOp::Clear(wgpu::Color { r: red, g: 0.2, b: 1.0 - red, a: 1.0 });
    encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
        color_attachments: &[Some(wgpu::RenderPassColorAttachment {
            view: &screen.create_view(&Default::default()),
            depth_slice: None,
            resolve_target: None,
            ops: wgpu::Operations { load, store: wgpu::StoreOp::Store },
        })],
        ..Default::default()
    });
    encoder.finish()
}
