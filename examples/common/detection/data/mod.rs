//! Photos with labelled objects.

pub mod dota;
mod layout;
pub mod voc;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::RgbImage;
use sha2::{Digest, Sha256};

use super::outline::Outline;
use super::scenes;
use crate::common::{notice, photo};
use crate::training::{files, text};
use layout::Files;

/// In pixels. No photo is this large, and it keeps every area finite.
const LARGEST_COORDINATE: f64 = 1e7;

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub class: String,
    pub outline: Outline,
    /// It is trained on, but the score neither asks for it nor minds if it is found.
    pub difficult: bool,
}

pub struct Example {
    pub source: Source,
    /// Width and height.
    pub size: [u32; 2],
    pub objects: Vec<Object>,
}

pub enum Source {
    File(PathBuf),
    Scene(u64),
}

impl Example {
    pub fn photo(&self) -> Result<RgbImage> {
        match &self.source {
            Source::Scene(number) => Ok(scenes::paint(*number, self.size, &self.objects)),
            Source::File(path) => {
                let photo = photo::open(path)?;
                ensure!(photo.dimensions() == self.size.into(), "{} has changed", path.display());
                Ok(photo)
            }
        }
    }

    /// Its file, or a name for one.
    pub fn path(&self) -> PathBuf {
        match &self.source {
            Source::File(path) => path.clone(),
            Source::Scene(number) => format!("scene-{number}").into(),
        }
    }
}

pub struct DataSet {
    pub training: Vec<Example>,
    pub scored: Vec<Example>,
    /// Such as `test`.
    pub scored_name: String,
}

impl DataSet {
    /// Reads a Pascal VOC or DOTA folder, and checks every file that will be used.
    pub fn open(root: &Path, split: Option<&str>) -> Result<Self> {
        let splits = layout::splits(root, split)?;
        let set = Self::scored_part(root, splits.scored_name, &splits.scored)?;
        let training = read_examples("train", &splits.training)?;
        let has_objects = training.iter().any(|example| !example.objects.is_empty());
        ensure!(has_objects, "no photo of the training split of {} has an object", root.display());
        Ok(Self { training, ..set })
    }

    /// As `open`, with no training examples.
    pub fn open_to_score(root: &Path, split: Option<&str>) -> Result<Self> {
        let splits = layout::splits(root, split)?;
        Self::scored_part(root, splits.scored_name, &splits.scored)
    }

    /// Changes with the training examples' sizes and objects, but not with where they are.
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        for Example { size, objects, .. } in &self.training {
            hash.update(format!("{size:?}"));
            for Object { class, outline, .. } in objects {
                hash.update(format!("{class:?}{:.1?}", outline.hull()));
            }
        }
        format!("{:x}", hash.finalize())
    }

    fn scored_part(root: &Path, scored_name: String, files: &[Files]) -> Result<Self> {
        let scored = read_examples(&scored_name, files)?;
        ensure!(
            scored.iter().flat_map(|example| &example.objects).any(|object| !object.difficult),
            "the {scored_name} split of {} has no object to score; choose another --split",
            root.display()
        );
        Ok(Self { training: Vec::new(), scored, scored_name })
    }
}

/// What a label file says.
pub struct Annotation {
    /// The photo's width and height, if it gives them.
    pub size: Option<[f64; 2]>,
    pub labels: Vec<Label>,
}

pub struct Label {
    pub class: String,
    pub outline: Outline,
    pub difficult: bool,
    pub line: usize,
}

fn read_examples(split: &str, files: &[Files]) -> Result<Vec<Example>> {
    let read = files::read_all(&format!("reading {split}"), files, |files| {
        read_example(&files.photo, &files.labels)
    });
    let warn = |(example, warnings): (Example, Vec<String>)| {
        warnings.iter().for_each(|warning| notice!("warning: {warning}"));
        example
    };
    Ok(read?.into_iter().map(warn).collect())
}

/// The example, and warnings about it.
pub fn read_example(photo: &Path, labels: &Path) -> Result<(Example, Vec<String>)> {
    let is_xml = labels.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("xml"));
    let parse = if is_xml { voc::parse } else { dota::parse };
    let cannot_read = || format!("cannot read {}", labels.display());
    let annotation = parse(&text::read(labels)?).with_context(cannot_read)?;
    let size: [u32; 2] = photo::open(photo)?.dimensions().into();
    let ([width, height], labels) = (size.map(f64::from), labels.display());

    let (mut objects, mut warnings) = (Vec::new(), Vec::new());
    if let Some([across, down]) = annotation.size.filter(|&stated| stated != [width, height]) {
        warnings.push(format!(
            "{labels} is for a photo of {across}x{down}, but {} is {width}x{height}",
            photo.display()
        ));
    }
    for Label { class, outline, difficult, line } in annotation.labels {
        text::check_decoded(&class).with_context(cannot_read)?;
        let [x1, y1, x2, y2] = outline.hull();
        let fault = if outline.size.iter().any(|&side| side < 1e-3) {
            "has no area"
        } else if x2 <= 0.0 || y2 <= 0.0 || x1 >= width || y1 >= height {
            "lies outside the photo"
        } else {
            objects.push(Object { class, outline, difficult });
            continue;
        };
        warnings
            .push(format!("{labels}, line {line}: the box of {class:?} {fault}, and is skipped"));
    }
    Ok((Example { source: Source::File(photo.into()), size, objects }, warnings))
}

fn number(text: &str) -> Result<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.abs() <= LARGEST_COORDINATE);
    number.with_context(|| format!("{text:?} is not a number of pixels, such as 12 or 12.5"))
}
