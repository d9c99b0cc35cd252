//! Rotated boxes, against polygons clipped in f64.

pub mod iou;
pub mod nms;
pub mod roi;

use inbounds::ops::{AngleDirection, AngleUnit, Angles};

use crate::support::{Array, Random};

pub const DEGREES: Angles = Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise);
pub const CONVENTIONS: [Angles; 4] = [
    DEGREES,
    Angles::new(AngleUnit::Degrees, AngleDirection::Counterclockwise),
    Angles::new(AngleUnit::Radians, AngleDirection::Clockwise),
    Angles::new(AngleUnit::Radians, AngleDirection::Counterclockwise),
];

/// cx, cy, w, h and angle.
pub type Shape = [f64; 5];
type Point = [f64; 2];

/// The nearest f32s.
pub fn rounded<const N: usize>(row: [f64; N]) -> [f64; N] {
    row.map(|value| f64::from(value as f32))
}

pub fn table<const N: usize>(rows: &[[f64; N]]) -> Array {
    Array::new([rows.len(), N], rows.iter().copied().flat_map(rounded).collect())
}

/// Boxes of up to 20 a side in a square `field`. A few are empty.
pub fn random_shapes(random: &mut Random, count: usize, field: f64) -> Vec<Shape> {
    let ranges = [[0.0, field], [0.0, field], [-0.5, 20.0], [-0.5, 20.0], [-400.0, 400.0]];
    (0..count).map(|_| ranges.map(|[low, high]| random.between(low, high))).collect()
}

/// The direction of a box's w. Right angles in degrees are exact.
fn direction(angle: f64, angles: Angles) -> Point {
    let [cos, sin] = match angles.unit() {
        AngleUnit::Radians => [angle.cos(), angle.sin()],
        _ => {
            let within_turn = angle % 360.0;
            let quarters = (within_turn / 90.0).round();
            let (sin, cos) = (within_turn - 90.0 * quarters).to_radians().sin_cos();
            (0..quarters as i32 & 3).fold([cos, sin], |[x, y], _| [-y, x])
        }
    };
    [cos, if angles.direction() == AngleDirection::Clockwise { sin } else { -sin }]
}

/// The point at `u` along a box's w and `v` along its h.
fn point_in([x, y, .., angle]: Shape, [u, v]: Point, angles: Angles) -> Point {
    let [cos, sin] = direction(angle, angles);
    [x + u * cos - v * sin, y + u * sin + v * cos]
}

fn has_area(shape: Shape) -> bool {
    shape.iter().all(|value| value.is_finite()) && shape[2] > 0.0 && shape[3] > 0.0
}

fn edges(polygon: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    polygon.iter().copied().zip(polygon.iter().copied().cycle().skip(1))
}

/// Sutherland and Hodgman's clipping of one box by the other.
pub fn polygon_iou(a: Shape, b: Shape, angles: Angles) -> f64 {
    let apart = (a[0] - b[0]).hypot(a[1] - b[1]);
    if !has_area(a) || !has_area(b) || 2.0 * apart > a[2].hypot(a[3]) + b[2].hypot(b[3]) {
        return 0.0;
    }
    let [mut polygon, window] = [a, b].map(|[x, y, w, h, angle]| {
        let moved = [x - a[0], y - a[1], w, h, angle];
        let corners = [[w, h], [-w, h], [-w, -h], [w, -h]];
        corners.map(|[u, v]| point_in(moved, [u / 2.0, v / 2.0], angles)).to_vec()
    });
    for (start, end) in edges(&window) {
        let depth = |[x, y]: Point| {
            (end[0] - start[0]) * (y - start[1]) - (end[1] - start[1]) * (x - start[0])
        };
        let mut clipped = Vec::new();
        for (p, q) in edges(&polygon) {
            clipped.extend((depth(p) >= 0.0).then_some(p));
            if (depth(p) >= 0.0) != (depth(q) >= 0.0) {
                let share = depth(p) / (depth(p) - depth(q));
                clipped.push([0, 1].map(|axis| p[axis] + share * (q[axis] - p[axis])));
            }
        }
        polygon = clipped;
    }
    let both = edges(&polygon).map(|(p, q)| p[0] * q[1] - p[1] * q[0]).sum::<f64>() / 2.0;
    both / (a[2] * a[3] + b[2] * b[3] - both)
}

#[test]
fn angles_convert_to_clockwise_radians() {
    for angles in CONVENTIONS {
        let (sin, cos) = angles.to_clockwise_radians(50).sin_cos();
        let [x, y] = direction(50.0, angles);
        assert!((cos - x).hypot(sin - y) < 1e-12, "{angles:?}");
    }
}
