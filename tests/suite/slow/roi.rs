//! ROI operators past one binding, one buffer and the loop cap.

use crate::operators::roi::definition::{ADAPTIVE, AVERAGE, KINDS, MAX, Operator};
use crate::operators::roi::definition::{random_rois, rows};
use crate::support::{Random, gpu};

#[test]
#[ignore = "slow"]
fn one_bin_covers_a_plane_larger_than_a_binding() {
    let mut random = Random::new(1);
    let mut input = random.array([1, 1, 6000, 6000]);
    input.values.iter_mut().for_each(|value| *value = value.abs());
    input[[0, 0, 5990, 17]] = 2.0;
    let rois = rows(&[[0.0, 0.0, 0.0, 5999.0, 5999.0], [0.0, 5890.3, 5500.6, 6010.0, 5700.2]]);
    // In proportion to the bins' areas, so that every cell's gradient is well above the tolerance.
    let mut upstream = random.array([2, 1, 1, 1]);
    upstream.values = vec![3.6e7, -1e4];
    for kind in [MAX, AVERAGE, ADAPTIVE] {
        Operator::new(kind, [1, 1], 1.0).check_with(&[gpu()], &input, &rois, &upstream);
    }
}

#[test]
#[ignore = "slow"]
fn a_map_larger_than_a_buffer() {
    let input = Random::new(2).array([2, 380, 300, 300]);
    let rois = rows(&[
        [0.0, 10.5, 20.25, 400.0, 300.0],
        [1.0, 4400.0, 4500.0, 4900.0, 4850.0],
        [1.0, 2000.0, -50.0, 2100.0, 4900.0],
    ]);
    for kind in [MAX, ADAPTIVE] {
        Operator::new(kind, [7, 7], 0.0625).check(&[gpu()], &input, &rois);
    }
}

#[test]
#[ignore = "slow"]
fn three_hundred_thousand_rois() {
    let (mut random, map) = (Random::new(3), [2, 2, 12, 17]);
    let (input, rois) = (random.array(map), random_rois(&mut random, 300_000, map, 0.25));
    for kind in KINDS {
        Operator::new(kind, [2, 2], 0.25).check(&[gpu()], &input, &rois);
    }
}
