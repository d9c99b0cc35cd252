//! Cutting a photo into overlapping tiles, and merging what was found in them.

use super::object::{area, corners_of, hull, intersection, union};
use super::view::Region;
use super::{OP, Object};
use crate::{Error, Result};

const MOST_TILES: usize = 1 << 14;
/// A box that ends within this fraction of a tile's side from its edge was probably cut there.
const MARGIN: f32 = 0.005;
/// Two tiles saw the same object if its boxes overlap by more than this, where both could see.
const SAME: f32 = 0.5;

/// Tiles of one size that cover a photo, row by row. The last of a row ends at the photo's edge.
pub(crate) fn cover(photo: [usize; 2], [side, overlap]: [usize; 2]) -> Result<Vec<Region>> {
    let (lasts, step) = (photo.map(|length| length.saturating_sub(side)), side - overlap);
    let count: usize = lasts.iter().map(|last| last.div_ceil(step) + 1).product();
    if count > MOST_TILES {
        let message = format!(
            "the photo makes {count} tiles, past the limit of {MOST_TILES}; use larger ones, or \
             less overlap"
        );
        return Err(Error::TooLarge { op: OP, message });
    }
    let starts = |axis: usize| (0..lasts[axis]).step_by(step).chain([lasts[axis]]);
    let (corners, size) = (
        starts(0).flat_map(|y| starts(1).map(move |x| [y, x])),
        photo.map(|length| length.min(side)),
    );
    Ok(corners.map(|corner| Region { corner, size }).collect())
}

/// An object, as one tile saw it.
struct TileObject {
    object: Object,
    tile: Region,
}

/// One object for each that several tiles saw. `found` is in the order of [`cover`].
pub(super) fn merge(photo: [usize; 2], found: Vec<(Region, Vec<Object>)>) -> Vec<Object> {
    let (mut detections, mut tiles) = (Vec::new(), Vec::new());
    for (region, objects) in found {
        tiles.push((region.bounds(), detections.len()..detections.len() + objects.len()));
        detections.extend(objects.into_iter().map(|object| TileObject { object, tile: region }));
    }

    let mut pairs = Vec::new();
    for (index, (first, own)) in tiles.iter().enumerate() {
        for (second, others) in
            tiles[index + 1..].iter().take_while(|(later, _)| later[1] < first[3])
        {
            let shared = intersection(*first, *second);
            let seen = |at: usize| (at, intersection(detections[at].object.bounds, shared));
            let inside = |all: &std::ops::Range<usize>| {
                let all = all.clone().take_while(|_| area(shared) > 0.0);
                Vec::from_iter(all.map(seen).filter(|&(_, part)| area(part) > 0.0))
            };
            let others = inside(others);
            for (a, part) in inside(own) {
                for &(b, other) in &others {
                    let both = area(intersection(part, other));
                    let iou = both / (area(part) + area(other) - both);
                    if iou > SAME && detections[a].object.class == detections[b].object.class {
                        pairs.push((iou, a, b));
                    }
                }
            }
        }
    }

    // The closest pairs go first, and what one tile told apart stays apart.
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut group_of = Vec::from_iter(0..detections.len());
    let mut groups = Vec::from_iter(group_of.iter().map(|&own| vec![own]));
    for (_, a, b) in pairs {
        let (a, b) = (group_of[a], group_of[b]);
        let shares_a_tile = |&one: &usize| {
            groups[b].iter().any(|&other| detections[one].tile == detections[other].tile)
        };
        if !groups[a].iter().any(shares_a_tile) {
            let moved = std::mem::take(&mut groups[b]);
            moved.iter().for_each(|&member| group_of[member] = a);
            groups[a].extend(moved);
        }
    }
    groups
        .iter()
        .filter_map(|group| joined(group.iter().map(|&member| &detections[member]), photo))
        .collect()
}

impl TileObject {
    /// Whether it reaches an edge of its tile beyond which the photo goes on, or the box around
    /// `all` its detections passes one.
    fn is_cut(&self, all: [f32; 4], photo: [usize; 2]) -> bool {
        let (edges, limits) = (self.tile.bounds(), Region::whole(photo).bounds());
        let margin = (MARGIN * self.tile.size[0].max(self.tile.size[1]) as f32).max(2.0);
        let is_near = |at: usize| (self.object.bounds[at] - edges[at]).abs() < margin;
        union(all, edges) != edges || (0..4).any(|at| edges[at] != limits[at] && is_near(at))
    }
}

/// The best of the whole detections, or else all the pieces together.
fn joined<'a>(
    group: impl Iterator<Item = &'a TileObject> + Clone,
    photo: [usize; 2],
) -> Option<Object> {
    let all = group.clone().map(|one| one.object.bounds).reduce(union)?;
    let better = |a: &&TileObject, b: &&TileObject| {
        b.is_cut(all, photo)
            .cmp(&a.is_cut(all, photo))
            .then(a.object.score.total_cmp(&b.object.score))
    };
    let best = group.clone().max_by(better)?;
    let mut whole = best.object.clone();
    for TileObject { object: piece, .. } in
        group.filter(|other| best.is_cut(all, photo) && other.tile != best.tile)
    {
        whole.bounds = union(whole.bounds, piece.bounds);
        if let (Some(mask), Some(other)) = (&mut whole.mask, &piece.mask) {
            mask.add(other);
        }
        for (point, other) in whole.keypoints.iter_mut().zip(&piece.keypoints) {
            *point = if other[2] > point[2] { *other } else { *point };
        }
        whole.corners = whole.corners.zip(piece.corners).map(|(own, other)| around(own, other));
    }
    Some(whole)
}

/// The rectangle around both, at the angle of the first.
fn around(first: [[f32; 2]; 4], second: [[f32; 2]; 4]) -> [[f32; 2]; 4] {
    let angle = (first[1][1] - first[0][1]).atan2(first[1][0] - first[0][0]);
    let turned = |[x, y]: [f32; 2], angle: f32| {
        let (sin, cos) = angle.sin_cos();
        [x * cos - y * sin, x * sin + y * cos]
    };
    let points = Vec::from_iter(first.into_iter().chain(second).map(|point| turned(point, -angle)));
    let [x1, y1, x2, y2] = hull(&points);
    let [x, y] = turned([x1.midpoint(x2), y1.midpoint(y2)], angle);
    corners_of([x, y, x2 - x1, y2 - y1, angle])
}
