//! What a detector finds, and how to draw it.

use image::RgbImage;

use super::draw::{self, Canvas};
use super::frame::Frame;
use super::metadata::Metadata;

/// The characters of a name that a label has room for.
const LONGEST_NAME: usize = 40;

#[derive(Clone, Copy)]
pub struct Object {
    pub class: usize,
    pub score: f32,
    pub region: Region,
}

#[derive(Clone, Copy)]
pub enum Region {
    /// x1, y1, x2, y2.
    Upright([f32; 4]),
    /// The corners, clockwise.
    Oriented([[f32; 2]; 4]),
}

impl Region {
    /// From cx, cy, w, h and the clockwise angle in radians.
    pub fn oriented([x, y, width, height, angle]: [f32; 5]) -> Self {
        let (sin, cos) = angle.sin_cos();
        Self::Oriented([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[u, v]| {
            let (u, v) = (u * width, v * height);
            [x + u * cos - v * sin, y + u * sin + v * cos]
        }))
    }

    /// From the input's coordinates to the photo's. An upright box is cut at the photo's edges.
    pub fn in_photo(self, frame: &Frame) -> Self {
        let cut = |point| {
            let point = frame.in_photo(point);
            [0, 1].map(|axis| point[axis].clamp(0.0, frame.photo[axis] as f32))
        };
        match self {
            Self::Upright([x1, y1, x2, y2]) => {
                let [[x1, y1], [x2, y2]] = [[x1, y1], [x2, y2]].map(cut);
                Self::Upright([x1, y1, x2, y2])
            }
            Self::Oriented(corners) => Self::Oriented(corners.map(|point| frame.in_photo(point))),
        }
    }

    pub fn coordinates(&self) -> &[f32] {
        match self {
            Self::Upright(edges) => edges,
            Self::Oriented(corners) => corners.as_flattened(),
        }
    }
}

impl Object {
    pub fn in_photo(self, frame: &Frame) -> Self {
        Self { region: self.region.in_photo(frame), ..self }
    }
}

/// The photo with a labelled box around each object, in the colour of its class.
pub fn picture(photo: RgbImage, objects: &[Object], metadata: &Metadata) -> RgbImage {
    let mut canvas = Canvas::new(photo);
    // The best come last, so that nothing hides them.
    for &Object { class, score, region } in objects.iter().rev() {
        let text = format!("{:.LONGEST_NAME$} {score:.2}", metadata.name(class));
        match region {
            Region::Upright(edges) => canvas.labelled_box(edges, &text, draw::colour(class)),
            Region::Oriented(corners) => canvas.polygon(&corners, Some(&text), draw::colour(class)),
        }
    }
    canvas.finish()
}
