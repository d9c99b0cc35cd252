//! The README's command lines work as they are written.

use testkit::onnx::{FLOAT, Graph};

use crate::{blocks, execute, png, resnet, write};

#[test]
fn the_commands_predict_train_and_score() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let graph = Graph::new().input("images", FLOAT, &[1, 3, 64, 64]);
    let graph = graph.floats("output0", &[1, 1, 6], &[8.0, 8.0, 40.0, 40.0, 0.9, 0.0]);
    write(root, "yolo11n.onnx", graph.output("output0", FLOAT).model());
    write(root, "photos/street.png", png(64, 64));
    std::fs::rename(blocks(root), root.join("labelled")).unwrap();
    resnet(root);

    let mut printed = String::new();
    let lines = include_str!("../../README.md").lines();
    for line in lines.filter_map(|line| line.strip_prefix("inbounds ")?.split('#').next()) {
        // So that nothing is downloaded, and the run is short.
        let quick =
            if line.starts_with("train") { "--weights resnet.safetensors --steps 1" } else { "" };
        let words = format!("{line} {quick}");
        printed = execute(env!("CARGO_BIN_EXE_inbounds").as_ref(), root, &words, 0)[0].clone();
    }
    assert!(root.join("drawn/street.detections.png").is_file());
    assert!(printed.contains("mean IoU"), "{printed}");
}
