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
        // One of its sides lies along a side of their convex hull.
        let points = &convex_hull(points);
        let angles = sides(points).map(|(a, b)| (b[1] - a[1]).atan2(b[0] - a[0]).to_degrees());
        let candidates = angles.map(|degrees| Self::around_at(points, degrees));
        let smallest = candidates.min_by(|a, b| a.area().total_cmp(&b.area()));
        smallest.unwrap_or(Self::upright([0.0; 4])).lengthwise()
    }

    fn around_at(points: &[Point], degrees: f64) -> Self {
        let turned = Vec::from_iter(points.iter().map(|&point| turn(point, -degrees)));
        let Self { centre, size, .. } = Self::upright(hull(&turned));
        Self { centre: turn(centre, degrees), size, degrees }
    }

    /// The same rectangle, with its longer side as the width and an angle from −90° up to 90°.
    pub fn lengthwise(self) -> Self {
        let [width, height] = self.size;
        let degrees = if width < height { self.degrees + 90.0 } else { self.degrees };
        let size = [width.max(height), width.min(height)];
        Self { size, degrees: (degrees + 90.0).rem_euclid(180.0) - 90.0, ..self }
    }

    /// cx, cy, w, h and degrees, lengthwise.
    pub fn row(self) -> [f64; 5] {
        let Self { centre: [x, y], size: [width, height], degrees } = self.lengthwise();
        [x, y, width, height, degrees]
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

    /// Where it is once a photo is flipped along x or y, where it has this `length`.
    pub fn flipped(mut self, axis: usize, length: f64) -> Self {
        self.centre[axis] = length - self.centre[axis];
        Self { degrees: -self.degrees, ..self }
    }

    /// The area that it shares with `other`.
    pub fn intersection(self, other: Self) -> f64 {
        let (own, others) = (self.hull(), other.hull());
        let [across, down] =
            [0, 1].map(|axis| own[axis + 2].min(others[axis + 2]) - own[axis].max(others[axis]));
        if across <= 0.0 || down <= 0.0 || self.degrees == 0.0 && other.degrees == 0.0 {
            return across.max(0.0) * down.max(0.0);
        }
        let mut polygon = Vec::from(self.corners());
        for (a, b) in sides(&other.corners()) {
            let mut kept = Vec::new();
            for (from, to) in sides(&polygon) {
                let (start, end) = (cross(a, b, from), cross(a, b, to));
                kept.extend((start >= 0.0).then_some(from));
                if (start >= 0.0) != (end >= 0.0) {
                    kept.push(
                        [0, 1].map(|axis| {
                            from[axis] + (to[axis] - from[axis]) * start / (start - end)
                        }),
                    );
                }
            }
            polygon = kept;
        }
        (sides(&polygon).map(|(a, b)| cross(self.centre, a, b)).sum::<f64>() / 2.0)
            .min(other.area())
    }
}

/// x1, y1, x2, y2 of the upright box around `points`, or zeros.
pub fn hull(points: &[Point]) -> [f64; 4] {
    let union =
        |a: [f64; 4], b: [f64; 4]| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])];
    points.iter().map(|&[x, y]| [x, y, x, y]).reduce(union).unwrap_or_default()
}

/// The ends of each side of a polygon.
pub fn sides(points: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    points.iter().copied().zip(points.iter().copied().cycle().skip(1))
}

/// Positive where the way from `a` over `b` to `c` turns clockwise on screen.
fn cross(a: Point, b: Point, c: Point) -> f64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

/// By Andrew's monotone chain.
fn convex_hull(points: &[Point]) -> Vec<Point> {
    let (mut sorted, mut hull) = (points.to_vec(), Vec::new());
    sorted.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
    for _ in 0..2 {
        let mut chain = Vec::new();
        for &point in &sorted {
            while chain.last_chunk().is_some_and(|&[a, b]| cross(a, b, point) <= 0.0) {
                chain.pop();
            }
            chain.push(point);
        }
        hull.extend(chain.into_iter().skip(1));
        sorted.reverse();
    }
    hull
}

/// A point turned clockwise on screen about the origin.
pub fn turn([x, y]: Point, degrees: f64) -> Point {
    let (sin, cos) = degrees.to_radians().sin_cos();
    [x * cos - y * sin, x * sin + y * cos]
}
