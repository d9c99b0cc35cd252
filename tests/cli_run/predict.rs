//! `inbounds predict`, with a model that finds red, green and blue boxes.

use std::fs;
use std::process::Command;

use image::{ImageFormat, Rgb, RgbImage};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use testkit::onnx::{FLOAT, Graph, colour_detector};

/// A folder with the model `m`, and the photo `p` of 32×32 with a red pixel and a green box.
fn folder(graph: Graph) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("m"), graph.model()).unwrap();
    let is_green = |x, y| (4..20).contains(&x) && (8..12).contains(&y);
    let photo = RgbImage::from_fn(32, 32, |x, y| {
        Rgb([u8::from((x, y) == (0, 3)) * 153, u8::from(is_green(x, y)) * 255, 0])
    });
    photo.save_with_format(folder.path().join("p"), ImageFormat::Png).unwrap();
    folder
}

fn colours(batch: i64) -> TempDir {
    folder(colour_detector(&[batch, 3, 32, 32]))
}

/// Asserts the exit status, and gives the lines of standard output, and standard error.
#[track_caller]
fn predict(folder: &TempDir, arguments: &str, status: i32) -> (Vec<String>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_inbounds"));
    let output =
        command.current_dir(folder).arg("predict").args(arguments.split(' ')).output().unwrap();
    let [lines, notices] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{lines}{notices}");
    (lines.lines().map(Into::into).collect(), notices)
}

fn parsed(line: &str) -> Value {
    serde_json::from_str(line).unwrap()
}

#[test]
fn objects_come_as_text_json_and_csv() {
    let folder = colours(1);
    let (lines, notices) = predict(&folder, "m p", 0);
    assert_eq!(
        lines,
        ["p: 2 found", "  4.0,8.0,20.0,12.0  1.000  1", "  0.0,3.0,1.0,4.0  0.600  0"]
    );
    assert!(
        notices.contains("m: list; stretch to 32x32; RGB, scale 1/255, mean 0, std 1"),
        "{notices}"
    );

    let (lines, _) = predict(&folder, "m p --json --max-objects 1", 0);
    assert!(lines[0].starts_with(
        r#"{"photo":"p","detections":[{"box":[4.0,8.0,20.0,12.0],"class":"1","score":1.0,"#
    ));
    let (lines, _) = predict(&folder, "m p --json", 0);
    assert_eq!(
        parsed(&lines[0])["detections"][1]["mask"],
        json!({ "size": [32, 32], "counts": "31lo0" })
    );

    let (lines, _) = predict(&folder, "m p --csv --min-score 0.7", 0);
    assert_eq!(lines, ["photo,class,score,x1,y1,x2,y2", "p,1,1.0,4.0,8.0,20.0,12.0"]);
    predict(&folder, "m p --csv --json", 2);
}

#[test]
fn a_name_stays_text() {
    let folder = colours(1);
    let (formula, steering) = ("=SUM(1,\"2\")", "a\u{1b}[2J\u{202e}b");
    fs::write(folder.path().join("n"), format!("{steering}\n{formula}\n")).unwrap();
    fs::rename(folder.path().join("p"), folder.path().join("@p")).unwrap();
    let lines = |format| predict(&folder, format!("m @p --names n {format}").trim(), 0).0;
    assert!(lines("")[2].ends_with("  a\\u001b[2J\\u202eb"));
    assert_eq!(lines("--csv")[1], r#"'@p,"'=SUM(1,""2"")",1.0,4.0,8.0,20.0,12.0"#);
    let line = lines("--json").remove(0);
    assert!(line.is_ascii() && !line.contains('\u{1b}'));
    assert_eq!(
        [0, 1].map(|at| parsed(&line)["detections"][at]["class"].clone()),
        [formula, steering]
    );
    let (_, notices) = predict(&folder, "m \u{202e}\u{1b}absent", 1);
    assert!(notices.contains("\\u202e\\u001babsent"), "{notices}");
}

#[test]
fn names_are_read_however_they_were_saved() {
    let folder = colours(1);
    let utf16 = Vec::from_iter("\u{feff}\r\ngrün\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [
        "\ngrün".as_bytes(),
        "\u{feff} \r\n grün \r\n\r\n".as_bytes(),
        "\rgrün\r".as_bytes(),
        &utf16,
    ] {
        fs::write(folder.path().join("n"), bytes).unwrap();
        let (lines, _) = predict(&folder, "m p --names n", 0);
        assert!(lines[1].ends_with("  grün") && lines[2].ends_with("  0"), "{lines:?}");
    }
    for (bytes, words) in [(&b"gr\xfcn"[..], "not UTF-8"), (b"\n", "no name")] {
        fs::write(folder.path().join("n"), bytes).unwrap();
        assert!(predict(&folder, "m p --names n", 1).1.contains(words));
    }
}

#[test]
fn a_folder_goes_on_past_a_bad_photo_and_loses_no_picture() {
    for batch in [1, 2] {
        let folder = colours(batch);
        let place = |name: &str| folder.path().join(name);
        fs::create_dir_all(place("in/sub")).unwrap();
        for name in ["in/a.JPG", "in/c", "in/sub/a.png", "in/.hidden.png"] {
            fs::copy(place("p"), place(name)).unwrap();
        }
        fs::write(place("in/b.jpg"), "not a photo").unwrap();
        fs::write(place("in/labels.txt"), "0 1 2").unwrap();
        // The second run finds the first one's pictures among the photos.
        for _ in 0..2 {
            let (lines, notices) = predict(&folder, "m in --json --out in", 1);
            let photos = Vec::from_iter(
                lines.iter().map(|line| parsed(line)["photo"].as_str().unwrap().replace('\\', "/")),
            );
            assert_eq!(photos, ["in/a.JPG", "in/c", "in/sub/a.png"]);
            assert!(lines.iter().all(|line| parsed(line)["detections"][0]["box"][2] == 20.0));
            for words in [
                "b.jpg: it is neither",
                "1 of 4 photos failed",
                "passed over",
                "a.png is drawn in a-2",
            ] {
                assert!(notices.contains(words), "{notices}");
            }
        }
        for name in ["a", "a-2", "c"] {
            assert_eq!(
                image::image_dimensions(place(&format!("in/{name}.detections.png"))).unwrap(),
                (32, 32)
            );
        }
        fs::create_dir(place("empty")).unwrap();
        assert!(predict(&folder, "m empty", 1).1.contains("holds no photo"));
    }
}

#[test]
fn a_depth_is_saved_with_its_range() {
    let depth = Vec::from_iter((0..32 * 32).map(|at| 2.0 + (at % 32 / 16) as f32));
    let model = Graph::new().input("x", FLOAT, &[1, 3, 32, 32]).floats("y", &[1, 32, 32], &depth);
    let folder = folder(model.output("y", FLOAT));
    let (lines, _) = predict(&folder, "m p --json --out o", 0);
    assert_eq!(lines, [r#"{"photo":"p","detections":[],"value_map":{"min":2.0,"max":3.0}}"#]);
    let values = image::open(folder.path().join("o/p.values.png")).unwrap().into_luma16();
    assert_eq!([values[(15, 9)].0, values[(16, 9)].0], [[0], [65535]]);
}

#[test]
fn a_deep_photo_gets_a_notice_and_a_range() {
    let folder = colours(1);
    let deep =
        image::ImageBuffer::from_fn(32, 32, |x, _| Rgb([if x < 9 { 4095u16 } else { 0 }, 0, 0]));
    deep.save_with_format(folder.path().join("p"), ImageFormat::Png).unwrap();
    let (lines, notices) = predict(&folder, "m p", 0);
    assert!(lines == ["p: 0 found"] && notices.contains("--range 0,4095"), "{notices}");
    assert_eq!(predict(&folder, "m p --range 0,4095", 0).0[1], "  0.0,0.0,9.0,32.0  1.000  0");
}

#[test]
fn run_says_that_its_results_are_no_json() {
    let text = super::run(&colours(1), "m --image p --out x.json", 0);
    assert!(text.contains("x.json holds safetensors") && text.contains("predict --json"), "{text}");
}

#[test]
fn oriented_boxes_are_compared_as_the_flags_say() {
    // Two oriented boxes, which overlap by 0.6, or as Gaussians by 0.701.
    let anchors = [14.0, 18.0, 15.0, 15.0, 16.0, 16.0, 10.0, 10.0, 0.9, 0.8, 0.0, 0.0];
    let graph = Graph::new().input("x", FLOAT, &[1, 3, 64, 64]).floats("y", &[1, 6, 2], &anchors);
    let folder = folder(graph.output("y", FLOAT));
    let model = "m --form yolo-oriented --iou 0.65";
    for (flags, count) in [("", 1), (" --rotated-overlap union", 2)] {
        let (lines, _) = predict(&folder, &format!("{model} p{flags}"), 0);
        assert_eq!(lines[0], format!("p: {count} found"), "{flags}");
    }
    // `run` keeps its released default and flags.
    for (flags, count) in
        [("", 2), (" --rotated-overlap gaussian", 1), (" --gaussian", 1), (" --max-boxes 1", 1)]
    {
        let text = super::run(&folder, &format!("{model} --image p --draw d.png{flags}"), 0);
        assert!(text.contains(&format!("score above 0.25: {count}")), "{flags}: {text}");
    }
}
