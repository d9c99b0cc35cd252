//! Frames, batches, tiles and threads, with a model that looks at its input.

use inbounds::frame::{Frame, Layout, PixelFormat};
use inbounds::vision::{Photo, Source};
use testkit::onnx::{FLOAT, colour_detector};

use super::{lines, open, open_on, painted, usual};
use crate::support::{assert_refused, gpu, gpus, indices, on_threads};

const FREE: [i64; 4] = [-1, 3, -1, -1];

fn is_in([x1, y1, x2, y2]: [usize; 4], x: usize, y: usize) -> bool {
    (x1..x2).contains(&x) && (y1..y2).contains(&y)
}

/// A red, a green and a blue box, each fainter than the last.
fn scene(size: [usize; 2], boxes: [[usize; 4]; 3]) -> Photo {
    painted(size, |x, y| {
        [0, 1, 2].map(|at| if is_in(boxes[at], x, y) { [255, 204, 153][at] } else { 0 })
    })
}

fn as_frame(gpu: &inbounds::Gpu, photo: &Photo) -> Frame {
    let bytes =
        Vec::from_iter(photo.pixels().chunks(3).flat_map(|rgb| [rgb[2], rgb[1], rgb[0], 9]));
    Frame::from_bytes(gpu, &bytes, Layout::new(PixelFormat::Bgra, photo.size())).unwrap()
}

#[test]
fn frames_batches_and_threads_give_what_one_photo_does() {
    let photo = |at: usize| {
        scene([32, if at == 2 { 64 } else { 32 }], [[at, 3, 20, 9], [5, at, 9, 30], [0; 4]])
    };
    let photos = Vec::from_iter((0..12).map(photo));
    let frames = Vec::from_iter(photos.iter().map(|photo| as_frame(gpu(), photo)));
    for batch in [-1, 1, 5] {
        let predictor = open(&colour_detector(&[batch, 3, -1, -1]), usual()).unwrap();
        let sources = (0..12).map(|at| {
            if at % 3 == 0 { Source::from(&frames[at]) } else { Source::from(&photos[at]) }
        });
        let together = predictor.predict_batch(sources).unwrap();
        for (at, found) in together.iter().enumerate() {
            assert_eq!(
                lines(found),
                [
                    format!("{at}.0,3.0,20.0,9.0  1.000  0"),
                    format!("5.0,{at}.0,9.0,30.0  0.800  1")
                ]
            );
        }
        assert_eq!(on_threads(4, |at| predictor.predict(&photos[at]).unwrap()), together[..4]);
        assert_eq!(predictor.predict_batch(&photos[..0]), Ok(vec![]));
        assert_refused!(
            predictor.predict(&as_frame(gpus()[1], &photos[0])),
            WrongDevice,
            ["device"]
        );
    }
}

#[test]
fn tiles_find_each_object_once_and_whole() {
    // Within an overlap, across one edge, and across many tiles.
    let boxes = [[50, 51, 60, 62], [40, 10, 75, 30], [20, 40, 170, 120]];
    let photo = scene([130, 200], boxes);
    for gpu in gpus() {
        let predictor =
            open_on(gpu, &colour_detector(&FREE), &[], &usual().tile(64).tile_overlap(16)).unwrap();
        let found = predictor.predict(&photo).unwrap();
        assert_eq!(found.objects().len(), 3, "{found:?}");
        for (object, want) in found.objects().iter().zip(boxes) {
            assert_eq!(object.bounds(), want.map(|edge| edge as f32));
            let pixels = Vec::from_iter(indices([130, 200]).map(|[y, x]| is_in(want, x, y)));
            assert!(object.mask().unwrap().to_vec() == pixels);
        }
        assert_eq!(predictor.predict(&as_frame(gpu, &photo)), Ok(found));
    }
}

#[test]
fn tiles_keep_apart_what_lies_apart_and_have_a_limit() {
    let photo = painted([64, 160], |x, y| [if x % 70 < 9 && y < 9 { 255 } else { 0 }, 0, 0]);
    let tiled = |side, overlap| {
        open(&colour_detector(&FREE), usual().tile(side).tile_overlap(overlap)).unwrap()
    };
    let want = [0, 70, 140].map(|x| format!("{x}.0,0.0,{}.0,9.0  1.000  0", x + 9));
    assert_eq!(lines(&tiled(64, 16).predict(&photo).unwrap()), want);
    assert_refused!(
        tiled(16, 12).predict(&painted([600, 600], |_, _| [0; 3])),
        TooLarge,
        ["21609 tiles"]
    );
}

#[test]
fn a_piece_that_stops_short_of_its_tile_s_edge_is_not_taken_for_the_whole() {
    let inset = (colour_detector(&FREE).floats("inset", &[4], &[4.0, 4.0, -4.0, -4.0]))
        .node("tight = Add boxes inset")
        .output("tight", FLOAT);
    let options = inbounds::onnx::ModelOptions::new().outputs(["tight", "scores", "labels"]);
    let model = inbounds::onnx::Model::from_bytes_with(gpu(), &inset.model(), &options).unwrap();
    let predictor =
        inbounds::vision::Predictor::new(model, &usual().tile(128).tile_overlap(64)).unwrap();
    let found =
        predictor.predict(&scene([128, 192], [[90, 9, 140, 50], [20, 60, 170, 99], [0; 4]]));
    assert_eq!(
        lines(&found.unwrap()),
        ["94.0,13.0,136.0,46.0  1.000  0", "24.0,64.0,166.0,95.0  0.800  1"]
    );
}
