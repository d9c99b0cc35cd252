//! The systems' examples, with the flags and the output that they were released with.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::{LAST, blocks, execute, fixture, losses, png_of, resnet, write};

const SYSTEMS: [&str; 5] = ["faster_rcnn", "mscnn", "rrpn", "fcn", "crf_rnn"];

/// Cargo builds the examples for a whole test run, but not for this test alone.
static PROGRAMS: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args([
        "build",
        "--offline",
        "--message-format=json",
    ]);
    cargo.arg(if cfg!(feature = "_translate") { "--all-features" } else { "--features=cli" });
    cargo.args(
        SYSTEMS.iter().chain(&["mtcnn", "refine_mask"]).map(|name| format!("--example={name}")),
    );
    // Build scripts watch some of what cargo sets for a test, and would run again.
    let is_ours = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|start| name.starts_with(start))
    };
    std::env::vars()
        .filter(|(name, _)| is_ours(name))
        .for_each(|(name, _)| _ = cargo.env_remove(name));
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map(Result::unwrap);
    messages
        .filter_map(|own| {
            Some((own["target"]["name"].as_str()?.into(), own["executable"].as_str()?.into()))
        })
        .collect()
});

#[track_caller]
fn example(name: &str, folder: &Path, words: &str, status: i32) -> [String; 2] {
    execute(&PROGRAMS[name], folder, words, status)
}

#[test]
fn each_takes_the_released_flags_and_refuses_those_that_it_would_ignore() {
    let flags = "data split weights out resume checkpoint predict json full-size devices seed steps epochs batch learning-rate lr save-every";
    for name in SYSTEMS {
        let [help, _] = example(name, ".".as_ref(), "--help", 0);
        assert!(
            flags.split(' ').all(|flag| help.contains(&format!("--{flag}")))
                && help.contains("--roi") == (name == SYSTEMS[0]),
            "{help}"
        );
        for words in [
            "--json",
            "--json --data a",
            "--resume",
            "--predict a.png",
            "--checkpoint a --steps 3",
            "--full-size --data a",
            "--weights a",
        ] {
            example(name, ".".as_ref(), words, 2);
        }
    }
}

#[test]
fn the_released_checkpoints_predict_with_the_released_output() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for name in ["photo.png", "faster_rcnn.safetensors", "rrpn.safetensors", "crf_rnn.safetensors"]
    {
        std::fs::copy(fixture("released").join(name), root.join(name)).unwrap();
    }
    let predict = |name: &str, more: &str, status| {
        example(
            name,
            root,
            &format!("--checkpoint {name}.safetensors --predict photo.png {more}"),
            status,
        )
    };
    for name in ["faster_rcnn", "rrpn"] {
        let own: Value = predict(name, "--json --out drawn", 0)[0].parse().unwrap();
        let expected: Value = std::fs::read_to_string(fixture(&format!("released/{name}.json")))
            .unwrap()
            .parse()
            .unwrap();
        let shape = |line: &Value| {
            let (all, first) = (line["detections"].as_array().unwrap(), &line["detections"][0]);
            (
                all.len(),
                first["box"].as_array().unwrap().len(),
                first["class"].clone(),
                first["score"].is_number(),
            )
        };
        assert!(
            own["photo"] == "photo.png"
                && shape(&own) == shape(&expected)
                && root.join("drawn/photo.detections.png").exists()
        );
    }
    let [text, errors] = predict("faster_rcnn", "none.png", 1);
    assert!(
        text == "photo.png: 0 objects\n"
            && errors.contains("none.png")
            && errors.contains("1 of 2 photos failed"),
        "{text}{errors}"
    );
    assert!(predict("faster_rcnn", "--roi pool", 1)[1].contains("--roi"));
    assert!(
        example("mscnn", root, "--checkpoint rrpn.safetensors", 1)[1]
            .contains("another model: rrpn")
    );

    let line: Value = predict("crf_rnn", "--json --out .", 0)[0].parse().unwrap();
    let areas = line["labels"].as_array().unwrap().iter().map(|area| area["pixels"].as_u64());
    assert!(
        areas.sum::<Option<u64>>() == Some(128 * 96)
            && line["label_map"].as_str().unwrap().ends_with("photo-2.png"),
        "{line}"
    );
}

#[test]
fn they_train_score_and_resume() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    blocks(root);
    resnet(root);
    for (name, starts) in [
        ("mscnn", &["AP", "AP", "mAP@0.5"][..]),
        ("crf_rnn", &["IoU", "IoU", "IoU", "no", "untrained", "mean"]),
    ] {
        let words = format!(
            "--data blocks --split val --weights resnet.safetensors --steps 1 --batch 1 --lr 1e-4 --out {name}"
        );
        let [printed, _] = example(name, root, &words, 0);
        assert_eq!(
            Vec::from_iter(printed.lines().map(|line| line.split(' ').next().unwrap())),
            starts
        );
        assert_eq!(
            example(
                name,
                root,
                &format!("--checkpoint {name}/{LAST} --data blocks --split val"),
                0
            )[0],
            printed
        );
        example(name, root, &format!("--out {name} --resume --steps 2"), 0);
        assert_eq!(losses(&root.join(name)).len(), 2);
    }
    let [printed, _] = example("fcn", root, "--steps 2 --batch 1 --out scenes", 0);
    assert!(
        printed.lines().last().unwrap().starts_with("mean IoU 0.")
            && root.join("scenes/scene-1.comparison.png").exists()
    );
}

#[test]
fn mtcnn_says_where_its_weights_are() {
    let folder = tempfile::tempdir().unwrap();
    assert!(example("mtcnn", folder.path(), "", 1)[1].contains("MTCNN_face_detection_alignment"));
    assert!(
        example("mtcnn", folder.path(), "--weights . --threads 2 --json --out x a.png", 1)[1]
            .contains("det1.caffemodel")
    );
}

#[test]
fn refine_mask_moves_a_square_to_the_edges_of_a_disc() {
    const SIZE: [u32; 2] = [61, 48];
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let is_in_disc = |x: u32, y: u32| x.abs_diff(30).pow(2) + y.abs_diff(24).pow(2) < 15 * 15;
    let colour = |x, y| if is_in_disc(x, y) { [200, 90, 40] } else { [50, 110, 90] };
    write(
        root,
        "photo.png",
        png_of(SIZE, |x, y| colour(x, y).map(|own: u8| own + ((x * 7 + y * y) % 16) as u8)),
    );
    let distance = |x: u32, y: u32| x.abs_diff(31).max(y.abs_diff(23));
    let square = |grey: &dyn Fn(u32) -> u8| {
        image::GrayImage::from_fn(SIZE[0], SIZE[1], |x, y| [grey(distance(x, y))].into())
    };
    let sharp = square(&|distance| 255 * u8::from(distance < 14));
    let banded =
        square(&|distance| [15, 255, 0][usize::from(distance > 11) + usize::from(distance > 15)]);
    let soft = image::imageops::blur(&sharp, 2.0);
    for (name, rough, inside) in [
        ("sharp.png", &sharp, 255),
        ("soft.png", &soft, 255),
        ("soft.jpg", &soft, 255),
        ("banded.png", &banded, 15),
    ] {
        rough.save(root.join(name)).unwrap();
        example("refine_mask", root, &format!("photo.png {name} --out out.png"), 0);
        let out = image::open(root.join("out.png")).unwrap().into_luma8();
        let wrong = out
            .enumerate_pixels()
            .filter(|&(x, y, own)| own[0] != inside * u8::from(is_in_disc(x, y)))
            .count();
        assert!(wrong <= 5, "{wrong} are wrong in {name}");
    }
    write(root, "small.png", png_of([30, 24], |_, _| [0; 3]));
    for (words, cause) in [
        ("photo.png small.png --out new.png", "small.png is 30x24"),
        ("photo.png none.png --out new.png", "none.png"),
        ("photo.png sharp.png --out sharp.png", "it is also an input"),
        ("photo.png sharp.png --out new.jpg", "should end in .png"),
    ] {
        assert!(
            example("refine_mask", root, words, 1)[1].contains(cause)
                && !root.join("new.png").exists(),
            "{words}"
        );
    }
}
