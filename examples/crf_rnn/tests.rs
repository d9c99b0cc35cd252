//! What this example adds to `fcn`, whose tests cover the shared code.

use std::path::Path;

use anyhow::{Result, ensure};
use inbounds::Tensor;
use inbounds::nn::{Optimizer, Parameters, Pass, Weights};

use crate::CrfRnn;
use crate::network::Fcn;
use crate::segmentation::command::{score, train};
use crate::segmentation::testing::{arguments, run, value};
use crate::segmentation::{Input, Segmenter};
use crate::training::run::CHECKPOINT;
use crate::training::trunk::Form;

/// The FCN as its own example trains it.
struct Alone(Fcn);

impl Segmenter for Alone {
    const NAME: &str = "fcn";

    fn new(scope: &Parameters, form: Form, classes: usize) -> Result<Self> {
        Fcn::new(&scope.scope("fcn"), form, classes).map(Self)
    }

    fn logits(&self, input: &Input, pass: Pass) -> Result<Tensor> {
        self.0.forward(input, pass)
    }

    fn step_at_full_size(_: &mut dyn std::io::Write) -> Result<()> {
        unreachable!()
    }
}

/// A run that fails in its last quarter.
struct CutShort(CrfRnn);

impl Segmenter for CutShort {
    const NAME: &str = CrfRnn::NAME;

    fn new(scope: &Parameters, form: Form, classes: usize) -> Result<Self> {
        CrfRnn::new(scope, form, classes).map(Self)
    }

    fn initialise(scope: &Parameters) -> Result<()> {
        CrfRnn::initialise(scope)
    }

    fn optimizer(parameters: &Parameters, rate: f64) -> Result<Optimizer> {
        CrfRnn::optimizer(parameters, rate)
    }

    fn logits(&self, _: &Input, _: Pass) -> Result<Tensor> {
        unreachable!()
    }

    fn loss(&self, input: &Input, truth: &Tensor, progress: f64, pass: Pass) -> Result<Tensor> {
        ensure!(progress < 0.75, "cut short");
        self.0.loss(input, truth, progress, pass)
    }

    fn step_at_full_size(_: &mut dyn std::io::Write) -> Result<()> {
        unreachable!()
    }
}

fn weight(folder: &Path, name: &str) -> Vec<f32> {
    Weights::open(folder.join(CHECKPOINT)).unwrap().to_vec(name).unwrap()
}

#[test]
fn it_trains_through_the_crf_beside_a_fair_twin_and_resumes_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    let [whole, cut, alone] = ["whole", "cut", "alone"].map(|name| folder.path().join(name));
    let given = |folder| arguments("--steps 5 --batch 1 --seed 3 --save-every 0 --out @", folder);
    let (model, data) = train::<CrfRnn>(&given(&whole)).unwrap();
    for matrix in ["spatial_weights", "bilateral_weights", "compatibility"] {
        assert_ne!(weight(&whole, &format!("crf.{matrix}"))[1], 0.0, "{matrix}");
    }

    train::<Alone>(&given(&alone)).unwrap();
    for layer in ["trunk.0.0.weight", "2.score.weight"] {
        let own = format!("fcn.{layer}");
        assert!(weight(&whole, &format!("plain.{layer}")) == weight(&alone, &own), "{layer}");
        assert!(weight(&whole, &own) != weight(&alone, &own), "{layer}");
    }

    let error = train::<CutShort>(&given(&cut)).err().unwrap();
    assert!(error.to_string().contains("from step 3"), "{error:#}");
    train::<CrfRnn>(&arguments("--resume --out @", &cut)).unwrap();
    let bytes = |folder: &Path| std::fs::read(folder.join(CHECKPOINT)).unwrap();
    assert!(bytes(&cut) == bytes(&whole));

    let mut printed = Vec::new();
    score(&model, &data.scored[..1], None, &mut printed).unwrap();
    let lines = str::from_utf8(&printed).unwrap().lines().rev().take(3);
    let starts: Vec<_> = lines.map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(starts, ["mean IoU", "untrained CRF: mean IoU", "no CRF: mean IoU"]);
}

#[test]
#[ignore = "slow"]
fn on_the_generated_scenes_training_beats_both_baselines() {
    let printed = run::<CrfRnn>("", "".as_ref()).unwrap();
    let [own, plain, untrained] = ["mean IoU", "no CRF: mean IoU", "untrained CRF: mean IoU"]
        .map(|start| value(&printed, start));
    assert!(own >= 0.9 && own > plain && own > untrained, "{printed}");
}

#[test]
fn logits_that_the_crf_refuses_end_the_run_as_divergence() {
    let folder = tempfile::tempdir().unwrap();
    let words = "--steps 2 --batch 1 --learning-rate 1e30 --out @";
    let error = format!("{:#}", run::<CrfRnn>(words, folder.path()).unwrap_err());
    for part in ["diverged at step 2", "dense_crf", "last good checkpoint"] {
        assert!(error.contains(part), "{error}");
    }
}
