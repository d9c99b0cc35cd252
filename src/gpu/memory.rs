//! Accounting for the memory budget.

use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use super::pool::Pool;
use super::storage::Derived;
use crate::sync::{Guard, lock};

/// What the pool may always keep.
const LEAST_POOL: u64 = 32 << 20;

/// A device's memory, in bytes. `in_use + pooled` never exceeds `budget`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Tensors, packed weights, scratch and staging.
    pub in_use: u64,
    /// Idle buffers kept for reuse, up to half the budget. They are given up when it is short.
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
    pub charge: Charge,
}

pub(super) struct Memory {
    budget: u64,
    usage: Arc<Mutex<MemoryUsage>>,
    turn: Mutex<()>,
    pool: Mutex<Pool<Buffer>>,
    derived: Mutex<Vec<Weak<Derived>>>,
}

impl Memory {
    pub fn new(budget: u64) -> Self {
        Self {
            budget,
            usage: Arc::new(Mutex::new(MemoryUsage { budget, ..MemoryUsage::default() })),
            turn: Mutex::default(),
            pool: Mutex::new(Pool::new(Instant::now())),
            derived: Mutex::default(),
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

    pub fn take_pooled(&self, bytes: u64) -> Option<Buffer> {
        let mut buffer = lock(&self.pool).take(bytes)?;
        buffer.charge.set_pooled(false);
        Some(buffer)
    }

    /// The buffer can be handed out at once: commands run in the order of their recording, so
    /// its next owner's come after those still queued. Returns those that the pool will not keep.
    #[must_use]
    pub fn recycle(&self, mut buffer: Buffer) -> Vec<Buffer> {
        buffer.charge.set_pooled(true);
        let (pool, now) = (&mut *lock(&self.pool), Instant::now());
        pool.put(buffer.charge.bytes, buffer, now);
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

    pub fn register_derived(&self, derived: &Arc<Derived>) {
        let mut all = lock(&self.derived);
        if all.len() == all.capacity() {
            all.retain(|weak| weak.strong_count() > 0);
        }
        all.push(Arc::downgrade(derived));
    }

    /// Drops every cached copy of a weight. Those that a call is using live until it ends.
    pub fn evict_derived(&self) {
        let all: Vec<_> = lock(&self.derived).iter().filter_map(Weak::upgrade).collect();
        for derived in all {
            derived.clear();
        }
    }
}
