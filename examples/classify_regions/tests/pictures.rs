//! Drawing, and saving what was drawn.

use image::{Rgb, RgbImage};

use super::assert_fails;
use crate::common::draw::{Canvas, colour};
use crate::common::output::{PictureFile, write_whole};
use crate::common::photo;

const WHITE: Rgb<u8> = Rgb([255; 3]);

#[test]
fn a_label_is_whole_and_legible_wherever_its_box_is() {
    let ink = |(width, height): (u32, u32), corners| {
        let mut canvas = Canvas::new(RgbImage::from_pixel(width, height, WHITE));
        canvas.labelled_box(corners, "American Staffordshire terrier 0.500", colour(0));
        let picture = canvas.finish();
        assert!(width < 300 || height < 20 || picture.dimensions() == (width, height));
        picture.pixels().filter(|pixel| pixel[0] < 60).count()
    };
    let in_the_open = ink((320, 200), [20.0, 100.0, 200.0, 200.0]);
    assert!(in_the_open > 300, "{in_the_open}");
    for (size, corners) in [
        ((320, 200), [310.0, 0.0, 320.0, 10.0]),
        ((320, 200), [-50.0, 195.0, 1e30, 1e30]),
        ((320, 200), [f32::NAN, 9.0, 3.0, f32::NEG_INFINITY]),
        ((1, 1), [0.0, 0.0, 1.0, 1.0]),
        ((2, 900), [0.0, 899.0, 2.0, 900.0]),
        ((900, 2), [800.0, 0.0, 900.0, 2.0]),
    ] {
        assert_eq!(ink(size, corners), in_the_open, "{size:?}, {corners:?}");
    }
    assert!(ink((1500, 1000), [0.0, 0.0, 10.0, 10.0]) > 6 * in_the_open);
}

#[test]
fn lines_and_dots_land_where_they_are_asked_for() {
    let mut canvas = Canvas::new(RgbImage::from_pixel(20, 10, WHITE));
    canvas.outline([2.0, 1.0, 8.0, 6.0], colour(0));
    for place in [[15.5, 4.5], [-1e30, 1e30], [f32::NAN, 0.0]] {
        canvas.dot(place, colour(1));
    }
    let picture = canvas.finish();
    assert_eq!(picture.pixels().filter(|&&pixel| pixel == colour(0)).count(), 18);
    let got = [(2, 1), (7, 5), (15, 4), (4, 3), (0, 0)].map(|place| picture[place]);
    assert_eq!(got, [colour(0), colour(0), colour(1), WHITE, WHITE]);
}

#[test]
fn a_picture_is_saved_whole_and_never_over_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let place = |name: &str| folder.path().join(name);
    let inputs = [place("photo.png")];
    std::fs::write(&inputs[0], "precious").unwrap();
    assert_fails(PictureFile::new(&place("./photo.png"), &inputs), "also an input");
    assert_fails(PictureFile::new(&place("absent/out.png"), &inputs), "does not exist");
    assert_fails(PictureFile::new(folder.path(), &inputs), "directory");
    assert_fails(write_whole(&inputs[0], |_| anyhow::bail!("disk full")), "disk full");
    assert_eq!(std::fs::read(&inputs[0]).unwrap(), b"precious");

    let picture = RgbImage::from_pixel(3, 2, colour(2));
    PictureFile::new(&place("out.png"), &inputs).unwrap().save(&picture).unwrap();
    assert_eq!(photo::open(&place("out.png")).unwrap(), picture);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);

    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&inputs[0], place("link.png")).unwrap();
        assert_fails(PictureFile::new(&place("link.png"), &inputs), "also an input");
    }
}
