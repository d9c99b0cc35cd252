//! Losses, layers and optimisers.

use crate::nn::{AdamW, BatchNorm, Dropout, Optimizer, Parameters, Pass, Sgd};
use crate::ops::{self, BinaryCrossEntropy, CrossEntropy, SmoothL1};
use crate::{Gpu, Tensor};
use anyhow::{Result, ensure};

use super::{expect, expect_gradient, list, noise, upload};

pub fn losses(gpu: &Gpu) -> Result<()> {
    let labels = Tensor::from_slice(gpu, [1], &[1])?;
    // A compiler that regroups sums loses the logarithm beside logits this large.
    let logits = upload(gpu, [1, 2], &[1e7, 1e7])?.tracked();
    let loss = ops::cross_entropy(&logits, &labels, CrossEntropy::new())?;
    expect("cross_entropy", &loss, &[2f64.ln()])?;
    expect_gradient(&loss, &[1.0], &logits, &[0.5, -0.5])?;

    let (input, targets) = (upload(gpu, [2], &[0.0, 3.0])?, upload(gpu, [2], &[0.5, 1.0])?);
    let loss = ops::binary_cross_entropy(&input, &targets, BinaryCrossEntropy::new())?;
    expect("binary_cross_entropy", &loss, &[(2f64.ln() + (-3f64).exp().ln_1p()) / 2.0])?;
    expect("smooth_l1", &ops::smooth_l1(&input, &targets, SmoothL1::new())?, &[0.8125])
}

pub fn layers(gpu: &Gpu) -> Result<()> {
    let (parameters, pass, len) = (Parameters::new(gpu, 0), Pass::training(0), 4000);
    let values = noise(len, 1);
    let input = upload(gpu, [2, 1, 40, 50], &values)?;
    let mean = values.iter().sum::<f64>() / len as f64;
    let variance = values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64;
    let output = BatchNorm::new(&parameters.scope("norm"), 1)?.forward(&input, pass)?;
    expect("batch norm", &output, &list(len, |at| (values[at] - mean) / (variance + 1e-5).sqrt()))?;

    let output = ops::prelu(&input, &upload(gpu, [1], &[0.25])?)?;
    expect("prelu", &output, &list(len, |at| values[at].max(0.25 * values[at])))?;

    let dropout = Dropout::new(&parameters.scope("dropout"), 0.5)?;
    let kept = dropout.forward(&Tensor::full(gpu, [len], 1f32)?, pass)?.to_vec::<f32>()?;
    let [zeros, twos] = [0.0, 2.0].map(|value| kept.iter().filter(|&&own| own == value).count());
    let is_fair = zeros + twos == len && zeros.abs_diff(twos) < len / 10;
    ensure!(is_fair, "dropout gave {zeros} zeros and {twos} twos of {len} values");
    Ok(())
}

pub fn optimisers(gpu: &Gpu) -> Result<()> {
    type Build = fn(&Parameters) -> crate::Result<Optimizer>;
    let sgd: Build = |parameters| Optimizer::sgd(parameters, Sgd::new(0.1).momentum(0.9));
    let adamw: Build = |parameters| Optimizer::adamw(parameters, AdamW::new(0.1).weight_decay(0));
    for (name, build, want) in [("SGD", sgd, [0.7, 2.4]), ("AdamW", adamw, [0.9, 2.1])] {
        let parameters = Parameters::new(gpu, 0);
        let weight = parameters.weight_from("weight", &upload(gpu, [2], &[1.0, 2.0])?)?;
        let mut optimizer = build(&parameters)?;
        for (gradient, is_finite) in [([f64::NAN, 1.0], false), ([3.0, -4.0], true)] {
            let terms = ops::mul(&weight.tensor(Pass::training(0)), &upload(gpu, [2], &gradient)?)?;
            let step = optimizer.step(parameters.gradients(&ops::sum_all(&terms)?.backward()?)?)?;
            ensure!(step.skipped.is_none() == is_finite, "{name} gave {step:?} for {gradient:?}");
        }
        expect(name, &weight.value(), &want)?;
    }
    Ok(())
}
