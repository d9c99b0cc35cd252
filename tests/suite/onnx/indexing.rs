//! The operators that take indices, and padding, at sizes that the tiny device must split.

use super::builder::{FLOAT, INT64, UINT8, node};
use super::{floats, integers, run_node, scalar, vector};
use crate::operators::index::{define_gather, define_permute, define_top_k, tabulate};
use crate::support::{Array, Random, assert_refused, indices};

/// Indices into an axis of `len`, half of them from its end.
fn signed(random: &mut Random, shape: &[usize], len: usize) -> Array {
    random.array(shape).map(|value| (value * 0.999 * len as f64).floor())
}

fn position(index: f64, len: usize) -> usize {
    index.rem_euclid(len as f64) as usize
}

#[test]
fn elements_and_tuples_are_gathered() {
    let mut random = Random::new(1);
    let (data, picks) = (random.array([5, 40, 7]), signed(&mut random, &[4, 70, 6], 40));
    let got = run_node(
        node("y = GatherElements a b").int("axis", -2),
        &[floats(&data), integers(&picks)],
        FLOAT,
    );
    let element = |at: Vec<usize>| data[[at[0], position(picks[[at[0], at[1], at[2]]], 40), at[2]]];
    assert_eq!(got.unwrap(), tabulate(&picks.shape, element));

    let picks = signed(&mut random, &[5, 33, 1], 40);
    let got = run_node(
        node("y = GatherND a b").int("batch_dims", 1),
        &[floats(&data), integers(&picks)],
        FLOAT,
    );
    let element = |at: Vec<usize>| data[[at[0], position(picks[[at[0], at[1], 0]], 40), at[2]]];
    assert_eq!(got.unwrap(), tabulate(&[5, 33, 7], element));
}

#[test]
fn updates_that_meet_are_applied_in_order() {
    let mut random = Random::new(2);
    let (data, picks) = (random.array([30, 40]), signed(&mut random, &[35, 37], 30));
    let mut updates = random.array([35, 37]);
    updates.values[5] = f64::NAN;
    let replace: fn(f64, f64) -> f64 = |_, new| new;
    let least = |old: f64, new| if old.is_nan() || old < new { old } else { new };
    for (reduction, combine) in [("none", replace), ("add", |old, new| old + new), ("min", least)] {
        let mut expected = data.clone();
        for at in indices(picks.dims::<2>()) {
            let target = [position(picks[at], 30), at[1]];
            expected[target] = combine(expected[target], updates[at]);
        }
        let inputs = [floats(&data), integers(&picks), floats(&updates)];
        let got = run_node(
            node("y = ScatterElements a b c").text("reduction", reduction),
            &inputs,
            FLOAT,
        );
        expected.assert_close(&got.unwrap(), reduction);
    }
}

#[test]
fn a_scattered_integer_never_wraps() {
    let twice = integers(&Array::zeros([2, 1]));
    let scatter = |reduction, data, updates, element| {
        let node = node("y = ScatterND a b c").text("reduction", reduction);
        run_node(node, &[data, twice.clone(), updates], element).map(|y| y.values[0])
    };
    let product = |old: i64| scatter("mul", vector(&[old]), vector(&[1i64 << 15, 1 << 15]), INT64);
    assert_eq!(product(-2).unwrap(), f64::from(i32::MIN));
    assert_refused!(product(2), InvalidData, ["does not fit"]);
    assert_refused!(
        scatter("add", vector(&[200u8]), vector(&[50u8, 6]), UINT8),
        InvalidData,
        ["u8"]
    );
    let sum = scatter("add", vector(&[i64::from(i32::MAX)]), vector(&[0i64, 1]), INT64);
    assert_refused!(sum, InvalidData, ["does not fit"]);
}

#[test]
fn a_bad_index_is_named_with_its_axis() {
    let data = floats(&Array::zeros([3, 5]));
    let tuples = |values: [f64; 2]| integers(&Array::new([1, 2], values.into()));
    let gather = |tuples| run_node(node("y = GatherND a b"), &[data.clone(), tuples], FLOAT);
    assert_refused!(gather(tuples([-3.0, -6.0])), InvalidData, ["index -6", "axis 1", "-5..5"]);
    assert_refused!(gather(vector(&[0i64; 3])), Shape, ["[3]", "[3, 5]"]);
    let inputs = [data.clone(), tuples([3.0, 0.0]), vector(&[1.0f32])];
    assert_refused!(
        run_node(node("y = ScatterND a b c"), &inputs, FLOAT),
        InvalidData,
        ["index 3", "length 3"]
    );
}

#[test]
fn nonzero_counts_a_nan_and_neither_zero() {
    let kinds = [0.0, -0.0, f64::NAN, -2.0];
    let data = Random::new(3).array([3, 25, 40]).map(|value| kinds[(value * 2.0 + 2.0) as usize]);
    let found: Vec<_> = indices(data.dims::<3>()).filter(|&at| data[at] != 0.0).collect();
    let got = run_node(node("y = NonZero a"), &[floats(&data)], INT64).unwrap();
    assert_eq!(got, tabulate(&[3, found.len()], |at| found[at[1]][at[0]] as f64));
    assert_eq!(
        run_node(node("y = NonZero a"), &[vector::<f32>(&[])], INT64).unwrap().shape,
        [1, 0]
    );
}

#[test]
fn the_smallest_along_any_axis_keep_their_order() {
    let data = Random::new(4).array([300, 3]).map(|value| (value * 20.0).round());
    let [_, order] = define_top_k(&define_permute(&data, &[1, 0]).map(|value| -value), 40);
    let node = node("values y = TopK a b").int("axis", 0).int("largest", 0);
    let got = run_node(node, &[floats(&data), vector(&[40i64])], INT64);
    assert_eq!(got.unwrap(), define_permute(&order, &[1, 0]));
}

#[test]
fn borders_and_tiles_repeat_the_input() {
    let data = Random::new(5).array([400, 4]);
    for (mode, columns) in [
        ("reflect", [2, 3, 2, 1, 0, 1, 2]),
        ("edge", [0, 0, 0, 0, 0, 1, 2]),
        ("wrap", [0, 1, 2, 3, 0, 1, 2]),
    ] {
        let inputs = [floats(&data), vector(&[-1i64, 4, 0, 0])];
        let columns = [&columns[..], &[3]].concat();
        let expected =
            define_gather(&define_gather(&data, 1, &columns), 0, &Vec::from_iter(1..400));
        assert_eq!(
            run_node(node("y = Pad a b").text("mode", mode), &inputs, FLOAT).unwrap(),
            expected
        );
    }
    let pad = |pads: [i64; 4]| {
        run_node(node("y = Pad a b c"), &[floats(&data), vector(&pads), scalar(9.0f32)], FLOAT)
    };
    let element = |at: Vec<usize>| if at[0] < 2 { 9.0 } else { data[[at[0] - 2, at[1] + 1]] };
    assert_eq!(pad([2, -1, 0, 0]).unwrap(), tabulate(&[402, 3], element));
    assert_refused!(pad([0, -3, 0, -2]), Shape, ["-3", "axis 1"]);
    assert_refused!(pad([i64::MAX; 4]), TooLarge, ["elements"]);

    let got = run_node(node("y = Tile a b"), &[floats(&data), vector(&[2i64, 3])], FLOAT);
    assert_eq!(got.unwrap(), tabulate(&[800, 12], |at| data[[at[0] % 400, at[1] % 4]]));
}
