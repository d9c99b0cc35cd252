use std::path::Path;

use inbounds::data::{DataOptions, Dataset};
use tempfile::TempDir;

use super::oddities;
use crate::{assert_fails, png, write, xml};

/// A folder of these files. Each is a photo or has one object, as its name says. After `=` come a
/// file's own lines, with `|` between them and `~` for a space; those of a JSON file are its photos.
fn folder(names: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for word in names.split_whitespace() {
        let (name, own) =
            word.split_once('=').map_or((word, None), |(name, own)| (name, Some(own)));
        let contents = match (name.rsplit('.').next().unwrap(), own) {
            ("json", Some(photos)) => {
                let images = (0..)
                    .zip(photos.split('|'))
                    .map(|(id, name)| serde_json::json!({ "id": id, "file_name": name }));
                serde_json::json!({ "images": Vec::from_iter(images), "categories": [], "annotations": [] }).to_string().into()
            }
            (_, Some(own)) => own.replace('|', "\n").replace('~', " ").into(),
            ("xml", _) => xml(&[("cat", [1, 2, 8, 9])]).into(),
            ("txt", _) if name.contains("labelTxt") => b"1 1 9 1 9 9 1 9 ship 0".into(),
            ("txt", _) => b"0 0.5 0.5 0.2 0.2".into(),
            _ => png(12, 10),
        };
        write(folder.path(), &name.replace('~', " "), contents);
    }
    folder
}

/// Each split with the stems of its photos, and then the oddities.
fn splits(path: &Path, options: DataOptions) -> String {
    let dataset = Dataset::open_with(path, &options).unwrap();
    let split = |(name, _)| {
        let stems = dataset
            .split(name)
            .unwrap()
            .into_iter()
            .map(|sample| sample.path().file_stem().unwrap().to_str().unwrap());
        format!("{name}: {}", Vec::from_iter(stems).join(" "))
    };
    let odd = oddities(&dataset).into_iter().map(|(kind, count)| format!("{count} {kind}"));
    Vec::from_iter(dataset.splits().map(split).chain(odd)).join(", ")
}

#[test]
fn each_tools_layout_is_read() {
    for (tool, names, expected) in [
        (
            "Pascal VOC",
            "JPEGImages/a.JPG JPEGImages/b.1.jpeg JPEGImages/c.png JPEGImages/._a.jpg annotations/a.xml annotations/b.1.xml \
             annotations/c.xml ImageSets/Main/trainval.txt=a||b.1~|JPEGImages\\c.PNG|a ImageSets/Main/val.txt=b.1 \
             ImageSets/Main/test.txt= ImageSets/Main/cat_train.txt=a~-1 ImageSets/Layout/train.txt=b.1",
            "train: a c, val: b.1, trainval: a b.1 c",
        ),
        (
            "DOTA",
            "train/images/a.png train/labelTxt-v1.0/a.txt train/labelTxt-v1.5/a.txt val/images/b.png val/labelTxt/b.txt \
             test/images/c.png test/README.txt=Hello",
            "train: a, val: b, 1 labelled-twice, 1 photo-left-out",
        ),
        (
            "Roboflow's YOLO",
            "data.yaml=train:~../train/images|val:~../valid/images|test:~../test/images|names:~[cat] README.roboflow.txt=Hello \
             train/images/a.jpg train/labels/a.txt valid/images/a.jpg valid/labels/a.txt=",
            "train: a, val: a, 1 split-missing",
        ),
        (
            "ultralytics",
            "set.yaml=path:~/elsewhere/set|train:~[images/x,~images/y]|val:~lists/z.txt|names:|~~0:~cat lists/z.txt=./images/z/c.jpg \
             images/x/a.jpg images/y/b.jpg images/z/c.jpg images/z/d.jpg labels/x/a.txt labels/y/b.txt labels/z/c.txt labels/x.cache",
            "train: a b, val: c, unlisted: d, 1 in-no-split, 1 photo-without-labels",
        ),
        (
            "ultralytics, validating on train",
            "data.yaml=train:~images/train|val:~images/train|names:~[cat] images/train/a.jpg labels/train/a.txt",
            "train: a, 1 same-as-train",
        ),
        (
            "CVAT's YOLO, and darknet",
            "obj.names=cat obj.data=classes~=~1 train.txt=data/obj_train_data/a~b.jpg|data/obj_train_data/gone.jpg \
             valid.txt=/home/x/c.jpg obj_train_data/a~b.jpg obj_train_data/a~b.txt obj_train_data/c.jpg obj_train_data/c.txt",
            "train: a b, val: c, 1 listed-but-missing",
        ),
        (
            "Label Studio's YOLO",
            "classes.txt=cat images/a.jpg images/b.jpg labels/a.txt labels/b.jpg.txt labels/classes.txt=cat labels/gone.txt",
            "all: a b, 1 labels-without-photo",
        ),
        (
            "COCO",
            "annotations/instances_train2017.json=a.jpg|gone.jpg annotations/instances_val2017.json=b.jpg \
             annotations/captions_val2017.json=b.jpg train2017/a.jpg val2017/b.jpg test2017/c.jpg",
            "train: a, val: b, 1 file-passed-over, 1 labels-without-photo, 1 photo-left-out",
        ),
        (
            "Roboflow's COCO, with one name in every split",
            "train/_annotations.coco.json=a.jpg train/a.jpg valid/_annotations.coco.json=a.jpg valid/a.jpg \
             test/_annotations.coco.json=a.jpg|b.jpg test/b.jpg",
            "train: a, val: a, test: b, 1 labels-without-photo",
        ),
        (
            "CVAT's COCO",
            "annotations/instances_Train.json=a.jpg|b.jpg annotations/instances_Validation.json=b.jpg images/a.jpg images/b.jpg",
            "train: a, val: b, 1 labelled-twice",
        ),
        (
            "Label Studio's COCO",
            "result.json=../../label-studio/upload/1/a.jpg images/a.jpg",
            "all: a",
        ),
        (
            "labelImg, with a run inside",
            "a.jpg a.png a.xml b.webp b.xml c.heic __MACOSX/a.jpg run/checkpoint.safetensors run/loss.png run/a.detections.png",
            "all: a b, 1 other-photo-format, 1 same-photo-name",
        ),
        (
            "frames of several videos",
            "one/images/f.jpg one/xml/f.xml two/images/f.jpg two/xml/f.xml train.txt=one/images/f.jpg|two/images/f.jpg \
             test.txt=two/images/f.jpg",
            "train: f, test: f, 1 in-two-splits",
        ),
    ] {
        let folder = folder(names);
        assert_eq!(splits(folder.path(), DataOptions::new()), expected, "{tool}");
    }
}

#[test]
fn no_label_strays_to_another_photo_and_no_photo_to_another_split() {
    for (names, expected) in [
        (
            "my~test.v1/train/a.jpg my~test.v1/train/a.xml my~test.v1/valid/b.jpg my~test.v1/valid/b.xml",
            "train: a, val: b",
        ),
        ("training/images/val/a.jpg training/labels/val/a.xml", "val: a"),
        ("blood~test/a.jpg blood~test/a.xml", "all: a"),
        (
            "images/day/a.jpg images/night/b.jpg labels/night/a.xml labels/night/b.xml",
            "all: b, 1 labels-without-photo, 1 photo-left-out",
        ),
        ("images/a.jpg backup/a.xml=damaged labels/a.xml", "all: a, 1 labelled-twice"),
        (
            "all.json=one/a.jpg|one/b.jpg one/a.jpg two/b.jpg",
            "all: a, 1 labels-without-photo, 1 photo-left-out",
        ),
        (
            "x_val.json=a.jpg|b.jpg x_train.json=b.jpg val/a.jpg train/b.jpg",
            "train: b, val: a, 1 labels-without-photo",
        ),
        (
            "a.jpg a.xml b.jpg b.xml test.jpg test.txt=b",
            "train: a test, test: b, 1 photo-without-labels",
        ),
        (
            "c.jpg c.xml v1.0.jpg v1.0.xml v1.0~b.jpg v1.0~b.xml val.txt=c~3|v1.0~b",
            "train: c v1.0, val: v1.0 b, 1 listed-but-missing",
        ),
        ("a.jpg a.xml b.jpg b.xml train.txt=b|a", "train: b a"),
        (
            "mask/a.png mask/a.xml bare/a.png bare/a.xml p.jpg p.xml p_mask.jpg p_mask.xml",
            "all: p p_mask a a",
        ),
        (
            "train/a.jpg train/a.xml val/b.jpg val/b.txt=A~caption.",
            "train: a, 1 file-passed-over, 1 photo-left-out",
        ),
    ] {
        assert_eq!(splits(folder(names).path(), DataOptions::new()), expected, "{names}");
    }
    let two = folder(
        "cats/data.yaml=names:~[cat] cats/a.jpg cats/a.txt dogs/data.yaml=names:~[dog] dogs/b.jpg dogs/b.txt",
    );
    assert_fails(Dataset::open(two.path()), &["two data sets", "cats", "dogs"]);
}

#[test]
#[cfg(unix)]
fn a_photo_with_two_links_counts_once() {
    let folder = folder("train/a.jpg train/a.xml");
    std::os::unix::fs::symlink("train", folder.path().join("val")).unwrap();
    assert_eq!(splits(folder.path(), DataOptions::new()), "train: a, 1 linked-twice");
}

#[test]
fn a_yaml_or_a_json_file_may_stand_for_the_folder() {
    let folder = folder(
        "configs/set.yaml=path:~../sets/x|train:~images/a|val:~images/b|names:~[cat] sets/x/images/a/1.jpg sets/x/labels/a/1.txt \
         sets/x/images/b/2.jpg sets/x/labels/b/2.txt sets/x/annotations/all.json=2.jpg sets/y/3.jpg",
    );
    let read = |name| splits(&folder.path().join(name), DataOptions::new());
    assert_eq!(read("configs/set.yaml"), "train: 1, val: 2");
    assert_eq!(read("sets/x/annotations/all.json"), "all: 2, 1 photo-left-out");
}

#[test]
fn a_split_of_any_name_is_kept_out_of_train() {
    let lists = folder("a.jpg a.xml b.jpg b.xml train.txt=a|b mine.txt=b");
    assert_eq!(
        splits(lists.path(), DataOptions::new().split("mine")),
        "train: a, mine: b, 1 in-two-splits"
    );
    let folders = folder("train/a.jpg train/a.xml dev/b.jpg dev/b.xml");
    assert_eq!(splits(folders.path(), DataOptions::new().split("dev")), "train: a, dev: b");
}

#[test]
fn what_is_no_data_set_says_why() {
    let folder = folder(
        "photos/a.jpg photos/a.txt=A~caption. broken/a.jpg=text broken/a.xml set.zip notes/x.txt",
    );
    for (name, words) in [
        ("photos", "1 photos, but no labels"),
        ("broken", "a.jpg: it is neither a JPEG"),
        ("set.zip", "unpack it"),
        ("notes", "no JPEG"),
        ("absent", "absent"),
    ] {
        assert_fails(Dataset::open(folder.path().join(name)), &[words]);
    }
}

#[test]
fn fractions_are_of_the_photo_once_it_is_upright() {
    let (folder, mut jpeg) = (folder("a.txt classes.txt=cat"), Vec::new());
    image::RgbImage::new(60, 40)
        .write_to(&mut std::io::Cursor::new(&mut jpeg), image::ImageFormat::Jpeg)
        .unwrap();
    let exif =
        b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    write(folder.path(), "a.jpg", [&jpeg[..2], exif, &jpeg[2..]].concat());
    let dataset = Dataset::open(folder.path()).unwrap();
    let sample = &dataset.samples()[0];
    assert_eq!(
        (sample.photo().unwrap().size(), sample.annotations()[0].bounds()),
        ([60, 40], [16.0, 24.0, 24.0, 36.0])
    );
}
