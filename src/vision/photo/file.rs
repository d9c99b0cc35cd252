//! Saving pictures whole, and never over an input.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

use super::{Fault, Photo};
use crate::files::{AtomicFile, is_device, write_whole};
use crate::vision::ValueMap;
use crate::{Error, Result};

/// The path of a picture that is yet to be drawn. It is checked before the work starts, and is
/// never one of the inputs. A picture from an earlier run is replaced.
#[derive(Clone, Debug)]
pub struct PictureFile {
    path: PathBuf,
}

impl PictureFile {
    /// Checks that `path` can be written, and is none of `inputs` under any name.
    pub fn new(path: impl AsRef<Path>, inputs: &[impl AsRef<Path>]) -> Result<Self> {
        let path = path.as_ref();
        let check = || -> Result<(), Fault> {
            if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
                Err("it names a directory, not a file")?;
            }
            let mut inputs = inputs.iter().flat_map(|input| input.as_ref().canonicalize());
            match path.canonicalize() {
                Ok(real) if inputs.any(|input| input == real) => Err("it is also an input")?,
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error)?,
                _ if is_device(path) => Ok(()),
                _ => Ok(AtomicFile::among_many(path).map(drop)?),
            }
        };
        check().map_err(|fault| unwritable(path, &fault))?;
        Ok(Self { path: path.into() })
    }

    /// A file in `folder`, which is made, for each of `photos`: its stem and then `ending`. Where
    /// that name is another photo's, or is itself one of the photos, `-2` and so on go between
    /// them.
    pub fn in_folder(
        folder: impl AsRef<Path>,
        photos: &[impl AsRef<Path>],
        ending: &str,
    ) -> Result<Vec<Self>> {
        let folder = folder.as_ref();
        if folder.is_file() {
            return Err(unwritable(folder, &"it is a file, but the pictures need a folder"));
        }
        let made = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let real = (made.and_then(|real| tempfile::tempfile_in(&real).map(|_| real)))
            .map_err(|error| unwritable(folder, &error))?;
        // Links are followed, and case is ignored as some file systems do.
        let identity = |path: &Path| {
            let path = path.canonicalize().or_else(|_| std::path::absolute(path));
            path.unwrap_or_default().to_string_lossy().to_lowercase()
        };
        let mut taken: HashSet<_> = photos.iter().map(|photo| identity(photo.as_ref())).collect();
        let mut free = |photo: &Path, number: usize| {
            let mut name = photo.file_stem().unwrap_or_default().to_owned();
            name.push(if number == 1 { String::new() } else { format!("-{number}") });
            name.push(ending);
            taken.insert(identity(&real.join(&name))).then(|| Self { path: folder.join(name) })
        };
        // Plain names go first, so that no picture gets one that belongs to another photo.
        let plain = Vec::from_iter(photos.iter().map(|photo| free(photo.as_ref(), 1)));
        // So that thousands of photos of one name do not each count from 2.
        let mut numbers = HashMap::new();
        let files =
            photos.iter().map(AsRef::as_ref).zip(plain).map(|(photo, mut file): (&Path, _)| {
                let number = numbers.entry(photo.file_stem()).or_insert(1);
                loop {
                    match file {
                        Some(file) => return file,
                        None => (*number, file) = (*number + 1, free(photo, *number + 1)),
                    }
                }
            });
        Ok(files.collect())
    }

    /// Where the picture goes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// As [`Photo::save`].
    pub fn save(&self, picture: &Photo) -> Result<()> {
        save(&self.path, picture)
    }

    /// Saves a map as a PNG of 16-bit grey, whose black and white are the ends of its
    /// [range](ValueMap::range).
    pub fn save_value_map(&self, map: &ValueMap) -> Result<()> {
        let levels = Vec::from_iter(map.fractions().map(|value| (value * 65535.0 + 0.5) as u16));
        let (bytes, [height, width]) = (bytemuck::cast_slice(&levels), sides(map.size()));
        write(&self.path, |file| {
            PngEncoder::new(file).write_image(bytes, width, height, ExtendedColorType::L16)
        })
    }

    /// Saves a [class map](crate::vision::Prediction::class_map) as a PNG whose palette is Pascal
    /// VOC's, and whose indices are the classes. Those must be below 256.
    #[cfg(feature = "train")]
    pub fn save_class_map(&self, prediction: &crate::vision::Prediction) -> Result<()> {
        let classes = prediction.class_map().filter(|map| map.iter().all(|&class| class < 256));
        let classes = classes.ok_or_else(|| {
            unwritable(&self.path, &"it takes a class map with classes below 256")
        })?;
        let labels = classes.iter().map(|&class| class as u8);
        let stored = crate::data::masks::stored::Stored::of_labels(prediction.size(), labels);
        stored.save(&self.path).map_err(|error| unwritable(&self.path, &error))
    }
}

pub fn save(path: &Path, photo: &Photo) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let ([height, width], kind) = (sides(photo.size), ExtendedColorType::Rgb8);
    write(path, |file| match extension.to_str() {
        Some("jpg" | "jpeg") => {
            JpegEncoder::new_with_quality(file, 90).write_image(&photo.pixels, width, height, kind)
        }
        _ => PngEncoder::new(file).write_image(&photo.pixels, width, height, kind),
    })
}

fn sides(size: [usize; 2]) -> [u32; 2] {
    size.map(|side| side as u32)
}

fn write(path: &Path, encode: impl FnOnce(&mut dyn Write) -> image::ImageResult<()>) -> Result<()> {
    write_whole(path, |file| encode(file).map_err(Fault::from))
        .map_err(|fault| unwritable(path, &fault))
}

fn unwritable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::File { op: "saving a picture", path: path.into(), message: cause.to_string() }
}
