//! The device memory behind a tensor or a piece of scratch.

use std::sync::{Arc, Mutex, OnceLock};

use super::allocate::Purpose;
use super::checker::Provenance;
use super::memory::Buffer;
use super::status::Status;
use super::{Call, Gpu, fork, guard};
use crate::Result;
use crate::sync::lock;

/// A run of bytes, laid end to end over as many buffers as the device's limits demand.
pub(crate) struct Storage {
    gpu: Gpu,
    chunks: Vec<Buffer>,
    /// The size of every chunk but the last.
    chunk_bytes: u64,
    bytes: u64,
    status: Mutex<Status>,
    derived: OnceLock<Arc<Derived>>,
    /// Kept only under the checker.
    provenance: Option<Arc<Provenance>>,
}

/// Rearranged copies of one storage, by a key that says how each was made.
#[derive(Default)]
pub(super) struct Derived(Mutex<Vec<(Vec<usize>, Arc<Storage>)>>);

impl Derived {
    pub fn clear(&self) {
        let copies = std::mem::take(&mut *lock(&self.0));
        drop(copies);
    }
}

/// Part of one buffer.
pub(super) struct Piece<'a> {
    pub buffer: &'a wgpu::Buffer,
    pub offset: u64,
    pub bytes: u64,
}

impl Call<'_> {
    /// Storage for `words` 32-bit values. It holds garbage until it is written.
    pub fn scratch(self, words: usize) -> Result<Storage> {
        let storage = self.reserve(words)?;
        if self.gpu.0.check {
            self.poison(&storage)?;
        }
        Ok(storage)
    }

    /// Storage that the checker does not poison, because a transfer is about to fill it.
    pub(super) fn reserve(self, words: usize) -> Result<Storage> {
        let shared = &self.gpu.0;
        shared.queue.ensure_alive()?;
        let bytes = (words as u64).saturating_mul(4);
        if bytes > shared.memory.budget() {
            return Err(self.over_budget(bytes));
        }
        let chunk_bytes = shared.policy.limits.buffer_bytes;
        let mut storage = Storage {
            gpu: self.gpu.clone(),
            chunks: Vec::new(),
            chunk_bytes,
            bytes,
            status: Mutex::default(),
            derived: OnceLock::new(),
            provenance: shared.check.then(Arc::default),
        };
        for start in (0..bytes).step_by(chunk_bytes as usize) {
            match self.allocate((bytes - start).min(chunk_bytes), Purpose::Storage) {
                Ok(chunk) => storage.chunks.push(chunk),
                Err(crate::Error::Budget { .. }) if start > 0 => {
                    drop(storage);
                    return Err(self.over_budget(bytes));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(storage)
    }
}

impl Storage {
    pub fn words(&self) -> usize {
        (self.bytes / 4) as usize
    }

    pub(super) fn chunk(&self, index: usize) -> &wgpu::Buffer {
        &self.chunks[index].raw
    }

    /// The longest piece from byte `start` on that lies in one buffer, up to `most` bytes.
    pub(super) fn piece(&self, start: u64, most: u64) -> Piece<'_> {
        let offset = start % self.chunk_bytes;
        let bytes = most.min(self.chunk_bytes - offset).min(self.bytes - start);
        Piece { buffer: self.chunk((start / self.chunk_bytes) as usize), offset, bytes }
    }

    pub(super) fn provenance(&self) -> Option<&Arc<Provenance>> {
        self.provenance.as_ref()
    }

    pub(super) fn status(&self) -> Status {
        lock(&self.status).clone()
    }

    pub(super) fn absorb(&self, status: &Status) {
        lock(&self.status).absorb(status);
    }

    /// Takes on the faults of `source`. Launches do this for their own operands.
    pub fn inherit(&self, source: &Storage) {
        self.absorb(&source.status());
    }

    /// Whether it is known, without waiting, that no fault reaches this storage.
    pub fn is_sound(&self) -> bool {
        lock(&self.status).is_sound()
    }

    /// Whether the work that writes this storage has finished. Flushes, and does not wait.
    pub fn is_ready(&self) -> Result<bool> {
        self.gpu.ensure_alive()?;
        let status = self.status();
        let ready = self.gpu.0.queue.has_finished(status.batch())?;
        status.result().map(|()| ready)
    }

    /// Drops every cached copy of this storage.
    pub fn forget_derived(&self) {
        if let Some(derived) = self.derived.get() {
            derived.clear();
        }
    }

    /// The cached copy with this `key`, made by `make` if there is none. Cached copies count
    /// against the budget, and are dropped when it is short.
    pub fn derived(
        &self,
        key: &[usize],
        make: impl FnOnce() -> Result<Storage>,
    ) -> Result<Arc<Storage>> {
        let derived = self.derived.get_or_init(|| {
            let derived = Arc::default();
            self.gpu.0.memory.register_derived(&derived);
            derived
        });
        let find = |copies: &[(Vec<usize>, Arc<Storage>)]| {
            copies.iter().find(|(known, _)| known == key).map(|(_, copy)| Arc::clone(copy))
        };
        if let Some(copy) = find(&lock(&derived.0)) {
            return Ok(copy);
        }
        // No lock is held here, because `make` may have to evict.
        let copy = Arc::new(make()?);
        let mut copies = lock(&derived.0);
        Ok(find(&copies).unwrap_or_else(|| {
            copies.push((key.to_vec(), Arc::clone(&copy)));
            copy
        }))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let (shared, chunks) = (&self.gpu.0, std::mem::take(&mut self.chunks));
        if fork::is_child() {
            return std::mem::forget(chunks);
        }
        let surplus = chunks.into_iter().flat_map(|chunk| shared.memory.recycle(chunk)).collect();
        // Inside one of wgpu's callbacks the queue may be locked. wgpu then keeps them while in use.
        if guard::ensure_callable().is_ok() {
            shared.queue.retire(surplus);
        }
    }
}
