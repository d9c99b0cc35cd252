//! Average precision as Pascal VOC counts it, with COCO's beside it.

use super::coco::{self, CocoTally};
use super::{ClassScore, CocoScores, Found};
use crate::data::{Annotation, Class, Sample};

/// The hits and misses so far, by class.
pub struct BoxTally(Vec<(VocTally, CocoTally)>);

#[derive(Default)]
struct VocTally {
    objects: usize,
    /// Each detection's score, and whether it was right.
    detections: Vec<(f32, bool)>,
}

impl BoxTally {
    pub fn new(classes: usize) -> Self {
        Self((0..classes).map(|_| Default::default()).collect())
    }

    /// Counts a photo. `found` is by falling score.
    pub fn add(&mut self, sample: &Sample, found: &[Found]) {
        let objects = || sample.annotations.iter().chain(&sample.unusable);
        let classes =
            objects().map(|object| object.class).chain(found.iter().map(|found| found.class));
        for class in std::collections::BTreeSet::from_iter(classes) {
            let found = Vec::from_iter(found.iter().filter(|found| found.class == class));
            let usable =
                Vec::from_iter(sample.annotations.iter().filter(|object| object.class == class));
            self.0[class].0.add(&usable, &found);
            self.0[class]
                .1
                .add(&Vec::from_iter(objects().filter(|object| object.class == class)), &found);
        }
    }

    pub fn finish(self, classes: &[Class]) -> (Vec<ClassScore>, Option<CocoScores>) {
        let (mut scores, mut tables) = (Vec::new(), Vec::new());
        for ((voc, coco), Class { name, id, .. }) in self.0.into_iter().zip(classes) {
            let table = coco.precisions();
            if voc.objects > 0 {
                let coco = table[0].and_then(super::mean);
                scores.push(ClassScore {
                    name: name.clone(),
                    id: *id,
                    score: voc.average_precision(),
                    coco,
                });
            }
            tables.push(table);
        }
        (scores, Some(coco::summary(&tables)))
    }
}

/// The IoU, but a crowd counts only with the part of it that the detection covers.
pub fn overlap(found: &Found, object: &Annotation) -> f64 {
    let (both, own) = (found.outline.intersection(object.outline), found.outline.area());
    if both > 0.0 {
        both / if object.is_crowd { own } else { own + object.outline.area() - both }
    } else {
        0.0
    }
}

impl VocTally {
    /// A detection claims the object that it overlaps most. A second claim is a miss. A difficult
    /// object or a crowd need not be found, and claims on it do not count.
    fn add(&mut self, objects: &[&Annotation], found: &[&Found]) {
        self.objects +=
            objects.iter().filter(|object| !object.is_difficult && !object.is_crowd).count();
        let mut claimed = vec![false; objects.len()];
        for found in found {
            let near = objects
                .iter()
                .map(|object| overlap(found, object))
                .zip(0..)
                .filter(|(overlap, _)| *overlap >= 0.5);
            let is_crowd = |index: usize| objects[index].is_crowd;
            let is_right = match near
                .min_by(|a, b| is_crowd(a.1).cmp(&is_crowd(b.1)).then(b.0.total_cmp(&a.0)))
            {
                Some((_, index)) if objects[index].is_difficult || is_crowd(index) => continue,
                Some((_, index)) => !std::mem::replace(&mut claimed[index], true),
                None => false,
            };
            self.detections.push((found.score, is_right));
        }
    }

    fn average_precision(mut self) -> f64 {
        self.detections.sort_by(|a, b| b.0.total_cmp(&a.0));
        let precisions = precisions(self.detections.into_iter().map(|(_, is_right)| is_right));
        precisions.into_iter().fold(0.0, |sum, precision| sum + precision) / self.objects as f64
    }
}

/// For each hit of a ranking, the best precision at it or after it.
pub fn precisions(ranking: impl Iterator<Item = bool>) -> Vec<f64> {
    let ranks = (1u32..).zip(ranking).filter(|(_, is_right)| *is_right);
    let mut precisions = Vec::from_iter(
        (1u32..).zip(ranks).map(|(hits, (rank, _))| f64::from(hits) / f64::from(rank)),
    );
    for hit in (1..precisions.len()).rev() {
        precisions[hit - 1] = precisions[hit - 1].max(precisions[hit]);
    }
    precisions
}
