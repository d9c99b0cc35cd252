//! The runtime: adapters, memory, kernels, planning and submission. It knows nothing of tensors.
//!
//! # How a call runs
//!
//! 1. The operator checks its arguments, and describes a [`Job`]: a kernel, the axes along which
//!    its work may be cut, the box of each operand that a tile touches, and what a tile costs.
//! 2. The planner ([`plan`]) halves tiles until each fits the limits on bindings, the grid, loop
//!    steps, the terms of a sum, and time. It is a pure function of shapes and limits.
//! 3. The executor ([`execute`]) binds each box where it lies, or copies it through dense scratch
//!    if no single binding covers it. A kernel indexes in the coordinates of the whole tensor,
//!    through a `Window`, so it cannot tell which.
//! 4. Each launch is prepared on the caller's thread, and appended to the device's [`queue`].
//!    Commands run in that order, so a freed buffer can be reused at once. Each compute pass ends
//!    with a *seal*, a tiny launch that proves that the pass ran to its end.
//! 5. Each launch has [`status`] words, in which it reports faults. Its outputs inherit them and
//!    those of its inputs, and read-back reports them.
//!
//! The order of a sum follows from the shapes, the [`Policy`] and the tuning file, and never from
//! free memory or timing. There are no float atomics: backward passes gather.
//!
//! # The host's time
//!
//! - Names are matched to a shader once for each pipeline ([`wiring`]).
//! - A launch has one bind group, which holds the status words only if its kernel uses them.
//! - The [`pool`] hands out its lowest-numbered buffer. So the same work gets the same buffers, and
//!   finds its [`bind_groups`] cached.
//! - A [`recording`] keeps the launches of step 4, and a replay repeats them without steps 1 to 3.
//!
//! A higher layer that needs state for each device keeps it in [`Gpu::extension`].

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
