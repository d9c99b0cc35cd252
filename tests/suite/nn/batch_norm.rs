use inbounds::nn::{BatchNorm, Conv, Optimizer, Parameters, Pass, Sgd};
use inbounds::ops::{self, Activation, Conv2d};
use inbounds::{Result, Tensor};

use super::value;
use crate::support::{Array, Random, assert_refused, check_slopes, gpu, gpus, indices};

pub const EPSILON: f64 = 1e-3;

/// The mean and the biased variance of each channel.
pub fn statistics(x: &Array) -> [Array; 2] {
    let (channels, pixels) = (x.shape[1], x.shape[2..].iter().product::<usize>());
    let mean_of = |term: &dyn Fn(usize, f64) -> f64| {
        let mut means = Array::zeros([channels]);
        for (at, &value) in x.values.iter().enumerate() {
            let channel = at / pixels % channels;
            means[[channel]] += term(channel, value) / (x.shape[0] * pixels) as f64;
        }
        means
    };
    let mean = mean_of(&|_, value| value);
    let variance = mean_of(&|channel, value| (value - mean[[channel]]).powi(2));
    [mean, variance]
}

pub fn normalize(x: &Array, scale: &Array, shift: &Array, [mean, variance]: &[Array; 2]) -> Array {
    let pixels: usize = x.shape[2..].iter().product();
    let values = x.values.iter().enumerate().map(|(at, value)| {
        let c = [at / pixels % x.shape[1]];
        (value - mean[c]) / (variance[c] + EPSILON).sqrt() * scale[c] + shift[c]
    });
    Array::new(&x.shape, values.collect())
}

fn running(random: &mut Random, channels: usize) -> [Array; 2] {
    [random.array([channels]), random.array([channels]).map(|value| value + 1.25)]
}

/// Gives each named parameter its array, and returns the tensors that training tracks.
fn assign(root: &Parameters, names: &[&str], arrays: &[Array]) -> Vec<Tensor> {
    let assign = |(name, array): (&&str, &Array)| {
        let parameter = root.get(name).unwrap();
        parameter.set(&array.upload(root.gpu())).unwrap();
        parameter.tensor(Pass::training(0))
    };
    names.iter().zip(arrays).map(assign).collect()
}

#[test]
fn batch_norm_and_its_gradients_match_the_definition() {
    let mut random = Random::new(1);
    for shape in [&[2, 3, 23, 13][..], &[7, 5], &[1, 2, 2]] {
        let channels = shape[1];
        let inputs = [shape, &[channels], &[channels]].map(|shape| random.array(shape));
        let stored = running(&mut random, channels);
        for frozen in [None, Some("running_mean"), Some("")] {
            let define = |x: &[Array]| match frozen {
                None => normalize(&x[0], &x[1], &x[2], &statistics(&x[0])),
                Some(_) => normalize(&x[0], &x[1], &x[2], &stored),
            };
            check_slopes(&format!("{shape:?} with {frozen:?} frozen"), &inputs, define, |gpu| {
                let root = Parameters::new(gpu, 0);
                let norm = BatchNorm::new(&root, channels)?.epsilon(EPSILON);
                frozen.map(|prefix| root.freeze(prefix)).transpose()?;
                assign(&root, &["running_mean", "running_var"], &stored);
                let mut tensors = assign(&root, &["weight", "bias"], &inputs[1..]);
                assert_eq!(tensors[0].is_tracked(), frozen != Some(""));
                tensors.insert(0, inputs[0].upload(gpu).tracked());
                Ok((norm.forward(&tensors[0], Pass::training(0))?, tensors))
            });
        }
    }
}

#[test]
fn a_convolution_with_a_norm_a_residual_and_an_activation_matches_the_definition() {
    let mut random = Random::new(2);
    let shapes = [&[2, 2, 3, 5][..], &[2, 3, 3, 5], &[3, 2, 1, 1], &[3], &[3], &[3]];
    let (inputs, stored) = (shapes.map(|shape| random.array(shape)), running(&mut random, 3));
    let rectified = [None, Some("bn.running_var"), Some("bn"), Some("")]
        .map(|frozen| (frozen, Activation::Relu));
    for (frozen, activation) in rectified.into_iter().chain([(None, Activation::Silu)]) {
        let activate = |x: f64| match activation {
            Activation::Relu => x.max(0.0),
            _ => x / (1.0 + (-x).exp()),
        };
        let define = |arrays: &[Array]| {
            let [x, residual, weight, bias, scale, shift] = arrays else { unreachable!() };
            let sums = indices([2, 3, 3, 5]).map(|[n, k, row, column]| {
                bias[[k]]
                    + (0..2).map(|c| x[[n, c, row, column]] * weight[[k, c, 0, 0]]).sum::<f64>()
            });
            let sums = Array::new(&residual.shape, sums.collect());
            let statistics = if frozen.is_some() { stored.clone() } else { statistics(&sums) };
            normalize(&sums, scale, shift, &statistics).zip(residual, |a, b| activate(a + b))
        };
        check_slopes(&format!("{frozen:?} frozen"), &inputs, define, |gpu| {
            let root = Parameters::new(gpu, 0);
            let norm = BatchNorm::new(&root.scope("bn"), 3)?.epsilon(EPSILON);
            let conv = Conv::builder(2, 3, 1).options(Conv2d::new().activation(activation));
            let conv = conv.build(&root)?.with_norm(norm)?;
            frozen.map(|prefix| root.freeze(prefix)).transpose()?;
            let [x, residual] = [0, 1].map(|index| inputs[index].upload(gpu).tracked());
            // This caches a folding of the first values, which must not outlive them.
            conv.forward(&x, Pass::inference())?;
            assign(&root, &["bn.running_mean", "bn.running_var"], &stored);
            let weights = assign(&root, &["weight", "bias", "bn.weight", "bn.bias"], &inputs[2..]);
            let output = conv.forward_with_residual(&x, &residual, Pass::training(0))?;
            Ok((output, [vec![x, residual], weights].concat()))
        });
    }
}

#[test]
fn running_statistics_move_in_the_step_once_for_each_use() -> Result<()> {
    let mut random = Random::new(3);
    // The variance is tiny beside the mean's square, where a sum of squares would lose it.
    let batches = [300.0, -2.0]
        .map(|offset| random.array([4, 2, 350]).map(|x| f64::from((x + offset) as f32)));
    for gpu in gpus() {
        let root = Parameters::new(gpu, 0);
        let norm = BatchNorm::new(&root, 2)?.momentum(0.25);
        let [a, b] =
            batches.each_ref().map(|batch| norm.forward(&batch.upload(gpu), Pass::training(0)));
        let sum = ops::add(&a?, &b?)?;
        let gradients = root.gradients(&sum.backward_with(&sum)?)?;
        let mut expected = [0.0, 1.0].map(|start| Array::new([2], vec![start; 2]));
        expected[0].assert_matches(&value(&root, "running_mean"), "before the step");
        assert_eq!(Optimizer::sgd(&root, Sgd::new(0))?.step(gradients)?.skipped, None);
        for [mean, variance] in batches.each_ref().map(statistics) {
            expected[0] = expected[0].zip(&mean, |old, new| 0.75 * old + 0.25 * new);
            expected[1] =
                expected[1].zip(&variance, |old, new| 0.75 * old + 0.25 * new * 1400.0 / 1399.0);
        }
        expected[0].assert_matches(&value(&root, "running_mean"), "the mean");
        expected[1].assert_matches(&value(&root, "running_var"), "the variance");
    }
    Ok(())
}

#[test]
fn an_empty_batch_trains_on_and_leaves_the_statistics() -> Result<()> {
    for shape in [[0, 2, 3], [3, 2, 0]] {
        let root = Parameters::new(gpu(), 0);
        let output = BatchNorm::new(&root, 2)?
            .forward(&Tensor::zeros(gpu(), shape)?.tracked(), Pass::training(0))?;
        let gradients = root.gradients(&output.backward_with(&output)?)?;
        let step = Optimizer::sgd(&root, Sgd::new(1))?.step(gradients)?;
        assert_eq!((output.shape(), step.gradient_norm, step.skipped), (&shape[..], 0.0, None));
        assert_eq!(value(&root, "running_var").to_vec::<f32>()?, [1.0; 2]);
    }
    Ok(())
}

#[test]
fn a_layer_with_no_channels_trains_on() -> Result<()> {
    let (root, input) = (Parameters::new(gpu(), 0), Tensor::zeros(gpu(), [3, 0, 2])?.tracked());
    let output = BatchNorm::new(&root, 0)?.forward(&input, Pass::training(0))?;
    let gradients = root.gradients(&output.backward_with(&output)?)?;
    assert_eq!(Optimizer::sgd(&root, Sgd::new(1))?.step(gradients)?.skipped, None);
    Ok(())
}

#[test]
fn batch_norm_names_what_is_wrong() -> Result<()> {
    let root = Parameters::new(gpu(), 0);
    let (norm, row) = (BatchNorm::new(&root.scope("bn"), 2)?, Tensor::zeros(gpu(), [1, 2])?);
    assert_refused!(
        norm.forward(&row.reshape([2])?, Pass::training(0)),
        Shape,
        ["bn.weight", "[N, 2, ..]"]
    );
    assert_refused!(
        norm.forward(&row, Pass::training(0)),
        Shape,
        ["[1, 2] has one value", "freeze"]
    );
    let hasty = norm.clone().momentum(2);
    assert_refused!(hasty.forward(&row, Pass::inference()), InvalidArgument, ["momentum 2.0"]);
    assign(&root, &["bn.running_var"], &[Array::new([2], vec![1.0, -1.0])]);
    assert_refused!(
        norm.frozen(true).forward(&row, Pass::training(0))?.to_vec::<f32>(),
        InvalidData,
        ["channel 1"]
    );
    Ok(())
}
