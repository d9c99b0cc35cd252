//! Mean average precision, as Pascal VOC has counted it since 2010.

use std::collections::BTreeMap;

use super::data::Object;
use super::network::Found;

const LEAST_OVERLAP: f32 = 0.5;

/// The hits and misses so far, by class.
#[derive(Default)]
pub struct Score(BTreeMap<String, Tally>);

#[derive(Default)]
struct Tally {
    objects: usize,
    /// Each detection's score, and whether it was right.
    detections: Vec<(f32, bool)>,
}

impl Score {
    /// Counts a photo. `found` is by falling score, and `overlaps` has a row of IoUs for each.
    ///
    /// A detection claims the object of its class that it overlaps most. A second claim is a miss.
    /// A difficult object need not be found, and claims on it do not count.
    pub fn add(&mut self, found: &[Found], objects: &[Object], overlaps: &[f32]) {
        for object in objects.iter().filter(|object| !object.difficult) {
            self.0.entry(object.class.clone()).or_default().objects += 1;
        }
        let mut claimed = vec![false; objects.len()];
        for (row, Found { class, score, .. }) in found.iter().enumerate() {
            let overlap = |index: usize| overlaps[row * objects.len() + index];
            let nearest = (0..objects.len())
                .filter(|&index| objects[index].class == *class && overlap(index) >= LEAST_OVERLAP)
                .min_by(|&a, &b| overlap(b).total_cmp(&overlap(a)));
            let is_right = match nearest {
                Some(index) if objects[index].difficult => continue,
                Some(index) => !std::mem::replace(&mut claimed[index], true),
                None => false,
            };
            self.0.entry(class.clone()).or_default().detections.push((*score, is_right));
        }
    }

    /// The average precision of each class that has an object to find.
    pub fn by_class(&self) -> Vec<(&str, f64)> {
        let present = self.0.iter().filter(|(_, tally)| tally.objects > 0);
        present.map(|(class, tally)| (class.as_str(), tally.average_precision())).collect()
    }

    pub fn mean(&self) -> f64 {
        let classes = self.by_class();
        classes.iter().map(|(_, precision)| precision).sum::<f64>() / classes.len() as f64
    }
}

impl Tally {
    /// The mean, over all objects, of the best precision at or after the detection that finds each.
    fn average_precision(&self) -> f64 {
        let mut detections = self.detections.clone();
        detections.sort_by(|a, b| b.0.total_cmp(&a.0));
        let ranks = (1..).zip(detections).filter(|(_, (_, is_right))| *is_right);
        let precisions: Vec<_> =
            (1..).zip(ranks).map(|(hits, (rank, _))| f64::from(hits) / f64::from(rank)).collect();
        let (mut best, mut sum) = (0.0f64, 0.0);
        for precision in precisions.into_iter().rev() {
            best = best.max(precision);
            sum += best;
        }
        sum / self.objects as f64
    }
}
