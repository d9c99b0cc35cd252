//! Training, from the library.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use inbounds::Error;
use inbounds::data::DataOptions;
use inbounds::models::{Architecture, Pooling, Trunk};
use inbounds::train::{EvalOptions, Event, TrainOptions, evaluate, train};
use inbounds::vision::{Photo, Predictor};

use crate::{
    BEST, GPU, LAST, assert_fails, blocks, fixture, losses, png, resnet, run, weight, write, xml,
};

/// A few steps on `blocks`, from one of the released models, which are small.
fn quick(root: &Path, name: &str, out: &str) -> TrainOptions {
    let options = TrainOptions::new().data(root.join("blocks")).out(root.join(out));
    options.start_from(fixture(&format!("released/{name}.safetensors"))).steps(4).batch(2).seed(3)
}

fn resume(out: impl AsRef<Path>) -> TrainOptions {
    TrainOptions::new().out(out).resume(true)
}

#[test]
fn each_system_trains_over_a_resnet_and_its_files_predict_alone() {
    use Architecture::*;
    let folder = tempfile::tempdir().unwrap();
    let (data, trunk) = (blocks(folder.path()), resnet(folder.path()));
    let photo = Photo::open(data.join("images/test/6.png")).unwrap();
    for (architecture, stages, learning) in [
        (FasterRcnn, None, 2),
        (Mscnn, Some(0), 5),
        (Rrpn, Some(1), 4),
        (Fcn, None, 2),
        (CrfRnn, Some(5), 0),
    ] {
        let out = folder.path().join(architecture.to_string());
        let options = TrainOptions::new()
            .data(&data)
            .out(&out)
            .weights(&trunk)
            .steps(2)
            .batch(2)
            .learning_rate(1e-4);
        let (model, said) = run(&options.model(architecture).trainable_stages(stages)).unwrap();
        assert!(
            said.contains("format: yolo")
                && said.contains("step 2, on val")
                && said.contains("over resnet18"),
            "{said}"
        );

        let is_map = matches!(architecture, Fcn | CrfRnn);
        let layers =
            ["conv1", "layer1.0.conv1", "layer2.0.conv1", "layer3.1.conv2", "layer4.0.conv1"];
        for (index, layer) in layers[..if is_map { 4 } else { 5 }].iter().enumerate() {
            let own = weight(
                &out.join(LAST),
                &format!("{}.{layer}.weight", if is_map { "trunk" } else { "backbone.body" }),
            );
            assert_eq!(
                own != weight(&trunk, &format!("{layer}.weight")),
                index >= learning,
                "{architecture} {layer}"
            );
        }
        let best = Predictor::open(&GPU, out.join(BEST)).unwrap();
        assert_eq!(best.predict(&photo).unwrap(), model.predict(&photo).unwrap());
        assert_eq!(
            (best.is_oriented(), best.config().unwrap().classes()),
            (
                architecture == Rrpn,
                &["background", "red", "blue"].map(String::from)[usize::from(!is_map)..]
            )
        );
        let picture =
            Photo::open(out.join(if is_map { "5.comparison.png" } else { "5.detections.png" }))
                .unwrap();
        assert!(
            picture.size() == [356, if is_map { 1160 } else { 772 }]
                && out.join("loss.png").exists(),
            "{picture:?}"
        );
        std::fs::remove_dir_all(out).unwrap();
    }
}

#[test]
fn a_small_model_learns_the_blocks_and_keeps_its_best_weights() {
    let folder = tempfile::tempdir().unwrap();
    let (root, mut validated) = (folder.path(), Vec::new());
    blocks(root);
    let options = quick(root, "faster_rcnn", "run").steps(110).batch(2).learning_rate(2e-3);
    let model = train(&GPU, &options, |event| {
        if let Event::Validated { step, scores, is_best, .. } = event {
            validated.push((step, scores.coco.unwrap().ap, is_best));
        }
        Ok(())
    });
    let scores = evaluate(&model.unwrap(), &EvalOptions::new(), |_| Ok(())).unwrap();
    assert!(scores.split == "test" && scores.mean > 0.9, "{scores}");

    let (step, score, _) = *validated.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    assert_eq!(Vec::from_iter(validated.iter().map(|own| own.0)), [50, 100, 110]);
    assert_eq!(validated.iter().rfind(|own| own.2).unwrap().0, step);
    let best = Predictor::open(&GPU, root.join("run").join(BEST)).unwrap();
    let again = evaluate(&best, &EvalOptions::new().prefer_validation(true), |_| Ok(())).unwrap();
    assert_eq!(again.coco.unwrap().ap, score);

    // A run that goes on, and gets worse, leaves them alone.
    let before = std::fs::read(root.join("run").join(BEST)).unwrap();
    let (_, said) = run(&resume(root.join("run")).steps(111).learning_rate(30.0)).unwrap();
    assert!(
        !said.contains("the best so far")
            && before == std::fs::read(root.join("run").join(BEST)).unwrap(),
        "{said}"
    );
}

#[test]
fn a_broken_run_resumes_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    blocks(root);
    for name in ["rrpn", "crf_rnn"] {
        let [whole, cut] = ["whole", "cut"].map(|out| format!("{name}-{out}"));
        run(&quick(root, name, &whole)).unwrap();
        let mut said = String::new();
        let error = train(&GPU, &quick(root, name, &cut).save_every(Duration::ZERO), |event| {
            said.extend(event.line());
            if matches!(event, Event::Step { done: 3, .. }) {
                Err(Error::custom("cut short"))
            } else {
                Ok(())
            }
        });
        assert_fails(error, &["cut short"]);
        assert!(said.contains("from step 2; --resume"), "{said}");
        run(&resume(root.join(&cut))).unwrap();
        for file in [LAST, BEST] {
            let [whole, cut] =
                [&whole, &cut].map(|out| std::fs::read(root.join(out).join(file)).unwrap());
            assert!(whole == cut, "{name}: {file}");
        }
    }
}

#[test]
fn a_folder_serves_one_run_which_keeps_its_settings_but_takes_corrected_labels() {
    let folder = tempfile::tempdir().unwrap();
    let (root, out) = (folder.path(), &folder.path().join("run"));
    blocks(root);
    let options = quick(root, "faster_rcnn", "run").steps(2);
    train(&GPU, &options.clone().resume(true), |_| {
        assert_fails(run(&options.clone().resume(true)), &["another run is using it"]);
        Ok(())
    })
    .unwrap();
    let before = losses(out);
    assert_fails(run(&options), &[LAST, "add --resume"]);
    for (options, words) in [
        (resume(out).seed(5), "its --seed is 3, not 5"),
        (resume(out).batch(3), "its --batch is 2, not 3"),
        (resume(out).model(Architecture::Rrpn), "its --model is faster-rcnn, not rrpn"),
        (resume(out).pooling(Pooling::Pool), "its --roi is align, not pool"),
        (resume(out).size(99), "longest side of 99"),
        (resume(out).steps(1), "2 steps are done"),
    ] {
        assert_fails(run(&options), &[words]);
    }

    write(root, "blocks/labels/train/0.txt", "1 0.5 0.5 0.4 0.4");
    let (_, said) = run(&resume(out).steps(3)).unwrap();
    assert!(
        said.contains("labels have changed") && said.contains("--steps is 3 from here on"),
        "{said}"
    );
    assert!(losses(out).len() == 3 && losses(out)[..2] == before);

    write(root, "blocks/data.yaml", "names: [red, blue, green]");
    write(root, "blocks/labels/train/0.txt", "2 0.5 0.5 0.4 0.4");
    assert_fails(run(&resume(out).steps(4)), &["no class \"green\"", "--start-from"]);
    let (model, said) = run(&options.start_from(out.join(BEST)).out(root.join("next"))).unwrap();
    assert!(said.contains("these layers are made anew: head.classes, head.deltas\n"), "{said}");
    assert_eq!(model.config().unwrap().classes(), ["red", "blue", "green"]);
}

#[test]
fn two_devices_with_unequal_shares_take_the_steps_of_one_and_a_twin_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    blocks(root);
    let options = |out| quick(root, "crf_rnn", out).batch(3).learning_rate(1e-4);
    run(&options("one")).unwrap();
    run(&options("two").devices(2)).unwrap();
    for (one, two) in losses(&root.join("one")).into_iter().zip(losses(&root.join("two"))) {
        assert!((one - two).abs() < 1e-3 * one, "{one} and {two}");
    }
    let (model, _) = run(&options("twin").baselines(true)).unwrap();
    for name in ["fcn.2.score.weight", "crf.compatibility"] {
        assert!(
            weight(&root.join("one").join(LAST), name)
                == weight(&root.join("twin").join(LAST), name)
        );
    }
    assert_ne!(weight(&root.join("one").join(LAST), "crf.bilateral_weights")[1], 0.0);
    let baselines = evaluate(&model, &EvalOptions::new(), |_| Ok(())).unwrap().baselines;
    assert_eq!(Vec::from_iter(baselines.iter().map(|own| own.0)), ["no CRF", "untrained CRF"]);
}

#[test]
fn divergence_leaves_a_good_checkpoint_that_a_lower_rate_continues() {
    for architecture in [Architecture::Fcn, Architecture::CrfRnn] {
        let out = tempfile::tempdir().unwrap();
        let options = TrainOptions::new()
            .model(architecture)
            .out(out.path())
            .batch(1)
            .save_every(Duration::ZERO);
        assert_fails(
            run(&options.steps(2).learning_rate(1e30)),
            &["diverged at step 2", "--learning-rate below"],
        );
        run(&resume(out.path()).learning_rate(1e-3)).unwrap();
        assert!(losses(out.path()).len() == 2 && losses(out.path()).iter().all(|&loss| loss < 9.0));
    }
}

#[test]
fn with_no_val_the_same_photos_stay_held_out_as_others_come() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let add = |set: &str, number: usize| {
        write(root, &format!("{set}/{number}.png"), png(32, 32));
        write(root, &format!("{set}/{number}.xml"), xml(&[("cat", [4, 4, 28, 28])]));
    };
    // The pictures of a run are those of the photos that it holds out.
    let held = |out: &str| {
        let names = root
            .join(out)
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        BTreeSet::from_iter(
            names.filter_map(|name| name.strip_suffix(".detections.png")?.parse::<usize>().ok()),
        )
    };
    (10..26).for_each(|number| add("blocks", number));
    let (model, said) = run(&quick(root, "faster_rcnn", "run").steps(1)).unwrap();
    let before = held("run");
    assert!(
        said.contains(&format!(
            "on {} photos, and validating on {} (held-out)",
            16 - before.len(),
            before.len()
        )),
        "{said}"
    );

    add("blocks", 1);
    std::fs::rename(root.join("blocks"), root.join("moved")).unwrap();
    let score =
        |options: EvalOptions| evaluate(&model, &options, |_| Ok(())).map(|scores| scores.split);
    let on = |set: &str| EvalOptions::new().data(root.join(set));
    assert_eq!(score(on("moved").out(root.join("drawn"))).unwrap(), "held-out");
    assert!(!before.is_empty() && held("drawn").range(10..).eq(&before));
    assert_fails(
        score(on("moved").data_options(DataOptions::new().split("dev"))),
        &["no split called \"dev\", only all"],
    );
    add("other", 99);
    assert_eq!(score(on("other")).unwrap(), "all");
    write(root, "other/99.xml", xml(&[("dog", [4, 4, 28, 28])]));
    assert_fails(score(on("other")), &["\"cat\"", "are none of", "\"dog\""]);
}

#[test]
fn what_cannot_train_is_refused_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (root, data, trunk) = (folder.path(), blocks(folder.path()), resnet(folder.path()));
    let options = || TrainOptions::new().data(&data).out(root.join("run")).weights(&trunk);
    for (options, words) in [
        (options().steps(0), "--steps is 0"),
        (options().learning_rate(f64::NAN), "--learning-rate"),
        (options().steps(1).epochs(1), "not both"),
        (options().size(1 << 20), "from 32 to 8192"),
        (options().devices(2).batch(1), "cannot be split over 2 devices"),
        (options().model(Architecture::Fcn).tile(64), "--tile is for detectors"),
        (options().trunk(Trunk::ResNet34), "does not hold all of a resnet34"),
        (
            options().start_from(fixture("released/rrpn.safetensors")).model(Architecture::Fcn),
            "has no layer that fits",
        ),
        (options().start_from(data.join("data.yaml")), "data.yaml"),
    ] {
        assert_fails(run(&options), &[words]);
    }
    write(&data, "images/train/3.png", &png(64, 56)[..300]);
    assert_fails(run(&options()), &["3.png"]);
    assert!(!root.join("run").exists());
    assert_fails(Predictor::open(&GPU, &trunk), &["neither from `inbounds train`"]);
}

#[test]
#[ignore = "slow"]
fn each_system_learns_the_generated_scenes() {
    use Architecture::*;
    for architecture in [FasterRcnn, Mscnn, Rrpn, Fcn, CrfRnn] {
        let (model, _) = run(&TrainOptions::new().model(architecture).baselines(true)).unwrap();
        let scores = evaluate(&model, &EvalOptions::new(), |_| Ok(())).unwrap();
        assert!(
            scores.mean >= 0.8 && scores.baselines.iter().all(|own| own.1 < scores.mean),
            "{architecture}: {scores}"
        );
    }
}
