//! Who is timing the calling thread's dispatches.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::profile::Launch;
use super::{Lap, Profile, Stamps, Stopwatch};
use crate::Result;
use crate::gpu::status::{Reporter, Status};
use crate::gpu::submit::Dispatch;
use crate::gpu::{Call, Gpu};

#[derive(Clone)]
enum Listener {
    /// Each dispatch is a lap of its own.
    Profiler(Rc<Stopwatch>, Rc<RefCell<Vec<Launch>>>),
    /// Dispatches are the tuner's: no profile sees them, and they may be part of a lap.
    Tuner(Option<Arc<Stamps>>),
}

thread_local! {
    /// Innermost last.
    static LISTENERS: RefCell<Vec<(Gpu, Listener)>> = const { RefCell::new(Vec::new()) };
}

impl Listener {
    fn of(gpu: &Gpu) -> Option<Self> {
        let innermost = |listeners: &RefCell<Vec<(Gpu, Self)>>| {
            listeners.borrow().iter().rfind(|(own, _)| own == gpu).map(|(_, found)| found.clone())
        };
        LISTENERS.try_with(innermost).ok()?
    }

    fn during<T>(self, gpu: &Gpu, work: impl FnOnce() -> T) -> T {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                let _ = LISTENERS.try_with(|listeners| listeners.borrow_mut().pop());
            }
        }
        // This fails only while the thread is ending.
        let _ = LISTENERS.try_with(|listeners| listeners.borrow_mut().push((gpu.clone(), self)));
        let _even_on_a_panic = Leave;
        work()
    }
}

impl Gpu {
    /// Runs `work`, and times the kernels that it launches on this device from this thread.
    ///
    /// Each launch is waited for, so `work` takes longer than usual; its results are the same.
    /// Run it once beforehand, since a first run packs weights and may wait for the driver's
    /// compiler. Transfers and tuning are left out.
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
        let (stopwatch, launches) = match Listener::of(self) {
            Some(Listener::Profiler(stopwatch, launches)) => (stopwatch, launches),
            _ => (Rc::new(Stopwatch::new(self)), Rc::default()),
        };
        let earlier = launches.borrow().len();
        let value = Listener::Profiler(stopwatch, Rc::clone(&launches)).during(self, work);
        (value, Profile::of(&launches.borrow()[earlier..]))
    }

    /// Runs `work` unseen by any profile.
    pub(crate) fn unprofiled<T>(&self, work: impl FnOnce() -> T) -> T {
        Listener::Tuner(None).during(self, work)
    }
}

impl Stopwatch {
    /// Times all that `work` launches, as one lap with no wait inside it.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Lap> {
        Ok(self.lap(|stamps| Listener::Tuner(stamps).during(&self.gpu, work))?.1)
    }
}

impl Call<'_> {
    /// Whether this thread's dispatches are being timed.
    pub(in crate::gpu) fn is_timed(self) -> bool {
        Listener::of(self.gpu).is_some()
    }

    /// Queues a dispatch, and times it if this thread is being timed.
    pub(in crate::gpu) fn enqueue(
        self,
        dispatch: Dispatch,
        work: u64,
        reporters: Vec<Reporter>,
    ) -> Result<Status> {
        let queue = |dispatch, stamps| {
            self.gpu.0.queue.dispatch(Dispatch { stamps, ..dispatch }, work, reporters)
        };
        match Listener::of(self.gpu) {
            None => queue(dispatch, None),
            Some(Listener::Tuner(stamps)) => queue(dispatch, stamps),
            Some(Listener::Profiler(stopwatch, launches)) => {
                let kernel = dispatch.pipeline.name.clone();
                let (status, lap) = stopwatch.lap(|stamps| queue(dispatch, stamps))?;
                launches.borrow_mut().push(Launch { call: self.serial, op: self.op, kernel, lap });
                Ok(status)
            }
        }
    }
}
