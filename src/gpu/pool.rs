//! Idle buffers, kept for reuse.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// A buffer that nothing has wanted for this long belongs to work that is over.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Pool<B> {
    /// For each size, its buffers with the time of their return, oldest first.
    by_size: HashMap<u64, VecDeque<(Instant, B)>>,
    bytes: u64,
    last_sweep: Instant,
}

impl<B> Pool<B> {
    pub fn new(now: Instant) -> Self {
        Self { by_size: HashMap::new(), bytes: 0, last_sweep: now }
    }

    pub fn put(&mut self, size: u64, buffer: B, now: Instant) {
        self.bytes += size;
        self.by_size.entry(size).or_default().push_back((now, buffer));
    }

    /// The newest buffer of this size, so that spare ones grow old.
    pub fn take(&mut self, size: u64) -> Option<B> {
        self.remove(size, VecDeque::pop_back)
    }

    /// Takes the oldest buffers out until at most `bytes` are left.
    pub fn shrink_to(&mut self, bytes: u64) -> Vec<B> {
        std::iter::from_fn(|| (self.bytes > bytes).then(|| self.remove_oldest(|_| true))?).collect()
    }

    /// Takes out those that have been idle too long.
    pub fn expire(&mut self, now: Instant) -> Vec<B> {
        if now - self.last_sweep < SWEEP_INTERVAL {
            return Vec::new();
        }
        self.last_sweep = now;
        std::iter::from_fn(|| self.remove_oldest(|since| now - since > LONGEST_IDLE)).collect()
    }

    fn remove_oldest(&mut self, is_due: impl Fn(Instant) -> bool) -> Option<B> {
        let ages = self.by_size.iter().filter_map(|(&size, all)| Some((all.front()?.0, size)));
        let (_, size) = ages.min().filter(|&(since, _)| is_due(since))?;
        self.remove(size, VecDeque::pop_front)
    }

    fn remove(
        &mut self,
        size: u64,
        pop: impl FnOnce(&mut VecDeque<(Instant, B)>) -> Option<(Instant, B)>,
    ) -> Option<B> {
        let buffers = self.by_size.get_mut(&size)?;
        let (_, buffer) = pop(buffers)?;
        if buffers.is_empty() {
            self.by_size.remove(&size);
        }
        self.bytes -= size;
        Some(buffer)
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
        for (size, name) in [(1 << 30, "large"), (256, "spare"), (256, "busy")] {
            pool.put(size, name, start);
        }
        let mut expired = Vec::new();
        for second in 1..100 {
            assert_eq!(pool.take(256), Some("busy"));
            pool.put(256, "busy", at(second));
            expired.extend(pool.expire(at(second)).into_iter().map(|name| (second, name)));
        }
        assert_eq!(expired, [(31, "spare"), (31, "large")]);
        assert_eq!(pool.shrink_to(0), ["busy"]);
    }
}
