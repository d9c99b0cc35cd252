//! Replacing a file so that, whenever the process dies, it is the old one or the new one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::NamedTempFile;

use crate::sync::lock;

const SUFFIX: &str = ".partial";

/// The names of this process's drafts, which are not litter.
static LIVE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A hidden file beside its target. It is removed if dropped before [`Draft::commit`].
pub(super) struct Draft {
    file: NamedTempFile,
    target: PathBuf,
    _listed: Listed,
}

struct Listed(PathBuf);

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&LIVE).retain(|path| *path != self.0);
    }
}

impl Draft {
    /// Starts a new version of `path`, and removes the drafts of it that killed processes left.
    pub fn new(path: &Path) -> io::Result<Self> {
        // A link stays a link, and what it points to is replaced.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let old = target.metadata().ok();
        let is_replaceable = old.as_ref().is_none_or(fs::Metadata::is_file);
        let (Some(folder), Some(name), true) =
            (target.parent(), target.file_name(), is_replaceable)
        else {
            return Err(io::Error::other("it is not a regular file; name a .safetensors file"));
        };
        if !folder.is_dir() {
            return Err(io::Error::other("its folder does not exist; create that first"));
        }
        // The name itself may be too long to add to.
        let prefix = format!(".inbounds-{:08x}-", crc32fast::hash(name.as_encoded_bytes()));
        let mut live = lock(&LIVE);
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_draft = name
                .to_str()
                .is_some_and(|name| name.starts_with(&prefix) && name.ends_with(SUFFIX));
            if is_draft && !live.iter().any(|path| path.ends_with(&name)) {
                let _ = fs::remove_file(entry.path());
            }
        }
        // Unlike `tempfile_in`, this gives the permissions of any new file.
        let create = |path: &Path| File::create_new(path);
        let file =
            tempfile::Builder::new().prefix(&prefix).suffix(SUFFIX).make_in(folder, create)?;
        if let Some(old) = old {
            // Some file systems have no permissions to set.
            let _ = file.as_file().set_permissions(old.permissions());
        }
        live.push(file.path().to_owned());
        Ok(Self { _listed: Listed(file.path().to_owned()), file, target })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Puts the draft in its target's place, once it is on the disk.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        fs::rename(self.file.path(), &self.target)?;
        // This makes the rename outlast a power cut, where the system lets a folder be opened.
        if let Some(Ok(folder)) = self.target.parent().map(File::open) {
            let _ = folder.sync_all();
        }
        Ok(())
    }
}
