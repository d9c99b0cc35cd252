//! From the paths on the command line to the files that it works on.

use std::io;
use std::path::{Path, PathBuf};

/// A file, or a path that should have led to some.
pub struct Entry {
    pub path: PathBuf,
    pub fault: Option<String>,
}

/// The files among `paths`, and in sorted order those under its folders that are of the `kind`
/// that `is_wanted`. The folder `out` is not entered on the way, since it holds results.
pub fn find(
    paths: &[PathBuf],
    out: Option<&Path>,
    kind: &str,
    is_wanted: &mut dyn FnMut(&Path) -> bool,
) -> Vec<Entry> {
    let out = out.and_then(|folder| folder.canonicalize().ok());
    let mut search = Search { out, is_wanted, ancestors: Vec::new(), entries: Vec::new() };
    for path in paths {
        let before = search.entries.len();
        search.visit(path);
        if search.entries.len() == before {
            let fault = Some(format!("this folder holds no {kind}"));
            search.entries.push(Entry { path: path.clone(), fault });
        }
    }
    search.entries
}

struct Search<'a> {
    is_wanted: &'a mut dyn FnMut(&Path) -> bool,
    out: Option<PathBuf>,
    /// The real paths of the folders being searched, outermost first.
    ancestors: Vec<PathBuf>,
    entries: Vec<Entry>,
}

impl Search<'_> {
    fn visit(&mut self, path: &Path) {
        let is_wanted = self.ancestors.is_empty() || !path.is_dir() && (self.is_wanted)(path);
        let fault = match path.metadata() {
            Ok(kind) if kind.is_dir() => match self.enter(path) {
                Ok(()) => return,
                Err(error) => Some(format!("cannot be searched: {error}")),
            },
            Ok(_) if is_wanted => None,
            Err(error) if is_wanted || error.kind() != io::ErrorKind::NotFound => {
                Some(format!("cannot be read: {error}"))
            }
            _ => return,
        };
        self.entries.push(Entry { path: path.to_owned(), fault });
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        let real = folder.canonicalize()?;
        if self.ancestors.contains(&real) {
            return Err(io::Error::other(format!("its links loop back to {}", real.display())));
        }
        if !self.ancestors.is_empty() && self.out.as_ref() == Some(&real) {
            return Ok(());
        }
        let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        // Hidden files include the `._NAME` that macOS leaves beside each file that it copies.
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        names.sort();
        self.ancestors.push(real);
        names.iter().for_each(|name| self.visit(&folder.join(name)));
        self.ancestors.pop();
        Ok(())
    }
}
