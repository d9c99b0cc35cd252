//! The device handle.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::abilities::{self, Abilities};
use super::bind_groups::BindGroups;
use super::capacity::Capacity;
use super::extensions::Extensions;
use super::hooks::{self, Hooks};
use super::memory::{Cached, Memory};
use super::pipeline::Pipelines;
use super::policy::Settings;
use super::queue::Queue;
use super::recording::Readers;
use super::tuner::Tuner;
use super::{AdapterInfo, AdapterKind, GpuOptions, Limits, MemoryUsage, Policy, Precision};
use super::{adapter, fork, guard};
use crate::{Error, Result, notice};

/// A handle to one device. Clones are cheap, and any number of threads may share one.
///
/// Two handles are equal if they are clones of each other. Every [`Gpu::new`] opens a device of
/// its own, with its own memory budget.
///
/// [`Tensor::to_gpu`](crate::Tensor::to_gpu) copies between devices.
///
/// # Repeatable results
///
/// Results repeat bit for bit, on any number of threads, if these stay the same: the adapter, the
/// limits, an explicit memory budget, the tuning file, and whether the checker is on. A change to
/// one of them may change the order of a sum. The default budget varies between runs, but changes
/// no result.
///
/// A new image size, batch size or number of boxes compiles no kernel. Only a first call with an
/// empty batch may leave some for the first real batch.
#[derive(Clone)]
pub struct Gpu(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub info: AdapterInfo,
    pub policy: Policy,
    pub precision: Precision,
    pub check: bool,
    pub memory: Arc<Memory>,
    pub bind_groups: Arc<BindGroups>,
    pub readers: Readers,
    pub pipelines: Pipelines,
    pub tuner: Option<Tuner>,
    pub hooks: Arc<Hooks>,
    extensions: Extensions,
    pub device: wgpu::Device,
    pub queue: Queue,
}

impl Gpu {
    /// Opens the best adapter: a discrete card, then an integrated GPU, then a software driver, and
    /// Vulkan before DX12. OpenGL is not offered, because it has no bounds checks.
    ///
    /// A software driver gives a warning. `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` narrow the choice,
    /// and [other variables](crate#environment-variables) set the other options.
    pub fn new() -> Result<Self> {
        Self::with_options(GpuOptions::new())
    }

    /// Opens a device as `options` say.
    pub fn with_options(options: GpuOptions) -> Result<Self> {
        let (info, adapter) = adapter::choose(&options)?;
        let (device, queue) = request_device(&adapter).map_err(|reason| Error::NoAdapter {
            message: format!(
                "{info} would not open ({reason}); update its driver, \
                     or choose another adapter with WGPU_ADAPTER_NAME"
            ),
        })?;
        let gpu = Self::assemble(info, Some(&adapter), device, queue, &options)?;
        gpu.0.queue.watch_for_loss();
        Ok(gpu)
    }

    /// Builds the runtime on an open device, and leaves that device's handlers alone.
    pub(super) fn assemble(
        info: AdapterInfo,
        adapter: Option<&wgpu::Adapter>,
        device: wgpu::Device,
        queue: wgpu::Queue,
        options: &GpuOptions,
    ) -> Result<Self> {
        guard::ensure_callable()?;
        fork::watch();
        let (check, precision) = (options.chosen_check()?, options.chosen_precision()?);
        let Capacity { budget, planned } =
            Capacity::of(&device, info.kind, options.chosen_budget()?);
        let kind = hooks::policy_override(options)?.unwrap_or(info.kind);
        let settings = Settings { kind, limits: options.limits, memory_bytes: planned, check };
        let policy = Policy::new(&info, Abilities::of(&device, adapter), settings);
        let hooks = Arc::new(Hooks::new()?);
        let pipelines = Pipelines::new(&device, check, Arc::clone(&hooks));
        let (memory, timeout) = (Arc::new(Memory::new(budget)), options.chosen_timeout());
        let queue = Queue::new(&device, queue, &pipelines, &policy, &memory, timeout)?;
        static TOLD: AtomicBool = AtomicBool::new(false);
        if info.kind == AdapterKind::Software && !TOLD.swap(true, Ordering::Relaxed) {
            notice::warn(format_args!(
                "running on {}, a software driver: results are right, but a GPU is far faster",
                info.name
            ));
        }
        let shared = Shared {
            tuner: Tuner::new(&info, options)?,
            info,
            policy,
            precision,
            check,
            memory,
            bind_groups: Arc::default(),
            readers: Readers::default(),
            pipelines,
            hooks,
            extensions: Extensions::default(),
            device,
            queue,
        };
        Ok(Self(Arc::new(shared)))
    }

    /// Every adapter of this machine, best first, whatever the environment selects. A child that
    /// was [forked](Error::Forked) has none.
    pub fn adapters() -> Vec<AdapterInfo> {
        adapter::enumerate().into_iter().flatten().map(|(info, _)| info).collect()
    }

    /// The adapter that this device runs on.
    pub fn adapter(&self) -> &AdapterInfo {
        &self.0.info
    }

    /// The limits that this device works within.
    pub fn limits(&self) -> Limits {
        self.0.policy.limits
    }

    /// Whether the checker is on.
    pub fn is_checking(&self) -> bool {
        self.0.check
    }

    /// The memory in use now, its peak and the budget.
    pub fn memory(&self) -> MemoryUsage {
        self.0.memory.usage()
    }

    /// Starts measuring [`MemoryUsage::peak`] afresh.
    pub fn reset_peak_memory(&self) {
        self.0.memory.reset_peak();
    }

    /// Waits for the device, gives pooled buffers and packed weights back to the driver, and
    /// forgets recorded plans.
    ///
    /// The pool shrinks only as tensors are made and dropped, so call this before a program goes
    /// idle.
    pub fn trim_memory(&self) -> Result<()> {
        guard::ensure_callable()?;
        self.0.memory.evict(Cached::Recordings);
        self.0.memory.evict(Cached::PackedWeights);
        self.release_pool()
    }

    /// Sends the work recorded so far to the device, without waiting for it.
    pub fn flush(&self) -> Result<()> {
        self.0.queue.flush()
    }

    /// Waits until the work recorded so far, by any thread, has finished.
    ///
    /// A fault in the data is not reported here. It comes when a result that depends on it is read,
    /// and never if none is.
    pub fn synchronize(&self) -> Result<()> {
        self.0.hooks.count(|counts| &counts.waits);
        self.0.queue.wait_for_all()
    }

    pub(crate) fn ensure_alive(&self) -> Result<()> {
        self.0.queue.ensure_alive()
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.0.policy
    }

    /// This device's one `T`, in which the layers above keep what is theirs.
    pub(crate) fn extension<T: Any + Default + Send + Sync>(&self) -> &T {
        self.0.extensions.get()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if fork::is_child() {
            std::mem::forget(Arc::clone(&self.0));
        }
    }
}

fn request_device(adapter: &wgpu::Adapter) -> Result<(wgpu::Device, wgpu::Queue), String> {
    let offered = adapter.limits();
    // Asking for no more than this makes wgpu refuse a kernel that outgrows WebGPU's defaults.
    let required_limits = wgpu::Limits {
        max_buffer_size: offered.max_buffer_size,
        max_storage_buffer_binding_size: offered.max_storage_buffer_binding_size,
        max_compute_workgroup_storage_size: offered.max_compute_workgroup_storage_size,
        ..wgpu::Limits::default().or_worse_values_from(&offered)
    };
    let (required_features, experimental_features) = abilities::wanted(adapter);
    let descriptor = wgpu::DeviceDescriptor {
        label: Some("inbounds"),
        required_features,
        experimental_features,
        required_limits,
        // The allocator's spare room is outside the budget, so its blocks are kept small.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let _creating = adapter::creation_lock();
    guard::catch_panic(|| pollster::block_on(adapter.request_device(&descriptor)))
        .map_err(|failure| failure.to_string())?
        .map_err(|error| error.to_string())
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Gpu {}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu({})", self.0.info)
    }
}
