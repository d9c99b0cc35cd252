use clap::Parser;
use inbounds::vision::Photo;
use testkit::onnx::{FLOAT, Graph};

use crate::{Arguments, run};

#[test]
fn each_flag_reaches_the_predictor_and_a_bad_photo_stops_no_other() {
    // Two oriented boxes, which overlap by 0.6, or as Gaussians by 0.701.
    let anchors = [30.0, 34.0, 30.0, 30.0, 16.0, 16.0, 10.0, 10.0, 0.9, 0.8, 0.0, 0.0];
    let graph = Graph::new().input("x", FLOAT, &[1, 3, 64, 64]).floats("y", &[1, 6, 2], &anchors);
    let model = graph.output("y", FLOAT).model_with(&[("task", "obb"), ("names", "['cat']")]);
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    std::fs::write(path("m"), model).unwrap();
    Photo::from_rgb([64, 64], vec![0; 3 * 64 * 64]).unwrap().save(path("p.png")).unwrap();

    for (flags, count) in [
        ("--iou 0.65", 2),
        ("--iou 0.65 --gaussian", 1),
        ("--iou 0.5", 1),
        ("--min-score 0.85", 1),
        ("--max-boxes 1", 1),
    ] {
        let words = [
            "detect".into(),
            path("m"),
            path("absent"),
            path("p.png"),
            "--out".into(),
            path("out"),
        ];
        let arguments =
            Arguments::parse_from(words.into_iter().chain(flags.split(' ').map(Into::into)));
        let mut report = Vec::new();
        assert_eq!(run(arguments, &mut report).unwrap_err().to_string(), "1 of 2 photos failed");
        let lines = Vec::from_iter(str::from_utf8(&report).unwrap().lines().skip(1));
        assert_eq!(
            (lines[0], lines.len()),
            ("  22.0,25.0,38.0,25.0,38.0,35.0,22.0,35.0  0.900  cat", count),
            "{flags}"
        );
    }
    assert_eq!(Photo::open(path("out/p.boxes.png")).unwrap().size(), [64, 64]);
}
