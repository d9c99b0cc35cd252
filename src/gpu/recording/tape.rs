//! Recording what one thread launches on one device.
//!
//! Inputs and scratch are traced: they get other buffers in each replay. Any other storage is a
//! constant. Whatever would make the launches depend on traced contents invalidates the tape.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Recording;
use super::causes::{Cause, Causes, Set};
use super::replay::Command;
use super::revision::Reads;
use crate::gpu::dispatch::{Bind, DispatchArgs};
use crate::gpu::memory::{Cache, Cached};
use crate::gpu::transfer::Run;
use crate::gpu::{FastMap, Gpu, Storage};
use crate::sync::lock;

/// Longer work is not recorded, which bounds a recording's memory on the host.
const MOST_COMMANDS: usize = 1 << 14;

thread_local!(static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) });

/// A storage's place on a tape. It means nothing once that tape has ended.
#[derive(Clone)]
pub(in crate::gpu) struct Trace {
    is_invalidated: Arc<AtomicBool>,
    slot: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Input,
    Constant,
    Scratch,
}

/// One storage.
pub(super) struct Slot {
    pub origin: Origin,
    pub words: usize,
    pub is_written: bool,
    /// The commands from its first use to its last.
    pub lifetime: Option<RangeInclusive<usize>>,
    /// Where its faults can come from, in the order in which they are reported.
    pub causes: Set,
}

/// A tape's constants, in the order of their slots. They may be packed weights, so they are freed
/// when memory is short, and the tape then gives no recording.
pub(super) struct Constants(pub Mutex<Option<Vec<Storage>>>);

impl Cache for Constants {
    fn clear(&self) {
        let storages = lock(&self.0).take();
        drop(storages);
    }
}

pub(super) struct Tape {
    gpu: Gpu,
    is_invalidated: Arc<AtomicBool>,
    pub slots: Vec<Slot>,
    pub constants: Arc<Constants>,
    constant_slots: FastMap<usize, usize>,
    pub commands: Vec<Command>,
    pub causes: Causes,
    pub reads: Arc<Reads>,
}

impl Tape {
    fn add(&mut self, origin: Origin, words: usize) -> Trace {
        let slot = self.slots.len();
        let causes = self.causes.one_if(origin == Origin::Input, Cause::Storage(slot));
        self.slots.push(Slot { origin, words, is_written: false, lifetime: None, causes });
        Trace { is_invalidated: Arc::clone(&self.is_invalidated), slot }
    }

    fn traced(&self, storage: &Storage) -> Option<usize> {
        let is_own = |trace: &&Trace| Arc::ptr_eq(&trace.is_invalidated, &self.is_invalidated);
        storage.trace.as_ref().filter(is_own).map(|trace| trace.slot)
    }

    pub fn slot_of(&mut self, storage: &Storage) -> usize {
        if let Some(slot) = self.traced(storage) {
            return slot;
        }
        storage.note_observed();
        if let Some(&slot) = self.constant_slots.get(&storage.address()) {
            return slot;
        }
        let slot = self.add(Origin::Constant, storage.words()).slot;
        self.slots[slot].causes =
            self.causes.one_if(!storage.status().is_sound(), Cause::Storage(slot));
        self.constant_slots.insert(storage.address(), slot);
        lock(&self.constants.0).iter_mut().for_each(|all| all.push(storage.clone()));
        slot
    }

    /// The slot of a storage that the next command uses.
    fn used(&mut self, storage: &Storage) -> usize {
        let (slot, now) = (self.slot_of(storage), self.commands.len());
        let lifetime = &mut self.slots[slot].lifetime;
        *lifetime = Some(lifetime.as_ref().map_or(now, |so_far| *so_far.start())..=now);
        slot
    }

    fn write(&mut self, slot: usize, causes: Set) {
        let Slot { origin, causes: own, is_written, .. } = &mut self.slots[slot];
        *is_written = true;
        if *origin == Origin::Constant {
            self.is_invalidated.store(true, Relaxed);
        }
        *own = self.causes.union([*own, causes]);
    }

    fn push(&mut self, command: Command) {
        self.commands.push(command);
        if self.commands.len() > MOST_COMMANDS {
            self.is_invalidated.store(true, Relaxed);
        }
    }
}

/// Runs `work` on this thread's tape, if it has one.
fn with_tape<T>(work: impl FnOnce(&mut Tape) -> T) -> Option<T> {
    TAPE.try_with(|tape| tape.borrow_mut().as_mut().map(work)).ok()?
}

/// Records a use of `storages`. A use that no tape sees invalidates the tapes that trace them.
fn note<'a>(gpu: &Gpu, storages: impl Iterator<Item = &'a Storage>, take: impl FnOnce(&mut Tape)) {
    let is_open = |tape: &Tape| tape.gpu == *gpu && !tape.is_invalidated.load(Relaxed);
    if with_tape(|tape| is_open(tape).then(|| take(tape))).flatten().is_none() {
        storages.for_each(Storage::note_observed);
    }
}

pub(in crate::gpu) fn note_dispatch(gpu: &Gpu, args: DispatchArgs<'_>, binds: &[Bind<'_>]) {
    note(gpu, binds.iter().flatten().map(|&(storage, _)| storage), |tape| {
        let DispatchArgs { pipeline, params, cost, reporter } = args;
        let binds: Vec<_> = (binds.iter())
            .map(|bind| bind.map(|(storage, bound)| (tape.used(storage), bound)))
            .collect();
        let of_operands = binds.iter().flatten().map(|&(slot, _)| tape.slots[slot].causes);
        let can_fault = reporter.is_some() || pipeline.checker.is_some();
        let own = tape.causes.one_if(can_fault, Cause::Command(tape.commands.len()));
        let causes = tape.causes.union(of_operands.chain([own]));
        for (binding, bind) in pipeline.interface.bindings.iter().zip(&binds) {
            if let (true, &Some((slot, _))) = (binding.writable, bind) {
                tape.write(slot, causes);
            }
        }
        let (pipeline, params, reporter) = (Arc::clone(pipeline), params.into(), reporter.cloned());
        tape.push(Command::Dispatch { pipeline, params, cost, reporter, binds });
    });
}

pub(in crate::gpu) fn note_transfer(gpu: &Gpu, source: &Storage, destination: &Storage, run: Run) {
    note(gpu, [source, destination].into_iter(), |tape| {
        let (source, destination) = (tape.used(source), tape.used(destination));
        tape.push(Command::Transfer { source, destination, run });
    });
}

pub(in crate::gpu) fn note_inheritance(gpu: &Gpu, heir: &Storage, source: &Storage) {
    note(gpu, [heir, source].into_iter(), |tape| {
        let (heir, source) = (tape.slot_of(heir), tape.slot_of(source));
        tape.write(heir, tape.slots[source].causes);
    });
}

pub(in crate::gpu) fn trace_scratch(gpu: &Gpu, words: usize) -> Option<Trace> {
    with_tape(|tape| (tape.gpu == *gpu).then(|| tape.add(Origin::Scratch, words)))?
}

pub(super) fn own_reads() -> Option<Arc<Reads>> {
    with_tape(|tape| Arc::clone(&tape.reads))
}

/// Invalidates this thread's tape, for work that a replay cannot repeat.
pub(crate) fn invalidate() {
    with_tape(|tape| tape.is_invalidated.store(true, Relaxed));
}

/// Runs `work` with this thread's tape paused. The tape sees its results as constants.
pub(crate) fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    struct Resume(Option<Tape>);
    impl Drop for Resume {
        fn drop(&mut self) {
            let _ = TAPE.try_with(|tape| tape.replace(self.0.take()));
        }
    }
    let _even_on_a_panic = Resume(TAPE.try_with(RefCell::take).unwrap_or_default());
    work()
}

impl Storage {
    /// Whether this thread's tape traces it.
    pub fn is_traced(&self) -> bool {
        self.trace.is_some() && with_tape(|tape| tape.traced(self)).flatten().is_some()
    }

    /// Notes that its contents reach the host, or work that its tape does not see.
    pub fn note_observed(&self) {
        if let Some(trace) = &self.trace {
            trace.is_invalidated.store(true, Relaxed);
        }
    }
}

/// Records this thread's launches, which run as usual, until it is finished or dropped.
pub(crate) struct Recorder(PhantomData<*const ()>);

impl Recorder {
    /// Whether work may be recorded or replayed now. The checker and the profiler must see each
    /// call, and so must a tape that is running already.
    pub fn is_allowed(gpu: &Gpu) -> bool {
        let has_no_tape = TAPE.try_with(|tape| tape.borrow().is_none()).unwrap_or(false);
        has_no_tape && !gpu.is_checking() && !gpu.is_timed()
    }

    /// It must be [allowed](Self::is_allowed).
    pub fn start(gpu: &Gpu) -> Self {
        let constants = Arc::new(Constants(Mutex::new(Some(Vec::new()))));
        gpu.0.memory.register(Cached::Recordings, Arc::<Constants>::downgrade(&constants));
        let (is_invalidated, slots, constant_slots, commands, causes) = Default::default();
        let (gpu, reads) = (gpu.clone(), Reads::start(gpu));
        TAPE.set(Some(Tape {
            gpu,
            is_invalidated,
            slots,
            constants,
            constant_slots,
            commands,
            causes,
            reads,
        }));
        Self(PhantomData)
    }

    /// The stand-in for the next input, with the same memory. `storage` itself stays a constant.
    pub fn input(&self, storage: &Storage) -> Storage {
        storage.note_observed();
        storage.with_trace(with_tape(|tape| tape.add(Origin::Input, storage.words())))
    }

    pub fn is_invalidated(&self) -> bool {
        with_tape(|tape| tape.is_invalidated.load(Relaxed)).unwrap_or(true)
    }

    /// `None` if it was invalidated, or memory ran short.
    pub fn finish<'a>(self, outputs: impl Iterator<Item = &'a Storage>) -> Option<Recording> {
        let is_invalidated = self.is_invalidated();
        TAPE.take().filter(|_| !is_invalidated).and_then(|tape| Recording::of(tape, outputs))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        drop(TAPE.try_with(RefCell::take));
    }
}
