//! Folders as people arrange them.

use std::path::Path;

use tempfile::TempDir;

use super::{assert_fails, png, write, xml};
use crate::detection::data::{DataSet, Example};

/// A folder of these files. Each is a photo or has one object, as its extension says.
fn folder(names: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in names.split_whitespace() {
        let contents = match name.rsplit('.').next().unwrap() {
            "xml" => xml(&[("cat", ["1", "2", "8", "9"])]).into(),
            "txt" => b"1 1 9 1 9 9 1 9 ship 0".into(),
            _ => png(12, 10),
        };
        write(folder.path(), name, contents);
    }
    folder
}

/// The stems of the training photos, the scored split's name, and the stems of its photos.
fn splits(root: &Path, split: Option<&str>) -> String {
    let set = DataSet::open(root, split).unwrap();
    let stem = |example: &Example| example.path().file_stem().unwrap().to_str().unwrap().to_owned();
    let stems = |examples: &[Example]| examples.iter().map(stem).collect::<Vec<_>>().join(" ");
    format!("{} | {}: {}", stems(&set.training), set.scored_name, stems(&set.scored))
}

const VOC: &str = "JPEGImages/a.JPG JPEGImages/b.1.jpeg JPEGImages/c.png JPEGImages/._a.jpg \
                   annotations/a.xml annotations/b.1.xml annotations/c.xml";

#[test]
fn voc_is_scored_on_test_or_else_on_val_and_never_trained_on_those() {
    let folder = folder(VOC);
    let root = folder.path();
    assert_eq!(splits(root, None), "b.1 c | held-out: a");
    write(root, "ImageSets/Main/trainval.txt", "\u{feff}a\r\n\r\nb.1 \r\nJPEGImages\\c.PNG\r\na");
    write(root, "ImageSets/Main/val.txt", "b.1");
    write(root, "ImageSets/Main/test.txt", "\n");
    assert_eq!(splits(root, None), "a c | val: b.1");
    write(root, "ImageSets/Main/train.txt", "a");
    write(root, "ImageSets/Main/test.txt", "c");
    assert_eq!(splits(root, None), "a | test: c");
    assert_eq!(splits(root, Some("val")), "a | val: b.1");
    assert_fails(DataSet::open(root, Some("dev")), "no labelled split called \"dev\"");
}

#[test]
fn splits_may_be_folders() {
    for (names, expected) in [
        (
            "train/images/a.png train/labelTxt/a.txt val/images/b.png val/labelTxt/b.txt test/images/c.png test/README.txt",
            "a | val: b",
        ),
        (
            "images/train/a.png labelTxt/train/a.txt images/test/b.png labelTxt/test/b.txt",
            "a | test: b",
        ),
        ("train/a.jpg train/a.xml train/README.txt valid/b.jpg valid/b.xml", "a | valid: b"),
        (
            "images/a.png images/b.png labelTxt/a.txt labelTxt/b.txt labelTxt/classes.txt",
            "b | held-out: a",
        ),
    ] {
        assert_eq!(splits(folder(names).path(), None), expected);
    }
}

#[test]
fn scoring_needs_no_training_split() {
    let folder = folder("val/a.png val/a.xml");
    assert_eq!(DataSet::open_to_score(folder.path(), None).unwrap().scored.len(), 1);
    assert_fails(DataSet::open(folder.path(), None), "no photo of the training split");
}

#[test]
fn what_is_missing_or_damaged_is_named() {
    let folder = folder(VOC);
    let root = folder.path();
    write(root, "ImageSets/Main/train.txt", "a\nd");
    write(root, "ImageSets/Main/val.txt", "c");
    assert_fails(DataSet::open(root, None), "d.JPG is missing");
    write(root, "JPEGImages/d.jpg", &png(12, 10)[..50]);
    assert_fails(DataSet::open(root, None), "d.xml is missing");
    write(root, "annotations/d.xml", xml(&[]));
    assert_fails(DataSet::open(root, None), "d.jpg");
    assert_fails(DataSet::open(&root.join("ImageSets"), None), "holds no data set");
    assert_fails(DataSet::open(&root.join("absent"), None), "absent is not a folder");
}
