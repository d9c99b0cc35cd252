//! Reading photos, however they were saved.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};
use inbounds::vision::{Photo, PhotoOptions};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use testkit::damage;

use super::{file, to_image};
use crate::support::{assert_refused, with_warnings};

const COLOURS: [[u8; 3]; 4] = [[220, 30, 30], [30, 200, 60], [40, 60, 210], [230, 220, 90]];
const FORMATS: [ImageFormat; 5] =
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Bmp, ImageFormat::Tiff];
/// [`quarters`] as Pillow and tifffile save it, in ways that the `image` crate cannot.
const OTHERS: [&str; 9] = [
    "cmyk.jpg",
    "progressive.jpg",
    "lossy.webp",
    "palette.bmp",
    "palette.tif",
    "jpeg.tif",
    "big.tif",
    "planes.tif",
    "wide.tif",
];
const CMYK: &[u8] = include_bytes!("files/cmyk.jpg");
const PROGRESSIVE: &[u8] = include_bytes!("files/progressive.jpg");

fn decode(bytes: &[u8]) -> inbounds::Result<RgbImage> {
    Photo::from_bytes(bytes).map(to_image)
}

/// 64×32, with [`COLOURS`] in its quarters in reading order.
fn quarters() -> RgbImage {
    RgbImage::from_fn(64, 32, |x, y| Rgb(COLOURS[(y / 16 * 2 + x / 32) as usize]))
}

#[track_caller]
fn assert_quarters(photo: &RgbImage, order: [usize; 4]) {
    for (quarter, colour) in (0..4).zip(order) {
        let (x, y) = (1 + quarter % 2 * 2, 1 + quarter / 2 * 2);
        let got = photo.get_pixel(photo.width() * x / 4, photo.height() * y / 4).0;
        let is_close = got.iter().zip(COLOURS[colour]).all(|(got, want)| got.abs_diff(want) < 6);
        assert!(is_close, "quarter {quarter} is {got:?}, not {:?}", COLOURS[colour]);
    }
}

fn encoded(photo: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    photo.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn every_pixel_format_reads_as_rgb() {
    let through_png = |photo: DynamicImage| decode(&encoded(photo, ImageFormat::Png)).unwrap();
    let colour = DynamicImage::from(quarters());
    for same in [colour.to_rgba8().into(), colour.to_rgb16().into(), colour.to_rgba16().into()] {
        assert_eq!(through_png(same), quarters());
    }
    let grey = colour.grayscale();
    for same in [grey.clone(), grey.to_luma16().into(), grey.to_luma_alpha8().into()] {
        assert_eq!(through_png(same), grey.to_rgb8());
    }
    let fading = RgbaImage::from_fn(3, 1, |x, _| Rgba([0, 100, 255, [0, 51, 255][x as usize]]));
    assert_eq!(through_png(fading.into()).into_raw(), [255, 255, 255, 204, 224, 255, 0, 100, 255]);
    for jpeg in
        [CMYK, PROGRESSIVE, &[PROGRESSIVE, b"a phone's trailer"].concat(), &CMYK[..CMYK.len() - 2]]
    {
        assert_quarters(&decode(jpeg).unwrap(), [0, 1, 2, 3]);
    }
}

#[test]
fn every_exif_orientation_is_turned_upright() {
    fn tagged(mut encoder: impl ImageEncoder, orientation: u8) {
        let entry = [0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation, 0, 0];
        encoder
            .set_exif_metadata([b"MM\0*\0\0\0\x08\0\x01", &entry[..], &[0; 4]].concat())
            .unwrap();
        quarters().write_with_encoder(encoder).unwrap();
    }
    // From the standard's table of where the stored rows and columns begin.
    let orders = [
        [0, 1, 2, 3],
        [1, 0, 3, 2],
        [3, 2, 1, 0],
        [2, 3, 0, 1],
        [0, 2, 1, 3],
        [2, 0, 3, 1],
        [3, 1, 2, 0],
        [1, 3, 0, 2],
    ];
    for (orientation, order) in (1..).zip(orders) {
        let (mut jpeg, mut png) = (Vec::new(), Vec::new());
        tagged(JpegEncoder::new_with_quality(&mut jpeg, 95), orientation);
        tagged(PngEncoder::new(&mut png), orientation);
        for bytes in [jpeg, png] {
            let photo = decode(&bytes).unwrap();
            assert_eq!(photo.width(), if orientation < 5 { 64 } else { 32 });
            assert_quarters(&photo, order);
        }
    }
}

#[test]
fn a_file_is_known_by_its_content() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("photo.png");
    let open = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        Photo::open(&path).map(to_image)
    };
    assert_quarters(&open(PROGRESSIVE).unwrap(), [0, 1, 2, 3]);
    assert_refused!(open(b""), File, ["photo.png: it is empty"]);
    assert_refused!(open(b"some text"), File, ["neither a JPEG nor a PNG"]);
    assert_refused!(open(b"BMW, Audi, and the names of other cars"), File, ["neither"]);
    assert_refused!(open(b"GIF89a\x01\0\x01\0"), File, ["convert it"]);
    assert_refused!(open(&CMYK[..CMYK.len() - 20]), File, ["truncated"]);
    assert_refused!(Photo::open(folder.path()), File, ["directory"]);

    let mut vast = PROGRESSIVE.to_vec();
    let frame = vast.windows(2).position(|marker| marker == [0xff, 0xc2]).unwrap();
    vast[frame + 5..][..4].fill(0xf0);
    assert_refused!(open(&vast), File, ["61680x61680 pixels"]);
}

#[test]
fn a_damaged_photo_never_panics_and_a_truncated_one_is_never_filled_in() {
    let ours = FORMATS.map(|format| encoded(quarters(), format));
    let others = OTHERS.map(|name| std::fs::read(file(name)).unwrap());
    for whole in ours.into_iter().chain(others) {
        let (len, clean) = (whole.len(), decode(&whole).unwrap());
        let config = Config { cases: 100, failure_persistence: None, ..Config::default() };
        let mut runner = TestRunner::new_with_rng(config, TestRunner::deterministic().new_rng());
        let outcome = runner.run(&damage::damaged(whole, len), |bytes| {
            let read = decode(&bytes);
            prop_assert!(bytes.len() == len || read.ok().is_none_or(|photo| photo == clean));
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn every_format_reads_with_no_warning() {
    let ours = FORMATS.map(|format| encoded(quarters(), format));
    for bytes in ours.into_iter().chain(OTHERS.map(|name| std::fs::read(file(name)).unwrap())) {
        let (photo, warnings) = with_warnings(|| decode(&bytes).unwrap());
        assert_quarters(&photo, [0, 1, 2, 3]);
        assert_eq!(warnings, [""; 0]);
    }
    let grey = DynamicImage::from(quarters()).grayscale();
    let (photo, warnings) =
        with_warnings(|| decode(&encoded(grey.clone(), ImageFormat::Jpeg)).unwrap());
    assert!(
        photo.iter().zip(grey.to_rgb8().iter()).all(|(a, b)| a.abs_diff(*b) < 3)
            && warnings.is_empty()
    );
    assert_eq!(Photo::open(file("alpha.tif")).unwrap().pixels(), [9, 9, 9, 255, 255, 255]);
}

#[test]
fn a_jpeg_that_ends_early_is_read_with_a_warning() {
    let noise = image::open(file("opencv-45x31.png")).unwrap();
    let last_scan = PROGRESSIVE.windows(2).rposition(|marker| marker == [0xff, 0xda]).unwrap();
    let cuts = [
        (&*encoded(noise, ImageFormat::Jpeg), 12),
        (CMYK, 12),
        (PROGRESSIVE, PROGRESSIVE.len() - last_scan),
        (&std::fs::read(file("noise.jpg")).unwrap(), 40),
    ]
    .map(|(whole, lost)| whole[..whole.len() - lost].to_vec());
    for cut in cuts {
        let early = [cut, vec![0xff, 0xd9]].concat();
        let (photo, warnings) = with_warnings(|| decode(&early));
        assert!(
            photo.is_ok() && warnings.len() == 1 && warnings[0].contains("ends early"),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_deep_image_takes_a_range_and_warns_where_it_needs_one() {
    let read = |bytes: &[u8], options| {
        let (photo, warnings) = with_warnings(|| Photo::from_bytes_with(bytes, &options).unwrap());
        (Vec::from_iter(photo.pixels().iter().step_by(3).copied()), warnings.concat())
    };
    let (usual, quiet) = (PhotoOptions::new, |levels: [u8; 3]| (levels.to_vec(), String::new()));
    let twelve =
        image::ImageBuffer::<image::Luma<u16>, _>::from_raw(3, 1, vec![819, 1638, 4095]).unwrap();
    for bytes in [ImageFormat::Png, ImageFormat::Tiff].map(|format| encoded(twelve.clone(), format))
    {
        let (levels, warning) = read(&bytes, usual());
        assert!(levels == [3, 6, 16] && warning.contains("--range 0,4095"), "{warning}");
        assert_eq!(read(&bytes, usual().range(0, 4095)), quiet([51, 102, 255]));
        assert_eq!(read(&bytes, usual().auto_range()), quiet([0, 64, 255]));
        assert_refused!(
            Photo::from_bytes_with(&bytes, &usual().range(1, 1)),
            InvalidArgument,
            ["range"]
        );
    }
    let [signed, float] =
        ["signed.tif", "float.tif"].map(|name| std::fs::read(file(name)).unwrap());
    assert!(read(&signed, usual()).1.contains("from -1000.0 to 1550.0"));
    assert_eq!(read(&signed, usual().range(-1000, 1550)), quiet([0, 100, 255]));
    assert_eq!(read(&float, usual()), quiet([0, 102, 255]));
}

#[test]
fn pixels_must_fill_their_size() {
    assert_refused!(Photo::from_rgb([2, 2], vec![0; 11]), Shape, ["12 bytes"]);
    assert_refused!(Photo::from_rgb([0, 2], vec![]), Shape, ["2x0"]);
    assert_refused!(Photo::from_rgb([usize::MAX; 2], vec![]), Shape, ["250000000"]);
}

#[test]
fn a_tiff_s_other_bands_are_alpha_only_where_it_says_so() {
    assert_eq!(Photo::open(file("premultiplied.tif")).unwrap().pixels(), [204, 224, 255]);
    assert_refused!(Photo::open(file("bands.tif")), File, ["2 bands", "save it as"]);
    assert_refused!(Photo::open(file("planar-tiles.tif")), File, ["stored apart"]);
}

#[test]
fn twelve_bits_are_noticed_past_a_hot_pixel_and_may_have_alpha() {
    let pixel = |x, _| image::Rgba([if x == 0 { 65535u16 } else { 819 }, 0, 0, 65535]);
    let hot = encoded(image::ImageBuffer::from_fn(999, 1, pixel), ImageFormat::Png);
    assert!(with_warnings(|| decode(&hot)).1.concat().contains("--range 0,1023"));
    let opaque = image::ImageBuffer::from_pixel(1, 1, image::Rgba([819u16, 0, 0, 4095]));
    let photo = Photo::from_bytes_with(
        &encoded(opaque, ImageFormat::Png),
        &PhotoOptions::new().range(0, 4095),
    );
    assert_eq!(photo.unwrap().pixels(), [51, 0, 0]);
}
