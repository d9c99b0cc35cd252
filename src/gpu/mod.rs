//! The runtime: adapters, memory, kernels, planning and submission. It knows nothing of tensors.

mod abilities;
mod adapter;
mod allocate;
mod bind_groups;
mod call;
mod capacity;
mod checker;
mod device;
mod dispatch;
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
mod lanes;
mod limits;
mod memory;
mod operands;
mod options;
mod pipeline;
mod plan;
mod policy;
mod pool;
mod precision;
mod program;
mod queue;
pub(crate) mod recording;
mod region;
mod source;
mod status;
mod storage;
mod submit;
mod timing;
mod transfer;
mod tuner;
mod wiring;

pub(crate) use abilities::Matrices;
pub use adapter::{AdapterInfo, AdapterKind, Backend};
pub(crate) use call::Call;
pub use device::Gpu;
pub(crate) use execute::fill_kernel;
pub(crate) use interface::{Binding, ScalarType};
pub(crate) use job::{Job, Param, Words};
pub(crate) use kernel::Kernel;
pub(crate) use lanes::Lanes;
pub use limits::Limits;
pub use memory::MemoryUsage;
pub use options::GpuOptions;
pub(crate) use plan::{Axis, Cost};
pub(crate) use policy::Policy;
pub use precision::Precision;
pub(crate) use program::{MAX_BINDINGS, Program};
pub(crate) use recording::{Recorder, Recording, Recordings, Revision};
pub(crate) use region::Span;
pub(crate) use storage::Storage;
pub use timing::{CallTime, Clock, KernelTime, OperatorTime, Profile};
pub(crate) use timing::{Stopwatch, Timing};
pub(crate) use transfer::Download;
pub(crate) use tuner::TuningKey;

/// A map for the lookups that every call makes.
type FastMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// Every kernel of the runtime itself.
pub(crate) fn kernels() -> Vec<Kernel> {
    vec![execute::copy_kernel(), execute::fill_kernel(), submit::seal_kernel()]
}
