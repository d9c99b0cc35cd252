use inbounds::ops::{self, Angles, RoiAlign, RoiAlignRotated};
use inbounds::{Gpu, GpuOptions, Tensor};

use super::{CONVENTIONS, DEGREES, point_in, table};
use crate::support::{Array, Random, assert_refused, bits, gpu, gpus, indices, open};

#[derive(Clone, Copy, Debug)]
pub struct Align {
    pub size: [usize; 2],
    pub scale: f64,
    pub ratio: Option<usize>,
    pub angles: Angles,
}

pub const ADAPTIVE: Align = Align { size: [2, 3], scale: 1.0, ratio: None, angles: DEGREES };

/// Boxes of all sizes, some of them inverted or partly outside a map of shape `map`.
pub fn random_rois(random: &mut Random, count: usize, map: [usize; 4], scale: f64) -> Array {
    let mut row = |_| {
        let [y, x] = [map[2], map[3]].map(|size| random.between(-0.2, 1.2) * size as f64 / scale);
        let longest = 1.5 * map[2].max(map[3]) as f64 / scale;
        let [w, h] = [(); 2].map(|()| longest * random.between(-0.2, 1.0).powi(3));
        [random.pick(0..map[0]) as f64, x, y, w, h, random.between(-400.0, 400.0)]
    };
    table(&(0..count).map(&mut row).collect::<Vec<_>>())
}

/// The cells on either side of `place` that have a weight.
fn neighbours(place: f64, size: usize) -> impl Iterator<Item = (usize, f64)> {
    let inside = size > 0 && (-1.0..=size as f64).contains(&place);
    let place = place.min(size as f64 - 1.0).max(0.0);
    let cells = [(place as usize, 1.0 - place.fract()), (place as usize + 1, place.fract())];
    cells.into_iter().filter(move |&(_, weight)| inside && weight > 0.0)
}

impl Align {
    pub fn options(self) -> RoiAlignRotated {
        let options = RoiAlignRotated::new(self.size, self.angles).spatial_scale(self.scale);
        self.ratio.into_iter().fold(options, RoiAlignRotated::sampling_ratio)
    }

    /// The output and the input's gradient, one sample at a time.
    pub fn define(self, input: &Array, rois: &Array, upstream: &Array) -> [Array; 2] {
        let [images, channels, height, width] = input.dims();
        let [mut output, mut gradient] = [upstream, input].map(|like| Array::zeros(&like.shape));
        for [roi, i, j] in indices([rois.shape[0], self.size[0], self.size[1]]) {
            let row @ [image, .., angle]: [f64; 6] = std::array::from_fn(|at| rois[[roi, at]]);
            if !row.iter().all(|v| v.is_finite()) || !(0..images).any(|n| n as f64 == image) {
                continue;
            }
            let [x, y, w, h] = [1, 2, 3, 4].map(|at| row[at] * self.scale);
            let bin = [h / self.size[0] as f64, w / self.size[1] as f64];
            let counts = bin.map(|side| self.ratio.unwrap_or(side.ceil() as usize));
            for [down, across] in indices(counts) {
                let v = bin[0] * (i as f64 + (down as f64 + 0.5) / counts[0] as f64) - h / 2.0;
                let u = bin[1] * (j as f64 + (across as f64 + 0.5) / counts[1] as f64) - w / 2.0;
                let [x, y] = point_in([x - 0.5, y - 0.5, w, h, angle], [u, v], self.angles);
                for (y, y_weight) in neighbours(y, height) {
                    for (x, x_weight) in neighbours(x, width) {
                        let weight = y_weight * x_weight / (counts[0] * counts[1]) as f64;
                        for channel in 0..channels {
                            let (cell, at) =
                                ([image as usize, channel, y, x], [roi, channel, i, j]);
                            output[at] += weight * input[cell];
                            gradient[cell] += weight * upstream[at];
                        }
                    }
                }
            }
        }
        [output, gradient]
    }

    pub fn upstream(self, input: &Array, rois: &Array) -> Array {
        Random::new(9).array([rois.shape[0], input.shape[1], self.size[0], self.size[1]])
    }

    /// Checks both passes, and that the raw backward function gives the same bits.
    #[track_caller]
    pub fn check_with(self, gpus: &[&Gpu], input: &Array, rois: &Array, upstream: &Array) -> Array {
        let [output, gradient] = self.define(input, rois, upstream);
        for gpu in gpus {
            let [input, rois, upstream] = [input, rois, upstream].map(|array| array.upload(gpu));
            let (input, options) = (input.tracked(), self.options());
            let pooled = ops::roi_align_rotated(&input, &rois, options).unwrap();
            output.assert_matches(&pooled, &format!("{self:?}: output"));
            let gradients = pooled.backward_with(&upstream).unwrap();
            let raw = ops::roi_align_rotated_backward(&upstream, input.shape(), &rois, options);
            gradient.assert_matches(raw.as_ref().unwrap(), &format!("{self:?}: gradient"));
            assert_eq!(bits(gradients.get(&input).unwrap()), bits(&raw.unwrap()));
        }
        output
    }

    #[track_caller]
    pub fn check(self, gpus: &[&Gpu], input: &Array, rois: &Array) -> Array {
        self.check_with(gpus, input, rois, &self.upstream(input, rois))
    }
}

#[test]
fn any_shape_matches_the_definition() {
    let random = &mut Random::new(1);
    for index in 0..32 {
        let map = [1..3, 1..20, 1..23, 1..23].map(|range| random.pick(range));
        let align = Align {
            size: [(); 2].map(|()| random.pick(1..8)),
            scale: [1.0, 0.1, 0.0625][index % 3],
            ratio: [None, Some(1), None, Some(2), Some(5)][index % 5],
            angles: CONVENTIONS[index % 4],
        };
        let count = random.pick(1..40);
        align.check(&[gpu()], &random.array(map), &random_rois(random, count, map, align.scale));
    }
}

#[test]
fn split_work_matches_the_definition() {
    let random = &mut Random::new(2);
    for (map, count, ratio) in [([2, 3, 9, 10], 37, None), ([1, 17, 17, 18], 6, Some(2))] {
        let rois = random_rois(random, count, map, 1.0);
        Align { ratio, ..ADAPTIVE }.check(&gpus(), &random.array(map), &rois);
    }
}

#[test]
fn the_gradient_is_that_of_finite_differences() {
    let (random, map) = (&mut Random::new(3), [1, 1, 5, 6]);
    let (input, rois) = (random.array(map), random_rois(random, 12, map, 1.0));
    for align in [ADAPTIVE, Align { ratio: Some(2), ..ADAPTIVE }] {
        let upstream = align.upstream(&input, &rois);
        let loss = |cell, step| {
            let mut moved = input.clone();
            moved[cell] += step;
            let [output, _] = align.define(&moved, &rois, &upstream);
            output.zip(&upstream, |a, b| a * b).values.iter().sum::<f64>()
        };
        let slopes = indices(map).map(|cell| (loss(cell, 1e-4) - loss(cell, -1e-4)) / 2e-4);
        let [upstream, rois] = [&upstream, &rois].map(|array| array.upload(gpu()));
        let gradient = ops::roi_align_rotated_backward(&upstream, map, &rois, align.options());
        Array::new(map, slopes.collect()).assert_matches(&gradient.unwrap(), "gradient");
    }
}

#[test]
fn with_no_angle_it_is_aligned_roi_align() {
    let input = Random::new(4).array([1, 2, 6, 7]).upload(gpu());
    let rotated = table(&[[0.0, 3.0, 2.5, 9.0, 8.0, 0.0]]).upload(gpu());
    let upright = table(&[[0.0, -1.5, -1.5, 7.5, 6.5]]).upload(gpu());
    let want = ops::roi_align(&input, &upright, RoiAlign::new([2, 3]).aligned(true)).unwrap();
    let values = want.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect();
    let got = ops::roi_align_rotated(&input, &rotated, ADAPTIVE.options()).unwrap();
    Array::new(want.shape(), values).assert_matches(&got, "output");
}

#[test]
fn samples_on_the_limits_count_and_cells_with_no_weight_pass_no_nan() {
    let mut input = Random::new(5).array([1, 1, 6, 6]);
    input[[0, 0, 2, 3]] = f64::NAN;
    // Their samples are whole cells from -1 to 6, or all in one place.
    let whole = [0.0, 90.0, 180.0, -90.0].map(|angle| [0.0, 3.0, 3.0, 8.0, 8.0, angle]);
    let rois = table(&[&whole[..], &[[0.0, 6.5, -0.5, 0.0, 0.0, 17.0]]].concat());
    for ratio in [None, Some(2)] {
        let align = Align { size: [4, 4], ratio, ..ADAPTIVE };
        let mut upstream = align.upstream(&input, &rois);
        upstream[[1, 0, 1, 2]] = f64::NAN;
        let output = align.check_with(&[gpu()], &input, &rois, &upstream);
        assert_eq!(output.values.iter().filter(|value| value.is_nan()).count(), 4);
    }
}

#[test]
fn tiny_huge_and_distant_boxes() {
    let input = Random::new(6).array([1, 2, 9, 11]);
    // The middle of the last bin of each is in the map.
    let distant = [1e3, 1e5, 3e6].map(|far| {
        let [x, y] = point_in([5.0, 4.0, 0.0, 0.0, 37.0], [-far, 0.0], DEGREES);
        [0.0, x, y, 3.0 * far, 2.0, 37.0]
    });
    let others = [[0.0, 4.3, 5.1, 1e-30, 1e-44, 3e30], [0.0, 3e38, -3e38, 5.0, 5.0, 1.0]];
    let rois = table(&[&distant[..], &others].concat());
    let output = Align { ratio: Some(1), ..ADAPTIVE }.check(&[gpu()], &input, &rois);
    assert!((0..4).all(|roi| output[[roi, 0, 0, 2]] != 0.0));

    // Large values make up for the small share of each sample.
    let rois = table(&[[0.0, -2e4, -2e4, 9e4, 2.0, 45.0], [0.0, 90.0, 0.0, 300.0, 280.0, 200.0]]);
    let [input, upstream] = [&input, &ADAPTIVE.upstream(&input, &rois)].map(|a| a.map(|v| 1e4 * v));
    ADAPTIVE.check_with(&[gpu()], &input, &rois, &upstream);
    ADAPTIVE.check(&[gpu()], &input, &table(&others));

    let enormous = table(&[1e9, 1e17, 3e38].map(|side| [0.0, 0.1 * side, 4.0, side, side, 10.0]));
    let (input, rois) = (input.upload(gpu()).tracked(), enormous.upload(gpu()));
    let output = ops::roi_align_rotated(&input, &rois, ADAPTIVE.options()).unwrap();
    Array::zeros(output.shape()).assert_matches(&output, "output");
    let gradients = output.backward_with(&Tensor::full(gpu(), output.shape(), 1.0f32).unwrap());
    Array::zeros(input.shape()).assert_matches(gradients.unwrap().get(&input).unwrap(), "gradient");
}

#[test]
fn any_size_may_be_zero() {
    for (empty, count) in [(0, 2), (1, 2), (2, 2), (3, 2), (4, 0)] {
        let map: [usize; 4] = std::array::from_fn(|axis| if axis == empty { 0 } else { 3 });
        let rois = table(&vec![[0.0, 0.0, 0.0, 2.0, 2.0, 5.0]; count]);
        ADAPTIVE.check(&gpus(), &Random::new(7).array(map), &rois);
    }
}

#[test]
fn invalid_rows_give_zeros_and_are_counted_or_refused() {
    let (gpu, valid) = (open(GpuOptions::new()), [1.0, 3.0, 3.0, 4.0, 2.0, 30.0]);
    let mut rows = [valid; 10];
    (0..6).for_each(|column| rows[1 + column][column] = [f64::NAN, f64::INFINITY][column % 2]);
    (rows[7][0], rows[8][0]) = (2.0, 0.5);
    let (input, rois) = (Random::new(8).array([2, 3, 6, 7]), table(&rows));
    ADAPTIVE.check(&[&gpu], &input, &rois);
    assert_eq!(gpu.invalid_roi_count(), 8);

    let strict = ADAPTIVE.options().strict(true);
    let faulty = ops::roi_align_rotated(&input.upload(&gpu), &rois.upload(&gpu), strict).unwrap();
    assert_refused!(faulty.to_vec::<f32>(), InvalidData, ["roi_align_rotated", "row 1 "]);
}

#[test]
fn roi_align_rotated_refuses_bad_arguments() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let (input, rois, usual) = (zeros(&[1, 2, 4, 4]), zeros(&[3, 6]), ADAPTIVE.options());
    let align = ops::roi_align_rotated;
    assert_refused!(align(&input, &zeros(&[3, 5]), usual), Shape, ["[3, 5]", "[K, 6]", "angle"]);
    assert_refused!(align(&input, &rois, usual.sampling_ratio(129)), TooLarge, ["129", "128"]);
    assert_refused!(align(&zeros(&[1, 1, 1, 65_537]), &rois, usual), TooLarge, ["65536"]);
    let fine = RoiAlignRotated::new([1, 40_000], DEGREES).sampling_ratio(2);
    assert_refused!(align(&input, &rois, fine), TooLarge, ["40000", "65536"]);
}
