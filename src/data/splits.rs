//! Which photos make up each split.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::files::{self, Files};
use super::formats::yaml::DataYaml;
use super::oddities::{self, Oddities};
use super::{Format, text};

/// The photos of each split, as their places in [`Files::photos`].
pub type Splits = BTreeMap<String, BTreeSet<usize>>;

/// The split that a word stands for.
fn of_word(word: &str) -> Option<&'static str> {
    match word {
        "train" | "training" => Some("train"),
        "trainval" => Some("trainval"),
        "val" | "valid" | "validation" => Some("val"),
        "test" | "testing" => Some("test"),
        _ => None,
    }
}

/// As `val` in `instances_val2017`. `name` is in lower case, and names one split or none.
pub fn in_name(name: &str) -> Option<&'static str> {
    let mut found = name.split(|c: char| !c.is_alphabetic()).filter_map(of_word);
    found.next().filter(|&first| found.all(|other| other == first))
}

/// As `val` for `Valid`.
pub fn usual_name(name: &str) -> String {
    let name = name.to_lowercase();
    of_word(&name).map_or(name, String::from)
}

/// The splits that a `data.yaml` or lists of names spell out. `wanted` may have any name.
pub fn stated(
    files: &Files,
    yaml: Option<&DataYaml>,
    format: Format,
    wanted: Option<&str>,
    oddities: &mut Oddities,
) -> Result<Splits> {
    let mut splits = Splits::new();
    for (name, place) in yaml.into_iter().flat_map(DataYaml::splits) {
        let inside =
            (0..files.photos.len()).filter(|&index| files.photos[index].starts_with(&place));
        let photos =
            if place.is_file() { listed(files, &place, oddities)? } else { inside.collect() };
        splits.entry(name).or_default().extend(photos);
    }
    let name_of = |list: &Path| {
        let name = usual_name(&files::stem(list));
        Some(name.clone())
            .filter(|_| Some(&*name) == wanted)
            .or(of_word(name.trim_end_matches(char::is_numeric)).map(String::from))
    };
    let mut lists = Vec::from_iter(
        files
            .unpaired(|name| name.ends_with(".txt"))
            .filter_map(|list| Some((name_of(list)?, list))),
    );
    // Pascal VOC has lists for each of its challenges.
    let own = if format == Format::Masks { "segmentation" } else { "main" };
    let is_own =
        |list: &Path| files::folders(&files.root, list).last().is_some_and(|name| name == own);
    if lists.iter().any(|(_, list)| is_own(list)) {
        lists.retain(|(name, list)| {
            is_own(list) || Some(&**name) == wanted && of_word(name).is_none()
        });
    }
    lists.retain(|(name, _)| !splits.contains_key(name));
    for (name, list) in lists {
        splits.entry(name).or_default().extend(listed(files, list, oddities)?);
    }
    splits.retain(|_, photos| !photos.is_empty());
    Ok(splits)
}

/// A line may go on after the photo's name, with its mask's or with a class.
fn listed(files: &Files, list: &Path, oddities: &mut Oddities) -> Result<BTreeSet<usize>> {
    text::parse(list, |text| {
        let mut photos = BTreeSet::new();
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let first = text::decoded(line)?.split_whitespace().next().unwrap_or(line);
            match files
                .named(first, list)
                .filter(|_| first.contains('.'))
                .or(files.named(line, list))
                .or(files.named(first, list))
            {
                Some(photo) => _ = photos.insert(photo),
                None => oddities.add(
                    oddities::LISTED_MISSING,
                    format_args!("{:?} in {}", text::excerpt(line), list.display()),
                ),
            }
        }
        Ok(photos)
    })
}

/// The split that a photo's label file or its folders name.
pub fn implied(
    files: &Files,
    photo: usize,
    labels: Option<&Path>,
    format: Format,
    wanted: Option<&str>,
) -> Option<String> {
    let mut names = Vec::from_iter(
        labels.filter(|_| format == Format::Coco).map(|file| files::stem(file).to_lowercase()),
    );
    names.extend(
        labels
            .into_iter()
            .chain([&*files.photos[photo]])
            .flat_map(|path| files::folders(&files.root, path)),
    );
    let is_wanted = |wanted: &&str| {
        names
            .iter()
            .any(|name| name == wanted || name.split(['_', '.']).any(|word| word == *wanted))
    };
    let unusual = wanted.filter(|name| of_word(name).is_none()).filter(is_wanted);
    unusual.or_else(|| names.iter().find_map(|name| in_name(name))).map(String::from)
}

/// Puts each sample into its splits, so that `train` shares none with another. Each comes with its
/// photo and the split that is implied for it.
pub fn assign(
    files: &Files,
    stated: &Splits,
    samples: &[(usize, Option<String>)],
    oddities: &mut Oddities,
) -> Vec<(String, Vec<usize>)> {
    let (mut splits, mut rest) = (Splits::new(), BTreeSet::new());
    for (index, (photo, implied)) in samples.iter().enumerate() {
        let mut names = Vec::from_iter(
            stated.iter().filter(|(_, all)| all.contains(photo)).map(|(name, _)| name),
        );
        if names.is_empty() {
            names.extend(implied.iter().filter(|&name| !stated.contains_key(name)));
        }
        rest.extend(names.is_empty().then_some(index));
        names
            .into_iter()
            .for_each(|name| _ = splits.entry(name.clone()).or_default().insert(index));
    }
    if splits.is_empty() {
        return vec![("all".into(), rest.into_iter().collect())];
    }
    let (both, photo) = (splits.remove("trainval"), |index: usize| &files.photos[samples[index].0]);
    let (mut train, is_own) = match (splits.remove("train"), &both) {
        (Some(train), _) => (train, true),
        (None, Some(both)) => (both.clone(), false),
        (None, None) => (std::mem::take(&mut rest), false),
    };
    splits.retain(|name, own| {
        let is_train = !train.is_empty() && train.is_subset(own);
        if is_train {
            oddities.add(oddities::SAME_SPLIT, name);
            rest.extend(own.difference(&train));
        }
        !is_train
    });
    for &index in splits.values().flatten() {
        if train.remove(&index) && is_own {
            oddities.add_file(oddities::OVERLAP, photo(index));
        }
    }
    rest.extend(both.iter().flatten());
    rest.retain(|index| !train.contains(index) && !splits.values().any(|own| own.contains(index)));
    rest.iter().for_each(|&index| oddities.add_file(oddities::UNLISTED, photo(index)));

    let mut all = vec![("train".to_owned(), train)];
    all.extend(splits.remove_entry("val").into_iter().chain(splits));
    all.extend(
        both.map(|both| ("trainval".into(), both)).into_iter().chain([("unlisted".into(), rest)]),
    );
    all.into_iter()
        .filter(|(_, own)| !own.is_empty())
        .map(|(name, own)| (name, own.into_iter().collect()))
        .collect()
}
