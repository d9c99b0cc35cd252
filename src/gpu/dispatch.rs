//! One dispatch: its bindings, its place in the queue, and the faults that its outputs inherit.

use std::sync::Arc;

use smallvec::SmallVec;

use super::checker::BoundStorage;
use super::pipeline::Pipeline;
use super::region::Bound;
use super::status::{Reporter, Status};
use super::storage::Piece;
use super::submit::Dispatch;
use super::{Call, Cost, MAX_BINDINGS, Storage, recording};
use crate::Result;

/// The range that a binding covers; `None` for an empty one.
pub(super) type Bind<'a> = Option<(&'a Storage, Bound)>;

/// For each binding, the memory that it covers.
pub(super) type Pieces<'a> = SmallVec<[Option<Piece<'a>>; MAX_BINDINGS]>;

/// All of a dispatch but its buffers.
#[derive(Clone, Copy)]
pub(super) struct DispatchArgs<'a> {
    pub pipeline: &'a Arc<Pipeline>,
    pub params: &'a [u32],
    pub cost: Cost,
    pub reporter: Option<&'a Reporter>,
}

impl Call<'_> {
    /// Queues one dispatch, whose `binds` follow its kernel's bindings. What it writes inherits the
    /// faults of all that it binds.
    pub(super) fn dispatch(self, args: DispatchArgs<'_>, binds: &[Bind<'_>]) -> Result<Status> {
        let bound = || {
            let all = args.pipeline.interface.bindings.iter().zip(binds);
            all.filter_map(|(binding, bind)| Some((binding, bind.as_ref()?.0)))
        };
        let mut status = Status::default();
        bound().for_each(|(_, storage)| storage.add_status_to(&mut status));
        let mut pieces = Pieces::new();
        for bind in binds {
            pieces.push(bind.as_ref().map(|(storage, bound)| storage.bound_piece(bound)));
        }
        let checked = || self.checked(args.pipeline, binds);
        status.absorb(&self.queue_dispatch(args, &pieces, checked)?);
        let written = bound().filter(|(binding, _)| binding.writable);
        written.for_each(|(_, storage)| storage.absorb(&status));
        recording::note_dispatch(self.gpu, args, binds);
        Ok(status)
    }

    /// The status is that of this dispatch alone.
    pub(super) fn queue_dispatch(
        self,
        DispatchArgs { pipeline, params, cost, reporter }: DispatchArgs<'_>,
        pieces: &[Option<Piece<'_>>],
        checked: impl FnOnce() -> Vec<BoundStorage>,
    ) -> Result<Status> {
        let dispatch = Dispatch {
            pipeline: Arc::clone(pipeline),
            bindings: self.bind_group(pipeline, pieces)?,
            grid: cost.grid.map(|groups| groups as u32),
            stamps: None,
        };
        let checker = pipeline.checker.as_ref().map(|checker| checker.reporter(checked()));
        let reporters = checker.into_iter().chain(reporter.cloned()).collect();
        let work = cost.work.max(cost.steps.saturating_mul(self.gpu.policy().step_work));
        self.enqueue(dispatch, params, work, reporters)
    }

    /// What the checker knows of the bound storages.
    fn checked(self, pipeline: &Pipeline, binds: &[Bind<'_>]) -> Vec<BoundStorage> {
        let all = pipeline.interface.bindings.iter().zip(binds);
        all.filter_map(|(binding, bind)| {
            let (storage, Bound { chunk, offset, .. }) = (*bind)?;
            Some(BoundStorage {
                provenance: Arc::clone(storage.provenance()?),
                binding: binding.name.clone(),
                writable: binding.writable,
                start: (chunk as u64 * self.gpu.limits().buffer_bytes + offset)
                    / (4 * binding.words_per_element() as u64),
            })
        })
        .collect()
    }
}
