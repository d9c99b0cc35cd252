//! A finished recording, and launching it again.
//!
//! Each replay borrows its temporaries from the pool, which hands out the same buffers as last
//! time, and so finds its bind groups ready. Threads therefore share nothing, and an idle
//! recording holds only its constants.

use std::sync::Arc;

use super::causes::Cause;
use super::lifetimes::{Assignment, Temporary, assign_buffers};
use super::revision::Revision;
use super::tape::{Origin, Tape};
use crate::Result;
use crate::gpu::dispatch::{DispatchArgs, Pieces};
use crate::gpu::pipeline::Pipeline;
use crate::gpu::region::Bound;
use crate::gpu::status::{Reporter, Status};
use crate::gpu::transfer::Run;
use crate::gpu::{Call, Cost, Storage, fork};
use crate::sync::lock;

/// Storages are named by their slots.
pub(super) enum Command {
    Dispatch {
        pipeline: Arc<Pipeline>,
        params: Box<[u32]>,
        cost: Cost,
        reporter: Option<Reporter>,
        binds: Vec<Option<(usize, Bound)>>,
    },
    Transfer {
        source: usize,
        destination: usize,
        run: Run,
    },
}

/// Where a replay finds a slot's storage.
enum Home {
    Input(usize),
    Constant(Storage),
    /// Among those that it allocates.
    Allocated(usize),
    /// No command uses it.
    Nowhere,
}

pub(crate) struct Recording {
    commands: Vec<Command>,
    homes: Vec<Home>,
    input_words: Vec<usize>,
    /// The temporaries' buffers, and then the new outputs.
    allocated_words: Vec<usize>,
    outputs: Vec<usize>,
    /// The slots that outlive a replay and that it writes, with the causes of their faults.
    written: Vec<(usize, Vec<Cause>)>,
    revisions: Vec<(Revision, u64)>,
}

impl Recording {
    pub(super) fn of<'a>(
        mut tape: Tape,
        outputs: impl Iterator<Item = &'a Storage>,
    ) -> Option<Self> {
        let outputs: Vec<_> = outputs.map(|output| tape.slot_of(output)).collect();
        let Tape { slots, constants, commands, causes, reads, .. } = tape;
        let revisions = reads.so_far();
        let mut constants = lock(&constants.0).take()?.into_iter();
        let mut is_output = vec![false; slots.len()];
        outputs.iter().for_each(|&slot| is_output[slot] = true);

        let temporaries: Vec<_> = (slots.iter().zip(&is_output))
            .filter(|&(slot, &is_output)| slot.origin == Origin::Scratch && !is_output)
            .filter_map(|(slot, _)| {
                Some(Temporary { words: slot.words, lifetime: slot.lifetime.clone()? })
            })
            .collect();
        let Assignment { buffer_words: mut allocated_words, homes: shared } =
            assign_buffers(&temporaries);

        let (mut shared, mut homes) = (shared.into_iter(), Vec::new());
        let (mut input_words, mut written) = (Vec::new(), Vec::new());
        for (index, slot) in slots.into_iter().enumerate() {
            homes.push(match slot.origin {
                Origin::Constant => Home::Constant(constants.next()?),
                Origin::Input => {
                    written.extend(slot.is_written.then(|| (index, causes.list(slot.causes))));
                    input_words.push(slot.words);
                    Home::Input(input_words.len() - 1)
                }
                Origin::Scratch if is_output[index] => {
                    written.push((index, causes.list(slot.causes)));
                    allocated_words.push(slot.words);
                    Home::Allocated(allocated_words.len() - 1)
                }
                Origin::Scratch => {
                    slot.lifetime.and_then(|_| shared.next()).map_or(Home::Nowhere, Home::Allocated)
                }
            });
        }
        Some(Self { commands, homes, input_words, allocated_words, outputs, written, revisions })
    }

    /// Whether everything that it treats as constant is unchanged.
    pub fn is_current(&self) -> bool {
        self.revisions.iter().all(|(revision, count)| revision.is_at(*count))
    }

    /// Launches the recorded work on `inputs`, and returns its outputs. If memory is short, it
    /// fails before it has launched anything.
    pub fn replay(&self, call: Call<'_>, inputs: &[&Storage]) -> Result<Vec<Storage>> {
        call.gpu.ensure_alive()?;
        if !inputs.iter().map(|input| input.words()).eq(self.input_words.iter().copied()) {
            return Err(call.internal("the inputs are not those of the recording"));
        }
        inputs.iter().for_each(|input| input.note_observed());
        let allocated = self.allocated_words.iter().map(|&words| call.reserve(words));
        let allocated = allocated.collect::<Result<Vec<_>>>()?;
        let storage = |slot: usize| match &self.homes[slot] {
            &Home::Input(index) => inputs[index],
            Home::Constant(storage) => storage,
            &Home::Allocated(index) => &allocated[index],
            Home::Nowhere => unreachable!("every slot that is named has a lifetime"),
        };

        let (mut statuses, mut pieces) = (Vec::with_capacity(self.commands.len()), Pieces::new());
        for command in &self.commands {
            statuses.push(match command {
                Command::Dispatch { pipeline, params, cost, reporter, binds } => {
                    pieces.clear();
                    for bind in binds {
                        let bind = bind.as_ref();
                        pieces.push(bind.map(|(slot, bound)| storage(*slot).bound_piece(bound)));
                    }
                    let (cost, reporter) = (*cost, reporter.as_ref());
                    let args = DispatchArgs { pipeline, params, cost, reporter };
                    call.queue_dispatch(args, &pieces, Vec::new)?
                }
                &Command::Transfer { source, destination, run } => {
                    call.queue_transfer(storage(source), storage(destination), run)?
                }
            });
        }

        let last_batch = statuses.iter().map(Status::batch).max().unwrap_or(0);
        for (slot, causes) in &self.written {
            let mut status = Status::new(last_batch, None);
            for cause in causes {
                match *cause {
                    Cause::Storage(source) => storage(source).add_status_to(&mut status),
                    Cause::Command(index) => status.absorb(&statuses[index]),
                }
            }
            storage(*slot).absorb(&status);
        }
        call.gpu.0.hooks.count(|counts| &counts.replays);
        Ok(self.outputs.iter().map(|&slot| storage(slot).clone()).collect())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if fork::is_child() {
            std::mem::forget(std::mem::take(&mut self.commands));
        }
    }
}
