//! The source keeps to the layers that `docs/development.md` describes.

use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The lines of code under `folder` that have one of `words`, as a whole word.
fn lines_with(folder: &str, words: &[&str]) -> Vec<String> {
    let (root, mut found) = (Path::new(env!("CARGO_MANIFEST_DIR")), Vec::new());
    for path in sources(&root.join(folder)) {
        let name = path.strip_prefix(root).unwrap().to_string_lossy().replace('\\', "/");
        for line in std::fs::read_to_string(&path).unwrap().lines() {
            let code = line.split("//").next().unwrap();
            let mut own = code.split(|c: char| !c.is_alphanumeric() && c != '_');
            if own.any(|word| words.contains(&word)) {
                found.push(format!("{name}: {line}"));
            }
        }
    }
    found
}

#[test]
fn no_layer_imports_one_above_it() {
    let above_ops = [
        "nn",
        "detection",
        "onnx",
        "methods",
        "custom",
        "frame",
        "vision",
        "models",
        "data",
        "train",
        "internals",
    ];
    for (folder, also) in [
        ("src/gpu", &["ops", "tensor", "Tensor", "DType"][..]),
        ("src/tensor", &["ops"]),
        ("src/ops", &[]),
    ] {
        let mut lines = lines_with(folder, &[&above_ops, also].concat());
        lines.retain(|line| line.contains("crate::"));
        assert_eq!(lines, [""; 0]);
    }
}

#[test]
fn operators_have_no_feature_conditions() {
    assert_eq!(
        lines_with("src/ops", &["cfg", "cfg_attr"]).iter().find(|line| line.contains("feature")),
        None
    );
}

#[test]
fn test_hooks_are_in_one_place() {
    let mut lines = lines_with("src", &["internals"]);
    lines.retain(|line| !["src/gpu/hooks/", "src/lib.rs"].iter().any(|own| line.starts_with(own)));
    assert_eq!(lines, [""; 0]);
}

#[test]
fn nothing_is_included_by_its_path() {
    for folder in ["src", "examples", "benches", "python/src", "testkit", "tests"] {
        let mut lines = lines_with(folder, &["path"]);
        lines.retain(|line| line.contains(concat!("#[", "path")));
        assert_eq!(lines, [""; 0]);
    }
}

#[test]
fn the_systems_examples_are_short_enough_to_copy() {
    for name in ["faster_rcnn", "mscnn", "rrpn", "fcn", "crf_rnn", "mtcnn"] {
        let path = format!("{}/examples/{name}.rs", env!("CARGO_MANIFEST_DIR"));
        assert!(std::fs::read_to_string(path).unwrap().lines().count() < 150, "{name}");
    }
}
