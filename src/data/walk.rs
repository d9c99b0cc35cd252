//! The pictures and the text files under a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::oddities::{self, Oddities};
use super::paths::{PHOTOS, extension, folders, name};

const MOST_FILES: usize = 2_000_000;
const OTHER_PHOTOS: [&str; 11] =
    ["heic", "heif", "avif", "gif", "jxl", "jp2", "dng", "ppm", "pgm", "tga", "dcm"];
const TEXTS: [&str; 8] = ["xml", "txt", "json", "yaml", "yml", "names", "labels", "csv"];
/// What training and `inbounds predict` draw.
const OWN_PICTURES: [&str; 3] = [".detections.png", ".comparison.png", ".values.png"];

/// Both lists are sorted.
pub fn pictures_and_texts(root: &Path, oddities: &mut Oddities) -> Result<[Vec<PathBuf>; 2]> {
    let (mut pictures, mut texts) = (Vec::new(), Vec::new());
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let walk = walk.filter_entry(|entry| entry.depth() == 0 || is_wanted(entry.path()));
    for (count, entry) in walk.enumerate() {
        ensure!(count <= MOST_FILES, "it holds more than the limit of {MOST_FILES} files");
        let path = match entry {
            Ok(entry) if entry.file_type().is_file() => entry.into_path(),
            Ok(_) => continue,
            Err(error) if error.loop_ancestor().is_some() => continue,
            // A broken link matters only if it is to a photo or to labels, whose reader says so.
            Err(error) => match error.path().filter(|path| path.is_symlink() && !path.is_dir()) {
                Some(path) if is_wanted(path) => path.to_owned(),
                Some(_) => continue,
                None => return Err(error).context("cannot list a folder"),
            },
        };
        match extension(&path).as_str() {
            ending if OTHER_PHOTOS.contains(&ending) => {
                oddities.add_file(oddities::UNREADABLE, &path)
            }
            ending if !PHOTOS.contains(&ending) && !TEXTS.contains(&ending) => {}
            _ if is_output(&folders(root, &path)) => {
                oddities.add_file(oddities::PASSED_OVER, &path)
            }
            ending if TEXTS.contains(&ending) => texts.push(path),
            _ => pictures.push(path),
        }
    }
    Ok([pictures, texts])
}

/// Hidden files are not, such as the `._` twins that macOS leaves.
fn is_wanted(path: &Path) -> bool {
    let name = name(path);
    let is_own = OWN_PICTURES.iter().any(|ending| name.ends_with(ending))
        || name == "loss.png" && path.with_file_name("checkpoint.safetensors").exists();
    !(name.starts_with('.') || name == "__MACOSX" || is_own)
}

/// Pictures of instances, LabelMe's drawings, and ultralytics' predictions.
fn is_output(folders: &[String]) -> bool {
    let is_run =
        |pair: &[String]| pair[0] == "runs" && ["detect", "segment", "obb"].contains(&&*pair[1]);
    folders
        .iter()
        .any(|name| name.starts_with("segmentationobject") || name.ends_with("visualization"))
        || folders.windows(2).any(is_run)
}
