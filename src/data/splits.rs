//! Which photos make up each split.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::files::Files;
use super::formats::yaml::DataYaml;
use super::oddities::{self, Oddities};
use super::paths;
use super::{Format, text};

/// Photos, as their places in [`Files::photos`], each with its line in a list.
type Listed = BTreeMap<usize, usize>;
pub type Splits = BTreeMap<String, Listed>;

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

/// As `val` for `val2017`. `name` is in lower case.
pub fn called(name: &str) -> Option<&'static str> {
    of_word(name.trim_end_matches(char::is_numeric))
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
    for (name, stated, place) in yaml.into_iter().flat_map(DataYaml::splits) {
        let Some(place) = place else {
            oddities.add(oddities::NO_SPLIT, format_args!("{name}: {stated}"));
            continue;
        };
        let inside =
            (0..files.photos.len()).filter(|&index| files.photos[index].starts_with(&place));
        let photos = if place.is_file() {
            listed(files, &place, oddities)?
        } else {
            inside.map(|photo| (photo, 0)).collect()
        };
        splits.entry(name).or_default().extend(photos);
    }
    let name_of = |list: &Path| {
        let name = usual_name(&paths::stem(list));
        Some(name.clone()).filter(|_| Some(&*name) == wanted).or(called(&name).map(String::from))
    };
    let mut lists = Vec::from_iter(
        files
            .unpaired(|name| name.ends_with(".txt"))
            .filter_map(|list| Some((name_of(list)?, list))),
    );
    // Pascal VOC has lists for each of its challenges.
    let own = if format == Format::Masks { "segmentation" } else { "main" };
    let is_own = |list: &Path| files.folders(list).last().is_some_and(|name| name == own);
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

/// A line may go on after the photo's name, with its mask's or with one of VOC's flags.
fn listed(files: &Files, list: &Path, oddities: &mut Oddities) -> Result<Listed> {
    text::parse(list, |text| {
        let mut photos = Listed::new();
        for (line, number) in
            text.lines().map(str::trim).zip(0..).filter(|(line, _)| !line.is_empty())
        {
            let (first, rest) = text::decoded(line)?.split_once([' ', '\t']).unwrap_or((line, ""));
            let name = if paths::without_extension(first) == first { line } else { first };
            let is_flagged = ["-1", "0", "1"].contains(&rest.trim());
            match files
                .named(name, list)
                .or_else(|| files.named(first, list).filter(|_| is_flagged))
            {
                Some(photo) => _ = photos.entry(photo).or_insert(number),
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
    let paths = || labels.into_iter().chain([&*files.photos[photo]]);
    let own =
        labels.filter(|_| format == Format::Coco).map(|file| paths::stem(file).to_lowercase());
    let is_wanted = |wanted: &&str| {
        let mut names = own.clone().into_iter().chain(paths().flat_map(|path| files.folders(path)));
        names.any(|name| name == *wanted || name.split(['_', '.']).any(|word| word == *wanted))
    };
    let unusual = wanted.filter(|name| of_word(name).is_none()).filter(is_wanted);
    let usual = || {
        own.as_deref().and_then(in_name).or_else(|| paths().find_map(|path| files.split_of(path)))
    };
    unusual.or_else(usual).map(String::from)
}

/// Puts each sample into its splits, so that `train` shares none with another. Each comes with its
/// photo and the split that is implied for it.
pub fn assign(
    files: &Files,
    stated: &Splits,
    samples: &[(usize, Option<String>)],
    oddities: &mut Oddities,
) -> Vec<(String, Vec<usize>)> {
    let (mut splits, mut rest) = (BTreeMap::<String, BTreeSet<_>>::new(), BTreeSet::new());
    for (index, (photo, implied)) in samples.iter().enumerate() {
        let mut names = Vec::from_iter(
            stated.iter().filter(|(_, all)| all.contains_key(photo)).map(|(name, _)| name),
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
    let in_order = |(name, own): (String, BTreeSet<usize>)| {
        let (list, mut own) = (stated.get(&name).or(stated.get("trainval")), Vec::from_iter(own));
        own.sort_by_key(|&index| list.and_then(|list| list.get(&samples[index].0)));
        (name, own)
    };
    all.into_iter().filter(|(_, own)| !own.is_empty()).map(in_order).collect()
}
