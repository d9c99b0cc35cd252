//! One thing that a model found.

use std::fmt;

use super::Mask;
use crate::files::printable;

/// A detection, a class of a class map, or a classifier's guess, in the photo's pixels.
///
/// It prints as its box or its four corners, its score and its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub(super) class: usize,
    pub(super) name: String,
    pub(super) score: f32,
    pub(super) bounds: [f32; 4],
    pub(super) corners: Option<[[f32; 2]; 4]>,
    pub(super) mask: Option<Mask>,
    pub(super) keypoints: Vec<[f32; 3]>,
}

impl Object {
    /// It gets its name later.
    pub(super) fn new(class: usize, score: f32, bounds: [f32; 4]) -> Self {
        let (name, keypoints) = Default::default();
        Self { class, name, score, bounds, corners: None, mask: None, keypoints }
    }

    /// The model's number for its class. A detector from `train` counts from 1, since 0 is the
    /// background, and a segmenter gives the masks' own labels. Compare with a data set by
    /// [`name`](Self::name).
    pub fn class_id(&self) -> usize {
        self.class
    }

    /// The name of its class, or else the number.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The model's confidence. In a class map, it is the mean over the class's pixels.
    pub fn score(&self) -> f32 {
        self.score
    }

    /// The upright box around it, cut at the photo's edges. A classifier's is the whole photo.
    pub fn bounds(&self) -> [f32; 4] {
        self.bounds
    }

    /// The corners of an oriented box, clockwise. They may lie outside the photo.
    pub fn corners(&self) -> Option<[[f32; 2]; 4]> {
        self.corners
    }

    /// An oriented box as `[cx, cy, width, height, degrees]`. The width is the longer side, and the
    /// angle runs clockwise on screen, from −90 up to 90.
    pub fn oriented_box(&self) -> Option<[f32; 5]> {
        let [a, b, c, _] = self.corners?;
        let mut sides = [(a, b), (b, c)].map(|(from, to)| {
            let [across, down] = [to[0] - from[0], to[1] - from[1]];
            (across.hypot(down), down.atan2(across).to_degrees())
        });
        sides.sort_by(|a, b| b.0.total_cmp(&a.0));
        let [(width, degrees), (height, _)] = sides;
        let degrees = (degrees + 270.0) % 180.0 - 90.0;
        Some([a[0].midpoint(c[0]), a[1].midpoint(c[1]), width, height, degrees])
    }

    /// Its pixels, if the model gives them.
    pub fn mask(&self) -> Option<&Mask> {
        self.mask.as_ref()
    }

    /// Each keypoint as `[x, y, score]`, in the model's order. The score is 1 if it gives none.
    pub fn keypoints(&self) -> &[[f32; 3]] {
        &self.keypoints
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = self.corners.as_ref().map_or(&self.bounds[..], |all| all.as_flattened());
        let numbers = Vec::from_iter(numbers.iter().map(|at| format!("{at:.1}")));
        write!(f, "{}  {:.3}  {}", numbers.join(","), self.score, printable(&self.name))
    }
}

/// The corners of cx, cy, w, h and a clockwise angle in radians.
pub(super) fn corners_of([x, y, width, height, angle]: [f32; 5]) -> [[f32; 2]; 4] {
    let (sin, cos) = angle.sin_cos();
    [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[u, v]| {
        let (u, v) = (u * width, v * height);
        [x + u * cos - v * sin, y + u * sin + v * cos]
    })
}

/// The box of cx, cy, w and h.
pub(super) fn edges_of([x, y, width, height]: [f32; 4]) -> [f32; 4] {
    [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
}

pub(super) fn hull(points: &[[f32; 2]]) -> [f32; 4] {
    points.iter().map(|&[x, y]| [x, y, x, y]).reduce(union).unwrap_or_default()
}

pub(super) fn union(a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

pub(super) fn intersection(a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
    [a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]
}

pub(super) fn area([x1, y1, x2, y2]: [f32; 4]) -> f32 {
    (x2 - x1).max(0.0) * (y2 - y1).max(0.0)
}
