//! Files that earlier versions wrote.

use std::collections::BTreeMap;

use inbounds::Tensor;
use inbounds::frame::{Frame, Layout, PixelFormat};
use inbounds::nn::save_tensors;
use inbounds::train::TrainOptions;
use inbounds::vision::{Fit, Photo, PictureFile, Predictor, PredictorOptions};
use serde_json::Value;

use crate::{GPU, LAST, assert_fails, fixture, losses, run};

fn released(name: &str, options: PredictorOptions) -> inbounds::Result<Predictor> {
    Predictor::open_with(&GPU, fixture(&format!("released/{name}.safetensors")), &options)
}

fn photo() -> Photo {
    Photo::open(fixture("released/photo.png")).unwrap()
}

#[test]
fn the_released_detectors_find_what_they_found() {
    for name in ["faster_rcnn", "rrpn"] {
        let found = released(name, PredictorOptions::new().min_score(0.01))
            .unwrap()
            .predict(&photo())
            .unwrap();
        let line: Value = std::fs::read_to_string(fixture(&format!("released/{name}.json")))
            .unwrap()
            .parse()
            .unwrap();
        let expected = line["detections"].as_array().unwrap();
        assert_eq!(found.objects().len(), expected.len());
        for one in expected {
            let row: Vec<f32> = serde_json::from_value(one["box"].clone()).unwrap();
            let is_same = |object: &inbounds::vision::Object| {
                let own = object.oriented_box().map_or(object.bounds().to_vec(), Vec::from);
                let is_near =
                    own.iter().zip(&row).all(|(own, expected)| (own - expected).abs() < 0.01);
                is_near
                    && one["class"] == object.name()
                    && (one["score"].as_f64().unwrap() as f32 - object.score()).abs() < 1e-4
            };
            assert!(found.objects().iter().any(is_same), "{name} lacks {one}");
        }
    }
}

#[test]
fn the_released_segmenter_gives_the_map_that_it_gave() {
    let (model, folder) =
        (released("crf_rnn", PredictorOptions::new()).unwrap(), tempfile::tempdir().unwrap());
    let file = PictureFile::new(folder.path().join("map.png"), &[""; 0]).unwrap();
    file.save_class_map(&model.predict(&photo()).unwrap()).unwrap();
    let [own, expected] =
        [file.path(), &fixture("released/crf_rnn.png")].map(|path| Photo::open(path).unwrap());
    assert!(
        own.size() == expected.size()
            && own.pixels().iter().zip(expected.pixels()).filter(|(a, b)| a != b).count() <= 6
    );
}

/// The losses are those that the release gives when it resumes.
#[test]
fn the_released_runs_resume_as_they_did() {
    for (name, expected) in [
        ("faster_rcnn", [1.8829619, 1.5745347]),
        ("rrpn", [1.4566357, 1.3680174]),
        ("crf_rnn", [3.861549, 4.0939684]),
    ] {
        let out = tempfile::tempdir().unwrap();
        std::fs::copy(fixture(&format!("released/{name}.safetensors")), out.path().join(LAST))
            .unwrap();
        run(&TrainOptions::new().out(out.path()).resume(true).steps(5)).unwrap();
        let own = losses(out.path());
        assert!(
            own.len() == 5
                && own[3..].iter().zip(expected).all(|(a, b): (_, f32)| (a - b).abs() < 2e-3 * b),
            "{name}: {own:?}"
        );
    }
}

/// Each line has the entries and the shapes of a checkpoint that is too large to keep.
#[test]
fn every_form_of_every_version_opens() {
    let folder = tempfile::tempdir().unwrap();
    for line in std::fs::read_to_string(fixture("headers.jsonl")).unwrap().lines() {
        let (mut entries, shapes): (BTreeMap<String, String>, BTreeMap<String, Vec<usize>>) =
            serde_json::from_str(line).unwrap();
        let open = |entries: &BTreeMap<_, _>| {
            let zeros =
                shapes.iter().map(|(name, shape)| (name, Tensor::zeros(&GPU, shape).unwrap()));
            save_tensors(folder.path().join(LAST), zeros, entries)
                .and_then(|()| Predictor::open(&GPU, folder.path().join(LAST)))
        };
        let architecture = open(&entries).unwrap().config().unwrap().architecture().to_string();
        assert!(line.contains(&architecture) || line.contains(&architecture.replace('-', "_")));
        if entries["model"].contains("small") {
            entries.insert(
                "model".into(),
                entries["model"].replace("\"deviation\":[58.395", "\"deviation\":[0"),
            );
            assert_fails(open(&entries), &["no valid entry \"model\"", "normalisation"]);
            entries.insert("version".into(), "3".into());
            assert_fails(open(&entries), &["version \"3\"", "newer release"]);
        }
    }
}

#[test]
fn a_checkpoint_takes_frames_tiles_and_photos_of_any_shape() {
    let (model, photo) =
        (released("faster_rcnn", PredictorOptions::new().min_score(0.01)).unwrap(), photo());
    let frame =
        Frame::from_bytes(&GPU, photo.pixels(), Layout::new(PixelFormat::Rgb, photo.size()))
            .unwrap();
    assert_eq!(model.predict(&frame).unwrap(), model.predict(&photo).unwrap());

    let blank = |[height, width]: [usize; 2]| {
        Photo::from_rgb([height, width], vec![90; 3 * height * width]).unwrap()
    };
    let shrunk = model.predict(&blank([30, 1000])).unwrap();
    assert!(shrunk.objects().iter().any(|object| object.bounds()[2] > 800.0));
    assert!(
        shrunk
            .objects()
            .iter()
            .all(|object| object.bounds()[2] <= 1000.0 && object.bounds()[3] <= 30.0)
    );
    let tiled = released("rrpn", PredictorOptions::new().min_score(0.01))
        .unwrap()
        .predict(&blank([100, 190]))
        .unwrap();
    let centres =
        Vec::from_iter(tiled.objects().iter().map(|object| object.oriented_box().unwrap()[0]));
    assert!(centres.iter().any(|&x| x < 62.0) && centres.iter().any(|&x| x > 135.0));
    let segmenter = released("crf_rnn", PredictorOptions::new()).unwrap();
    for size in [[1, 1], [33, 2], [1, 3000]] {
        assert_eq!(
            segmenter.predict(&blank(size)).unwrap().class_map().unwrap().len(),
            size[0] * size[1]
        );
        assert_eq!(model.predict(&blank(size)).unwrap().size(), size);
    }
    assert_fails(released("rrpn", PredictorOptions::new().fit(Fit::Crop)), &["only their size"]);
    assert_fails(released("crf_rnn", PredictorOptions::new().tile(64)), &["tiles are for boxes"]);
}
