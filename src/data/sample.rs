//! One labelled photo.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::masks::paint::{self, Region};
use super::masks::{self, Legend};
use super::outline::Outline;
use crate::train::scenes;
use crate::vision::Photo;
use crate::{Error, Result};

/// A photo with its labels.
#[derive(Clone, Debug)]
pub struct Sample {
    pub(crate) path: PathBuf,
    pub(crate) size: [usize; 2],
    pub(crate) annotations: Vec<Annotation>,
    /// Those with no area in the photo. Only COCO's score counts them, as pycocotools does.
    pub(crate) unusable: Vec<Annotation>,
    pub(crate) source: Source,
}

/// Where the rest of a sample comes from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    Boxes,
    /// With the number of pixels of each label.
    Mask {
        path: PathBuf,
        legend: Arc<Legend>,
        areas: Vec<(u8, usize)>,
    },
    /// Each with its label.
    Regions(Vec<(u8, Region)>),
    /// Generated, by their numbers.
    BoxScene(u64),
    MapScene(u64),
}

/// A labelled object, in its photo's pixels.
#[derive(Clone, Debug, PartialEq)]
pub struct Annotation {
    pub(crate) class: usize,
    pub(crate) outline: Outline,
    /// That of its mask, where COCO gives it.
    pub(crate) area: f64,
    pub(crate) is_difficult: bool,
    pub(crate) is_crowd: bool,
}

impl Annotation {
    pub(crate) fn new(class: usize, outline: Outline) -> Self {
        Self { class, outline, area: outline.area(), is_difficult: false, is_crowd: false }
    }

    /// Its class, as an index into [`Dataset::classes`](super::Dataset::classes).
    pub fn class_index(&self) -> usize {
        self.class
    }

    /// The upright box around it, as `[x1, y1, x2, y2]`.
    pub fn bounds(&self) -> [f32; 4] {
        self.outline.hull().map(|edge| edge as f32)
    }

    /// As [`Object::oriented_box`](crate::vision::Object::oriented_box).
    pub fn oriented_box(&self) -> [f32; 5] {
        self.outline.row().map(|value| value as f32)
    }

    /// It is trained on, but a score neither asks for it nor minds if it is found.
    pub fn is_difficult(&self) -> bool {
        self.is_difficult
    }

    /// It stands for many objects. It is not trained on, and what is found in it does not count.
    pub fn is_crowd(&self) -> bool {
        self.is_crowd
    }
}

impl Sample {
    /// The photo's file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The `[height, width]` of the photo, once it is upright.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Its objects. A mask has none.
    pub fn annotations(&self) -> &[Annotation] {
        &self.annotations
    }

    /// Reads the photo.
    pub fn photo(&self) -> Result<Photo> {
        let photo = match self.source {
            Source::BoxScene(number) => scenes::boxes::paint(number, self.size, &self.annotations)?,
            Source::MapScene(number) => scenes::maps::paint(number, self.size)?.0,
            _ => Photo::open(&self.path)?,
        };
        if photo.size() == self.size { Ok(photo) } else { Err(changed(&self.path)) }
    }

    /// The [`id`](super::Class::id) of each pixel's class, row by row, if the task is class maps.
    /// 255 marks a pixel to ignore, unless a class has that id.
    pub fn class_map(&self) -> Result<Option<Vec<u8>>> {
        Ok(match &self.source {
            Source::Boxes | Source::BoxScene(_) => None,
            Source::MapScene(number) => Some(scenes::maps::paint(*number, self.size)?.1),
            Source::Regions(regions) => Some(paint::class_map(self.size, regions)),
            Source::Mask { path, legend, .. } => {
                let read = masks::read(path, legend)
                    .map_err(|error| super::file_error("Sample::class_map", path, &error));
                Some(
                    Some(read?)
                        .filter(|(size, _)| *size == self.size)
                        .ok_or_else(|| changed(path))?
                        .1,
                )
            }
        })
    }
}

fn changed(path: &Path) -> Error {
    Error::File {
        op: "reading a sample",
        path: path.into(),
        message: "its size has changed".into(),
    }
}
