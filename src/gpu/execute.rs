//! Launching a planned job: staging, parameters, and the runtime's own copy and fill.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use smallvec::SmallVec;

use super::dispatch::{Bind, DispatchArgs};
use super::interface::PARAMS_BYTES;
use super::job::{Access, Description};
use super::pipeline::Pipeline;
use super::plan::{Launch, Launches, Placement, Planner, Tile};
use super::region::Window;
use super::wiring::{ParamSource, Wiring};
use super::{Axis, Call, Cost, Kernel, MAX_BINDINGS, Policy, Span, Storage, hooks};
use crate::{Error, Result};

type PerOperand<T> = SmallVec<[T; MAX_BINDINGS]>;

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
    wiring: Arc<Wiring>,
    cost: &'a dyn Fn(&[Span]) -> Cost,
}

impl Description<'_> {
    pub(super) fn execute(&mut self, cost: &dyn Fn(&[Span]) -> Cost) -> Result<()> {
        let call = self.call;
        // Compiled even for an empty job, and with the copy that a large one needs, so that no
        // later size has anything left to compile.
        let pipeline = call.pipeline(&self.kernel)?;
        if call.gpu.0.pipelines.copy.get().is_none() || hooks::watches_kernels() {
            let _ = call.gpu.0.pipelines.copy.set(call.pipeline(&copy_kernel())?);
        }
        let wiring = pipeline.wiring(self);
        for (index, (operand, view)) in self.operands.iter().zip(&mut self.views).enumerate() {
            view.words_per_element = wiring.words_per_element[index];
            let words = view.held.len().saturating_mul(view.words_per_element as u64);
            if operand.storage.is_some_and(|storage| words > storage.words() as u64) {
                return Err(call.internal(format!("{} is smaller than its view", operand.name)));
            }
        }
        let staging_bytes = if self.may_stage { call.gpu.policy().bindable_bytes() } else { 0 };
        let executor = Executor { job: self, pipeline, wiring, cost };
        let whole = self.axes.iter().map(|axis| axis.span).collect();
        let launches =
            executor.plan(whole, staging_bytes, true).map_err(|why| call.too_large(why))?;
        if !matches!(&launches[..], [only] if executor.binds_everything(only)) {
            self.pass_on_faults();
        }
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
    fn plan(&self, tile: Tile, staging_bytes: u64, may_cut_sums: bool) -> Result<Launches, String> {
        let Description { call, axes, views, .. } = self.job;
        let (&Policy { limits, loop_cap, .. }, cost) = (call.gpu.policy(), self.cost);
        Planner { axes, views, cost, limits, loop_cap, staging_bytes, may_cut_sums }.plan(tile)
    }

    fn binds_everything(&self, launch: &Launch) -> bool {
        let mut given =
            self.job.operands.iter().enumerate().filter(|(_, own)| own.storage.is_some());
        given.all(|(index, _)| {
            matches!(launch.placements[index], Placement::Direct(_))
                && self.wiring.operands.contains(&Some(index))
        })
    }

    /// Records one launch, or smaller ones if there is no room to stage its operands.
    fn launch(&self, launch: &Launch) -> Result<()> {
        if !launch.placements.iter().any(|placement| matches!(placement, Placement::Staged(_))) {
            return self.launch_through(launch, &[]);
        }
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

        let mut bound = PerOperand::new();
        let mut copies_back = Vec::new();
        for (index, (operand, view)) in operands.iter().zip(views).enumerate() {
            bound.push(match (launch.placements[index], operand.storage, scratch.get(index)) {
                (Placement::Direct(range), Some(storage), _) => Some((storage, range)),
                (Placement::Staged(part), Some(storage), Some(Some(scratch))) => {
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

        let mut params = [0; PARAMS_BYTES / 4];
        let used = self.fill_params(&mut params, &launch.tile, &bound, Ends { first, last })?;
        let mut binds = PerOperand::new();
        for (binding, operand) in self.pipeline.interface.bindings.iter().zip(&self.wiring.operands)
        {
            binds.push(bound[operand.ok_or_else(|| self.missing(&binding.name))?]);
        }
        let (pipeline, reporter) = (&self.pipeline, self.job.reporter.as_ref());
        let (params, cost) = (&params[..used], launch.cost);
        call.dispatch(DispatchArgs { pipeline, params, cost, reporter }, &binds)?;
        copies_back.into_iter().try_for_each(|(from, to)| call.copy_box(from, to, from.held))
    }

    /// Returns how many words the kernel reads.
    fn fill_params(
        &self,
        params: &mut [u32],
        tile: &[Span],
        bound: &[Bind<'_>],
        ends: Ends,
    ) -> Result<usize> {
        let mut used = 0;
        for (param, source) in self.pipeline.interface.params.iter().zip(&self.wiring.sources) {
            let value: &[u32] = match source.ok_or_else(|| self.missing(&param.name))? {
                ParamSource::First => &[ends.first.into()],
                ParamSource::Last => &[ends.last.into()],
                ParamSource::Axis(axis) => &[tile[axis].start as u32, tile[axis].end as u32],
                ParamSource::Window(operand) => {
                    let Window { strides: [a, b, c, d], base } =
                        bound[operand].as_ref().map(|(_, range)| range.window).unwrap_or_default();
                    &[a, b, c, d, base, 0]
                }
                ParamSource::Param(index) => {
                    let words = &self.job.params[index].words;
                    &self.job.words[words.start as usize..words.end as usize]
                }
            };
            // A struct or a vector may end in padding, but a value that is short by more is wrong.
            let fits = [value.len(), value.len().next_multiple_of(4)].contains(&param.words.len());
            let slot = params.get_mut(param.words.clone()).filter(|_| fits);
            // Most values are shorter than a call of `memcpy` is worth.
            match (slot.ok_or_else(|| self.missing(&param.name))?, value) {
                ([word, ..], &[only]) => *word = only,
                ([x, y, ..], &[first, second]) => (*x, *y) = (first, second),
                (slot, _) => slot[..value.len()].copy_from_slice(value),
            }
            used = param.words.end;
        }
        Ok(used)
    }

    fn missing(&self, name: &str) -> Error {
        self.job.call.internal(format!("{} has no fitting {name}", self.pipeline.name))
    }
}

/// Whether a launch starts its sums, and whether it ends them.
#[derive(Clone, Copy)]
struct Ends {
    first: bool,
    last: bool,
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

    /// Runs `prepare`, unless it has succeeded before with this flag, which belongs to the device.
    pub fn prepare_once(
        self,
        done: &AtomicBool,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !done.load(Ordering::Relaxed) || hooks::watches_kernels() {
            prepare()?;
            done.store(true, Ordering::Relaxed);
        }
        Ok(())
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
