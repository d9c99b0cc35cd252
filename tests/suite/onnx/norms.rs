//! The normalisations.

use super::builder::{FLOAT, node};
use super::{floats, run_node};
use crate::operators::norm::Kind;
use crate::support::{Array, Random, assert_refused};

#[test]
fn a_flat_input_gives_exactly_the_bias() {
    let flat = Array::new([1, 2, 777], vec![-1234.567; 2 * 777]);
    for (node, len) in [
        (node("y = LayerNormalization a b c"), 777),
        (node("y = InstanceNormalization a b c"), 2),
        (node("y = GroupNormalization a b c").int("num_groups", 1), 1),
    ] {
        let [weight, bias] = [3.0, 0.5].map(|value| floats(&Array::new([len], vec![value; len])));
        assert_eq!(
            run_node(node, &[floats(&flat), weight, bias], FLOAT).unwrap(),
            flat.map(|_| 0.5)
        );
    }
}

#[test]
fn a_layer_norm_s_parameters_broadcast_to_its_input() {
    let mut random = Random::new(1);
    let [input, weight, bias] = [&[2, 3, 5][..], &[3, 1], &[1, 1, 5]].map(|s| random.array(s));
    let run = |weight: &Array| {
        run_node(node("y = LayerNormalization a b c"), &[&input, weight, &bias].map(floats), FLOAT)
    };
    let scaled =
        Kind::Layer(1).standardize(&input).zip(&weight.broadcast_to([2, 3, 5]), |x, w| x * w);
    scaled
        .zip(&bias.broadcast_to([2, 3, 5]), |x, b| x + b)
        .assert_close(&run(&weight).unwrap(), "y");
    assert_refused!(run(&Array::zeros([4])), Shape, ["[4]", "[2, 3, 5]"]);
}

#[test]
fn the_statistics_of_no_values_are_nan() {
    let [rows, columns] = [[2, 0], [0, 2]].map(|shape| floats(&Array::zeros(shape)));
    let ones = floats(&Array::new([2], vec![1.0; 2]));
    let of_batch = [&columns, &ones, &ones, &ones, &ones].map(Clone::clone);
    let of_rows = [rows, floats(&Array::zeros([0]))];
    for outputs in ["z y w", "z w y"] {
        let batch = node(&format!("{outputs} = BatchNormalization a b c d e"));
        let layer = node(&format!("{outputs} = LayerNormalization a b"));
        for (node, inputs) in [(batch.int("training_mode", 1), &of_batch[..]), (layer, &of_rows)] {
            let values = run_node(node, inputs, FLOAT).unwrap().values;
            assert!(values.len() == 2 && values.iter().all(|value| value.is_nan()), "{values:?}");
        }
    }
}
