use inbounds::data::{DataOptions, Dataset, RoughMaskFile};

use super::{folder, oddities, open};
use crate::{assert_fails, png_of};

const BLACK: [u8; 3] = [0; 3];
const PINK: [u8; 3] = [250, 50, 83];
const SKY: [u8; 3] = [51, 221, 255];

/// A mask of 60×40, in upright stripes.
fn stripes(colours: &[[u8; 3]]) -> Vec<u8> {
    png_of([60, 40], |x, _| colours[x as usize * colours.len() / 60])
}

fn greys(labels: &[u8]) -> Vec<u8> {
    stripes(&Vec::from_iter(labels.iter().map(|&label| [label; 3])))
}

/// The name of the class of each of a mask's three stripes.
fn names(mask: &[u8], legend: Option<(&str, &str)>) -> inbounds::Result<[String; 3]> {
    let mut files = vec![("a.jpg", &b""[..]), ("a_mask.png", mask)];
    files.extend(legend.map(|(name, text)| (name, text.as_bytes())));
    let folder = folder(&files);
    let dataset = Dataset::open(folder.path())?;
    let map = dataset.samples()[0].class_map()?.unwrap();
    let class = |x: usize| dataset.classes().iter().find(|class| class.id == Some(map[x].into()));
    Ok([0, 30, 59].map(|x| class(x).map_or("ignored".into(), |class| class.name.clone())))
}

#[test]
fn colour_maps_and_lists_name_the_classes() {
    let cvat = (
        "labelmap.txt",
        "# label:color_rgb:parts:actions\r\nbackground:0,0,0::\r\n7:51,221,255::\r\nred cell:250,50,83::\r\n",
    );
    let (coloured, plain) = (stripes(&[BLACK, PINK, SKY]), greys(&[0, 2, 1]));
    for (mask, legend) in [
        (&coloured, cvat),
        (&plain, cvat),
        (
            &coloured,
            (
                "class_dict.csv",
                "name,r,g,b\nred cell,250.0,50,83\nbackground, 0, 0, 0\n7,51,221,255",
            ),
        ),
        (&coloured, ("label_colors.txt", "0 0 0 background\n250 50 83 red cell\n51 221 255 7")),
        (&plain, ("_classes.csv", "\u{feff}Pixel Value, Class\n0, background\n2, red cell\n1, 7")),
        (&coloured, ("label_colors.txt", "0 0 0\tbackground\n250 50 83\tred cell\n51 221 255\t7")),
        (&plain, ("classes.csv", "name\n7\nred cell")),
        (&plain, ("classes.txt", "0: background\n2: red cell\n1: 7 cells")),
        (&plain, ("class_names.txt", "__ignore__\nbackground\n7\nred cell\n")),
    ] {
        assert_eq!(
            names(mask, Some(legend)).unwrap().map(|name| name.replace(" cells", "")),
            ["background", "red cell", "7"],
            "{legend:?}"
        );
    }
    assert_fails(
        names(&stripes(&[BLACK, PINK, [9, 99, 9]]), Some(cvat)),
        &["a_mask.png", "x 40, y 0", "[9, 99, 9]", "colour map"],
    );
}

#[test]
fn with_no_list_values_or_colours_are_the_classes() {
    assert_eq!(
        names(&stripes(&[BLACK, PINK, SKY]), None).unwrap(),
        ["#000000", "#fa3253", "#33ddff"]
    );
    assert_eq!(names(&greys(&[0, 38, 255]), None).unwrap(), ["0", "38", "ignored"]);
    assert_eq!(names(&greys(&[0, 0, 255]), None).unwrap(), ["0", "0", "255"]);
    let soft = [[0, 20, 50, 90, 120, 150, 170, 190, 240, 0], [255; 10]].concat();
    assert_fails(names(&greys(&soft), None), &["soft edges", "threshold"]);
    assert_fails(
        names(&png_of([60, 40], |x, y| [x as u8, y as u8, 200]), None),
        &["a_mask.png", "no smoothing"],
    );
    assert_fails(
        names(&png_of([40, 60], |_, _| BLACK), None),
        &["a_mask.png", "40x60", "a.jpg is 60x40", "EXIF"],
    );
}

#[test]
fn one_colour_is_one_class_in_every_mask() {
    let (first, second) = (greys(&[0, 128]), greys(&[0, 128, 3]));
    let dataset = open(
        &[("a.jpg", b""), ("b.jpg", b""), ("masks/a.png", &first), ("masks/b.png", &second)],
        DataOptions::new(),
    )
    .unwrap();
    assert_eq!(Vec::from_iter(dataset.classes().iter().map(|class| class.count)), [2, 1, 2]);
}

#[test]
fn masks_lie_in_a_folder_of_their_own_or_have_a_suffix() {
    let mask = greys(&[0, 1]);
    for (photos, masks, others) in [
        (
            ["JPEGImages/a.jpg", "JPEGImages/b.jpg"],
            ["SegmentationClass/a.png", "SegmentationClass/c.png"],
            &["SegmentationObject/a.png"][..],
        ),
        (
            ["train/images/a.png", "train/images/b.png"],
            ["train/masks/a.png", "train/masks/c.png"],
            &[],
        ),
        (
            ["img_dir/train/a.png", "img_dir/train/b.png"],
            ["ann_dir/train/a.png", "ann_dir/val/b.png"],
            &[],
        ),
        (
            ["train_images/a.jpg", "train_images/b.jpg"],
            ["train_masks/a_mask.png", "train_masks/c_mask.png"],
            &[],
        ),
        (
            ["seg/images/x/a.png", "seg/images/x/b.png"],
            ["seg/masks/x/a.png", "seg/masks/x/c.png"],
            &[],
        ),
        (["train/a.png", "train/b.png"], ["trainannot/a_L.png", "trainannot/c_L.png"], &[]),
        (
            ["face_masks/a.png", "face_masks/b.png"],
            ["face_masks/a-label.png", "face_masks/c-label.png"],
            &[],
        ),
    ] {
        let files = photos
            .iter()
            .chain(others)
            .map(|name| (*name, &b""[..]))
            .chain(masks.map(|name| (name, &mask[..])));
        let dataset = open(&Vec::from_iter(files), DataOptions::new()).unwrap();
        assert!(
            dataset.samples().len() == 1 && dataset.samples()[0].path().ends_with(photos[0]),
            "{photos:?}"
        );
        let odd = oddities(&dataset);
        assert!(
            odd.contains(&("labels-without-photo", 1)) && odd.contains(&("photo-left-out", 1)),
            "{photos:?}: {odd:?}"
        );
    }
}

#[test]
fn in_a_rough_mask_white_is_unknown_only_beside_two_labels() {
    let folder = tempfile::tempdir().unwrap();
    let classes = |labels: &[u8], keep_255| {
        let mask = image::GrayImage::from_raw(labels.len() as u32, 1, labels.into()).unwrap();
        mask.save(folder.path().join("rough.png")).unwrap();
        let open = if keep_255 { RoughMaskFile::open_keeping_255 } else { RoughMaskFile::open };
        open(folder.path().join("rough.png")).unwrap().classes().to_vec()
    };
    assert_eq!(classes(&[255, 0], false), [1, 0]);
    assert_eq!(classes(&[255], false), [0]);
    assert_eq!(classes(&[0, 255, 2], false), [0, RoughMaskFile::UNKNOWN, 1]);
    assert_eq!(classes(&[0, 255, 2], true), [0, 2, 1]);
    assert_eq!(classes(&[0, 255, 128], false), [0, 2, 1]);
    assert_eq!(classes(&Vec::from_iter(0..150), false), Vec::from_iter(0..150));
}

#[test]
fn a_rough_mask_is_saved_in_its_own_format_and_values() {
    use png::BitDepth::{Eight, One, Sixteen, Two};
    use png::ColorType::{Grayscale, Indexed, Rgb, Rgba};
    let folder = tempfile::tempdir().unwrap();
    let (path, out) = (folder.path().join("rough.png"), folder.path().join("out.png"));
    let rows: [(_, _, &[u8], &[u8]); 5] = [
        (Grayscale, One, &[0b0100_0000], &[0b1000_0000]),
        (Grayscale, Sixteen, &[0, 0, 3, 232], &[3, 232, 0, 0]),
        (Rgb, Eight, &[0, 0, 0, 255, 9, 99], &[255, 9, 99, 0, 0, 0]),
        (Rgba, Eight, &[0, 0, 0, 0, 0, 0, 0, 255], &[0, 0, 0, 255, 0, 0, 0, 0]),
        (Indexed, Two, &[0b0010_0000], &[0b1000_0000]),
    ];
    for (kind, depth, row, swapped) in rows {
        let encode = |row: &[u8]| {
            let mut bytes = Vec::new();
            let mut encoder = png::Encoder::new(&mut bytes, 2, 1);
            encoder.set_color(kind);
            encoder.set_depth(depth);
            if kind == Indexed {
                encoder.set_palette(vec![1, 2, 3, 4, 5, 6, 7, 8, 9]);
                encoder.set_trns(vec![0]);
            }
            encoder.write_header().unwrap().write_image_data(row).unwrap();
            bytes
        };
        std::fs::write(&path, encode(row)).unwrap();
        let rough = RoughMaskFile::open(&path).unwrap();
        rough.save_classes(&[rough.classes()[1], rough.classes()[0]], &out).unwrap();
        assert_eq!(std::fs::read(&out).unwrap(), encode(swapped), "{kind:?}");
        assert_fails(rough.save_classes(&[0, 2], &out), &["a class from 0 up to 2"]);
    }
}
