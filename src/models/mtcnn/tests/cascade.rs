use super::{GPU, weights};
use crate::models::mtcnn::tiles;
use crate::models::{Face, Mtcnn};
use crate::vision::Photo;

fn noise(size: [usize; 2]) -> Photo {
    let mut random = fastrand::Rng::with_seed(size[1] as u64);
    Photo::from_rgb(size, (0..3 * size[0] * size[1]).map(|_| random.u8(..)).collect()).unwrap()
}

#[test]
fn the_smallest_face_fills_its_photo_and_smaller_photos_have_none() {
    let mtcnn = Mtcnn::open(&GPU, weights(0.0).path()).unwrap();
    let [one, thin, dot] =
        [[20, 20], [300, 19], [1, 1]].map(|size| mtcnn.detect(&noise(size)).unwrap());
    assert_eq!((one.len(), thin.len(), dot.len()), (1, 0, 0));
    assert!(
        one[0].bounds == [1.0, 1.0, 20.0, 20.0] && (one[0].score - 0.880797).abs() < 1e-6,
        "{one:?}"
    );
    let landmarks = one[0].landmarks.map(|point| point.map(|at| (at * 100.0).round() / 100.0));
    assert_eq!(landmarks, [[0.0, 10.0], [2.0, 12.0], [4.0, 14.0], [6.0, 16.0], [8.0, 18.0]]);
    let drawn = Face::draw(&one, &noise([20, 20])).unwrap();
    assert!(drawn.size() == [20, 20] && drawn != noise([20, 20]));
}

#[test]
fn threads_change_nothing() {
    let mtcnn = &Mtcnn::open(&GPU, weights(0.05).path()).unwrap();
    let photos = [61, 20, 47, 33, 24, 38].map(|width| noise([30, width]));
    let alone = photos.each_ref().map(|photo| mtcnn.detect(photo).unwrap());
    let together = std::thread::scope(|scope| {
        photos
            .each_ref()
            .map(|photo| scope.spawn(move || mtcnn.detect(photo).unwrap()))
            .map(|own| own.join().unwrap())
    });
    assert!(alone == together && alone.iter().all(|faces| !faces.is_empty()));
}

#[test]
fn tiles_hold_each_window_once() {
    for side in (20..30).chain(1700..1712).chain([8000]) {
        let tiles = tiles(side, 0.6);
        // The pool rounds up, so a last window may hang over by one pixel.
        let windows = |start: usize, end: usize| (start..=end - 11).step_by(2);
        let found = tiles.iter().flat_map(|tile| windows(tile.scaled.start, tile.scaled.end));
        assert!(found.eq(windows(0, (side as f64 * 0.6).ceil() as usize)), "{side}");
        assert_eq!((tiles[0].source.start, tiles.last().unwrap().source.end), (0, side));
    }
}
