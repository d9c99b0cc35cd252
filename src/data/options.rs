//! What the user may choose of reading a data set.

use std::fmt;
use std::str::FromStr;

use crate::error::one_of;
use crate::{Error, Result};

/// How labels are stored. It prints and parses as `--format` has it, such as `coco`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Format {
    /// JSON files anywhere, each for many photos. Beside `instances*.json`, others are skipped.
    /// They hold boxes, crowds, polygons, run lengths, and CVAT's `rotation`.
    ///
    /// A file is read as a stream, and its polygons are kept only for a task that needs them.
    Coco,
    /// `NAME.txt` for each photo, in fractions of it: boxes, polygons, or oriented boxes if every
    /// polygon has four corners. Keypoints need `kpt_shape`, and are not used.
    ///
    /// The classes are named in `data.yaml`, or else in the nearest `classes.txt` or `*.names`.
    Yolo,
    /// Pascal VOC's `NAME.xml`: boxes, `difficult`, roLabelImg's `<robndbox>`, and CVAT's
    /// `rotation`.
    Voc,
    /// `NAME.txt`, with four corners in pixels, a class and `difficult`.
    Dota,
    /// `NAME.json`, with rectangles, polygons, circles and rotated rectangles.
    LabelMe,
    /// A label for each pixel: `NAME.png` in a folder such as `masks` or `SegmentationClass`, or
    /// with a suffix such as `NAME_mask.png`. It has its upright photo's size. Labels go from 0 to
    /// 254, and need not be consecutive. Black and white masks with soft edges are refused.
    ///
    /// A colour map or a list names the classes: CVAT's `labelmap.txt` or `label_colors.txt`,
    /// Roboflow's `_classes.csv`, `class_dict.csv`, `class_names.txt` or `classes.txt`. Each line
    /// has a name, with a colour, a label or neither. A bare list that is one name short is taken
    /// to leave out the background.
    ///
    /// With a colour map, a colour that it lacks is an error that names the pixel. With none:
    ///
    /// | Saved as | A pixel's label |
    /// |---|---|
    /// | Palette, of 1 to 8 bits | Its index. An optimiser may renumber a palette, so if all the colours are VOC's, or are greys below 64 with or without white, they are read as in RGB |
    /// | Grey, of 2 to 16 bits | Its value. 16 bits that only stretch 8 are narrowed again, and 65535 is 255 |
    /// | Grey, of 1 bit | 0 or 255 |
    /// | RGB, in VOC's colours | That colour's label. VOC's cream and white are 255 |
    /// | RGB, in greys | The grey's value. The greys 64, 128 and 192 are also VOC's colours, and count as those unless the mask has other greys |
    /// | RGB in other colours, or where one colour would be two labels in two masks | Each colour of the data set is a class, named as `#fa3253` |
    /// | With alpha | As without, but a wholly transparent pixel is 0 |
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
    /// Boxes at any angle. A polygon gives the smallest rectangle around it.
    OrientedBoxes,
    /// A class for each pixel. Polygons are painted in order over a background, each on the pixels
    /// whose centres it holds.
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
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the labels of this format, and no others.
    pub fn format(self, format: impl Into<Option<Format>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Where several formats fit, reads the first of these that does. Otherwise that is an error.
    pub fn prefer_formats(self, formats: impl IntoIterator<Item = Format>) -> Self {
        Self { preferred: formats.into_iter().collect(), ..self }
    }

    /// What to read the labels as. By default masks, and polygons with no boxes, are class maps.
    /// Formats that cannot hold such labels are ruled out.
    pub fn task(self, task: impl Into<Option<Task>>) -> Self {
        Self { task: task.into(), ..self }
    }

    /// The split to score. It may be a list or a folder of any name, and is kept out of `train`.
    pub fn split(self, name: impl Into<String>) -> Self {
        Self { split: Some(name.into()), ..self }
    }
}
