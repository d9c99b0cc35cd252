//! Counting what a model keeps on the host, which no device's budget covers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Result;
use crate::gpu::Call;

const LIMIT_MIB: usize = 64;

/// What a value takes beside its elements.
pub(super) const VALUE_BYTES: usize = 256;

/// The total bytes of its live charges.
#[derive(Default)]
pub(super) struct Ledger(Arc<AtomicUsize>);

pub(super) struct Charge {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Ledger {
    /// A separate ledger that starts at this one's total.
    pub fn fork(&self) -> Self {
        Self(Arc::new(self.0.load(Relaxed).into()))
    }

    pub fn charge(&self, call: Call<'_>, bytes: usize) -> Result<Charge> {
        let add = |total: usize| total.checked_add(bytes).filter(|&sum| sum <= LIMIT_MIB << 20);
        match self.0.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(Charge { total: Arc::clone(&self.0), bytes }),
            Err(total) => Err(call.too_large(format!(
                "{bytes} more bytes on the host, where the model holds {total}, are past the limit \
                 of {LIMIT_MIB} MiB"
            ))),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}
