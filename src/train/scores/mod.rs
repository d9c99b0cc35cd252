//! How well a model does.

pub mod boxes;
mod coco;
pub mod maps;
#[cfg(test)]
mod tests;

use std::fmt;

use crate::data::outline::Outline;
use crate::files::printable;

/// What [`evaluate`](super::evaluate) found. Each figure is from 0 to 1. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scores {
    /// The name of the split that was scored.
    pub split: String,
    /// How many photos it has.
    pub photos: usize,
    /// Each class that has an object to find, or a pixel that is true or predicted.
    pub classes: Vec<ClassScore>,
    /// The mean of their scores: Pascal VOC's mAP@0.5, or the mean IoU.
    ///
    /// In the first, a `difficult` object or a crowd is neither a hit nor a miss. In the second,
    /// pixels are counted over the whole split.
    pub mean: f64,
    /// For boxes.
    pub coco: Option<CocoScores>,
    /// The mean IoU with `no CRF` and with an `untrained CRF`, if [they were
    /// trained](super::TrainOptions::baselines).
    pub baselines: Vec<(&'static str, f64)>,
}

/// One class of [`Scores`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClassScore {
    /// As the data set has it.
    pub name: String,
    /// As [`Class::id`](crate::data::Class::id).
    pub id: Option<usize>,
    /// Its IoU, or its AP@0.5 over all recalls, as Pascal VOC has counted it since 2010.
    pub score: f64,
    /// For boxes, its AP@\[.5:.95\].
    pub coco: Option<f64>,
}

/// COCO's mean average precisions, as pycocotools computes them, from at most 100 boxes of a class
/// in a photo. A `difficult` object is ignored.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CocoScores {
    /// Over the IoUs from 0.5 to 0.95.
    pub ap: f64,
    /// At an IoU of 0.5. It samples 101 recalls, so it differs a little from VOC's.
    pub ap50: f64,
    /// At an IoU of 0.75.
    pub ap75: f64,
    /// As `ap`, for objects of up to 32² pixels, if there are any.
    pub small: Option<f64>,
    /// From 32² to 96² pixels.
    pub medium: Option<f64>,
    /// From 96² pixels.
    pub large: Option<f64>,
}

/// A detection, with its place among the data set's classes.
pub struct Found {
    pub class: usize,
    pub outline: Outline,
    pub score: f32,
}

fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) =
        values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

impl Scores {
    pub(super) fn mean_of(classes: &[ClassScore]) -> f64 {
        mean(classes.iter().map(|class| class.score)).unwrap_or(0.0)
    }

    pub(super) fn headline(&self) -> String {
        match self.coco {
            Some(coco) => format!("mAP@0.5 {:.4}, mAP@[.5:.95] {:.4}", self.mean, coco.ap),
            None => format!("mean IoU {:.4}", self.mean),
        }
    }
}

impl fmt::Display for Scores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}  class",
            if self.coco.is_some() { "AP@0.5  AP@[.5:.95]" } else { "IoU   " }
        )?;
        for ClassScore { name, score, coco, .. } in &self.classes {
            let coco = coco.map_or(String::new(), |coco| format!("  {coco:<11.4}"));
            writeln!(f, "{score:.4}{coco}  {}", printable(name))?;
        }
        let Some(CocoScores { ap, ap50, ap75, small, medium, large }) = self.coco else {
            self.baselines
                .iter()
                .try_for_each(|(name, mean)| writeln!(f, "{name}: mean IoU {mean:.4}"))?;
            return write!(f, "{}", self.headline());
        };
        let [small, medium, large] =
            [small, medium, large].map(|own| own.map_or("none".into(), |own| format!("{own:.4}")));
        writeln!(
            f,
            "COCO: AP50 {ap50:.4}, AP75 {ap75:.4}, small {small}, medium {medium}, large {large}"
        )?;
        write!(f, "mAP@[.5:.95] {ap:.4}\nmAP@0.5 {:.4}", self.mean)
    }
}
