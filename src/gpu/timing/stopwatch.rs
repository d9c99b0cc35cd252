//! Reading both clocks around a stretch of work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use super::Timing;
use crate::Result;
use crate::gpu::submit::map;
use crate::gpu::{Gpu, guard};

/// The most passes in one timing. A longer timing has only its wall time.
const PASSES: u32 = 256;

/// Room for the timestamps of one timing: 8 KiB, outside the budget.
pub(in crate::gpu) struct Stamps {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    readable: wgpu::Buffer,
    passes: AtomicU32,
}

impl Stamps {
    fn new(device: &wgpu::Device) -> Option<Self> {
        use wgpu::BufferUsages as Usages;
        if !device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return None;
        }
        let (label, count, ty) = (Some("inbounds"), 2 * PASSES, wgpu::QueryType::Timestamp);
        let buffer = |usage| {
            let (size, mapped_at_creation) = (u64::from(count * wgpu::QUERY_SIZE), false);
            device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation })
        };
        let create = || Self {
            queries: device.create_query_set(&wgpu::QuerySetDescriptor { label, ty, count }),
            resolved: buffer(Usages::QUERY_RESOLVE | Usages::COPY_SRC),
            readable: buffer(Usages::MAP_READ | Usages::COPY_DST),
            passes: AtomicU32::new(0),
        };
        guard::scoped(device, create).ok()
    }

    /// Where the pass that is being encoded writes its start and its end.
    pub fn next_pass(&self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let pass = self.passes.fetch_add(1, Ordering::Relaxed);
        (pass < PASSES).then(|| wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * pass),
            end_of_pass_write_index: Some(2 * pass + 1),
        })
    }

    /// The start and end of each pass in nanoseconds, once all of them have run.
    fn read(&self, gpu: &Gpu) -> Option<Vec<[u64; 2]>> {
        let (device, queue) = (&gpu.0.device, &gpu.0.queue.submitter.queue);
        let passes = self.passes.load(Ordering::Relaxed);
        if !(1..=PASSES).contains(&passes) {
            return None;
        }
        let bytes = u64::from(2 * passes * wgpu::QUERY_SIZE);
        let resolve = || {
            let mut encoder = device.create_command_encoder(&Default::default());
            // Only those that were written: Vulkan would wait for the others for ever.
            encoder.resolve_query_set(&self.queries, 0..2 * passes, &self.resolved, 0);
            encoder.copy_buffer_to_buffer(&self.resolved, 0, &self.readable, 0, bytes);
            queue.submit([encoder.finish()])?;
            Some(map(&self.readable, wgpu::MapMode::Read))
        };
        let mapped = guard::scoped(device, resolve).ok()??;
        while mapped.get().is_none() {
            gpu.0.queue.probe().ok()?;
        }
        let copy_out = || {
            let view = self.readable.get_mapped_range(..bytes).ok()?;
            let ticks: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&view[..]);
            drop(view);
            self.readable.unmap();
            Some(ticks)
        };
        let ticks = guard::scoped(device, copy_out).ok()??;
        // In fixed point, because a float cannot hold a large count to the tick.
        let period = (f64::from(queue.get_timestamp_period()) * 65_536.0) as u64;
        let nanoseconds = |ticks: u64| ((u128::from(ticks) * u128::from(period)) >> 16) as u64;
        Some(ticks.into_iter().map(|pass| pass.map(nanoseconds)).collect())
    }
}

/// Times the calling thread's work on one device.
pub(crate) struct Stopwatch {
    pub(super) gpu: Gpu,
    stamps: Option<Arc<Stamps>>,
}

impl Stopwatch {
    pub fn new(gpu: &Gpu) -> Self {
        let stamps = gpu.ensure_alive().ok().and_then(|()| Stamps::new(&gpu.0.device));
        Self { gpu: gpu.clone(), stamps: stamps.map(Arc::new) }
    }

    /// Waits for the device, lets `record` queue dispatches with the stamps that it is given,
    /// and waits for those.
    pub(super) fn timing<T>(
        &self,
        record: impl FnOnce(Option<Arc<Stamps>>) -> Result<T>,
    ) -> Result<(T, Timing)> {
        self.gpu.synchronize()?;
        if let Some(stamps) = &self.stamps {
            stamps.passes.store(0, Ordering::Relaxed);
        }
        let start = Instant::now();
        let value = record(self.stamps.clone())?;
        self.gpu.synchronize()?;
        let wall = start.elapsed();
        let passes = self.stamps.as_ref().and_then(|stamps| stamps.read(&self.gpu));
        let (wall, passes) = crate::gpu::hooks::clock_reading().unwrap_or((wall, passes));
        Ok((value, Timing::new(wall, passes)))
    }
}
