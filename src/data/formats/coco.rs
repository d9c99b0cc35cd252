//! COCO's JSON, read as a stream. Polygons are kept only where they are needed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::BufReader;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{Entry, Label, Labels, Shape, class_name};
use crate::data::files::Files;
use crate::data::masks::paint::Region;
use crate::data::oddities::{self, Oddities};
use crate::data::outline::{self, Outline};
use crate::data::paths;
use crate::data::text::{self, LARGEST_COORDINATE};
use crate::data::{Task, splits};

const MAX_BYTES: u64 = 2 << 30;

#[derive(Deserialize)]
#[serde(bound = "S: DeserializeOwned")]
struct File<S> {
    images: Vec<Image>,
    #[serde(default)]
    annotations: Vec<Stated<S>>,
    categories: Vec<Category>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(untagged, expecting = "an id must be a whole number or a text")]
enum Id {
    #[serde(deserialize_with = "whole")]
    Number(i64),
    Text(Box<str>),
}

#[derive(Deserialize)]
struct Image {
    id: Id,
    file_name: Option<String>,
    /// LVIS has only this.
    coco_url: Option<String>,
    width: Option<Value>,
    height: Option<Value>,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: Value,
}

#[derive(Deserialize)]
struct Stated<S> {
    image_id: Id,
    category_id: Id,
    bbox: Option<Box<[f64]>>,
    area: Option<f64>,
    iscrowd: Option<Flag>,
    segmentation: Option<S>,
    attributes: Option<Box<Attributes>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(untagged, expecting = "iscrowd must be 0 or 1")]
enum Flag {
    Number(u8),
    Truth(bool),
}

/// CVAT's.
#[derive(Deserialize)]
#[serde(untagged)]
enum Attributes {
    Turned { rotation: f64 },
    Other(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a segmentation must be polygons, or `counts` and a `size`")]
enum Segmentation {
    Polygons(Vec<Vec<f64>>),
    Polygon(Vec<f64>),
    Counts { counts: Vec<u32>, size: [u32; 2] },
    Code { counts: String, size: [u32; 2] },
}

/// pandas writes 1 as `1.0`.
fn whole<'a, D: serde::Deserializer<'a>>(from: D) -> Result<i64, D::Error> {
    let number = serde_json::Number::deserialize(from)?;
    let of_float = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e15);
    number
        .as_i64()
        .or(of_float.map(|float| float as i64))
        .ok_or_else(|| serde::de::Error::custom("no whole number"))
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}

pub fn fits(start: &str) -> bool {
    let has = |key: &str| {
        start
            .split(key)
            .skip(1)
            .any(|rest| rest.trim_start_matches([':', ' ', '\t', '\n']).starts_with('['))
    };
    // A long list of categories may hide the rest.
    start.trim_start().starts_with('{')
        && (has("\"images\"")
            || has("\"annotations\"")
            || start.len() > 20_000 && has("\"categories\""))
}

pub fn read(
    mut paths: Vec<&Path>,
    files: &Files,
    task: Option<Task>,
    oddities: &mut Oddities,
) -> Result<Labels> {
    // COCO's own folder also has captions and keypoints of the same photos.
    let stem = |path: &Path| paths::stem(path).to_lowercase();
    let is_instances = |path: &&Path| stem(path).starts_with("instances");
    if paths.iter().any(is_instances) {
        paths
            .iter()
            .filter(|path| !is_instances(path))
            .for_each(|path| oddities.add_file(oddities::PASSED_OVER, path));
        paths.retain(is_instances);
    }
    // A photo that is in two files belongs to the first, and must not leak into training.
    let order = [Some("test"), Some("val"), Some("train")];
    let rank = |path: &Path| {
        order.iter().position(|&own| own == splits::in_name(&stem(path)).or(files.split_of(path)))
    };
    paths.sort_by_key(|path| rank(path).unwrap_or(order.len()));

    let mut reader = Reader { files, oddities, labels: Labels::default(), taken: HashSet::new() };
    for path in paths {
        reader.read(path, task).with_context(|| format!("cannot read {}", path.display()))?;
    }
    Ok(reader.labels)
}

struct Reader<'a> {
    files: &'a Files,
    oddities: &'a mut Oddities,
    labels: Labels,
    taken: HashSet<usize>,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, task: Option<Task>) -> Result<()> {
        if task.is_none_or(|task| task == Task::Boxes) {
            let file = parse::<IgnoredAny>(path)?;
            let lacks_box =
                |stated: &Stated<_>| stated.bbox.as_ref().is_none_or(|bbox| bbox.is_empty());
            if !file
                .annotations
                .iter()
                .any(|stated| lacks_box(stated) && stated.segmentation.is_some())
            {
                return self.add(path, file, |_| Ok(Vec::new()));
            }
        }
        self.add(path, parse::<Segmentation>(path)?, regions)
    }

    fn add<S>(
        &mut self,
        path: &Path,
        mut file: File<S>,
        regions: fn(S) -> Result<Vec<Region>>,
    ) -> Result<()> {
        file.categories.sort_by(|a, b| a.id.cmp(&b.id));
        let mut classes = HashMap::new();
        for Category { id, name } in file.categories {
            let name = class_name(&name.as_str().map_or_else(|| name.to_string(), String::from))?;
            let number = if let Id::Number(number) = id { number.try_into().ok() } else { None };
            self.labels.declared.push((name.clone(), number));
            ensure!(!classes.contains_key(&id), "two categories have the id {id}");
            classes.insert(id, name);
        }
        file.images.sort_by(|a, b| a.id.cmp(&b.id));
        let (source, mut places) = (Arc::<Path>::from(path), HashMap::new());
        for Image { id, file_name, coco_url, width, height } in file.images {
            let name = file_name
                .or(coco_url)
                .with_context(|| format!("the image {id} has no file_name"))?;
            ensure!(!places.contains_key(&id), "two images have the id {id}");
            let (photo, entries) =
                (self.files.named(text::decoded(&name)?, path), &mut self.labels.entries);
            let fresh = photo.filter(|&photo| self.taken.insert(photo));
            places.insert(id, fresh.map(|_| entries.len()));
            let Some(photo) = fresh else {
                let kind =
                    if photo.is_some() { oddities::SECOND_LABELS } else { oddities::NO_PHOTO };
                self.oddities.add(kind, format_args!("{name:?} in {}", path.display()));
                continue;
            };
            let side = |side: Option<Value>| side?.as_f64().filter(|&side| side > 0.0);
            let size = side(width).zip(side(height)).map(Into::into);
            entries.push(Entry { photo, file: Some(source.clone()), size, ..Entry::default() });
        }
        // Roboflow lists a category with no objects, which may have a real one's name.
        let used: BTreeSet<_> = file.annotations.iter().map(|stated| &stated.category_id).collect();
        self.oddities
            .add_repeats(oddities::SAME_NAME, used.into_iter().filter_map(|id| classes.get(id)));
        for (stated, number) in file.annotations.into_iter().zip(1..) {
            let Stated { image_id, category_id, .. } = &stated;
            let class = classes.get(category_id).with_context(|| {
                format!("annotation {number} has the category {category_id}, which is not listed")
            })?;
            match places.get(image_id) {
                Some(&Some(place)) => {
                    let label = label(class.clone(), stated, regions)
                        .with_context(|| format!("annotation {number}"))?;
                    self.labels.entries[place].labels.push(label);
                }
                Some(None) => {}
                None => self.oddities.add(
                    oddities::NO_PHOTO,
                    format_args!("the image {image_id} in {}", path.display()),
                ),
            }
        }
        Ok(())
    }
}

fn parse<S: DeserializeOwned>(path: &Path) -> Result<File<S>> {
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(text::open(path, MAX_BYTES)?);
    Ok(serde_json::from_reader(BufReader::with_capacity(1 << 16, text))?)
}

fn label<S>(
    class: Arc<str>,
    stated: Stated<S>,
    regions: fn(S) -> Result<Vec<Region>>,
) -> Result<Label> {
    let regions = stated.segmentation.map_or(Ok(Vec::new()), regions)?;
    let (bbox, points) = (
        stated.bbox.unwrap_or_default(),
        Vec::from_iter(regions.iter().flat_map(Region::points).copied()),
    );
    ensure!(
        bbox.iter().chain(points.as_flattened()).all(|at| at.abs() <= LARGEST_COORDINATE),
        "a number is past 10⁷"
    );
    let label = match (&*bbox, stated.attributes.as_deref()) {
        (&[x, y, width, height], Some(&Attributes::Turned { rotation })) if rotation != 0.0 => {
            let outline =
                Outline { degrees: rotation, ..Outline::upright([x, y, x + width, y + height]) };
            Label::of_points(class, Shape::Oriented, outline.corners().into())
        }
        (&[x, y, width, height], _) => {
            Label { regions, ..Label::of_box(class, [x, y, x + width, y + height]) }
        }
        ([], _) if !points.is_empty() || regions.is_empty() => {
            Label { shape: Shape::Polygon, regions, ..Label::of_box(class, outline::hull(&points)) }
        }
        _ => bail!("its bbox is not [x, y, width, height]"),
    };
    let is_crowd = matches!(stated.iscrowd, Some(Flag::Number(1..) | Flag::Truth(true)));
    Ok(Label { area: stated.area, is_crowd, ..label })
}

fn regions(segmentation: Segmentation) -> Result<Vec<Region>> {
    let polygon = |numbers: Vec<f64>| {
        (numbers.len() >= 6).then(|| Region::Polygon(numbers.as_chunks().0.into()))
    };
    Ok(match segmentation {
        Segmentation::Polygons(all) => all.into_iter().filter_map(polygon).collect(),
        Segmentation::Polygon(numbers) => polygon(numbers).into_iter().collect(),
        Segmentation::Counts { counts, size } => vec![Region::Runs { counts, height: size[0] }],
        Segmentation::Code { counts, size } => {
            vec![Region::Runs {
                counts: decode(&counts).context("its counts are damaged")?,
                height: size[0],
            }]
        }
    })
}

/// The reverse of [`Mask::to_rle`](crate::vision::Mask::to_rle).
fn decode(code: &str) -> Option<Vec<u32>> {
    let (mut counts, mut number, mut shift) = (Vec::<u32>::new(), 0i64, 0);
    for character in code.bytes() {
        let bits = character.checked_sub(b'0').filter(|&bits| bits < 64 && shift <= 35)?;
        (number, shift) = (number | i64::from(bits & 31) << shift, shift + 5);
        if bits & 32 == 0 {
            let signed = number << (64 - shift) >> (64 - shift);
            let earlier = if counts.len() > 2 { counts[counts.len() - 2] } else { 0 };
            counts.push((signed + i64::from(earlier)).try_into().ok()?);
            (number, shift) = (0, 0);
        }
    }
    (shift == 0).then_some(counts)
}
