//! Reading and replacing a tuning file that other processes may be using too.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use super::format::{self, Contents, Entry, MAX_BYTES};
use crate::files::{AtomicFile, FileLock, follow_links};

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
    let path = &follow_links(path);
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    // The file itself is replaced, so it cannot carry the lock.
    let mut lock_path = path.as_os_str().to_owned();
    lock_path.push(".inbounds-lock");
    let _lock = FileLock::acquire(lock_path.into())?;
    let mut entries = read(path)?.unwrap_or_default().entries;
    change(&mut entries);

    if fs::metadata(path).is_ok_and(|metadata| metadata.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    let output = AtomicFile::new(path)?;
    output.file().write_all(format::print(&entries).as_bytes())?;
    output.commit()
}
