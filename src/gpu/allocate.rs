//! Getting a buffer, and making room for it when the budget is short.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::guard::{self, Failure};
use super::limits::ALIGNMENT;
use super::memory::{Buffer, Cached, Charge};
use super::{Call, Gpu};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    /// Bound by kernels.
    Storage,
    /// Staging, mapped for writing whenever it is idle.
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
        self.synchronize()?;
        // Staging has only now come back.
        self.0.queue.retire(self.0.memory.shrink_pool(0));
        Ok(())
    }

    pub(super) fn recycle(&self, buffer: Buffer) {
        let surplus = self.0.memory.recycle(buffer);
        // Inside one of wgpu's callbacks the queue may be locked. wgpu then keeps them while in use.
        if !surplus.is_empty() && guard::ensure_callable().is_ok() {
            self.0.queue.retire(surplus);
        }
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
        // Rounding is not worth a noticeable part of the budget.
        let roomy = match bytes <= memory.budget() / 16 {
            true => size_class(bytes).min(shared.policy.limits.buffer_bytes),
            false => bytes,
        };
        let pooled = |bytes| memory.take_pooled(purpose, bytes);
        if let Some(buffer) = pooled(roomy).or_else(|| pooled(bytes)) {
            return Ok(buffer);
        }
        shared.queue.retire(memory.shrink_pool(memory.pool_allowance()));
        let (charge, size) = match memory.charge(roomy) {
            Some(charge) => (charge, roomy),
            None => (self.make_room(bytes)?, bytes),
        };
        drop(turn);
        self.create(charge, size, purpose)
    }

    /// Frees the pool, and then recordings and packed weights, until `bytes` fit or nothing is
    /// left. The caller holds the turn to allocate, so each round has less to free.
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
            shared.memory.evict(Cached::Recordings);
            shared.memory.evict(Cached::PackedWeights);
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
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (device, bind_groups) = (&self.gpu.0.device, Arc::clone(&self.gpu.0.bind_groups));
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        self.gpu.0.hooks.count(|counts| &counts.buffers);
        match guard::scoped(device, || device.create_buffer(&descriptor)) {
            Ok(raw) => Ok(Buffer { raw, id, purpose, charge, bind_groups }),
            Err(Failure::OutOfMemory) => Err(Error::OutOfMemory { op: self.op, requested: size }),
            Err(failure) => Err(self.refused(failure)),
        }
    }

    /// The error for something that wgpu refused. On a lost device it refuses everything.
    pub(super) fn refused(self, failure: impl ToString) -> Error {
        self.gpu.0.queue.probe().err().unwrap_or_else(|| self.internal(failure))
    }
}
