//! All that a checkpoint holds beside its weights, so that it can be used with no other file.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use inbounds::detection::{Anchors, BoxFormat};
use serde::{Deserialize, Serialize};

use super::Detector;
use super::data::Example;
use super::framing::Framing;
use crate::training::trunk::{Form, Normalisation};

#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub form: Form,
    /// Label 0 is the background, so class i has label i + 1.
    pub classes: Vec<String>,
    pub normalisation: Normalisation,
    pub framing: Framing,
    pub anchors: Vec<AnchorGrid>,
    pub pooling: Pooling,
}

impl Description {
    /// A model that suits the classes and the sizes of the objects in `examples`.
    pub fn fitting<D: Detector>(form: Form, pooling: Pooling, examples: &[Example]) -> Self {
        let framing = match (D::FORMAT, form) {
            (BoxFormat::Upright, _) => Framing::Whole { longest_side: 800 },
            (_, Form::Small) => Framing::Tiles { side: 128, overlap: 64 },
            (_, _) => Framing::Tiles { side: 512, overlap: 128 },
        };
        let (mut classes, mut sizes) = (std::collections::BTreeSet::new(), Vec::new());
        for example in examples {
            let scale = framing.scale(example.size);
            classes.extend(example.objects.iter().map(|object| object.class.clone()));
            sizes.extend(example.objects.iter().map(|object| scale * object.outline.area().sqrt()));
        }
        sizes.sort_by(f64::total_cmp);
        let percentile =
            |n: usize| sizes.get(sizes.len() * n / 100).map_or(64.0, |size| size.max(8.0));
        Self {
            form,
            classes: classes.into_iter().collect(),
            normalisation: Normalisation::IMAGENET,
            framing,
            anchors: D::anchors(form, percentile(2), percentile(98)),
            pooling,
        }
    }

    /// The classes and the background.
    pub fn labels(&self) -> usize {
        self.classes.len() + 1
    }
}

/// The anchors in each cell of one map: every size, with every ratio, at every angle.
#[derive(Clone, Serialize, Deserialize)]
pub struct AnchorGrid {
    pub stride: usize,
    /// Square roots of areas, in pixels.
    pub sizes: Vec<f64>,
    /// Height over width.
    pub ratios: Vec<f64>,
    /// Clockwise. Upright anchors have none.
    pub degrees: Vec<f64>,
}

impl AnchorGrid {
    pub fn anchors(&self, format: BoxFormat) -> Anchors {
        let upright = Anchors::new(self.stride, &self.sizes, &self.ratios).offset(0.5);
        match format {
            BoxFormat::Rotated(angles) => upright.rotated(angles, &self.degrees),
            _ => upright,
        }
    }

    /// The channels of a head for this grid.
    pub fn outputs(&self, format: BoxFormat) -> usize {
        self.anchors(format).per_cell() * (1 + format.columns())
    }
}

/// Whole sizes from `smallest` to `largest`, each at most twice the one before.
pub fn sizes_between(smallest: f64, largest: f64) -> Vec<f64> {
    let gaps = (largest / smallest).log2().ceil().clamp(1.0, 6.0);
    let size = |index: u32| smallest * (largest / smallest).powf(f64::from(index) / gaps);
    (0..=gaps as u32).map(|index| size(index).round()).collect()
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pooling {
    /// The maximum of the whole cells in each bin
    Pool,
    /// The mean of bilinear samples in each bin
    Align,
}

impl fmt::Display for Pooling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Pool { "pool" } else { "align" })
    }
}

impl FromStr for Pooling {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        ValueEnum::from_str(text, false)
    }
}
