//! Noticing that state which a recording took for constant has changed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::tape::{invalidate, own_reads};
use crate::gpu::{FastMap, Gpu};
use crate::sync::lock;

/// Counts the changes of something that recorded work may take for a constant.
#[derive(Clone, Default)]
pub(crate) struct Revision(Arc<AtomicU64>);

/// What was read while recording, by its address, with its count of changes at the first read.
#[derive(Default)]
pub(super) struct Reads(Mutex<FastMap<usize, (Revision, u64)>>);

/// The recordings under way on a device. They hear of every thread's reads, since a recorded
/// function may have helper threads.
#[derive(Default)]
pub(in crate::gpu) struct Readers(Mutex<Vec<Weak<Reads>>>);

impl Revision {
    /// Makes the recordings under way on `gpu`, and this thread's, valid only until the next
    /// change.
    pub fn note_read(&self, gpu: &Gpu) {
        let readers: Vec<_> = lock(&gpu.0.readers.0).iter().filter_map(Weak::upgrade).collect();
        for reads in readers.into_iter().chain(own_reads()) {
            (lock(&reads.0).entry(Arc::as_ptr(&self.0).addr()))
                .or_insert_with(|| (self.clone(), self.0.load(Relaxed)));
        }
    }

    pub fn note_changed(&self) {
        self.0.fetch_add(1, Relaxed);
        // A replay would not make this change.
        invalidate();
    }

    pub(super) fn is_at(&self, count: u64) -> bool {
        self.0.load(Relaxed) == count
    }
}

impl Reads {
    pub fn start(gpu: &Gpu) -> Arc<Self> {
        let (reads, mut readers) = (Arc::default(), lock(&gpu.0.readers.0));
        readers.retain(|reader| reader.strong_count() > 0);
        readers.push(Arc::downgrade(&reads));
        reads
    }

    pub fn so_far(&self) -> Vec<(Revision, u64)> {
        lock(&self.0).values().cloned().collect()
    }
}
