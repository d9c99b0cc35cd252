//! Intersection over union, from the pixels of a whole split.

use std::collections::BTreeMap;

use super::ClassScore;
use crate::data::Class;
use crate::data::masks::IGNORED;

pub struct MapTally {
    /// The data set's label for each of the model's numbers.
    labels: BTreeMap<u32, u8>,
    ignores: bool,
    /// The pixels that have each true label and each predicted number.
    counts: BTreeMap<(u8, u32), u64>,
}

impl MapTally {
    /// `matched` has the place among `classes` of the model's numbers.
    pub fn new(classes: &[Class], matched: &BTreeMap<usize, usize>) -> Self {
        let labels = matched
            .iter()
            .filter_map(|(&number, &place)| Some((number as u32, classes[place].id? as u8)));
        let ignores = !classes.iter().any(|class| class.id == Some(IGNORED.into()));
        Self { labels: labels.collect(), ignores, counts: BTreeMap::new() }
    }

    /// For a picture. A class that the data set lacks looks ignored.
    pub fn label(&self, number: u32) -> u8 {
        self.labels.get(&number).copied().unwrap_or(IGNORED)
    }

    pub fn add(&mut self, truth: &[u8], predicted: &[u32]) {
        let mut pairs = truth.iter().copied().zip(predicted.iter().copied()).peekable();
        while let Some(pair) = pairs.next() {
            let run = 1 + std::iter::from_fn(|| pairs.next_if_eq(&pair)).count() as u64;
            if pair.0 != IGNORED || !self.ignores {
                *self.counts.entry(pair).or_default() += run;
            }
        }
    }

    /// The IoU of each class that is true or predicted somewhere. The model's `names` are for those
    /// that the data set lacks.
    pub fn finish(&self, classes: &[Class], names: &BTreeMap<usize, String>) -> Vec<ClassScore> {
        let (mut areas, mut strays) = (BTreeMap::<u8, [u64; 2]>::new(), BTreeMap::new());
        for (&(truth, number), &count) in &self.counts {
            areas.entry(truth).or_default()[1] += count;
            match self.labels.get(&number) {
                Some(&label) => {
                    areas.entry(label).or_default()[usize::from(label != truth)] += count
                }
                None => _ = strays.insert(number as usize, names.get(&(number as usize))),
            }
        }
        let own = classes.iter().filter_map(|Class { name, id, .. }| {
            let [both, either] = *areas.get(&((*id)? as u8))?;
            Some(ClassScore {
                name: name.clone(),
                id: *id,
                score: both as f64 / either as f64,
                coco: None,
            })
        });
        let stray = |(number, name): (usize, Option<&String>)| ClassScore {
            name: name.cloned().unwrap_or(number.to_string()),
            id: Some(number),
            score: 0.0,
            coco: None,
        };
        own.chain(strays.into_iter().map(stray)).collect()
    }
}
