//! The device memory behind a tensor or a piece of scratch.

use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;

use super::allocate::Purpose;
use super::checker::Provenance;
use super::memory::{Buffer, Cache, Cached};
use super::recording::{self, Trace};
use super::region::Bound;
use super::status::Status;
use super::{Call, Gpu, fork};
use crate::Result;
use crate::sync::lock;

/// A run of bytes, laid end to end over as many buffers as the device's limits demand. Clones
/// share it.
#[derive(Clone)]
pub(crate) struct Storage {
    body: Arc<Body>,
    pub(super) trace: Option<Trace>,
}

struct Body {
    gpu: Gpu,
    chunks: SmallVec<[Buffer; 1]>,
    bytes: u64,
    status: Mutex<Status>,
    derived: OnceLock<Arc<Derived>>,
    /// Kept only under the checker.
    provenance: Option<Arc<Provenance>>,
}

/// Rearranged copies of one storage, by a key that says how each was made.
#[derive(Default)]
struct Derived(Mutex<Vec<(Vec<usize>, Arc<Storage>)>>);

impl Cache for Derived {
    fn clear(&self) {
        let copies = std::mem::take(&mut *lock(&self.0));
        drop(copies);
    }
}

/// Part of one buffer.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub buffer: &'a wgpu::Buffer,
    pub id: u64,
    pub offset: u64,
    pub bytes: u64,
}

impl Call<'_> {
    /// Storage for `words` 32-bit values. It holds garbage until it is written.
    pub fn scratch(self, words: usize) -> Result<Storage> {
        let mut storage = self.reserve(words)?;
        storage.trace = recording::trace_scratch(self.gpu, words);
        if self.gpu.0.check {
            self.poison(&storage)?;
        }
        Ok(storage)
    }

    /// Storage that the checker does not poison, and no tape traces: a transfer is about to fill it.
    pub(super) fn reserve(self, words: usize) -> Result<Storage> {
        let shared = &self.gpu.0;
        shared.queue.ensure_alive()?;
        let bytes = (words as u64).saturating_mul(4);
        if bytes > shared.memory.budget() {
            return Err(self.over_budget(bytes));
        }
        let chunk_bytes = shared.policy.limits.buffer_bytes;
        let mut body = Body {
            gpu: self.gpu.clone(),
            chunks: SmallVec::new(),
            bytes,
            status: Mutex::default(),
            derived: OnceLock::new(),
            provenance: shared.check.then(Arc::default),
        };
        for start in (0..bytes).step_by(chunk_bytes as usize) {
            match self.allocate((bytes - start).min(chunk_bytes), Purpose::Storage) {
                Ok(chunk) => body.chunks.push(chunk),
                Err(crate::Error::Budget { .. }) if start > 0 => {
                    drop(body);
                    return Err(self.over_budget(bytes));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Storage { body: Arc::new(body), trace: None })
    }
}

impl Storage {
    pub fn words(&self) -> usize {
        (self.body.bytes / 4) as usize
    }

    /// The same for all clones, and for no other storage while one lives.
    pub(super) fn address(&self) -> usize {
        Arc::as_ptr(&self.body).addr()
    }

    /// Whether one is a clone of the other. wgpu refuses a launch that writes one and reads the other.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.body, &other.body)
    }

    pub(super) fn with_trace(&self, trace: Option<Trace>) -> Self {
        Self { body: Arc::clone(&self.body), trace }
    }

    pub(super) fn bound_piece(&self, &Bound { chunk, offset, bytes, .. }: &Bound) -> Piece<'_> {
        self.body.chunks[chunk].piece(offset, bytes)
    }

    /// The longest piece from byte `start` on that lies in one buffer, up to `most` bytes.
    pub(super) fn piece(&self, start: u64, most: u64) -> Piece<'_> {
        let chunk_bytes = self.body.gpu.limits().buffer_bytes;
        let offset = start % chunk_bytes;
        let bytes = most.min(chunk_bytes - offset).min(self.body.bytes - start);
        self.body.chunks[(start / chunk_bytes) as usize].piece(offset, bytes)
    }

    pub(super) fn provenance(&self) -> Option<&Arc<Provenance>> {
        self.body.provenance.as_ref()
    }

    pub(super) fn status(&self) -> Status {
        lock(&self.body.status).clone()
    }

    pub(super) fn add_status_to(&self, status: &mut Status) {
        status.absorb(&lock(&self.body.status));
    }

    pub(super) fn absorb(&self, status: &Status) {
        lock(&self.body.status).absorb(status);
    }

    /// Takes on the faults of `source`. Launches do this for their own operands.
    pub fn inherit(&self, source: &Storage) {
        self.absorb(&source.status());
        recording::note_inheritance(&self.body.gpu, self, source);
    }

    /// Whether it is known, without waiting, that no fault reaches this storage, now or in a
    /// replay.
    pub fn is_sound(&self) -> bool {
        !self.is_traced() && lock(&self.body.status).is_sound()
    }

    /// Whether the work that writes this storage has finished. Flushes, and does not wait.
    pub fn is_ready(&self) -> Result<bool> {
        self.body.gpu.ensure_alive()?;
        self.note_observed();
        let status = self.status();
        let ready = self.body.gpu.0.queue.has_finished(status.batch())?;
        status.result().map(|()| ready)
    }

    /// Waits until it is known whether a fault reaches this storage, and gives that.
    #[cfg(feature = "onnx")]
    pub fn wait(&self) -> Result<()> {
        let status = self.status();
        if !status.is_sound() {
            self.body.gpu.0.queue.wait_for(status.batch())?;
        }
        status.result()
    }

    /// Drops every cached copy of this storage.
    pub fn forget_derived(&self) {
        if let Some(derived) = self.body.derived.get() {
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
        // In a replay its contents differ, so the recording has to make the copy too.
        if self.is_traced() {
            return make().map(Arc::new);
        }
        self.note_observed();
        let derived = self.body.derived.get_or_init(|| {
            let derived = Arc::<Derived>::default();
            self.body
                .gpu
                .0
                .memory
                .register(Cached::PackedWeights, Arc::<Derived>::downgrade(&derived));
            derived
        });
        let find = |copies: &[(Vec<usize>, Arc<Storage>)]| {
            copies.iter().find(|(known, _)| known == key).map(|(_, copy)| Arc::clone(copy))
        };
        if let Some(copy) = find(&lock(&derived.0)) {
            return Ok(copy);
        }
        // No lock is held here, because `make` may have to evict.
        let copy = Arc::new(recording::unrecorded(make)?);
        let mut copies = lock(&derived.0);
        Ok(find(&copies).unwrap_or_else(|| {
            copies.push((key.to_vec(), Arc::clone(&copy)));
            copy
        }))
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        let chunks = std::mem::take(&mut self.chunks);
        if fork::is_child() {
            return std::mem::forget(chunks);
        }
        chunks.into_iter().for_each(|chunk| self.gpu.recycle(chunk));
    }
}
