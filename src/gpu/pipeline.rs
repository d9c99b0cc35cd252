//! Compiling kernels, and the cache of compiled ones.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::checker::{Checker, Instrument};
use super::execute::copy_kernel;
use super::hooks::Hooks;
use super::interface::{Binding, Interface, PARAMS_BINDING, STATUS_BINDING, uses_status};
use super::limits::ALIGNMENT;
use super::source::Source;
use super::submit::seal_kernel;
use super::wiring::Wiring;
use super::{FastMap, Kernel, adapter, guard};
use crate::sync::lock;
use crate::{Error, Result};

/// A compiled kernel.
pub(super) struct Pipeline {
    pub id: u64,
    pub name: String,
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    pub interface: Interface,
    uses_status: bool,
    /// Reads the checker's findings, if the kernel is instrumented.
    pub checker: Option<Arc<Checker>>,
    pub wirings: Mutex<Vec<Arc<Wiring>>>,
}

impl Pipeline {
    /// The parameters, and then the status words. Those are bound only where they are used, since
    /// they put a barrier between launches that share nothing else.
    pub fn dynamic_bindings(&self) -> usize {
        1 + usize::from(self.uses_status)
    }
}

/// A kernel that is ready to compile.
pub(super) struct Shader {
    pub module: naga::Module,
    pub interface: Interface,
    pub checker: Option<Checker>,
    /// It is the library's own: its loops end, and it writes workgroup memory before it reads it.
    pub trusted: bool,
}

pub(super) struct Pipelines {
    device: wgpu::Device,
    check: bool,
    pub hooks: Arc<Hooks>,
    pub cache: Mutex<FastMap<Kernel, Arc<Pipeline>>>,
    /// Set once the kernel that stages operands is compiled.
    pub copy: OnceLock<Arc<Pipeline>>,
}

fn layout_entry(
    binding: u32,
    ty: wgpu::BufferBindingType,
    has_dynamic_offset: bool,
) -> wgpu::BindGroupLayoutEntry {
    wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None },
        count: None,
    }
}

impl Pipelines {
    pub fn new(device: &wgpu::Device, check: bool, hooks: Arc<Hooks>) -> Self {
        let (cache, copy) = Default::default();
        Self { device: device.clone(), check, hooks, cache, copy }
    }

    pub fn get(&self, kernel: &Kernel) -> Result<Arc<Pipeline>> {
        let cached = || lock(&self.cache).get(kernel).cloned();
        if let Some(pipeline) = cached() {
            return Ok(pipeline);
        }
        let _creating = adapter::creation_lock();
        // Another thread may have compiled it while this one waited.
        if let Some(pipeline) = cached() {
            return Ok(pipeline);
        }
        let located = |error| fault_in(kernel).unwrap_or(error);
        let translated =
            self.hooks.translate(kernel, |source| translate(kernel, source, self.check));
        let (module, checker) = translated.map_err(located)?;
        let mut interface = Interface::of(&module);
        interface.bindings.retain(|binding| binding.index != STATUS_BINDING);
        // A split job's bindings start at multiples of the alignment, where an element must too.
        let bytes = |binding: &Binding| 4 * binding.words_per_element() as u64;
        let is_odd = |binding: &&Binding| !ALIGNMENT.is_multiple_of(bytes(binding));
        if let Some(odd) = interface.bindings.iter().find(is_odd) {
            let (name, bytes) = (&odd.name, bytes(odd));
            let message =
                format!("{name} has elements of {bytes} bytes, which must divide {ALIGNMENT}");
            return Err(kernel.failed(message));
        }
        let shader = Shader { module, interface, checker, trusted: true };
        let compiled = self.compile(kernel.to_string(), shader);
        let pipeline = Arc::new(compiled.map_err(located)?);
        lock(&self.cache).insert(kernel.clone(), Arc::clone(&pipeline));
        Ok(pipeline)
    }

    /// The caller holds the creation lock.
    pub fn compile(&self, name: String, shader: Shader) -> Result<Pipeline> {
        let Shader { module, interface, checker, trusted } = shader;
        let uses_status = uses_status(&module);
        let storage = |read_only| wgpu::BufferBindingType::Storage { read_only };
        let entries: Vec<_> = (interface.bindings.iter())
            .map(|binding| layout_entry(binding.index, storage(!binding.writable), false))
            .chain([layout_entry(PARAMS_BINDING, wgpu::BufferBindingType::Uniform, true)])
            .chain(uses_status.then(|| layout_entry(STATUS_BINDING, storage(false), true)))
            .collect();

        let device = &self.device;
        let bounds_checks = self.hooks.keeps_bounds_checks();
        let label = Some(name.as_str());
        let (raw, layout) = guard::scoped(device, || {
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: 0,
            });
            let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&pipeline_layout),
                module: &create_module(device, label, module, trusted, bounds_checks),
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &[],
                    // The library's kernels write workgroup memory before they read it, and
                    // zeroing it costs DXC seconds per pipeline.
                    zero_initialize_workgroup_memory: !trusted,
                },
                cache: None,
            });
            (raw, layout)
        })
        .map_err(|failure| Error::Shader { kernel: name.clone(), message: failure.to_string() })?;
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let (id, checker) = (NEXT.fetch_add(1, Ordering::Relaxed), checker.map(Arc::new));
        let wirings = Mutex::default();
        Ok(Pipeline { id, name, raw, layout, interface, uses_status, checker, wirings })
    }
}

/// What is invalid in `kernel`, by file and line. wgpu sees only its IR, and cannot tell those.
fn fault_in(kernel: &Kernel) -> Option<Error> {
    let source = kernel.source().ok()?;
    Some(kernel.failed(source.validate(&source.parse().ok()?).err()?))
}

/// The IR of one of the library's kernels, instrumented if `check` is set.
pub(super) fn translate(
    kernel: &Kernel,
    source: &Source,
    check: bool,
) -> Result<(naga::Module, Option<Checker>)> {
    let failed = |message| kernel.failed(message);
    let module = source.parse().map_err(failed)?;
    if !check || [seal_kernel(), Kernel::poison()].contains(kernel) {
        return Ok((module, None));
    }
    let instrument = Instrument::library(*kernel == copy_kernel());
    let (module, checker) =
        instrument.apply(&kernel.to_string(), source, &module, 0).map_err(failed)?;
    Ok((module, Some(checker)))
}

/// wgpu guards every loop with a counter, which keeps drivers from unrolling it. That guard alone
/// is left out of the library's kernels; bounds checks stay on.
#[allow(unsafe_code)]
fn create_module(
    device: &wgpu::Device,
    label: Option<&str>,
    module: naga::Module,
    trusted: bool,
    bounds_checks: bool,
) -> wgpu::ShaderModule {
    let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
    let checks = wgpu::ShaderRuntimeChecks {
        bounds_checks,
        force_loop_bounding: false,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    let descriptor = wgpu::ShaderModuleDescriptor { label, source };
    if !trusted {
        return device.create_shader_module(descriptor);
    }
    // SAFETY: this requires that no loop is infinite. Every loop of the library's own kernels
    // counts up to a bound that is a constant, is set by the host, or is clamped to such a one.
    // Bounds checks are off only after the unsafe `internals::drop_bounds_checks`.
    unsafe { device.create_shader_module_trusted(descriptor, checks) }
}
