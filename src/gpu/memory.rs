//! The books of the memory budget.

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
    books: Arc<Mutex<MemoryUsage>>,
    bytes: u64,
    pooled: bool,
}

impl Charge {
    fn set_pooled(&mut self, pooled: bool) {
        let books = &mut *lock(&self.books);
        let (from, to) = match pooled {
            true => (&mut books.in_use, &mut books.pooled),
            false => (&mut books.pooled, &mut books.in_use),
        };
        *from -= self.bytes;
        *to += self.bytes;
        books.peak = books.peak.max(books.in_use);
        self.pooled = pooled;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let books = &mut *lock(&self.books);
        *(if self.pooled { &mut books.pooled } else { &mut books.in_use }) -= self.bytes;
    }
}

/// A buffer that counts against the budget.
pub(super) struct Buffer {
    pub raw: wgpu::Buffer,
    pub charge: Charge,
}

pub(super) struct Memory {
    budget: u64,
    books: Arc<Mutex<MemoryUsage>>,
    turn: Mutex<()>,
    pool: Mutex<Pool<Buffer>>,
    derived: Mutex<Vec<Weak<Derived>>>,
    /// The allocations so far, and those of them that a test wants to fail.
    #[cfg(feature = "internals")]
    planted: Mutex<(u64, std::ops::Range<u64>)>,
}

impl Memory {
    pub fn new(budget: u64) -> Self {
        Self {
            budget,
            books: Arc::new(Mutex::new(MemoryUsage { budget, ..MemoryUsage::default() })),
            turn: Mutex::default(),
            pool: Mutex::new(Pool::new(Instant::now())),
            derived: Mutex::default(),
            #[cfg(feature = "internals")]
            planted: Mutex::default(),
        }
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub fn usage(&self) -> MemoryUsage {
        *lock(&self.books)
    }

    pub fn reset_peak(&self) {
        let books = &mut *lock(&self.books);
        books.peak = books.in_use;
    }

    /// The right to take memory, from the budget or from the pool. Giving it back needs none.
    pub fn take_turn(&self) -> Guard<'_, ()> {
        lock(&self.turn)
    }

    pub fn charge(&self, bytes: u64) -> Option<Charge> {
        let books = &mut *lock(&self.books);
        if bytes > self.budget - books.in_use - books.pooled {
            return None;
        }
        books.in_use += bytes;
        books.peak = books.peak.max(books.in_use);
        Some(Charge { books: Arc::clone(&self.books), bytes, pooled: false })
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

    /// Makes the coming allocations with these numbers fail, and returns how many were made
    /// since the last call.
    #[cfg(feature = "internals")]
    pub fn plant_failures(&self, turns: std::ops::Range<u64>) -> u64 {
        std::mem::replace(&mut *lock(&self.planted), (0, turns)).0
    }

    #[cfg(feature = "internals")]
    pub fn meets_planted_failure(&self) -> bool {
        let (count, turns) = &mut *lock(&self.planted);
        *count += 1;
        turns.contains(&(*count - 1))
    }
}
