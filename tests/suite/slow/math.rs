use inbounds::Tensor;
use inbounds::ops::{self, CrossEntropy};

use crate::support::{Array, gpu};

/// The logits, of 176 MB, are larger than a binding.
#[test]
#[ignore = "slow"]
fn a_loss_over_21_planes_of_1449_by_1449_with_its_gradient() {
    const CLASSES: usize = 21;
    const SIDE: usize = 1449;
    let bias = Array::new([CLASSES, 1, 1], (0..CLASSES).map(|class| class as f64 / 8.0).collect());
    let labels: Vec<i32> = (0..SIDE * SIDE).map(|cell| (cell % CLASSES) as i32).collect();
    let labels = Tensor::from_slice(gpu(), [1, SIDE, SIDE], &labels).unwrap();
    let tracked = bias.upload(gpu()).tracked();
    let logits =
        ops::add(&Tensor::zeros(gpu(), [1, CLASSES, SIDE, SIDE]).unwrap(), &tracked).unwrap();
    let loss = ops::cross_entropy(&logits, &labels, CrossEntropy::new()).unwrap();

    // Each class is the label of as many cells as any other.
    let total: f64 = bias.values.iter().map(|logit| logit.exp()).sum();
    let mean = bias.values.iter().sum::<f64>() / CLASSES as f64;
    Array::new([], vec![total.ln() - mean]).assert_matches(&loss, "loss");
    let gradient = bias.map(|logit| logit.exp() / total - 1.0 / CLASSES as f64);
    gradient.assert_matches(loss.backward().unwrap().get(&tracked).unwrap(), "gradient");
    let best = ops::argmax(&logits, 1).unwrap().to_vec::<i32>().unwrap();
    assert!(best.iter().all(|&class| class == 20));
}
