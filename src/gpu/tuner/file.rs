//! Reading and replacing a tuning file that other processes may be using too.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::format::{self, Contents, Entry, MAX_BYTES};

/// A lock is held for milliseconds, so one this old was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(10);

/// For a moment, Windows denies access to the name of a file that is being removed.
const REMOVAL: Duration = Duration::from_millis(if cfg!(windows) { 250 } else { 0 });

/// `None` if there is no such file.
pub(super) fn read(path: &Path) -> io::Result<Option<Contents>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error),
        // Opening a pipe could wait for ever.
        Ok(metadata) if !metadata.is_file() => return Err(io::Error::other("it is not a file")),
        Ok(_) => {}
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    format::parse(&bytes).map(Some).map_err(io::Error::other)
}

/// Lets `change` edit the entries that the file has now, and replaces it in one step. A file
/// that [`read`] refuses is left alone.
pub(super) fn update(path: &Path, change: impl FnOnce(&mut Vec<Entry>)) -> io::Result<()> {
    // Nothing is created beside a file that is not ours.
    read(path)?;
    let path = &through_links(path);
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let _lock = lock(path)?;
    let mut entries = read(path)?.unwrap_or_default().entries;
    change(&mut entries);

    let permissions = fs::metadata(path).ok().map(|metadata| metadata.permissions());
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(io::Error::other("it is read-only"));
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let (draft, mut file) = Sidecar::create(path, &format!("{}-{now}", std::process::id()))?;
    file.write_all(format::print(&entries).as_bytes())?;
    if let Some(permissions) = permissions {
        file.set_permissions(permissions)?;
    }
    file.sync_all()?;
    drop(file);
    fs::rename(&draft.0, path)
}

/// What a symbolic link points to, even if that does not exist yet, so that the link survives.
fn through_links(path: &Path) -> PathBuf {
    let target = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), target).take(40).last().unwrap_or_default()
}

/// A file beside the tuning file, which is removed when this is dropped.
struct Sidecar(PathBuf);

impl Sidecar {
    fn path(beside: &Path, purpose: &str) -> PathBuf {
        let mut name = beside.as_os_str().to_owned();
        name.push(format!(".inbounds-{purpose}"));
        name.into()
    }

    fn create(beside: &Path, purpose: &str) -> io::Result<(Self, File)> {
        let path = Self::path(beside, purpose);
        File::create_new(&path).map(|file| (Self(path), file))
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Keeps other writers out. If two ever get in at once, an entry is lost, but the file is whole.
fn lock(path: &Path) -> io::Result<Sidecar> {
    let (start, theirs) = (Instant::now(), Sidecar::path(path, "lock"));
    loop {
        match Sidecar::create(path, "lock") {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && start.elapsed() < REMOVAL => {}
            result => return result.map(|(lock, _)| lock),
        }
        if start.elapsed() > 2 * ABANDONED {
            return Err(io::Error::other(format!("{} is in the way", theirs.display())));
        }
        // A time in the future counts too, or a clock that was set back would keep the lock.
        let made = fs::symlink_metadata(&theirs).and_then(|metadata| metadata.modified());
        if made
            .is_ok_and(|made| made.elapsed().unwrap_or_else(|ahead| ahead.duration()) > ABANDONED)
        {
            let _ = fs::remove_file(&theirs);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
