pub mod definition;
mod faults;
pub mod position_sensitive;
pub mod sampled_max;

use definition::{ADAPTIVE, AVERAGE, KINDS, Kind, MAX, Operator, random_rois, rows};
use inbounds::ops::PoolMode;
use inbounds::{GpuOptions, internals};
use proptest::prelude::*;

use crate::support::{Array, Random, gpu, gpus, open, seeded};

fn kinds() -> impl Strategy<Value = Kind> {
    let modes = prop::sample::select(&[PoolMode::Max, PoolMode::Average][..]);
    let pads = prop::sample::select(&[0.0, 0.25, 0.1, -0.2][..]);
    prop_oneof![
        (modes, pads).prop_map(|(mode, pad_ratio)| Kind::Pool { mode, pad_ratio }),
        (prop::option::weighted(0.6, 1..6usize), any::<bool>())
            .prop_map(|(ratio, aligned)| Kind::Align { ratio, aligned }),
    ]
}

fn scales() -> impl Strategy<Value = f64> {
    prop::sample::select(vec![1.0, 0.5, 0.0625, 0.1, 0.3, 1.0 / 3.0, 1.7])
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_shape_matches_the_definition(
        kind in kinds(),
        map in [1..3usize, 1..20usize, 1..20usize, 1..28usize],
        size in [1..6usize, 1..6usize],
        count in 1..12usize,
        scale in scales(),
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        // Few distinct values, so that maxima tie.
        let input = random.array(map).map(|value| (4.0 * value).round());
        let rois = random_rois(&mut random, count, map, scale);
        Operator::new(kind, size, scale).check(&gpus(), &input, &rois);
    }

    /// Whole coordinates put many edges on halves, and many samples on the map's limits.
    #[test]
    fn roundings_fall_as_they_do_in_f64(
        kind in kinds(), size in [1..8usize, 1..8usize], scale in scales(), seed: u64,
    ) {
        let (mut random, map) = (Random::new(seed), [2, 1, 9, 13]);
        let rois = random_rois(&mut random, 300, map, scale).map(f64::round);
        Operator::new(kind, size, scale).check(&[gpu()], &random.array(map), &rois);
    }

    /// Only the edge or the sample in the middle of such a box is near the map.
    #[test]
    fn huge_boxes_keep_their_small_parts(size in [1..8usize, 1..8usize], seed: u64) {
        let mut random = Random::new(seed);
        let rois: Vec<_> = (0..100).map(|_| {
            let [[y1, y2], [x1, x2]] = size.map(|parts| {
                let unit = (random.pick(1..1000) as f64) * 2f64.powi(random.pick(8..100) as i32);
                let before = random.pick(0..2 * parts + 1) as f64;
                let near = random.between(0.0, 9.0);
                [near - before * unit, near + (2.0 * parts as f64 - before) * unit]
            });
            [0.0, x1, y1, x2, y2]
        }).collect();
        let input = random.array([1, 1, 9, 11]);
        for kind in [MAX, AVERAGE, Kind::Align { ratio: Some(1), aligned: true }] {
            Operator::new(kind, size, 1.0).check(&[gpu()], &input, &rows(&rois));
        }
    }
}

#[test]
fn the_largest_boxes_are_split_exactly() {
    let input = Array::new([1, 1, 1, 4], vec![1.0, 2.0, 4.0, 6.0]).upload(gpu());
    let rois = rows(&[[0.0, -3e38, 0.0, 3e38, 0.0]]).upload(gpu());
    for scale in [1.0, 0.1, 1e30] {
        // The halves meet in cell 0.
        let halves = Operator::new(AVERAGE, [1, 2], scale).forward(&input, &rois).unwrap();
        Array::new([1, 1, 1, 2], vec![1.0, 3.25]).assert_matches(&halves, "halves");
    }
    let rois = rows(&[[0.0, -3e38, -3e38, 3e38, 3e38], [0.0, 0.0, 0.0, 3e38, 1e9]]).upload(gpu());
    let diluted = Operator::new(ADAPTIVE, [2, 3], 1.0).forward(&input, &rois).unwrap();
    Array::zeros([2, 1, 2, 3]).assert_matches(&diluted, "the map is a speck in these bins");
}

#[test]
fn sample_counts_have_no_cap() {
    // Large values, so that the map's small share of a bin is still well above the tolerance.
    let input = Random::new(1).array([1, 1, 5, 7]).map(|value| (1e9 * (value + 2.0)) as f32 as f64);
    let rois = rows(&[[0.0, -70_001.5, 0.3, 90_000.25, 4.0], [0.0, 1.0, -3e5, 5.5, 3.0]]);
    Operator::new(ADAPTIVE, [2, 3], 1.0).check(&gpus(), &input, &rois);

    let rois = rows(&[[0.0, -2.5, 0.3, 9.0, 4.0], [0.0, 6.0, 3.0, 1.0, 3.0]]);
    let many = Kind::Align { ratio: Some(300), aligned: true };
    Operator::new(many, [2, 3], 1.0).check(&gpus(), &input, &rois);
}

#[test]
fn the_highest_sampling_ratio_integrates_a_ramp() {
    let input = Array::new([1, 1, 1, 9], (0..9).map(f64::from).collect()).upload(gpu());
    let rois = rows(&[[0.0, 1.5, 0.0, 7.5, 1.0]]).upload(gpu());
    let most = Operator::new(Kind::Align { ratio: Some(65_536), aligned: true }, [1, 3], 1.0);
    let means = Array::new([1, 1, 1, 3], vec![2.0, 4.0, 6.0]);
    means.assert_matches(&most.forward(&input, &rois).unwrap(), "means");
}

#[test]
fn samples_far_apart_on_a_long_map_keep_their_fractions() {
    let (mut random, map) = (Random::new(2), [1, 1, 2, 300_000]);
    let (input, rois) = (random.array(map), random_rois(&mut random, 20, map, 0.3));
    let sparse = Kind::Align { ratio: Some(5), aligned: true };
    Operator::new(sparse, [1, 3], 0.3).check(&[gpu()], &input, &rois);
}

#[test]
fn values_that_are_not_finite_stay_in_their_bins() {
    let (mut random, map) = (Random::new(3), [1, 3, 12, 14]);
    let mut input = random.array(map).map(|value| value - 2.0);
    input.values[..12 * 14].fill(f64::NEG_INFINITY);
    for (cell, value) in [([1, 3, 4], f64::NAN), ([1, 4, 2], f64::NAN), ([2, 8, 9], f64::INFINITY)]
    {
        input[[0, cell[0], cell[1], cell[2]]] = value;
    }
    let rois = rows(&[[0.0, 0.2, 0.1, 13.3, 11.4], [0.0, 1.3, 2.2, 5.1, 6.4]]);
    let mut upstream = random.array([2, 3, 3, 2]);
    upstream[[1, 2, 1, 1]] = f64::NAN;
    for kind in KINDS {
        Operator::new(kind, [3, 2], 1.0).check_with(&gpus(), &input, &rois, &upstream);
    }
}

#[test]
fn the_first_maximum_wins_however_a_bin_is_split() {
    let mut input = Array::zeros([1, 2, 3, 150]).map(|_| -1.0);
    (input[[0, 0, 0, 140]], input[[0, 0, 1, 2]]) = (-0.0, 0.0);
    Operator::new(MAX, [1, 1], 1.0).check(&gpus(), &input, &rows(&[[0.0, 0.0, 0.0, 149.0, 2.0]]));
}

#[test]
fn empty_tensors_work() {
    let rois = rows(&[[0.0, -1.0, -1.0, 3.0, 3.0]]);
    for operator in KINDS.map(|kind| Operator::new(kind, [2, 3], 1.0)) {
        for channels in [2, 34] {
            for map in [[0, channels, 4, 4], [1, 0, 4, 4], [1, channels, 0, 4], [1, channels, 4, 0]]
            {
                operator.check(&gpus(), &Array::zeros(map), &rois);
            }
            operator.check(&gpus(), &Random::new(4).array([1, channels, 4, 4]), &rows(&[]));
        }
    }
}

#[test]
fn many_rois_fit_a_small_budget_and_compile_nothing_new() {
    let gpu = open(GpuOptions::new().memory_budget(256 << 10));
    let mut random = Random::new(5);
    for operator in [MAX, ADAPTIVE].map(|kind| Operator::new(kind, [2, 2], 1.0)) {
        operator.check(&[&gpu], &random.array([1, 1, 3, 3]), &rows(&[]));
        let (compiled, map) = (internals::compiled_pipelines(&gpu), [3, 1, 17, 21]);
        operator.check(&[&gpu], &random.array(map), &random_rois(&mut random, 1100, map, 1.0));
        assert_eq!(internals::compiled_pipelines(&gpu), compiled);
    }
}

/// With more outputs than cells, a software driver pools channels in groups of 64, and in pairs.
#[test]
fn many_channels_keep_their_own_maxima() {
    let mut random = Random::new(6);
    for (channels, size) in [(16, [3, 5]), (32, [3, 5]), (69, [4, 3]), (134, [3, 3])] {
        let map = [2, channels, 6, 9];
        let mut input = random.array(map).map(|value| (2.0 * value).round());
        input.values[..6 * 9].fill(f64::NEG_INFINITY);
        for value in [f64::NAN, f64::INFINITY, -0.0].repeat(10) {
            let cell = random.pick(6 * 9..input.values.len());
            input.values[cell] = value;
        }
        let mut rois = random_rois(&mut random, 24, map, 0.5);
        (rois[[3, 0]], rois[[9, 2]]) = (2.0, f64::NAN);
        Operator::new(MAX, size, 0.5).check(&[gpu()], &input, &rois);
    }
    // Small enough for the same kernels under tiny limits, which split them.
    let map = [1, 34, 2, 3];
    let rois = random_rois(&mut random, 5, map, 1.0);
    Operator::new(MAX, [2, 3], 1.0).check(&gpus(), &random.array(map), &rois);
}

#[test]
fn gradients_of_many_rois_add_up_in_one_cell_of_each_channel() {
    let (count, size) = (3000, [7, 7]);
    for channels in [5, 6] {
        let input = Random::new(8).array([1, channels, 2, 2]);
        let upstream = Array::zeros([count, channels, 7, 7]).map(|_| f64::from(0.7f32));
        let rois = Array::zeros([count, 5]);
        Operator::new(MAX, size, 1.0).check_with(&[gpu()], &input, &rois, &upstream);
    }
}

/// Most tiles meet no ROI of most words, and the last word is not whole.
#[test]
fn small_rois_scattered_over_a_large_map() {
    let mut random = Random::new(9);
    let mut scene = |map: [usize; 4], count: usize| {
        let mut row = |_| {
            let [x, y] = [map[3], map[2]].map(|size| random.between(-2.0, size as f64));
            let [width, height] = [(); 2].map(|()| random.between(0.0, 4.0));
            [random.pick(0..map[0]) as f64, x, y, x + width, y + height]
        };
        let rois = rows(&(0..count).map(&mut row).collect::<Vec<_>>());
        (random.array(map), rois)
    };
    let (input, rois) = scene([2, 5, 43, 70], 141);
    for kind in KINDS {
        Operator::new(kind, [2, 1], 1.0).check(&[gpu()], &input, &rois);
    }
    // Under tiny limits, launches start and end within a word.
    let (input, rois) = scene([1, 1, 10, 19], 70);
    Operator::new(AVERAGE, [1, 1], 1.0).check(&gpus(), &input, &rois);
}
