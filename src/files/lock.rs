//! A lock between processes, which the system releases if its holder dies.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use fs4::{FileExt, TryLockError};

/// A lock is held for milliseconds, but its holder may have been suspended.
const TIMEOUT: Duration = Duration::from_secs(20);

/// An exclusive lock on a file that exists only to be locked.
pub(crate) struct FileLock {
    file: File,
    path: PathBuf,
}

impl FileLock {
    /// Waits for the lock. On a file system that has no locks, it keeps nobody out.
    pub fn acquire(path: PathBuf) -> io::Result<Self> {
        let start = Instant::now();
        while start.elapsed() < TIMEOUT {
            if let Some(lock) = Self::try_acquire(&path)? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Err(io::Error::other(format!("another process keeps {} locked", path.display())))
    }

    /// The lock, unless another has it.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::options().read(true).append(true).create(true).open(path) {
            // It may be another user's.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                File::open(path).map_err(|_| error)?
            }
            file => file?,
        };
        let is_busy = matches!(FileExt::try_lock(&file), Err(TryLockError::WouldBlock));
        Ok((!is_busy && is_still_at(&file, path)).then(|| Self { file, path: path.into() }))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough if a child process has inherited the file.
        let _ = FileExt::unlock(&self.file);
    }
}

/// False if the last holder removed `file` between our opening it and our locking it.
#[cfg(unix)]
fn is_still_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    matches!((file.metadata(), path.metadata()), (Ok(open), Ok(named)) if open.ino() == named.ino())
}

/// Here the file is never removed, since Rust cannot tell it from its successor.
#[cfg(not(unix))]
fn is_still_at(_: &File, _: &Path) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_under_the_lock_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let count = folder.path().join("count");
        fs::write(&count, "0").unwrap();
        let increment = || {
            let _lock = FileLock::acquire(folder.path().join("lock")).unwrap();
            let old: u32 = fs::read_to_string(&count).unwrap().parse().unwrap();
            std::thread::yield_now();
            fs::write(&count, (old + 1).to_string()).unwrap();
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..100).for_each(|_| increment()));
            }
        });
        assert_eq!(fs::read_to_string(&count).unwrap(), "400");
    }
}
