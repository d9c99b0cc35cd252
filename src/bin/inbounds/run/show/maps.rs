//! Outputs with a value for each place of the input: class scores, labels or one probability.

use std::collections::BTreeMap;

use anyhow::Result;
use image::RgbImage;
use inbounds::onnx::Value;

use super::Scene;
use crate::run::reals;
use crate::run::shared::draw::{self, Canvas};
use crate::run::shared::metadata::Metadata;

/// A coarser output is taken for features.
const LARGEST_STRIDE: usize = 8;
/// The largest classes get a label in the picture.
const LABELLED: usize = 12;

/// The class of each cell, where 0 is the background.
pub struct Map {
    /// The width and the height.
    size: [usize; 2],
    classes: Vec<usize>,
    /// The rule that parted the foreground from the background, if there was only one channel.
    threshold: Option<&'static str>,
}

/// How the first image of an output is stored.
pub struct Grid {
    size: [usize; 2],
    channels: usize,
    /// From one cell to the next, and from one channel to the next.
    steps: [usize; 2],
}

impl Grid {
    /// `None` unless two of the last three axes follow the input's height and width.
    pub fn of(value: &Value, input: [u32; 2]) -> Option<Self> {
        let [a, b, c] = match *value.shape() {
            _ if value.is_empty() => return None,
            [b, c] => [1, b, c],
            [a, b, c] | [_, a, b, c] => [a, b, c],
            _ => return None,
        };
        let channels_first = Self { size: [c, b], channels: a, steps: [1, b * c] };
        let channels_last = Self { size: [b, a], channels: c, steps: [c, 1] };
        [channels_first, channels_last].into_iter().find(|grid| grid.covers(input))
    }

    /// Whether one stride along both sides leads from the input to this, rounded either way.
    fn covers(&self, input: [u32; 2]) -> bool {
        (1..=LARGEST_STRIDE).any(|stride| {
            (0..2).all(|axis| (self.size[axis] * stride).abs_diff(input[axis] as usize) < stride)
        })
    }
}

impl Map {
    /// The map of the batch's first image, if `value` is one.
    pub fn read(value: &Value, input: [u32; 2]) -> Result<Option<Self>> {
        let Some(Grid { size, channels, steps }) = Grid::of(value, input) else { return Ok(None) };
        let (values, cells) = (reals(value)?, 0..size[0] * size[1]);
        let at = |cell: usize, channel: usize| values[cell * steps[0] + channel * steps[1]];
        let best = |cell| {
            let better = |best, other| if at(cell, other) > at(cell, best) { other } else { best };
            (1..channels).fold(0, better)
        };
        let above = |limit| cells.clone().map(|cell| usize::from(at(cell, 0) > limit)).collect();
        let is_float = value.element_type().is_float();
        let (classes, threshold) = match channels {
            2.. if is_float => (cells.map(best).collect(), None),
            2.. => return Ok(None),
            _ if !is_float => (cells.map(|cell| at(cell, 0) as usize).collect(), None),
            _ if values.iter().any(|&x| x < -0.001) => (above(0.0), Some("logits above 0")),
            _ if values.iter().any(|&x| x > 1.001) => return Ok(None),
            _ => (above(0.5), Some("probabilities above 0.5")),
        };
        Ok(Some(Self { size, classes, threshold }))
    }

    /// The picture, and a few words on what it shows.
    pub fn draw(&self, mut scene: Scene, metadata: &Metadata) -> (RgbImage, String) {
        let (frame, whole) = (scene.frame, scene.whole());
        let centre = |cell: usize| {
            let place = [cell % self.size[0], cell / self.size[0]];
            let along = |axis: usize| (place[axis] as f32 + 0.5) / self.size[axis] as f32;
            frame.in_photo([0, 1].map(|axis| along(axis) * frame.input[axis] as f32))
        };
        let is_seen = |&cell: &usize| {
            (0..2).all(|axis| (0.0..=frame.photo[axis] as f32).contains(&centre(cell)[axis]))
        };
        let mut cells_of = BTreeMap::<_, Vec<_>>::new();
        for cell in (0..self.classes.len()).filter(is_seen) {
            cells_of.entry(self.classes[cell]).or_default().push(cell);
        }
        let seen = cells_of.values().map(Vec::len).sum::<usize>().max(1);
        let percent = |cells: &[usize]| format!("{:.1}%", 100.0 * cells.len() as f64 / seen as f64);
        let mut found = Vec::from_iter(cells_of.into_iter().filter(|&(class, _)| class != 0));
        found.sort_by_key(|(_, cells)| std::cmp::Reverse(cells.len()));

        // There are few colours, so the largest classes get different ones.
        let ranked = found.iter().enumerate();
        let colours = BTreeMap::from_iter(ranked.map(|(rank, one)| (one.0, draw::colour(rank))));
        scene.tint(self.size, whole, whole, |cell| colours.get(&self.classes[cell]).copied());
        if let Some(threshold) = self.threshold {
            let area = percent(found.first().map_or(&[], |(_, cells)| cells));
            return (scene.photo, format!("{threshold}: {area} of the photo"));
        }
        let mut canvas = Canvas::new(scene.photo);
        let mut areas = Vec::new();
        for (class, cells) in found.iter().take(LABELLED) {
            let text = format!("{:.40} ({})", metadata.name(*class), percent(cells));
            canvas.polygon(&[centre(cells[cells.len() / 2])], Some(&text), colours[class]);
            areas.push(text);
        }
        areas.extend((found.len() > LABELLED).then(|| "...".into()));
        (canvas.finish(), format!("classes other than 0: [{}]", areas.join(", ")))
    }
}
