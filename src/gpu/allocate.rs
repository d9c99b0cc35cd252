//! Getting a buffer, and making room for it when the budget is short.

use super::guard::{self, Failure};
use super::limits::ALIGNMENT;
use super::memory::{Buffer, Charge};
use super::{Call, Gpu};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Seen by kernels, and pooled.
    Storage,
    /// Staging, created mapped for writing.
    Upload,
    /// Staging, mapped for reading once its copy has run.
    Download,
}

/// Other threads may take the room that this one makes; it tries this often before it gives up.
const ATTEMPTS: usize = 64;

/// Rounds up by at most an eighth, so that near sizes share pooled buffers.
fn size_class(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(ALIGNMENT))
}

impl Gpu {
    /// Frees the pool and spent staging. The driver has their memory back only once the work
    /// that uses them is done, so this waits.
    pub(super) fn release_pool(&self) -> Result<()> {
        self.0.queue.retire(self.0.memory.shrink_pool(0));
        self.synchronize()
    }
}

impl Call<'_> {
    pub(super) fn over_budget(self, requested: u64) -> Error {
        let usage = self.gpu.memory();
        Error::Budget { op: self.op, requested, in_use: usage.in_use, allowed: usage.budget }
    }

    pub(super) fn allocate(self, bytes: u64, purpose: Purpose) -> Result<Buffer> {
        let shared = &self.gpu.0;
        shared.queue.ensure_alive()?;
        #[cfg(feature = "internals")]
        if shared.memory.meets_planted_failure() {
            return Err(self.over_budget(bytes));
        }
        let mut roomy = bytes;
        if purpose == Purpose::Storage {
            // Rounding is not worth a noticeable share of the budget.
            if bytes <= shared.memory.budget() / 16 {
                roomy = size_class(bytes).min(shared.limits.buffer_bytes);
            }
            if let Some(buffer) = shared.memory.take_pooled(roomy) {
                return Ok(buffer);
            }
            shared.queue.retire(shared.memory.shrink_pool(shared.memory.pool_allowance()));
        }
        match self.create(roomy, bytes, purpose) {
            Err(Error::OutOfMemory { .. }) => {
                self.gpu.trim_memory()?;
                self.create(bytes, bytes, purpose)
            }
            result => result,
        }
    }

    /// Takes `roomy` bytes from the budget if they are free, and otherwise makes room for `bytes`.
    fn charge(self, roomy: u64, bytes: u64) -> Result<(Charge, u64)> {
        let memory = &self.gpu.0.memory;
        if let Some(charge) = memory.charge(roomy) {
            return Ok((charge, roomy));
        }
        for attempt in 0..ATTEMPTS {
            if attempt > 0 {
                memory.evict_derived();
            }
            self.gpu.release_pool()?;
            if let Some(charge) = memory.charge(bytes) {
                return Ok((charge, bytes));
            }
            if attempt > 1 && memory.usage().in_use + bytes > memory.budget() {
                break;
            }
        }
        Err(self.over_budget(bytes))
    }

    fn create(self, roomy: u64, bytes: u64, purpose: Purpose) -> Result<Buffer> {
        use wgpu::BufferUsages as Usages;
        let (charge, size) = self.charge(roomy, bytes)?;
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size,
            usage: match purpose {
                Purpose::Storage => Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST,
                Purpose::Upload => Usages::MAP_WRITE | Usages::COPY_SRC,
                Purpose::Download => Usages::MAP_READ | Usages::COPY_DST,
            },
            // With `MAP_WRITE` this maps the buffer itself. wgpu's own staging is avoided,
            // because running out of memory there loses the device.
            mapped_at_creation: purpose == Purpose::Upload,
        };
        let device = &self.gpu.0.device;
        match guard::scoped(device, || device.create_buffer(&descriptor)) {
            Ok(raw) => Ok(Buffer { raw, charge }),
            Err(Failure::OutOfMemory) => Err(Error::OutOfMemory { op: self.op, requested: size }),
            Err(failure) => Err(self.refused(failure)),
        }
    }

    /// The error for something that wgpu refused. On a lost device it refuses everything.
    pub(super) fn refused(self, failure: impl ToString) -> Error {
        self.gpu.0.queue.probe().err().unwrap_or_else(|| self.internal(failure))
    }
}
