//! The safetensors files that `--out` writes.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use inbounds::nn::Weights;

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

/// Writes beside `target` and then renames, so that no reader ever sees a part of the file.
pub fn write(
    target: &Path,
    tensors: impl IntoIterator<Item = (impl AsRef<str> + Ord + Display, impl safetensors::View)>,
) -> Result<()> {
    let write = || -> Result<()> {
        let bytes = safetensors::serialize(tensors, Some([(MARK.into(), "1".into())].into()))?;
        let folder = target.parent().context("it has no folder")?;
        std::fs::create_dir_all(folder)?;
        // The default would be a file that only its owner may read.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.write_all(&bytes)?;
        file.persist(target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", target.display()))
}
