//! Finding places for labels at which they hide nothing.

use std::collections::HashSet;

use super::text::measure;
use crate::vision::object::{area, intersection, union};

/// In pixels. Smaller text cannot be read.
const SMALLEST_TEXT: f32 = 11.0;
/// The shares of the picture that one label, and that all of them, may cover.
const ONE_LABEL: f32 = 0.125;
const ALL_LABELS: f32 = 0.2;
/// The share of a box that a label may cover.
const OF_A_BOX: f32 = 1.0 / 3.0;
/// No more could be placed in any picture, and each is tried against every line.
const MOST_LABELS: usize = 1000;

pub struct Label {
    pub around: [f32; 4],
    pub long: String,
    pub short: String,
    pub color: [u8; 3],
}

impl Label {
    /// Only its colour tells the class of a label with no short form.
    fn class(&self) -> ([u8; 3], Option<&str>) {
        (self.color, (self.short != self.long).then_some(&self.short))
    }
}

pub struct Placed<'a> {
    pub area: [f32; 4],
    pub text: &'a str,
    pub size: f32,
    pub color: [u8; 3],
}

/// What is drawn, and must stay in sight.
#[derive(Default)]
pub struct Obstacles {
    /// The ends of each line, and its width.
    pub lines: Vec<([[f32; 2]; 2], f32)>,
    pub boxes: Vec<[f32; 4]>,
}

/// The labels that find room in a picture of this width and height, the earlier ones first.
pub fn place<'a>(
    labels: &'a [Label],
    obstacles: &Obstacles,
    room: [f32; 2],
    size: f32,
) -> Vec<Placed<'a>> {
    // The first of each class goes ahead of all others, so that every colour is explained.
    let mut names = HashSet::new();
    let mut ordered =
        Vec::from_iter(labels.iter().map(|label| (!names.insert(label.class()), label)));
    ordered.sort_by_key(|&(is_repeat, _)| is_repeat);

    let (small, picture) = ((0.75 * size).max(SMALLEST_TEXT), room[0] * room[1]);
    let (mut placed, mut left) = (Vec::<Placed<'a>>::new(), ALL_LABELS * picture);
    for (is_repeat, Label { around, long, short, color }) in ordered.into_iter().take(MOST_LABELS) {
        let [width, height] = measure(long, size);
        let [x1, y1, x2, y2] = *around;
        let near = obstacles.near([x1 - width, y1 - 2.0 * height, x2 + width, y2 + 2.0 * height]);
        let find = |(text, size, may_cross): (&'a str, f32, bool)| {
            let sides = measure(text, size);
            let fits = sides[0] <= room[0]
                && sides[1] <= room[1]
                && sides[0] * sides[1] <= left.min(ONE_LABEL * picture);
            let is_free = |&place: &[f32; 4]| {
                placed.iter().all(|other| area(intersection(other.area, place)) == 0.0)
                    && !near
                        .boxes
                        .iter()
                        .any(|&own| area(intersection(own, place)) > OF_A_BOX * area(own))
                    && (may_cross
                        || !near.lines.iter().any(|&(ends, width)| crosses(ends, width, place)))
            };
            let area = fits.then(|| places(*around, sides, room))?.into_iter().find(is_free)?;
            Some(Placed { area, text, size, color: *color })
        };
        let tries = [
            (&**long, size, false),
            (long, small, false),
            (short, small, false),
            (long, small, !is_repeat),
            (short, small, !is_repeat),
        ];
        if let Some(label) = tries.into_iter().find_map(find) {
            left -= area(label.area);
            placed.push(label);
        }
    }
    placed
}

impl Obstacles {
    fn near(&self, zone: [f32; 4]) -> Self {
        let meets = |[x1, y1, x2, y2]: [f32; 4]| {
            x1 <= zone[2] && zone[0] <= x2 && y1 <= zone[3] && zone[1] <= y2
        };
        let lines = self.lines.iter().filter(|&&([[x1, y1], [x2, y2]], width)| {
            meets(union(
                [x1 - width, y1 - width, x1 + width, y1 + width],
                [x2 - width, y2 - width, x2 + width, y2 + width],
            ))
        });
        Self {
            lines: lines.copied().collect(),
            boxes: self.boxes.iter().copied().filter(|&own| meets(own)).collect(),
        }
    }
}

/// Above a box, inside it, and below it, from its left edge or its right one. All are in the
/// picture.
fn places([x1, y1, x2, y2]: [f32; 4], [width, height]: [f32; 2], room: [f32; 2]) -> Vec<[f32; 4]> {
    let inset = (height / 4.0).ceil();
    let (outside, inside) = ([x1, x2 - width], [x1 + inset, x2 - inset - width]);
    let middle = [(x1 + x2 - width) / 2.0; 2];
    let rows = [
        (outside, y1.floor() - height),
        // A slanted line reaches beyond the box of its ends.
        (outside, y1 - inset - height),
        (inside, y1 + inset),
        (outside, y2.ceil()),
        (outside, y2 + inset),
        (inside, y2 - inset - height),
        (middle, (y1 + y2 - height) / 2.0),
    ];
    let at = |left: f32, top: f32| {
        let (left, top) =
            (left.floor().clamp(0.0, room[0] - width), top.floor().clamp(0.0, room[1] - height));
        [left, top, left + width, top + height]
    };
    rows.into_iter().flat_map(|(lefts, top)| lefts.map(|left| at(left, top))).collect()
}

/// Whether a line of this width runs through a box, and does not merely touch it.
fn crosses([from, to]: [[f32; 2]; 2], width: f32, place: [f32; 4]) -> bool {
    let reach = width / 2.0 - 0.25;
    // The part of the line, from 0 to 1, that lies within the box's extent on both axes.
    let [mut enters, mut leaves] = [0f32, 1f32];
    for axis in 0..2 {
        let edges = [place[axis] - reach, place[axis + 2] + reach];
        let [a, b] = edges.map(|edge| (edge - from[axis]) / (to[axis] - from[axis]));
        (enters, leaves) = (enters.max(a.min(b)), leaves.min(a.max(b)));
    }
    enters < leaves
}
