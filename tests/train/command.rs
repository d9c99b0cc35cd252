//! `inbounds inspect`, `train`, `eval` and `predict`, run as a user runs them.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use inbounds::nn::Checkpoint;
use serde_json::{Value, json};
use testkit::onnx::{FLOAT, Graph, INT64};

use crate::{LAST, blocks, execute, fixture, png, write, xml};

const PROGRAM: &str = env!("CARGO_BIN_EXE_inbounds");

#[track_caller]
fn inbounds(folder: &Path, words: &str, status: i32) -> [String; 2] {
    execute(PROGRAM.as_ref(), folder, words, status)
}

#[test]
fn inspect_needs_no_gpu() {
    let folder = tempfile::tempdir().unwrap();
    write(&blocks(folder.path()), "images/train/7.png", png(9, 9));
    let mut command = Command::new(PROGRAM);
    let output = command
        .current_dir(&folder)
        .args(["inspect", "blocks", "--json"])
        .env("WGPU_ADAPTER_NAME", "none such")
        .output();
    let mut line: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(line["oddities"].take()["photo-without-labels"]["count"], 1);
    let (splits, objects) =
        (json!({ "train": 6, "val": 1, "test": 1 }), json!({ "red": 7, "blue": 7 }));
    assert_eq!(
        line,
        json!({ "format": "yolo", "model": "fcn", "photos": 8, "splits": splits, "objects": objects, "oddities": null })
    );
    let [text, _] = inbounds(folder.path(), "inspect blocks --model rrpn", 0);
    assert!(text.starts_with("format: yolo, read as oriented boxes\nphotos: 8 (train 6, val 1, test 1)\nobjects: 14\n"), "{text}");
}

#[test]
fn a_killed_run_frees_its_folder_resumes_and_is_scored_and_used() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    blocks(root);
    std::fs::copy(fixture("released/faster_rcnn.safetensors"), root.join("start")).unwrap();
    assert!(inbounds(root, "train --out run --resume", 1)[1].contains("name the labelled photos"));
    let words = "train blocks --start-from start --out run --save-every 0 --steps 9000";
    let mut child = Command::new(PROGRAM)
        .current_dir(root)
        .args(words.split(' '))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let step =
        || Checkpoint::open(root.join("run").join(LAST)).map_or(0, |checkpoint| checkpoint.step());
    while step() < 2 {
        assert_eq!(child.try_wait().unwrap(), None, "it ended by itself");
        std::thread::sleep(Duration::from_millis(50));
    }
    let second = Command::new(PROGRAM)
        .current_dir(root)
        .args(words.split(' '))
        .arg("--resume")
        .output()
        .unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(
        !second.status.success()
            && String::from_utf8_lossy(&second.stderr).contains("another run is using it")
    );

    let [trained, _] =
        inbounds(root, &format!("train --out run --resume --steps {}", step() + 1), 0);
    let [scored, notes] =
        inbounds(root, "eval run/checkpoint.safetensors blocks --split valid --out drawn", 0);
    assert!(
        trained.ends_with(&scored)
            && scored.contains("\nmAP@[.5:.95] ")
            && notes.contains("format: yolo"),
        "{trained}{scored}"
    );
    assert!(root.join("drawn/5.detections.png").exists());
    let [line, _] =
        inbounds(root, "predict run/best.safetensors blocks/images/test --json --min-score 0", 0);
    assert!(line.contains("\"red\"") || line.contains("\"blue\""), "{line}");
}

#[test]
fn eval_takes_onnx_with_or_without_names() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let graph = (Graph::new().input("image", FLOAT, &[3, -1, -1]))
        .floats(
            "boxes",
            &[3, 4],
            &[0.0, 0.0, 20.0, 20.0, 30.0, 0.0, 50.0, 16.5, 9.0, 9.0, 12.0, 12.0],
        )
        .floats("scores", &[3], &[0.9, 0.1, 0.2])
        .integers("labels", &[3], &[1, 2, 2])
        .output("boxes", FLOAT)
        .output("labels", INT64)
        .output("scores", FLOAT);
    write(root, "model.onnx", graph.model());
    write(root, "set/a.png", png(60, 40));
    write(root, "set/a.xml", xml(&[("cat", [0, 0, 20, 20]), ("dog", [30, 0, 50, 20])]));
    assert!(
        inbounds(root, "eval model.onnx set", 1)[1]
            .contains("voc has no numbers for them; give `--names`")
    );
    write(root, "yolo/a.png", png(60, 40));
    write(
        root,
        "yolo/a.txt",
        "0 0.166666666667 0.25 0.333333333333 0.5\n1 0.666666666667 0.25 0.333333333333 0.5",
    );
    write(root, "yolo/classes.txt", "cat\ndog");
    let [line, notes] = inbounds(root, "eval model.onnx yolo --json", 0);
    let line: Value = line.parse().unwrap();
    // The dog is found second, with an IoU of 0.825, which passes seven of the ten thresholds.
    assert!(
        line["mAP@0.5"] == 0.75 && (line["mAP@[.5:.95]"].as_f64().unwrap() - 0.675).abs() < 1e-9,
        "{line}"
    );
    assert!(notes.contains("matched by number, such as 1 as \"cat\", 2 as \"dog\""), "{notes}");
    write(root, "names", "\nDog\ncat");
    assert!(
        inbounds(root, "eval model.onnx set --names names", 0)[0].ends_with("mAP@0.5 0.0000\n")
    );
    assert!(
        inbounds(root, "eval model.onnx yolo --min-score 0.5", 0)[0].ends_with("mAP@0.5 0.5000\n")
    );
}
