//! Writing files whole or not at all.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Writes beside `path` and then renames, so that no reader ever sees a part of the file.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill = |file: &File| -> Result<()> {
        let mut writer = BufWriter::new(file);
        write(&mut writer)?;
        Ok(writer.flush()?)
    };
    let written = match is_device(path) {
        true => File::create(path).map_err(Into::into).and_then(|file| fill(&file)),
        false => temporary_beside(path).and_then(|temporary| {
            fill(temporary.as_file())?;
            temporary.persist(through_links(path))?;
            Ok(())
        }),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Such as `/dev/null`, which a rename would replace.
fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|kind| !kind.is_file() && !kind.is_dir())
}

fn through_links(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn temporary_beside(path: &Path) -> Result<NamedTempFile> {
    let path = std::path::absolute(through_links(path))?;
    let folder = path.parent().context("it has no folder")?;
    ensure!(folder.is_dir(), "the folder {} does not exist", folder.display());
    // The default would be a file that only its owner may read.
    Ok(tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?)
}
