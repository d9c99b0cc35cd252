//! Which photos are trained on, validated on and scored.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::bad_option;
use crate::Result;
use crate::data::sample::Source;
use crate::data::{DataOptions, Dataset, Sample};
use crate::models::file::Entries;

/// A split's name and its photos.
pub type Split<'a> = (String, Vec<&'a Sample>);

/// The data set that was given, or else the one that a run's `entries` name, and how to read it.
pub fn place(
    given: Option<&Path>,
    reading: &DataOptions,
    entries: Option<&Entries>,
) -> (Option<PathBuf>, DataOptions) {
    let entry = |name: &str| entries?.get(name);
    let (own, mut reading) = (entry("--data").map(PathBuf::from), reading.clone());
    if given.is_none_or(|given| is_same(given, own.as_deref())) {
        reading.split = reading.split.or(entry("--split").cloned());
        reading.format = reading.format.or(entry("--format").and_then(|name| name.parse().ok()));
    }
    (given.map(PathBuf::from).or(own), reading)
}

pub fn is_same(path: &Path, other: Option<&Path>) -> bool {
    path.canonicalize()
        .is_ok_and(|path| other.and_then(|other| other.canonicalize().ok()) == Some(path))
}

/// What is trained on, and what is validated on: `val`, or else every fifth photo.
pub fn for_training(dataset: &Dataset) -> (Vec<&Sample>, Split<'_>) {
    let own = dataset.splits().map(|(name, _)| name).find(|name| ["train", "all"].contains(name));
    let training = own.and_then(|name| dataset.split(name)).unwrap_or_default();
    match dataset.split("val") {
        Some(validation) => (training, ("val".into(), validation)),
        None if training.len() == 1 => (training.clone(), ("train".into(), training)),
        None => {
            let part = |is_held: bool| {
                (0..)
                    .zip(&training)
                    .filter(move |(index, _)| (index % 5 == 0) == is_held)
                    .map(|(_, &sample)| sample)
            };
            (part(false).collect(), ("held-out".into(), part(true).collect()))
        }
    }
}

pub fn named<'a>(dataset: &'a Dataset, name: &str) -> Result<Split<'a>> {
    let photos = dataset.split(name).ok_or_else(|| {
        let names = Vec::from_iter(dataset.splits().map(|(name, _)| name)).join(", ");
        bad_option(format!("the data set has no split called {name:?}, only {names}"))
    });
    Ok((crate::data::usual_name(name), photos?))
}

/// Changes with the photos' sizes and labels, but not with where they are.
pub fn fingerprint(dataset: &Dataset, samples: &[&Sample]) -> String {
    let mut hash = Sha256::new();
    for sample in samples {
        hash.update(format!("{:?}", sample.size));
        for object in &sample.annotations {
            hash.update(format!(
                "{:?}{:.1?}",
                dataset.classes[object.class].name,
                object.outline.hull()
            ));
        }
        if let Source::Mask { areas, .. } = &sample.source {
            hash.update(format!("{areas:?}"));
        }
    }
    format!("{:x}", hash.finalize())
}
