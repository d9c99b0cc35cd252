//! Counting and reporting the invalid rows that kernels find among ROIs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::bins::Purpose;
use super::problem::Problem;
use crate::{Error, Gpu, Result, notice};

#[derive(Default)]
struct InvalidRois(Arc<AtomicU64>);

impl Gpu {
    /// How many invalid ROI rows the finished work on this device has met.
    ///
    /// Each forward call of [`roi_pool`](crate::ops::roi_pool) and the other ROI operators counts
    /// its own. A warning is logged when the count reaches 1, 10, 100 and so on.
    pub fn invalid_roi_count(&self) -> u64 {
        self.extension::<InvalidRois>().0.load(Ordering::Relaxed)
    }
}

impl Problem<'_> {
    pub(super) fn reporter(
        &self,
        purpose: Purpose,
    ) -> impl Fn(&[u32]) -> Result<()> + Send + Sync + use<> {
        let (op, batch, strict) = (self.call.op, self.map[0], self.settings.strict);
        let counter = Arc::clone(&self.call.gpu.extension::<InvalidRois>().0);
        move |status| {
            let (count, row) = (u64::from(status[0]), !status[1]);
            let fault = format!(
                "row {row} of rois is invalid: its values must be finite, and its image index a \
                 whole number below {batch}"
            );
            if purpose == Purpose::Forward {
                let before = counter.fetch_add(count, Ordering::Relaxed);
                let total = before + count;
                // Only the first, the tenth, the hundredth and so on, so as not to flood a log.
                if !strict && before.checked_ilog10() != total.checked_ilog10() {
                    notice::warn(format_args!(
                        "{op}: {fault}. Such rows give zeros; this device has met {total}. \
                         The option `strict`, where a call has it, makes them an error"
                    ));
                }
            }
            match strict {
                true => Err(Error::InvalidData { op, message: fault }),
                false => Ok(()),
            }
        }
    }
}
