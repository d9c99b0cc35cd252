//! The command, from end to end.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use inbounds::nn::{Checkpoint, Parameters, Weights, save_tensors};

use super::{assert_fails, png, write, xml};
use crate::FasterRcnn;
use crate::detection::command::train;
use crate::detection::description::Pooling;
use crate::detection::testing::{arguments, assert_learns, losses, run, train_and_predict};
use crate::training::devices;
use crate::training::run::CHECKPOINT;
use crate::training::trunk::{Architecture, Trunk};

/// The weights and the optimiser's state, as bits.
fn tensors(folder: &Path) -> Vec<(String, Vec<u32>)> {
    let file = Weights::open(folder.join(CHECKPOINT)).unwrap();
    let bits = |name| match file.to_vec::<f32>(name) {
        Ok(values) => values.into_iter().map(f32::to_bits).collect(),
        Err(_) => file.to_vec::<i32>(name).unwrap().into_iter().map(i32::cast_unsigned).collect(),
    };
    file.names().map(|name| (name.into(), bits(name))).collect()
}

#[test]
fn a_checkpoint_alone_predicts_in_the_coordinates_of_a_photo_that_is_shrunk() {
    let detections = train_and_predict::<FasterRcnn>([1000, 30]);
    let edges =
        |side: usize| detections.iter().map(move |found| found["box"][side].as_f64().unwrap());
    assert!(edges(2).any(|x2| x2 > 800.0) && edges(2).all(|x2| x2 <= 1000.0));
    assert!(edges(3).all(|y2| y2 <= 30.0) && edges(0).chain(edges(1)).all(|edge| edge >= 0.0));
}

#[test]
fn a_killed_run_resumes_bit_for_bit() {
    const STEPS: u64 = 8;
    const FOLDER: &str = "FOLDER_OF_THE_RUN_TO_KILL";
    let go = |words: &str, folder: &Path| {
        train::<FasterRcnn>(&arguments(&format!("--out @ {words}"), folder).unwrap(), None)
            .unwrap();
    };
    let settings = format!("--steps {STEPS} --batch 1 --seed 3");
    // The process to kill is this test again. It waits at its end, to be killed there at the latest.
    if let Some(folder) = std::env::var_os(FOLDER) {
        go(&format!("{settings} --save-every 0"), folder.as_ref());
        return std::thread::sleep(Duration::from_secs(60));
    }
    let folder = tempfile::tempdir().unwrap();
    let [whole, killed] = ["whole", "killed"].map(|name| folder.path().join(name));
    go(&settings, &whole);

    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .arg("a_killed_run_resumes")
        .env(FOLDER, &killed)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = child.spawn().unwrap();
    while Checkpoint::open(killed.join(CHECKPOINT)).map_or(0, |checkpoint| checkpoint.step()) < 2 {
        assert_eq!(child.try_wait().unwrap(), None, "it ended by itself");
        std::thread::sleep(Duration::from_millis(50));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    go("--resume", &killed);
    assert_eq!(losses(&killed, "faster_rcnn"), losses(&whole, "faster_rcnn"));
    assert!(tensors(&killed) == tensors(&whole));

    let other = run::<FasterRcnn>("--out @ --resume", &killed, Some(Pooling::Pool));
    assert_fails(other, "its --roi is align, not pool");
}

#[test]
fn arguments_that_would_be_ignored_are_refused() {
    for words in [
        "--json",
        "--json --data a",
        "--resume",
        "--predict a.png",
        "--predict a.png --steps 3",
        "--checkpoint a --steps 3",
        "--full-size --data a",
        "--steps 3 --epochs 3",
        "--devices 0",
        "--learning-rate nan",
    ] {
        assert!(arguments(words, Path::new("")).is_err(), "{words}");
    }
}

#[test]
#[ignore = "slow"]
fn it_trains_on_a_folder_over_a_frozen_trunk_that_the_checkpoint_holds() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let trunk = Parameters::new(&devices::get(0).unwrap(), 77);
    Trunk::new(&trunk, Architecture::ResNet18).unwrap();
    let weights = trunk.all().into_iter().map(|(name, parameter)| (name, parameter.value()));
    save_tensors(root.join("resnet"), weights, &Default::default()).unwrap();
    let cat = [("cat", ["4", "5", "30", "28"])];
    for (name, width, objects) in
        [("train/a", 40, &cat[..]), ("train/b", 70, &[]), ("val/c", 50, &cat)]
    {
        write(root, &format!("{name}.png"), png(width, 33));
        write(root, &format!("{name}.xml"), xml(objects));
    }
    let go = |words: &str| run::<FasterRcnn>(words, root, None);
    let printed =
        go("--data @ --weights @/resnet --steps 4 --devices 2 --batch 3 --out @/run").unwrap();
    assert!(printed.lines().last().unwrap().starts_with("mAP@0.5 "));

    let stem =
        |file: &str, name| Weights::open(root.join(file)).unwrap().to_vec::<f32>(name).unwrap();
    assert!(
        stem("resnet", "conv1.weight") == stem("run/checkpoint.safetensors", "trunk.conv1.weight")
    );
    std::fs::remove_file(root.join("resnet")).unwrap();
    assert_eq!(go("--checkpoint @/run/checkpoint.safetensors --data @").unwrap(), printed);
    assert_eq!(go("--out @/run --resume").unwrap(), printed);
    write(root, "train/b.xml", xml(&cat));
    assert_fails(go("--out @/run --resume"), "the training set would not be the same");
}

#[test]
#[ignore = "slow"]
fn it_learns_the_generated_scenes_with_either_pooling() {
    for pooling in [Pooling::Align, Pooling::Pool] {
        assert_learns::<FasterRcnn>(tempfile::tempdir().unwrap().path(), Some(pooling));
    }
}
