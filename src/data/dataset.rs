//! A data set, and its summary.

use std::fmt;
use std::path::Path;

use super::{Class, DataOptions, Format, Oddity, Sample, Task, file_error, read, usual_name};
use crate::Result;
use crate::files::printable;

/// Labelled photos. The labels are in memory, and the photos stay in their files.
///
/// It prints as a summary: the format, the splits, the objects in each class, and the oddities.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) format: Format,
    pub(crate) task: Task,
    pub(crate) classes: Vec<Class>,
    pub(crate) samples: Vec<Sample>,
    pub(crate) splits: Vec<(String, Vec<usize>)>,
    pub(crate) oddities: Vec<Oddity>,
}

impl Dataset {
    /// Reads a folder, a `data.yaml` or one of COCO's JSON files, and tells the format from the
    /// files. Where two fit, the error names both. It does not decode the photos.
    ///
    /// A damaged label file is an error that names the file and the place in it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &DataOptions::new())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(path: impl AsRef<Path>, options: &DataOptions) -> Result<Self> {
        let path = path.as_ref();
        read::dataset(path, options).map_err(|error| file_error("Dataset::open", path, &error))
    }

    /// How the labels were stored.
    pub fn format(&self) -> Format {
        self.format
    }

    /// What they were read as.
    pub fn task(&self) -> Task {
        self.task
    }

    /// In the order that the files declare, or else by name. Some may have no objects.
    pub fn classes(&self) -> &[Class] {
        &self.classes
    }

    /// The photos of all splits, each once.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// The name and the size of each split, such as `train`, `val` and `test`. A data set that has
    /// none has one called `all`.
    pub fn splits(&self) -> impl Iterator<Item = (&str, usize)> {
        self.splits.iter().map(|(name, members)| (name.as_str(), members.len()))
    }

    /// The photos of a split, if there is one of that name. `all` always gives all.
    pub fn split(&self, name: &str) -> Option<Vec<&Sample>> {
        let name = usual_name(name);
        match self.splits.iter().find(|(own, _)| *own == name) {
            Some((_, members)) => Some(members.iter().map(|&index| &self.samples[index]).collect()),
            None => (name == "all").then(|| self.samples.iter().collect()),
        }
    }

    /// All that was left out, merged or corrected, and what else is unusual.
    pub fn oddities(&self) -> &[Oddity] {
        &self.oddities
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "format: {}, read as {}", self.format, self.task)?;
        let splits =
            Vec::from_iter(self.splits().map(|(name, size)| format!("{} {size}", printable(name))));
        writeln!(f, "photos: {} ({})", self.samples.len(), splits.join(", "))?;
        let used = || self.classes.iter().filter(|class| class.count > 0);
        match self.format {
            Format::Masks => writeln!(f, "masks that hold each class:")?,
            _ => writeln!(f, "objects: {}", used().map(|class| class.count).sum::<usize>())?,
        }
        used()
            .try_for_each(|class| writeln!(f, "{:>9}  {}", class.count, printable(&class.name)))?;
        write!(f, "oddities:{}", if self.oddities.is_empty() { " none" } else { "" })?;
        self.oddities
            .iter()
            .try_for_each(|oddity| write!(f, "\n  {}", printable(&oddity.to_string())))
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({}, {:?})", self.format, Vec::from_iter(self.splits()))
    }
}
