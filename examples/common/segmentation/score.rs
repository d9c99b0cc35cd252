//! Intersection over union, from the confusion matrix of a whole split.

use super::mask::{IGNORED, LabelMap};

pub struct Confusion {
    /// Pixels, by true label and then by predicted label.
    counts: Vec<[u64; 256]>,
    ignores: bool,
}

impl Confusion {
    /// Pixels whose true label is 255 do not count, unless that is among the model's `labels`.
    pub fn new(labels: &[u8]) -> Self {
        Self { counts: vec![[0; 256]; 256], ignores: !labels.contains(&IGNORED) }
    }

    pub fn add(&mut self, truth: &LabelMap, predicted: &LabelMap) {
        for (&truth, &predicted) in truth.iter().zip(predicted.iter()) {
            if truth != IGNORED || !self.ignores {
                self.counts[usize::from(truth)][usize::from(predicted)] += 1;
            }
        }
    }

    /// The IoU of each label that is true or predicted somewhere.
    pub fn by_label(&self) -> Vec<(u8, f64)> {
        let iou = |label: u8| {
            let index = usize::from(label);
            let (both, row) = (self.counts[index][index], self.counts[index].iter());
            let union = row.chain(self.counts.iter().map(|row| &row[index])).sum::<u64>() - both;
            (union > 0).then(|| (label, both as f64 / union as f64))
        };
        (0..=255).filter_map(iou).collect()
    }

    pub fn mean(&self) -> f64 {
        let ious = self.by_label();
        ious.iter().map(|(_, iou)| iou).sum::<f64>() / ious.len() as f64
    }
}
