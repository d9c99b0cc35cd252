//! The runtime: adapters, memory, kernels, planning and submission. It knows nothing of tensors.

mod abilities;
mod adapter;
mod allocate;
mod call;
mod capacity;
mod checker;
mod device;
mod execute;
mod extensions;
mod fork;
mod guard;
pub(crate) mod hooks;
mod interface;
#[cfg(feature = "wgpu-31")]
pub(crate) mod interop;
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

pub(crate) use abilities::Matrices;
pub use abilities::Precision;
pub use adapter::{AdapterInfo, AdapterKind, Backend};
pub(crate) use call::Call;
pub use device::Gpu;
pub(crate) use execute::fill_kernel;
pub(crate) use interface::{Binding, ScalarType};
pub(crate) use job::{Job, Param};
pub(crate) use kernel::Kernel;
pub use limits::Limits;
pub use memory::MemoryUsage;
pub use options::GpuOptions;
pub(crate) use plan::{Axis, Cost};
pub(crate) use policy::Policy;
pub(crate) use program::{MAX_BINDINGS, Program};
pub(crate) use region::Span;
pub(crate) use storage::Storage;
pub use timing::{CallTime, Clock, KernelTime, OperatorTime, Profile};
pub(crate) use timing::{Stopwatch, Timing};
pub(crate) use transfer::Download;
pub(crate) use tuner::TuningKey;

/// Every kernel of the runtime itself.
pub(crate) fn kernels() -> Vec<Kernel> {
    vec![execute::copy_kernel(), execute::fill_kernel(), submit::seal_kernel()]
}
