//! The order of work on a device: batching, waiting, and noticing that the device is lost.
//!
//! A call prepares each command on its own thread and appends it here. Commands run in the order
//! in which they were appended, so a tensor can go to another thread, and a freed buffer to
//! another call, with no further care.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::memory::{Buffer, Memory};
use super::pipeline::Pipelines;
use super::status::{Outcome, Reporter, Status};
use super::submit::{Batch, Command, Dispatch, Submitted, Submitter};
use super::submit::{PendingReport, Transfer};
use super::{Policy, guard};
use crate::notice::Caller;
use crate::sync::{Guard, lock};
use crate::{Error, Result, notice};

const BATCH_COMMANDS: usize = 512;
/// wgpu takes three command buffers for each pass. It keeps those of the longest batch for good,
/// and resets them all for every later one.
const BATCH_PASSES: usize = 8;

/// An idle device gets a batch early, and works while the host prepares the rest. Such a batch has
/// this many dispatches, and at least `submission_work` over this divisor: a billion multiply-adds
/// on a card.
const EARLY_DISPATCHES: usize = 63;
const EARLY_WORK_DIVISOR: u64 = 32;

/// The work of copying one byte, in multiply-adds that take as long.
const BYTE_WORK: u64 = 32;

/// How often a waiting thread looks whether the device has been lost.
const WAIT_SLICE: Duration = Duration::from_millis(100);

pub(super) struct Queue {
    pub submitter: Submitter,
    memory: Arc<Memory>,
    batch_work: u64,
    timeout: Duration,
    submits_in_turn: bool,
    lost: Arc<OnceLock<String>>,
    state: Mutex<State>,
}

struct State {
    /// The batch being filled. Its number is one more than `submitted()`.
    open: Batch,
    in_flight: VecDeque<Submitted>,
    finished: u64,
    spare_reports: Vec<wgpu::Buffer>,
}

impl State {
    fn submitted(&self) -> u64 {
        self.finished + self.in_flight.len() as u64
    }

    fn retire(&mut self, buffers: Vec<Buffer>) {
        if !self.open.commands.is_empty() {
            self.open.retired.extend(buffers);
        } else if let Some(last) = self.in_flight.back_mut() {
            last.batch.retired.extend(buffers);
        }
    }

    /// The number of the last batch that has any command.
    fn latest(&self) -> u64 {
        self.submitted() + u64::from(!self.open.commands.is_empty())
    }
}

/// The staging buffer of a transfer.
pub(super) enum Staging {
    /// Mapped again and pooled when the transfer has run.
    Upload(Buffer),
    /// Mapped when the transfer has run.
    Download(Arc<Buffer>),
    /// The transfer is from one storage to another.
    None,
}

impl Queue {
    pub fn new(
        device: &wgpu::Device,
        queue: wgpu::Queue,
        pipelines: &Pipelines,
        policy: &Policy,
        memory: &Arc<Memory>,
        timeout: Duration,
    ) -> Result<Self> {
        let (submitter, spare_reports) = Submitter::new(device, queue, pipelines)?;
        let (open, in_flight) = Default::default();
        let state = Mutex::new(State { open, in_flight, finished: 0, spare_reports });
        let (batch_work, submits_in_turn) = (policy.limits.submission_work, policy.submits_in_turn);
        let (memory, lost) = (Arc::clone(memory), Arc::default());
        Ok(Self { submitter, memory, batch_work, timeout, submits_in_turn, lost, state })
    }

    /// Learns the driver's reason for a loss. A device keeps one such callback, so this is not
    /// for a shared device; there, a loss shows when a batch fails.
    pub fn watch_for_loss(&self) {
        let lost = Arc::clone(&self.lost);
        // The callback runs with wgpu's locks held, so it only sets the flag.
        self.submitter.device.set_device_lost_callback(move |reason, message| {
            let _ = lost.set(if message.is_empty() { format!("{reason:?}") } else { message });
        });
    }

    pub fn ensure_alive(&self) -> Result<()> {
        guard::ensure_callable()?;
        self.lost.get().map_or(Ok(()), |reason| Err(Error::DeviceLost { reason: reason.clone() }))
    }

    fn live_state(&self) -> Result<Guard<'_, State>> {
        self.ensure_alive().map(|()| lock(&self.state))
    }

    pub fn lose(&self, reason: impl ToString) -> Error {
        Error::DeviceLost { reason: self.lost.get_or_init(|| reason.to_string()).clone() }
    }

    pub fn submissions(&self) -> u64 {
        lock(&self.state).submitted()
    }

    pub fn dispatch(
        &self,
        dispatch: Dispatch,
        params: &[u32],
        work: u64,
        reporters: Vec<Reporter>,
    ) -> Result<Status> {
        let caller = (!reporters.is_empty()).then(Caller::current);
        let mut state = self.open_batch(work, Some(&dispatch))?;
        let number = state.submitted() + 1;
        let batch = &mut state.open;
        batch.push_dispatch(dispatch, params);
        let outcome = caller.map(|caller| {
            let (slot, outcome) = (batch.dispatches, Outcome::default());
            let report = PendingReport { slot, reporters, caller, outcome: outcome.clone() };
            batch.pending_reports.push(report);
            outcome
        });
        Ok(Status::new(number, outcome))
    }

    pub fn transfer(&self, transfer: Transfer, staging: Staging) -> Result<Status> {
        let mut state = self.open_batch(transfer.bytes * BYTE_WORK, None)?;
        state.open.commands.push(Command::Transfer(transfer));
        match staging {
            Staging::Upload(buffer) => state.open.uploads.push(buffer),
            Staging::Download(buffer) => state.open.downloads.push(buffer),
            Staging::None => {}
        }
        Ok(Status::new(state.submitted() + 1, None))
    }

    /// Frees `buffers` once the commands recorded so far have run.
    pub fn retire(&self, buffers: Vec<Buffer>) {
        if !buffers.is_empty() {
            lock(&self.state).retire(buffers);
        }
    }

    /// Whether any batch has buffers to let go of when it has run.
    pub fn holds_buffers(&self) -> bool {
        let state = lock(&self.state);
        let mut batches = state.in_flight.iter().map(|sent| &sent.batch).chain([&state.open]);
        batches.any(|batch| batch.retired.len() + batch.uploads.len() + batch.downloads.len() > 0)
    }

    /// Locks the open batch with room for one more command, which may be a `dispatch`, and counts
    /// that command's work.
    fn open_batch(&self, work: u64, dispatch: Option<&Dispatch>) -> Result<Guard<'_, State>> {
        loop {
            let mut state = self.live_state()?;
            let is_due = state.in_flight.is_empty()
                && state.open.work >= self.batch_work / EARLY_WORK_DIVISOR;
            let batch = &mut state.open;
            let total = batch.work.saturating_add(work);
            let has_room = batch.dispatches
                < if is_due { EARLY_DISPATCHES } else { self.submitter.most_dispatches }
                && batch.commands.len() < BATCH_COMMANDS
                && (batch.passes < BATCH_PASSES
                    || dispatch.is_none_or(|next| batch.continues_with(next)))
                && total <= self.batch_work;
            if has_room || batch.commands.is_empty() {
                batch.work = total;
                return Ok(state);
            }
            let full = state.latest();
            drop(state);
            self.submit_through(full)?;
        }
    }

    pub fn flush(&self) -> Result<()> {
        let latest = self.live_state()?.latest();
        self.submit_through(latest).map(|()| notice::read_inbox())
    }

    /// Makes sure that batch `number` has been submitted. This waits only if the device is so
    /// far behind that every report buffer is taken.
    fn submit_through(&self, number: u64) -> Result<()> {
        loop {
            self.poll(wgpu::PollType::Poll)?;
            let mut state = lock(&self.state);
            if state.submitted() >= number {
                return Ok(());
            }
            if let Some(report) = state.spare_reports.pop() {
                let submitted = self.submitter.submit(&mut state.open, number, report);
                state.in_flight.push_back(submitted.map_err(|reason| self.lose(reason))?);
                return Ok(());
            }
            let oldest = state.finished + 1;
            drop(state);
            self.wait_for_submitted(oldest)?;
        }
    }

    /// Submits batch `number` if need be, and says without waiting whether it has finished.
    pub fn has_finished(&self, number: u64) -> Result<bool> {
        self.poll(wgpu::PollType::Poll)?;
        let state = lock(&self.state);
        let would_wait = self.submits_in_turn && !state.in_flight.is_empty();
        let can_submit = !state.spare_reports.is_empty() && !would_wait;
        let finished = state.finished >= number;
        drop(state);
        notice::read_inbox();
        if !finished && can_submit {
            self.submit_through(number)?;
        }
        Ok(finished)
    }

    pub fn wait_for(&self, number: u64) -> Result<()> {
        self.submit_through(number)?;
        self.wait_for_submitted(number).map(|()| notice::read_inbox())
    }

    pub fn wait_for_all(&self) -> Result<()> {
        let latest = self.live_state()?.latest();
        self.wait_for(latest)
    }

    /// Finds out whether the device still works, by a round trip with nothing in it.
    pub fn probe(&self) -> Result<()> {
        let next = self.live_state()?.submitted() + 1;
        self.wait_for(next)
    }

    /// A status that is ready once all submissions to the queue so far have ended, including
    /// those made outside a batch.
    #[cfg(feature = "wgpu-31")]
    pub fn mark(&self) -> Result<Status> {
        let mut state = self.open_batch(0, None)?;
        state.open.commands.push(Command::Mark);
        Ok(Status::new(state.submitted() + 1, None))
    }

    fn wait_for_submitted(&self, number: u64) -> Result<()> {
        let mut progress = (0, Instant::now());
        loop {
            let state = self.live_state()?;
            let Some(oldest) = state.in_flight.front().filter(|_| state.finished < number) else {
                return Ok(());
            };
            if state.finished != progress.0 {
                progress = (state.finished, Instant::now());
            } else if progress.1.elapsed() > self.timeout {
                return Err(self.lose(format!("it finished no work for {:?}", self.timeout)));
            }
            let submission_index = Some(oldest.index.clone());
            let finished = state.finished;
            drop(state);
            let timeout = Some(WAIT_SLICE.min(self.timeout));
            if self.poll(wgpu::PollType::Wait { submission_index, timeout })? == finished {
                // Another thread's poll may be about to run this batch's callbacks.
                std::thread::yield_now();
            }
        }
    }

    /// Lets wgpu run its callbacks, settles the batches that have ended, and returns how many
    /// have finished in all.
    fn poll(&self, how: wgpu::PollType) -> Result<u64> {
        self.ensure_alive()?;
        let device = &self.submitter.device;
        match guard::catch_panic(|| device.poll(how)) {
            Ok(Ok(_) | Err(wgpu::PollError::Timeout)) => {}
            Ok(Err(error)) => return Err(self.lose(error)),
            Err(failure) => return Err(self.lose(failure)),
        }
        let state = &mut *lock(&self.state);
        while state.in_flight.front().is_some_and(Submitted::has_ended) {
            self.ensure_alive()?;
            guard::scoped(device, || state.in_flight[0].settle())
                .map_err(|failure| self.lose(failure))?
                .map_err(|reason| self.lose(reason))?;
            if let Some(Submitted { report, batch, .. }) = state.in_flight.pop_front() {
                state.spare_reports.push(report);
                for staging in batch.uploads {
                    state.retire(self.memory.recycle(staging));
                }
            }
            state.finished += 1;
        }
        self.ensure_alive().map(|()| state.finished)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Dropping a wgpu queue waits for it with no timeout, and aborts the process if the wait
        // fails. So a queue that cannot be seen to be idle is leaked.
        if self.wait_for_all().is_err() {
            let wait = wgpu::PollType::Wait { submission_index: None, timeout: Some(WAIT_SLICE) };
            if !matches!(guard::catch_panic(|| self.submitter.device.poll(wait)), Ok(Ok(_))) {
                std::mem::forget((self.submitter.queue.clone(), self.submitter.device.clone()));
            }
        }
    }
}
