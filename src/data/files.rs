//! The files under a data set's folder, and which photo a label file or a name stands for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

use super::oddities::{self, Oddities};
use super::splits;

const MOST_FILES: usize = 2_000_000;
const PHOTOS: [&str; 9] = ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff"];
const OTHER_PHOTOS: [&str; 11] =
    ["heic", "heif", "avif", "gif", "jxl", "jp2", "dng", "ppm", "pgm", "tga", "dcm"];
const TEXTS: [&str; 8] = ["xml", "txt", "json", "yaml", "yml", "names", "labels", "csv"];
/// What training and `inbounds predict` draw.
const OWN_PICTURES: [&str; 3] = [".detections.png", ".comparison.png", ".values.png"];
/// Words in the names of folders that tell what kind of files they hold, and not of what.
const PHOTO_WORDS: [&str; 7] =
    ["images", "image", "img", "imgs", "jpegimages", "photos", "pictures"];
const LABEL_WORDS: [&str; 9] =
    ["labeltxt", "annfiles", "xml", "xmls", "json", "jsons", "txt", "txts", "labelme"];
/// The same for masks. They also end a mask's own name, as in `a_mask.png`.
const MASK_WORDS: [&str; 16] = [
    "mask",
    "masks",
    "label",
    "labels",
    "annotation",
    "annotations",
    "ann",
    "annot",
    "gt",
    "groundtruth",
    "seg",
    "segmentation",
    "segmentations",
    "trimaps",
    "truth",
    "matte",
];

pub struct Files {
    pub root: PathBuf,
    pub photos: Vec<PathBuf>,
    /// With the photo of each, if it has one.
    pub masks: Vec<(PathBuf, Option<usize>)>,
    pub texts: Vec<(PathBuf, Option<usize>)>,
    /// The photos of each stem, in lower case.
    by_stem: HashMap<String, Vec<usize>>,
    /// The same, after the folders that are not named for a kind of file.
    by_place: HashMap<String, Vec<usize>>,
}

impl Files {
    pub fn under(root: &Path, oddities: &mut Oddities) -> Result<Self> {
        let (mut pictures, mut texts) = (Vec::new(), Vec::new());
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        for (count, entry) in
            walk.filter_entry(|entry| entry.depth() == 0 || is_wanted(entry)).enumerate()
        {
            ensure!(count <= MOST_FILES, "it holds more than the limit of {MOST_FILES} files");
            let path = match entry {
                Ok(entry) if entry.file_type().is_file() => entry.into_path(),
                Ok(_) => continue,
                Err(error) if error.loop_ancestor().is_some() => continue,
                // A broken link matters only if it is to a photo or to labels, whose reader says so.
                Err(error) => match error.path().filter(|path| path.is_symlink() && !path.is_dir())
                {
                    Some(path) if !is_hidden(path) => path.to_owned(),
                    Some(_) => continue,
                    None => return Err(error).context("cannot list a folder"),
                },
            };
            let is_drawing = |name: &String| {
                name.starts_with("segmentationobject") || name.ends_with("visualization")
            };
            match extension(&path).as_str() {
                ending if TEXTS.contains(&ending) => texts.push(path),
                ending if OTHER_PHOTOS.contains(&ending) => {
                    oddities.add_file(oddities::UNREADABLE, &path)
                }
                ending if !PHOTOS.contains(&ending) => {}
                _ if folders(root, &path).iter().any(is_drawing) => {
                    oddities.add_file(oddities::PASSED_OVER, &path)
                }
                _ => pictures.push(path),
            }
        }
        let (maybe_masks, photos): (Vec<_>, Vec<_>) = pictures.into_iter().partition(|path| {
            without_mask_word(&stem(path)).is_some()
                || folders(root, path).iter().any(|name| holds_masks(name))
        });
        let (masks, by_stem, by_place) = Default::default();
        let mut files = Self {
            root: root.into(),
            photos: Vec::new(),
            masks,
            texts: Vec::new(),
            by_stem,
            by_place,
        };
        photos.into_iter().for_each(|path| files.add_photo(path));
        files.sort_out_masks(maybe_masks);
        files.texts = texts
            .into_iter()
            .map(|path| (files.partner(&path, &stem(&path)), path))
            .map(|(photo, path)| (path, photo))
            .collect();
        Ok(files)
    }

    /// A picture that is named like a mask is a photo after all, unless such pictures have photos.
    fn sort_out_masks(&mut self, pictures: Vec<PathBuf>) {
        // A folder called `face_masks` may hold photos and their masks alike.
        let (named, placed): (Vec<_>, Vec<_>) =
            pictures.into_iter().partition(|path| without_mask_word(&stem(path)).is_some());
        let (placed, photos): (Vec<_>, Vec<_>) = placed.into_iter().partition(|path| {
            let is_among_photos = folders(&self.root, path)
                .last()
                .is_some_and(|name| has_word(name, &PHOTO_WORDS) && !holds_masks(name));
            extension(path) == "png" && !is_among_photos
                || self.partner(path, &stem(path)).is_some()
        });
        photos.into_iter().for_each(|path| self.add_photo(path));
        for group in [placed, named] {
            let partner = |path: &PathBuf| {
                let stem = stem(path);
                self.partner(path, &stem).or_else(|| self.partner(path, without_mask_word(&stem)?))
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
        let (stem, index) = (stem(&path), self.photos.len());
        self.by_place.entry(self.place(&path, &stem)).or_default().push(index);
        self.by_stem.entry(stem.to_lowercase()).or_default().push(index);
        self.photos.push(path);
    }

    fn place(&self, path: &Path, stem: &str) -> String {
        let mut words = Vec::from_iter(folders(&self.root, path).iter().flat_map(|name| {
            let is_kind = |word: &&str| {
                holds_masks(word) || PHOTO_WORDS.contains(word) || LABEL_WORDS.contains(word)
            };
            Vec::from_iter(
                name.split(['_', '-', ' ']).filter(|word| !is_kind(word)).map(String::from),
            )
        }));
        words.push(stem.to_lowercase());
        words.join("/")
    }

    /// The photo that a file of labels is named after: the one in the same place, or else the only
    /// one of that name in its split.
    fn partner(&self, path: &Path, stem: &str) -> Option<usize> {
        let bare = without_extension(stem);
        if let Some(photos) = self.by_place.get(&self.place(path, bare)) {
            let rank = |&&index: &&usize| {
                let photo = &self.photos[index];
                let is_named =
                    |name: Option<&std::ffi::OsStr>| name.is_some_and(|name| name == stem);
                (
                    !is_named(photo.file_name()),
                    !is_named(photo.file_stem()),
                    photo.parent() != path.parent(),
                )
            };
            return photos.iter().min_by_key(rank).copied();
        }
        let own = self.split_of(path);
        let same_stem = self.by_stem.get(&bare.to_lowercase())?.iter();
        let mut photos = same_stem.filter(|&&index| {
            own.zip(self.split_of(&self.photos[index])).is_none_or(|(a, b)| a == b)
        });
        photos.next().copied().filter(|_| photos.next().is_none())
    }

    /// The photo that `name` in the file `from` stands for. It may be a stem, or a path on another
    /// machine. Of several, that whose path ends most like it wins, and then the nearest.
    pub fn named(&self, name: &str, from: &Path) -> Option<usize> {
        let parts = Vec::from_iter(name.rsplit(['/', '\\']));
        let photos = [without_extension(parts[0]), parts[0]]
            .iter()
            .find_map(|stem| self.by_stem.get(&stem.to_lowercase()))?;
        let split = splits::in_name(&stem(from).to_lowercase()).or(self.split_of(from));
        let rank = |&&index: &&usize| {
            let photo = &self.photos[index];
            let ends = photo
                .iter()
                .rev()
                .zip(&parts)
                .skip(1)
                .take_while(|(own, part)| own.eq_ignore_ascii_case(part));
            let is_exact = photo.file_name().is_some_and(|own| own == parts[0]);
            let is_in_split = split.is_some() && self.split_of(photo) == split;
            (ends.count(), is_in_split, nearness(photo, from), is_exact, std::cmp::Reverse(index))
        };
        let best = *if let [only] = &photos[..] { only } else { photos.iter().max_by_key(rank)? };
        // With `val/1.jpg` missing, `train/1.jpg` must not stand in for it.
        let stated =
            parts[1..].iter().take(2).find_map(|part| splits::in_name(&part.to_lowercase()));
        let beside = self.split_of(from).filter(|_| stated.is_none());
        stated
            .or(beside)
            .zip(self.split_of(&self.photos[best]))
            .is_none_or(|(a, b)| a == b)
            .then_some(best)
    }

    /// The other photos that have its place and its stem.
    pub fn twins(&self, index: usize) -> impl Iterator<Item = usize> {
        let path = &self.photos[index];
        let alike =
            self.by_place.get(&self.place(path, &stem(path))).into_iter().flatten().copied();
        alike.filter(move |&other| other != index)
    }

    /// The split that a file's folders name.
    pub fn split_of(&self, path: &Path) -> Option<&'static str> {
        folders(&self.root, path).iter().find_map(|name| splits::in_name(name))
    }

    /// The text files that are no photo's, and whose names, in lower case, `fit`.
    pub fn unpaired(&self, fits: impl Fn(&str) -> bool) -> impl Iterator<Item = &Path> {
        let unpaired =
            self.texts.iter().filter(|(_, photo)| photo.is_none()).map(|(path, _)| path.as_path());
        unpaired.filter(move |path| fits(&name(path).to_lowercase()))
    }
}

/// Hidden files, such as the `._` twins that macOS leaves, are not. Nor are the folders of runs.
fn is_wanted(entry: &DirEntry) -> bool {
    let (path, name) = (entry.path(), name(entry.path()));
    let is_run = || {
        ["checkpoint.safetensors", "weights/last.pt"].iter().any(|file| path.join(file).is_file())
    };
    let is_own = name == "loss.png" || OWN_PICTURES.iter().any(|ending| name.ends_with(ending));
    !(is_hidden(path) || name == "__MACOSX" || is_own || entry.file_type().is_dir() && is_run())
}

fn is_hidden(path: &Path) -> bool {
    name(path).starts_with('.')
}

fn holds_masks(folder: &str) -> bool {
    folder.starts_with("segmentationclass") || has_word(folder, &MASK_WORDS)
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
}

fn without_mask_word(stem: &str) -> Option<&str> {
    let (rest, word) = stem.rsplit_once(['_', '-', '.'])?;
    MASK_WORDS.contains(&&*word.to_lowercase()).then_some(rest)
}

/// Without a photo's extension.
fn without_extension(name: &str) -> &str {
    let is_photo = |ending: &str| PHOTOS.contains(&&*ending.to_lowercase());
    name.rsplit_once('.').filter(|(_, ending)| is_photo(ending)).map_or(name, |(stem, _)| stem)
}

/// How many of their first folders two paths share.
pub fn nearness(a: &Path, b: &Path) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The folders between `root` and a file, in lower case.
pub fn folders(root: &Path, path: &Path) -> Vec<String> {
    let between = path.parent().and_then(|parent| parent.strip_prefix(root).ok());
    between.into_iter().flatten().map(|name| name.to_string_lossy().to_lowercase()).collect()
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
