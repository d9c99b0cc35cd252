//! A user's own WGSL, from its text to a launch.

mod declarations;
mod limits;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use naga::valid::{Capabilities, ValidationFlags, Validator};

pub(crate) use declarations::MAX_BINDINGS;

use super::checker::{CUSTOM_STATUS, Instrument};
use super::dispatch::DispatchArgs;
use super::interface::{Interface, PARAMS_BINDING, STATUS_BINDING};
use super::limits::HARD_LOOP_STEPS;
use super::pipeline::{Pipeline, Shader};
use super::region::{Bound, Window};
use super::source::Source;
use super::{Call, Cost, Gpu, Storage, adapter, fork, guard, recording};
use crate::sync::lock;
use crate::{Error, Result};

/// An endless loop ends well within a watchdog's two seconds.
const DEFAULT_LOOP_LIMIT: u32 = 1 << 18;

/// What a pipeline of a program is compiled for.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Variant {
    loop_limit: u32,
    /// The bindings whose tensors are empty.
    empty: Vec<String>,
}

impl Default for Variant {
    fn default() -> Self {
        Self { loop_limit: DEFAULT_LOOP_LIMIT, empty: Vec::new() }
    }
}

/// A valid kernel for one device, and the pipelines compiled from it so far.
pub(crate) struct Program {
    pub name: String,
    pub interface: Interface,
    pub invocations_per_group: u64,
    source: Source,
    module: naga::Module,
    entry: usize,
    has_spare_memory: bool,
    compiled: Mutex<HashMap<Variant, Arc<Pipeline>>>,
}

impl Program {
    pub fn new(gpu: &Gpu, name: &str, source: &str) -> Result<Self> {
        // Some editors start a file with a byte order mark.
        let source = source.strip_prefix('\u{feff}').unwrap_or(source);
        let read = guard::catch_panic(|| Self::read(gpu, name, source));
        read.unwrap_or_else(|failure| Err(failure.to_string()))
            .map_err(|message| Error::Shader { kernel: name.to_owned(), message })
    }

    fn read(gpu: &Gpu, name: &str, source: &str) -> Result<Self, String> {
        let module = naga::front::wgsl::parse_str(source)
            .map_err(|error| error.emit_to_string_with_path(source, name))?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::default())
            .validate(&module)
            .map_err(|error| error.emit_to_string_with_path(source, name))?;
        let entry = choose_entry(&module)?;
        declarations::check(&module, source)?;
        let mut interface = Interface::of(&module);
        // The runtime chooses where bindings go, whatever the source says.
        let free = (0..).filter(|index| ![PARAMS_BINDING, STATUS_BINDING].contains(index));
        for (index, binding) in free.zip(&mut interface.bindings) {
            binding.index = index;
        }
        let needs = limits::check(gpu, &module, &info, entry)?;
        Ok(Self {
            name: name.to_owned(),
            interface,
            invocations_per_group: needs.invocations,
            source: Source::plain(source),
            module,
            entry,
            has_spare_memory: needs.has_spare_memory,
            compiled: Mutex::default(),
        })
    }

    /// The IR that runs: instrumented, and with its bindings where the runtime puts them.
    pub(super) fn shader(&self, check: bool, variant: &Variant) -> Result<Shader, String> {
        let instrument = Instrument {
            check,
            moves_only: false,
            custom: true,
            loop_limit: variant.loop_limit,
            empty: &variant.empty,
            has_spare_memory: self.has_spare_memory,
        };
        let (mut module, checker) =
            instrument.apply(&self.name, &self.source, &self.module, self.entry)?;
        let interface = self.interface.clone();
        for (_, global) in module.global_variables.iter_mut() {
            let name = global.name.as_deref().unwrap_or_default();
            if let Some(place) = global.binding.as_mut().filter(|_| name != CUSTOM_STATUS) {
                let own = interface.bindings.iter().find(|binding| binding.name == name);
                (place.group, place.binding) = (0, own.map_or(PARAMS_BINDING, |own| own.index));
            }
        }
        Ok(Shader { module, interface, checker: Some(checker), trusted: false })
    }

    fn pipeline(&self, gpu: &Gpu, variant: Variant) -> Result<Arc<Pipeline>> {
        let mut compiled = lock(&self.compiled);
        if let Some(pipeline) = compiled.get(&variant) {
            return Ok(Arc::clone(pipeline));
        }
        let shader = guard::catch_panic(|| self.shader(gpu.0.check, &variant))
            .unwrap_or_else(|failure| Err(failure.to_string()))
            .map_err(|message| Error::Shader { kernel: self.name.clone(), message })?;
        let creating = adapter::creation_lock();
        let pipeline = gpu.0.pipelines.compile(self.name.clone(), shader);
        drop(creating);
        // On a lost device nothing compiles, and that is not the kernel's fault.
        let pipeline = pipeline.map_err(|error| gpu.0.queue.probe().err().unwrap_or(error))?;
        Ok(Arc::clone(compiled.entry(variant).or_insert(Arc::new(pipeline))))
    }

    /// Records one launch. `storages` follow the interface's bindings, and each fits one binding.
    pub fn launch<'a>(
        &self,
        call: Call<'_>,
        storages: &[&'a Storage],
        params: &[u32],
        grid: [usize; 3],
        loop_limit: Option<u32>,
    ) -> Result<()> {
        call.gpu.0.queue.ensure_alive()?;
        let bindings = || self.interface.bindings.iter().zip(storages.iter().copied());
        let outputs =
            || bindings().filter(|(binding, _)| binding.writable).map(|(_, storage)| storage);
        let default = if call.gpu.0.check { HARD_LOOP_STEPS as u32 } else { DEFAULT_LOOP_LIMIT };
        let empty = bindings().filter(|(_, storage)| storage.words() == 0);
        let empty = empty.map(|(binding, _)| binding.name.clone()).collect();
        let variant = Variant { loop_limit: loop_limit.unwrap_or(default), empty };
        let pipeline = self.pipeline(call.gpu, variant)?;
        // A dispatch passes faults only between the storages that it binds, and empty ones are not.
        outputs().for_each(|output| storages.iter().for_each(|input| output.inherit(input)));
        if grid.contains(&0) {
            return Ok(());
        }

        let whole = |&storage: &&'a Storage| {
            let bytes = 4 * storage.words() as u64;
            let whole = Bound { chunk: 0, offset: 0, bytes, window: Window::default() };
            (bytes > 0).then_some((storage, whole))
        };
        let binds: Vec<_> = storages.iter().map(whole).collect();
        // The work is unknown. A generous guess keeps few such launches in one submission.
        let invocations = Cost::product(grid).saturating_mul(self.invocations_per_group);
        let least = call.gpu.limits().submission_work / 8;
        let work = invocations.saturating_mul(64 * Cost::ACCESS).max(least);
        let cost = Cost::new(grid, work, 0);
        let args = DispatchArgs { pipeline: &pipeline, params, cost, reporter: None };
        let status = call.dispatch(args, &binds)?;
        for empty in outputs().filter(|output| output.words() == 0) {
            empty.absorb(&status);
            recording::invalidate();
        }
        Ok(())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if fork::is_child() {
            std::mem::forget(std::mem::take(&mut self.compiled));
        }
    }
}

fn choose_entry(module: &naga::Module) -> Result<usize, String> {
    let entries = module.entry_points.iter().enumerate();
    let compute: Vec<_> = entries.filter(|(_, e)| e.stage == naga::ShaderStage::Compute).collect();
    match (compute.iter().find(|(_, entry)| entry.name == "main"), &compute[..]) {
        (Some(&(index, _)), _) | (None, &[(index, _)]) => Ok(index),
        (None, []) => Err("it has no entry point; mark a function `@compute`".into()),
        (None, _) => {
            let names: Vec<_> = compute.iter().map(|(_, entry)| &entry.name).collect();
            Err(format!("it has the entry points {names:?}; name the one to run `main`"))
        }
    }
}
