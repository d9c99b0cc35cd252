//! Recording a planned job: staging, bindings, parameters and the faults that outputs inherit.

use std::sync::Arc;

use super::checker::BoundStorage;
use super::interface::{Binding, PARAMS_BYTES};
use super::job::{Access, Description};
use super::limits::ALIGNMENT;
use super::pipeline::Pipeline;
use super::plan::{Launch, Placement, Planner};
use super::region::{Bound, Window};
use super::status::{Reporter, Status};
use super::submit::{Dispatch, range};
use super::{Axis, Call, Cost, Kernel, Param, Policy, Span, Storage, guard, hooks};
use crate::Result;

/// Leaner plans stop at staged parts of this size.
const LEANEST_STAGING: u64 = 1024;

pub(super) fn copy_kernel() -> Kernel {
    Kernel::new("runtime/copy")
}

pub(crate) fn fill_kernel() -> Kernel {
    Kernel::new("runtime/fill")
}

struct Executor<'a> {
    job: &'a Description<'a>,
    pipeline: Arc<Pipeline>,
    cost: &'a dyn Fn(&[Span]) -> Cost,
}

impl Description<'_> {
    pub(super) fn execute(mut self, cost: &dyn Fn(&[Span]) -> Cost) -> Result<()> {
        let call = self.call;
        // Compiled even for an empty job, and with the copy that a large one needs, so that no
        // later size has anything left to compile.
        let pipeline = call.pipeline(&self.kernel)?;
        call.pipeline(&copy_kernel())?;
        for (operand, view) in self.operands.iter().zip(&mut self.views) {
            let binding =
                pipeline.interface.bindings.iter().find(|binding| binding.name == operand.name);
            view.words_per_element = binding.map_or(1, Binding::words_per_element);
            let words = view.held.len().saturating_mul(view.words_per_element as u64);
            if operand.storage.is_some_and(|storage| words > storage.words() as u64) {
                return Err(call.internal(format!("{} is smaller than its view", operand.name)));
            }
        }
        let staging_bytes = match self.may_stage {
            true => call.gpu.policy().scratch_bytes.min(call.gpu.limits().binding_bytes),
            false => 0,
        };
        let executor = Executor { job: &self, pipeline, cost };
        let whole = self.axes.iter().map(|axis| axis.span).collect();
        let launches =
            executor.plan(whole, staging_bytes, true).map_err(|why| call.too_large(why))?;
        self.pass_on_faults();
        launches.iter().try_for_each(|launch| executor.launch(launch))
    }

    /// Launches do this for what they bind, but an empty operand is never bound.
    fn pass_on_faults(&self) {
        let storages = |is_read: bool| {
            let chosen =
                self.operands.iter().filter(move |o| (o.access == Access::Read) == is_read);
            chosen.filter_map(|operand| operand.storage)
        };
        for output in storages(false) {
            storages(true).for_each(|input| output.inherit(input));
        }
    }
}

impl Executor<'_> {
    fn plan(
        &self,
        tile: Vec<Span>,
        staging_bytes: u64,
        may_cut_sums: bool,
    ) -> Result<Vec<Launch>, String> {
        let Description { call, axes, views, .. } = self.job;
        let (&Policy { limits, loop_cap, .. }, cost) = (call.gpu.policy(), self.cost);
        Planner { axes, views, cost, limits, loop_cap, staging_bytes, may_cut_sums }.plan(tile)
    }

    /// Records one launch, or smaller ones if there is no room to stage its operands.
    fn launch(&self, launch: &Launch) -> Result<()> {
        let mut largest = 0;
        let mut scratch_for = |(index, placement): (usize, &Placement)| {
            let Placement::Staged(part) = placement else { return Ok(None) };
            let view = &self.job.views[index];
            if !view.held.contains(part) {
                let name = self.job.operands[index].name;
                return Err(self.job.call.internal(format!("a tile lies outside {name}")));
            }
            let words = part.len() * view.words_per_element as u64;
            largest = largest.max(4 * words);
            self.job.call.scratch(words as usize).map(Some)
        };
        let placements = launch.placements.iter().enumerate();
        match placements.map(&mut scratch_for).collect::<Result<Vec<_>>>() {
            Ok(scratch) => self.launch_through(launch, &scratch),
            Err(error) if error.is_memory_pressure() && largest > LEANEST_STAGING => {
                let leaner =
                    self.plan(launch.tile.clone(), largest / 2, false).map_err(|_| error)?;
                leaner.iter().try_for_each(|launch| self.launch(launch))
            }
            Err(error) => Err(error),
        }
    }

    /// Records one launch whose staged operands have their `scratch`.
    fn launch_through(&self, launch: &Launch, scratch: &[Option<Storage>]) -> Result<()> {
        let Description { call, axes, operands, views, .. } = self.job;
        let sums = || axes.iter().zip(&launch.tile).filter(|(axis, _)| axis.summed);
        let first = sums().all(|(axis, span)| span.start == axis.whole.start);
        let last = sums().all(|(axis, span)| span.end == axis.whole.end);

        let mut bound = Vec::new();
        let mut copies_back = Vec::new();
        for (index, (operand, view)) in operands.iter().zip(views).enumerate() {
            bound.push(match (launch.placements[index], operand.storage, &scratch[index]) {
                (Placement::Direct(range), Some(storage), _) => Some((storage, range)),
                (Placement::Staged(part), Some(storage), Some(scratch)) => {
                    let (held, words) = (
                        view.held.in_words(view.words_per_element),
                        part.in_words(view.words_per_element),
                    );
                    if operand.access != Access::Write || !first {
                        call.copy_box(storage.holding(held), scratch.holding(words), words)?;
                    }
                    if operand.access != Access::Read {
                        copies_back.push((scratch.holding(words), storage.holding(held)));
                    }
                    part.bind(&part, view.words_per_element, &call.gpu.limits())
                        .map(|range| (scratch, range))
                }
                _ => None,
            });
        }

        let mut values = vec![("first", first.words()), ("last", last.words())];
        values.extend(axes.iter().zip(&launch.tile).map(|(axis, span)| (axis.name, span.words())));
        for (operand, bound) in operands.iter().zip(&bound) {
            let Window { strides, base } = bound.map(|(_, range)| range.window).unwrap_or_default();
            values.push((operand.name, [&strides[..], &[base, 0]].concat()));
        }
        let value_of = |name: &str| {
            let mut all = values.iter().chain(&self.job.params);
            all.find(|(known, _)| *known == name).map(|(_, words)| words.as_slice())
        };
        let binding_of = |name: &str| Some(bound[operands.iter().position(|o| o.name == name)?]);
        let reporter = self.job.reporter.clone();
        call.dispatch(&self.pipeline, &binding_of, &value_of, launch.cost, reporter)?;
        copies_back.into_iter().try_for_each(|(from, to)| call.copy_box(from, to, from.held))
    }
}

/// A storage that holds the box `held` of a larger whole.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    storage: &'a Storage,
    held: [Span; 5],
}

impl Storage {
    pub fn holding(&self, held: [Span; 5]) -> Block<'_> {
        Block { storage: self, held }
    }
}

/// The range that a binding covers; `None` for an empty one.
pub(super) type Bind<'a> = Option<(&'a Storage, Bound)>;

impl Call<'_> {
    fn pipeline(self, kernel: &Kernel) -> Result<Arc<Pipeline>> {
        self.gpu.0.queue.ensure_alive()?;
        hooks::kernel_needed(kernel);
        // On a lost device nothing compiles, and that is not the kernel's fault.
        let pipeline = self.gpu.0.pipelines.get(kernel);
        pipeline.map_err(|error| self.gpu.0.queue.probe().err().unwrap_or(error))
    }

    /// Compiles `kernel` now. An operator that needs it only at some sizes calls this at every
    /// size, so that a new size compiles nothing.
    pub fn prepare(self, kernel: &Kernel) -> Result<()> {
        self.pipeline(kernel).map(drop)
    }

    /// Records one dispatch. What it writes inherits the faults of all that it binds.
    pub(super) fn dispatch<'s>(
        self,
        pipeline: &Arc<Pipeline>,
        binding_of: &dyn Fn(&str) -> Option<Bind<'s>>,
        value_of: &dyn Fn(&str) -> Option<&'s [u32]>,
        cost: Cost,
        reporter: Option<Reporter>,
    ) -> Result<Status> {
        let shared = &self.gpu.0;
        let missing =
            |name: &str| self.internal(format!("{} has no fitting {name}", pipeline.name));
        let mut params = Box::new([0; PARAMS_BYTES]);
        for param in &pipeline.interface.params {
            // A struct or a vector may end in padding, but a value that is short by more is wrong.
            let fits = |value: &&[u32]| {
                [value.len(), value.len().next_multiple_of(4)].contains(&param.words.len())
            };
            let value = value_of(&param.name).filter(fits).ok_or_else(|| missing(&param.name))?;
            let (start, bytes) = (4 * param.words.start, bytemuck::cast_slice(value));
            let slot = params.get_mut(start..start + bytes.len());
            slot.ok_or_else(|| missing("room for its parameters"))?.copy_from_slice(bytes);
        }

        let (mut entries, mut written) = (Vec::new(), Vec::new());
        let (mut status, mut storages) = (Status::default(), Vec::new());
        for (position, binding) in pipeline.interface.bindings.iter().enumerate() {
            let resource = match binding_of(&binding.name).ok_or_else(|| missing(&binding.name))? {
                Some((storage, Bound { chunk, offset, bytes, .. })) => {
                    status.absorb(&storage.status());
                    written.extend(binding.writable.then_some(storage));
                    storages.extend(storage.provenance().map(|provenance| BoundStorage {
                        binding: binding.name.clone(),
                        writable: binding.writable,
                        start: (chunk as u64 * shared.policy.limits.buffer_bytes + offset)
                            / (4 * binding.words_per_element() as u64),
                        provenance: Arc::clone(provenance),
                    }));
                    range(storage.chunk(chunk), offset, bytes)
                }
                None => {
                    let buffer =
                        &shared.queue.submitter.placeholders[usize::from(binding.writable)];
                    range(
                        buffer,
                        position as u64 * ALIGNMENT,
                        4 * binding.words_per_element() as u64,
                    )
                }
            };
            entries.push(wgpu::BindGroupEntry { binding: binding.index, resource });
        }
        let descriptor =
            wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries: &entries };
        let bindings =
            guard::scoped(&shared.device, || shared.device.create_bind_group(&descriptor))
                .map_err(|failure| self.refused(failure))?;

        let grid = cost.grid.map(|groups| groups as u32);
        let dispatch =
            Dispatch { pipeline: Arc::clone(pipeline), bindings, params, grid, stamps: None };
        let checker = pipeline.checker.as_ref().map(|checker| checker.reporter(storages));
        let reporters = checker.into_iter().chain(reporter).collect();
        let work = cost.work.max(cost.steps.saturating_mul(shared.policy.step_work));
        status.absorb(&self.enqueue(dispatch, work, reporters)?);
        written.into_iter().for_each(|storage| storage.absorb(&status));
        Ok(status)
    }

    /// Copies the box `part` between two storages that each hold a box around it.
    pub fn copy_box(self, from: Block<'_>, to: Block<'_>, part: [Span; 5]) -> Result<()> {
        const ROWS: usize = 8;
        let names = ["d0", "d1", "d2", "rows", "columns"];
        let axes: [Axis; 5] = std::array::from_fn(|axis| Axis::parallel(names[axis], part[axis]));
        let mut job = (self.job(copy_kernel(), axes))
            .read("source", from.storage, from.held, |tile| tile)
            .update("destination", to.storage, to.held, |tile| tile);
        job.0.may_stage = false;
        job.run(|[d0, d1, d2, rows, columns]| {
            let strips = rows.len().div_ceil(ROWS);
            let invocations = Cost::product([d0.len(), d1.len(), d2.len(), strips, columns.len()]);
            Cost::flat(invocations, 64, 2 * rows.len().min(ROWS) as u64, ROWS as u64 + 1)
        })
    }

    /// Copies all of `from` to `to`, which is as long.
    pub fn copy_all(self, from: &Storage, to: &Storage) -> Result<()> {
        // The kernel is much faster on rows than on one long line.
        const WIDTH: usize = 256;
        let rows = [1, 1, 1, from.words() / WIDTH, WIDTH].map(Span::all);
        self.copy_box(from.holding(rows), to.holding(rows), rows)?;
        let line = [1, 1, 1, 1, from.words()].map(Span::all);
        let mut rest = line;
        rest[4].start = from.words() / WIDTH * WIDTH;
        self.copy_box(from.holding(line), to.holding(line), rest)
    }

    /// Sets every word of `storage` to `bits`.
    pub fn fill(self, storage: &Storage, bits: u32) -> Result<()> {
        self.fill_with(fill_kernel(), storage, bits)
    }

    pub(super) fn fill_with(self, kernel: Kernel, storage: &Storage, bits: u32) -> Result<()> {
        let mut job = (self.job(kernel, [Axis::parallel("words", storage.words())]))
            .param("bits", bits)
            .write("destination", storage, [storage.words()], |tile| tile);
        job.0.may_stage = false;
        job.run(|[words]| Cost::flat(words.len() as u64, 256, 1, 0))
    }
}
