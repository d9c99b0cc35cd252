//! Masks, as people save them.

mod labels;
mod legend;
pub mod paint;
pub mod rough;
pub mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub use legend::Legend;

use self::stored::Stored;
use super::files::Files;
use super::formats::Entry;
use super::oddities::{self, Oddities};
use super::sample::Source;
use super::{Class, Sample, name_key, parallel};

/// The label of pixels that are neither trained on nor scored.
pub const IGNORED: u8 = 255;
/// More colours than this, with no colour map, come from smoothed edges.
const MOST_COLOURS: usize = 64;

/// A mask's `[height, width]`, and each pixel's label.
pub fn read(path: &Path, legend: &Legend) -> Result<([usize; 2], Vec<u8>)> {
    let stored = Stored::open(path)?;
    let labels = legend.labels(&stored)?;
    Ok((stored.shape(), stored.pixels.iter().map(|&value| labels[usize::from(value)]).collect()))
}

/// What one mask holds: for each of its values, the pixels, the colour, and the label if it has one.
struct Contents {
    areas: Vec<usize>,
    colours: Vec<[u8; 3]>,
    labels: Option<Vec<u8>>,
    is_indexed: bool,
}

impl Contents {
    fn values(&self) -> impl Iterator<Item = ([u8; 3], u8)> {
        self.colours.iter().copied().zip(self.labels.iter().flatten().copied())
    }
}

/// Whether a mask has colours that are no labels, or one colour is two labels in two masks, as
/// after an optimiser has renumbered their palettes.
fn need_colours(masks: &[Contents]) -> bool {
    let is_told_by_colour =
        |mask: &Contents| BTreeSet::from_iter(&mask.colours).len() == mask.colours.len();
    let mut labels = BTreeMap::new();
    masks.iter().any(|mask| mask.labels.is_none())
        || masks.iter().all(is_told_by_colour)
            && masks
                .iter()
                .flat_map(Contents::values)
                .any(|(colour, label)| *labels.entry(colour).or_insert(label) != label)
}

/// Reads every mask through. `sizes` are those of the entries' photos.
pub(super) fn samples(
    files: &Files,
    entries: &[Entry],
    sizes: &[[usize; 2]],
    oddities: &mut Oddities,
) -> Result<(Vec<Class>, Vec<Sample>)> {
    let mut legend = Legend::find(files)?;
    let pairs = entries.iter().zip(sizes).filter_map(|(entry, &size)| {
        Some((entry.file.as_deref()?, &files.photos[entry.photo], size))
    });
    let pairs = Vec::from_iter(pairs);
    let contents = parallel::map(&pairs, |&(mask, photo, size)| {
        contents(mask, &legend, photo, size)
            .with_context(|| format!("cannot read the mask {}", mask.display()))
    })?;
    let is_by_colour = legend.colours.is_empty() && need_colours(&contents);
    let mut palette = BTreeMap::new();
    for (mask, pair) in
        contents.iter().zip(&pairs).filter(|(mask, _)| mask.is_indexed && !is_by_colour)
    {
        if mask.values().any(|(colour, label)| *palette.entry(label).or_insert(colour) != colour) {
            oddities.add_file(oddities::OTHER_PALETTE, pair.0);
        }
    }
    if is_by_colour {
        let colours: BTreeSet<_> =
            contents.iter().flat_map(|mask| &mask.colours).copied().collect();
        ensure!(
            colours.len() <= MOST_COLOURS,
            "its masks have {} colours; save them with no smoothing, or add a labelmap.txt",
            colours.len()
        );
        // A list of names does not say which colour is which.
        legend = Legend::of_colours(colours);
    }

    let (mut totals, mut all_areas) = (BTreeMap::<u8, [usize; 2]>::new(), Vec::new());
    for Contents { areas, colours, labels, .. } in contents {
        let by_colour = || colours.iter().map(|colour| legend.colours[colour]).collect();
        let mut own = BTreeMap::<u8, usize>::new();
        for (label, area) in
            labels.filter(|_| !is_by_colour).unwrap_or_else(by_colour).into_iter().zip(areas)
        {
            *own.entry(label).or_default() += area;
        }
        for (&label, area) in &own {
            let [masks, pixels] = totals.entry(label).or_default();
            (*masks, *pixels) = (*masks + 1, *pixels + area);
        }
        all_areas.push(Vec::from_iter(own));
    }
    let area = |labels: RangeInclusive<u8>| {
        totals.range(labels).map(|(_, [_, pixels])| pixels).sum::<usize>()
    };
    // Many labels that come near to white, but together cover less than white does.
    let has_soft_edges = totals.len() > 8 && area(192..=254) > 0 && area(1..=254) < area(255..=255);
    ensure!(
        !has_soft_edges,
        "its masks are black and white with soft edges, and each grey would be a class; threshold them to 0 and 255"
    );
    let is_binary = totals.keys().eq(&[0, IGNORED]);
    legend.fit_to(&Vec::from_iter(totals.keys().copied()));
    let with_white = pairs
        .iter()
        .zip(&all_areas)
        .filter(|(_, areas)| areas.iter().any(|area| area.0 == IGNORED));
    with_white.for_each(|(pair, _)| {
        oddities.add_file(
            if is_binary { oddities::WHITE_IS_CLASS } else { oddities::IGNORED_PIXELS },
            pair.0,
        )
    });

    let classes = classes(&legend, &totals, is_binary, oddities)?;
    let legend = Arc::new(legend);
    let samples = pairs.into_iter().zip(all_areas).map(|((mask, photo, size), areas)| {
        let source = Source::Mask { path: mask.into(), legend: legend.clone(), areas };
        Sample { path: photo.clone(), size, annotations: Vec::new(), unusable: Vec::new(), source }
    });
    Ok((classes, samples.collect()))
}

fn contents(mask: &Path, legend: &Legend, photo: &Path, size: [usize; 2]) -> Result<Contents> {
    let stored = Stored::open(mask)?;
    check_size(stored.shape(), photo, size)?;
    let mut areas = vec![0; stored.values.len()];
    stored.pixels.iter().for_each(|&value| areas[usize::from(value)] += 1);
    let labels = match legend.labels(&stored) {
        Err(_)
            if legend.colours.is_empty()
                && stored.format.kind.samples() >= 3
                && areas.len() <= MOST_COLOURS =>
        {
            None
        }
        labels => Some(labels?),
    };
    Ok(Contents {
        areas,
        colours: stored.bytes(),
        labels,
        is_indexed: stored.format.kind == png::ColorType::Indexed,
    })
}

/// `totals` has the masks and the pixels of each label.
fn classes(
    legend: &Legend,
    totals: &BTreeMap<u8, [usize; 2]>,
    is_binary: bool,
    oddities: &mut Oddities,
) -> Result<Vec<Class>> {
    let labels: BTreeSet<_> = totals.keys().chain(legend.names.keys()).copied().collect();
    let (mut classes, mut keys) = (Vec::new(), BTreeSet::new());
    for label in labels.into_iter().filter(|&label| is_binary || label != IGNORED) {
        let name =
            legend.names.get(&label).filter(|name| !name.is_empty()).cloned().unwrap_or_else(
                || {
                    let colour = legend.colours.iter().find(|(_, own)| **own == label);
                    let name = colour.map_or(label.to_string(), |([r, g, b], _)| {
                        format!("#{r:02x}{g:02x}{b:02x}")
                    });
                    oddities.add(oddities::UNNAMED, &name);
                    name
                },
            );
        ensure!(
            keys.insert(name_key(&name)),
            "two of its masks' labels are named {name:?}; rename one"
        );
        classes.push(Class {
            name,
            id: Some(label.into()),
            count: totals.get(&label).map_or(0, |total| total[0]),
        });
    }
    Ok(classes)
}

/// Refuses a mask of this `[height, width]` if it does not cover its photo.
fn check_size([down, across]: [usize; 2], photo: &Path, [height, width]: [usize; 2]) -> Result<()> {
    let hint = match [across, down] == [height, width] {
        true => "A photo is turned upright as its EXIF data says, and the mask must be upright",
        false => "Resize the mask, by the nearest neighbour",
    };
    ensure!(
        [down, across] == [height, width],
        "it is {across}x{down}, but the photo {} is {width}x{height}. {hint}",
        photo.display()
    );
    Ok(())
}

/// Pascal VOC deals a label's bits out to red, green and blue, from their highest bits down.
pub fn voc_colour(label: u8) -> [u8; 3] {
    let bit = |place: u32| (u32::from(label) >> place & 1) as u8;
    [0, 1, 2].map(|channel| bit(channel) << 7 | bit(channel + 3) << 6 | bit(channel + 6) << 5)
}
