//! Label files as people save them.

use anyhow::Result;

use super::{assert_fails, png, write, xml};
use crate::detection::data::{Object, read_example};
use crate::detection::outline::Outline;

/// The objects of a label file for a photo of 60×40, and the warnings.
fn read(name: &str, contents: impl AsRef<[u8]>) -> Result<(Vec<Object>, Vec<String>)> {
    let folder = tempfile::tempdir()?;
    write(folder.path(), "photo.png", png(60, 40));
    write(folder.path(), name, contents);
    let (example, warnings) =
        read_example(&folder.path().join("photo.png"), &folder.path().join(name))?;
    Ok((example.objects, warnings))
}

fn object(class: &str, corners: [f64; 4], difficult: bool) -> Object {
    Object { class: class.into(), outline: Outline::upright(corners), difficult }
}

/// One text in several encodings, and with each kind of line ending.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let plain = [
        text.into(),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\n{text}\n\n"),
    ];
    let wide = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| marked.encode_utf16().flat_map(bytes).collect());
    plain.into_iter().chain([marked]).map(String::into_bytes).chain(wide).collect()
}

#[test]
fn voc_reads_the_same_however_it_is_saved() {
    let text = "<?xml version=\"1.0\"?>\n<annotation verified=\"yes\">\n\
        <size><width>0</width><height>0</height></size>\n\
        <object><name>\n  café &amp; bar </name><difficult>1</difficult>\n\
          <part><name>door</name><bndbox><xmin>1</xmin></bndbox></part>\n\
          <bndbox><ymax>30</ymax><xmax> 2.05e1 </xmax><xmin>1.5</xmin><ymin>-2</ymin></bndbox></object>\n\
        <object><name><![CDATA[dog]]></name><Difficult>False</Difficult>\n\
          <bndbox><xmin>3</xmin><ymin>4</ymin><xmax>9</xmax><ymax>8</ymax></bndbox></object>\n\
        </annotation>";
    let expected = vec![
        object("café & bar", [1.5, -2.0, 20.5, 30.0], true),
        object("dog", [3.0, 4.0, 9.0, 8.0], false),
    ];
    let declared = text.replace("?>", " encoding='ISO-8859-1'?>");
    let latin = |text: &str| text.chars().map(|character| character as u8).collect::<Vec<_>>();
    for bytes in savings(text).into_iter().chain([latin(&declared)]) {
        assert_eq!(read("a.XML", bytes).unwrap(), (expected.clone(), vec![]));
    }
    assert_fails(read("a.xml", latin(text)), "save the file as UTF-8");
    let (objects, _) = read("a.xml", latin("<annotation><path>C:\\é</path></annotation>")).unwrap();
    assert_eq!(objects, []);
}

#[test]
fn dota_reads_the_same_however_it_is_saved() {
    let text = "imagesource:GoogleEarth\ngsd:null\n\
        10 10 18 16 15 20 7 14 small-vehicle 0\n\
        2.0\t1.0  2.0 9.0 6.0 9.0 6.0 1.0 tennis court 2\n\
        15,20,10,10,7,14,18,16,ship\n";
    let turned = [12.5, 15.0, 10.0, 5.0, 0.75f64.atan().to_degrees()];
    let expected = [
        ("small-vehicle", turned, false),
        ("tennis court", [4.0, 5.0, 8.0, 4.0, -90.0], true),
        ("ship", turned, false),
    ];
    for bytes in savings(text) {
        let (objects, warnings) = read("a.txt", bytes).unwrap();
        assert_eq!((objects.len(), warnings.len()), (3, 0));
        for (object, (class, row, difficult)) in objects.iter().zip(expected) {
            assert_eq!((&*object.class, object.difficult), (class, difficult));
            let Outline { centre: [x, y], size: [width, height], degrees } = object.outline;
            let mut errors =
                [x, y, width, height, degrees].into_iter().zip(row).map(|(a, b)| a - b);
            assert!(errors.all(|error| error.abs() < 1e-9), "{object:?}");
        }
    }
    assert_eq!(read("a.txt", "").unwrap().0, []);
}

#[test]
fn a_rotated_box_in_voc_is_in_radians() {
    let text = "<annotation><object><name>a</name><robndbox><cx>9</cx><cy>8</cy><w>7</w><h>6</h>\
                <angle>0.5</angle></robndbox></object></annotation>";
    let expected = Outline { centre: [9.0, 8.0], size: [7.0, 6.0], degrees: 0.5f64.to_degrees() };
    assert_eq!(read("a.xml", text).unwrap().0[0].outline, expected);
}

#[test]
fn useless_boxes_are_skipped_with_a_warning() {
    let boxes =
        [["5", "5", "5", "9"], ["9", "9", "2", "2"], ["70", "1", "80", "9"], ["1", "2", "3", "4"]];
    let (objects, warnings) = read("a.xml", xml(&boxes.map(|corners| ("cat", corners)))).unwrap();
    assert_eq!(objects, [object("cat", [1.0, 2.0, 3.0, 4.0], false)]);
    let expected = [
        "line 2: the box of \"cat\" has no area",
        "line 3",
        "line 4: the box of \"cat\" lies outside",
    ];
    assert_eq!(warnings.len(), 3);
    for (warning, words) in warnings.iter().zip(expected) {
        assert!(warning.contains(&format!("a.xml, {words}")), "{warning}");
    }
    assert!(read("a.txt", "1 1 2 2 3 3 4 4 ship 0").unwrap().1[0].contains("no area"));
    let resized = "<annotation><size><width>40</width><height>60</height></size></annotation>";
    assert!(read("a.xml", resized).unwrap().1[0].contains("a photo of 40x60"));
}

#[test]
fn damage_is_named_with_its_file_and_line() {
    let good = xml(&[("cat", ["1", "2", "3", "4"])]);
    for (name, text, words) in [
        ("a.xml", "", "a.xml"),
        ("a.xml", &good[..60], "a.xml"),
        ("a.xml", "<html/>", "not with <annotation>"),
        ("a.xml", &good.replace(">3<", ">NaN<"), "a.xml: the object on line 2: <xmax>: \"NaN\""),
        ("a.xml", &good.replace(">3<", ">1,234<"), "\"1,234\" is not a number"),
        ("a.xml", &good.replace("cat", " "), "it has no <name>"),
        ("a.txt", "gsd:1\n1 1 9 1 9 9 1 9", "a.txt: line 2"),
        ("a.txt", "1 1 9 1 9 x 1 9 ship 0", "\"x\" is not a number"),
        ("a.txt", "0 0.1 0.1 0.9 0.1 0.9 0.9 0.1 0.9", "YOLO"),
    ] {
        assert_fails(read(name, text), words);
    }
}
