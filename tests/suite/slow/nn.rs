use inbounds::nn::{BatchNorm, Checkpoint, Init, Optimizer, Parameters, Pass, Sgd};
use inbounds::{Result, Tensor, ops};

use crate::support::gpu;

fn mean(tensor: Result<Tensor>) -> Result<f64> {
    Ok(ops::mean_all(&tensor?)?.to_scalar::<f32>()?.into())
}

#[test]
#[ignore = "slow"]
fn a_weight_of_25088_by_4096_starts_steps_and_is_saved() -> Result<()> {
    let root = Parameters::new(gpu(), 0);
    let weight = root.weight("fc6", [4096, 25088], Init::Normal(1.0))?;
    let start = weight.value();
    assert!(mean(Ok(start.clone()))?.abs() < 1e-3);
    assert!((mean(ops::mul(&start, &start))? - 1.0).abs() < 1e-3);

    let mut optimizer = Optimizer::sgd(&root, Sgd::new(0.5).momentum(0.9))?;
    let gradients = root.gradients(&weight.tensor(Pass::training(0)).backward_with(&start)?)?;
    let norm = optimizer.step(gradients)?.gradient_norm;
    assert!((norm * norm / start.len() as f64 - 1.0).abs() < 1e-3);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint.safetensors");
    Checkpoint::save(&path, &optimizer, 1, &Default::default())?;
    drop(optimizer);
    weight.set(&start)?;
    Checkpoint::open(path)?.load(&root)?;
    assert_eq!(mean(ops::abs(&ops::sub(&ops::mul(&start, 0.5)?, &weight.value())?))?, 0.0);
    Ok(())
}

#[test]
#[ignore = "slow"]
fn batch_norm_of_maps_larger_than_a_buffer() -> Result<()> {
    let root = Parameters::new(gpu(), 0);
    let noise = root.weight("noise", [2, 64, 600, 1000], Init::Uniform(2.0))?.value();
    let input = ops::add(&noise, 50)?.tracked();
    let output = BatchNorm::new(&root, 64)?.forward(&input, Pass::training(0))?;
    assert!(mean(Ok(output.clone()))?.abs() < 1e-4);
    assert!((mean(ops::mul(&output, &output))? - 1.0).abs() < 1e-4);
    // No change of the input changes the output's sum of squares.
    let gradients = output.backward_with(&output)?;
    assert!(mean(ops::abs(gradients.get(&input).unwrap()))? < 1e-4);
    Ok(())
}
