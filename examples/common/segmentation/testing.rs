//! What the tests of the segmenters share.

use std::path::Path;

use clap::Parser;

use super::{Segmenter, command, mask, scenes};
use crate::training::arguments::Arguments;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

/// Parses `words`, in which `@` stands for `folder`.
pub fn arguments(words: &str, folder: &Path) -> Arguments {
    let words = words.split_whitespace().map(|word| word.replace('@', folder.to_str().unwrap()));
    Command::try_parse_from(["example".into()].into_iter().chain(words)).unwrap().arguments
}

/// What the command prints.
pub fn run<S: Segmenter>(words: &str, folder: &Path) -> anyhow::Result<String> {
    let mut stdout = Vec::new();
    command::run::<S>(&arguments(words, folder), &mut stdout)?;
    Ok(String::from_utf8(stdout)?)
}

/// The number after `start` on a line of what was `printed`.
pub fn value(printed: &str, start: &str) -> f64 {
    printed.lines().find_map(|line| line.strip_prefix(start)).unwrap().trim().parse().unwrap()
}

/// Writes scenes of these sizes in VOC's layout, as `0`, `1` and so on. The last is `val`.
pub fn write_data_set(root: &Path, sizes: &[[u32; 2]]) {
    let [photos, masks, lists] =
        ["JPEGImages", "SegmentationClass", "ImageSets/Segmentation"].map(|name| root.join(name));
    [&photos, &masks, &lists].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    for (number, &size) in (0..).zip(sizes) {
        let (photo, map) = scenes::paint(number, size);
        photo.save(photos.join(format!("{number}.jpg"))).unwrap();
        mask::save(&map, &masks.join(format!("{number}.png"))).unwrap();
    }
    let names: Vec<_> = (0..sizes.len()).map(|number| format!("{number}\n")).collect();
    let (last, others) = names.split_last().unwrap();
    std::fs::write(lists.join("train.txt"), others.concat()).unwrap();
    std::fs::write(lists.join("val.txt"), last).unwrap();
}
