//! The safetensors files that `--out` writes.

use std::path::Path;

use crate::files::{Writable, write_tensors};
use crate::nn::Weights;
use anyhow::{Context, Result, ensure};

/// The metadata key that tells a result file from any other. Its value is the format's version.
pub const MARK: &str = "inbounds_results";

/// Only earlier results may be replaced. That keeps every case, model and input safe.
pub fn check_replaceable(target: &Path) -> Result<()> {
    let is_results = || Weights::open(target).is_ok_and(|file| file.metadata().contains_key(MARK));
    ensure!(
        target.symlink_metadata().is_err() || is_results(),
        "--out would overwrite {}, which is not a result file; choose another place",
        target.display()
    );
    Ok(())
}

/// Makes the folder of `target`, and replaces it atomically.
pub fn write<'a, T: Writable + 'a>(
    target: &Path,
    tensors: impl IntoIterator<Item = (&'a str, &'a T)>,
) -> Result<()> {
    (target.parent().map_or(Ok(()), std::fs::create_dir_all))
        .with_context(|| format!("cannot write {}", target.display()))?;
    Ok(write_tensors("--out", target, tensors, [(MARK.into(), "1".into())].into())?)
}
