use inbounds::nn::{BatchNorm, Conv, Dropout, Linear, Module, Parameters, Pass, Prelu, Sequential};
use inbounds::ops::{self, Activation};
use inbounds::{Result, Tensor};

use crate::support::{Array, Random, assert_refused, bits, gpu};

#[test]
fn a_sequential_is_its_modules_in_order_in_either_pass() -> Result<()> {
    let parameters = Parameters::new(gpu(), 1);
    let conv = Conv::builder(2, 3, 1).build(&parameters.scope(0))?;
    let norm = BatchNorm::new(&parameters.scope(1), 3)?;
    let prelu = Prelu::new(&parameters.scope(2), 3)?;
    let dropout = Dropout::new(&parameters.scope(3), 0.5)?;
    let linear = Linear::builder(3, 2).build(&parameters.scope(4))?;
    let (boxed, captured): (Box<dyn Module + Send + Sync>, _) =
        (Box::new(prelu.clone()), dropout.clone());
    let model = Sequential::new()
        .append(Sequential::new().append(conv.clone()).append(norm.clone()))
        .append(boxed)
        .append_fn_with_pass(move |input, pass| captured.forward(input, pass))
        .append_fn(|input| ops::mean(input, [2, 3]))
        .append(linear.clone())
        .append_fn(ops::sigmoid);

    let mut random = Random::new(1);
    let images = random.array([4, 2, 2, 3]).try_upload(gpu())?;
    let by_hand = |pass| {
        let features = prelu.forward(&norm.forward(&conv.forward(&images, pass)?, pass)?, pass)?;
        ops::sigmoid(
            &linear.forward(&ops::mean(&dropout.forward(&features, pass)?, [2, 3])?, pass)?,
        )
    };
    for pass in [Pass::inference(), Pass::training(3)] {
        assert_eq!(bits(&model.forward(&images, pass)?), bits(&by_hand(pass)?));
    }
    let (pass, upstream) = (Pass::training(3), random.array([4, 2]).try_upload(gpu())?);
    let gradient = |output: Tensor| -> Result<_> {
        Ok(bits(output.backward_with(&upstream)?.get(&conv.weight().tensor(pass)).unwrap()))
    };
    assert_eq!(gradient(model.forward(&images, pass)?)?, gradient(by_hand(pass)?)?);

    assert_eq!(bits(&Sequential::new().forward(&images, pass)?), bits(&images));
    assert_refused!(model.forward(&upstream, pass), Shape, ["conv2d", "[4, 2]"]);
    Ok(())
}

#[test]
fn an_activation_is_a_module() -> Result<()> {
    let values = Random::new(2).array([37]).map(|value| value * 5.0);
    let input = values.try_upload(gpu())?;
    for (activation, want) in [
        (Activation::Identity, values.map(|x| x)),
        (Activation::Relu, values.map(|x| x.max(0.0))),
        (Activation::Silu, values.map(|x| x / (1.0 + (-x).exp()))),
        (Activation::HardSwish, values.map(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0))),
    ] {
        let output = activation.forward(&input, Pass::inference())?;
        Array::assert_matches(&want, &output, &format!("{activation:?}"));
    }
    Ok(())
}

#[test]
fn a_backward_pass_after_inference_advises_a_training_pass() -> Result<()> {
    let linear = Linear::builder(1, 1).build(&Parameters::new(gpu(), 0))?;
    let loss = linear.forward(&Tensor::zeros(gpu(), [1, 1])?, Pass::inference())?;
    assert_refused!(loss.backward(), InvalidArgument, ["`Pass::training`", "`tracked`"]);
    Ok(())
}
