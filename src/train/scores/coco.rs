//! Average precision as COCO counts it: at ten IoUs, for objects of all sizes and of three.

use super::boxes::{overlap, precisions};
use super::{CocoScores, Found, mean};
use crate::data::Annotation;

const AREAS: [[f64; 2]; 4] = [[0.0, 1e10], [0.0, 1024.0], [1024.0, 9216.0], [9216.0, 1e10]];
const IOUS: usize = 10;
const RECALLS: usize = 101;
const MOST_DETECTIONS: usize = 100;

/// A class's average precision at each IoU, for each range of areas that has objects.
pub type Table = [Option<[f64; IOUS]>; AREAS.len()];

/// One class's hits and misses so far.
#[derive(Default)]
pub struct CocoTally {
    objects: [usize; AREAS.len()],
    /// Each detection's score, and whether it was right, unless it is ignored.
    detections: Vec<(f32, [[Option<bool>; IOUS]; AREAS.len()])>,
}

impl CocoTally {
    /// A detection takes the free object that it overlaps most, and an ignored one only if there is
    /// no other. `found` is by falling score.
    pub fn add(&mut self, objects: &[&Annotation], found: &[&Found]) {
        let found = &found[..found.len().min(MOST_DETECTIONS)];
        let near = |found: &&Found| {
            Vec::from_iter(
                objects
                    .iter()
                    .map(|object| overlap(found, object))
                    .zip(0..)
                    .filter(|(overlap, _)| *overlap >= 0.5),
            )
        };
        let (near, first): (Vec<Vec<(f64, usize)>>, _) =
            (found.iter().map(near).collect(), self.detections.len());
        self.detections.extend(found.iter().map(|found| (found.score, Default::default())));
        for (range, [least, most]) in AREAS.into_iter().enumerate() {
            let counts = |object: &Annotation| {
                !object.is_crowd && !object.is_difficult && (least..=most).contains(&object.area)
            };
            self.objects[range] += objects.iter().filter(|object| counts(object)).count();
            for step in 0..IOUS {
                // As NumPy's `linspace` rounds it.
                let threshold = step as f64 * ((0.95 - 0.5) / 9.0) + 0.5;
                let mut taken = vec![false; objects.len()];
                for (index, found) in found.iter().enumerate() {
                    let free = near[index]
                        .iter()
                        .filter(|&&(overlap, at)| overlap >= threshold && !taken[at]);
                    let best = free.max_by(|a, b| {
                        counts(objects[a.1]).cmp(&counts(objects[b.1])).then(a.0.total_cmp(&b.0))
                    });
                    self.detections[first + index].1[range][step] = match best {
                        Some(&(_, at)) => {
                            taken[at] = !objects[at].is_crowd;
                            counts(objects[at]).then_some(true)
                        }
                        None => (least..=most).contains(&found.outline.area()).then_some(false),
                    };
                }
            }
        }
    }

    pub fn precisions(mut self) -> Table {
        self.detections.sort_by(|a, b| b.0.total_cmp(&a.0));
        let average = |range: usize, step: usize| {
            let precisions = precisions(
                self.detections.iter().filter_map(|(_, verdicts)| verdicts[range][step]),
            );
            let mut hits = (1u32..).zip(precisions).peekable();
            let sampled = (0..RECALLS).map(|at| {
                let is_short = |&(hits, _): &(u32, f64)| {
                    f64::from(hits) / (self.objects[range] as f64) < at as f64 * 0.01
                };
                while hits.next_if(is_short).is_some() {}
                hits.peek().map_or(0.0, |&(_, precision)| precision)
            });
            sampled.sum::<f64>() / RECALLS as f64
        };
        std::array::from_fn(|range| {
            (self.objects[range] > 0).then(|| std::array::from_fn(|step| average(range, step)))
        })
    }
}

pub fn summary(classes: &[Table]) -> CocoScores {
    let rows = |range: usize| classes.iter().filter_map(move |table| table[range]);
    let [all, small, medium, large] = [0, 1, 2, 3].map(|range| mean(rows(range).flatten()));
    let [ap50, ap75] = [0, 5].map(|step| mean(rows(0).map(|row| row[step])).unwrap_or(0.0));
    CocoScores { ap: all.unwrap_or(0.0), ap50, ap75, small, medium, large }
}
