//! Turning a batch of commands into one wgpu submission.

use std::mem::take;
use std::sync::{Arc, OnceLock};

use super::hooks::Hooks;
use super::interface::{PARAMS_BINDING, PARAMS_BYTES, STATUS_BINDING};
use super::limits::ALIGNMENT;
use super::memory::Buffer;
use super::pipeline::{Pipeline, Pipelines};
use super::status::{Outcome, Reporter, STATUS_WORDS};
use super::timing::Stamps;
use super::{Kernel, guard};
use crate::notice::Caller;
use crate::{Error, Result};

/// Each dispatch of a batch has a slot for its parameters and one for its status; slot 0 is the
/// seal's. A submission costs the host as much as dozens of dispatches, so there are many.
const MOST_SLOTS: u64 = 256;

/// The batches that may be on the device at once. Each needs a report buffer.
pub(super) const BATCHES_IN_FLIGHT: usize = 64;

pub(super) fn seal_kernel() -> Kernel {
    Kernel::new("runtime/seal")
}

pub(super) struct Dispatch {
    pub pipeline: Arc<Pipeline>,
    pub bindings: wgpu::BindGroup,
    pub grid: [u32; 3],
    /// Set if it is being timed. It then shares a pass only with the rest of its timing.
    pub stamps: Option<Arc<Stamps>>,
}

pub(super) struct Transfer {
    pub from: wgpu::Buffer,
    pub from_offset: u64,
    pub to: wgpu::Buffer,
    pub to_offset: u64,
    pub bytes: u64,
}

pub(super) enum Command {
    /// With the byte at which its parameters start.
    Dispatch(Dispatch, u32),
    Transfer(Transfer),
    /// Does nothing, but makes its batch one to submit and to wait for.
    #[cfg(feature = "wgpu-31")]
    Mark,
}

impl Command {
    fn stamps(&self) -> Option<&Arc<Stamps>> {
        match self {
            Self::Dispatch(dispatch, _) => dispatch.stamps.as_ref(),
            _ => None,
        }
    }

    fn shares_pass_with(&self, next: &Dispatch) -> bool {
        matches!(self, Self::Dispatch(..))
            && self.stamps().map(Arc::as_ptr) == next.stamps.as_ref().map(Arc::as_ptr)
    }
}

/// A launch whose status words have to be read.
pub(super) struct PendingReport {
    pub slot: usize,
    pub reporters: Vec<Reporter>,
    pub caller: Caller,
    pub outcome: Outcome,
}

/// Commands that are submitted together, and what has to live until they have run.
#[derive(Default)]
pub(super) struct Batch {
    pub commands: Vec<Command>,
    pub dispatches: usize,
    pub passes: usize,
    pub work: u64,
    pub pending_reports: Vec<PendingReport>,
    pub uploads: Vec<Buffer>,
    pub downloads: Vec<Arc<Buffer>>,
    pub retired: Vec<Buffer>,
    /// The seal's parameters, and then those of each dispatch.
    params: Vec<u32>,
}

impl Batch {
    /// Whether `next` would join its last pass.
    pub fn continues_with(&self, next: &Dispatch) -> bool {
        self.commands.last().is_some_and(|last| last.shares_pass_with(next))
    }

    pub fn push_dispatch(&mut self, dispatch: Dispatch, params: &[u32]) {
        const STEP: usize = ALIGNMENT as usize / 4;
        let start = self.params.len().max(1).next_multiple_of(STEP);
        self.params.resize(start, 0);
        self.params.extend_from_slice(params);
        self.passes += usize::from(!self.continues_with(&dispatch));
        self.commands.push(Command::Dispatch(dispatch, 4 * start as u32));
        self.dispatches += 1;
    }
}

/// A batch that the device has been given.
pub(super) struct Submitted {
    pub batch: Batch,
    pub index: wgpu::SubmissionIndex,
    pub report: wgpu::Buffer,
    /// Whether each buffer was mapped, as wgpu's callbacks tell it.
    mapped: Vec<Arc<OnceLock<bool>>>,
    /// What the seal's slot holds if every pass ran to its end.
    seal: u32,
}

/// The device's fixed buffers: about 4 MiB, outside the budget.
pub(super) struct Submitter {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// In one batch.
    pub most_dispatches: usize,
    params: wgpu::Buffer,
    status: wgpu::Buffer,
    seal: Arc<Pipeline>,
    seal_group: wgpu::BindGroup,
    /// Bound in place of an empty operand: one to read, and one to write.
    pub placeholders: [wgpu::Buffer; 2],
    hooks: Arc<Hooks>,
}

pub(super) fn range(buffer: &wgpu::Buffer, offset: u64, bytes: u64) -> wgpu::BindingResource<'_> {
    let size = wgpu::BufferSize::new(bytes);
    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
}

/// One slot of each buffer. A dispatch moves them to its own by dynamic offsets.
fn slot_entries<'a>(
    params: &'a wgpu::Buffer,
    status: &'a wgpu::Buffer,
) -> [wgpu::BindGroupEntry<'a>; 2] {
    [(PARAMS_BINDING, params, PARAMS_BYTES), (STATUS_BINDING, status, 4 * STATUS_WORDS)].map(
        |(binding, buffer, bytes)| wgpu::BindGroupEntry {
            binding,
            resource: range(buffer, 0, bytes as u64),
        },
    )
}

impl Submitter {
    /// Also returns the report buffers.
    pub fn new(
        device: &wgpu::Device,
        queue: wgpu::Queue,
        pipelines: &Pipelines,
    ) -> Result<(Self, Vec<wgpu::Buffer>)> {
        use wgpu::BufferUsages as Usages;
        let slots = MOST_SLOTS.min(device.limits().max_buffer_size / PARAMS_BYTES as u64);
        let seal = pipelines.get(&seal_kernel())?;
        let buffer = |size, usage| {
            let label = Some("inbounds");
            let mapped_at_creation = false;
            device.create_buffer(&wgpu::BufferDescriptor { label, size, usage, mapped_at_creation })
        };
        guard::scoped(device, || {
            let params = buffer(slots * PARAMS_BYTES as u64, Usages::UNIFORM | Usages::COPY_DST);
            let copied = Usages::COPY_SRC | Usages::COPY_DST;
            let status = buffer(slots * ALIGNMENT, Usages::STORAGE | copied);
            let seal_group = device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &seal.layout,
                entries: &slot_entries(&params, &status),
            });
            let submitter = Self {
                device: device.clone(),
                queue,
                most_dispatches: slots as usize - 1,
                seal: Arc::clone(&seal),
                seal_group,
                placeholders: [(); 2].map(|()| buffer(8 * ALIGNMENT, Usages::STORAGE)),
                params,
                status,
                hooks: Arc::clone(&pipelines.hooks),
            };
            let report = |_| buffer(slots * ALIGNMENT, Usages::MAP_READ | Usages::COPY_DST);
            (submitter, (0..BATCHES_IN_FLIGHT).map(report).collect())
        })
        .map_err(|failure| Error::NoAdapter { message: format!("the device failed: {failure}") })
    }

    /// What a bind group of `pipeline` holds beside its operands.
    pub fn slot_entries(
        &self,
        pipeline: &Pipeline,
    ) -> impl Iterator<Item = wgpu::BindGroupEntry<'_>> {
        slot_entries(&self.params, &self.status).into_iter().take(pipeline.dynamic_bindings())
    }

    /// Leaves `open` empty. An error here means that the device is unusable: each command was
    /// valid when recorded.
    pub fn submit(
        &self,
        open: &mut Batch,
        number: u64,
        report: wgpu::Buffer,
    ) -> Result<Submitted, String> {
        // No recent batch has the same token, so a stale report cannot pass for this one's.
        let token = (number as u32).wrapping_mul(0x9e37_79b9) | 1;
        let mut batch = take(open);
        let (mut commands, mut params) = (take(&mut batch.commands), take(&mut batch.params));
        let submitted = guard::scoped(&self.device, || {
            self.write_params(&mut params, token);
            let status_bytes = (batch.dispatches as u64 + 1) * ALIGNMENT;
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encoder.clear_buffer(&self.status, 0, Some(status_bytes));
            let passes = self.encode(&mut encoder, &commands);
            encoder.copy_buffer_to_buffer(&self.status, 0, &report, 0, status_bytes);
            let index = self.queue.submit([encoder.finish()])?;
            let downloads = batch.downloads.iter().map(|download| &download.raw);
            let reads = downloads.chain([&report]).map(|buffer| map(buffer, wgpu::MapMode::Read));
            let writes = batch.uploads.iter().map(|upload| map(&upload.raw, wgpu::MapMode::Write));
            let mapped = reads.chain(writes).collect();
            Some(Submitted { batch, index, report, mapped, seal: token.wrapping_mul(passes) })
        });
        // The next batch has their room.
        commands.clear();
        params.clear();
        (open.commands, open.params) = (commands, params);
        submitted.map_err(|failure| failure.to_string())?.ok_or("it refused a submission".into())
    }

    fn write_params(&self, params: &mut Vec<u32>, token: u32) {
        params.resize(params.len().max(1), 0);
        params[0] = token;
        // This runs after the earlier submissions and before the next, so one buffer serves all.
        self.queue.write_buffer(&self.params, 0, bytemuck::cast_slice(params));
    }

    /// Returns the number of sealed passes, which is at least one.
    fn encode(&self, encoder: &mut wgpu::CommandEncoder, commands: &[Command]) -> u32 {
        let (mut slot, mut passes) = (0, 0);
        let share_a_pass = |a: &Command, b: &Command| match b {
            Command::Dispatch(next, _) => a.shares_pass_with(next),
            _ => false,
        };
        for run in commands.chunk_by(share_a_pass) {
            if let [Command::Transfer(Transfer { from, from_offset, to, to_offset, bytes })] = run {
                encoder.copy_buffer_to_buffer(from, *from_offset, to, *to_offset, *bytes);
            } else {
                self.encode_pass(encoder, run, &mut slot);
                passes += 1;
            }
        }
        if passes == 0 {
            self.encode_pass(encoder, &[], &mut slot);
        }
        passes.max(1)
    }

    fn encode_pass(&self, encoder: &mut wgpu::CommandEncoder, run: &[Command], slot: &mut u32) {
        let timestamp_writes = run.first().and_then(|first| first.stamps()?.next_pass());
        let mut pass = encoder
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        let mut launch =
            |pipeline: &Pipeline, bindings, params: u32, slot: u32, [x, y, z]: [u32; 3]| {
                pass.set_pipeline(&pipeline.raw);
                let offsets = [params, slot * ALIGNMENT as u32];
                pass.set_bind_group(0, bindings, &offsets[..pipeline.dynamic_bindings()]);
                pass.dispatch_workgroups(x, y, z);
            };
        if self.hooks.kills_pass() {
            return;
        }
        for command in run {
            if let Command::Dispatch(dispatch, params) = command {
                *slot += 1;
                launch(&dispatch.pipeline, &dispatch.bindings, *params, *slot, dispatch.grid);
            }
        }
        launch(&self.seal, &self.seal_group, 0, 0, [1; 3]);
    }
}

pub(super) fn map(buffer: &wgpu::Buffer, mode: wgpu::MapMode) -> Arc<OnceLock<bool>> {
    let mapped = Arc::new(OnceLock::new());
    let told = Arc::clone(&mapped);
    buffer.map_async(mode, .., move |result| {
        let _ = told.set(result.is_ok());
    });
    mapped
}

impl Submitted {
    pub fn has_ended(&self) -> bool {
        self.mapped.iter().all(|mapped| mapped.get().is_some())
    }

    /// Reads the report of a batch that has ended, and settles its outcomes. An error means
    /// that the work did not run.
    pub fn settle(&self) -> Result<(), &'static str> {
        const UNREADABLE: &str = "its results could not be read";
        if self.mapped.iter().any(|mapped| mapped.get() != Some(&true)) {
            return Err(UNREADABLE);
        }
        let view = self.report.get_mapped_range(..).map_err(|_| UNREADABLE)?;
        let words = |slot: usize| -> [u32; STATUS_WORDS] {
            bytemuck::pod_read_unaligned(&view[slot * ALIGNMENT as usize..][..4 * STATUS_WORDS])
        };
        // Metal reports work that its watchdog killed as finished.
        if words(0)[0] != self.seal {
            return Err("it ended a submission early, as a watchdog does");
        }
        for pending in &self.batch.pending_reports {
            let words = words(pending.slot);
            let _ = pending.outcome.set(match words == [0; STATUS_WORDS] {
                true => Ok(()),
                false => (pending.caller).forward_warnings(|| {
                    pending.reporters.iter().try_for_each(|report| report(&words))
                }),
            });
        }
        drop(view);
        self.report.unmap();
        Ok(())
    }
}
