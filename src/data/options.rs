//! What the user may choose of reading a data set.

use std::fmt;
use std::str::FromStr;

use crate::error::one_of;
use crate::{Error, Result};

/// How labels are stored. It prints and parses as `--format` has it, such as `coco`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A JSON file for many photos.
    Coco,
    /// A text file for each photo, with boxes, oriented boxes or polygons in fractions of it.
    Yolo,
    /// Pascal VOC's XML file for each photo.
    Voc,
    /// A text file for each photo, with four corners in pixels.
    Dota,
    /// A JSON file for each photo.
    LabelMe,
    /// A PNG for each photo.
    Masks,
}

impl Format {
    const ALL: [Self; 6] =
        [Self::Coco, Self::Yolo, Self::Voc, Self::Dota, Self::LabelMe, Self::Masks];

    /// Whether it can hold the labels for `task`.
    pub(super) fn serves(self, task: Task) -> bool {
        match task {
            Task::ClassMaps => !matches!(self, Self::Voc | Self::Dota),
            _ => self != Self::Masks,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["coco", "yolo", "voc", "dota", "labelme", "masks"][*self as usize])
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        one_of("Format::from_str", text, &Self::ALL)
    }
}

/// What labels are read as, and what a model gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Task {
    /// Upright boxes. Any other shape gives the one around it.
    Boxes,
    /// A polygon gives the smallest rectangle around it.
    OrientedBoxes,
    /// A class for each pixel. Polygons are painted in order, over a background.
    ClassMaps,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["boxes", "oriented boxes", "class maps"][*self as usize])
    }
}

/// Options of [`Dataset::open_with`](super::Dataset::open_with). By default the files decide.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DataOptions {
    pub(crate) format: Option<Format>,
    pub(crate) preferred: Vec<Format>,
    pub(crate) task: Option<Task>,
    pub(crate) split: Option<String>,
}

impl DataOptions {
    /// All as the files have it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the labels of this format, and no others.
    pub fn format(self, format: impl Into<Option<Format>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Where several formats fit, reads the first of these that does.
    pub fn prefer(self, formats: impl IntoIterator<Item = Format>) -> Self {
        Self { preferred: formats.into_iter().collect(), ..self }
    }

    /// What to read the labels as. By default masks, and polygons with no boxes, are class maps.
    pub fn task(self, task: impl Into<Option<Task>>) -> Self {
        Self { task: task.into(), ..self }
    }

    /// The split to score. It may be a list or a folder of any name, and is kept out of `train`.
    pub fn split(self, name: impl Into<String>) -> Self {
        Self { split: Some(name.into()), ..self }
    }
}
