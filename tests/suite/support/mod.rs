//! Devices, seeded data and comparisons.

mod array;
mod gradients;
mod warnings;

use std::sync::LazyLock;

pub use array::{Array, Random, indices};
pub use gradients::{check_gradients, check_slopes};
use inbounds::{AdapterKind, Gpu, GpuOptions, Limits, Result, Tensor, internals};
use proptest::test_runner::{Config, RngSeed};
pub use testkit::damage::damaged;
pub use warnings::with_warnings;

/// Whose policy the tests' devices have: a card's, unless `INBOUNDS_TEST_POLICY` is `software`.
pub fn policy() -> AdapterKind {
    match std::env::var("INBOUNDS_TEST_POLICY").as_deref() {
        Ok("software") => AdapterKind::Software,
        Ok("card" | "") | Err(_) => AdapterKind::Discrete,
        Ok(other) => panic!("INBOUNDS_TEST_POLICY is {other:?}, but must be card or software"),
    }
}

/// Opens a device of its own. A missing adapter fails the test.
pub fn open(options: GpuOptions) -> Gpu {
    open_as(policy(), options)
}

/// The same, with the policy of this `kind` of adapter.
pub fn open_as(kind: AdapterKind, options: GpuOptions) -> Gpu {
    warnings::capture();
    Gpu::with_options(internals::with_policy_of(kind, options))
        .unwrap_or_else(|error| panic!("{error}"))
}

/// WebGPU's default limits on sizes, with loops as long as the device's policy allows.
pub fn default_limits() -> Limits {
    let mut limits = Limits::webgpu();
    limits.loop_steps = u64::MAX;
    limits
}

/// The shared device, within [`default_limits`].
pub fn gpu() -> &'static Gpu {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| open(GpuOptions::new().limits(default_limits())));
    &GPU
}

/// Limits so low that even small tensors span buffers and small work is split.
pub fn tiny_limits() -> Limits {
    let mut limits = Limits::webgpu();
    limits.binding_bytes = 4096;
    limits.buffer_bytes = 10_240;
    limits.workgroups_per_dimension = 3;
    limits.loop_steps = 96;
    limits.sum_terms = 24;
    limits.submission_work = 1 << 21;
    limits
}

/// The shared device, and one with [`tiny_limits`].
pub fn gpus() -> [&'static Gpu; 2] {
    static TINY: LazyLock<Gpu> = LazyLock::new(|| open(GpuOptions::new().limits(tiny_limits())));
    [gpu(), &TINY]
}

/// A property test of this many cases, the same ones on every run.
pub fn seeded(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(0x1b0_0d5);
    Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 64, ..Config::default() }
}

/// The bits of a float tensor, for results that must repeat exactly.
pub fn bits(tensor: &Tensor) -> Vec<u32> {
    tensor.to_vec::<f32>().unwrap().into_iter().map(f32::to_bits).collect()
}

/// Asserts that a call fails with this variant of `Error`, and says all of `words`.
macro_rules! assert_refused {
    ($result:expr, $variant:ident, $words:expr) => {{
        let error = $crate::support::refusal($result, &$words);
        assert!(matches!(error, inbounds::Error::$variant { .. }), "{error:?}");
    }};
}
pub(crate) use assert_refused;

#[track_caller]
pub fn refusal<T>(result: Result<T>, words: &[&str]) -> inbounds::Error {
    let Err(error) = result else { panic!("the call succeeded, but should say {words:?}") };
    for word in words {
        assert!(error.to_string().contains(word), "{error:?} does not say {word:?}");
    }
    error
}

/// Runs `work` on `count` threads that start together, and gives each its number.
pub fn on_threads<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count);
    let run = |thread| {
        start.wait();
        work(thread)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|thread| scope.spawn(move || run(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

const CHILD: &str = "INBOUNDS_TEST_CHILD";

/// Whether [`run_as_child`] started this process.
pub fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// Runs the test `name` in a process of its own, asserts that it passes, and returns its output.
pub fn run_as_child(name: &str, environment: &[(&str, &str)]) -> String {
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", name, "--nocapture", "--include-ignored"]);
    let output = child.env(CHILD, "1").envs(environment.iter().copied()).output().unwrap();
    let [text, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}{errors}");
    text.into_owned()
}
