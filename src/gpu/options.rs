//! How a device is opened, from code and from the environment.

use std::path::PathBuf;
use std::time::Duration;

use super::{AdapterKind, Backend, Limits, Precision};
use crate::{Error, Result};

/// Options for [`Gpu::with_options`](crate::Gpu::with_options). What is set here wins over the
/// environment.
///
/// ```
/// use inbounds::{Gpu, GpuOptions};
///
/// let gpu = Gpu::with_options(GpuOptions::new().memory_budget(512 << 20).check(true))?;
/// assert_eq!(gpu.memory().budget, 512 << 20);
/// # Ok::<(), inbounds::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GpuOptions {
    pub(super) backend: Option<Backend>,
    pub(super) adapter_name: Option<String>,
    pub(super) adapter_index: Option<usize>,
    pub(super) limits: Option<Limits>,
    precision: Option<Precision>,
    memory_budget: Option<u64>,
    check: Option<bool>,
    timeout: Option<Duration>,
    tune: Option<bool>,
    tuning_file: Option<PathBuf>,
    /// The kind of adapter whose policy a test wants.
    pub(super) policy: Option<AdapterKind>,
}

impl GpuOptions {
    /// The best adapter, with the settings of the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Considers only adapters of this backend, as `WGPU_BACKEND` does.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// Considers only adapters whose name contains this, in any case, as `WGPU_ADAPTER_NAME` does.
    pub fn adapter_name(mut self, name: impl Into<String>) -> Self {
        self.adapter_name = Some(name.into());
        self
    }

    /// Opens this entry of [`Gpu::adapters`](crate::Gpu::adapters), which tells twin cards apart.
    ///
    /// `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` are then ignored.
    pub fn adapter_index(mut self, index: usize) -> Self {
        self.adapter_index = Some(index);
        self
    }

    /// The bytes that tensors, scratch, staging, packed weights and the pool of idle buffers may
    /// take together, as `INBOUNDS_MEMORY_BUDGET` sets them. [`Gpu::memory`](crate::Gpu::memory)
    /// gives their use.
    ///
    /// The budget leaves out about 4 MiB of fixed buffers, compiled kernels, the driver's own
    /// memory, and all that is on the host. It does not know of other programs or other `Gpu`s.
    ///
    /// # The default
    ///
    /// | Adapter | Budget |
    /// |---|---|
    /// | A GPU | 85% of what the system allows this process when the device opens |
    /// | A software driver | Half the host's memory |
    ///
    /// The system's figure is Vulkan's heap budget, DXGI's budget, or Metal's recommended working
    /// set. Without one, it is the heap's size. On an integrated GPU it covers all heaps, and is at
    /// most the host's or the container's memory. If the heap is unknown too, the budget is half
    /// the host's memory on an integrated GPU, and 2 GiB on any other.
    ///
    /// # When it is short
    ///
    /// Everything but tensors is freed first, and a call may work in smaller pieces, with the same
    /// bits. If that is not enough, it gives [`Error::Budget`]. Nothing leaks, and a retry is
    /// right.
    ///
    /// Threads share the budget, so one thread's tensors can make another's call fail. Memory that
    /// another thread has dropped never does. While one thread waits to get memory back, the
    /// others' allocations wait too.
    ///
    /// # What a call needs
    ///
    /// - Scratch comes in pieces of at most 64 MiB, and at most a sixteenth of the explicit budget
    ///   or the heap. That size does not follow free memory, so a call can fail that smaller pieces
    ///   would have let through.
    /// - Beside its inputs and results, a call needs at most a quarter of the explicit budget or
    ///   the heap, unless its scratch cannot be cut: see below.
    /// - A buffer is rounded up by at most an eighth, or to 256 bytes. Reading a tensor needs 256
    ///   free bytes.
    ///
    /// | Operator | Scratch that cannot be cut |
    /// |---|---|
    /// | A backward pass | The gradients between its operators. That of a broadcast operand has the result's shape before it is summed |
    /// | A strided convolution's input gradient | At least one row of every image |
    /// | Tracked max ROI pooling | The places of its maxima |
    /// | NMS, the dense CRF | An amount for each box, or each pixel |
    /// | `gather`, `top_k`, `resize` | See each |
    /// | A loss | Its terms, before it sums them. A Dice loss also holds its probabilities |
    /// | Cross-entropy | With label smoothing, several tensors of the logits' size. With class weights or a focal factor, several of the labels' size |
    /// | A norm | A few words for every 64 values, and at least for each group |
    /// | Broadcasting | Rarely, an expanded copy of an operand: see [`ops::add`](crate::ops::add). The gradient of a `matmul` that broadcasts its batch may need one too |
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.memory_budget = Some(bytes);
        self
    }

    /// Turns the checker on or off, as `INBOUNDS_CHECK` does.
    ///
    /// Bounds checks keep a stray access from crashing, but they also hide it, and each backend
    /// hides it differently. The checker turns it into an error, as `cuda-memcheck` does for CUDA.
    /// It covers the library's kernels and [your own](crate::custom). Kernels then compile and run
    /// more slowly, so use it in tests and while debugging.
    ///
    /// # What it finds
    ///
    /// | Error | Cause |
    /// |---|---|
    /// | [`Error::OutOfRange`] | A load, store or atomic past either end of an array, vector or matrix, in any address space or held by value. A stray write is dropped |
    /// | [`Error::Unwritten`] | A kernel loads, or the host reads back, an element that nothing has written |
    /// | [`Error::LoopLimit`] | One invocation runs more than 60,000 loop iterations. Mesa 22's lavapipe silently ends loops soon after that |
    ///
    /// ```text
    /// kernel gather: reads values[1000000000], out of range: its length is 3
    ///   line 9: gathered[id.x] = values[indices[id.x]];
    /// ```
    ///
    /// The error comes when you read that launch's output, or anything computed from it. Other
    /// tensors and the device are unaffected. In one of the library's kernels, the place is a file
    /// and a line of `shaders/`.
    ///
    /// A launch reports one finding: the first fault of the first invocation to finish with one.
    /// Indices count elements of the shader's array, so an `array<vec4<f32>>` counts vectors.
    /// `tile[_]` is a row of `tile`. The library may split its own work into launches that each see
    /// a part of a tensor. The index is then in the whole tensor, and `length` is where the part
    /// ends.
    ///
    /// # What it misses
    ///
    /// - An index that is wrong but in range, and races between invocations.
    /// - A second fault in a launch. Fix the first and run again.
    /// - Unwritten elements of a struct in workgroup memory, or of an array of more than 64
    ///   elements that is loaded whole.
    /// - Unwritten elements of a tensor whose data holds the bits `0x7fdeadbe`. The checker fills
    ///   fresh memory with that NaN.
    /// - In the library's kernels: a read of element 0 of an empty tensor, and an access just
    ///   before a launch's part of a tensor, since a binding starts on a multiple of 256 bytes.
    pub fn check(mut self, check: bool) -> Self {
        self.check = Some(check);
        self
    }

    /// The precision of calls that are in no [scope](Precision::scope), as `INBOUNDS_PRECISION`
    /// sets it.
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = Some(precision);
        self
    }

    /// Lowers the device's limits to these. A value above the adapter's own has no effect.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Some(limits);
        self
    }

    /// How long a wait may see no submission finish before the device counts as lost.
    /// The default is five minutes.
    ///
    /// It does not cover a call that blocks inside the driver, as a submission does on lavapipe.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Turns autotuning on or off, as `INBOUNDS_TUNE` does. It is off by default, and under the
    /// checker.
    ///
    /// A convolution has several methods, and by default a heuristic chooses one. Autotuning
    /// measures them on this device instead, and keeps the winner while the device is open. Matrix
    /// products are not tuned: their tile follows from their sizes.
    ///
    /// Tune once into a [file](Self::tuning_file), with a release build on an idle machine. From
    /// then on, give only the file:
    ///
    /// ```sh
    /// INBOUNDS_TUNE=1 INBOUNDS_TUNING_FILE=tuning.jsonl ./your-program
    /// INBOUNDS_TUNING_FILE=tuning.jsonl ./your-program
    /// ```
    ///
    /// Methods add in different orders, so a tuned result may differ from an untuned one in its
    /// last bits. Tuning matters on RDNA3 with Mesa 22.3's RADV, where the largest tiles spill
    /// registers.
    ///
    /// # The first call
    ///
    /// Each of a layer's three passes is a problem. The call that first meets one waits, for
    /// seconds, while every method is compiled and tried. Other threads that meet it wait too, and
    /// get the same winner.
    ///
    /// 1. The tuner makes a benchmark of seeded random data, and never reads your tensors. A large
    ///    problem is cut down, pixels first, until its work is a quarter of one submission and its
    ///    tensors fit one piece of [scratch](Self::memory_budget).
    /// 2. It checks samples of the plainest method's result against the definition, on the host. It
    ///    then checks every other result against that one, within 10⁻⁴ of the largest value. Where
    ///    two differ, the definition decides. A wrong method is rejected with a warning. If all are
    ///    wrong, the call fails.
    /// 3. It times each method once, without compilation or packing, and gives the close ones up to
    ///    four more rounds. It chooses its [clock](crate::Clock) as the profiler does. The
    ///    heuristic's method stays unless another is 3% faster.
    ///
    /// The benchmark counts against the budget and in its peak, and is freed before your call runs.
    /// A method that fails or does not fit is skipped. If the benchmark itself does not fit, the
    /// heuristic's method is used while the device is open, and nothing is saved.
    ///
    /// # Buckets
    ///
    /// One winner serves a bucket of problems, so an image pyramid or a changing number of ROIs
    /// tunes only a few times.
    ///
    /// | Part of a problem | In its bucket |
    /// |---|---|
    /// | Pass, kernel size, stride, dilation, groups, channels, and whether Winograd and `f16` may be used | Exact |
    /// | Output pixels of all images | Up to 64, 256 and so on to 65,536, or more |
    /// | Output width | Up to 16, or more |
    /// | Padding, bias, activation, residual | Ignored |
    pub fn tune(mut self, tune: bool) -> Self {
        self.tune = Some(tune);
        self
    }

    /// Uses the winners in this file, as `INBOUNDS_TUNING_FILE` does. With [`tune`](Self::tune),
    /// other problems are measured and added to it. Without, they get the heuristic's method, and
    /// the file is only read.
    ///
    /// The file is read when the device first runs a convolution. A layer's first call compiles its
    /// winners for all sizes, so without `tune` a new image size still compiles nothing.
    ///
    /// # The format, version 1
    ///
    /// The file is JSON Lines: a header, and then one line for each winner, oldest first. A
    /// byte-order mark, UTF-16, CRLF and blank lines are accepted.
    ///
    /// ```json
    /// {"format": "inbounds-tuning", "version": 1}
    /// {"problem": "…", "method": "tiled-64x64", "adapter": "…", "driver": "…", "kernels": "…"}
    /// ```
    ///
    /// | Key | Value |
    /// |---|---|
    /// | `problem` | The bucket. A `correlation` is a forward pass or an input gradient |
    /// | `method` | The winner |
    /// | `adapter` | The adapter's name, backend and kind |
    /// | `driver` | The driver's version, or the system's where it has none, and the shader compiler |
    /// | `kernels` | A hash of the library's convolution shaders |
    ///
    /// An entry counts only where `adapter`, `driver` and `kernels` all match, so several devices
    /// and machines can share one file. The names of problems and methods may change between
    /// releases.
    ///
    /// # Trouble with the file
    ///
    /// It never fails a call. Each kind gives one warning.
    ///
    /// | Trouble | Outcome |
    /// |---|---|
    /// | An entry of this adapter has another driver or other kernels | It is ignored, but kept |
    /// | An entry names a method that its problem does not have | It is ignored, and replaced when that problem is tuned |
    /// | A line is damaged | It is ignored, and dropped at the next write |
    /// | Another version, no valid header, or over 4 MiB | The whole file is ignored, and never replaced |
    /// | The path cannot be written | Winners are kept while the device is open |
    ///
    /// # Saving
    ///
    /// Each new winner is saved at once, and missing folders are created. The writer takes the lock
    /// `FILE.inbounds-lock`, reads the file again, and renames a new one over it. So readers never
    /// see half a file, and processes keep each other's entries. If two tune the same problem, the
    /// first to save decides for both.
    ///
    /// The system releases the lock of a process that dies. On Windows the empty lock file stays.
    /// Near 2 MiB, which is about 6,000 entries, the oldest are dropped.
    pub fn tuning_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.tuning_file = Some(path.into());
        self
    }

    pub(super) fn chosen_tune(&self) -> Result<bool> {
        Ok(setting(self.tune, "INBOUNDS_TUNE", "1 or 0", parse_switch)?.unwrap_or(false))
    }

    pub(super) fn chosen_tuning_file(&self) -> Option<PathBuf> {
        // Not through `variable`, which would mangle a path that is not Unicode.
        let path = self.tuning_file.clone().map(PathBuf::into_os_string);
        let path = path.or_else(|| std::env::var_os("INBOUNDS_TUNING_FILE"))?;
        (!path.to_string_lossy().trim().is_empty()).then(|| path.into())
    }

    pub(super) fn chosen_timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(300))
    }

    pub(super) fn chosen_budget(&self) -> Result<Option<u64>> {
        let expected = "a size such as 512MiB, 2GiB or 1000000";
        setting(self.memory_budget, "INBOUNDS_MEMORY_BUDGET", expected, parse_bytes)
    }

    pub(super) fn chosen_precision(&self) -> Result<Precision> {
        let parse = |text: &str| text.parse().ok();
        Ok(setting(self.precision, "INBOUNDS_PRECISION", "f32 or f16", parse)?.unwrap_or_default())
    }

    pub(super) fn chosen_check(&self) -> Result<bool> {
        Ok(setting(self.check, "INBOUNDS_CHECK", "1 or 0", parse_switch)?.unwrap_or(false))
    }
}

/// The value from code, or else from the environment variable `name`.
pub(super) fn setting<T>(
    from_code: Option<T>,
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    match (from_code, variable(name)) {
        (None, Some(text)) => parse(&text).map(Some).ok_or_else(|| Error::InvalidArgument {
            op: "Gpu::new",
            message: format!("{name} is {text:?}, but must be {expected}"),
        }),
        (value, _) => Ok(value),
    }
}

/// An environment variable; a blank one counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    let text = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!text.is_empty()).then_some(text)
}

fn parse_switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

fn parse_bytes(text: &str) -> Option<u64> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let scale: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return None,
    };
    let bytes = number.parse::<f64>().ok()? * scale as f64;
    (1.0..u64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::parse_bytes;

    #[test]
    fn sizes_read_as_people_write_them() {
        for (text, bytes) in [
            ("512MiB", 512 << 20),
            ("512 mib", 512 << 20),
            ("1.5GiB", 3 << 29),
            ("2G", 2 << 30),
            ("3MB", 3_000_000),
            ("4096", 4096),
        ] {
            assert_eq!(parse_bytes(text), Some(bytes), "{text}");
        }
        for text in ["lots", "-1", "0", "1,5GiB", "MiB", "1e400", "99999999999TiB", "1.2.3"] {
            assert_eq!(parse_bytes(text), None, "{text}");
        }
    }
}
