//! What the tests of the detectors share.

use std::path::Path;

use clap::Parser;
use serde_json::Value;

use super::description::Pooling;
use super::{Detector, command};
use crate::training::arguments::Arguments;
use crate::training::run::CHECKPOINT;
use crate::training::trained::Trained;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

/// Parses `words`, in which `@` stands for `folder`.
pub fn arguments(words: &str, folder: &Path) -> anyhow::Result<Arguments> {
    let words = words.split_whitespace().map(|word| word.replace('@', folder.to_str().unwrap()));
    Ok(Command::try_parse_from(["example".into()].into_iter().chain(words))?.arguments)
}

/// What the command prints.
pub fn run<D: Detector>(
    words: &str,
    folder: &Path,
    pooling: Option<Pooling>,
) -> anyhow::Result<String> {
    let mut stdout = Vec::new();
    command::run::<D>(&arguments(words, folder)?, pooling, &mut stdout)?;
    Ok(String::from_utf8(stdout)?)
}

pub fn losses(folder: &Path, program: &str) -> Vec<f32> {
    Trained::open(&folder.join(CHECKPOINT), program).unwrap().losses().unwrap()
}

/// Trains for a few steps, and gives the JSON of a scene of this width and height, from the
/// checkpoint alone. That is checked to be what the trained model itself finds.
pub fn train_and_predict<D: Detector>(size: [u32; 2]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let given = arguments("--steps 3 --batch 1 --out @", folder).unwrap();
    let (network, data) = command::train::<D>(&given, None).unwrap();
    let losses = losses(folder, D::NAME);
    assert!(
        losses.len() == 3 && losses.iter().all(|loss| (0.5..10.0).contains(loss)),
        "{losses:?}"
    );

    let photo = super::scenes::paint(0, size, &data.scored[0].objects);
    let path = folder.join("\"a\".png".replace('"', if cfg!(windows) { "'" } else { "\"" }));
    photo.save(&path).unwrap();
    let name = path.file_name().unwrap().to_str().unwrap();
    let words = format!("--checkpoint @/{CHECKPOINT} --predict @/{name} --json --out @/drawn");
    let line: Value = serde_json::from_str(&run::<D>(&words, folder, None).unwrap()).unwrap();
    assert_eq!(Path::new(line["photo"].as_str().unwrap()), path);
    assert_eq!(folder.join("drawn").read_dir().unwrap().count(), 1);

    let (printed, found) =
        (line["detections"].as_array().unwrap(), network.detect(&photo).unwrap());
    assert!(!found.is_empty() && printed.len() == found.len());
    for (printed, found) in printed.iter().zip(found) {
        assert_eq!(printed["class"], found.class);
        assert_eq!(printed["score"].as_f64().unwrap() as f32, found.score);
        assert_eq!(printed["box"].as_array().unwrap().len(), D::FORMAT.columns());
    }
    printed.clone()
}

/// Runs with no arguments but `--out folder`, and checks the score on the last line.
pub fn assert_learns<D: Detector>(folder: &Path, pooling: Option<Pooling>) {
    let printed = run::<D>("--out @", folder, pooling).unwrap();
    let score = printed.lines().last().unwrap().strip_prefix("mAP@0.5 ").unwrap();
    assert!(score.parse::<f64>().unwrap() >= 0.8, "{printed}");
    assert!(folder.join("loss.png").exists() && folder.join("scene-0.detections.png").exists());
}
