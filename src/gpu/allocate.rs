//! Getting a buffer, and making room for it when the budget is short.

use super::guard::{self, Failure};
use super::limits::ALIGNMENT;
use super::memory::{Buffer, Charge};
use super::{Call, Gpu};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Bound by kernels, and pooled.
    Storage,
    /// Staging, created mapped for writing.
    Upload,
    /// Staging, mapped for reading once its copy has run.
    Download,
}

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
        if shared.hooks.fails_allocation() {
            return Err(self.over_budget(bytes));
        }
        match self.obtain(bytes, purpose) {
            Err(Error::OutOfMemory { .. }) => {
                self.gpu.trim_memory()?;
                self.obtain(bytes, purpose)
            }
            result => result,
        }
    }

    fn obtain(self, bytes: u64, purpose: Purpose) -> Result<Buffer> {
        let shared = &self.gpu.0;
        let memory = &shared.memory;
        // Held while room is made, so that no other thread takes that room.
        let turn = memory.take_turn();
        let mut roomy = bytes;
        if purpose == Purpose::Storage {
            // Rounding is not worth a noticeable part of the budget.
            if bytes <= memory.budget() / 16 {
                roomy = size_class(bytes).min(shared.policy.limits.buffer_bytes);
            }
            if let Some(buffer) = memory.take_pooled(roomy).or_else(|| memory.take_pooled(bytes)) {
                return Ok(buffer);
            }
            shared.queue.retire(memory.shrink_pool(memory.pool_allowance()));
        }
        let (charge, size) = match memory.charge(roomy) {
            Some(charge) => (charge, roomy),
            None => (self.make_room(bytes)?, bytes),
        };
        drop(turn);
        self.create(charge, size, purpose)
    }

    /// Gives up idle memory, packed weights last, until `bytes` fit or none is left. The caller
    /// has the turn, so there is less to give up in each round.
    fn make_room(self, bytes: u64) -> Result<Charge> {
        let shared = &self.gpu.0;
        let mut is_last_try = false;
        loop {
            if let Some(charge) = shared.memory.charge(bytes) {
                return Ok(charge);
            }
            if is_last_try {
                return Err(self.over_budget(bytes));
            }
            self.gpu.release_pool()?;
            if let Some(charge) = shared.memory.charge(bytes) {
                return Ok(charge);
            }
            shared.memory.evict_derived();
            is_last_try = !shared.queue.holds_buffers() && shared.memory.usage().pooled == 0;
        }
    }

    fn create(self, charge: Charge, size: u64, purpose: Purpose) -> Result<Buffer> {
        use wgpu::BufferUsages as Usages;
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
