//! The detector parts, one box at a time and in f64.

use std::f64::consts::{FRAC_PI_2, PI};

use inbounds::detection::{BoxCoder, BoxFormat, Matcher, Matches};
use inbounds::ops::{AngleDirection, AngleUnit, Angles};

use crate::support::{Array, Random};

pub const UPRIGHT: BoxFormat = BoxFormat::Upright;
pub const DEGREES: BoxFormat =
    BoxFormat::Rotated(Angles::new(AngleUnit::Degrees, AngleDirection::Clockwise));
pub const RADIANS: BoxFormat =
    BoxFormat::Rotated(Angles::new(AngleUnit::Radians, AngleDirection::Counterclockwise));

pub type Row = Vec<f64>;
type Point = [f64; 2];

pub fn rows(array: &Array) -> Vec<Row> {
    array.values.chunks(*array.shape.last().unwrap()).map(Vec::from).collect()
}

pub fn table(columns: usize, rows: impl IntoIterator<Item = Row>) -> Array {
    let values: Vec<_> = rows.into_iter().flatten().collect();
    Array::new([values.len() / columns, columns], values)
}

pub fn list(values: impl IntoIterator<Item = f64>) -> Array {
    let values: Vec<_> = values.into_iter().collect();
    Array::new([values.len()], values)
}

/// The clockwise radians in one unit of angle.
fn radians(format: BoxFormat) -> f64 {
    [(DEGREES, PI / 180.0), (RADIANS, -1.0)].iter().find(|f| f.0 == format).map_or(1.0, |f| f.1)
}

fn centred(format: BoxFormat, row: &[f64]) -> [f64; 5] {
    match (format, row) {
        (UPRIGHT, &[x1, y1, x2, y2]) => [(x1 + x2) / 2.0, (y1 + y2) / 2.0, x2 - x1, y2 - y1, 0.0],
        _ => row.try_into().unwrap(),
    }
}

fn row_of(format: BoxFormat, centred @ [x, y, w, h, _]: [f64; 5]) -> Row {
    match format {
        UPRIGHT => vec![x - w / 2.0, y - h / 2.0, x + w / 2.0, y + h / 2.0],
        _ => centred.into(),
    }
}

fn is_finite(row: &[f64]) -> bool {
    row.iter().all(|&value| (value as f32).is_finite())
}

fn shorter_side(format: BoxFormat, row: &[f64]) -> f64 {
    let [_, _, w, h, _] = centred(format, row);
    if is_finite(row) { w.min(h) } else { 0.0 }
}

fn turned([x, y]: Point, angle: f64) -> Point {
    [x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()]
}

/// Boxes with centres in and a little around a square `scene`.
pub fn random_boxes(random: &mut Random, format: BoxFormat, count: usize, scene: f64) -> Array {
    let mut one = |_| {
        let [x, y] = [(); 2].map(|()| random.between(-0.1, 1.1) * scene);
        let [w, h] = [(); 2].map(|()| random.between(0.15, 0.5) * scene);
        row_of(format, [x, y, w, h, random.between(-7.0, 7.0) / radians(format)])
    };
    table(format.columns(), (0..count).map(&mut one)).map(|value| f64::from(value as f32))
}

fn corners(format: BoxFormat, row: &[f64]) -> Vec<Point> {
    let [x, y, w, h, angle] = centred(format, row);
    let offsets = [[-w, -h], [w, -h], [w, h], [-w, h]].map(|p| turned(p, angle * radians(format)));
    offsets.map(|[u, v]| [x + u / 2.0, y + v / 2.0]).into()
}

fn edges(polygon: &[Point]) -> impl Iterator<Item = (Point, Point)> {
    (0..polygon.len()).map(|i| (polygon[i], polygon[(i + 1) % polygon.len()]))
}

/// By Sutherland and Hodgman.
fn intersection(polygon: Vec<Point>, window: &[Point]) -> Vec<Point> {
    edges(window).fold(polygon, |polygon, (a, b)| {
        let depth = |p: Point| (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0]);
        let mut kept = Vec::new();
        for (p, q) in edges(&polygon) {
            kept.extend((depth(p) >= 0.0).then_some(p));
            let share = depth(p) / (depth(p) - depth(q));
            let crossing = [0, 1].map(|i| p[i] + share * (q[i] - p[i]));
            kept.extend(((depth(p) >= 0.0) != (depth(q) >= 0.0)).then_some(crossing));
        }
        kept
    })
}

pub fn iou(format: BoxFormat, a: &[f64], b: &[f64]) -> f64 {
    let ([x, y, w, h, _], [u, v, p, q, _]) = (centred(format, a), centred(format, b));
    let are_apart = 2.0 * (x - u).hypot(y - v) > w.hypot(h) + p.hypot(q);
    if are_apart || shorter_side(format, a) <= 0.0 || shorter_side(format, b) <= 0.0 {
        return 0.0;
    }
    let shared = intersection(corners(format, a), &corners(format, b));
    let area = edges(&shared).map(|(p, q)| p[0] * q[1] - p[1] * q[0]).sum::<f64>() / 2.0;
    area / (w * h + p * q - area)
}

pub fn clip(format: BoxFormat, row: &[f64], size: [usize; 2]) -> Row {
    let [height, width] = size.map(|side| side as f64);
    if !is_finite(row) {
        return vec![f64::NAN; row.len()];
    } else if format == UPRIGHT {
        return row
            .iter()
            .zip([width, height, width, height])
            .map(|(v, m)| v.clamp(0.0, m))
            .collect();
    }
    let [x, y, _, _, angle] = centred(format, row);
    let inside = intersection(corners(format, row), &corners(UPRIGHT, &[0.0, 0.0, width, height]));
    if inside.is_empty() || shorter_side(format, row) <= 0.0 {
        return vec![x.clamp(0.0, width), y.clamp(0.0, height), 0.0, 0.0, angle];
    }
    let turn = angle * radians(format);
    let along = |axis: usize| inside.iter().map(move |&point| turned(point, -turn)[axis]);
    let [low, high] =
        [f64::min, f64::max].map(|pick| [0, 1].map(|i| along(i).reduce(pick).unwrap()));
    let [x, y] = turned([0, 1].map(|i| (low[i] + high[i]) / 2.0), turn);
    vec![x, y, high[0] - low[0], high[1] - low[1], angle]
}

#[derive(Clone, Copy, Debug)]
pub struct Coding {
    pub format: BoxFormat,
    pub weights: [f64; 5],
    pub swap_sides: bool,
    pub own_axes: bool,
}

impl Coding {
    pub const fn of(format: BoxFormat) -> Self {
        Self { format, weights: [10.0, 8.0, 5.0, 4.0, 3.0], swap_sides: false, own_axes: false }
    }

    pub fn options(self) -> BoxCoder {
        let [weights @ .., angle] = self.weights;
        let coder = BoxCoder::new(self.format).weights(weights).angle_weight(angle);
        coder.swap_sides(self.swap_sides).own_axes(self.own_axes)
    }

    fn frame(self, angle: f64) -> f64 {
        if self.own_axes { angle * radians(self.format) } else { 0.0 }
    }

    pub fn encode(self, row: &[f64], reference: &[f64]) -> Row {
        if shorter_side(self.format, row).min(shorter_side(self.format, reference)) <= 0.0 {
            return vec![0.0; row.len()];
        }
        let [x, y, mut w, mut h, angle] = centred(self.format, row);
        let [xa, ya, wa, ha, from] = centred(self.format, reference);
        let period = if self.swap_sides { FRAC_PI_2 } else { PI };
        let turn = (angle - from) * radians(self.format).abs();
        let periods = (turn / period).round();
        if self.swap_sides && periods % 2.0 != 0.0 {
            (w, h) = (h, w);
        }
        let [dx, dy] = turned([x - xa, y - ya], -self.frame(from));
        let plain = [dx / wa, dy / ha, (w / wa).ln(), (h / ha).ln(), turn - periods * period];
        (0..row.len()).map(|i| plain[i] * self.weights[i]).collect()
    }

    pub fn decode(self, deltas: &[f64], reference: &[f64]) -> Row {
        let plain = |i: usize| deltas.get(i).unwrap_or(&0.0) / self.weights[i];
        let [x, y, w, h, angle] = centred(self.format, reference);
        let [dx, dy] = turned([plain(0) * w, plain(1) * h], self.frame(angle));
        let [wider, taller] = [2, 3].map(|i| plain(i).exp().min(1000.0 / 16.0));
        let angle = angle + plain(4) / radians(self.format).abs();
        let row = row_of(self.format, [x + dx, y + dy, w * wider, h * taller, angle]);
        if [deltas, reference, &row].into_iter().all(is_finite) {
            row
        } else {
            vec![f64::NAN; row.len()]
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Matching {
    pub format: BoxFormat,
    pub low: f64,
    pub high: f64,
    pub best_per_truth: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Match {
    pub verdict: i32,
    pub index: usize,
    pub overlap: f64,
}

impl Matching {
    pub const fn of(format: BoxFormat) -> Self {
        Self { format, low: 0.15, high: 0.4, best_per_truth: true }
    }

    pub fn options(self) -> Matcher {
        Matcher::new(self.low, self.high).best_per_truth(self.best_per_truth)
    }

    pub fn define(self, boxes: &[Row], truth: &[Row]) -> Vec<Match> {
        let overlaps_of = |row: &Row| truth.iter().map(|t| iou(self.format, row, t)).collect();
        let matrix: Vec<Row> = boxes.iter().map(overlaps_of).collect();
        let record = |column| matrix.iter().map(|row: &Row| row[column]).fold(0.0, f64::max);
        let records: Row = (0..truth.len()).map(record).collect();
        let one = |(row, overlaps): (&Row, &Row)| {
            let overlap = overlaps.iter().copied().fold(0.0, f64::max);
            let is_best =
                overlaps.iter().zip(&records).any(|(&o, r)| o > 0.0 && o >= r * (1.0 - 1e-5));
            let (verdict, index) = if overlap >= self.high || (self.best_per_truth && is_best) {
                (Matches::POSITIVE, overlaps.iter().position(|&o| o == overlap).unwrap())
            } else if overlap < self.low && shorter_side(self.format, row) > 0.0 {
                (Matches::NEGATIVE, 0)
            } else {
                (Matches::IGNORED, 0)
            };
            Match { verdict, index, overlap }
        };
        boxes.iter().zip(&matrix).map(one).collect()
    }
}

/// The verdicts, the indices and the overlaps.
pub fn columns_of(matches: &[Match]) -> [Array; 3] {
    [|m: &Match| f64::from(m.verdict), |m: &Match| m.index as f64, |m: &Match| m.overlap]
        .map(|column| list(matches.iter().map(column)))
}

/// A box that a head offers to NMS.
#[derive(Clone, Debug)]
pub struct Offer {
    pub image: usize,
    /// Its level or its class.
    pub group: usize,
    pub score: f64,
    pub row: Row,
}

#[derive(Clone, Copy, Debug)]
pub struct Selecting {
    pub iou: f64,
    pub count: usize,
    pub min_size: f64,
    pub min_score: f64,
}

impl Selecting {
    pub fn define(
        self,
        format: BoxFormat,
        mut offers: Vec<Offer>,
        sizes: &[[usize; 2]],
    ) -> Vec<Offer> {
        offers
            .iter_mut()
            .for_each(|offer| offer.row = clip(format, &offer.row, sizes[offer.image]));
        offers
            .retain(|o| o.score > self.min_score && shorter_side(format, &o.row) >= self.min_size);
        offers.sort_by(|a, b| a.image.cmp(&b.image).then(b.score.total_cmp(&a.score)));
        let mut kept: Vec<Offer> = Vec::new();
        for offer in offers {
            let earlier = || kept.iter().filter(|other| other.image == offer.image);
            let mut rivals = earlier().filter(|other| other.group == offer.group);
            if earlier().count() < self.count
                && rivals.all(|r| iou(format, &r.row, &offer.row) <= self.iou)
            {
                kept.push(offer);
            }
        }
        kept
    }
}
