//! Who is timing the calling thread's dispatches.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::profile::Launch;
use super::{Profile, Stamps, Stopwatch, Timing};
use crate::Result;
use crate::gpu::status::{Reporter, Status};
use crate::gpu::submit::Dispatch;
use crate::gpu::{Call, Gpu, recording};

#[derive(Clone)]
enum Timer {
    /// Each dispatch is timed alone.
    Profiler(Rc<Stopwatch>, Rc<RefCell<Vec<Launch>>>),
    /// Dispatches are the tuner's: no profile sees them, and they may be part of a timing.
    Tuner(Option<Arc<Stamps>>),
}

thread_local! {
    /// Innermost last.
    static TIMERS: RefCell<Vec<(Gpu, Timer)>> = const { RefCell::new(Vec::new()) };
}

impl Timer {
    fn of(gpu: &Gpu) -> Option<Self> {
        let innermost = |timers: &RefCell<Vec<(Gpu, Self)>>| {
            timers.borrow().iter().rfind(|(own, _)| own == gpu).map(|(_, found)| found.clone())
        };
        TIMERS.try_with(innermost).ok()?
    }

    fn during<T>(self, gpu: &Gpu, work: impl FnOnce() -> T) -> T {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                let _ = TIMERS.try_with(|timers| timers.borrow_mut().pop());
            }
        }
        // This fails only while the thread is ending.
        let _ = TIMERS.try_with(|timers| timers.borrow_mut().push((gpu.clone(), self)));
        let _even_on_a_panic = Leave;
        work()
    }
}

impl Gpu {
    /// Runs `work`, and times the kernels that it launches on this device from this thread.
    ///
    /// Custom kernels are included. Transfers and tuning are left out. A gradient rule appears as a
    /// further call under its operator's name. Profiles may be nested.
    ///
    /// Each launch is submitted alone and waited for. So `work` takes longer than usual, and small
    /// launches cannot overlap, but its results are the same. Run it once beforehand, since a first
    /// run packs weights and compiles kernels.
    ///
    /// ```
    /// use inbounds::{Gpu, Tensor, ops};
    ///
    /// let gpu = Gpu::new()?;
    /// let input = Tensor::zeros(&gpu, [8, 1000])?;
    /// let (output, profile) = gpu.profile(|| ops::softmax(&ops::relu(&input)?, 1));
    /// assert_eq!(output?.shape(), [8, 1000]);
    /// assert_eq!(profile.calls()[1].op, "softmax");
    /// println!("{profile}");
    /// # Ok::<(), inbounds::Error>(())
    /// ```
    pub fn profile<T>(&self, work: impl FnOnce() -> T) -> (T, Profile) {
        // Nested profiles share one list, so that the outer one misses nothing.
        let (stopwatch, launches) = match Timer::of(self) {
            Some(Timer::Profiler(stopwatch, launches)) => (stopwatch, launches),
            _ => (Rc::new(Stopwatch::new(self)), Rc::default()),
        };
        let earlier = launches.borrow().len();
        let value = Timer::Profiler(stopwatch, Rc::clone(&launches)).during(self, work);
        (value, Profile::of(&launches.borrow()[earlier..]))
    }

    /// Runs `work` unseen by any profile or recording.
    pub(crate) fn unprofiled<T>(&self, work: impl FnOnce() -> T) -> T {
        recording::unrecorded(|| Timer::Tuner(None).during(self, work))
    }

    /// Whether this thread's dispatches are being timed.
    pub(in crate::gpu) fn is_timed(&self) -> bool {
        Timer::of(self).is_some()
    }
}

impl Stopwatch {
    /// Times all that `work` launches, as a whole, with no wait inside it.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Timing> {
        Ok(self.timing(|stamps| Timer::Tuner(stamps).during(&self.gpu, work))?.1)
    }
}

impl Call<'_> {
    /// Queues a dispatch, and times it if this thread is being timed.
    pub(in crate::gpu) fn enqueue(
        self,
        dispatch: Dispatch,
        params: &[u32],
        work: u64,
        reporters: Vec<Reporter>,
    ) -> Result<Status> {
        let queue = |dispatch, stamps| {
            self.gpu.0.queue.dispatch(Dispatch { stamps, ..dispatch }, params, work, reporters)
        };
        match Timer::of(self.gpu) {
            None => queue(dispatch, None),
            Some(Timer::Tuner(stamps)) => queue(dispatch, stamps),
            Some(Timer::Profiler(stopwatch, launches)) => {
                let kernel = dispatch.pipeline.name.clone();
                let (status, timing) = stopwatch.timing(|stamps| queue(dispatch, stamps))?;
                launches.borrow_mut().push(Launch {
                    call: self.serial,
                    op: self.op,
                    kernel,
                    timing,
                });
                Ok(status)
            }
        }
    }
}
