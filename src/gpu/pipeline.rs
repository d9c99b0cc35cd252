//! Compiling kernels, and the cache of compiled ones.

#[cfg(feature = "internals")]
mod loose;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::checker::{Checker, Instrument};
use super::execute::copy_kernel;
use super::limits::ALIGNMENT;
use super::source::Source;
use super::submit::seal_kernel;
use super::{Kernel, adapter, guard};
use crate::sync::lock;
use crate::{Error, Result};

/// The most bytes in a kernel's `Params`.
pub(super) const PARAMS_BYTES: usize = 512;

/// A compiled kernel, with what naga read from its declarations. The host finds bindings and
/// parameters by name, so there is no layout to keep in step with the shader.
pub(super) struct Pipeline {
    pub name: String,
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    pub bindings: Vec<Binding>,
    pub params: Vec<Member>,
    /// Reads the checker's findings, if the kernel is instrumented.
    pub checker: Option<Arc<Checker>>,
}

/// A storage buffer of group 0.
pub(super) struct Binding {
    pub name: String,
    pub index: u32,
    pub writable: bool,
    /// The 32-bit words in one element of its array.
    pub lanes: usize,
}

/// A member of the uniform struct.
pub(super) struct Member {
    pub name: String,
    pub offset: usize,
    pub bytes: usize,
}

/// A kernel that is ready to compile.
pub(super) struct Shader {
    pub module: naga::Module,
    pub bindings: Vec<Binding>,
    pub params: Vec<Member>,
    pub checker: Option<Checker>,
    /// It is the library's own: its loops end, and it writes workgroup memory before it reads it.
    pub trusted: bool,
}

pub(super) struct Pipelines {
    device: wgpu::Device,
    /// Group 1 of every kernel: its parameters and its status words.
    pub launch_layout: wgpu::BindGroupLayout,
    check: bool,
    #[cfg(feature = "internals")]
    loose: bool,
    /// Only the benchmarks can clear this, to measure what the checks cost.
    bounds_checks: AtomicBool,
    cache: Mutex<HashMap<Kernel, Arc<Pipeline>>>,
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
    pub fn new(device: &wgpu::Device, check: bool) -> Result<Self> {
        let entries = [
            layout_entry(0, wgpu::BufferBindingType::Uniform, true),
            layout_entry(1, wgpu::BufferBindingType::Storage { read_only: false }, true),
        ];
        let descriptor = wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries };
        let launch_layout = guard::scoped(device, || device.create_bind_group_layout(&descriptor))
            .map_err(|failure| Error::Internal { op: "Gpu::new", message: failure.to_string() })?;
        Ok(Self {
            device: device.clone(),
            launch_layout,
            check,
            #[cfg(feature = "internals")]
            loose: loose::is_chosen()?,
            bounds_checks: AtomicBool::new(true),
            cache: Mutex::default(),
        })
    }

    #[cfg(feature = "internals")]
    pub fn drop_bounds_checks(&self) {
        self.bounds_checks.store(false, Ordering::Relaxed);
        lock(&self.cache).clear();
    }

    #[cfg(feature = "internals")]
    pub fn names(&self) -> Vec<String> {
        lock(&self.cache).values().map(|pipeline| pipeline.name.clone()).collect()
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
        let (module, checker) = self.translate(kernel)?;
        let (bindings, params) = (bindings_of(&module), params_of(&module));
        // A split job's bindings start at multiples of the alignment, where an element must too.
        let is_odd = |binding: &&Binding| !ALIGNMENT.is_multiple_of(4 * binding.lanes as u64);
        if let Some(odd) = bindings.iter().find(is_odd) {
            let (name, bytes) = (&odd.name, 4 * odd.lanes);
            let message =
                format!("{name} has elements of {bytes} bytes, which must divide {ALIGNMENT}");
            return Err(kernel.failed(message));
        }
        let shader = Shader { module, bindings, params, checker, trusted: true };
        let compiled = self.compile(kernel.to_string(), shader);
        let pipeline = Arc::new(compiled.map_err(|error| fault_in(kernel).unwrap_or(error))?);
        lock(&self.cache).insert(kernel.clone(), Arc::clone(&pipeline));
        Ok(pipeline)
    }

    fn translate(&self, kernel: &Kernel) -> Result<(naga::Module, Option<Checker>)> {
        let source = kernel.source()?;
        #[cfg(feature = "internals")]
        if self.loose {
            let source = source.followed_by(&loose::helpers().map_err(|m| kernel.failed(m))?);
            let (module, checker) = translate(kernel, &source, self.check)?;
            return Ok((loose::apply(&module).map_err(|m| kernel.failed(m))?, checker));
        }
        translate(kernel, &source, self.check)
    }

    /// The caller holds the creation lock.
    pub fn compile(&self, name: String, shader: Shader) -> Result<Pipeline> {
        let Shader { module, bindings, params, checker, trusted } = shader;
        let entries: Vec<_> = (bindings.iter())
            .map(|b| (b.index, wgpu::BufferBindingType::Storage { read_only: !b.writable }))
            .map(|(index, ty)| layout_entry(index, ty, false))
            .collect();

        let device = &self.device;
        let bounds_checks = self.bounds_checks.load(Ordering::Relaxed);
        let label = Some(name.as_str());
        let (raw, layout) = guard::scoped(device, || {
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout), Some(&self.launch_layout)],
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
        Ok(Pipeline { name, raw, layout, bindings, params, checker: checker.map(Arc::new) })
    }
}

/// What is invalid in `kernel`, by file and line. wgpu sees only its IR, and cannot tell those.
fn fault_in(kernel: &Kernel) -> Option<Error> {
    let source = kernel.source().ok()?;
    Some(kernel.failed(source.validate(&source.parse().ok()?).err()?))
}

/// The IR of one of the library's kernels, instrumented if `check` is set.
fn translate(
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

/// The IR that `kernel` has under the checker.
#[cfg(feature = "internals")]
pub(crate) fn instrumented(kernel: &Kernel) -> Result<naga::Module> {
    Ok(translate(kernel, &kernel.source()?, true)?.0)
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

fn bindings_of(module: &naga::Module) -> Vec<Binding> {
    let binding = |global: &naga::GlobalVariable| {
        let naga::AddressSpace::Storage { access } = global.space else { return None };
        let slot = global.binding.as_ref().filter(|slot| slot.group == 0)?;
        let lanes = match module.types[global.ty].inner {
            naga::TypeInner::Array { stride, .. } => (stride as usize / 4).max(1),
            _ => 1,
        };
        let writable = access.contains(naga::StorageAccess::STORE);
        Some(Binding { name: global.name.clone()?, index: slot.binding, writable, lanes })
    };
    module.global_variables.iter().filter_map(|(_, global)| binding(global)).collect()
}

fn params_of(module: &naga::Module) -> Vec<Member> {
    let mut globals = module.global_variables.iter().map(|(_, global)| global);
    let uniform = globals.find(|global| global.space == naga::AddressSpace::Uniform);
    let Some(naga::TypeInner::Struct { members, .. }) = uniform.map(|u| &module.types[u.ty].inner)
    else {
        return Vec::new();
    };
    let member = |member: &naga::StructMember| Member {
        name: member.name.clone().unwrap_or_default(),
        offset: member.offset as usize,
        bytes: module.types[member.ty].inner.size(module.to_ctx()) as usize,
    };
    members.iter().map(member).collect()
}
