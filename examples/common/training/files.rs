//! Finding the files of a data set, whatever the case of their names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{progress, text};

pub const PHOTO_EXTENSIONS: &[&str] = &["jpg", "jpeg", "png"];

/// The first of `names` that exists under `folder`, in any case. A name may hold slashes.
pub fn find(folder: &Path, names: &[impl AsRef<str>]) -> Option<PathBuf> {
    let child = |folder: PathBuf, name: &str| {
        let entries = || folder.read_dir().into_iter().flatten().flatten();
        let alike = || entries().filter(|entry| entry.file_name().eq_ignore_ascii_case(name));
        Some(folder.join(name))
            .filter(|path| path.exists())
            .or_else(|| alike().map(|entry| entry.path()).min())
    };
    names.iter().find_map(|name| name.as_ref().split('/').try_fold(folder.to_owned(), child))
}

/// The names in a list such as `train.txt`, one to a line, each once.
pub fn read_list(path: &Path) -> Result<Vec<String>> {
    let (text, mut seen) = (text::read(path)?, std::collections::HashSet::new());
    let names = text.lines().map(str::trim).filter(|name| !name.is_empty() && seen.insert(*name));
    let names = names.map(|name| text::check_decoded(name).map(|()| name.to_owned()));
    names.collect::<Result<_>>().with_context(|| format!("cannot read {}", path.display()))
}

/// The files of one kind in a folder, by their names without the extension.
pub struct Folder {
    path: PathBuf,
    extensions: &'static [&'static str],
    files: BTreeMap<String, PathBuf>,
}

impl Folder {
    /// Of two files with one stem, that with the earlier of `extensions` counts. Hidden files, such
    /// as the `._` twins that macOS leaves, do not.
    pub fn open(path: &Path, extensions: &'static [&'static str]) -> Result<Self> {
        let entries = path.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.with_context(|| format!("cannot list {}", path.display()))?;
        let mut found: Vec<_> = (entries.iter().map(|entry| entry.path()))
            .filter_map(|file| {
                let extension = file.extension()?;
                let rank =
                    extensions.iter().position(|known| extension.eq_ignore_ascii_case(known))?;
                Some((rank, file.file_stem()?.to_string_lossy().into_owned(), file))
            })
            .filter(|(_, stem, _)| !stem.starts_with('.'))
            .collect();
        found.sort();
        let files = found.into_iter().rev().map(|(_, stem, file)| (stem, file)).collect();
        Ok(Self { path: path.to_owned(), extensions, files })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Sorted.
    pub fn stems(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The file that a list calls `name`, which may have a photo's extension and folders before it.
    pub fn file(&self, name: &str) -> Result<&Path> {
        let last = name.rsplit(['/', '\\']).next().unwrap_or(name);
        let is_photo = |ending: &str| PHOTO_EXTENSIONS.contains(&&*ending.to_ascii_lowercase());
        let stem =
            last.rsplit_once('.').filter(|(_, ending)| is_photo(ending)).map_or(last, |cut| cut.0);
        let in_any_case = || self.files.iter().find(|(other, _)| other.eq_ignore_ascii_case(stem));
        let found = self.files.get(last).or(self.files.get(stem));
        match found.or_else(|| Some(in_any_case()?.1)) {
            Some(file) => Ok(file),
            None => {
                let usual = self.files.values().next().and_then(|file| file.extension()?.to_str());
                let missing = format!("{stem}.{}", usual.unwrap_or(self.extensions[0]));
                bail!("{} is missing", self.path.join(missing).display())
            }
        }
    }
}

/// Calls `read` for each of `items`, on all cores. Data sets are read through before training, so
/// that a damaged file does not end a run that is hours old.
pub fn read_all<I: Sync, T: Send>(
    label: &str,
    items: &[I],
    read: impl Fn(&I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let bar = progress::bar(label, items.len());
    // Each thread may hold a very large photo.
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    let read_part = |part: &[I]| -> Result<Vec<T>> {
        part.iter().map(|item| read(item).inspect(|_| bar.inc(1))).collect()
    };
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(cores).max(1));
        let threads: Vec<_> = parts.map(|part| scope.spawn(|| read_part(part))).collect();
        let mut all = Vec::new();
        for thread in threads {
            all.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(all)
    })
}
