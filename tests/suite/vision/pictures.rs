//! Drawing, and saving what was drawn.

use image::RgbImage;
use inbounds::vision::{Canvas, Photo, PictureFile};

use super::{black, constants, painted, predict, to_image, usual};
use crate::support::{Random, assert_refused};

const WHITE: [u8; 3] = [255; 3];
const LINE: [u8; 3] = [255, 0, 0];
const LABEL: [u8; 3] = [0, 255, 255];

/// These boxes on a white photo, with or without labels.
fn drawn(size: [usize; 2], boxes: &[[f32; 4]], text: Option<&str>) -> RgbImage {
    let mut canvas = Canvas::new(&painted(size, |_, _| WHITE)).unwrap();
    for &bounds in boxes {
        canvas.rectangle(bounds, LINE);
        text.into_iter().for_each(|text| canvas.label(bounds, text, LABEL));
    }
    let picture = canvas.finish();
    assert_eq!(picture.size(), size);
    to_image(picture)
}

fn count(picture: &RgbImage, is_counted: impl Fn([u8; 3]) -> bool) -> usize {
    picture.pixels().filter(|pixel| is_counted(pixel.0)).count()
}

#[test]
fn a_label_is_whole_wherever_its_box_is() {
    let ink = |size, bounds| {
        count(&drawn(size, &[bounds], Some("Staffordshire terrier 0.50")), |[red, green, _]| {
            red.max(green) < 60
        })
    };
    let in_the_open = ink([200, 320], [20.0, 100.0, 200.0, 200.0]);
    assert!(in_the_open > 200, "{in_the_open}");
    for bounds in [[310.0, 0.0, 320.0, 10.0], [-50.0, 195.0, 1e30, 1e30], [0.0, 0.0, 320.0, 200.0]]
    {
        // Antialiasing may tip a pixel, but a lost letter would be a dozen.
        assert!(ink([200, 320], bounds).abs_diff(in_the_open) < 3, "{bounds:?}");
    }
    assert!(ink([1000, 1500], [0.0, 0.0, 10.0, 10.0]) > 4 * in_the_open);
}

#[test]
fn labels_hide_no_box_of_a_small_or_crowded_picture() {
    let mut random = Random::new(3);
    for (side, boxes, has_labels) in
        [(1, 1, false), (48, 3, false), (160, 12, true), (400, 200, true)]
    {
        let boxes = Vec::from_iter((0..boxes).map(|_| {
            let [x, y, size] =
                [0.9, 0.9, 0.1].map(|share| random.between(0.0, share * side as f64) as f32);
            [x, y, x + size + 6.0, y + size + 6.0]
        }));
        let [plain, labelled] =
            [None, Some("platelet 0.93")].map(|text| drawn([side; 2], &boxes, text));
        assert_eq!(count(&plain, |pixel| pixel == LINE), count(&labelled, |pixel| pixel == LINE));
        let covered = count(&labelled, |[red, ..]| red == 0);
        assert!((covered > 0) == has_labels && 5 * covered <= side * side, "{side}: {covered}");
        for [x1, y1, x2, y2] in boxes.iter().map(|edges| edges.map(|edge| edge as u32)) {
            let part = image::imageops::crop_imm(&labelled, x1, y1, x2 - x1, y2 - y1).to_image();
            assert!(2 * count(&part, |[red, ..]| red == 0) <= part.len() / 3);
        }
    }
}

#[test]
fn shapes_land_where_they_are_asked_for_and_wild_ones_do_no_harm() {
    let mut canvas = Canvas::new(&painted([10, 20], |_, _| WHITE)).unwrap();
    canvas.rectangle([2.0, 1.0, 8.0, 6.0], LINE);
    canvas.dot([15.5, 4.5], LABEL);
    for wild in [1e30, f32::INFINITY, f32::NAN] {
        canvas.dot([-wild, wild], LABEL);
        canvas.polygon(&[[wild, 30.0], [-wild, 30.0], [0.0, wild]], LABEL);
        canvas.line([0.0, 40.0], [9.0, 40.0], -wild, LABEL);
        canvas.rectangle([wild, 9.0, 3.0, -wild], LABEL);
        canvas.label([wild; 4], "\0\u{10ffff}", LABEL);
    }
    let picture = to_image(canvas.finish());
    assert_eq!(count(&picture, |pixel| pixel == LINE), 18);
    let got = [(2, 1), (7, 5), (15, 4), (4, 3), (0, 0)].map(|place| picture[place].0);
    assert_eq!(got, [LINE, LINE, LABEL, WHITE, WHITE]);
}

#[test]
fn a_prediction_is_drawn_on_its_own_photo() {
    let found = predict(
        &constants(&[("y", &[1, 1, 6], &[11.0, 30.0, 31.0, 44.0, 0.9, 1.0])]),
        &[],
        usual(),
    )
    .unwrap();
    let picture = to_image(found.draw(&black()).unwrap());
    assert_eq!(
        [(61, 55), (60, 54), (62, 56)].map(|place| picture[place].0),
        [Canvas::color(1), [0; 3], [0; 3]]
    );
    assert_refused!(found.draw(&painted([1, 1], |_, _| WHITE)), Shape, ["[64, 128]"]);
}

#[test]
fn a_picture_is_saved_whole_and_never_over_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let place = |name: &str| folder.path().join(name);
    let inputs = [place("photo.png")];
    std::fs::write(&inputs[0], "precious").unwrap();
    assert_refused!(PictureFile::new(place("./photo.png"), &inputs), File, ["also an input"]);
    assert_refused!(PictureFile::new(place("absent/out.png"), &inputs), File, ["does not exist"]);
    assert_refused!(PictureFile::new(folder.path(), &inputs), File, ["directory"]);
    // No JPEG is this wide.
    assert_refused!(painted([1, 70_000], |_, _| WHITE).save(place("wide.jpg")), File, ["wide.jpg"]);

    let picture = painted([2, 3], |x, y| [x as u8, y as u8, 7]);
    PictureFile::new(place("out.png"), &inputs).unwrap().save(&picture).unwrap();
    assert_eq!(Photo::open(place("out.png")), Ok(picture));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);

    let photos = ["photo.png", "a/photo.jpg", "b/PHOTO.jpg", "photo-3.jpg"].map(place);
    let files = PictureFile::in_folder(folder.path(), &photos, ".png").unwrap();
    let want = ["photo-2.png", "photo-4.png", "PHOTO-5.png", "photo-3.png"].map(place);
    assert_eq!(Vec::from_iter(files.iter().map(PictureFile::path)), want);

    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&inputs[0], place("link.png")).unwrap();
        assert_refused!(PictureFile::new(place("link.png"), &inputs), File, ["also an input"]);
    }
}
