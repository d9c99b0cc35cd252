//! Your own WGSL kernels on tensors, with the library's robust access, budget and checker.
//!
//! ```
//! use inbounds::{Gpu, Tensor, custom::Kernel};
//!
//! let gpu = Gpu::new()?;
//! let kernel = Kernel::new(&gpu, "scale", "
//!     @group(0) @binding(0) var<storage, read> input: array<f32>;
//!     @group(0) @binding(1) var<storage, read_write> output: array<f32>;
//!     @group(0) @binding(2) var<uniform> factor: f32;
//!
//!     @compute @workgroup_size(64)
//!     fn main(@builtin(global_invocation_id) id: vec3<u32>) {
//!         if id.x < arrayLength(&output) {
//!             output[id.x] = factor * input[id.x];
//!         }
//!     }
//! ")?;
//! let x = Tensor::from_slice(&gpu, [3], &[1.0f32, 2.0, 3.0])?;
//! let [y] = kernel
//!     .launch(x.len().div_ceil(64))
//!     .input("input", &x)
//!     .output("output", x.shape())
//!     .param("factor", 2.0)
//!     .run()?;
//! assert_eq!(y.to_vec::<f32>()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), inbounds::Error>(())
//! ```
//!
//! # Bindings and parameters
//!
//! Everything is matched by name, so group and binding numbers do not matter. Give each declaration
//! once.
//!
//! | In the shader | Give it with |
//! |---|---|
//! | `var<storage, read>` | [`Launch::input`] |
//! | `var<storage, read_write>` | [`Launch::output`] or [`Launch::output_from`] |
//! | A member of the `var<uniform>` struct, or a uniform that is no struct | [`Launch::param`] |
//!
//! A tensor is a flat row-major array, so pass sizes as parameters. Its binding may hold scalars,
//! atomics, `vec2`, `vec4` or structs, either all `f32` or all integers. It may have no gaps, so no
//! `vec3`. `u32` bindings take and give `i32` tensors. `arrayLength` is exact, and zero for an
//! empty tensor.
//!
//! # When a kernel goes wrong
//!
//! | Mistake | On every backend | With the [checker](crate::GpuOptions::check) |
//! |---|---|---|
//! | A read out of range | Gives zero. A whole struct, array or matrix is the first element | `Error::OutOfRange` |
//! | A write or atomic out of range | Is dropped | `Error::OutOfRange` |
//! | An output element is left out | It is zero | `Error::Unwritten` |
//! | Loops pass the [limit](Kernel::loop_limit), or never end | `Error::LoopLimit` | `Error::LoopLimit` |
//!
//! These errors come when you read an output, or anything computed from it.
//!
//! # Limits
//!
//! The library cannot split a kernel that it does not understand, so it refuses what does not fit.
//! The names below are fields of [`Gpu::limits`].
//!
//! | What | Limit |
//! |---|---|
//! | Storage bindings | 7, at least one of them an output |
//! | One tensor | `binding_bytes`, usually at least 128 MiB |
//! | One element of a runtime-sized array | 64 values |
//! | Uniforms | One, of at most 512 bytes |
//! | Workgroups | `workgroups_per_dimension` on each axis, and 2³² invocations in all |
//! | One workgroup | 256 invocations (a shared device may allow more), and `workgroup_memory_bytes` |
//! | Variables of one invocation | 32 KiB |
//! | Language | Core WGSL: no textures, `f16` or subgroups. An `override` takes its default. Names that start with `inbounds_` are reserved |
//!
//! Keep one launch well under two seconds. Otherwise the system's watchdog may reset the card,
//! which gives [`Error::DeviceLost`](crate::Error::DeviceLost).
//!
//! Arithmetic is WGSL's own, which promises less than IEEE 754. A GPU may regroup sums, flush
//! subnormal values, divide a few units off, and assume that no NaN occurs.

mod gradient;
mod launch;
mod param;

use std::fmt;
use std::sync::Arc;

pub use gradient::with_gradient;
pub use launch::Launch;
pub use param::Param;

use crate::gpu::Program;
use crate::{Gpu, Result};

/// A compute shader for one device. Clones are cheap, and threads may share one.
#[derive(Clone)]
pub struct Kernel {
    // Declared before `gpu`, so that its pipelines go before the device closes.
    pub(crate) program: Arc<Program>,
    gpu: Gpu,
    loop_limit: Option<u32>,
}

/// How many workgroups to launch. Write `n`, `[x, y]` or `[x, y, z]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workgroups([usize; 3]);

impl Kernel {
    /// Checks `source`, whose entry point is `main` or its only one. Errors carry `name`, and
    /// show the line. The driver compiles it at the first launch, so keep the `Kernel`.
    ///
    /// It may declare up to seven storage buffers and one uniform. They are found by name, so
    /// their group and binding numbers do not matter.
    pub fn new(gpu: &Gpu, name: &str, source: &str) -> Result<Self> {
        let program = Arc::new(Program::new(gpu, name, source)?);
        Ok(Self { program, gpu: gpu.clone(), loop_limit: None })
    }

    /// The most iterations of one invocation, over all its loops; a `for` of `n` rounds counts
    /// `n + 1`. Past it, the loops end and the outputs give
    /// [`Error::LoopLimit`](crate::Error::LoopLimit), as they do past a driver's own lower limit.
    ///
    /// The default is 262,144. Under the checker it is 60,000, which every driver allows.
    /// Mesa 22's lavapipe silently ends loops after 65,535 iterations. Each invocation tests for
    /// that as it ends, so a result there is right or an error too.
    #[must_use]
    pub fn loop_limit(self, iterations: u32) -> Self {
        Self { loop_limit: Some(iterations), ..self }
    }

    /// Starts describing a launch. Give it every binding and parameter, then [`Launch::run`] it.
    pub fn launch(&self, workgroups: impl Into<Workgroups>) -> Launch<'_> {
        Launch::new(self, workgroups.into().0)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({:?})", self.program.name)
    }
}

impl From<usize> for Workgroups {
    fn from(x: usize) -> Self {
        Self([x, 1, 1])
    }
}

impl From<[usize; 2]> for Workgroups {
    fn from([x, y]: [usize; 2]) -> Self {
        Self([x, y, 1])
    }
}

impl From<[usize; 3]> for Workgroups {
    fn from(grid: [usize; 3]) -> Self {
        Self(grid)
    }
}
