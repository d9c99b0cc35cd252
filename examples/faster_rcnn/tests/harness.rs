//! The training loop, on a task that is small enough to be quick.

use std::path::Path;

use anyhow::Result;
use inbounds::nn::{Init, Optimizer, Parameter, Parameters, Pass, Sgd};
use inbounds::{Tensor, ops};

use super::assert_fails;
use crate::detection::testing::{arguments, losses};
use crate::training::cache::Cache;
use crate::training::devices;
use crate::training::fit::Task;
use crate::training::order::{Draw, draws};
use crate::training::run::{CHECKPOINT, Defaults, Run};
use crate::training::trained::Trained;

/// Finds the mean of the numbers 0 to 6, by least squares. The loss of the example `spoilt` is NaN.
struct Mean {
    spoilt: Option<usize>,
}

impl Task for Mean {
    type Model = Parameter;

    fn model(&self, parameters: &Parameters) -> Result<Parameter> {
        Ok(parameters.weight("mean", [1], Init::Constant(0.0))?)
    }

    fn initialise(&self, _: &Parameters) -> Result<()> {
        Ok(())
    }

    fn examples(&self) -> usize {
        7
    }

    fn loss(&self, model: &Parameter, draws: &[Draw], pass: Pass) -> Result<Tensor> {
        let mean = model.tensor(pass);
        let value = |draw: &Draw| {
            if self.spoilt == Some(draw.index) { f32::NAN } else { draw.index as f32 }
        };
        let values: Vec<_> = draws.iter().map(value).collect();
        let errors = ops::sub(&mean, &Tensor::from_slice(mean.gpu(), [draws.len()], &values)?)?;
        Ok(ops::mean_all(&ops::mul(&errors, &errors)?)?)
    }

    // Unlike AdamW, this shows a gradient of the wrong size.
    fn optimizer(&self, parameters: &Parameters, rate: f64) -> Result<Optimizer> {
        Ok(Optimizer::sgd(parameters, Sgd::new(rate))?)
    }
}

fn train_on(task: &Mean, words: &str, folder: &Path) -> Result<f32> {
    let arguments = arguments(&format!("--out @ {words}"), folder)?;
    let defaults = Defaults { steps: 1, epochs: 2, batch: 3, learning_rate: 0.2 };
    Ok(Run::start(&arguments, "mean")?.train(task, defaults)?.value().to_scalar()?)
}

fn train(words: &str, folder: &Path) -> Result<f32> {
    train_on(&Mean { spoilt: None }, words, folder)
}

#[test]
fn each_epoch_has_every_example_once_whatever_the_batch() {
    let run = |seed, batch| {
        let all = (0..21 / batch).flat_map(|step| draws(seed, [step, 21 / batch], batch, 7));
        all.map(|draw| Draw { progress: 0.0, ..draw }).collect::<Vec<_>>()
    };
    let all = run(5, 3);
    assert!(all == run(5, 1) && all == run(5, 21) && all != run(6, 3));
    let mut epochs: Vec<Vec<_>> =
        all.chunks(7).map(|epoch| epoch.iter().map(|draw| draw.index).collect()).collect();
    assert_ne!(epochs[0], epochs[1]);
    epochs.iter_mut().for_each(|epoch| epoch.sort());
    assert_eq!(epochs, [[0, 1, 2, 3, 4, 5, 6]; 3]);
    assert_eq!(
        all.iter().map(|draw| draw.seed).collect::<std::collections::HashSet<_>>().len(),
        21
    );
}

#[test]
fn two_devices_with_unequal_shares_take_the_steps_of_one() {
    let folder = tempfile::tempdir().unwrap();
    let [one, two] = ["one", "two"].map(|name| folder.path().join(name));
    let (alone, together) = (train("", &one).unwrap(), train("--devices 2", &two).unwrap());
    assert_ne!(devices::get(0).unwrap(), devices::get(1).unwrap());
    assert!((alone - together).abs() < 1e-5 && alone > 1.5, "{alone} and {together}");
    assert_eq!(losses(&two, "mean").len(), 5);
    for (a, b) in losses(&one, "mean").iter().zip(losses(&two, "mean")) {
        assert!((a - b).abs() < 1e-5 * a);
    }
    assert_fails(train("--devices 2 --batch 1", folder.path()), "cannot be split over 2 devices");
}

#[test]
fn a_checkpoint_is_continued_only_on_request_and_with_its_own_settings() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // As after a kill that came before the first checkpoint.
    let mean = train("--resume --seed 4 --batch 2", folder).unwrap();
    let before = losses(folder, "mean");
    assert_fails(train("", folder), "add --resume");
    assert_fails(train("--resume --seed 5", folder), "its --seed is 4, not 5");
    assert_fails(train("--resume --batch 3", folder), "its --batch is 2, not 3");
    assert_fails(train("--resume --data @", folder), "generated scenes");
    assert_fails(train("--resume --steps 2", folder), "7 steps are done");
    assert_fails(Trained::open(&folder.join(CHECKPOINT), "other"), "by the example \"mean\"");
    assert_eq!(train("--resume", folder).unwrap(), mean);
    train("--resume --seed 4 --steps 9", folder).unwrap();
    assert_eq!(losses(folder, "mean")[..7], before);
    assert_eq!(losses(folder, "mean").len(), 9);
}

#[test]
fn divergence_leaves_a_good_checkpoint_that_a_lower_rate_continues() {
    // The second has too few steps to see it happen, and the third overflows.
    for words in ["--steps 30 --lr 2", "--steps 1 --lr 50", "--steps 30 --lr 1e30"] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let error =
            train(&format!("--batch 7 --save-every 0 {words}"), folder).unwrap_err().to_string();
        assert!(error.contains("diverged") && error.contains("last good checkpoint is"), "{error}");
        let mean = train("--resume --steps 30 --lr 0.4", folder).unwrap();
        assert!((mean - 3.0).abs() < 0.01, "{mean}");
        assert!(losses(folder, "mean").iter().all(|&loss| loss < 400.0));
    }
}

#[test]
fn one_bad_batch_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let mean = train_on(&Mean { spoilt: Some(2) }, "--batch 1", folder.path()).unwrap();
    assert!((1.0..6.0).contains(&mean));
    assert_eq!(losses(folder.path(), "mean").iter().filter(|loss| loss.is_nan()).count(), 2);
}

#[test]
fn the_cache_keeps_what_fits_and_gives_the_same_either_way() {
    let (gpu, cache, mut computed) = (devices::get(0).unwrap(), Cache::new(20), Vec::new());
    for key in [1u8, 2, 3, 1, 2, 3] {
        let values = [f32::from(key), 0.1];
        let tensors = cache.get_or(&gpu, key, || {
            computed.push(key);
            Ok(vec![Tensor::from_slice(&gpu, [2, 1], &values)?])
        });
        let tensor = &tensors.unwrap()[0];
        assert_eq!((tensor.shape(), tensor.to_vec().unwrap()), (&[2, 1][..], values.to_vec()));
    }
    assert_eq!(computed, [1, 2, 3, 3]);
}
