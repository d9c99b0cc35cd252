//! Which photos and masks make up each split of a folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::common::notice;
use crate::training::files::{self, Folder, PHOTO_EXTENSIONS};

const PHOTO_FOLDERS: [&str; 2] = ["JPEGImages", "images"];
const MASK_FOLDERS: [&str; 4] =
    ["SegmentationClass", "SegmentationClassPNG", "SegmentationClassAug", "masks"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Files {
    pub photo: PathBuf,
    pub mask: PathBuf,
}

pub struct Layout<'a> {
    root: &'a Path,
    photos: Folder,
    masks: Folder,
}

impl<'a> Layout<'a> {
    pub fn open(root: &'a Path) -> Result<Self> {
        ensure!(root.is_dir(), "{} is not a folder", root.display());
        let open = |names: &[&str], extensions, what: &str| {
            for path in names.iter().filter_map(|name| files::find(root, &[name])) {
                let folder = Folder::open(&path, extensions)?;
                if folder.stems().next().is_some() {
                    return Ok(folder);
                }
            }
            bail!(
                "there are no {what} in {}. A data set has JPEGImages/NAME.jpg, \
                 SegmentationClass/NAME.png and ImageSets/Segmentation/train.txt and val.txt",
                root.join(names[0]).display()
            )
        };
        let photos = open(&PHOTO_FOLDERS, PHOTO_EXTENSIONS, "photos")?;
        Ok(Self { root, photos, masks: open(&MASK_FOLDERS, &["png"], "PNG masks")? })
    }

    /// The name and the files of the split to score: `wanted`, or else `val`, or else `test`.
    pub fn scored(&self, wanted: Option<&str>) -> Result<(String, Vec<Files>)> {
        for name in wanted.map_or(vec!["val", "valid", "validation", "test"], |name| vec![name]) {
            if let Some(files) = self.listed(name)? {
                return Ok((name.into(), files));
            }
        }
        let root = self.root.display();
        if let Some(name) = wanted {
            bail!("{root} has no split called {name:?} in ImageSets/Segmentation");
        }
        notice!("{root} has no val or test split, so every fifth photo is held out");
        Ok(("held-out".into(), self.trainable()?.into_iter().step_by(5).collect()))
    }

    /// `trainval` includes `val`, and a score on photos that were trained on would mean nothing.
    pub fn training(&self, scored: &[Files]) -> Result<Vec<Files>> {
        let (mut training, scored) = (self.trainable()?, scored.iter().collect::<HashSet<_>>());
        if training.iter().all(|files| scored.contains(files)) {
            notice!("warning: the photos that are scored are those that are trained on");
        } else {
            training.retain(|files| !scored.contains(files));
        }
        Ok(training)
    }

    fn trainable(&self) -> Result<Vec<Files>> {
        for name in ["train", "trainval"] {
            if let Some(files) = self.listed(name)? {
                return Ok(files);
            }
        }
        // Most of VOC's own photos have no mask.
        let unused = self.photos.stems().count().saturating_sub(self.masks.stems().count());
        if unused > 0 {
            let first = self.photos.stems().find_map(|name| self.masks.file(name).err());
            let first = first.map_or(String::new(), |error| format!("; {error}"));
            notice!("warning: photos with no mask are left out, {unused} in all{first}");
        }
        self.masks.stems().map(|name| self.pair(name)).collect()
    }

    fn listed(&self, split: &str) -> Result<Option<Vec<Files>>> {
        let places = ["ImageSets/Segmentation/", "ImageSets/", ""];
        let lists = places.map(|folder| format!("{folder}{split}.txt"));
        let Some(list) = files::find(self.root, &lists) else { return Ok(None) };
        let names = files::read_list(&list)?;
        ensure!(!names.is_empty(), "{} lists no photos", list.display());
        let pairs = names.iter().map(|name| self.pair(name)).collect::<Result<_>>();
        pairs.map(Some).with_context(|| format!("a file of {}", list.display()))
    }

    fn pair(&self, name: &str) -> Result<Files> {
        Ok(Files { photo: self.photos.file(name)?.into(), mask: self.masks.file(name)?.into() })
    }
}
