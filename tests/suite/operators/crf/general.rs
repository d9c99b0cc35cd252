//! `MeanField`: any kernels, features and normalisations.

use inbounds::ops::CrfNormalization::{self, After, Before, Symmetric};
use inbounds::ops::{CrfKernel, MeanField};
use inbounds::{Gpu, GpuOptions, Result, Tensor};

use super::definition::{General, Term, inputs_for};
use super::{USUAL, scene};
use crate::support::{
    Array, Random, assert_refused, bits, check_gradients, gpu, gpus, on_threads, open, tiny_limits,
};

const NORMALIZATIONS: [CrfNormalization; 4] = [CrfNormalization::None, Before, After, Symmetric];

/// Multiples of 2⁻¹⁰ within `±size`, which `f32` holds exactly.
fn values(random: &mut Random, shape: &[usize], size: f64) -> Array {
    random.array(shape).map(|value| (value * size * 1024.0).round() / 1024.0)
}

/// A kernel over so many random `channels` of images of `[N, H, W]`, each with its own theta.
fn term(place: Option<[f64; 2]>, channels: usize, [batch, height, width]: [usize; 3]) -> Term {
    // The more there are, the wider they must be for pixels to meet.
    let theta = |channel: usize| (0.3 + 0.2 * channels as f64) * (1.0 + 0.3 * (channel % 3) as f64);
    let features =
        values(&mut Random::new(channels as u64), &[batch, channels, height, width], 1.0);
    let thetas = (0..channels).map(theta).collect();
    Term {
        place,
        features,
        thetas,
        normalization: After,
        weight: Some(2.0),
        like_pydensecrf: false,
    }
}

/// The logits, and then a matrix for each kernel that has no weight.
fn inputs(crf: &General, labels: usize, [batch, height, width]: [usize; 3]) -> Vec<Array> {
    let mut random = Random::new(labels as u64);
    let logits = values(&mut random, &[batch, labels, height, width], 2.0);
    let matrices = crf.terms.iter().filter(|term| term.weight.is_none());
    [logits].into_iter().chain(matrices.map(|_| values(&mut random, &[labels; 2], 1.0))).collect()
}

#[track_caller]
fn check(gpus: &[&Gpu], terms: Vec<Term>, labels: usize, size: [usize; 3]) {
    let kinds = terms.iter().map(|term| (term.place, term.thetas.len(), term.normalization));
    let what = format!("{:?} on {size:?}", kinds.collect::<Vec<_>>());
    let crf = General { terms, iterations: 2 };
    let inputs = inputs(&crf, labels, size);
    let (logits, messages) = (crf.define(&inputs), crf.define_messages(&inputs));
    for gpu in gpus {
        let tensors: Vec<_> = inputs.iter().map(|input| input.upload(gpu)).collect();
        let built = crf.build(&tensors).unwrap();
        logits.assert_matches(&built.infer(&tensors[0], crf.iterations).unwrap(), &what);
        messages.assert_matches(&built.messages(&tensors[0]).unwrap(), &what);
    }
}

#[test]
fn each_normalisation_with_a_weight_and_with_a_matrix() {
    let size = [2, 7, 9];
    for normalization in NORMALIZATIONS {
        let spatial =
            Term { normalization, weight: Some(-0.25), ..term(Some([1.5, 0.7]), 0, size) };
        let bilateral = Term { normalization, weight: None, ..term(Some([2.0, 3.1]), 1, size) };
        check(&[gpu()], vec![spatial, bilateral], 5, size);
    }
}

#[test]
fn one_to_sixteen_features() {
    let size = [2, 5, 7];
    for channels in [1, 2, 3, 6, 8, 12, 16] {
        let own = Term { normalization: Symmetric, ..term(None, channels, size) };
        check(&[gpu()], vec![own], 3, size);
    }
    check(&[gpu()], vec![Term { weight: None, ..term(Some([9.0, 7.0]), 14, size) }], 6, size);
}

#[test]
fn many_features_are_read_in_the_smallest_bindings() {
    let mut limits = tiny_limits();
    limits.binding_bytes = 1024;
    let (smallest, size) = (open(GpuOptions::new().limits(limits)), [1, 3, 7]);
    let own = Term { normalization: Symmetric, weight: None, ..term(None, 8, size) };
    check(&[gpus()[1], &smallest], vec![own], 5, size);
}

/// Each feature then takes a word of the key.
#[test]
fn features_may_be_as_large_as_their_limit() {
    let size = [1, 1, 12];
    let mut own = Term { thetas: vec![1.0; 16], ..term(None, 16, size) };
    for (i, value) in own.features.values.iter_mut().enumerate() {
        // Groups of three points, each group in a corner of its own.
        let (channel, point) = (i / 12, i % 12);
        let sign = [1, -1, [1, -1][channel % 2], [-1, 1][channel / 8]][point / 3];
        *value = f64::from(sign * ((1 << 24) - i32::from(channel == point)));
    }
    check(&[gpu()], vec![own], 2, size);
}

/// Only a pixel on a face of its simplex shows the roundings, and these random features give none.
#[test]
fn a_lattice_like_pydensecrfs_has_the_vertices_of_its_padding() {
    let like = |channels, size| Term { like_pydensecrf: true, ..term(None, channels, size) };
    for (channels, size) in [(1, [2, 5, 7]), (2, [2, 4, 7]), (4, [3, 1, 63]), (16, [1, 3, 3])] {
        let own = like(channels, size);
        let gap = (own.thetas[0] * 8.0).round() / 8.0;
        // They leave the origin empty.
        let features = own.features.map(|x| x + x.signum() * gap);
        check(&gpus(), vec![Term { features, ..own }], 3, size);
    }
    // Here `f32` would lose the fractions, so positions stay exact.
    let (size, near) = ([2, 4, 7], like(1, [2, 4, 7]));
    let far = Term { features: near.features.map(|x| x + 8192.0), thetas: vec![0.01], ..near };
    check(&[gpu()], vec![far], 3, size);
}

#[test]
fn each_channel_has_a_range_of_its_own() {
    let size = [3, 5, 7];
    let mut own = term(None, 2, size);
    for (i, value) in own.features.values.iter_mut().enumerate() {
        *value *= [2f64.powi(40), 2f64.powi(-40)][i / 35 % 2];
    }
    own.thetas = vec![2f64.powi(38), 2f64.powi(-42)];
    check(&[gpu()], vec![own], 2, size);
}

#[test]
fn no_kernels_many_kernels_and_no_pixels() {
    check(&gpus(), Vec::new(), 3, [2, 3, 5]);
    for size in [[2, 3, 5], [1, 1, 1], [0, 3, 5], [2, 0, 5]] {
        let terms = NORMALIZATIONS.into_iter().cycle().zip(0..5).map(|(normalization, i)| {
            let own = term((i % 2 == 0).then_some([2.0, 1.0]), [0, 1, 1, 2, 0][i], size);
            Term { normalization, weight: (i < 3).then_some(0.5), ..own }
        });
        check(&[gpu()], terms.collect(), 3, size);
    }
}

#[test]
fn each_of_a_batch_of_large_images_has_its_own_lattice() {
    let size = [2, 1, (1 << 17) + 1];
    check(&[gpu()], vec![term(None, 1, size)], 2, size);
}

#[test]
fn gradients_go_to_the_logits_and_to_each_matrix() {
    let size = [2, 2, 3];
    let terms = NORMALIZATIONS.into_iter().zip([None, Some(1.5), None, None]).enumerate();
    let terms = terms.map(|(i, (normalization, weight))| Term {
        normalization,
        weight,
        ..term(None, [1, 2, 1, 6][i], size)
    });
    for terms in [terms.collect(), vec![term(None, 2, size)], Vec::new()] {
        let crf = General { terms, iterations: 2 };
        check_gradients("MeanField", &inputs(&crf, 3, size), |a| crf.define(a), |t| crf.apply(t));
    }
}

#[test]
fn its_lattices_serve_many_calls_and_threads_with_the_bits_of_dense_crf() {
    let arrays = inputs_for(&mut Random::new(1), scene([2, 9, 11]), 5);
    let mut t = arrays.each_ref().map(|input| input.upload(gpu()));
    t[3] = super::definition::diagonal(5, 1.0).upload(gpu());
    let [alpha, beta, gamma] = USUAL.thetas;
    let kernels = [
        CrfKernel::spatial(gamma, gamma).compatibility(&t[1]),
        CrfKernel::bilateral(alpha, alpha, &t[4], &[beta; 3]).compatibility(&t[2]),
    ];
    let crf = MeanField::new(gpu(), t[0].shape(), &kernels).unwrap();
    let expected = bits(&USUAL.apply(&t).unwrap());
    on_threads(3, |_| {
        for _ in 0..2 {
            assert_eq!(bits(&crf.infer(&t[0], USUAL.iterations).unwrap()), expected);
        }
    });
}

const SHAPE: [usize; 4] = [1, 3, 2, 4];

fn full(shape: &[usize], value: f32) -> Tensor {
    Tensor::full(gpu(), shape, value).unwrap()
}

/// With `kernel` in second place.
fn build(kernel: CrfKernel) -> Result<MeanField> {
    MeanField::new(gpu(), SHAPE, &[CrfKernel::spatial(1, 1), kernel])
}

#[test]
fn a_bad_kernel_is_named() {
    let over = |channels, value, thetas: &[f64]| {
        build(CrfKernel::features(&full(&[1, channels, 2, 4], value), thetas))
    };
    for theta in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        let says = [&format!("a theta of kernel 1 is {theta:?}"), "MeanField::new"];
        assert_refused!(over(2, 0.0, &[1.0, theta]), InvalidArgument, says);
        assert_refused!(build(CrfKernel::spatial(1, theta)), InvalidArgument, says);
    }
    assert_refused!(over(0, 0.0, &[]), InvalidArgument, ["kernel 1 has no features"]);
    assert_refused!(over(17, 0.0, &[1.0; 17]), TooLarge, ["17 features", "limit is 16"]);
    let too_many = CrfKernel::bilateral(1, 1, &full(&[1, 15, 2, 4], 0.0), &[1.0; 15]);
    assert_refused!(build(too_many), TooLarge, ["17 features"]);
    assert_refused!(over(2, 0.0, &[1.0]), Shape, ["kernel 1's features", "[1, 1, 2, 4]", "thetas"]);
    assert_refused!(
        over(1, f32::NAN, &[1.0]),
        InvalidData,
        ["kernel 1's features at [0, 0, 0, 0]"]
    );
    assert_refused!(over(2, -2e7, &[2.0, 1.0]), TooLarge, ["channel 1 of kernel 1", "2^24"]);

    let spatial = || CrfKernel::spatial(1, 1);
    for weight in [f64::NAN, -2e12] {
        assert_refused!(build(spatial().weight(weight)), InvalidArgument, ["weight", "±1e12"]);
        let matrix = full(&[3, 3], weight as f32);
        let says = ["kernel 1's compatibility at [0, 0]", "±1e12"];
        assert_refused!(build(spatial().compatibility(&matrix)), InvalidData, says);
    }
    let matrix = full(&[3], 0.0);
    assert_refused!(build(spatial().compatibility(&matrix)), Shape, ["compatibility", "[3, 3]"]);
}

#[test]
fn bad_shapes_and_values_are_named() {
    let new = |shape: &[usize], kernels: &[CrfKernel]| MeanField::new(gpu(), shape, kernels);
    assert_refused!(new(&[3, 4], &[]), Shape, ["[N, L, H, W]"]);
    assert_refused!(new(&[1, 0, 2, 2], &[]), Shape, ["0 labels"]);
    assert_refused!(new(&[1, 4097, 2, 2], &[]), TooLarge, ["4096"]);
    assert_refused!(new(&[1, 2, usize::MAX, 2], &[]), TooLarge, ["elements"]);
    let spatial = [CrfKernel::spatial(1, 1)];
    assert_refused!(new(&[1, 2, 1, 1 << 21], &spatial), TooLarge, ["on a side", "tiles"]);
    let many = [CrfKernel::features(&full(&[0, 16, 1, 100_000_000], 0.0), &[1.0; 16])];
    assert_refused!(new(&[0, 2, 1, 100_000_000], &many), TooLarge, ["94741925 pixels"]);

    let crf = build(CrfKernel::spatial(2, 2)).unwrap();
    assert_refused!(crf.infer(&full(&SHAPE, 0.0), 1001), TooLarge, ["iterations"]);
    assert_refused!(crf.infer(&full(&[1, 3, 4, 2], 0.0), 1), Shape, ["logits", "[1, 3, 2, 4]"]);
    assert_refused!(crf.infer(&full(&SHAPE, f32::NAN), 1), InvalidData, ["logits", "finite"]);
    assert_refused!(crf.messages(&full(&SHAPE, 2e6)), InvalidData, ["probabilities", "±1e6"]);
    let messages = crf.messages(&full(&SHAPE, 0.5).tracked()).unwrap();
    assert_refused!(messages.backward_with(&full(&SHAPE, 1.0)), InvalidArgument, ["no gradient"]);
}
