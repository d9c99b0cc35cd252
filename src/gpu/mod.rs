//! The runtime: adapters, memory, kernels, planning and submission. Only this module names wgpu.

mod abilities;
mod adapter;
mod allocate;
mod call;
mod capacity;
mod checker;
mod device;
mod execute;
mod fork;
mod guard;
mod job;
mod kernel;
mod limits;
mod memory;
mod operands;
mod options;
mod pipeline;
mod plan;
mod policy;
mod pool;
mod program;
mod queue;
mod region;
mod source;
mod status;
mod storage;
mod submit;
mod timing;
mod transfer;
mod tuner;
#[cfg(feature = "wgpu-31")]
pub mod wgpu_31;

pub(crate) use abilities::Matrices;
pub use abilities::Precision;
pub use adapter::{AdapterInfo, AdapterKind, Backend};
pub(crate) use call::Call;
pub use device::Gpu;
pub(crate) use execute::fill_kernel;
#[cfg(feature = "internals")]
pub use execute::kernels_needed_by;
pub(crate) use job::{Job, Param};
pub(crate) use kernel::{Kernel, kernel};
pub use limits::Limits;
pub use memory::MemoryUsage;
pub use options::GpuOptions;
#[cfg(feature = "internals")]
pub(crate) use pipeline::instrumented;
pub(crate) use plan::{Axis, Cost};
pub(crate) use policy::Policy;
pub(crate) use program::{MAX_BINDINGS, Program, ScalarType, Slot};
pub(crate) use region::Span;
pub(crate) use storage::Storage;
#[cfg(feature = "internals")]
pub use timing::with_planted_clock;
pub use timing::{CallTime, Clock, KernelTime, OperatorTime, Profile};
pub(crate) use timing::{Lap, Stopwatch};
pub(crate) use transfer::Download;
pub(crate) use tuner::Question;

/// Every kernel of the runtime itself.
pub(crate) fn kernels() -> Vec<Kernel> {
    vec![execute::copy_kernel(), execute::fill_kernel(), submit::seal_kernel()]
}
