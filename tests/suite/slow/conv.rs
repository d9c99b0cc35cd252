//! Convolution and linear past the limits of one binding, one buffer, one grid and one loop.

use std::collections::BTreeSet;

use inbounds::ops::{self, Conv2d};
use inbounds::{GpuOptions, Limits, Tensor};

use crate::operators::conv::definition::{LAYER, Layer};
use crate::support::{Array, Random, gpu, indices, open};

const SAME: Layer = Layer { kernel: [3, 3], padding: [1; 4], ..LAYER };

/// Seeded values in −1..1 that are computed when asked for, since f64 copies would take gigabytes.
#[derive(Clone, Copy)]
struct Field {
    shape: [usize; 4],
    seed: u64,
}

fn flat(shape: [usize; 4], at: [usize; 4]) -> usize {
    ((at[0] * shape[1] + at[1]) * shape[2] + at[2]) * shape[3] + at[3]
}

fn noise(seed: u64, index: usize) -> f32 {
    let mixed = (index as u64 + (seed << 40)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    (mixed >> 40) as f32 / (1 << 23) as f32 - 1.0
}

impl Field {
    fn at(self, at: [usize; 4]) -> f64 {
        f64::from(noise(self.seed, flat(self.shape, at)))
    }

    fn upload(self) -> Tensor {
        let values: Vec<_> =
            (0..self.shape.iter().product()).map(|i| noise(self.seed, i)).collect();
        Tensor::from_slice(gpu(), self.shape, &values).unwrap()
    }
}

/// Indices at the ends of `0..len`, on both sides of where halving cuts it, and around 65,535.
fn edges(len: usize) -> Vec<usize> {
    let cuts = (0..=16).map(|part| len * part / 16).chain([65_535, 65_536]);
    cuts.flat_map(|cut| [cut.wrapping_sub(1), cut]).filter(|&index| index < len).collect()
}

/// Compares `tensor` with `want` at its corners, where its bindings and buffers end, and at
/// `count` more places, of whose coordinates most are edges.
fn check(
    what: &str,
    tensor: &Tensor,
    shape: [usize; 4],
    count: usize,
    want: impl Fn([usize; 4]) -> f64,
) {
    let values = tensor.to_vec::<f32>().unwrap();
    assert_eq!(values.len(), shape.iter().product::<usize>(), "{what}");
    assert!(values.iter().all(|value| value.is_finite()), "{what}");
    let (mut random, edges) = (Random::new(1), shape.map(edges));
    let mut coordinate = |axis: usize| match random.pick(0..3) {
        0 => random.pick(0..shape[axis]),
        _ => edges[axis][random.pick(0..edges[axis].len())],
    };
    let mut places: BTreeSet<_> = (0..count).map(|_| [0, 1, 2, 3].map(&mut coordinate)).collect();
    places.extend(indices([2; 4]).map(|ends| [0, 1, 2, 3].map(|a| ends[a] * (shape[a] - 1))));
    let binding = Limits::webgpu().binding_bytes as usize / 4;
    for index in (binding..values.len()).step_by(binding).flat_map(|end| [end - 1, end]) {
        let [_, c, h, w] = shape;
        places.insert([index / (c * h * w), index / (h * w) % c, index / w % h, index % w]);
    }
    let sampled = |value: &dyn Fn([usize; 4]) -> f64| {
        Array::new([places.len()], places.iter().map(|&at| value(at)).collect())
    };
    sampled(&want).assert_close(&sampled(&|at| values[flat(shape, at)].into()), what);
}

/// Checks a layer of stride 1 and one group, and its gradients if `with_gradients`.
fn check_layer(layer: Layer, with_gradients: bool) {
    let Layer { images, channels, filters, size, kernel, padding, .. } = layer;
    let out = layer.output_size().unwrap();
    let fields @ [input, weight, bias, upstream] = [
        Field { shape: [images, channels, size[0], size[1]], seed: 1 },
        Field { shape: [filters, channels, kernel[0], kernel[1]], seed: 2 },
        Field { shape: [1, filters, 1, 1], seed: 3 },
        Field { shape: [images, filters, out[0], out[1]], seed: 4 },
    ];
    let is_linear = size == [1, 1] && padding == [0; 4];
    let shaped = |field: Field, rank| match (rank, is_linear) {
        (1, _) => field.upload().reshape([filters]).unwrap(),
        (_, true) => field.upload().reshape(&field.shape[..2]).unwrap(),
        (_, false) => field.upload(),
    };
    let tensors = [(input, 4), (weight, 4), (bias, 1)].map(|(f, rank)| shaped(f, rank).tracked());
    let output = match is_linear {
        true => ops::linear(&tensors[0], &tensors[1], Some(&tensors[2])).unwrap(),
        false => layer.apply(&tensors).unwrap(),
    };

    // The cell that lies `ahead` of `from` and `back`, if `field` has it.
    let near = |field: Field,
                [n, c]: [usize; 2],
                from: [usize; 2],
                ahead: [usize; 2],
                back: [usize; 2]| {
        let (y, x) = (
            (from[0] + ahead[0]).wrapping_sub(back[0]),
            (from[1] + ahead[1]).wrapping_sub(back[1]),
        );
        if y < field.shape[2] && x < field.shape[3] { field.at([n, c, y, x]) } else { 0.0 }
    };
    let padding = [padding[0], padding[1]];
    let taps = |count| indices([count, kernel[0], kernel[1]]);
    let pixels = || indices([images, out[0], out[1]]);
    // As many places as some millions of terms allow.
    let places = |terms: usize| (4_000_000 / terms).min(3000);
    let area = kernel[0] * kernel[1];
    check("output", &output, upstream.shape, places(channels * area), |[n, k, y, x]| {
        let term = |[c, r, s]: [usize; 3]| {
            weight.at([k, c, r, s]) * near(input, [n, c], [y, x], [r, s], padding)
        };
        bias.at([0, k, 0, 0]) + taps(channels).map(term).sum::<f64>()
    });
    if !with_gradients {
        return;
    }
    let gradients = output.backward_with(&shaped(upstream, 4)).unwrap();
    let check_gradient = |index: usize, terms, want: &dyn Fn([usize; 4]) -> f64| {
        let (name, found) =
            (["grad_input", "grad_weight", "grad_bias"][index], gradients.get(&tensors[index]));
        check(name, found.unwrap(), fields[index].shape, places(terms).max(8), want);
    };
    check_gradient(0, filters * area, &|[n, c, y, x]| {
        let term = |[k, r, s]: [usize; 3]| {
            weight.at([k, c, r, s]) * near(upstream, [n, k], [y, x], padding, [r, s])
        };
        taps(filters).map(term).sum()
    });
    check_gradient(1, images * out[0] * out[1], &|[k, c, r, s]| {
        let term = |[n, y, x]: [usize; 3]| {
            upstream.at([n, k, y, x]) * near(input, [n, c], [y, x], [r, s], padding)
        };
        pixels().map(term).sum()
    });
    check_gradient(2, images * out[0] * out[1], &|[_, k, ..]| {
        pixels().map(|[n, y, x]| upstream.at([n, k, y, x])).sum()
    });
}

#[test]
#[ignore = "slow"]
fn an_image_of_4096_by_4096() {
    check_layer(Layer { channels: 3, filters: 5, size: [4096, 4096], ..SAME }, false);
}

#[test]
#[ignore = "slow"]
fn two_maps_of_64_by_600_by_1000_with_all_gradients() {
    check_layer(Layer { images: 2, channels: 64, filters: 64, size: [600, 1000], ..SAME }, true);
}

#[test]
#[ignore = "slow"]
fn more_output_channels_than_a_grid_has_rows() {
    check_layer(Layer { images: 2, channels: 3, filters: 65_537, size: [5, 6], ..SAME }, true);
}

#[test]
#[ignore = "slow"]
fn a_batch_of_seventy_thousand() {
    check_layer(Layer { images: 70_000, channels: 3, filters: 4, size: [5, 6], ..SAME }, true);
}

#[test]
#[ignore = "slow"]
fn ninety_thousand_input_channels() {
    check_layer(Layer { images: 2, channels: 90_000, filters: 4, size: [4, 5], ..SAME }, true);
}

#[test]
#[ignore = "slow"]
fn linear_from_25088_to_4096_with_all_gradients() {
    check_layer(Layer { images: 5, channels: 25_088, filters: 4096, ..LAYER }, true);
}

/// Equal terms of one sign round the same way again and again, so their errors do not cancel.
#[test]
#[ignore = "slow"]
fn long_sums_of_equal_terms_stay_within_the_tolerance() {
    const FILTERS: usize = 128;
    let gpu = open(GpuOptions::new());
    let mut random = Random::new(1);
    let constants = [(); FILTERS].map(|()| random.between(0.5, 1.0) as f32);
    let mut worst = Vec::new();
    for terms in [4096, 5400, 8180, 65_400, 90_000] {
        let values: Vec<_> = constants.iter().flat_map(|&value| vec![value; terms]).collect();
        let rows = Tensor::from_slice(&gpu, [FILTERS, terms], &values).unwrap();
        let ones = Tensor::full(&gpu, [terms], 1.0f32).unwrap();
        let [deep, wide] = [[1, terms, 1, 1], [1, 1, 1, terms]].map(|s| ones.reshape(s).unwrap());
        let filters = rows.reshape([FILTERS, terms, 1, 1]).unwrap();
        let upstream = rows.reshape([1, FILTERS, 1, terms]).unwrap();
        for sums in [
            ops::conv2d(&deep, &filters, None, Conv2d::new()),
            ops::linear(&ones, &rows, None),
            ops::conv2d_backward_weight(&upstream, &wide, [FILTERS, 1, 1, 1], Conv2d::new()),
            ops::conv2d_backward_bias(&upstream),
        ] {
            let sums = sums.unwrap().to_vec::<f32>().unwrap().into_iter().zip(constants);
            let errors =
                sums.map(|(sum, each)| f64::from(sum) / (f64::from(each) * terms as f64) - 1.0);
            worst.push((terms, errors.map(f64::abs).max_by(f64::total_cmp).unwrap()));
        }
    }
    println!("{worst:?}");
    assert!(worst.iter().all(|&(_, error)| error <= 1e-4), "{worst:?}");
}
