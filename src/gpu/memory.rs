//! Accounting for the memory budget.

use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use super::FastMap;
use super::allocate::Purpose;
use super::bind_groups::BindGroups;
use super::pool::Pool;
use super::storage::Piece;
use crate::sync::{Guard, lock};

/// What the pool may always keep.
const LEAST_POOL: u64 = 32 << 20;

/// The most staging that it keeps for each direction, so that loading a model does not fill it.
const POOLED_STAGING: u64 = 64 << 20;

/// A device's memory, in bytes. `in_use + pooled` never exceeds `budget`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Tensors, packed weights, scratch and staging.
    pub in_use: u64,
    /// Idle buffers kept for reuse: at most half the budget, or 32 MiB if that is more. Up to 64
    /// MiB for each direction may be staging. A buffer is freed when the budget is short, or after
    /// 30 seconds unused, once the work recorded so far has run.
    pub pooled: u64,
    /// The most that was ever in use at once.
    pub peak: u64,
    /// The most that may be held.
    pub budget: u64,
}

/// Bytes taken from the budget, until this is dropped.
pub(super) struct Charge {
    usage: Arc<Mutex<MemoryUsage>>,
    bytes: u64,
    pooled: bool,
}

impl Charge {
    fn set_pooled(&mut self, pooled: bool) {
        let usage = &mut *lock(&self.usage);
        let (from, to) = match pooled {
            true => (&mut usage.in_use, &mut usage.pooled),
            false => (&mut usage.pooled, &mut usage.in_use),
        };
        *from -= self.bytes;
        *to += self.bytes;
        usage.peak = usage.peak.max(usage.in_use);
        self.pooled = pooled;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let usage = &mut *lock(&self.usage);
        *(if self.pooled { &mut usage.pooled } else { &mut usage.in_use }) -= self.bytes;
    }
}

/// A buffer that counts against the budget.
pub(super) struct Buffer {
    pub raw: wgpu::Buffer,
    /// Rises with time, and is never 0.
    pub id: u64,
    pub purpose: Purpose,
    pub charge: Charge,
    pub bind_groups: Arc<BindGroups>,
}

impl Buffer {
    pub fn piece(&self, offset: u64, bytes: u64) -> Piece<'_> {
        Piece { buffer: &self.raw, id: self.id, offset, bytes }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.bind_groups.forget_buffer(self.id);
    }
}

/// Something that holds memory only to save time.
pub(super) trait Cache: Send + Sync {
    fn clear(&self);
}

/// The kinds of [`Cache`], in the order in which they are given up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cached {
    Recordings,
    PackedWeights,
}

type Registered = (Cached, Weak<dyn Cache>);

pub(super) struct Memory {
    budget: u64,
    usage: Arc<Mutex<MemoryUsage>>,
    turn: Mutex<()>,
    pool: Mutex<Pool<Purpose, Buffer>>,
    /// By their addresses.
    caches: Mutex<FastMap<usize, Registered>>,
}

impl Memory {
    pub fn new(budget: u64) -> Self {
        Self {
            budget,
            usage: Arc::new(Mutex::new(MemoryUsage { budget, ..MemoryUsage::default() })),
            turn: Mutex::default(),
            pool: Mutex::new(Pool::new(Instant::now())),
            caches: Mutex::default(),
        }
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub fn usage(&self) -> MemoryUsage {
        *lock(&self.usage)
    }

    pub fn reset_peak(&self) {
        let usage = &mut *lock(&self.usage);
        usage.peak = usage.in_use;
    }

    /// The right to take memory, from the budget or from the pool. Giving it back needs none.
    pub fn take_turn(&self) -> Guard<'_, ()> {
        lock(&self.turn)
    }

    pub fn charge(&self, bytes: u64) -> Option<Charge> {
        let usage = &mut *lock(&self.usage);
        if bytes > self.budget - usage.in_use - usage.pooled {
            return None;
        }
        usage.in_use += bytes;
        usage.peak = usage.peak.max(usage.in_use);
        Some(Charge { usage: Arc::clone(&self.usage), bytes, pooled: false })
    }

    pub fn take_pooled(&self, purpose: Purpose, bytes: u64) -> Option<Buffer> {
        let mut buffer = lock(&self.pool).take(purpose, bytes)?;
        buffer.charge.set_pooled(false);
        Some(buffer)
    }

    /// The buffer can be handed out at once: commands run in the order of their recording, so
    /// its next owner's come after those still queued. Returns those that the pool will not keep.
    #[must_use]
    pub fn recycle(&self, mut buffer: Buffer) -> Vec<Buffer> {
        let (pool, now) = (&mut *lock(&self.pool), Instant::now());
        let (purpose, bytes) = (buffer.purpose, buffer.charge.bytes);
        // Staging comes back only when its work is done, so it can be freed at once.
        if purpose != Purpose::Storage && pool.bytes_of(purpose) + bytes > POOLED_STAGING {
            return Vec::new();
        }
        buffer.charge.set_pooled(true);
        pool.put(purpose, bytes, buffer.id, buffer, now);
        // Other programs need a desktop's card too. Half leaves room for a training step's buffers.
        let mut surplus = pool.shrink_to((self.budget / 2).max(LEAST_POOL));
        surplus.extend(pool.expire(now));
        surplus
    }

    /// Takes the oldest buffers out of the pool until it holds at most `bytes`.
    pub fn shrink_pool(&self, bytes: u64) -> Vec<Buffer> {
        lock(&self.pool).shrink_to(bytes)
    }

    /// What the pool may keep beside a new buffer, so that ever-changing sizes do not fill it.
    pub fn pool_allowance(&self) -> u64 {
        let usage = self.usage();
        2 * usage.peak - usage.in_use + LEAST_POOL
    }

    pub fn register(&self, kind: Cached, cache: Weak<dyn Cache>) {
        let mut all = lock(&self.caches);
        if all.len() == all.capacity() {
            all.retain(|_, (_, weak)| weak.strong_count() > 0);
        }
        all.insert(cache.as_ptr().addr(), (kind, cache));
    }

    /// Empties every cache of one kind. What a call is using lives until it ends.
    pub fn evict(&self, kind: Cached) {
        let of_kind = |(own, cache): &Registered| (*own == kind).then(|| cache.upgrade())?;
        let all: Vec<_> = lock(&self.caches).values().filter_map(of_kind).collect();
        all.iter().for_each(|cache| cache.clear());
    }
}
