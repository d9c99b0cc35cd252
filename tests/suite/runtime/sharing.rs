//! Running on an application's own device.

use std::sync::{Arc, LazyLock, Mutex};

use inbounds::custom::Kernel;
use inbounds::frame::PixelFormat;
use inbounds::wgpu_31::wgpu::{BufferUsages as Usages, TextureFormat as Format, TextureUsages};
use inbounds::wgpu_31::{self, copy_to_buffer, frame_from_texture, tensor_from_buffer, wgpu};
use inbounds::{DType, Gpu, GpuOptions, Limits, Result, Tensor, ops};

use super::checker::{POISON, ramp};
use super::frames::{encode, letterboxed, options, picture};
use crate::support::{Random, assert_refused, tiny_limits};

const COPIED: Usages = Usages::COPY_SRC.union(Usages::COPY_DST);

/// An application with a device, and handlers that note what they hear.
struct Application {
    device: wgpu::Device,
    queue: wgpu::Queue,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Application {
    fn with_limits(required_limits: wgpu::Limits) -> Self {
        static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(|| {
            let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
            descriptor.flags = wgpu::InstanceFlags::empty();
            let instance = wgpu::Instance::new(descriptor);
            pollster::block_on(instance.request_adapter(&Default::default())).unwrap()
        });
        let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
        let (device, queue) = pollster::block_on(ADAPTER.request_device(&descriptor)).unwrap();
        let heard = Arc::new(Mutex::new(Vec::new()));
        let (errors, losses) = (Arc::clone(&heard), Arc::clone(&heard));
        device.on_uncaptured_error(Arc::new(move |e| errors.lock().unwrap().push(e.to_string())));
        device.set_device_lost_callback(move |_, _| losses.lock().unwrap().push("lost".into()));
        Self { device, queue, heard }
    }

    fn new() -> Self {
        Self::with_limits(wgpu::Limits::default())
    }

    fn share(&self, options: GpuOptions) -> Result<Gpu> {
        wgpu_31::share(&self.device, &self.queue, options)
    }

    fn gpus(&self) -> [Gpu; 2] {
        [Limits::webgpu(), tiny_limits()].map(|l| self.share(GpuOptions::new().limits(l)).unwrap())
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }

    fn buffer(&self, size: u64, usage: Usages, mapped_at_creation: bool) -> wgpu::Buffer {
        let label = None;
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label,
            size,
            usage,
            mapped_at_creation,
        })
    }

    fn texture(&self, size: [usize; 2], format: Format, usage: TextureUsages) -> wgpu::Texture {
        let [height, width] = size.map(|side| side as u32);
        let multisampled = usage.contains(TextureUsages::RENDER_ATTACHMENT);
        self.device.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: if multisampled { 4 } else { 1 },
            dimension: wgpu::TextureDimension::D2,
            format,
            usage,
            view_formats: &[],
            texture_binding_view_dimension: None,
        })
    }

    fn wait(&self) {
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }

    /// Reads `buffer` by a submission of the application's own.
    fn read(&self, buffer: &wgpu::Buffer) -> Vec<f32> {
        let staging = self.buffer(buffer.size(), Usages::MAP_READ | Usages::COPY_DST, false);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, buffer.size());
        self.queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        self.wait();
        bytemuck::pod_collect_to_vec(&staging.get_mapped_range(..).unwrap())
    }
}

#[test]
fn buffers_go_in_and_out_in_the_order_of_the_calls() {
    const LEN: usize = 6000;
    let app = Application::new();
    for gpu in app.gpus() {
        let buffer = app.buffer(4 * LEN as u64 + 12, COPIED, false);
        let write = |value: fn(usize) -> f32| {
            let values: Vec<_> = (0..LEN + 3).map(value).collect();
            app.queue.write_buffer(&buffer, 0, bytemuck::cast_slice(&values));
        };
        // The import takes over the buffer of a tensor that recorded work has yet to read.
        let earlier = ops::relu(&Tensor::full(&gpu, [LEN], 5.0f32).unwrap()).unwrap();
        write(|i| i as f32);
        let x = tensor_from_buffer(&gpu, &buffer, 8, [2, LEN / 2], DType::F32).unwrap();
        write(|_| -1.0);
        copy_to_buffer(&ops::add(&x, &x).unwrap(), &buffer, 4).unwrap();
        // This takes over the buffer of the sum, which the copy has yet to read.
        let later = Tensor::zeros(&gpu, [LEN]).unwrap();

        let doubled = (2..LEN + 2).map(|i| 2.0 * i as f32);
        let want: Vec<_> = [-1.0].into_iter().chain(doubled).chain([-1.0; 2]).collect();
        assert_eq!(app.read(&buffer), want);
        assert_eq!(earlier.to_vec::<f32>().unwrap(), [5.0; LEN]);
        assert_eq!(later.to_vec::<f32>().unwrap(), [0.0; LEN]);

        app.queue.write_buffer(&buffer, 0, &POISON.to_ne_bytes());
        let integer = tensor_from_buffer(&gpu, &buffer, 0, [], DType::I32).unwrap();
        assert_eq!(integer.to_scalar::<i32>().unwrap(), POISON);
        let empty = tensor_from_buffer(&gpu, &buffer, buffer.size(), [0, 3], DType::F32).unwrap();
        copy_to_buffer(&empty, &buffer, 0).unwrap();
    }
    assert_eq!(app.heard(), [""; 0]);
}

#[test]
fn textures_match_the_definition_and_srgb_changes_nothing() {
    let app = Application::new();
    let gpus = app.gpus();
    for (format, pixels, size) in [
        (Format::Rgba8Unorm, PixelFormat::Rgba, [1, 1]),
        (Format::Rgba8UnormSrgb, PixelFormat::Rgba, [37, 131]),
        (Format::Bgra8Unorm, PixelFormat::Bgra, [90, 64]),
        // A row is longer than the tiny device's buffers.
        (Format::Bgra8UnormSrgb, PixelFormat::Bgra, [5, 3001]),
    ] {
        let picture = picture(&mut Random::new(size[1] as u64), size);
        let texture = app.texture(size, format, TextureUsages::COPY_SRC | TextureUsages::COPY_DST);
        let bytes_per_row = Some(4 * size[1] as u32);
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row, ..Default::default() };
        let bytes = encode(&picture, pixels, 0);
        app.queue.write_texture(texture.as_image_copy(), &bytes, layout, texture.size());
        let frames = gpus.each_ref().map(|gpu| frame_from_texture(gpu, &texture).unwrap());
        texture.destroy();
        for output in [size, [24, 40]] {
            let (want, _) = letterboxed(&picture, output);
            for frame in &frames {
                want.assert_matches(&frame.letterbox(options(output)).unwrap().0, "texture");
            }
        }
    }
    assert_eq!(app.heard(), [""; 0]);
}

#[test]
fn a_bad_buffer_or_texture_is_an_error_that_the_application_does_not_hear() {
    let (app, other) = (Application::new(), Application::new());
    let gpu = app.share(GpuOptions::new()).unwrap();
    let x = ramp(&gpu, 4);
    // A write that the application has pending must outlive the refusals.
    let good = app.buffer(16, COPIED, false);
    let destroyed = app.buffer(16, COPIED, false);
    destroyed.destroy();
    for (buffer, offset, word) in [
        (&destroyed, 0, "has been destroyed"),
        (&app.buffer(16, COPIED, true), 0, "still mapped"),
        (&other.buffer(16, COPIED, false), 0, "doesn't match"),
        (&app.buffer(16, Usages::STORAGE, false), 0, "COPY_"),
        (&app.buffer(32, COPIED, false), 2, "multiple of 4"),
        (&good, 4, "buffer has 16"),
        (&good, u64::MAX - 3, "buffer has 16"),
    ] {
        app.queue.write_buffer(&good, 0, bytemuck::cast_slice(&[word.len() as f32; 4]));
        let imported = tensor_from_buffer(&gpu, buffer, offset, [4], DType::F32);
        assert_refused!(imported, InvalidArgument, ["tensor_from_buffer", word]);
        assert_refused!(copy_to_buffer(&x, buffer, offset), InvalidArgument, [word]);
        assert_eq!(app.read(&good), [word.len() as f32; 4]);
    }

    let (rgba, source) = (Format::Rgba8Unorm, TextureUsages::COPY_SRC);
    let destroyed = app.texture([4, 4], rgba, source);
    destroyed.destroy();
    for (texture, word) in [
        (destroyed, "has been destroyed"),
        (other.texture([4, 4], rgba, source), "doesn't match"),
        (app.texture([4, 4], rgba, TextureUsages::TEXTURE_BINDING), "COPY_SRC"),
        (app.texture([4, 4], rgba, source | TextureUsages::RENDER_ATTACHMENT), "resolve"),
        (app.texture([4, 4], Format::R32Float, source), "R32Float"),
    ] {
        assert_refused!(frame_from_texture(&gpu, &texture), InvalidArgument, [word]);
    }
    assert_eq!(ops::add(&x, &x).unwrap().to_vec::<f32>().unwrap(), [0.0, 2.0, 4.0, 6.0]);
    assert_eq!(gpu.memory().in_use, 256);
    assert_eq!([app.heard(), other.heard()].concat(), [""; 0]);
}

#[test]
fn a_weak_device_and_a_foreign_queue_are_refused_and_low_limits_are_kept() {
    let weak = Application::with_limits(wgpu::Limits::downlevel_defaults());
    let words = ["max_storage_buffers_per_shader_stage is 4", "Limits::default()"];
    assert_refused!(weak.share(GpuOptions::new()), NoAdapter, words);

    let low = Application::with_limits(wgpu::Limits {
        max_buffer_size: 40_000,
        max_storage_buffer_binding_size: 5000,
        max_compute_workgroups_per_dimension: 2,
        max_bind_groups: 1,
        max_bindings_per_bind_group: 8,
        ..Default::default()
    });
    let mixed = wgpu_31::share(&low.device, &weak.queue, GpuOptions::new());
    assert_refused!(mixed, WrongDevice, ["queue"]);
    let gpu = low.share(GpuOptions::new()).unwrap();
    assert_eq!(gpu.adapter().features.len(), low.device.features().iter().count());
    assert_eq!(ops::relu(&ramp(&gpu, 25_000)).unwrap().to_vec::<f32>().unwrap()[24_999], 24_999.0);
    assert_eq!([low.heard(), weak.heard()].concat(), [""; 0]);
}

#[test]
fn the_handlers_of_the_application_survive_and_its_loss_is_an_error() {
    let app = Application::new();
    drop(app.share(GpuOptions::new()).unwrap());
    let gpu = app.share(GpuOptions::new()).unwrap();
    let (x, buffer) = (ramp(&gpu, 4), app.buffer(16, COPIED, false));
    app.buffer(16, Usages::empty(), false);
    assert_eq!(app.heard().len(), 1);
    assert_eq!(x.to_vec::<f32>().unwrap()[3], 3.0);

    app.device.destroy();
    let imported = tensor_from_buffer(&gpu, &buffer, 0, [4], DType::F32);
    assert_refused!(imported.and_then(|tensor| tensor.to_vec::<f32>()), DeviceLost, ["lost"]);
    assert_refused!(x.to_vec::<f32>(), DeviceLost, ["lost"]);
    assert_refused!(x.is_ready(), DeviceLost, ["lost"]);
    assert_refused!(copy_to_buffer(&x, &buffer, 0), DeviceLost, ["lost"]);
    drop((x, gpu));
    let _ = app.device.poll(wgpu::PollType::Poll);
    assert_eq!(app.heard()[1..], ["lost"]);
}

#[test]
fn a_loop_that_only_asks_learns_of_a_loss() {
    let app = Application::new();
    let gpu = app.share(GpuOptions::new()).unwrap();
    let y = ops::relu(&ramp(&gpu, 4)).unwrap();
    app.device.destroy();
    let answer = std::iter::repeat_with(|| y.is_ready()).take(100_000).find(|a| *a != Ok(false));
    assert_refused!(answer.unwrap(), DeviceLost, ["lost"]);
}

#[test]
fn flushing_copying_and_asking_do_not_wait() {
    const SLOW: &str = "
        @group(0) @binding(0) var<storage, read_write> output: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
            var x = id.x;
            for (var i = 0u; i < 20000u; i++) { x = x * x + i; }
            output[id.x] = x;
        }";
    let app = Application::new();
    let gpu = app.share(GpuOptions::new()).unwrap();
    let kernel = Kernel::new(&gpu, "slow", SLOW).unwrap();
    let buffer = app.buffer(1 << 22, COPIED, false);
    // lavapipe itself holds up a submission until the one before has ended, and a copy is one.
    let copies = !gpu.adapter().name.contains("llvmpipe");
    // If any call waited, the work would be done afterwards, however long it takes.
    let is_still_running = |workgroups: usize| {
        let [y] = kernel.launch(workgroups).output("output", [64 * workgroups]).run().unwrap();
        gpu.flush().unwrap();
        if copies {
            copy_to_buffer(&y, &buffer, 0).unwrap();
            tensor_from_buffer(&gpu, &buffer, 0, y.shape(), DType::I32).unwrap();
        }
        let reading = y.start_read::<i32>().unwrap();
        let ready = [reading.is_ready(), y.is_ready()].map(Result::unwrap);
        app.wait();
        assert!(y.is_ready().unwrap());
        while !reading.is_ready().unwrap() {
            std::thread::yield_now();
        }
        assert_eq!(reading.wait().unwrap(), y.to_vec::<i32>().unwrap());
        ready == [false; 2]
    };
    assert!([32, 128, 512, 2048, 16_384].into_iter().any(is_still_running));
}
