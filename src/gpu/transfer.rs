//! Moving bytes between storages, or to and from the host through staging that the budget covers.

use std::sync::Arc;

use super::allocate::Purpose;
use super::checker::Provenance;
use super::memory::Buffer;
use super::queue::Staging;
use super::status::Status;
use super::storage::Piece;
use super::submit::Transfer;
use super::{Call, Gpu, Storage, fork, guard};
use crate::Result;

const LARGEST_STAGING: u64 = 8 << 20;
const SMALLEST_STAGING: u64 = 256;

/// Copies on their way to the host.
pub(crate) struct Download {
    gpu: Gpu,
    pieces: Vec<Arc<Buffer>>,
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

    /// New storage that holds `bytes`, whose length is a multiple of four.
    pub fn upload(self, bytes: &[u8]) -> Result<Storage> {
        let shared = &self.gpu.0;
        let storage = self.reserve(bytes.len() / 4)?;
        if let Some(provenance) = storage.provenance() {
            provenance.note_upload(bytes);
        }
        let mut start = 0;
        while start < bytes.len() {
            let (staging, piece) = self.staging(&storage, start as u64, Purpose::Upload)?;
            let part = &bytes[start..][..piece.bytes as usize];
            guard::scoped(&shared.device, || {
                staging.raw.get_mapped_range_mut(..).map(|mut view| view.copy_from_slice(part))?;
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
        least.is_some_and(|least| words >= least) && !self.gpu.0.check && !self.is_timed()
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
        let ([from, to, bytes], mut done) = ([from, to, words].map(|words| 4 * words as u64), 0);
        destination.inherit(source);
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
            destination.absorb(&self.gpu.0.queue.transfer(transfer, Staging::None)?);
            done += written.bytes;
        }
        Ok(())
    }

    /// Records copies of `storage` from byte `start` on, `most` pieces at the most.
    fn record_download(self, storage: &Storage, mut start: u64, most: usize) -> Result<Download> {
        let checked = storage.provenance().map(|provenance| (Arc::clone(provenance), start));
        let mut download = Download {
            gpu: self.gpu.clone(),
            pieces: Vec::new(),
            status: storage.status(),
            checked,
        };
        while start < 4 * storage.words() as u64 && download.pieces.len() < most {
            let (staging, piece) = self.staging(storage, start, Purpose::Download)?;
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
            download.pieces.push(staging);
            start += piece.bytes;
        }
        Ok(download)
    }

    /// Starts copying all of `storage` to the host, and does not wait.
    pub fn start_download(self, storage: &Storage) -> Result<Download> {
        let download = self.record_download(storage, 0, usize::MAX)?;
        download.is_ready()?;
        Ok(download)
    }

    /// Reads `storage` into `bytes`, which is as long, holding one piece of staging at a time.
    pub fn download(self, storage: &Storage, bytes: &mut [u8]) -> Result<()> {
        let mut start = 0;
        loop {
            start += self.record_download(storage, start as u64, 1)?.wait(&mut bytes[start..])?;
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
    pub fn wait(self, bytes: &mut [u8]) -> Result<usize> {
        let shared = &self.gpu.0;
        shared.queue.wait_for(self.status.batch())?;
        self.status.result()?;
        let mut written = 0;
        for piece in &self.pieces {
            let view = guard::scoped(&shared.device, || piece.raw.get_mapped_range(..))
                .map_err(|failure| shared.queue.lose(failure))?
                .map_err(|error| shared.queue.lose(error))?;
            bytes[written..][..view.len()].copy_from_slice(&view);
            written += view.len();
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
