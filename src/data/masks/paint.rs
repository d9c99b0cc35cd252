//! Class maps from polygons and run lengths.

use crate::data::outline::{self, Point};

/// A part of an object.
#[derive(Clone, Debug)]
pub enum Region {
    Polygon(Vec<Point>),
    /// COCO's: pixels outside and inside in turn, down each column of this height.
    Runs {
        counts: Vec<u32>,
        height: u32,
    },
}

impl Region {
    pub fn points(&self) -> &[Point] {
        match self {
            Self::Polygon(points) => points,
            Self::Runs { .. } => &[],
        }
    }
}

/// Each pixel gets the label of the last region that holds its centre, or else 0.
pub fn class_map([height, width]: [usize; 2], regions: &[(u8, Region)]) -> Vec<u8> {
    let mut map = vec![0; height * width];
    let first_past = |edge: f64, length: usize| ((edge - 0.5).ceil() as usize).min(length);
    for (label, region) in regions {
        match region {
            Region::Polygon(points) => {
                let [_, top, _, bottom] = outline::hull(points);
                for row in first_past(top, height)..first_past(bottom, height) {
                    let y = row as f64 + 0.5;
                    let crossing =
                        outline::sides(points).filter(|(a, b)| (a[1] <= y) != (b[1] <= y));
                    let places =
                        crossing.map(|(a, b)| a[0] + (b[0] - a[0]) * (y - a[1]) / (b[1] - a[1]));
                    let mut columns = Vec::from_iter(places.map(|x| first_past(x, width)));
                    columns.sort_unstable();
                    for &[start, end] in columns.as_chunks().0 {
                        map[row * width..][start..end].fill(*label);
                    }
                }
            }
            Region::Runs { counts, height: own } => {
                let (own, mut start) = ((*own as usize).max(1), 0);
                for (index, &count) in counts.iter().enumerate() {
                    let end = (start + count as usize).min(own * width);
                    for column in (start / own..end.div_ceil(own)).filter(|_| index % 2 == 1) {
                        let rows = start.saturating_sub(column * own)
                            ..(end - column * own).min(own).min(height);
                        rows.for_each(|row| map[row * width + column] = *label);
                    }
                    start = end;
                }
            }
        }
    }
    map
}
