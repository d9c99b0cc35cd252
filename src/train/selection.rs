//! Which photos are trained on, validated on and scored.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::bad_option;
use super::order::derive_seed;
use crate::Result;
use crate::data::sample::Source;
use crate::data::{DataOptions, Dataset, Sample};
use crate::models::file::Entries;

const PHOTOS: &str = "training photos";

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

fn is_same(path: &Path, other: Option<&Path>) -> bool {
    path.canonicalize()
        .is_ok_and(|path| other.and_then(|other| other.canonicalize().ok()) == Some(path))
}

/// What is trained on, and what is validated on: `val`, or else about a fifth of the photos.
///
/// Their names choose those, so that the others may come and go. A run of version 1, by its
/// `entries`, held out every fifth, and none if it had a test split.
pub fn for_training<'a>(
    dataset: &'a Dataset,
    entries: Option<&Entries>,
) -> (Vec<&'a Sample>, Split<'a>) {
    let own = dataset.splits().map(|(name, _)| name).find(|name| ["train", "all"].contains(name));
    let training = own.and_then(|name| dataset.split(name)).unwrap_or_default();
    let is_by_order = is_held_by_order(entries);
    if let Some(validation) = dataset.split("val") {
        return (training, ("val".into(), validation));
    }
    if training.len() == 1 || is_by_order && dataset.split("test").is_some() {
        return (training.clone(), ("train".into(), training.into_iter().step_by(5).collect()));
    }
    let mut ranked = Vec::from_iter(training.iter().map(|sample| name_hash(sample)).zip(0..));
    ranked.sort_unstable();
    // Of a handful of photos, none or most may fall below the line.
    let below = ranked.partition_point(|&(hash, _)| hash < u64::MAX / 5);
    let held: BTreeSet<usize> = match is_by_order {
        true => (0..training.len()).step_by(5).collect(),
        false => {
            ranked.iter().take(below.min(training.len() / 3).max(1)).map(|own| own.1).collect()
        }
    };
    let part = |is_held: bool| {
        let places = (0..training.len()).filter(|index| held.contains(index) == is_held);
        Vec::from_iter(places.map(|index| training[index]))
    };
    (part(false), ("held-out".into(), part(true)))
}

fn is_held_by_order(entries: Option<&Entries>) -> bool {
    entries.is_some_and(|all| {
        all.contains_key("example") || all.get(PHOTOS).is_some_and(String::is_empty)
    })
}

fn name_hash(sample: &Sample) -> u64 {
    let name = sample.path.file_name().unwrap_or_default().to_string_lossy();
    derive_seed(crc32fast::hash(name.as_bytes()).into(), 0)
}

/// The entry by which [`is_own`] knows the `training` photos: a few of their names' hashes.
pub fn trace(training: &[&Sample], earlier: Option<&Entries>) -> (String, String) {
    let hashes: BTreeSet<_> = training.iter().map(|sample| name_hash(sample)).collect();
    let few = hashes.iter().take(if is_held_by_order(earlier) { 0 } else { 8 });
    (PHOTOS.into(), Vec::from_iter(few.map(u64::to_string)).join(" "))
}

/// Whether the run of `entries` may have trained on this data set, wherever that is now.
pub fn is_own(dataset: &Dataset, entries: Option<&Entries>) -> bool {
    let present: BTreeSet<_> =
        dataset.samples.iter().map(|sample| name_hash(sample).to_string()).collect();
    let traces = Vec::from_iter(
        entries.and_then(|all| all.get(PHOTOS)).into_iter().flat_map(|all| all.split(' ')),
    );
    is_held_by_order(entries)
        || 2 * traces.iter().filter(|&&hash| present.contains(hash)).count() > traces.len()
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
