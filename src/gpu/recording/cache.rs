//! The recordings of one piece of work, by the shapes of its inputs.

use std::sync::{Arc, Mutex};

use crate::gpu::Gpu;
use crate::gpu::memory::{Cache, Cached};
use crate::sync::lock;

/// Work whose shapes keep changing holds no more than this.
const MOST_RECORDINGS: usize = 8;

/// The most recently used comes last. All are dropped when memory is short, since they keep
/// packed weights and uploaded tables alive.
pub(crate) struct Recordings<K, V>(Arc<Entries<K, V>>);

struct Entries<K, V>(Mutex<Vec<(K, Arc<V>)>>);

impl<K: Send, V: Send + Sync> Cache for Entries<K, V> {
    fn clear(&self) {
        let entries = std::mem::take(&mut *lock(&self.0));
        drop(entries);
    }
}

impl<K, V> Default for Recordings<K, V> {
    fn default() -> Self {
        Self(Arc::new(Entries(Mutex::default())))
    }
}

impl<K: PartialEq + Send + 'static, V: Send + Sync + 'static> Recordings<K, V> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        let mut entries = lock(&self.0.0);
        let position = entries.iter().rposition(|(known, _)| known == key)?;
        entries[position..].rotate_left(1);
        entries.last().map(|(_, value)| Arc::clone(value))
    }

    /// `gpu` is the device whose memory `value` holds.
    pub fn insert(&self, gpu: &Gpu, key: K, value: V) {
        gpu.0.memory.register(Cached::Recordings, Arc::<Entries<K, V>>::downgrade(&self.0));
        let mut entries = lock(&self.0.0);
        let same = entries.iter().position(|(known, _)| *known == key);
        let oldest = (entries.len() == MOST_RECORDINGS).then_some(0);
        let replaced = same.or(oldest).map(|position| entries.remove(position));
        entries.push((key, Arc::new(value)));
        drop(entries);
        drop(replaced);
    }
}
