//! Boxes, tiles and generated scenes.

use image::{Rgb, RgbImage};

use crate::FasterRcnn;
use crate::detection::Detector;
use crate::detection::framing::Framing;
use crate::detection::outline::Outline;

const TILES: Framing = Framing::Tiles { side: 50, overlap: 20 };

#[test]
fn a_positive_angle_turns_clockwise_on_screen_and_a_mirror_reverses_it() {
    let outline =
        Outline { centre: [10.0, 20.0], size: [10.0, 0.0], degrees: 0.75f64.atan().to_degrees() };
    let end = |outline: Outline| outline.corners()[1].map(|value| (value * 1e6).round() / 1e6);
    assert_eq!(end(outline), [14.0, 23.0]);
    assert_eq!(end(outline.mirrored(100.0)), [94.0, 17.0]);
}

#[test]
fn every_object_up_to_the_overlap_is_whole_in_some_tile() {
    for size in [[1, 1], [50, 49], [51, 80], [137, 111]] {
        let views = TILES.views(size);
        assert!(views.iter().all(|view| view.size == size.map(|side| side.min(50))));
        for (axis, side) in size.into_iter().enumerate() {
            let spans = || {
                views.iter().map(|view| (view.corner[axis], view.corner[axis] + view.size[axis]))
            };
            assert!(spans().all(|(_, end)| end <= side));
            for at in 0..side {
                assert!(spans().any(|(start, end)| start <= at && (at + 20).min(side) <= end));
            }
        }
    }
}

#[test]
fn boxes_go_with_their_pixels_into_a_view_and_back() {
    let is_lit = |x, y| (60..72).contains(&x) && (36..48).contains(&y);
    let photo = RgbImage::from_fn(120, 60, |x, y| Rgb([if is_lit(x, y) { 255 } else { 0 }; 3]));
    let outline = Outline::upright([60.0, 36.0, 72.0, 48.0]);
    for (framing, seen_in) in [(TILES, 4), (Framing::Whole { longest_side: 60 }, 1)] {
        let views = framing.views([120, 60]);
        let seeing: Vec<_> =
            views.iter().filter_map(|view| Some((view, view.see(outline)?))).collect();
        assert_eq!(seeing.len(), seen_in);
        for (view, seen) in seeing {
            let pixels = view.pixels(&photo);
            let lit = pixels.enumerate_pixels().filter(|(.., pixel)| pixel[0] > 127);
            let lit: Vec<_> = lit.map(|(x, y, _)| [x, y].map(f64::from)).collect();
            let ([x1, y1], [x2, y2]) = (lit[0], lit[lit.len() - 1]);
            assert_eq!(seen.hull(), [x1, y1, x2 + 1.0, y2 + 1.0]);
            assert_eq!(view.restore(seen), outline);
        }
    }
}

#[test]
fn only_a_tile_s_inner_edges_cut_a_box() {
    let first = TILES.views([120, 50])[0];
    assert!(!first.cuts(Outline::upright([0.0, 0.0, 40.0, 50.0]), [120, 50]));
    assert!(first.cuts(Outline::upright([30.0, 10.0, 49.5, 20.0]), [120, 50]));
}

#[test]
fn no_scored_scene_is_trained_on() {
    let set = FasterRcnn::SCENES.0.data_set();
    for scored in &set.scored {
        assert!(!scored.objects.is_empty());
        assert!(set.training.iter().all(|other| other.objects != scored.objects));
    }
}
