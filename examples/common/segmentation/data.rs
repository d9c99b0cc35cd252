//! Photos with a label for each pixel.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use image::RgbImage;
use sha2::{Digest, Sha256};

use super::layout::{Files, Layout};
use super::mask::{self, IGNORED, LabelMap};
use super::scenes;
use crate::common::{notice, photo};
use crate::training::files;

pub struct Example {
    pub source: Source,
    /// Width and height.
    pub size: [u32; 2],
    /// How many pixels have each label that its mask holds.
    pub areas: Vec<(u8, usize)>,
}

pub enum Source {
    Files(Files),
    Scene(u64),
}

impl Example {
    fn read(files: &Files) -> Result<Self> {
        let (photo, map) = read_pair(files)?;
        let source = Source::Files(files.clone());
        Ok(Self { source, size: photo.dimensions().into(), areas: areas(&map) })
    }

    pub fn load(&self) -> Result<(RgbImage, LabelMap)> {
        let files = match &self.source {
            Source::Scene(number) => return Ok(scenes::paint(*number, self.size)),
            Source::Files(files) => files,
        };
        let (photo, map) = read_pair(files)?;
        let is_same = map.dimensions() == self.size.into() && areas(&map) == self.areas;
        ensure!(is_same, "{} has changed", files.mask.display());
        Ok((photo, map))
    }

    /// Its photo's file, or a name for one.
    pub fn path(&self) -> PathBuf {
        match &self.source {
            Source::Files(files) => files.photo.clone(),
            Source::Scene(number) => format!("scene-{number}").into(),
        }
    }
}

fn read_pair(files: &Files) -> Result<(RgbImage, LabelMap)> {
    let (photo, map) = (photo::open(&files.photo)?, mask::open(&files.mask)?);
    mask::check_size(&files.mask, map.dimensions().into(), &files.photo, &photo)?;
    Ok((photo, map))
}

/// How many pixels have each label that `map` holds.
pub fn areas(map: &LabelMap) -> Vec<(u8, usize)> {
    let mut counts = [0; 256];
    map.iter().for_each(|&label| counts[usize::from(label)] += 1);
    (0..=255).zip(counts).filter(|&(_, count)| count > 0).collect()
}

pub struct DataSet {
    pub training: Vec<Example>,
    /// The label of each class, rising. They need not be consecutive.
    pub labels: Vec<u8>,
    pub scored: Vec<Example>,
    /// Such as `val`.
    pub scored_name: String,
}

impl DataSet {
    /// Reads a folder in Pascal VOC's layout, and checks every file that will be used. The classes
    /// are those of the training masks.
    pub fn open(root: &Path, split: Option<&str>) -> Result<Self> {
        let layout = Layout::open(root)?;
        let (name, scored) = layout.scored(split)?;
        let training = files::read_all("reading train", &layout.training(&scored)?, Example::read)?;
        ensure!(
            !has_soft_edges(&training),
            "the masks of {} are black and white with soft edges, and each grey would be a class; \
             threshold them to 0 and 255",
            root.display()
        );
        let mut labels = labels_of(&training);
        if labels == [0, IGNORED] {
            notice!("the masks hold only 0 and 255, so 255 is a class and is not ignored");
        } else {
            labels.retain(|&label| label != IGNORED);
        }
        ensure!(
            labels.len() >= 2,
            "training needs two classes, but the masks of {} hold only {labels:?}; 255 is ignored",
            root.display()
        );
        Ok(Self { training, ..Self::scored_part(name, &scored, labels)? })
    }

    /// As `open`, for a model that has these `labels`, and with no training examples.
    pub fn open_to_score(root: &Path, split: Option<&str>, labels: &[u8]) -> Result<Self> {
        let (name, scored) = Layout::open(root)?.scored(split)?;
        Self::scored_part(name, &scored, labels.into())
    }

    /// Changes with the training examples' sizes and masks, but not with where they are.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        for Example { size, areas, .. } in &self.training {
            hash.update(format!("{size:?}{areas:?}"));
        }
        format!("{:x}", hash.finalize())
    }

    fn scored_part(scored_name: String, files: &[Files], labels: Vec<u8>) -> Result<Self> {
        let scored = files::read_all(&format!("reading {scored_name}"), files, Example::read)?;
        let mut found = labels_of(&scored);
        found.retain(|label| *label != IGNORED || labels.contains(label));
        ensure!(!found.is_empty(), "every pixel of {scored_name} is 255; choose another --split");
        found.retain(|label| !labels.contains(label));
        if !found.is_empty() {
            notice!("warning: no training mask has the labels {found:?} of {scored_name}");
        }
        Ok(Self { training: Vec::new(), labels, scored, scored_name })
    }
}

/// Whether there are many labels that come near to white, but together cover less than white does.
fn has_soft_edges(examples: &[Example]) -> bool {
    let area = |labels: RangeInclusive<u8>| -> usize {
        let areas = examples.iter().flat_map(|example| &example.areas);
        areas.filter(|(label, _)| labels.contains(label)).map(|(_, area)| area).sum()
    };
    labels_of(examples).len() > 8 && area(192..=254) > 0 && area(1..=254) < area(255..=255)
}

fn labels_of(examples: &[Example]) -> Vec<u8> {
    let labels = examples.iter().flat_map(|example| &example.areas).map(|&(label, _)| label);
    labels.collect::<BTreeSet<_>>().into_iter().collect()
}
