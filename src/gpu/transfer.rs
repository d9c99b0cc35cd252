//! Moving bytes between storages, or to and from the host through staging that the budget covers.

use std::sync::Arc;

use super::allocate::Purpose;
use super::checker::Provenance;
use super::memory::Buffer;
use super::queue::Staging;
use super::status::Status;
use super::storage::Piece;
use super::submit::Transfer;
use super::{Call, Gpu, Storage, fork, guard, recording};
use crate::Result;

const LARGEST_STAGING: u64 = 8 << 20;
const SMALLEST_STAGING: u64 = 256;
const LARGEST_READ: u64 = 256 << 20;

/// So many words, from one place in a storage to one in another.
#[derive(Clone, Copy)]
pub(super) struct Run {
    from: usize,
    to: usize,
    words: usize,
}

/// A download's buffer, whose first `bytes` get the data.
struct Staged {
    buffer: Arc<Buffer>,
    bytes: u64,
}

/// Copies on their way to the host.
pub(crate) struct Download {
    gpu: Gpu,
    pieces: Vec<Staged>,
    status: Status,
    /// Under the checker: what is known of the storage, and the byte at which the copies start.
    checked: Option<(Arc<Provenance>, u64)>,
}

impl Call<'_> {
    /// Staging for the piece of `storage` from byte `start` on; under pressure, for less of it.
    fn staging(
        self,
        storage: &Storage,
        start: u64,
        purpose: Purpose,
    ) -> Result<(Buffer, Piece<'_>)> {
        let mut most = self.gpu.policy().scratch_bytes.min(LARGEST_STAGING);
        loop {
            let piece = storage.piece(start, most / SMALLEST_STAGING * SMALLEST_STAGING);
            match self.allocate(piece.bytes, purpose) {
                Err(error) if error.is_memory_pressure() && piece.bytes > SMALLEST_STAGING => {
                    most = (piece.bytes / 4).max(SMALLEST_STAGING);
                }
                staging => return Ok((staging?, piece)),
            }
        }
    }

    /// New storage that holds `bytes`. The rest of its last word is garbage.
    pub fn upload(self, bytes: &[u8]) -> Result<Storage> {
        let shared = &self.gpu.0;
        let storage = self.reserve(bytes.len().div_ceil(4))?;
        if let Some(provenance) = storage.provenance() {
            provenance.note_upload(bytes);
        }
        let mut start = 0;
        while start < bytes.len() {
            let (staging, piece) = self.staging(&storage, start as u64, Purpose::Upload)?;
            let part = &bytes[start..bytes.len().min(start + piece.bytes as usize)];
            guard::scoped(&shared.device, || {
                let mut view = staging.raw.get_mapped_range_mut(..piece.bytes)?;
                view.slice(..part.len()).copy_from_slice(part);
                drop(view);
                staging.raw.unmap();
                Ok(())
            })
            .map_err(|failure| self.refused(failure))?
            .map_err(|error: wgpu::MapRangeError| self.refused(error))?;
            let transfer = Transfer {
                from: staging.raw.clone(),
                from_offset: 0,
                to: piece.buffer.clone(),
                to_offset: piece.offset,
                bytes: piece.bytes,
            };
            storage.absorb(&shared.queue.transfer(transfer, Staging::Upload(staging))?);
            start += part.len();
        }
        Ok(storage)
    }

    /// Whether [`transfer_words`](Self::transfer_words) should stand in for a kernel, for a run of
    /// so many `words`. Neither the checker nor a profile would see it.
    pub fn should_transfer(self, words: usize) -> bool {
        let least = self.gpu.policy().kernels.driver_copy_words;
        least.is_some_and(|least| words >= least) && !self.gpu.0.check && !self.gpu.is_timed()
    }

    /// Copies `words` from word `from` of `source` on to word `to` of `destination`, with no kernel.
    pub fn transfer_words(
        self,
        source: &Storage,
        from: usize,
        destination: &Storage,
        to: usize,
        words: usize,
    ) -> Result<()> {
        let run = Run { from, to, words };
        destination.inherit(source);
        destination.absorb(&self.queue_transfer(source, destination, run)?);
        recording::note_transfer(self.gpu, source, destination, run);
        Ok(())
    }

    pub(super) fn queue_transfer(
        self,
        source: &Storage,
        destination: &Storage,
        run: Run,
    ) -> Result<Status> {
        let [from, to, bytes] = [run.from, run.to, run.words].map(|words| 4 * words as u64);
        let (mut status, mut done) = (Status::default(), 0);
        while done < bytes {
            let read = source.piece(from + done, (bytes - done).min(LARGEST_STAGING));
            let written = destination.piece(to + done, read.bytes);
            let transfer = Transfer {
                from: read.buffer.clone(),
                from_offset: read.offset,
                to: written.buffer.clone(),
                to_offset: written.offset,
                bytes: written.bytes,
            };
            status = self.gpu.0.queue.transfer(transfer, Staging::None)?;
            done += written.bytes;
        }
        Ok(status)
    }

    /// Records copies of `storage` from byte `start` on: all of it if `most` is `u64::MAX`, and
    /// else at least one piece and about `most` bytes.
    fn record_download(self, storage: &Storage, mut start: u64, most: u64) -> Result<Download> {
        storage.note_observed();
        let end = start.saturating_add(most.max(1)).min(4 * storage.words() as u64);
        let checked = storage.provenance().map(|provenance| (Arc::clone(provenance), start));
        let mut download = Download {
            gpu: self.gpu.clone(),
            pieces: Vec::new(),
            status: storage.status(),
            checked,
        };
        let may_stop = |download: &Download| most < u64::MAX && !download.pieces.is_empty();
        while start < end {
            let (staging, piece) = match self.staging(storage, start, Purpose::Download) {
                // Another thread has taken the room, so the rest has to follow later.
                Err(error) if error.is_memory_pressure() && may_stop(&download) => break,
                staging => staging?,
            };
            let staging = Arc::new(staging);
            let transfer = Transfer {
                from: piece.buffer.clone(),
                from_offset: piece.offset,
                to: staging.raw.clone(),
                to_offset: 0,
                bytes: piece.bytes,
            };
            let kept = Staging::Download(Arc::clone(&staging));
            download.status.absorb(&self.gpu.0.queue.transfer(transfer, kept)?);
            download.pieces.push(Staged { buffer: staging, bytes: piece.bytes });
            start += piece.bytes;
        }
        Ok(download)
    }

    /// Starts copying all of `storage` to the host, and does not wait.
    pub fn start_download(self, storage: &Storage) -> Result<Download> {
        let download = self.record_download(storage, 0, u64::MAX)?;
        download.is_ready()?;
        Ok(download)
    }

    /// Reads `storage` into `bytes`, which is as long. It waits once, unless its staging would
    /// take over a quarter of the free memory, or 256 MiB.
    pub fn download(self, storage: &Storage, bytes: &mut [u8]) -> Result<()> {
        let mut start = 0;
        loop {
            let usage = self.gpu.memory();
            let most = ((usage.budget - usage.in_use) / 4).min(LARGEST_READ);
            start +=
                self.record_download(storage, start as u64, most)?.wait(&mut bytes[start..])?;
            if start == bytes.len() {
                return Ok(());
            }
        }
    }
}

impl Download {
    pub fn is_ready(&self) -> Result<bool> {
        self.gpu.0.queue.has_finished(self.status.batch())
    }

    /// Fills the start of `bytes` and returns how many were written, or reports the first fault
    /// that the data depends on.
    pub fn wait(mut self, bytes: &mut [u8]) -> Result<usize> {
        let shared = &self.gpu.0;
        shared.hooks.count(|counts| &counts.waits);
        shared.queue.wait_for(self.status.batch())?;
        self.status.result()?;
        let mut written = 0;
        for Staged { buffer, bytes: len } in std::mem::take(&mut self.pieces) {
            let part = &mut bytes[written..][..len as usize];
            guard::scoped(&shared.device, || {
                part.copy_from_slice(&buffer.raw.get_mapped_range(..len)?);
                buffer.raw.unmap();
                Ok(())
            })
            .map_err(|failure| shared.queue.lose(failure))?
            .map_err(|error: wgpu::MapRangeError| shared.queue.lose(error))?;
            written += part.len();
            if let Some(buffer) = Arc::into_inner(buffer) {
                self.gpu.recycle(buffer);
            }
        }
        if let Some((provenance, start)) = &self.checked {
            provenance.check_download(*start, &bytes[..written])?;
        }
        Ok(written)
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if fork::is_child() {
            std::mem::forget(std::mem::take(&mut self.pieces));
        }
    }
}
