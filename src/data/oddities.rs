//! What is unusual in a data set, and what became of it.

use std::fmt;
use std::path::Path;

/// One kind of thing that a data set's owner may not expect. It prints as a line.
///
/// | `kind` | What | Becomes |
/// |---|---|---|
/// | `photo-without-labels` | A photo with no label file, among labelled ones | Background |
/// | `photo-left-out` | A photo with no mask, in no COCO file, or in a folder or split with no labels | Left out |
/// | `labels-without-photo`, `listed-but-missing`, `split-missing` | A name whose photo, folder or list is not there | Left out |
/// | `other-photo-format`, `same-photo-name`, `linked-twice` | HEIC, GIF and the like; the second of `a.jpg` and `a.png`; a second link to a photo | Left out |
/// | `labelled-twice`, `file-passed-over` | Second labels for a photo, from further away; labels of another format, or drawings of them | Left out |
/// | `in-no-split`, `in-two-splits` | A photo in no split, or in `train` and another | Not trained on |
/// | `same-as-train` | A split that holds all of `train` | Not used |
/// | `class-spelling`, `same-class-name` | Names that differ only in case or spaces, or not at all. A single letter keeps its case | One class, under its commonest spelling |
/// | `empty-class`, `unnamed-class` | A class with no object; one with no name | Left out; named by its number or colour |
/// | `swapped-corners` | A box whose corners are the wrong way round | Sorted |
/// | `no-area`, `outside-photo` | A point, a line, or a shape outside its photo | Left out. COCO's score counts it as missed, as pycocotools does |
/// | `over-the-edge`, `repeated-box`, `other-size` | A box past its photo's edge, or given twice; labels that state another size than the photo's | Used as they are |
/// | `difficult`, `crowd` | Objects with those flags | A score does not ask for them. A detector does not train on crowds |
/// | `extra-numbers` | YOLO's keypoints, or a confidence at the end of a line | Not used |
/// | `other-palette` | A mask whose indices have other colours than the first's | The indices count |
/// | `box-as-polygon` | A box among polygons, for a segmenter | Painted whole |
/// | `ignored-pixels`, `black-and-white` | Masks with 255; masks of only 0 and 255 | Neither trained on nor scored; two classes |
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Oddity {
    /// A name that stays the same, such as `swapped-corners`.
    pub kind: &'static str,
    /// What they are, and what became of them.
    pub description: &'static str,
    /// How many there are.
    pub count: usize,
    /// The first of them: a file or a name.
    pub example: String,
}

impl fmt::Display for Oddity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, such as {}", self.description, self.count, self.example)
    }
}

/// A name and a description.
pub type Kind = [&'static str; 2];

pub const BACKGROUND: Kind = ["photo-without-labels", "photos without labels, taken as background"];
pub const UNLABELLED: Kind = ["photo-left-out", "photos that no labels cover, left out"];
pub const NO_PHOTO: Kind = ["labels-without-photo", "labels whose photo is missing, left out"];
pub const LISTED_MISSING: Kind =
    ["listed-but-missing", "photos that a split names, but are missing"];
pub const NO_SPLIT: Kind = ["split-missing", "splits of data.yaml whose folder or list is missing"];
pub const LINKED: Kind = ["linked-twice", "second links to one photo, left out"];
pub const EXTRA_NUMBERS: Kind =
    ["extra-numbers", "label files with keypoints or a last confidence, which are not used"];
pub const SAME_NAME: Kind = ["same-class-name", "classes merged with another of the same name"];
pub const OTHER_PALETTE: Kind = [
    "other-palette",
    "masks whose indices have other colours than in the first; the indices count",
];
pub const UNLISTED: Kind = ["in-no-split", "photos in no split, which are not trained on"];
pub const OVERLAP: Kind = ["in-two-splits", "photos in train and in another split, not trained on"];
pub const SAME_SPLIT: Kind =
    ["same-as-train", "splits that hold all of train, and so are not used"];
pub const UNREADABLE: Kind =
    ["other-photo-format", "photos that are no JPEG, PNG, WebP, BMP or TIFF, left out"];
pub const TWIN: Kind = ["same-photo-name", "photos with the name of another beside them, left out"];
pub const SECOND_LABELS: Kind = ["labelled-twice", "second labels for a photo, left out"];
pub const PASSED_OVER: Kind =
    ["file-passed-over", "label files or pictures of another kind, left out"];
pub const WRONG_SIZE: Kind =
    ["other-size", "labels that state another size than their photo's, used as they are"];
pub const SWAPPED: Kind = ["swapped-corners", "boxes with swapped corners, which are sorted"];
pub const NO_AREA: Kind = ["no-area", "shapes with no area, left out"];
pub const OUTSIDE: Kind = ["outside-photo", "shapes outside their photo, left out"];
pub const OVER_EDGE: Kind = ["over-the-edge", "boxes that reach past their photo's edge, kept"];
pub const REPEATED: Kind = ["repeated-box", "boxes that repeat another of their photo, kept"];
pub const DIFFICULT: Kind = ["difficult", "difficult objects, trained on but not scored"];
pub const CROWD: Kind = ["crowd", "crowds, which a detector neither trains on nor has to find"];
pub const FILLED_BOX: Kind = ["box-as-polygon", "boxes with no polygon, painted whole"];
pub const SPELLING: Kind =
    ["class-spelling", "class names merged with one that differs only in case or spaces"];
pub const UNUSED_CLASS: Kind = ["empty-class", "classes with no object, left out"];
pub const UNNAMED: Kind =
    ["unnamed-class", "classes that no file names, which go by their numbers or colours"];
pub const WHITE_IS_CLASS: Kind =
    ["black-and-white", "masks of only 0 and 255, where 255 is a class"];
pub const IGNORED_PIXELS: Kind = ["ignored-pixels", "masks with pixels of 255, which are ignored"];

#[derive(Default)]
pub struct Oddities(pub Vec<Oddity>);

impl Oddities {
    pub fn add(&mut self, [kind, description]: Kind, example: impl fmt::Display) {
        match self.0.iter_mut().find(|known| known.kind == kind) {
            Some(known) => known.count += 1,
            None => {
                self.0.push(Oddity { kind, description, count: 1, example: example.to_string() })
            }
        }
    }

    /// One for each name that has come before.
    pub fn add_repeats(&mut self, kind: Kind, names: impl Iterator<Item = impl AsRef<str>>) {
        let mut seen = std::collections::HashSet::new();
        for name in names.filter(|name| !seen.insert(name.as_ref().to_owned())) {
            self.add(kind, format_args!("{:?}", name.as_ref()));
        }
    }

    pub fn add_file(&mut self, kind: Kind, file: &Path) {
        self.add(kind, file.display());
    }
}
