//! What the names of files and folders say.

use std::path::Path;

pub const PHOTOS: [&str; 9] = ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff"];
/// Words in the names of folders that tell what kind of files they hold, and not of what.
const PHOTO_WORDS: &str = "images image img imgs jpegimages photos pictures";
const LABEL_WORDS: &str = "labeltxt annfiles xml xmls json jsons txt txts labelme";
/// The same for masks. They also end a mask's own name, as in `a_mask.png`.
const MASK_WORDS: &str = "mask masks label labels annotation annotations ann annot gt groundtruth \
                          seg segmentation segmentations trimaps truth matte";

/// `name` is in lower case.
fn has_word(name: &str, words: &str) -> bool {
    name.split(|c: char| !c.is_alphabetic()).any(|own| words.split(' ').any(|word| word == own))
}

fn holds_masks(folder: &str) -> bool {
    folder.starts_with("segmentationclass") || has_word(folder, MASK_WORDS)
}

/// Whether the innermost of `folders` that is named for a kind of picture is named for masks.
pub fn is_among_masks(folders: &[String]) -> bool {
    let kind = folders.iter().rev().find(|name| holds_masks(name) || has_word(name, PHOTO_WORDS));
    kind.is_some_and(|name| holds_masks(name))
}

/// The words of `folders` but those for a kind of file, so that photos and their labels have one.
pub fn place(folders: &[String]) -> String {
    let is_kind = |word: &str| {
        holds_masks(word) || has_word(word, PHOTO_WORDS) || has_word(word, LABEL_WORDS)
    };
    let words = folders.iter().flat_map(|name| name.split(['_', '-', ' ']));
    words.filter(|word| !is_kind(word)).flat_map(|word| [word, "/"]).collect()
}

/// A stem without its last word, and whether that is one for masks.
pub fn without_suffix(stem: &str) -> Option<(&str, bool)> {
    let (rest, word) = stem.rsplit_once(['_', '-', '.'])?;
    Some((rest, MASK_WORDS.split(' ').any(|own| own.eq_ignore_ascii_case(word))))
}

/// Without a photo's extension.
pub fn without_extension(name: &str) -> &str {
    let is_photo = |ending: &str| PHOTOS.contains(&&*ending.to_lowercase());
    name.rsplit_once('.').filter(|(_, ending)| is_photo(ending)).map_or(name, |(stem, _)| stem)
}

/// How many of their first folders two paths share.
pub fn nearness(a: &Path, b: &Path) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The folders between `root` and a file, in lower case. CamVid's `trainannot` is two words.
pub fn folders(root: &Path, path: &Path) -> Vec<String> {
    let between = path.parent().and_then(|parent| parent.strip_prefix(root).ok());
    let names = between.into_iter().flatten().map(|name| name.to_string_lossy().to_lowercase());
    names
        .map(|name| name.strip_suffix("annot").map_or(name.clone(), |rest| format!("{rest}_annot")))
        .collect()
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
