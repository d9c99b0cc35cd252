use std::f64::consts::FRAC_PI_2;

use inbounds::ops::{self, AngleUnit, Angles};
use inbounds::{Gpu, Tensor};

use super::{CONVENTIONS, DEGREES, Shape, point_in, polygon_iou, random_shapes, rounded, table};
use crate::support::{Array, Random, assert_refused, gpu, gpus, indices};

const PROMISED_ERROR: f64 = 1e-5;

fn of_all_pairs<const N: usize>(
    a: &Array,
    b: &Array,
    overlap: impl Fn([f64; N], [f64; N]) -> f64,
) -> Array {
    let shape = [a.shape[0], b.shape[0]];
    let row = |boxes: &Array, row| std::array::from_fn(|column| boxes[[row, column]]);
    Array::new(shape, indices(shape).map(|[i, j]| overlap(row(a, i), row(b, j))).collect())
}

pub fn define_rotated(a: &Array, b: &Array, angles: Angles) -> Array {
    of_all_pairs(a, b, |a, b| polygon_iou(a, b, angles))
}

pub fn define_upright(a: &Array, b: &Array) -> Array {
    of_all_pairs(a, b, |a: [f64; 4], b| {
        let [width, height] = [0, 1].map(|i| a[i + 2].min(b[i + 2]) - a[i].max(b[i]));
        let [area_a, area_b] = [a, b].map(|[x1, y1, x2, y2]| (x2 - x1) * (y2 - y1));
        let meet = a.iter().chain(&b).all(|value| value.is_finite()) && width > 0.0 && height > 0.0;
        if meet { width * height / (area_a + area_b - width * height) } else { 0.0 }
    })
}

pub fn random_upright(random: &mut Random, count: usize) -> Array {
    let shapes = random_shapes(random, count, 30.0).into_iter();
    table(&shapes.map(|[x, y, w, h, _]| [x, y, x + w, y + h]).collect::<Vec<_>>())
}

/// The IoU of each pair. All pairs of all their boxes must be in range and symmetric.
fn overlaps(gpu: &Gpu, pairs: &[[Shape; 2]], angles: Angles) -> Vec<f32> {
    let (boxes, count) = (table(pairs.as_flattened()).upload(gpu), 2 * pairs.len());
    let all = ops::box_iou_rotated(&boxes, &boxes, angles).unwrap().to_vec::<f32>().unwrap();
    for [i, j] in indices([count; 2]) {
        let (iou, mirrored) = (all[i * count + j], all[j * count + i]);
        assert!((0.0..=1.0).contains(&iou) && iou == mirrored, "{i}, {j}: {iou}, {mirrored}");
        assert!(i != j || iou == f32::from(super::has_area(rounded(pairs[i / 2][i % 2]))));
    }
    (0..count).step_by(2).map(|i| all[i * count + i + 1]).collect()
}

fn power(random: &mut Random, low: f64, high: f64) -> f64 {
    10f64.powf(random.between(low, high))
}

/// A box of this `aspect`, and one that differs by about `spread` of its own sides.
fn neighbours(random: &mut Random, aspect: f64, spread: f64, angles: Angles) -> [Shape; 2] {
    let quarter = if angles.unit() == AngleUnit::Degrees { 90.0 } else { FRAC_PI_2 };
    let length = power(random, -1.0, 3.0);
    let [x, y, quarters] = [(); 3].map(|()| random.between(-4.0, 4.0));
    let quarters = if random.pick(0..4) == 0 { quarters.round() } else { quarters };
    let a @ [.., w, h, angle] = rounded([x, y, length, length / aspect, quarters * quarter]);
    let [u, v, wider, higher, turn] = [(); 5].map(|()| spread * random.between(-1.0, 1.0));
    let [x, y] = point_in(a, [u * w, v * h], angles);
    let [w, h, angle] = [w * wider.exp(), h * higher.exp(), angle + turn * quarter / aspect];
    [a, [[x, y, w, h, angle], [x, y, h, w, angle + quarter]][random.pick(0..2)]]
}

/// Checks pairs that `make` gives, in every convention. Most of them must overlap.
#[track_caller]
fn check(make: impl Fn(&mut Random, Angles) -> [Shape; 2]) {
    let random = &mut Random::new(1);
    for angles in CONVENTIONS {
        let pairs: Vec<_> = (0..80).map(|_| make(random, angles).map(rounded)).collect();
        let got = overlaps(gpu(), &pairs, angles);
        assert!(got.iter().filter(|&&iou| iou > 0.0).count() > 40, "{got:?}");
        for ([a, b], got) in pairs.into_iter().zip(got) {
            let want = polygon_iou(a, b, angles);
            let error = (f64::from(got) - want).abs();
            assert!(error < PROMISED_ERROR, "{a:?}, {b:?}, {angles:?}: {got}, not {want}");
        }
    }
}

#[test]
fn any_number_of_boxes_matches_the_definition() {
    let random = &mut Random::new(2);
    let shapes = [[0, 3], [3, 0], [1, 1], [200, 1], [3, 131], [67, 70]];
    for ([n, m], angles) in shapes.into_iter().zip(CONVENTIONS.into_iter().cycle()) {
        let [a, b] = [n, m].map(|count| table(&random_shapes(random, count, 30.0)));
        let [c, d] = [n, m].map(|count| random_upright(random, count));
        for gpu in gpus() {
            let rotated = ops::box_iou_rotated(&a.upload(gpu), &b.upload(gpu), angles).unwrap();
            define_rotated(&a, &b, angles).assert_matches(&rotated, "rotated");
            let upright = ops::box_iou(&c.upload(gpu), &d.upload(gpu)).unwrap();
            define_upright(&c, &d).assert_matches(&upright, "upright");
        }
    }
}

#[test]
fn twins_and_near_twins() {
    check(|random, angles| {
        let [aspect, spread] = [power(random, 0.0, 1.5), power(random, -8.0, -2.0)];
        neighbours(random, aspect, spread, angles)
    });
}

#[test]
fn slivers_and_needles() {
    check(|random, angles| {
        let aspect = power(random, 1.0, 8.0);
        neighbours(random, aspect, 0.6, angles)
    });
    check(|random, angles| {
        let [a, mut needle] = neighbours(random, 2.0, 0.6, angles);
        let stretch = power(random, 0.0, 4.5);
        needle[2..4].copy_from_slice(&[a[2] * stretch, a[3] / stretch]);
        let [x, y] = point_in(needle, [random.between(-0.5, 0.5) * needle[2], 0.0], angles);
        [a, [x, y, needle[2], needle[3], needle[4]]]
    });
}

#[test]
fn tiny_huge_and_distant_boxes() {
    check(|random, angles| {
        let scale = power(random, -43.0, 35.0);
        let scaled =
            |[x, y, w, h, angle]: Shape| [x * scale, y * scale, w * scale, h * scale, angle];
        neighbours(random, 3.0, 0.6, angles).map(scaled)
    });
    check(|random, angles| {
        let far = power(random, 3.0, 38.0);
        neighbours(random, 3.0, 0.6, angles).map(|[x, y, w, h, angle]| [x - far, y, w, h, angle])
    });
}

#[test]
fn angles_of_any_size() {
    check(|random, angles| {
        let pair = neighbours(random, 3.0, 0.3, angles);
        pair.map(|[x, y, w, h, angle]| [x, y, w, h, angle * power(random, -45.0, 35.0)])
    });
}

#[test]
fn simple_overlaps_are_exact() {
    let pairs = [
        [[0.0, 0.0, 4.0, 2.0, 0.0], [4.0, 0.0, 2.0, 4.0, -270.0]],
        [[0.0, 0.0, 9.0, 1.0, 45.0], [1.0, -1.0, 9.0, 1.0, 45.0]],
        [[0.0, 0.0, 4.0, 2.0, 30.0], [0.0, 0.0, 2.0, 4.0, 7320.0]],
        [[0.0, 0.0, 4.0, 2.0, 180.0], [1.0, 0.0, 2.0, 2.0, 90.0]],
        [
            [0.0, 0.0, 2f64.powi(99), 2f64.powi(-99), 0.0],
            [0.0, 2f64.powi(-101), 2f64.powi(99), 2f64.powi(-100), 0.0],
        ],
    ];
    assert_eq!(overlaps(gpu(), &pairs, DEGREES), [0.0, 0.0, 1.0, 0.5, 0.5]);
}

#[test]
fn any_bits_give_an_overlap_in_range() {
    let random = &mut Random::new(3);
    let special = [f64::NAN, f64::INFINITY, -f64::INFINITY, 0.0, -0.0, 3.4e38, -3.4e38, 1e-45];
    let mut value = |_| match random.pick(0..8) {
        0 => special[random.pick(0..special.len())],
        1 => f64::from(f32::from_bits(random.pick(0..u32::MAX as usize) as u32)),
        _ => f64::from(f32::from_bits(random.pick(0..0x7f80_0000) as u32)),
    };
    let pairs: Vec<[Shape; 2]> =
        (0..100).map(|_| [(); 2].map(|()| std::array::from_fn(&mut value))).collect();
    overlaps(gpu(), &pairs, DEGREES);

    let corners = pairs.as_flattened().iter().map(|&[a, b, c, d, _]| [-a, -b, c, d]);
    let boxes = table(&corners.collect::<Vec<_>>());
    let upright = ops::box_iou(&boxes.upload(gpu()), &boxes.upload(gpu())).unwrap();
    define_upright(&boxes, &boxes).assert_matches(&upright, "upright");
}

#[test]
fn box_iou_refuses_bad_arguments() {
    let [four, five] = [4, 5].map(|columns| Tensor::zeros(gpu(), [3, columns]).unwrap());
    assert_refused!(ops::box_iou(&four, &five), Shape, ["box_iou", "b has", "[N, 4]"]);
    let rotated = |a, b| ops::box_iou_rotated(a, b, DEGREES);
    assert_refused!(rotated(&four, &five), Shape, ["box_iou_rotated", "[3, 4]", "angle"]);
    let elsewhere = five.to_gpu(gpus()[1]).unwrap();
    assert_refused!(rotated(&five, &elsewhere), WrongDevice, ["to_gpu"]);
    let many = Tensor::zeros(gpu(), [50_000, 5]).unwrap();
    assert_refused!(rotated(&many, &many), TooLarge, ["[50000, 50000]"]);
}
