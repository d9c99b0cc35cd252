//! Telling words that were never written from data.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::gpu::execute::fill_kernel;
use crate::gpu::{Call, Kernel, Storage};
use crate::sync::lock;
use crate::{Error, Result};

/// What fresh memory holds under the checker: a NaN that no arithmetic makes, and an index past
/// the end of any binding.
pub(super) const POISON: u32 = 0x7fde_adbe;

/// What the checker knows of one storage's contents.
#[derive(Default)]
pub(in crate::gpu) struct Provenance {
    /// Something wrote the poison's bits as data, so they prove nothing here.
    has_lookalike: AtomicBool,
    /// The kernel and the binding that last wrote to it.
    writer: Mutex<Option<(String, String)>>,
}

fn find_poison(bytes: &[u8]) -> Option<usize> {
    bytes.as_chunks().0.iter().position(|&word| u32::from_ne_bytes(word) == POISON)
}

impl Provenance {
    pub(super) fn has_lookalike(&self) -> bool {
        self.has_lookalike.load(Ordering::Acquire)
    }

    /// The storage holds data that may have any bits.
    pub fn allow_lookalike(&self) {
        self.has_lookalike.store(true, Ordering::Release);
    }

    pub fn note_upload(&self, bytes: &[u8]) {
        if find_poison(bytes).is_some() {
            self.allow_lookalike();
        }
    }

    pub(super) fn writer(&self) -> Option<(String, String)> {
        lock(&self.writer).clone()
    }

    pub(super) fn set_writer(&self, writer: (String, String)) {
        *lock(&self.writer) = Some(writer);
    }

    /// Fails if `bytes`, read back from byte `start` on, hold a word that was never written.
    pub fn check_download(&self, start: u64, bytes: &[u8]) -> Result<()> {
        let Some(word) = find_poison(bytes).filter(|_| !self.has_lookalike()) else {
            return Ok(());
        };
        let (kernel, buffer) = self.writer().unwrap_or(("(none ran)".into(), "the tensor".into()));
        let index = start / 4 + word as u64;
        let message = format!(
            "element {index} of {buffer} is read back, but was never written; \
             write every element of an output"
        );
        Err(Error::Unwritten { kernel, buffer, index, message })
    }
}

impl Kernel {
    /// The fill that is not instrumented, so that its poison does not count as data.
    pub(in crate::gpu) fn poison() -> Self {
        fill_kernel().labelled("poison")
    }
}

impl Call<'_> {
    /// A fill takes no scratch, so this does not come back here.
    pub(in crate::gpu) fn poison(self, storage: &Storage) -> Result<()> {
        self.fill_with(Kernel::poison(), storage, POISON)
    }
}
