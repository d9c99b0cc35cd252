//! Which photos and label files make up each split of a folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::common::notice;
use crate::training::files::{self, Folder, PHOTO_EXTENSIONS};

const PHOTO_FOLDERS: [&str; 3] = ["JPEGImages", "images/images", "images"];
const LABEL_FOLDERS: [&str; 7] = [
    "Annotations",
    "labelTxt",
    "labelTxt-v1.0/labelTxt",
    "labelTxt-v1.0",
    "labelTxt-v1.5",
    "annfiles",
    "labels",
];
const LABEL_EXTENSIONS: &[&str] = &["xml", "txt"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Files {
    pub photo: PathBuf,
    pub labels: PathBuf,
}

pub struct Splits {
    pub training: Vec<Files>,
    pub scored: Vec<Files>,
    pub scored_name: String,
}

/// Finds `train`, and the split to score: `wanted`, or else `test`, or else `val`.
pub fn splits(root: &Path, wanted: Option<&str>) -> Result<Splits> {
    ensure!(root.is_dir(), "{} is not a folder", root.display());
    let scored = first_split(root, &wanted.map_or(vec!["test", "val"], |name| vec![name]))?;
    if let (Some(name), None) = (wanted, &scored) {
        bail!("{} has no labelled split called {name:?}", root.display());
    }
    let mut training = match first_split(root, &["train", "trainval"])? {
        Some((_, training)) => training,
        None => paired(root, None)?.or(scored.as_ref().map(|_| Vec::new())).with_context(|| {
            format!(
                "{} holds no data set. Pascal VOC's has JPEGImages, Annotations and \
                 ImageSets/Main/train.txt; DOTA's has train/images and train/labelTxt",
                root.display()
            )
        })?,
    };
    let (scored_name, scored) = scored.unwrap_or_else(|| {
        notice!("{} has no test or val split, so every fifth photo is held out", root.display());
        ("held-out".into(), training.iter().step_by(5).cloned().collect())
    });
    // `trainval` includes `val`, and a score on photos that were trained on would mean nothing.
    let held_out: std::collections::HashSet<_> = scored.iter().collect();
    if !training.is_empty() && training.iter().all(|files| held_out.contains(files)) {
        notice!("warning: the photos that are scored are those that are trained on");
    } else {
        training.retain(|files| !held_out.contains(files));
    }
    Ok(Splits { training, scored, scored_name })
}

fn first_split(root: &Path, names: &[&str]) -> Result<Option<(String, Vec<Files>)>> {
    let spellings = names.iter().flat_map(|&name| match name {
        "val" => vec!["val", "valid", "validation"],
        name => vec![name],
    });
    for name in spellings {
        if let Some(files) = split(root, name)?.filter(|files| !files.is_empty()) {
            return Ok(Some((name.into(), files)));
        }
    }
    Ok(None)
}

/// A split is a list of names, as in VOC, or a folder, as in DOTA.
fn split(root: &Path, name: &str) -> Result<Option<Vec<Files>>> {
    let lists = ["ImageSets/Main/", "ImageSets/", ""].map(|folder| format!("{folder}{name}.txt"));
    if let (Some(list), Some((photos, labels))) = (files::find(root, &lists), folders(root, None)?)
    {
        let names = files::read_list(&list)?;
        let listed = names.iter().map(|name| pair(&photos, &labels, name));
        let listed = listed.collect::<Result<_>>();
        return listed.map(Some).with_context(|| format!("a file of {}", list.display()));
    }
    match files::find(root, &[name]).filter(|folder| folder.is_dir()) {
        Some(folder) => paired(&folder, None),
        None => paired(root, Some(name)),
    }
}

/// Every photo with its labels, or `None` if there are no labels at all, as in DOTA's `test`.
fn paired(root: &Path, inner: Option<&str>) -> Result<Option<Vec<Files>>> {
    let Some((photos, labels)) = folders(root, inner)? else { return Ok(None) };
    if labels.path() != photos.path() {
        // labelImg leaves a list of the classes among the labels.
        labels
            .stems()
            .filter(|&stem| stem != "classes")
            .try_for_each(|stem| photos.file(stem).map(drop))?;
    }
    photos.stems().map(|name| pair(&photos, &labels, name)).collect::<Result<_>>().map(Some)
}

fn pair(photos: &Folder, labels: &Folder, name: &str) -> Result<Files> {
    Ok(Files { photo: photos.file(name)?.into(), labels: labels.file(name)?.into() })
}

/// The photos and the labels of `root`: in folders of the usual names, or else side by side. With
/// `inner`, they are one level further down, as in `images/train`.
fn folders(root: &Path, inner: Option<&str>) -> Result<Option<(Folder, Folder)>> {
    let open = |names: &[&str], extensions| -> Result<Option<Folder>> {
        let names = names.iter().map(|name| format!("{name}/{}", inner.unwrap_or_default()));
        let paths = names.filter_map(|name| files::find(root, &[name.trim_end_matches('/')]));
        for path in paths.filter(|path| path.is_dir()) {
            let folder = Folder::open(&path, extensions)?;
            if folder.stems().next().is_some() {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    };
    let photos = match open(&PHOTO_FOLDERS, PHOTO_EXTENSIONS)? {
        Some(photos) => photos,
        None if inner.is_none() => Folder::open(root, PHOTO_EXTENSIONS)?,
        None => return Ok(None),
    };
    let labels = match open(&LABEL_FOLDERS, LABEL_EXTENSIONS)? {
        Some(labels) => labels,
        None => Folder::open(photos.path(), LABEL_EXTENSIONS)?,
    };
    // A README is no label file.
    let is_apart = labels.path() != photos.path();
    let has_labels = is_apart || labels.stems().any(|stem| photos.file(stem).is_ok());
    Ok(has_labels.then_some((photos, labels)))
}
