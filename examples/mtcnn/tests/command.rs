use std::path::Path;

use anyhow::Result;
use clap::Parser;
use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use super::{GPU, weights};
use crate::cascade::tiles;
use crate::{Arguments, run};

/// Runs the example with `--json`, and returns its lines.
fn detect(weights: &Path, options: &[&str], photos: &[String]) -> (Result<()>, Vec<Value>) {
    let fixed = ["mtcnn", "--json", "--weights", weights.to_str().unwrap()];
    let photos = photos.iter().map(String::as_str);
    let arguments = Arguments::parse_from(fixed.iter().chain(options).copied().chain(photos));
    let mut stdout = Vec::new();
    let result = run(&arguments, || Ok(GPU.clone()), &mut stdout);
    let lines = String::from_utf8(stdout).unwrap();
    (result, lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

/// Saves a photo of noise, and returns its path.
fn photo(folder: &Path, name: &str, [width, height]: [u32; 2]) -> String {
    let mut random = fastrand::Rng::with_seed(width.into());
    let pixels = RgbImage::from_fn(width, height, |_, _| Rgb([(); 3].map(|()| random.u8(..))));
    pixels.save(folder.join(name)).unwrap();
    folder.join(name).to_str().unwrap().into()
}

#[test]
fn the_smallest_face_fills_its_photo_and_smaller_photos_have_none() {
    let folder = weights(0.0);
    let sizes = [("a.png", [20, 20]), ("b.png", [19, 300]), ("c.png", [1, 1])];
    let photos = sizes.map(|(name, size)| photo(folder.path(), name, size));
    let (result, lines) = detect(folder.path(), &[], &photos);
    result.unwrap();
    let landmarks = [[0.0, 10.0], [2.0, 12.0], [4.0, 14.0], [6.0, 16.0], [8.0, 18.0]];
    let face = json!({ "box": [1.0, 1.0, 20.0, 20.0], "score": 0.880797, "landmarks": landmarks });
    let faces = [json!([face]), json!([]), json!([])];
    let line = |(photo, faces)| json!({ "photo": photo, "faces": faces });
    assert_eq!(lines, photos.iter().zip(faces).map(line).collect::<Vec<_>>());
}

#[test]
fn threads_and_an_unreadable_photo_change_nothing_else() {
    let folder = weights(0.05);
    let one = |side: u32| photo(folder.path(), &format!("it's {side}.png"), [side, 30]);
    let mut photos: Vec<_> = [61, 20, 47, 33, 24, 38].map(one).into();
    let (result, alone) = detect(folder.path(), &[], &photos);
    result.unwrap();
    for (line, photo) in alone.iter().zip(&photos) {
        assert!(line["photo"] == *photo && line["faces"][0]["score"].is_number(), "{line}");
    }
    photos.insert(2, folder.path().join("det1.caffemodel").to_str().unwrap().into());
    let (result, together) = detect(folder.path(), &["--threads", "16"], &photos);
    assert_eq!(result.unwrap_err().to_string(), "1 of 7 photos failed");
    assert_eq!((alone.len(), together), (6, alone));
}

#[test]
fn pictures_overwrite_neither_each_other_nor_a_photo() {
    let folder = weights(0.0);
    let folder = folder.path();
    let sizes = [("a.png", 20), ("a.jpg", 21), ("a.faces.png", 22)];
    let photos = sizes.map(|(name, width)| photo(folder, name, [width, 20]));
    let before = photos.each_ref().map(|photo| std::fs::read(photo).unwrap());
    detect(folder, &["--out", folder.to_str().unwrap()], &photos).0.unwrap();
    assert!(before == photos.each_ref().map(|photo| std::fs::read(photo).unwrap()));
    let pictures = ["a-2.faces.png", "a-3.faces.png", "a.faces.faces.png"];
    let pictures = pictures.map(|name| image::open(folder.join(name)).unwrap());
    assert_eq!(pictures.each_ref().map(|picture| picture.width()), [20, 21, 22]);
    assert!(pictures[0] != image::open(&photos[0]).unwrap(), "the face is drawn");
}

#[test]
fn without_weights_it_says_where_they_are() {
    let error = run(&Arguments::parse_from(["mtcnn"]), || Ok(GPU.clone()), &mut Vec::new());
    assert!(error.unwrap_err().to_string().contains("MTCNN_face_detection_alignment"));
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
