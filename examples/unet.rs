//! Trains a U-Net with group norm, on a focal and a Dice loss, to find blobs in noise.
//!
//!     cargo run --release --example unet

use inbounds::nn::{
    AdamW, Conv, ConvTranspose, GroupNorm, Optimizer, Parameters, Pass, Sequential,
};
use inbounds::ops::{
    self, Activation, Conv2d, ConvTranspose2d, DiceLoss, Pool2d, SigmoidFocalLoss,
};
use inbounds::{DType, Gpu, Result, Tensor};

fn block(scope: &Parameters, inputs: usize, outputs: usize) -> Result<Sequential> {
    let conv = |inputs| Conv::builder(inputs, outputs, 3).options(Conv2d::new().padding(1));
    Ok(Sequential::new()
        .append(conv(inputs).build(&scope.scope("conv1"))?)
        .append(GroupNorm::new(&scope.scope("norm1"), 4, outputs)?)
        .append(Activation::Relu)
        .append(conv(outputs).build(&scope.scope("conv2"))?)
        .append(GroupNorm::new(&scope.scope("norm2"), 4, outputs)?)
        .append(Activation::Relu))
}

/// One level of the U, above `depth` more that each halve the size and double the channels.
fn unet(scope: &Parameters, inputs: usize, width: usize, depth: usize) -> Result<Sequential> {
    let encoder = block(&scope.scope("encoder"), inputs, width)?;
    if depth == 0 {
        return Ok(encoder);
    }
    let up = ConvTranspose::builder(2 * width, width, 2).options(ConvTranspose2d::new().stride(2));
    let below = Sequential::new()
        .append_fn(|x| ops::max_pool2d(x, Pool2d::new(2)))
        .append(unet(&scope.scope("below"), width, 2 * width, depth - 1)?)
        .append(up.build(&scope.scope("up"))?);
    Ok(encoder
        .append_fn_with_pass(move |x, pass| Tensor::concat([x, &below.forward(x, pass)?], 1))
        .append(block(&scope.scope("decoder"), 2 * width, width)?))
}

/// Noisy images and their masks, both `[size, 1, 32, 32]`.
fn batch(gpu: &Gpu, size: usize, seed: u64) -> Result<(Tensor, Tensor)> {
    let coarse = ops::randn(gpu, [size, 1, 4, 4], 2 * seed)?;
    let masks = ops::resize(&coarse, 32, ops::Resize::Bilinear)?.gt(0.3)?.cast(DType::F32)?;
    Ok(((&masks + 0.6 * ops::randn(gpu, masks.shape(), 2 * seed + 1)?)?, masks))
}

/// Gives each step's loss, and the IoU of the masks that the model then finds in new images.
fn train(gpu: &Gpu, steps: u64) -> Result<(Vec<f32>, f32)> {
    let parameters = Parameters::new(gpu, 0);
    let head = Conv::builder(8, 1, 1).build(&parameters.scope("head"))?;
    let model = unet(&parameters, 1, 8, 2)?.append(head);
    let mut optimizer = Optimizer::adamw(&parameters, AdamW::new(0.01))?;
    let mut losses = Vec::new();
    for step in 0..steps {
        let (images, masks) = batch(gpu, 4, step)?;
        let logits = model.forward(&images, Pass::training(step))?;
        let focal = ops::sigmoid_focal_loss(&logits, &masks, SigmoidFocalLoss::new())?;
        let loss = (focal + ops::binary_dice_loss(&logits, &masks, DiceLoss::new())?)?;
        if let Some(why) = optimizer.step(parameters.gradients(&loss.backward()?)?)?.skipped {
            eprintln!("step {step} was skipped: {why}");
        }
        losses.push(loss.to_scalar()?);
    }
    let (images, masks) = batch(gpu, 32, steps)?;
    let found = model.forward(&images, Pass::inference())?.gt(0)?.cast(DType::F32)?;
    let iou = (found.minimum(&masks)?.sum(..)? / found.maximum(&masks)?.sum(..)?)?;
    Ok((losses, iou.to_scalar()?))
}

fn main() -> Result<()> {
    let (losses, iou) = train(&Gpu::new()?, 200)?;
    println!("loss {:.3} to {:.3}, IoU on new images {iou:.3}", losses[0], losses[199]);
    Ok(())
}

#[test]
fn the_loss_falls_and_the_masks_are_found() {
    let (losses, iou) = train(&Gpu::new().unwrap(), 60).unwrap();
    assert!(losses[59] < losses[0] / 3.0 && iou > 0.85, "IoU {iou} after {losses:?}");
}
