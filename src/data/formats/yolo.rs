//! YOLO's labels: a line for each object, with its class's number, and fractions of the photo.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::yaml::DataYaml;
use super::{Entry, Label, Labels, Shape, class_name};
use crate::data::files::Files;
use crate::data::oddities::{self, Oddities};
use crate::data::paths::nearness;
use crate::data::text;

/// A box may reach past its photo, but one of pixels soon passes this.
const LARGEST_FRACTION: f64 = 2.0;

/// The lists of classes, each with its file. labelImg leaves one in every folder.
pub struct Names {
    lists: Vec<(PathBuf, BTreeMap<usize, Arc<str>>)>,
    /// Keypoints follow each box.
    has_keypoints: bool,
}

impl Names {
    pub fn find(files: &Files, yaml: Option<&DataYaml>) -> Result<Self> {
        let has_keypoints = yaml.is_some_and(|yaml| yaml.has("kpt_shape"));
        if let Some(yaml) = yaml.filter(|yaml| !yaml.names.is_empty()) {
            return Ok(Self {
                lists: vec![(yaml.path.clone(), yaml.names.clone())],
                has_keypoints,
            });
        }
        let is_list = |name: &str| {
            ["classes.txt", "labels.txt", "class_names.txt"].contains(&name)
                || name.ends_with(".names")
                || name.ends_with(".labels")
        };
        let read = |path: &Path| {
            let names = text::parse(path, |text| {
                let lines =
                    text.lines().map(str::trim).enumerate().filter(|(_, name)| !name.is_empty());
                lines.map(|(index, name)| Ok((index, class_name(name)?))).collect()
            });
            Ok((path.to_owned(), names?))
        };
        Ok(Self { lists: files.unpaired(is_list).map(read).collect::<Result<_>>()?, has_keypoints })
    }

    fn name(&self, index: usize, file: &Path) -> Result<Arc<str>> {
        let nearest = self.lists.iter().rev().max_by_key(|(list, _)| nearness(list, file));
        let Some((list, names)) = nearest else { return Ok(index.to_string().into()) };
        let missing =
            || format!("the class {index} has no name in {}, which counts from 0", list.display());
        names.get(&index).cloned().with_context(missing)
    }
}

pub fn fits(start: &str) -> bool {
    let numbers =
        text::lines(start).next().and_then(|(line, _)| numbers(line).ok()).unwrap_or_default();
    // DOTA's classes may be numbers too.
    numbers.len() >= 5
        && (numbers.len() > 10
            || numbers.len() < 9
            || numbers[1..].iter().all(|&x| x <= LARGEST_FRACTION))
}

fn numbers(line: &str) -> Result<Vec<f64>> {
    line.split_whitespace().map(|field| text::number(field.trim_end_matches(','))).collect()
}

pub fn parse(text: &str, names: &Names, file: &Path) -> Result<Entry> {
    let label = |(line, number)| label(line, names, file).with_context(|| format!("line {number}"));
    Ok(Entry {
        labels: text::lines(text).map(label).collect::<Result<_>>()?,
        is_relative: true,
        has_extras: names.has_keypoints
            || text::lines(text).any(|(line, _)| line.split_whitespace().count() % 2 == 0),
        ..Entry::default()
    })
}

fn label(line: &str, names: &Names, file: &Path) -> Result<Label> {
    let numbers = numbers(line)?;
    let (class, rest) = match numbers.split_first() {
        Some((&class, rest)) if class >= 0.0 && class.fract() == 0.0 && rest.len() >= 4 => {
            (class as usize, rest)
        }
        _ => bail!(
            "{:?} is not a class's number, and then `x y width height` or a polygon",
            text::excerpt(line)
        ),
    };
    // No fraction is 2, but that is how a keypoint says that it can be seen.
    if !names.has_keypoints
        && rest.len() % 3 == 1
        && rest.iter().skip(6).step_by(3).any(|&flag| flag == 2.0)
    {
        bail!("it seems to have keypoints; add their `kpt_shape` to data.yaml");
    }
    // A last odd number is a model's confidence.
    let rest = &rest[..if names.has_keypoints { 4 } else { rest.len() / 2 * 2 }];
    if rest.iter().any(|value| value.abs() > LARGEST_FRACTION) {
        bail!(
            "{:?} seems to be in pixels, but YOLO's are fractions of the photo",
            text::excerpt(line)
        );
    }
    let class = names.name(class, file)?;
    Ok(match *rest {
        [x, y, width, height] => Label::of_box(
            class,
            [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0],
        ),
        _ => Label::of_points(class, Shape::Polygon, rest.as_chunks().0.into()),
    })
}

/// Declares the classes, and takes polygons for oriented boxes if they all have four corners.
pub fn finish(labels: &mut Labels, names: &Names, oddities: &mut Oddities) {
    let all = || labels.entries.iter().flat_map(|entry| &entry.labels);
    let listed = names.lists.iter().flat_map(|(_, names)| names);
    labels.declared = listed.map(|(&index, name)| (name.clone(), Some(index))).collect();
    names
        .lists
        .iter()
        .for_each(|(_, list)| oddities.add_repeats(oddities::SAME_NAME, list.values()));
    if names.lists.is_empty() {
        for index in all().filter_map(|label| label.class.parse().ok()).collect::<BTreeSet<usize>>()
        {
            oddities.add(oddities::UNNAMED, index);
            labels.declared.push((index.to_string().into(), Some(index)));
        }
    }
    if all().all(|label| label.regions.first().is_some_and(|region| region.points().len() == 4)) {
        labels
            .entries
            .iter_mut()
            .flat_map(|entry| &mut entry.labels)
            .for_each(|label| label.shape = Shape::Oriented);
    }
}
