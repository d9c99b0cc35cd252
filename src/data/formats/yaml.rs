//! ultralytics' `data.yaml`: the names of the classes, and where the splits are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use yaml_rust2::parser::{Event, Parser};

use super::class_name;
use crate::data::files::Files;
use crate::data::{text, usual_name};

pub struct DataYaml {
    pub path: PathBuf,
    pub names: BTreeMap<usize, Arc<str>>,
    /// The scalars under each key of the top level, and whether they are a mapping's.
    values: BTreeMap<String, (Vec<String>, bool)>,
    /// The data set's folder, as the paths of its files start.
    within: Option<PathBuf>,
}

impl DataYaml {
    /// The one that was `given`, or else the outermost that names classes. Others as far out must
    /// lie beside it, and have its names unless it is `data.yaml`.
    pub fn find(files: &Files, given: Option<&Path>) -> Result<Option<Self>> {
        let is_yaml = |name: &str| name.ends_with(".yaml") || name.ends_with(".yml");
        let has_names = |path: &&Path| {
            text::start(path)
                .lines()
                .any(|line| line.trim_start_matches([' ', '"', '{']).starts_with("names"))
        };
        let mut found = match given.filter(|file| is_yaml(&file.to_string_lossy().to_lowercase())) {
            Some(file) => vec![file],
            None => files.unpaired(is_yaml).filter(has_names).collect(),
        };
        found.sort_by_key(|path| (path.iter().count(), !path.ends_with("data.yaml")));
        let read = |path: &&Path| {
            anyhow::Ok(Self { within: Some(files.root.clone()), ..Self::read(path)? })
        };
        let Some(first) = found.first().map(read).transpose()? else { return Ok(None) };
        for other in
            found[1..].iter().filter(|other| other.iter().count() == first.path.iter().count())
        {
            let agrees =
                first.path.ends_with("data.yaml") || Self::read(other)?.names == first.names;
            ensure!(
                agrees && other.parent() == first.path.parent(),
                "it holds two data sets, {} and {}; give one of those files in place of the folder",
                first.path.display(),
                other.display()
            );
        }
        Ok(Some(first))
    }

    pub fn read(path: &Path) -> Result<Self> {
        text::parse(path, |text| {
            let values = top_level(text)?;
            let names = match values.get("names") {
                Some((pairs, true)) => {
                    let index = |key: &str| {
                        key.parse().with_context(|| format!("{key:?} in `names` is no number"))
                    };
                    pairs
                        .as_chunks()
                        .0
                        .iter()
                        .map(|[key, name]| Ok((index(key)?, class_name(name)?)))
                        .collect::<Result<_>>()?
                }
                // darknet's way: the name of a list, which is then found as such.
                Some((names, _)) if matches!(&names[..], [file] if file.ends_with(".names") || file.ends_with(".txt")) => {
                    BTreeMap::new()
                }
                Some((names, _)) => (0..)
                    .zip(names)
                    .map(|(index, name)| Ok((index, class_name(name)?)))
                    .collect::<Result<_>>()?,
                None => BTreeMap::new(),
            };
            Ok(Self { path: path.into(), names, values, within: None })
        })
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    fn base(&self) -> String {
        let base = self.values.get("path").and_then(|(base, _)| base.first());
        base.map_or(String::new(), |base| base.replace('\\', "/"))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The folder that holds all its splits.
    pub fn root(&self) -> Result<PathBuf> {
        if let Some((name, stated, _)) =
            self.splits().next().filter(|_| self.splits().all(|own| own.2.is_none()))
        {
            bail!("its {name} is {stated:?}, which is neither beside it nor under its `path`");
        }
        let base =
            self.folder().join(self.base()).canonicalize().ok().filter(|_| !self.base().is_empty());
        let places = self.splits().filter_map(|(.., place)| place);
        // The labels lie beside the folder of images.
        let above = |place: PathBuf| {
            let images = place
                .ancestors()
                .find(|folder| folder.ends_with("images"))
                .filter(|_| place.is_dir());
            images
                .map_or(place.parent().filter(|_| place.is_file()), Path::parent)
                .unwrap_or(&place)
                .to_owned()
        };
        let shared = |a: PathBuf, b: PathBuf| {
            a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(a, _)| a).collect()
        };
        let root = places.map(above).reduce(shared).unwrap_or(self.folder().into());
        Ok([base, Some(self.folder().into())]
            .into_iter()
            .flatten()
            .find(|own| root.starts_with(own))
            .unwrap_or(root))
    }

    /// Each split's folders or lists, as they are stated and where they are.
    pub fn splits(&self) -> impl Iterator<Item = (String, &str, Option<PathBuf>)> {
        let keys = self.values.iter().map(|(key, (places, _))| (usual_name(key), places));
        let splits = keys.filter(|(name, _)| ["train", "val", "test"].contains(&name.as_str()));
        splits.flat_map(move |(name, places)| {
            let places = places.iter().filter(|place| !["", "null", "~"].contains(&place.as_str()));
            places.map(move |place| (name.clone(), place.as_str(), self.resolve(place)))
        })
    }

    /// The file may have been written for another machine, so ever shorter ends of a path are tried.
    fn resolve(&self, place: &str) -> Option<PathBuf> {
        let stated = Path::new(&self.base()).join(place.replace('\\', "/"));
        let parts = Vec::from_iter(stated.iter());
        let mut ends =
            Vec::from_iter((0..parts.len()).map(|start| PathBuf::from_iter(&parts[start..])));
        // What lies beside the file comes first: Roboflow writes `../train` for `train`.
        ends.sort_by_key(|end| end.has_root() || end.starts_with(".."));
        ends.iter().find_map(|end| {
            let real = self.folder().join(end).canonicalize().ok()?;
            match &self.within {
                _ if !end.has_root() && !end.starts_with("..") => Some(self.folder().join(end)),
                Some(root) => Some(root.join(real.strip_prefix(root.canonicalize().ok()?).ok()?)),
                None => Some(real),
            }
        })
    }
}

/// From events, so that a name such as `no` or `007` stays text, and an alias cannot multiply.
fn top_level(text: &str) -> Result<BTreeMap<String, (Vec<String>, bool)>> {
    ensure!(text.len() <= 1 << 20, "it is larger than the limit of 1 MiB");
    let (mut parser, mut values) = (Parser::new_from_str(text), BTreeMap::new());
    let (mut depth, mut key, mut value) = (0, None, (Vec::new(), false));
    loop {
        match parser.next_token()?.0 {
            Event::StreamEnd => return Ok(values),
            Event::Scalar(name, ..) if depth == 1 && key.is_none() => {
                key = Some(name);
                continue;
            }
            Event::Scalar(scalar, ..) => {
                value.0.extend((depth <= 2 && (depth == 2 || !scalar.is_empty())).then_some(scalar))
            }
            Event::MappingStart(..) => (depth, value.1) = (depth + 1, value.1 || depth == 1),
            Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
        if depth == 1 {
            values.extend(key.take().map(|key| (key, std::mem::take(&mut value))));
        }
    }
}
