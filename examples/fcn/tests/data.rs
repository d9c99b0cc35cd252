//! Folders in Pascal VOC's layout.

use std::fs::{remove_dir_all, remove_file, write};
use std::path::Path;

use super::assert_fails;
use crate::segmentation::data::{DataSet, Example};
use crate::segmentation::mask::LabelMap;
use crate::segmentation::testing::write_data_set;

/// A folder of six photos of 3x2, whose grey masks all hold these labels.
fn folder(labels: [u8; 6]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    write_data_set(folder.path(), &[[3, 2]; 6]);
    (0..6).for_each(|name| write_mask(folder.path(), name, 3, &labels));
    folder
}

fn write_mask(root: &Path, name: usize, width: u32, labels: &[u8]) {
    let map = LabelMap::from_raw(width, labels.len() as u32 / width, labels.into()).unwrap();
    map.save(root.join(format!("SegmentationClass/{name}.png"))).unwrap();
}

/// The names of the photos to train on, and to score.
fn names(root: &Path, split: Option<&str>) -> [String; 2] {
    let data = DataSet::open(root, split).unwrap();
    let stem = |example: &Example| example.path().file_stem().unwrap().display().to_string();
    [data.training, data.scored].map(|examples| examples.iter().map(stem).collect())
}

#[test]
fn the_classes_are_those_of_the_training_masks() {
    let labels = |labels| DataSet::open(folder(labels).path(), None).map(|data| data.labels);
    assert_eq!(labels([0, 38, 75, 255, 0, 0]).unwrap(), [0, 38, 75]);
    assert_eq!(labels([0, 255, 255, 0, 0, 0]).unwrap(), [0, 255]);
    assert_fails(labels([4, 4, 4, 255, 4, 4]), &["two classes", "[4]"]);

    let folder = folder([0, 1, 0, 1, 0, 1]);
    write_mask(folder.path(), 5, 3, &[9; 6]);
    assert_eq!(DataSet::open(folder.path(), None).unwrap().labels, [0, 1]);
    write_mask(folder.path(), 5, 3, &[255; 6]);
    assert_fails(DataSet::open(folder.path(), None), &["every pixel of val"]);
}

#[test]
fn soft_edges_are_not_taken_for_classes() {
    let folder = folder([0, 255, 255, 255, 255, 255]);
    write_mask(folder.path(), 0, 3, &[0, 20, 50, 90, 120, 255]);
    write_mask(folder.path(), 1, 3, &[0, 150, 170, 180, 190, 255]);
    assert_eq!(DataSet::open(folder.path(), None).unwrap().labels.len(), 9);
    write_mask(folder.path(), 2, 3, &[0, 0, 240, 255, 255, 255]);
    assert_fails(DataSet::open(folder.path(), None), &["soft edges", "threshold"]);
}

#[test]
fn what_is_scored_is_not_trained_on() {
    let folder = folder([0, 1, 0, 1, 0, 1]);
    let (root, lists) = (folder.path(), folder.path().join("ImageSets/Segmentation"));
    write(lists.join("test.txt"), "\u{feff}1.jpg\r\n\r\n2 \r\n").unwrap();
    assert_eq!(names(root, None), ["01234", "5"]);
    assert_eq!(names(root, Some("test")), ["034", "12"]);
    assert_fails(DataSet::open(root, Some("other")), &["no split called \"other\""]);
    remove_dir_all(lists).unwrap();
    assert_eq!(names(root, None), ["1234", "05"]);
}

#[test]
fn a_file_that_is_missing_damaged_or_of_another_size_is_named() {
    let folder = folder([0, 1, 0, 1, 0, 1]);
    let root = folder.path();
    let (before, open) = (DataSet::open(root, None).unwrap(), || DataSet::open(root, None));
    write_mask(root, 3, 3, &[1; 6]);
    assert_fails(before.training[3].load(), &["3.png has changed"]);
    assert_ne!(open().unwrap().fingerprint(), before.fingerprint());
    write_mask(root, 3, 2, &[0; 6]);
    assert_fails(open(), &["3.png is 2x3", "3.jpg is 3x2", "EXIF"]);
    write(root.join("SegmentationClass/3.png"), b"\x89PNG\r\n").unwrap();
    assert_fails(open(), &["3.png", "damaged"]);
    remove_file(root.join("SegmentationClass/3.png")).unwrap();
    assert_fails(open(), &["3.png is missing", "train.txt"]);
    remove_file(root.join("JPEGImages/5.jpg")).unwrap();
    assert_fails(open(), &["5.jpg is missing", "val.txt"]);
    remove_dir_all(root.join("SegmentationClass")).unwrap();
    assert_fails(open(), &["no PNG masks in", "SegmentationClass"]);
}
