//! Replacing a file so that, whenever the process dies, it is the old one or the new one.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use fs4::{FileExt, TryLockError};
use tempfile::NamedTempFile;

const SUFFIX: &str = ".partial";

/// A hidden file beside its target. It is removed if dropped before [`AtomicFile::commit`].
///
/// It stays locked while it is open, which tells it from one that a killed process left.
pub(crate) struct AtomicFile {
    file: NamedTempFile,
    target: PathBuf,
}

impl AtomicFile {
    /// Starts a new version of `path`, and removes the unfinished ones that killed processes left.
    /// A link stays a link, and the permissions stay as they are.
    pub fn new(path: &Path) -> io::Result<Self> {
        Self::start(path, remove_abandoned)
    }

    /// As [`new`](Self::new), but it does not list the folder, which may hold many files. A
    /// read-only target is an error.
    #[cfg(feature = "vision")]
    pub fn among_many(path: &Path) -> io::Result<Self> {
        if path.metadata().is_ok_and(|old| old.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }
        Self::start(path, |_, _| {})
    }

    fn start(path: &Path, tidy: fn(&Path, &str)) -> io::Result<Self> {
        let target = std::path::absolute(follow_links(path))?;
        let old = target.metadata().ok();
        let is_replaceable = old.as_ref().is_none_or(fs::Metadata::is_file);
        let (Some(folder), Some(name), true) =
            (target.parent(), target.file_name(), is_replaceable)
        else {
            return Err(io::Error::other("it is not a regular file; choose another name"));
        };
        if !folder.is_dir() {
            return Err(io::Error::other("its folder does not exist; create that first"));
        }
        // The name itself may be too long to add to.
        let prefix = format!(".inbounds-{:08x}-", crc32fast::hash(name.as_encoded_bytes()));
        tidy(folder, &prefix);
        // Unlike `tempfile_in`, this gives the permissions of any new file.
        let file = (tempfile::Builder::new().prefix(&prefix).suffix(SUFFIX))
            .make_in(folder, create_locked)?;
        if let Some(old) = old {
            // Some file systems have no permissions to set.
            let _ = file.as_file().set_permissions(old.permissions());
        }
        Ok(Self { file, target })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Puts the file in its target's place, once it is on the disk.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        if cfg!(windows) {
            // There, a lock would keep the target's readers out too.
            let _ = FileExt::unlock(self.file());
        }
        // Unlike `persist`, this can replace a file that a reader has open on Windows.
        fs::rename(self.file.path(), &self.target)?;
        // This makes the rename outlast a power cut, where the system lets a folder be opened.
        if let Some(Ok(folder)) = self.target.parent().map(File::open) {
            let _ = folder.sync_all();
        }
        Ok(())
    }
}

/// Has `write` fill `path`, which no reader sees until it is whole.
#[cfg(feature = "vision")]
pub(crate) fn write_whole<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut dyn io::Write) -> Result<(), E>,
) -> Result<(), E> {
    let fill = |file: &File| -> Result<(), E> {
        let mut writer = io::BufWriter::new(file);
        write(&mut writer)?;
        Ok(io::Write::flush(&mut writer)?)
    };
    if is_device(path) {
        return fill(&File::create(path)?);
    }
    let file = AtomicFile::among_many(path)?;
    fill(file.file())?;
    Ok(file.commit()?)
}

/// Whether `path` is a device or a pipe, such as `/dev/null`, which a rename would replace.
#[cfg(feature = "vision")]
pub(crate) fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|kind| !kind.is_file() && !kind.is_dir())
}

/// What a symbolic link points to, even if that does not exist yet.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(40).last().unwrap_or_default()
}

fn create_locked(path: &Path) -> io::Result<File> {
    let file = File::create_new(path)?;
    // Until it is locked, another writer may take it for abandoned. tempfile then tries a new name.
    if matches!(FileExt::try_lock(&file), Err(TryLockError::WouldBlock)) || !path.exists() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    Ok(file)
}

fn remove_abandoned(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_ours = (entry.file_name().to_str())
            .is_some_and(|name| name.starts_with(prefix) && name.ends_with(SUFFIX));
        if is_ours
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && !matches!(FileExt::try_lock_shared(&file), Err(TryLockError::WouldBlock))
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
