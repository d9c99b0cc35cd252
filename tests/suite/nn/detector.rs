//! Whole training steps against PyTorch's, which `detector.py` recorded.

use inbounds::detection::{
    Anchors, BoxCoder, BoxFormat, Matcher, Sampler, Selection, Truth, anchor_targets, anchors,
    per_anchor, proposals, roi_targets,
};
use inbounds::nn::{
    AdamW, BatchNorm, Checkpoint, Conv, Linear, Optimizer, Parameters, Pass, Prelu, Sgd, Weights,
};
use inbounds::ops::{
    self, Activation, BinaryCrossEntropy, Conv2d, CrossEntropy, RoiAlign, SmoothL1,
};
use inbounds::{Result, Tensor};

use super::checkpoint::VERSION_1;
use super::{Method, Run, value};
use crate::support::{Array, gpu};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/nn/detector.safetensors");
const CLASSES: usize = 3;
const OBJECTS: [(&[f32], &[i32]); 2] =
    [(&[3.0, 5.0, 17.0, 18.0, 15.0, 17.0, 38.0, 28.0], &[1, 2]), (&[11.0, 3.0, 30.0, 24.0], &[2])];

struct Detector {
    trunk: [Conv; 2],
    objectness: Conv,
    shifts: Conv,
    fc: Linear,
    prelu: Prelu,
    classes: Linear,
    boxes: Linear,
}

impl Detector {
    fn new(root: &Parameters) -> Result<Self> {
        let block = |number, inputs, outputs| {
            let halving = Conv2d::new().stride(2).padding(1).activation(Activation::Relu);
            let conv = Conv::builder(inputs, outputs, 3).options(halving).no_bias();
            let norm = BatchNorm::new(&root.scope(format!("bn{number}")), outputs)?;
            conv.build(&root.scope(format!("conv{number}")))?.with_norm(norm)
        };
        let trunk = [block(1, 3, 4)?, block(2, 4, 6)?];
        root.freeze("bn1")?;
        Ok(Self {
            trunk,
            objectness: Conv::builder(6, 4, 1).build(&root.scope("objectness"))?,
            shifts: Conv::builder(6, 4 * 4, 1).build(&root.scope("shifts"))?,
            fc: Linear::builder(6 * 2 * 2, 10).build(&root.scope("fc"))?,
            prelu: Prelu::new(&root.scope("prelu"), 10)?,
            classes: Linear::builder(10, CLASSES).build(&root.scope("classes"))?,
            boxes: Linear::builder(10, CLASSES * 4).build(&root.scope("boxes"))?,
        })
    }

    fn losses(&self, images: &Tensor, pass: Pass) -> Result<Tensor> {
        let coder = BoxCoder::new(BoxFormat::Upright);
        let truth = Truth::new(gpu(), BoxFormat::Upright, CLASSES, OBJECTS)?;
        // It has room for every candidate, so the two sides need no common random numbers.
        let sampler = Sampler::new(1000, 0.5, 0);

        let features = self.trunk[1].forward(&self.trunk[0].forward(images, pass)?, pass)?;
        let logits = per_anchor(&self.objectness.forward(&features, pass)?, 1)?;
        let shifts = per_anchor(&self.shifts.forward(&features, pass)?, 4)?;
        let grid = anchors(gpu(), [8, 10], &Anchors::new(4, &[12.0, 20.0], &[1.0, 0.25]))?;
        let matcher = Matcher::new(0.3, 0.6).best_per_truth(true);
        let first = anchor_targets(&grid, &truth, matcher, sampler, coder)?;

        let selection = Selection::new(0.7, 12).candidates(40).min_size(1);
        let rois = proposals(&grid, &logits, &shifts, &[[32, 40]; 2], coder, selection)?.rois;
        let coder = coder.weights([10.0, 10.0, 5.0, 5.0]);
        let second = roi_targets(&rois, &truth, Matcher::new(0.4, 0.4), sampler, coder)?;
        let align = RoiAlign::new(2).spatial_scale(0.25).sampling_ratio(2).aligned(true);
        let pooled = ops::roi_align(&features, &second.rois, align)?.reshape([second.len(), 24])?;
        let hidden = self.prelu.forward(&self.fc.forward(&pooled, pass)?, pass)?;
        let (classes, boxes) =
            (self.classes.forward(&hidden, pass)?, self.boxes.forward(&hidden, pass)?);

        let sharp = SmoothL1::new().beta(0.125).weights(&first.weights);
        let smooth = SmoothL1::new().weights(&second.weights);
        let losses = [
            ops::binary_cross_entropy(
                &first.sampled(&logits)?,
                &first.weights,
                BinaryCrossEntropy::new(),
            ),
            ops::smooth_l1(&first.sampled(&shifts)?, &first.deltas, sharp),
            ops::cross_entropy(&classes, &second.labels, CrossEntropy::new()),
            ops::smooth_l1(&second.of_class(&boxes)?, &second.deltas, smooth),
        ];
        ops::concat(
            losses.into_iter().map(|loss| loss?.reshape([1])).collect::<Result<Vec<_>>>()?,
            0,
        )
    }
}

fn recorded(fixture: &Weights, name: &str) -> Array {
    let values = fixture.to_vec::<f32>(name).unwrap().into_iter().map(f64::from);
    Array::new(fixture.shape(name).unwrap(), values.collect())
}

/// Asserts agreement within 10⁻⁴ of the largest recorded value, however small that is, and of
/// `rounding`.
#[track_caller]
fn assert_agrees(fixture: &Weights, name: &str, got: &Array, rounding: f64) {
    let expected = recorded(fixture, name);
    let largest = expected.values.iter().fold(1e-30, |largest: f64, x| largest.max(x.abs()));
    let scaled = |array: &Array| array.map(|x| x / (largest + 1e4 * rounding));
    scaled(&expected).assert_close(&scaled(got), name);
}

#[test]
fn a_detector_s_training_steps_agree_with_pytorch_s() -> Result<()> {
    let fixture = Weights::open(FIXTURE)?;
    let images = fixture.tensor(gpu(), "images")?;
    let sgd = Sgd::new(0.1).momentum(0.9).weight_decay(0.01).clip_norm(0.5);
    let adamw = AdamW::new(0.02).epsilon(1e-3).weight_decay(0.1).clip_norm(0.5);
    let root = Parameters::new(gpu(), 0);
    let detector = Detector::new(&root)?;
    for (method, mut optimizer) in
        [("sgd", Optimizer::sgd(&root, sgd)?), ("adamw", Optimizer::adamw(&root, adamw)?)]
    {
        root.load(&fixture)?;
        for step in 0..2 {
            let key = |name: &str| format!("{method}.{step}.{name}");
            let losses = detector.losses(&images, Pass::training(step))?;
            assert_agrees(&fixture, &key("losses"), &Array::read(&losses), 0.0);

            let gradients = root.gradients(&ops::sum_all(&losses)?.backward()?)?;
            for name in root.all().into_keys() {
                let key = key(&format!("gradient.{name}"));
                match gradients.get(&name) {
                    Some(gradient) => assert_agrees(&fixture, &key, &Array::read(gradient), 0.0),
                    None => assert_eq!(fixture.shape(&key), None, "{key}"),
                }
            }

            let norm = Array::new([], vec![optimizer.step(gradients)?.gradient_norm]);
            assert_agrees(&fixture, &key("norm"), &norm, 0.0);
            for (name, parameter) in root.all() {
                let change =
                    Array::read(&parameter.value()).zip(&recorded(&fixture, &name), |a, b| a - b);
                // The weights are below 2, and are rounded to f32 in each step.
                let rounding = 2.0 * f64::from(f32::EPSILON);
                assert_agrees(&fixture, &key(&format!("change.{name}")), &change, rounding);
            }
        }
    }
    Ok(())
}

#[test]
fn pytorch_infers_and_trains_on_from_our_checkpoint_as_we_do() -> Result<()> {
    let (fixture, mut run) = (Weights::open(FIXTURE)?, Run::new(gpu(), 0, Method::AdamW));
    Checkpoint::open(VERSION_1)?.resume(&mut run.optimizer)?;
    let images = fixture.tensor(gpu(), "checkpoint.images")?;
    let output = run.forward(&images, Pass::inference())?;
    assert_agrees(&fixture, "checkpoint.output", &Array::read(&output), 0.0);

    // PyTorch's step was in evaluation mode: with fixed statistics, and no dropout.
    run.parameters.freeze("bn.running_mean")?;
    let (conv, _, linear) = &run.layers;
    let features = conv.forward(&images, Pass::training(0))?.reshape([3, 12])?;
    let loss = ops::sum_all(&linear.forward(&features, Pass::training(0))?)?;
    assert_eq!(run.optimizer.step(run.parameters.gradients(&loss.backward()?)?)?.skipped, None);
    let weight = Array::read(&value(&run.parameters, "conv.weight"));
    assert_agrees(&fixture, "checkpoint.next_weight", &weight, 0.0);
    Ok(())
}
