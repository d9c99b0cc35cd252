//! How a device is opened, from code and from the environment.

use std::path::PathBuf;
use std::time::Duration;

use super::{AdapterKind, Backend, Limits, Precision};
use crate::{Error, Result};

/// Options for [`Gpu::with_options`](crate::Gpu::with_options). What is set here wins over the
/// environment.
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
    pub fn adapter_index(mut self, index: usize) -> Self {
        self.adapter_index = Some(index);
        self
    }

    /// The bytes that tensors, scratch, staging and the pool may take together, as
    /// `INBOUNDS_MEMORY_BUDGET` sets them.
    pub fn memory_budget(mut self, bytes: u64) -> Self {
        self.memory_budget = Some(bytes);
        self
    }

    /// Turns the checker on or off, as `INBOUNDS_CHECK` does.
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
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Whether to time every method of a convolution when it is first met, and
    /// keep the fastest, as `INBOUNDS_TUNE` says. That first call waits, for seconds.
    pub fn tune(mut self, tune: bool) -> Self {
        self.tune = Some(tune);
        self
    }

    /// Uses the winners in this file, as `INBOUNDS_TUNING_FILE` does. With [`tune`](Self::tune),
    /// new ones are added to it; without, it is only read. A problem with it is only a warning.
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
