//! Bind groups, kept for reuse. The pool hands out the same buffers for the same work, so a loop
//! makes no new group after its first rounds.

use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::limits::ALIGNMENT;
use super::pipeline::Pipeline;
use super::storage::Piece;
use super::submit::range;
use super::{Call, FastMap, MAX_BINDINGS, guard};
use crate::Result;
use crate::sync::lock;

/// After so many new groups the cache starts afresh.
const MOST_GROUPS: usize = 1 << 14;

/// A pipeline's id, and then the buffer's id, the offset and the size of each binding.
type Key = Arc<[u64]>;

#[derive(Default)]
pub(super) struct BindGroups(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    groups: FastMap<Key, wgpu::BindGroup>,
    by_buffer: FastMap<u64, Vec<Key>>,
    created: usize,
}

impl BindGroups {
    /// A group would keep the buffer's memory from the driver.
    pub fn forget_buffer(&self, id: u64) {
        let cache = &mut *lock(&self.0);
        for key in cache.by_buffer.remove(&id).unwrap_or_default() {
            cache.groups.remove(&key);
        }
    }
}

impl Call<'_> {
    /// The group that gives each binding of `pipeline` its piece, or a placeholder if it has none.
    pub(super) fn bind_group(
        self,
        pipeline: &Pipeline,
        pieces: &[Option<Piece<'_>>],
    ) -> Result<wgpu::BindGroup> {
        let mut key = SmallVec::<[u64; 1 + 3 * MAX_BINDINGS]>::new();
        key.push(pipeline.id);
        for piece in pieces {
            key.extend_from_slice(&piece.map_or([0; 3], |own| [own.id, own.offset, own.bytes]));
        }
        let cache = &self.gpu.0.bind_groups.0;
        if let Some(group) = lock(cache).groups.get(&key[..]) {
            return Ok(group.clone());
        }

        let (group, key) = (self.create_bind_group(pipeline, pieces)?, Key::from(&key[..]));
        let cache = &mut *lock(cache);
        if cache.created == MOST_GROUPS {
            *cache = Cache::default();
        }
        cache.created += 1;
        for piece in pieces.iter().flatten() {
            cache.by_buffer.entry(piece.id).or_default().push(Arc::clone(&key));
        }
        cache.groups.insert(key, group.clone());
        Ok(group)
    }

    fn create_bind_group(
        self,
        pipeline: &Pipeline,
        pieces: &[Option<Piece<'_>>],
    ) -> Result<wgpu::BindGroup> {
        let shared = &self.gpu.0;
        let entries: Vec<_> = (pipeline.interface.bindings.iter().zip(pieces))
            .zip(0..)
            .map(|((binding, piece), position)| wgpu::BindGroupEntry {
                binding: binding.index,
                resource: match *piece {
                    Some(Piece { buffer, offset, bytes, .. }) => range(buffer, offset, bytes),
                    None => range(
                        &shared.queue.submitter.placeholders[usize::from(binding.writable)],
                        position * ALIGNMENT,
                        4 * binding.words_per_element() as u64,
                    ),
                },
            })
            .chain(shared.queue.submitter.slot_entries(pipeline))
            .collect();
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        shared.hooks.count(|counts| &counts.bind_groups);
        guard::scoped(&shared.device, || shared.device.create_bind_group(&descriptor))
            .map_err(|failure| self.refused(failure))
    }
}
