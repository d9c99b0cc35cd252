//! Boxes, scores, labels and masks in outputs of their own, as torchvision gives them. They are
//! told by their shapes and types, since many exports number their outputs.

use anyhow::Result;
use inbounds::onnx::{Outputs, Value};

use super::Scene;
use crate::run::reals;
use crate::run::shared::draw;
use crate::run::shared::object::{Object, Region};
use crate::run::shared::yolo::Filter;

/// A mask of another size than the input, with no side above this, covers only its box.
const LARGEST_BOX_MASK: usize = 112;

pub struct List<'a> {
    boxes: &'a Value,
    /// Its fractions run y1, x1, y2, x2.
    is_tensorflow: bool,
    scores: &'a Value,
    labels: Option<&'a Value>,
    /// With their width and height.
    masks: Option<(&'a Value, [usize; 2])>,
}

impl<'a> List<'a> {
    pub fn find(outputs: &'a Outputs) -> Option<Self> {
        outputs.iter().find_map(|(name, boxes)| Self::around(name, boxes, outputs))
    }

    /// `None` unless `boxes` has the shape of boxes, and `outputs` has scores for them.
    fn around(name: &str, boxes: &'a Value, outputs: &'a Outputs) -> Option<Self> {
        let is_float = |value: &Value| value.element_type().is_float();
        let rows = boxes.shape().strip_suffix(&[4]).filter(|rows| matches!(rows, [_] | [1, _]))?;
        let after_rows = |value: &'a Value| value.shape().strip_prefix(rows);
        let columns: Vec<_> = (outputs.iter())
            .filter(|&(_, value)| matches!(after_rows(value), Some([] | [1])))
            .map(|(name, value)| (name.to_lowercase(), value))
            .collect();
        let named = |words: [&str; 2]| {
            columns.iter().position(|(name, _)| words.iter().any(|word| name.contains(word)))
        };
        let scores = named(["score", "conf"]).or_else(|| {
            let is_free = |index| Some(index) != named(["label", "class"]);
            (0..columns.len()).find(|&index| is_free(index) && is_float(columns[index].1))
        })?;
        let labels = (named(["label", "class"]).filter(|&index| index != scores))
            .or_else(|| columns.iter().position(|(_, value)| !is_float(value)));
        let masks = outputs.iter().find_map(|(name, value)| match *after_rows(value)? {
            [1, height, width] => Some((value, [width, height])),
            // Key points have this shape too.
            [height, width] if width > 3 || name.contains("mask") => Some((value, [width, height])),
            _ => None,
        });
        Some(Self {
            boxes,
            is_tensorflow: name.starts_with("detection_boxes"),
            scores: columns[scores].1,
            labels: labels.map(|index| columns[index].1),
            masks,
        })
    }

    pub fn has_masks(&self) -> bool {
        self.masks.is_some()
    }

    /// The objects that pass `filter`, in the input's coordinates. Their masks tint the photo.
    pub fn objects(&self, scene: &mut Scene, filter: &Filter) -> Result<Vec<Object>> {
        let (boxes, scores) = (reals(self.boxes)?, reals(self.scores)?);
        let labels = self.labels.map_or(Ok(vec![0.0; scores.len()]), reals)?;
        let whole @ [.., width, height] = scene.whole();
        // Boxes that all lie within the first two pixels are meant as fractions of the input.
        let are_fractions = !boxes.iter().any(|&edge| edge > 2.0);
        let edges = |row: usize| match boxes.as_chunks().0[row] {
            edges if !are_fractions => edges,
            [y1, x1, y2, x2] if self.is_tensorflow => {
                [x1 * width, y1 * height, x2 * width, y2 * height]
            }
            [x1, y1, x2, y2] => [x1 * width, y1 * height, x2 * width, y2 * height],
        };
        let passes = |&row: &usize| {
            scores[row] > filter.min_score && edges(row).iter().all(|edge| edge.is_finite())
        };
        let mut rows = Vec::from_iter((0..scores.len()).filter(passes));
        rows.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        rows.truncate(filter.max_boxes);

        if let Some((masks, size)) = self.masks {
            let covers_input = size == scene.frame.input.map(|side| side as usize)
                || size.iter().any(|&side| side > LARGEST_BOX_MASK);
            let masks = reals(masks)?;
            for &row in rows.iter().rev() {
                let mask = &masks[row * size[0] * size[1]..];
                let (area, colour) = (edges(row), draw::colour(labels[row] as usize));
                let covered = if covers_input { whole } else { area };
                scene.tint(size, covered, area, |cell| (mask[cell] > 0.5).then_some(colour));
            }
        }
        let object = |row: usize| Object {
            class: labels[row] as usize,
            score: scores[row],
            region: Region::Upright(edges(row)),
        };
        Ok(rows.into_iter().map(object).collect())
    }
}
