//! Writing files whole or not at all, and never over an input.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::RgbImage;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use tempfile::NamedTempFile;

/// A place for a picture, checked before the work that draws it.
pub struct PictureFile {
    path: PathBuf,
}

impl PictureFile {
    /// Checks that `path` can be written, and is none of `inputs` under any name.
    pub fn new(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<Self> {
        let check = || {
            let ends_in_slash = path.to_string_lossy().ends_with(std::path::is_separator);
            ensure!(!path.is_dir() && !ends_in_slash, "it names a directory, not a file");
            match path.canonicalize() {
                Ok(real) => {
                    let mut inputs = inputs.iter().flat_map(|input| input.as_ref().canonicalize());
                    ensure!(inputs.all(|input| input != real), "it is also an input");
                    ensure!(!real.metadata()?.permissions().readonly(), "it is read-only");
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
            if !is_device(path) {
                temporary_beside(path)?;
            }
            Ok(Self { path: path.to_owned() })
        };
        check().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Saves a PNG, or a JPEG if the name ends in `.jpg` or `.jpeg`.
    pub fn save(&self, picture: &RgbImage) -> Result<()> {
        let extension = self.path.extension().unwrap_or_default().to_ascii_lowercase();
        write_whole(&self.path, |file| {
            Ok(match extension.to_str() {
                Some("jpg" | "jpeg") => {
                    picture.write_with_encoder(JpegEncoder::new_with_quality(file, 90))
                }
                _ => picture.write_with_encoder(PngEncoder::new(file)),
            }?)
        })
    }
}

/// A file in `folder` for each photo: its stem and `ending`, with `-2` and so on between them
/// where that is another photo's, or is itself one of the photos.
pub fn picture_files(folder: &Path, photos: &[PathBuf], ending: &str) -> Result<Vec<PictureFile>> {
    let made = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
    let real = made.with_context(|| format!("cannot make the folder {}", folder.display()))?;
    // Links are followed, and case is ignored as some file systems do.
    let identity = |path: &Path| {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path));
        path.unwrap_or_default().to_string_lossy().to_lowercase()
    };
    let mut taken: HashSet<_> = photos.iter().map(|photo| identity(photo)).collect();
    let file = |photo: &PathBuf| {
        let mut number = 1;
        loop {
            let mut name = photo.file_stem().unwrap_or_default().to_owned();
            name.push(if number == 1 { String::new() } else { format!("-{number}") });
            name.push(ending);
            if taken.insert(identity(&real.join(&name))) {
                return PictureFile::new(&folder.join(name), &[photo]);
            }
            number += 1;
        }
    };
    photos.iter().map(file).collect()
}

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
