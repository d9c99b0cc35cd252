//! Telling the format of the labels, and reading them.

mod coco;
mod dota;
mod labelme;
pub mod objects;
mod voc;
pub mod yaml;
mod yolo;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use self::yaml::DataYaml;
use super::files::Files;
use super::masks::paint::Region;
use super::oddities::{self, Oddities};
use super::outline::{self, Point};
use super::paths;
use super::{DataOptions, Format, Task, parallel, text};

/// How many files of a folder may fail to tell its format.
const TRIES: usize = 1000;

/// A label file, and the photo that it is named after.
type LabelFile<'a> = (&'a Path, Option<usize>);

#[derive(Default)]
pub struct Labels {
    /// The classes that the files list, with their numbers.
    pub declared: Vec<(Arc<str>, Option<usize>)>,
    pub entries: Vec<Entry>,
}

/// What the labels say of one photo.
#[derive(Default)]
pub struct Entry {
    /// Its place in [`Files::photos`].
    pub photo: usize,
    pub file: Option<Arc<Path>>,
    /// The photo's width and height, if they are stated.
    pub size: Option<[f64; 2]>,
    /// The coordinates are fractions of the photo's sides.
    pub is_relative: bool,
    /// Its lines have numbers that are not used.
    pub has_extras: bool,
    pub labels: Vec<Label>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Box,
    Oriented,
    Polygon,
}

pub struct Label {
    pub class: Arc<str>,
    pub shape: Shape,
    /// x1, y1, x2, y2, as they were stated.
    pub bounds: [f64; 4],
    pub regions: Vec<Region>,
    pub area: Option<f64>,
    pub is_difficult: bool,
    pub is_crowd: bool,
}

impl Label {
    fn of_box(class: Arc<str>, bounds: [f64; 4]) -> Self {
        Self {
            class,
            shape: Shape::Box,
            bounds,
            regions: Vec::new(),
            area: None,
            is_difficult: false,
            is_crowd: false,
        }
    }

    fn of_points(class: Arc<str>, shape: Shape, points: Vec<Point>) -> Self {
        let bounds = outline::hull(&points);
        Self { shape, regions: vec![Region::Polygon(points)], ..Self::of_box(class, bounds) }
    }
}

fn class_name(name: &str) -> Result<Arc<str>> {
    ensure!(!name.trim().is_empty(), "a class has no name");
    Ok(text::decoded(name)?.into())
}

/// The one format that fits, and its files.
pub fn recognise<'a>(
    files: &'a Files,
    given: Option<&'a Path>,
    options: &DataOptions,
    oddities: &mut Oddities,
) -> Result<(Format, Vec<LabelFile<'a>>)> {
    let mut found = candidates(files, oddities);
    match given.map(|file| (file, paths::extension(file) == "json")) {
        Some((file, true)) => found = BTreeMap::from([(Format::Coco, vec![(file, None)])]),
        Some(_) if found.contains_key(&Format::Yolo) && options.format.is_none() => {
            found.retain(|&format, _| format == Format::Yolo)
        }
        _ => {}
    }
    let listed = |formats: &[Format]| {
        let with_file = |format: &Format| format!("{format} ({})", found[format][0].0.display());
        Vec::from_iter(formats.iter().map(with_file)).join(" and ")
    };
    let all = Vec::from_iter(found.keys().copied());
    if all.is_empty() {
        ensure!(!files.photos.is_empty(), "it holds no JPEG, PNG, WebP, BMP or TIFF photos");
        let likely = files
            .texts
            .iter()
            .min_by_key(|(path, photo)| (photo.is_none(), paths::extension(path) == "txt"));
        let other = likely.map_or(String::new(), |(path, _)| {
            format!("; {} is in no format that is read", path.display())
        });
        bail!(
            "it holds {} photos, but no labels for them{other}. Export COCO JSON; or YOLO, Pascal VOC, DOTA, \
             LabelMe or PNG masks, with a file named after each photo",
            files.photos.len()
        );
    }
    let mut fitting = all.clone();
    if let Some(format) = options.format {
        fitting.retain(|&own| own == format);
        ensure!(!fitting.is_empty(), "it holds no {format} labels, only {}", listed(&all));
    }
    if let Some(task) = options.task {
        let others = listed(&fitting);
        fitting.retain(|format| format.serves(task));
        ensure!(!fitting.is_empty(), "the model needs {task}, which {others} cannot give");
    }
    let format =
        match (options.preferred.iter().find(|format| fitting.contains(format)), &fitting[..]) {
            (Some(&format), _) | (None, &[format]) => format,
            _ => bail!(
                "more than one format fits: {}; choose with `--format` or `DataOptions::format`",
                listed(&fitting)
            ),
        };
    let own = found.remove(&format).unwrap_or_default();
    let is_own: HashSet<_> = own.iter().map(|(file, _)| *file).collect();
    let others = found.into_values().flatten().filter(|(file, _)| !is_own.contains(file));
    others.for_each(|(file, _)| oddities.add_file(oddities::PASSED_OVER, file));
    Ok((format, own))
}

/// The format of a photo's own label file, from its `start`.
fn sniff(extension: &str, start: &str) -> Option<Format> {
    match extension {
        "xml" => Some(Format::Voc),
        "json" => ["\"shapes\"", "\"imageData\""]
            .iter()
            .any(|key| start.contains(key))
            .then_some(Format::LabelMe),
        "txt" if yolo::fits(start) => Some(Format::Yolo),
        "txt" => dota::fits(start).then_some(Format::Dota),
        _ => None,
    }
}

/// Whether a file may be one photo's labels.
pub fn is_of_one_photo(path: &Path) -> bool {
    let start = text::start(path);
    dota::is_blank(&start) || sniff(&paths::extension(path), &start).is_some()
}

/// The label files of each format. The files of one kind in one folder have one format.
fn candidates<'a>(
    files: &'a Files,
    oddities: &mut Oddities,
) -> BTreeMap<Format, Vec<LabelFile<'a>>> {
    let mut groups = BTreeMap::<_, Vec<LabelFile<'_>>>::new();
    for (path, photo) in &files.texts {
        groups.entry((path.parent(), paths::extension(path))).or_default().push((path, *photo));
    }
    let (mut found, mut blank) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for ((_, extension), group) in groups {
        let paired =
            || group.iter().filter(|(_, photo)| photo.is_some()).map(|(path, _)| text::start(path));
        let sniff = |start: &str| sniff(&extension, start);
        let format = paired()
            .filter(|start| extension != "txt" || !start.trim().is_empty())
            .take(TRIES)
            .find_map(|start| sniff(&start));
        // Lists and READMEs may lie among the labels.
        let is_label = |(path, photo): &&LabelFile<'_>| {
            photo.is_some() || extension == "xml" || sniff(&text::start(path)) == format
        };
        match format {
            Some(format) => found.entry(format).or_default().extend(group.iter().filter(is_label)),
            None if extension == "txt" && paired().all(|start| dota::is_blank(&start)) => {
                blank.extend(group.iter().filter(|(_, photo)| photo.is_some()));
            }
            None => {
                let paired = group.iter().filter(|(_, photo)| photo.is_some());
                paired.for_each(|(path, _)| oddities.add_file(oddities::PASSED_OVER, path));
            }
        }
        let is_coco = |(path, photo): &&LabelFile<'_>| {
            extension == "json" && photo.is_none() && coco::fits(&text::start(path))
        };
        group
            .iter()
            .filter(is_coco)
            .for_each(|&file| found.entry(Format::Coco).or_default().push(file));
    }
    for format in [Format::Yolo, Format::Dota] {
        found.get_mut(&format).into_iter().for_each(|own| own.extend(&blank));
    }
    if !files.masks.is_empty() {
        found.insert(
            Format::Masks,
            files.masks.iter().map(|(path, photo)| (path.as_path(), *photo)).collect(),
        );
    }
    found
}

/// An entry for each labelled photo. A mask's has only its file.
pub fn read(
    format: Format,
    label_files: &[LabelFile<'_>],
    files: &Files,
    yaml: Option<&DataYaml>,
    task: Option<Task>,
    oddities: &mut Oddities,
) -> Result<Labels> {
    if format == Format::Coco {
        return coco::read(
            label_files.iter().map(|(path, _)| *path).collect(),
            files,
            task,
            oddities,
        );
    }
    let (mut pairs, mut taken) = (Vec::new(), HashSet::new());
    let mut label_files = label_files.to_vec();
    label_files.sort_by_cached_key(|&(file, photo)| photo.map(|photo| files.distance(file, photo)));
    for (file, photo) in label_files {
        match photo {
            None => oddities.add_file(oddities::NO_PHOTO, file),
            Some(photo) if !taken.insert(photo) => oddities.add_file(oddities::SECOND_LABELS, file),
            Some(photo) => pairs.push((file, photo)),
        }
    }
    let names = (format == Format::Yolo).then(|| yolo::Names::find(files, yaml)).transpose()?;
    let entries = parallel::map(&pairs, |&(file, photo)| -> Result<Entry> {
        let entry = match (format, &names) {
            (_, Some(names)) => text::parse(file, |text| yolo::parse(text, names, file))?,
            (Format::Voc, _) => text::parse(file, voc::parse)?,
            (Format::Dota, _) => text::parse(file, dota::parse)?,
            (Format::LabelMe, _) => text::parse(file, labelme::parse)?,
            _ => Entry::default(),
        };
        Ok(Entry { photo, file: Some(file.into()), ..entry })
    })?;
    let mut labels = Labels { declared: Vec::new(), entries };
    if let Some(names) = names {
        yolo::finish(&mut labels, &names, oddities);
    }
    Ok(labels)
}
