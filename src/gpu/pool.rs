//! Idle buffers, kept for reuse.

use std::hash::Hash;
use std::time::{Duration, Instant};

use super::FastMap;

/// A buffer that nothing has wanted for this long belongs to work that is over.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

struct Idle<B> {
    id: u64,
    since: Instant,
    buffer: B,
}

pub(super) struct Pool<P, B> {
    /// For each purpose and size, its buffers by falling id.
    classes: FastMap<(P, u64), Vec<Idle<B>>>,
    bytes: u64,
    last_sweep: Instant,
}

impl<P: Copy + Eq + Hash, B> Pool<P, B> {
    pub fn new(now: Instant) -> Self {
        Self { classes: FastMap::default(), bytes: 0, last_sweep: now }
    }

    pub fn put(&mut self, purpose: P, size: u64, id: u64, buffer: B, now: Instant) {
        self.bytes += size;
        let class = self.classes.entry((purpose, size)).or_default();
        class.insert(class.partition_point(|idle| idle.id > id), Idle { id, since: now, buffer });
    }

    /// The one with the lowest id. So the same work gets the same buffers, whose bind groups are
    /// ready, and spare ones grow old.
    pub fn take(&mut self, purpose: P, size: u64) -> Option<B> {
        let idle = self.classes.get_mut(&(purpose, size))?.pop()?;
        self.bytes -= size;
        Some(idle.buffer)
    }

    pub fn bytes_of(&self, purpose: P) -> u64 {
        let own = self.classes.iter().filter(|((own, _), _)| *own == purpose);
        own.map(|((_, size), class)| size * class.len() as u64).sum()
    }

    /// Takes out those that have been idle longest, until at most `bytes` are left.
    pub fn shrink_to(&mut self, bytes: u64) -> Vec<B> {
        if self.bytes <= bytes {
            return Vec::new();
        }
        let mut ages: Vec<_> = (self.classes.iter())
            .flat_map(|(&(_, size), class)| class.iter().map(move |own| (own.since, own.id, size)))
            .collect();
        ages.sort_unstable();
        let mut left = self.bytes;
        let last = ages.into_iter().find(|&(.., size)| {
            left -= size;
            left <= bytes
        });
        self.remove(|idle| last.is_none_or(|(since, id, _)| (idle.since, idle.id) <= (since, id)))
    }

    /// Takes out those that have been idle too long.
    pub fn expire(&mut self, now: Instant) -> Vec<B> {
        if now < self.last_sweep + SWEEP_INTERVAL {
            return Vec::new();
        }
        self.last_sweep = now;
        self.remove(|idle| now - idle.since > LONGEST_IDLE)
    }

    fn remove(&mut self, is_due: impl Fn(&Idle<B>) -> bool) -> Vec<B> {
        let mut removed = Vec::new();
        self.classes.retain(|&(_, size), class| {
            for idle in class.extract_if(.., |idle| is_due(idle)) {
                self.bytes -= size;
                removed.push(idle.buffer);
            }
            !class.is_empty()
        });
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_that_go_unused_expire_and_those_in_use_stay() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut pool = Pool::new(start);
        for (id, size, name) in [(1, 256, "busy"), (2, 1 << 30, "large"), (3, 256, "spare")] {
            pool.put((), size, id, name, start);
        }
        let mut expired = Vec::new();
        for second in 1..100 {
            assert_eq!(pool.take((), 256), Some("busy"));
            pool.put((), 256, 1, "busy", at(second));
            expired.extend(pool.expire(at(second)).into_iter().map(|name| (second, name)));
        }
        expired.sort_unstable();
        assert_eq!(expired, [(31, "large"), (31, "spare")]);
        pool.put((), 512, 4, "newer", at(100));
        assert_eq!(pool.shrink_to(512), ["busy"]);
        assert_eq!(pool.shrink_to(0), ["newer"]);
    }
}
