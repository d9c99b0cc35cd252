//! A data set's files, and which photo a label file or a name stands for.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::oddities::Oddities;
use super::paths::{self, extension, nearness, stem, without_extension, without_suffix};
use super::{formats, splits, walk};

/// Photos, as their places in [`Files::photos`], by a text in lower case.
type Index = HashMap<String, Vec<usize>>;

#[derive(Default)]
pub struct Files {
    pub root: PathBuf,
    pub photos: Vec<PathBuf>,
    /// With the photo of each, if it has one.
    pub masks: Vec<(PathBuf, Option<usize>)>,
    pub texts: Vec<(PathBuf, Option<usize>)>,
    /// By their stems: alone, after their [`paths::place`], and after their own folder's name.
    by_stem: Index,
    by_place: Index,
    by_folder: Index,
    /// Where there are photos.
    places: HashSet<String>,
    folder_names: HashSet<String>,
    splits: HashSet<&'static str>,
    /// How many folders hold all the pictures, one within the other.
    wrappers: usize,
}

impl Files {
    pub fn under(root: &Path, oddities: &mut Oddities) -> Result<Self> {
        let [pictures, texts] = walk::pictures_and_texts(root, oddities)?;
        let shared = pictures
            .first()
            .zip(pictures.last())
            .map(|(first, last)| nearness(first.parent().unwrap_or(root), last));
        let wrappers = shared.unwrap_or(0).saturating_sub(root.iter().count());
        let mut files = Self { root: root.into(), wrappers, ..Self::default() };
        files.sort_out(pictures, &texts);
        // `test.txt` may be a list, whatever `test.jpg` is.
        let is_shared = |path: &Path| {
            let stem = stem(path).to_lowercase();
            (splits::in_name(&stem).is_some() || ["classes", "labels"].contains(&&*stem))
                && !formats::is_of_one_photo(path)
        };
        let pair = |path: PathBuf| {
            let photo = files.partner(&path, &stem(&path)).filter(|_| !is_shared(&path));
            (path, photo)
        };
        files.texts = texts.into_iter().map(pair).collect();
        Ok(files)
    }

    /// Tells photos from masks. A picture that is named like a mask is a photo after all if it has
    /// labels of its own, or unless such pictures have photos.
    fn sort_out(&mut self, pictures: Vec<PathBuf>, texts: &[PathBuf]) {
        let beside: HashSet<_> = texts.iter().map(|path| path.with_extension("")).collect();
        let anywhere: HashSet<_> = texts.iter().map(|path| stem(path)).collect();
        // A folder called `face_masks` may hold photos and their masks alike.
        let (mut placed, mut named) = (Vec::new(), Vec::new());
        for path in pictures {
            let stem = stem(&path);
            if without_suffix(&stem).is_some_and(|(_, is_mask)| is_mask)
                && !anywhere.contains(&stem)
            {
                named.push(path);
            } else if paths::is_among_masks(&self.folders(&path))
                && !beside.contains(&path.with_extension(""))
            {
                placed.push(path);
            } else {
                self.add_photo(path);
            }
        }
        // A mask that is no PNG is one only if it has a photo. Its reader then says what to do.
        let (placed, photos): (Vec<_>, Vec<_>) = placed.into_iter().partition(|path| {
            extension(path) == "png" || self.partner(path, &stem(path)).is_some()
        });
        photos.into_iter().for_each(|path| self.add_photo(path));
        for group in [placed, named] {
            let partner = |path: &PathBuf| {
                let stem = stem(path);
                let bare = without_suffix(&stem).filter(|(rest, is_mask)| {
                    *is_mask || !stem[rest.len()..].contains(char::is_numeric)
                });
                self.partner(path, &stem).or_else(|| self.partner(path, bare?.0))
            };
            let partners = Vec::from_iter(group.iter().map(partner));
            let has_pairs = partners.iter().any(Option::is_some);
            for (path, photo) in group.into_iter().zip(partners) {
                match photo.is_some() || has_pairs && extension(&path) == "png" {
                    true => self.masks.push((path, photo)),
                    false => self.add_photo(path),
                }
            }
        }
    }

    fn add_photo(&mut self, path: PathBuf) {
        let (stem, place, index) =
            (stem(&path).to_lowercase(), self.place(&path), self.photos.len());
        let folder = self.folders(&path).pop().unwrap_or_default();
        self.by_place.entry(format!("{place}{stem}")).or_default().push(index);
        self.by_folder.entry(format!("{folder}/{stem}")).or_default().push(index);
        self.by_stem.entry(stem).or_default().push(index);
        self.places.insert(place);
        self.folder_names.insert(folder);
        self.splits.extend(self.split_of(&path));
        self.photos.push(path);
    }

    pub fn folders(&self, path: &Path) -> Vec<String> {
        paths::folders(&self.root, path)
    }

    fn place(&self, path: &Path) -> String {
        paths::place(&self.folders(path))
    }

    /// The photo that a file of labels is named after: the one in the same place, or else the only
    /// one of that name in its split. Labels in a place that has photos are for those, or those below.
    fn partner(&self, path: &Path, stem: &str) -> Option<usize> {
        let (bare, place) = (without_extension(stem).to_lowercase(), self.place(path));
        if let Some(photos) = self.by_place.get(&format!("{place}{bare}")) {
            let rank = |&&index: &&usize| {
                let photo = &self.photos[index];
                (
                    paths::name(photo) != stem,
                    paths::stem(photo) != stem,
                    photo.parent() != path.parent(),
                )
            };
            return photos.iter().min_by_key(rank).copied();
        }
        let (own, is_bound) = (self.split_of(path), self.places.contains(&place));
        let mut photos = self.by_stem.get(&bare)?.iter().filter(|&&index| {
            let photo = &self.photos[index];
            own.zip(self.split_of(photo)).is_none_or(|(a, b)| a == b)
                && (!is_bound || self.place(photo).starts_with(&place))
        });
        photos.next().copied().filter(|_| photos.next().is_none())
    }

    /// Of two label files for one photo, that with the lesser counts.
    pub fn distance(&self, labels: &Path, photo: usize) -> (bool, usize) {
        let place = self.place(labels);
        (place != self.place(&self.photos[photo]), place.matches('/').count())
    }

    /// The photo that `name` in the file `from` stands for. It may be a stem, or a path on another
    /// machine. Of several, that whose path ends most like it wins, and then the nearest.
    pub fn named(&self, name: &str, from: &Path) -> Option<usize> {
        let parts = Vec::from_iter(name.rsplit(['/', '\\']));
        // With `left/1.jpg` missing, `right/1.jpg` must not stand in for it.
        let folder = parts
            .get(1)
            .map(|name| name.to_lowercase())
            .filter(|name| self.folder_names.contains(name));
        let spellings = [without_extension(parts[0]), parts[0]].map(str::to_lowercase);
        let photos = spellings
            .into_iter()
            .flat_map(|stem| [stem.clone(), stem.replace("%20", " ")])
            .find_map(|stem| match &folder {
                Some(folder) => self.by_folder.get(&format!("{folder}/{stem}")),
                None => self.by_stem.get(&stem),
            })?;
        let own = splits::in_name(&stem(from).to_lowercase()).or(self.split_of(from));
        let rank = |&&index: &&usize| {
            let photo = &self.photos[index];
            let ends = photo
                .iter()
                .rev()
                .zip(&parts)
                .skip(1)
                .take_while(|(own, part)| own.eq_ignore_ascii_case(part));
            let is_in_split = own.is_some() && self.split_of(photo) == own;
            (
                ends.count(),
                is_in_split,
                nearness(photo, from),
                paths::name(photo) == parts[0],
                std::cmp::Reverse(index),
            )
        };
        let best = *if let [only] = &photos[..] { only } else { photos.iter().max_by_key(rank)? };
        // Nor must another split's, if this one has a folder.
        let stated =
            parts[1..].iter().take(2).find_map(|part| splits::in_name(&part.to_lowercase()));
        let wanted = stated.or(own).filter(|split| self.splits.contains(split));
        wanted.zip(self.split_of(&self.photos[best])).is_none_or(|(a, b)| a == b).then_some(best)
    }

    /// The other photos that have its place and its stem.
    pub fn twins(&self, index: usize) -> impl Iterator<Item = usize> {
        let path = &self.photos[index];
        let alike = self.by_place.get(&(self.place(path) + &stem(path).to_lowercase()));
        alike.into_iter().flatten().copied().filter(move |&other| other != index)
    }

    /// The split that a file's innermost folder is called, or else has in its name. A folder around
    /// all the pictures, such as `blood test`, must be called just that.
    pub fn split_of(&self, path: &Path) -> Option<&'static str> {
        let folders = self.folders(path);
        let called = folders.iter().rev().find_map(|name| splits::called(name));
        called.or_else(|| {
            folders.iter().skip(self.wrappers).rev().find_map(|name| splits::in_name(name))
        })
    }

    /// The text files that are no photo's, and whose names, in lower case, `fit`.
    pub fn unpaired(&self, fits: impl Fn(&str) -> bool) -> impl Iterator<Item = &Path> {
        let unpaired =
            self.texts.iter().filter(|(_, photo)| photo.is_none()).map(|(path, _)| path.as_path());
        unpaired.filter(move |path| fits(&paths::name(path).to_lowercase()))
    }
}
