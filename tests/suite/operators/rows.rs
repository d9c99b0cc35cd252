//! Kernels whose invocations share a line or a tile, at the sizes where the sharing changes.

use inbounds::{AdapterKind, Gpu, GpuOptions, Result, Tensor, ops};

use super::index::{check_top_k, define_permute};
use super::reduce::{REDUCERS, define, define_cumsum, first_largest};
use super::softmax;
use crate::support::{Array, Random, assert_refused, default_limits, gpu, gpus, open_as};

#[test]
fn lines_of_every_length_and_spacing_match_the_definition() {
    let mut random = Random::new(1);
    let shapes = [
        [70, 5, 1],
        [9, 67, 1],
        [3, 1031, 1],
        [1, 16_411, 1],
        [8, 16_411, 1],
        [3, 301, 2],
        [2, 1100, 3],
        [2, 37, 33],
        [1, 530, 20],
        [1, 70, 520],
    ];
    for shape in shapes {
        // Whole numbers, so that sums are exact and there are ties.
        let input = random.array(shape).map(|x| (x * 9.0).round());
        let tensor = input.upload(gpu());
        for (name, apply, join) in [REDUCERS[0], REDUCERS[3]] {
            let result = Array::read(&apply(&tensor, &[1]).unwrap());
            assert!(result == define(&input, &[1], join), "{name} of {shape:?}");
        }
        let found = Array::read(&ops::argmax(&tensor, 1).unwrap());
        assert!(found == define(&input, &[1], first_largest), "argmax of {shape:?}");
        let sums = Array::read(&ops::cumsum(&tensor, 1).unwrap());
        assert!(sums == define_cumsum(&input, 1), "cumsum of {shape:?}");
        // Scaled, so that the tolerance of a small probability is relative too.
        let [want, _] = softmax::define(&input, 1, &input);
        let got = ops::mul(&ops::softmax(&tensor, 1).unwrap(), shape[1] as f64).unwrap();
        want.map(|x| x * shape[1] as f64).assert_matches(&got, "softmax");
    }
}

#[test]
fn terms_that_cancel_their_neighbours_do_not_overflow() {
    for gpu in gpus() {
        let mut terms = [i32::MAX, -i32::MAX].repeat(3000);
        let sum =
            |terms: &[i32]| ops::sum_all(&Tensor::from_slice(gpu, [6000], terms)?)?.to_vec::<i32>();
        terms[5999] += 7;
        assert_eq!(sum(&terms).unwrap(), [7]);
        (terms[5997], terms[5999]) = (0, -1);
        assert_refused!(sum(&terms), InvalidData, ["sum_all", "overflows"]);

        let factors = [2f32.powi(100), 2f32.powi(-100)].repeat(3000);
        let product = ops::prod(&Tensor::from_slice(gpu, [6000], &factors).unwrap(), [0]);
        assert_eq!(product.unwrap().to_scalar::<f32>().unwrap(), 1.0);
    }
}

#[test]
fn transposes_of_every_shape_of_tile_match_the_definition() {
    let cases: [(&[usize], &[usize]); 5] = [
        (&[2, 33, 65], &[0, 2, 1]),
        (&[700, 3], &[1, 0]),
        (&[2, 5, 300], &[0, 2, 1]),
        (&[13, 3, 2, 11], &[2, 3, 1, 0]),
        (&[3, 2, 2, 4, 70], &[0, 3, 1, 4, 2]),
    ];
    for (shape, axes) in cases {
        let input =
            Array::new(shape, (0..shape.iter().product()).map(|i: usize| i as f64).collect());
        for gpu in gpus() {
            let output = Array::read(&ops::permute(&input.upload(gpu), axes).unwrap());
            assert!(output == define_permute(&input, axes), "{shape:?}");
        }
    }
}

#[test]
fn top_k_holds_through_several_selections_and_either_sort() {
    // The last segment is shorter than k; nothing is selected; the picks are too many to merge.
    for (shape, k) in [([2, 32_800], 40), ([3, 2300], 2100), ([1, 40_000], 33_000)] {
        check_top_k(gpu(), &shape, k);
    }
    for (shape, k) in [([2, 5200], 300), ([2, 1300], 600)] {
        check_top_k(gpus()[1], &shape, k);
    }
}

#[test]
fn a_usual_row_takes_a_card_one_launch() {
    let options = GpuOptions::new().check(false).limits(default_limits());
    let gpu: Gpu = open_as(AdapterKind::Discrete, options);
    let launches = |shape: &[usize], work: fn(&Tensor) -> Result<Tensor>| -> usize {
        let input = Tensor::zeros(&gpu, shape).unwrap();
        let (result, profile) = gpu.profile(|| work(&input));
        result.unwrap();
        profile.calls().iter().flat_map(|call| &call.kernels).map(|kernel| kernel.launches).sum()
    };
    for shape in [&[50, 384][..], &[1, 16_000], &[1, 16, 900], &[1, 150, 40]] {
        assert_eq!(launches(shape, |x| ops::sum(x, [1])), 1, "{shape:?}");
        assert_eq!(launches(shape, |x| ops::argmax(x, 1)), 1, "{shape:?}");
        assert_eq!(launches(shape, |x| ops::softmax(x, 1)), 1, "{shape:?}");
        assert_eq!(launches(shape, |x| ops::cumsum(x, 1)), 1, "{shape:?}");
    }
    assert_eq!(launches(&[1, 8, 240, 250], ops::global_avg_pool2d), 1);
    assert!(launches(&[2, 14_400], |x| Ok(ops::top_k(x, 2000)?.0)) <= 6);
}
