//! Running a model's graph by replaying its launches.
//!
//! The graph is cut at each step that depends on data: one that waits for the device, or that reads
//! the elements of a host value computed from the inputs. Such steps are found by running, and are
//! never replayed. Each segment between them is recorded for the shapes that it meets.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::element::Numbers;
use super::graph::{Graph, MAX_ROUNDS, Run, Slot};
use super::ledger::{Charge, Ledger};
use super::{ElementType, Value};
use crate::gpu::{Call, Recorder, Recording, Recordings};
use crate::sync::lock;
use crate::{DType, Precision, Result, Tensor};

const OP: &str = "Model::run";

#[derive(Default)]
pub(super) struct Plans {
    known: Mutex<Known>,
    /// What the recordings keep of values on the host.
    ledger: Ledger,
}

#[derive(Default)]
struct Known {
    cuts: BTreeSet<usize>,
    /// By their first steps.
    segments: HashMap<usize, Arc<Segment>>,
}

/// A run of steps with no known cut among them.
struct Segment {
    steps: Range<usize>,
    /// The slots that it reads from earlier steps.
    inputs: Vec<Slot>,
    /// The slots that it makes for later steps.
    outputs: Vec<Slot>,
    /// The inputs that nothing reads after it.
    last_uses: Vec<Slot>,
    recordings: Recordings<(Precision, Vec<Signature>), Recorded>,
}

/// What a recording assumes about one input.
#[derive(PartialEq)]
struct Signature {
    element: ElementType,
    shape: Vec<usize>,
    is_on_host: bool,
    /// The elements, for a host value that follows from shapes alone.
    bits: Option<Vec<i64>>,
}

struct Recorded {
    recording: Recording,
    outputs: Vec<Output>,
    /// The rounds of its loops, which count toward the run's limit.
    rounds: usize,
    may_overflow: bool,
    _charge: Charge,
}

enum Output {
    Host(Value),
    Device { element: ElementType, dtype: DType, shape: Vec<usize> },
}

/// One run's values.
struct Progress<'a> {
    graph: &'a Graph,
    run: &'a Run<'a>,
    ledger: &'a Ledger,
    slots: Vec<Option<Value>>,
    /// For each slot, whether it is an input of the model or comes from a cut.
    varies: Vec<bool>,
}

impl Plans {
    /// What [`Graph::run`] gives.
    pub fn run(&self, graph: &Graph, run: &Run<'_>, arguments: Vec<Value>) -> Result<Vec<Value>> {
        run.gpu.ensure_alive()?;
        if !Recorder::is_allowed(run.gpu) {
            return graph.run(run, arguments);
        }
        let given = arguments.len();
        let slots = graph.slots_for(arguments);
        let varies = (0..slots.len()).map(|slot| slot < given).collect();
        let (mut progress, mut next) =
            (Progress { graph, run, ledger: &self.ledger, slots, varies }, 0);
        while next < graph.steps.len() {
            let cut = match self.segment_from(graph, next) {
                None => graph.advance(run, next, &mut progress.slots).map(|()| next)?,
                Some(segment) => match progress.run_segment(&segment)? {
                    Some(cut) => self.cut_at(cut),
                    None => {
                        next = segment.steps.end;
                        continue;
                    }
                },
            };
            graph.steps[cut].0.targets.iter().for_each(|&slot| progress.varies[slot] = true);
            next = cut + 1;
        }
        graph.outputs(run, &progress.slots)
    }

    /// `None` if that step is a cut.
    fn segment_from(&self, graph: &Graph, start: usize) -> Option<Arc<Segment>> {
        let Known { cuts, segments } = &mut *lock(&self.known);
        let end = cuts.range(start..).next().map_or(graph.steps.len(), |&cut| cut);
        let new = || Arc::new(Segment::new(graph, start..end));
        (end > start).then(|| Arc::clone(segments.entry(start).or_insert_with(new)))
    }

    fn cut_at(&self, step: usize) -> usize {
        let mut known = lock(&self.known);
        known.cuts.insert(step);
        let broken = known.segments.extract_if(|_, segment| segment.steps.contains(&step));
        // They are freed without the lock.
        let _broken: Vec<_> = broken.collect();
        drop(known);
        step
    }
}

impl Segment {
    fn new(graph: &Graph, steps: Range<usize>) -> Self {
        let own = || graph.steps[steps.clone()].iter();
        let read: BTreeSet<_> = own().flat_map(|(step, _)| step.reads()).collect();
        let made: BTreeSet<_> = own().flat_map(|(step, _)| step.targets.iter().copied()).collect();
        let dead: BTreeSet<_> =
            own().flat_map(|(_, last_uses)| last_uses.iter().copied()).collect();
        Self {
            inputs: read.difference(&made).copied().collect(),
            outputs: made.difference(&dead).copied().collect(),
            last_uses: dead.difference(&made).copied().collect(),
            recordings: Recordings::default(),
            steps,
        }
    }
}

impl Progress<'_> {
    /// Runs `segment`. If a step turns out to be a cut, stops after it and returns its number.
    fn run_segment(&mut self, segment: &Segment) -> Result<Option<usize>> {
        let call = Call::new(OP, self.run.gpu);
        let (mut signatures, mut tensors) = (Vec::new(), Vec::new());
        for &slot in &segment.inputs {
            let value =
                self.slots[slot].as_ref().ok_or_else(|| call.internal("a value is lost"))?;
            let is_on_host = value.device().is_none();
            let mut bits = None;
            match is_on_host && !self.varies[slot] {
                true => bits = Some(bits_of(&*value.numbers(OP)?)),
                // The steps may not need it on the device, and give their own error if they do.
                false => match value.tensor(call) {
                    Ok(tensor) => tensors.push((slot, tensor)),
                    Err(_) => {
                        drop(tensors);
                        return self.run_eagerly(segment);
                    }
                },
            }
            let (element, shape) = (value.element_type(), value.shape().to_vec());
            signatures.push(Signature { element, shape, is_on_host, bits });
        }
        let key = (call.gpu.precision(), signatures);
        let is_within_limit =
            |own: &Arc<Recorded>| self.run.rounds.get() + own.rounds <= MAX_ROUNDS;
        let Some(recorded) = segment.recordings.get(&key).filter(is_within_limit) else {
            return self.record(segment, key, tensors);
        };
        match self.replay(segment, &recorded, tensors) {
            Err(error) if error.is_memory_pressure() => {
                drop(recorded);
                self.run_eagerly(segment)
            }
            result => result.map(|()| None),
        }
    }

    fn run_eagerly(&mut self, segment: &Segment) -> Result<Option<usize>> {
        let mut steps = segment.steps.clone();
        steps
            .try_for_each(|step| self.graph.advance(self.run, step, &mut self.slots))
            .map(|()| None)
    }

    fn record(
        &mut self,
        segment: &Segment,
        key: (Precision, Vec<Signature>),
        tensors: Vec<(Slot, Tensor)>,
    ) -> Result<Option<usize>> {
        let (recorder, earlier_rounds) = (Recorder::start(self.run.gpu), self.run.rounds.get());
        for (slot, tensor) in tensors {
            let stand_in = tensor.with_storage(recorder.input(tensor.storage()));
            self.slots[slot] = self.slots[slot].as_ref().map(|value| value.backed_by(stand_in));
        }
        for step in segment.steps.clone() {
            self.graph.advance(self.run, step, &mut self.slots)?;
            // A step that hands an input's numbers on, as a reshape does, must run each time too.
            let targets = self.graph.steps[step].0.targets.iter();
            targets.flat_map(|&slot| &self.slots[slot]).for_each(Value::note_observed);
            if recorder.is_invalidated() {
                return Ok(Some(step));
            }
        }
        let values = || segment.outputs.iter().flat_map(|&slot| &self.slots[slot]);
        let storages = values().filter_map(Value::device).map(Tensor::storage);
        let bits =
            key.1.iter().filter_map(|signature| signature.bits.as_ref()).map(|bits| 8 * bits.len());
        let bytes = bits.chain(values().map(Value::host_bytes)).sum();
        if let Some(recording) = recorder.finish(storages)
            && let Ok(_charge) = self.ledger.charge(Call::new(OP, self.run.gpu), bytes)
        {
            let outputs = values().map(Output::of).collect();
            let rounds = self.run.rounds.get() - earlier_rounds;
            let may_overflow = self.run.may_overflow.get();
            segment.recordings.insert(
                self.run.gpu,
                key,
                Recorded { recording, outputs, rounds, may_overflow, _charge },
            );
        }
        Ok(None)
    }

    fn replay(
        &mut self,
        segment: &Segment,
        Recorded { recording, outputs, rounds, may_overflow, .. }: &Recorded,
        tensors: Vec<(Slot, Tensor)>,
    ) -> Result<()> {
        let gpu = self.run.gpu;
        let inputs: Vec<_> = tensors.iter().map(|(_, tensor)| tensor.storage()).collect();
        let mut storages = recording.replay(Call::new(OP, gpu), &inputs)?.into_iter();
        for (&slot, output) in segment.outputs.iter().zip(outputs) {
            self.slots[slot] = match output {
                Output::Host(value) => Some(value.clone()),
                Output::Device { element, dtype, shape } => (storages.next())
                    .map(|own| Value::on_device(*element, Tensor::over(gpu, shape, *dtype, own))),
            };
        }
        self.run.rounds.set(self.run.rounds.get() + rounds);
        self.run.may_overflow.set(self.run.may_overflow.get() || *may_overflow);
        segment.last_uses.iter().for_each(|&slot| self.slots[slot] = None);
        Ok(())
    }
}

impl Output {
    fn of(value: &Value) -> Self {
        let (element, shape) = (value.element_type(), value.shape().to_vec());
        match value.device() {
            Some(tensor) => Self::Device { element, dtype: tensor.dtype(), shape },
            None => Self::Host(value.clone()),
        }
    }
}

fn bits_of(numbers: &Numbers) -> Vec<i64> {
    match numbers {
        Numbers::Floats(values) => values.iter().map(|value| value.to_bits().into()).collect(),
        Numbers::Integers(values) => values.clone(),
    }
}
