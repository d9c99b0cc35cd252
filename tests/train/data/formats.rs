use inbounds::data::{Annotation, DataOptions, Dataset, Format, Task};

use super::{folder, oddities, open};
use crate::{assert_fails, xml};

const COCO: &str = r#"{"images": [{"id": 9, "file_name": "images\\a.png", "width": 60, "height": 40}],
    "categories": [{"id": 0, "name": "things"}, {"id": 5, "name": "café"}, {"id": 7, "name": "no"}],
    "annotations": [
        {"image_id": 9.0, "category_id": 5, "bbox": [6, 4, 24, 16], "segmentation": [[6, 4, 30, 4, 6, 20]]},
        {"image_id": 9, "category_id": 7, "bbox": [30.0, 20, 15, 10], "iscrowd": false, "segmentation": []}]}"#;
const LABELME: &str = r#"{"version": "5", "imageData": null, "shapes": [
    {"label": "café", "points": [[30, 20], [6, 4]], "shape_type": "rectangle"},
    {"label": "no", "points": [[30, 20], [45, 25], [35, 30]], "shape_type": "polygon"}]}"#;
const VOC: &str = "<?xml version=\"1.0\"?>\n<annotation verified=\"yes\">\n\
    <size><width>0</width><height>0</height></size>\n<object><name>\n  caf&#233; </name>\n\
    <part><name>door</name><bndbox><xmin>1</xmin></bndbox></part>\n\
    <bndbox><ymax>20</ymax><xmax> 3e1 </xmax><xmin>6</xmin><ymin>4.0</ymin></bndbox></object>\n\
    <object><name><![CDATA[no]]></name><Difficult>False</Difficult>\n\
    <bndbox><xmin>30</xmin><ymin>20</ymin><xmax>45</xmax><ymax>30</ymax></bndbox></object>\n</annotation>";
const DOTA: &str =
    "imagesource:GoogleEarth\ngsd:null\n6 4 30 4 30 20 6 20 café 0\n30,20,45,30,45,20,30,30,no\n";
const YOLO: &str = "0 0.3 0.3 0.4 0.4\n1\t0.5 0.5  0.75 0.625 0.6 0.75\n";

/// One text in several encodings, and with each kind of line ending.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let plain =
        [text.into(), text.replace('\n', "\r\n"), text.replace('\n', "\r"), format!("{text}\n\n")];
    let wide = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| marked.encode_utf16().flat_map(bytes).collect());
    plain.into_iter().chain([marked]).map(String::into_bytes).chain(wide).collect()
}

fn objects<const N: usize>(
    dataset: &Dataset,
    row: fn(&Annotation) -> [f32; N],
) -> Vec<(&str, [f32; N])> {
    let all = dataset.samples().iter().flat_map(|sample| sample.annotations());
    all.map(|own| {
        (&*dataset.classes()[own.class_index()].name, row(own).map(|x| (x * 1e3).round() / 1e3))
    })
    .collect()
}

fn read(name: &str, text: &str) -> inbounds::Result<Dataset> {
    open(&[("a.png", b""), (name, text.as_bytes())], DataOptions::new())
}

#[test]
fn every_format_gives_the_same_boxes_however_it_is_saved() {
    let cases: [(_, &[_]); 8] = [
        (Format::Coco, &[("result.json", COCO)]),
        (Format::LabelMe, &[("images/a.json", LABELME)]),
        (Format::Voc, &[("Annotations/a.XML", VOC)]),
        (Format::Dota, &[("labelTxt/a.txt", DOTA)]),
        (
            Format::Yolo,
            &[
                ("labels/a.txt", YOLO),
                ("classes.txt", "café\nno\n"),
                ("notes.json", r#"{"categories": []}"#),
            ],
        ),
        (
            Format::Yolo,
            &[
                ("labels/a.txt", YOLO),
                ("data.yaml", "nc: 2\nnames: ['café', no]\nroboflow:\n  version: 1\n"),
            ],
        ),
        (
            Format::Yolo,
            &[
                ("labels/a.txt", YOLO),
                ("my.yml", "val:\nnames:\n  1: no # so\n  0: \"caf\\u00e9\"\n"),
            ],
        ),
        (Format::Yolo, &[("images/a.txt", YOLO), ("obj.names", "café\nno")]),
    ];
    for (format, texts) in cases {
        for way in 0..savings("").len() {
            let saved =
                Vec::from_iter(texts.iter().map(|(name, text)| (*name, savings(text).remove(way))));
            let files = Vec::from_iter(
                saved
                    .iter()
                    .map(|(name, bytes)| (*name, &bytes[..]))
                    .chain([("images/a.png", &b""[..])]),
            );
            let dataset = open(&files, DataOptions::new().task(Task::Boxes)).unwrap();
            let expected = vec![("café", [6.0, 4.0, 30.0, 20.0]), ("no", [30.0, 20.0, 45.0, 30.0])];
            assert_eq!(
                (dataset.format(), objects(&dataset, Annotation::bounds)),
                (format, expected),
                "{texts:?}"
            );
            assert_eq!(
                oddities(&dataset),
                [("empty-class", 1)][..usize::from(format == Format::Coco)]
            );
        }
    }
}

#[test]
fn xml_may_declare_its_encoding_and_other_text_must_be_unicode() {
    let latin = |text: String| Vec::from_iter(text.chars().map(|character| character as u8));
    let read = |bytes: Vec<u8>| open(&[("a.png", b""), ("a.xml", &bytes)], DataOptions::new());
    let text = xml(&[("café", [1, 2, 3, 4])]);
    assert_eq!(
        read(latin(format!("<?xml version='1.0' encoding='ISO-8859-1'?>{text}")))
            .unwrap()
            .classes()[0]
            .name,
        "café"
    );
    assert_fails(read(latin(text)), &["a.xml", "save the file as UTF-8"]);
    assert_eq!(
        read(latin("<annotation><path>C:\\é</path></annotation>".into())).unwrap().samples().len(),
        1
    );
}

#[test]
fn oriented_labels_choose_oriented_boxes() {
    let degrees = 0.75f32.atan().to_degrees();
    let voc = |inside: String| {
        format!("<annotation><object><name>0</name>{inside}</object></annotation>")
    };
    let upright =
        "<bndbox><xmin>7.5</xmin><ymin>12.5</ymin><xmax>17.5</xmax><ymax>17.5</ymax></bndbox>";
    let yolo = [[10, 10], [18, 16], [15, 20], [7, 14]]
        .map(|[x, y]| format!("{} {}", x as f64 / 60.0, y as f64 / 40.0));
    for (name, text) in [
        ("a.txt", "15 20 10 10 7 14 18 16 0 0".into()),
        ("a.txt", format!("0 {}", yolo.join(" "))),
        (
            "a.xml",
            voc(format!(
                "<robndbox><cx>12.5</cx><cy>15</cy><w>10</w><h>5</h><angle>{}</angle></robndbox>",
                0.75f64.atan()
            )),
        ),
        (
            "a.xml",
            voc(format!(
                "{upright}<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
            )),
        ),
        (
            "all.json",
            format!(
                r#"{{"images": [{{"id": "x", "file_name": "a.png"}}], "categories": [{{"id": 1, "name": 0}}], "annotations":
            [{{"image_id": "x", "category_id": 1, "bbox": [7.5, 12.5, 10, 5], "attributes": {{"rotation": {degrees}}}}}]}}"#
            ),
        ),
    ] {
        let dataset = read(name, &text).unwrap();
        let expected = vec![("0", [12.5, 15.0, 10.0, 5.0, 36.87])];
        assert_eq!(
            (dataset.task(), objects(&dataset, Annotation::oriented_box)),
            (Task::OrientedBoxes, expected),
            "{text}"
        );
    }
}

#[test]
fn polygons_give_hulls_rectangles_or_a_class_map() {
    // A diamond with a dent, and a block that is painted over its right corner.
    let text = "0 0.5 0 0.7 0.3 0.5 0.6 0.3 0.3 0.5 0.3\n1 0.6 0 0.8 0 0.8 0.5 0.6 0.5";
    let files: &[(_, &[u8])] =
        &[("a.png", b""), ("a.txt", text.as_bytes()), ("classes.txt", b"kite\nblock")];
    let first = |task| {
        open(files, DataOptions::new().task(task)).unwrap().samples()[0].annotations()[0].clone()
    };
    assert_eq!(first(Task::Boxes).bounds(), [18.0, 0.0, 42.0, 24.0]);
    let [x, y, width, height, degrees] = first(Task::OrientedBoxes).oriented_box().map(f32::round);
    assert_eq!([x, y, width, height, degrees.abs()], [30.0, 12.0, 17.0, 17.0, 45.0]);

    let dataset = open(files, DataOptions::new()).unwrap();
    let classes = Vec::from_iter(
        dataset.classes().iter().map(|class| (&*class.name, class.id.unwrap(), class.count)),
    );
    assert_eq!(
        (dataset.task(), classes),
        (Task::ClassMaps, vec![("background", 0, 0), ("kite", 1, 1), ("block", 2, 1)])
    );
    let map = dataset.samples()[0].class_map().unwrap().unwrap();
    assert_eq!(
        [[33, 10], [26, 10], [26, 14], [38, 12], [5, 5]].map(|[x, y]| map[60 * y + x]),
        [1, 0, 1, 2, 0]
    );
    assert_eq!(map.iter().filter(|&&label| label == 2).count(), 12 * 20);
}

#[test]
fn cocos_run_lengths_are_painted() {
    // As pycocotools codes rows 3 to 9 of the columns 2 to 4.
    for counts in ["[83, 7, 33, 7, 33, 7, 2230]", r#""c27Q1000eT2""#] {
        let text = COCO.replace(
            "[[6, 4, 30, 4, 6, 20]]",
            &format!(r#"{{"size": [40, 60], "counts": {counts}}}"#),
        );
        let dataset = open(
            &[("a.png", b""), ("all.json", text.as_bytes())],
            DataOptions::new().task(Task::ClassMaps),
        )
        .unwrap();
        let map = dataset.samples()[0].class_map().unwrap().unwrap();
        assert!(
            (0..2400).all(|at| (map[at] == 1)
                == ((3..10).contains(&(at / 60)) && (2..5).contains(&(at % 60))))
        );
        assert_eq!(oddities(&dataset), [("box-as-polygon", 1), ("empty-class", 1)]);
    }
}

#[test]
fn what_is_corrected_merged_or_left_out_is_counted() {
    let text = xml(&[
        ("red cell", [9, 9, 2, 2]),
        ("Red\u{a0} Cell", [1, 2, 3, 4]),
        ("red cell", [1, 2, 3, 4]),
        ("a", [5, 5, 5, 9]),
        ("a", [50, 1, 70, 9]),
        ("A", [70, 1, 80, 9]),
        ("A", [1, 1, 9, 9]),
    ]);
    let text = text
        .replace("<annotation>", "<annotation><size><width>40</width><height>60</height></size>");
    let dataset =
        read("a.xml", &text.replacen("</name>", "</name><difficult>1</difficult>", 1)).unwrap();
    let classes = Vec::from_iter(dataset.classes().iter().map(|class| (&*class.name, class.count)));
    assert_eq!(classes, [("A", 1), ("red cell", 3), ("a", 1)]);
    assert_eq!(objects(&dataset, Annotation::bounds)[0].1, [2.0, 2.0, 9.0, 9.0]);
    let kinds = "class-spelling difficult no-area other-size outside-photo over-the-edge repeated-box swapped-corners";
    assert_eq!(oddities(&dataset), Vec::from_iter(kinds.split(' ').map(|kind| (kind, 1))));
    let yolo = open(
        &[
            ("a.png", b""),
            ("a.txt", b"0 .5 .5 .1 .1 .9\n1 .2 .2 .1 .1"),
            ("classes.txt", b"ox\nox"),
        ],
        DataOptions::new(),
    );
    assert_eq!(oddities(&yolo.unwrap()), [("extra-numbers", 1), ("same-class-name", 1)]);
    assert!(
        dataset.to_string().contains("boxes with swapped corners, which are sorted: 1, such as")
    );
}

#[test]
fn damage_is_named_with_its_file_and_place() {
    let good = xml(&[("cat", [1, 2, 3, 4])]);
    for (name, text, words) in [
        ("a.xml", "", "a.xml"),
        ("a.xml", &good[..60], "a.xml"),
        ("a.xml", &"<a>".repeat(200_000), "a.xml"),
        ("a.xml", "<html/>", "not with <annotation>"),
        ("a.xml", &good.replace(">3<", ">NaN<"), "a.xml: the object on line 2: <xmax>: \"NaN\""),
        ("a.xml", &good.replace("cat", " "), "it has no <name>"),
        ("a.txt", "gsd:1\n1 1 9 1 9 9 1 9 ship\n1 1 9 1 9 9 1 9", "a.txt: line 3"),
        ("a.txt", "0 .5 .5 .1 .1\n0 .5 x .1 .1", "line 2: \"x\" is not a number"),
        ("a.txt", "0 .5 .5 .1 .1 .5 .5 2 .4 .4 1", "seems to have keypoints"),
        ("a.txt", "0 30 20 10 10", "seems to be in pixels"),
        ("a.txt", "0 .5 .5 .1 .1\n-1 .5 .5 .1 .1", "line 2"),
        ("a.json", &LABELME.replace("polygon", "cuboid"), "shape 2: \"cuboid\""),
        ("a.json", &LABELME[..90], "a.json: EOF"),
        ("all.json", &COCO[..200], "all.json: EOF"),
        ("all.json", &COCO.replace("y_id\": 7", "y_id\": 8"), "annotation 2 has the category 8"),
        ("all.json", &COCO.replace("[6, 4, 24, 16]", "[6, 4, 24]"), "annotation 1: its bbox"),
        ("all.json", &COCO.replace("a.png", "b.png"), "none of the photos"),
    ] {
        assert_fails(read(name, text), &[words]);
    }
    let with = |name, names: &[u8]| {
        open(&[("a.png", b""), ("a.txt", YOLO.as_bytes()), (name, names)], DataOptions::new())
    };
    assert_fails(
        with("classes.txt", b"one"),
        &["line 2", "the class 1 has no name in", "classes.txt"],
    );
    assert_fails(with("data.yaml", b"names: [a, b"), &["data.yaml"]);
}

#[test]
fn a_mutated_file_is_refused_or_read() {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(5), [0; 2]);
    let runs = COCO.replace("[]", r#"{"size": [40, 60], "counts": "c27Q1000eT2"}"#);
    let yaml = "path: ..\ntrain: [., a]\nnames:\n  0: &x a\n  1: b";
    for (name, text) in [
        ("all.json", &*runs),
        ("a.json", LABELME),
        ("a.xml", VOC),
        ("a.txt", DOTA),
        ("a.txt", YOLO),
        ("data.yaml", yaml),
    ] {
        let folder = folder(&[
            ("a.png", b""),
            ("a.txt", if name == "data.yaml" { YOLO.as_bytes() } else { b"" }),
        ]);
        for task in [Task::Boxes, Task::OrientedBoxes, Task::ClassMaps].repeat(40) {
            let mut bytes = text.as_bytes().to_vec();
            let at = random.usize(..bytes.len());
            let pieces: [&[u8]; 8] =
                [b"", b"-", b"0", b"99999", b"e9", b" 1 ", b"\n", &[random.u8(..)]];
            bytes.splice(at..at + random.usize(..2), pieces[random.usize(..8)].iter().copied());
            std::fs::write(folder.path().join(name), bytes).unwrap();
            let read = Dataset::open_with(folder.path(), &DataOptions::new().task(task));
            outcomes[usize::from(read.and_then(|all| all.samples()[0].class_map()).is_ok())] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    for (name, text, bytes) in [("all.json", COCO, 3 << 30), ("a.xml", VOC, 300 << 20)] {
        let folder = folder(&[("a.png", b""), (name, text.as_bytes())]);
        std::fs::File::options()
            .write(true)
            .open(folder.path().join(name))
            .unwrap()
            .set_len(bytes)
            .unwrap();
        assert_fails(Dataset::open(folder.path()), &[name, "larger than the limit"]);
    }
}

#[test]
fn where_two_formats_fit_both_are_named_and_an_option_chooses() {
    let files: &[(_, &[u8])] =
        &[("a.png", b""), ("a.xml", VOC.as_bytes()), ("all.json", COCO.as_bytes())];
    assert_fails(
        open(files, DataOptions::new()),
        &["coco (", "all.json", "voc (", "a.xml", "--format"],
    );
    assert_fails(open(files, DataOptions::new().format(Format::Yolo)), &["no yolo labels"]);
    for (options, format) in [
        (DataOptions::new().format(Format::Voc), Format::Voc),
        (DataOptions::new().prefer_formats([Format::Dota, Format::Coco]), Format::Coco),
        (DataOptions::new().task(Task::ClassMaps), Format::Coco),
    ] {
        let dataset = open(files, options).unwrap();
        assert!(
            dataset.format() == format && oddities(&dataset).contains(&("file-passed-over", 1))
        );
    }
    assert_fails(
        open(&files[..2], DataOptions::new().task(Task::ClassMaps)),
        &["needs class maps", "voc"],
    );
}
