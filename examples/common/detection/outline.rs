//! Boxes on the host, upright or rotated.

/// x and y, in pixels from the top left corner of a photo.
pub type Point = [f64; 2];

/// A rectangle, turned clockwise on screen about its centre.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outline {
    pub centre: Point,
    /// Width and height, before it is turned.
    pub size: [f64; 2],
    pub degrees: f64,
}

impl Outline {
    /// From x1, y1, x2, y2.
    pub fn upright([x1, y1, x2, y2]: [f64; 4]) -> Self {
        Self { centre: [(x1 + x2) / 2.0, (y1 + y2) / 2.0], size: [x2 - x1, y2 - y1], degrees: 0.0 }
    }

    /// The smallest rectangle around `points`, which may be in any order.
    pub fn around(points: &[Point]) -> Self {
        // One of its sides lies along the line through two of the points.
        let pairs = points.iter().flat_map(|a| points.iter().map(move |b| (a, b)));
        let angles = pairs.map(|(a, b)| (b[1] - a[1]).atan2(b[0] - a[0]).to_degrees());
        let candidates = angles.map(|degrees| Self::around_at(points, degrees));
        let smallest = candidates.min_by(|a, b| a.area().total_cmp(&b.area()));
        smallest.unwrap_or(Self::upright([0.0; 4])).lengthwise()
    }

    fn around_at(points: &[Point], degrees: f64) -> Self {
        let span = |axis: usize| {
            let values = points.iter().map(|&point| turn(point, -degrees)[axis]);
            (values.clone().fold(f64::INFINITY, f64::min), values.fold(f64::NEG_INFINITY, f64::max))
        };
        let ((x1, x2), (y1, y2)) = (span(0), span(1));
        let Self { centre, size, .. } = Self::upright([x1, y1, x2, y2]);
        Self { centre: turn(centre, degrees), size, degrees }
    }

    /// The same rectangle, with its longer side as the width and an angle from −90° up to 90°.
    pub fn lengthwise(self) -> Self {
        let [width, height] = self.size;
        let degrees = if width < height { self.degrees + 90.0 } else { self.degrees };
        let size = [width.max(height), width.min(height)];
        Self { size, degrees: (degrees + 90.0).rem_euclid(180.0) - 90.0, ..self }
    }

    pub fn area(self) -> f64 {
        self.size[0] * self.size[1]
    }

    pub fn corners(self) -> [Point; 4] {
        [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[across, down]| {
            let [x, y] = turn([across * self.size[0], down * self.size[1]], self.degrees);
            [self.centre[0] + x, self.centre[1] + y]
        })
    }

    /// x1, y1, x2, y2 of the upright box around it.
    pub fn hull(self) -> [f64; 4] {
        let (sin, cos) = self.degrees.to_radians().sin_cos();
        let ([x, y], [width, height]) = (self.centre, self.size);
        let across = (width * cos.abs() + height * sin.abs()) / 2.0;
        let down = (width * sin.abs() + height * cos.abs()) / 2.0;
        [x - across, y - down, x + across, y + down]
    }

    pub fn moved(self, [x, y]: Point) -> Self {
        Self { centre: [self.centre[0] + x, self.centre[1] + y], ..self }
    }

    /// Exact for an upright box, and for equal factors.
    pub fn scaled(self, [x, y]: [f64; 2]) -> Self {
        let scale = |[a, b]: [f64; 2]| [a * x, b * y];
        Self { centre: scale(self.centre), size: scale(self.size), ..self }
    }

    /// Where it is once a photo of this `width` is flipped from left to right.
    pub fn mirrored(self, width: f64) -> Self {
        Self { centre: [width - self.centre[0], self.centre[1]], degrees: -self.degrees, ..self }
    }
}

/// A point turned clockwise on screen about the origin.
pub fn turn([x, y]: Point, degrees: f64) -> Point {
    let (sin, cos) = degrees.to_radians().sin_cos();
    [x * cos - y * sin, x * sin + y * cos]
}
