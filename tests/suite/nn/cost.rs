//! The work and the memory that training takes.

use inbounds::nn::{BatchNorm, Conv, Parameters, Pass};
use inbounds::ops::{Activation, Conv2d};
use inbounds::{Gpu, Result, Tensor, custom};

use super::alone;

const SHAPE: [usize; 4] = [2, 4, 32, 32];
const MAP_BYTES: u64 = 4 * 2 * 4 * 32 * 32;

fn blocks(root: &Parameters, count: usize) -> Result<Vec<Conv>> {
    let conv = Conv::builder(4, 4, 1).options(Conv2d::new().activation(Activation::Relu)).no_bias();
    let block =
        |scope: Parameters| conv.build(&scope)?.with_norm(BatchNorm::new(&scope.scope("bn"), 4)?);
    (0..count).map(|index| block(root.scope(index))).collect()
}

fn forward(blocks: &[Conv], input: &Tensor, pass: Pass) -> Result<Tensor> {
    blocks.iter().try_fold(input.clone(), |x, block| block.forward(&x, pass))
}

/// The operators that `work` calls, and how many launches each makes.
fn calls<T>(gpu: &Gpu, work: impl FnOnce() -> Result<T>) -> (T, Vec<(&'static str, usize)>) {
    let (result, profile) = gpu.profile(work);
    let launches = |call: &inbounds::CallTime| call.kernels.iter().map(|k| k.launches).sum();
    (result.unwrap(), profile.calls().iter().map(|call| (call.op, launches(call))).collect())
}

/// How many feature maps are alive. All else on the device is smaller than one.
fn maps(gpu: &Gpu) -> u64 {
    gpu.trim_memory().unwrap();
    gpu.memory().in_use / MAP_BYTES
}

#[test]
fn frozen_layers_cost_no_backward_work_and_keep_no_activations() -> Result<()> {
    let gpu = alone();
    let (root, input) = (Parameters::new(&gpu, 0), Tensor::full(&gpu, SHAPE, 1.0f32)?);
    let blocks = blocks(&root, 4)?;
    let cost = |blocks: &[Conv]| {
        let output = forward(blocks, &input, Pass::training(0)).unwrap();
        (maps(&gpu), calls(&gpu, || output.backward_with(&input)).1)
    };
    let (head_alone, all) = (cost(&blocks[3..]), cost(&blocks));
    assert!(all.1.len() > 3 * head_alone.1.len() && all.0 == 9 && head_alone.0 == 3);
    (0..3).try_for_each(|index| root.freeze(&index.to_string()))?;
    // The one more map is the input of the head.
    assert_eq!(cost(&blocks), (4, head_alone.1));
    Ok(())
}

#[test]
fn a_frozen_convolution_with_its_norm_is_one_launch() -> Result<()> {
    let gpu = alone();
    let (root, input) = (Parameters::new(&gpu, 0), Tensor::full(&gpu, SHAPE, 1.0f32)?);
    let block = blocks(&root, 1)?.remove(0);
    let run = |pass| calls(&gpu, || block.forward_with_residual(&input, &input, pass));
    assert_eq!(run(Pass::inference()).1[0].0, "fold_batch_norm");
    let inferred = run(Pass::inference());
    root.freeze("")?;
    // The checker fills each new tensor first.
    let launches = 1 + usize::from(gpu.is_checking());
    for (output, calls) in [inferred, run(Pass::training(0))] {
        assert_eq!((output.is_tracked(), calls), (false, vec![("conv2d", launches)]));
    }
    Ok(())
}

#[test]
fn activations_are_freed_as_the_backward_pass_leaves_them() -> Result<()> {
    let gpu = alone();
    let root = Parameters::new(&gpu, 0);
    let (sender, counts) = std::sync::mpsc::channel();
    let mut x = Tensor::full(&gpu, SHAPE, 1.0f32)?;
    for block in blocks(&root, 4)? {
        let (y, sender) = (block.forward(&x, Pass::training(0))?, sender.clone());
        x = custom::with_gradient(y.clone(), [&y], move |gradient, _| {
            sender.send(maps(gradient.gpu())).unwrap();
            Ok([Some(gradient.clone())])
        })?;
    }
    gpu.synchronize()?;
    let gradients = x.backward_with(&x)?;
    // Each block keeps two. Past the first, there are also the output and a gradient.
    assert_eq!(counts.try_iter().collect::<Vec<_>>(), [9, 9, 7, 5]);
    assert_eq!(maps(&gpu), 1);
    assert!(root.gradients(&gradients)?.get("0.weight").is_some());
    Ok(())
}
