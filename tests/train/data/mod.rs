//! Label files as people save them, in folders as people arrange them.

mod formats;
mod layouts;
mod masks;

use inbounds::data::{DataOptions, Dataset};
use tempfile::TempDir;

use crate::{png, write};

/// A folder of these files. One with no contents is a photo of 60×40.
fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for &(name, contents) in files {
        let is_photo = contents.is_empty() && !name.ends_with(".txt") && !name.ends_with(".xml");
        write(folder.path(), name, if is_photo { png(60, 40) } else { contents.into() });
    }
    folder
}

fn open(files: &[(&str, &[u8])], options: DataOptions) -> inbounds::Result<Dataset> {
    Dataset::open_with(folder(files).path(), &options)
}

/// Each kind and its count, sorted.
fn oddities(dataset: &Dataset) -> Vec<(&str, usize)> {
    let mut all =
        Vec::from_iter(dataset.oddities().iter().map(|oddity| (oddity.kind, oddity.count)));
    all.sort();
    all
}
