//! Where a part of a photo lies in a model's input.

use super::object::hull;
use crate::frame::Placement;

/// A rectangle of a photo's pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    /// The first row and column.
    pub corner: [usize; 2],
    pub size: [usize; 2],
}

impl Region {
    pub fn whole(size: [usize; 2]) -> Self {
        Self { corner: [0; 2], size }
    }

    pub fn bounds(self) -> [f32; 4] {
        let ([top, left], [height, width]) = (self.corner, self.size);
        [left, top, left + width, top + height].map(|edge| edge as f32)
    }
}

#[derive(Clone, Copy)]
pub(super) struct View {
    pub photo: [usize; 2],
    /// What the model sees of the photo.
    pub region: Region,
    pub placement: Placement,
    pub input: [usize; 2],
}

impl View {
    /// Where a point of the input is in the photo.
    pub fn point(&self, point: [f32; 2]) -> [f32; 2] {
        let ([x, y], [top, left]) = (self.placement.point_to_frame(point), self.region.corner);
        [x + left as f32, y + top as f32]
    }

    /// Where a box of the input is in the photo.
    pub fn edges(&self, [x1, y1, x2, y2]: [f32; 4]) -> [f32; 4] {
        let [[x1, y1], [x2, y2]] = [[x1, y1], [x2, y2]].map(|corner| self.point(corner));
        [x1, y1, x2, y2]
    }

    /// A box of the photo, cut at the region's edges.
    pub fn clip(&self, edges: [f32; 4]) -> [f32; 4] {
        let limits = self.region.bounds();
        [0, 1, 2, 3].map(|edge| edges[edge].clamp(limits[edge % 2], limits[edge % 2 + 2]))
    }

    /// As [`edges`](Self::edges), cut at the region's.
    pub fn bounds(&self, edges: [f32; 4]) -> [f32; 4] {
        self.clip(self.edges(edges))
    }

    /// As [`point`](Self::point), moved into the region.
    pub fn keypoint(&self, point: [f32; 2], score: f32) -> [f32; 3] {
        let [x, y, ..] = self.clip(hull(&[self.point(point)]));
        [x, y, score]
    }

    /// A box in fractions of the input, in its pixels.
    pub fn of_fractions(&self, edges: [f32; 4]) -> [f32; 4] {
        [0, 1, 2, 3].map(|edge| edges[edge] * self.input[1 - edge % 2] as f32)
    }

    /// Where all of the input is in the photo, with any border.
    pub fn whole_input(&self) -> [f32; 4] {
        self.edges(self.of_fractions([0.0, 0.0, 1.0, 1.0]))
    }
}
