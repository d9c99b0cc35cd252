//! The operators that sample at learned positions in f64: a kernel, convolved with a padded map.
//!
//! Each definition takes its operator's inputs and then the output's gradient. It gives the output
//! and then the inputs' gradients.

use inbounds::ops::{self, DeformConv2d, GridSample, SampleMode, SamplePadding};
use inbounds::{Result, Tensor};

use crate::support::{Array, Random, indices};

/// A cell, with its weight and that weight's derivative by the place.
type Tap = (usize, f64, f64);

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub mode: SampleMode,
    pub padding: SamplePadding,
    pub align_corners: bool,
}

pub const BILINEAR: Grid =
    Grid { mode: SampleMode::Bilinear, padding: SamplePadding::Zeros, align_corners: false };

fn cubic(distance: f64) -> (f64, f64) {
    let (a, d) = (-0.75, distance.abs());
    let (weight, slope) = match d <= 1.0 {
        true => (
            (a + 2.0) * d.powi(3) - (a + 3.0) * d * d + 1.0,
            3.0 * (a + 2.0) * d * d - 2.0 * (a + 3.0) * d,
        ),
        false => {
            (a * (d.powi(3) - 5.0 * d * d + 8.0 * d - 4.0), a * (3.0 * d * d - 10.0 * d + 8.0))
        }
    };
    (weight, slope * distance.signum())
}

impl Grid {
    /// The cell that stands at `index` of the padded axis.
    fn cell(self, index: i64, size: usize) -> Option<usize> {
        let (last, edge) = (size as i64 - 1, i64::from(!self.align_corners));
        let cell = match self.padding {
            _ if size == 0 => return None,
            SamplePadding::Zeros => index,
            SamplePadding::Border => index.clamp(0, last),
            _ => {
                let period = (2 * (last + edge)).max(1);
                let within = index.rem_euclid(period);
                if within > last { period - edge - within } else { within }
            }
        };
        (0..=last).contains(&cell).then_some(cell as usize)
    }

    fn taps(self, place: f64, size: usize) -> Vec<Tap> {
        let place = place.clamp(-1e12, 1e12);
        let (below, past) = (place.floor() as i64, place - place.floor());
        let around = match self.mode {
            SampleMode::Nearest => vec![(place.round_ties_even() as i64, (1.0, 0.0))],
            SampleMode::Bilinear => vec![(below, (1.0 - past, -1.0)), (below + 1, (past, 1.0))],
            _ => (-1..=2).map(|step| (below + step, cubic(past - step as f64))).collect(),
        };
        let on_map = |(index, (weight, slope))| Some((self.cell(index, size)?, weight, slope));
        around.into_iter().filter_map(on_map).collect()
    }

    /// The sample at a row and a column of a map whose cells `at` finds, and its two slopes. It
    /// adds `share` times each cell's weight to `gradient`.
    fn sample(
        self,
        (map, gradient): (&Array, &mut Array),
        at: impl Fn(usize, usize) -> usize,
        [(y, height), (x, width)]: [(f64, usize); 2],
        share: f64,
    ) -> [f64; 3] {
        let mut sums = [0.0; 3];
        if !(y.is_finite() && x.is_finite()) {
            return sums;
        }
        for (row, down, down_slope) in self.taps(y, height) {
            for (column, across, across_slope) in self.taps(x, width) {
                let factors = [down * across, down_slope * across, down * across_slope];
                for (sum, factor) in sums.iter_mut().zip(factors).filter(|(_, own)| *own != 0.0) {
                    *sum += factor * map.values[at(row, column)];
                }
                if factors[0] != 0.0 {
                    gradient.values[at(row, column)] += factors[0] * share;
                }
            }
        }
        sums
    }

    pub fn forward(self, t: &[Tensor]) -> Result<Tensor> {
        let options = GridSample::new().mode(self.mode).padding(self.padding);
        ops::grid_sample(&t[0], &t[1], options.align_corners(self.align_corners))
    }

    /// Positions reach to `reach` times the map's half.
    pub fn data(
        random: &mut Random,
        map: [usize; 4],
        [rows, columns]: [usize; 2],
        reach: f32,
    ) -> Vec<Array> {
        let grid = random.array([map[0], rows, columns, 2]).map(|x| (reach * x as f32).into());
        vec![random.array(map), grid, random.array([map[0], map[1], rows, columns])]
    }

    pub fn define(self, a: &[Array]) -> Vec<Array> {
        let (input, grid, upstream) = (&a[0], &a[1], &a[2]);
        let [_, channels, height, width] = input.dims();
        let [mut output, mut of_input, mut of_grid] =
            [upstream, input, grid].map(|own| Array::zeros(&own.shape));
        let rate = |size: usize| (size as f64 - f64::from(self.align_corners)) / 2.0;
        for at @ [n, c, i, j] in indices(upstream.dims()) {
            let places = [(1, height), (0, width)].map(|(axis, size)| {
                let period = if self.padding == SamplePadding::Reflection { 4.0 } else { f64::MAX };
                (grid[[n, i, j, axis]] % period * rate(size) + (size as f64 - 1.0) / 2.0, size)
            });
            let cell = |y, x| ((n * channels + c) * height + y) * width + x;
            let [value, down, across] =
                self.sample((input, &mut of_input), cell, places, upstream[at]);
            output[at] = value;
            of_grid[[n, i, j, 1]] += upstream[at] * down * rate(height);
            of_grid[[n, i, j, 0]] += upstream[at] * across * rate(width);
        }
        vec![output, of_input, of_grid]
    }
}

/// The sizes of its levels.
#[derive(Clone, Debug)]
pub struct Attention(pub Vec<[usize; 2]>);

impl Attention {
    pub fn forward(&self, t: &[Tensor]) -> Result<Tensor> {
        ops::deformable_attention(&t[0], &self.0, &t[1], &t[2])
    }

    pub fn data(
        &self,
        random: &mut Random,
        [images, queries, heads, points, channels]: [usize; 5],
    ) -> Vec<Array> {
        let cells = self.0.iter().map(|[height, width]| height * width).sum();
        let locations = random.array([images, queries, heads, self.0.len(), points, 2]);
        vec![
            random.array([images, cells, heads, channels]),
            locations.map(|x| (0.5 + 0.7 * x as f32).into()),
            random.array(&locations.shape[..5]),
            random.array([images, queries, heads * channels]),
        ]
    }

    pub fn define(&self, a: &[Array]) -> Vec<Array> {
        let (value, locations, weights, upstream) = (&a[0], &a[1], &a[2], &a[3]);
        let [_, cells, heads, channels] = value.dims();
        let [mut output, mut of_value, mut of_locations, mut of_weights] =
            [upstream, value, locations, weights].map(|own| Array::zeros(&own.shape));
        for at @ [n, q, head, level, point] in indices(weights.dims()) {
            let first: usize = self.0[..level].iter().map(|[height, width]| height * width).sum();
            let ([height, width], axis) = (self.0[level], |axis| [n, q, head, level, point, axis]);
            let places = [(1, height), (0, width)]
                .map(|(own, size)| (locations[axis(own)] * size as f64 - 0.5, size));
            for c in 0..channels {
                let cell =
                    |y, x| ((n * cells + first + y * width + x) * heads + head) * channels + c;
                let result = [n, q, head * channels + c];
                let share = upstream[result] * weights[at];
                let [sample, down, across] =
                    BILINEAR.sample((value, &mut of_value), cell, places, share);
                output[result] += weights[at] * sample;
                of_weights[at] += upstream[result] * sample;
                of_locations[axis(1)] += share * down * height as f64;
                of_locations[axis(0)] += share * across * width as f64;
            }
        }
        vec![output, of_value, of_locations, of_weights]
    }
}

/// Its inputs are the input, the offsets, the weight, and then the mask and the bias, or neither.
#[derive(Clone, Copy, Debug)]
pub struct Deformable {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 4],
    pub dilation: [usize; 2],
    pub groups: usize,
    pub offset_groups: usize,
    /// Those of one group.
    pub filters: usize,
    pub is_modulated: bool,
}

pub const DCN: Deformable = Deformable {
    kernel: [3, 3],
    stride: [1, 1],
    padding: [1; 4],
    dilation: [1, 1],
    groups: 1,
    offset_groups: 1,
    filters: 3,
    is_modulated: true,
};

impl Deformable {
    pub fn forward(self, t: &[Tensor]) -> Result<Tensor> {
        let options =
            DeformConv2d::new().stride(self.stride).padding(self.padding).dilation(self.dilation);
        match self.is_modulated {
            true => ops::deform_conv2d(&t[0], &t[1], &t[2], Some(&t[4]), options.mask(&t[3])),
            false => ops::deform_conv2d(&t[0], &t[1], &t[2], None, options),
        }
    }

    pub fn data(self, random: &mut Random, map @ [images, channels, ..]: [usize; 4]) -> Vec<Array> {
        let [down, across] = [0, 1].map(|axis| {
            let padded = map[2 + axis] + self.padding[axis] + self.padding[2 + axis];
            (padded - (self.kernel[axis] - 1) * self.dilation[axis] - 1) / self.stride[axis] + 1
        });
        let ([rows, columns], filters) = (self.kernel, self.groups * self.filters);
        let taps = self.offset_groups * rows * columns;
        let mut data = vec![
            random.array(map),
            random.array([images, 2 * taps, down, across]).map(|x| 4.0 * x),
            random.array([filters, channels / self.groups, rows, columns]),
        ];
        if self.is_modulated {
            data.extend([random.array([images, taps, down, across]), random.array([filters])]);
        }
        data.push(random.array([images, filters, down, across]));
        data
    }

    pub fn define(self, a: &[Array]) -> Vec<Array> {
        let (input, offset, weight, upstream) = (&a[0], &a[1], &a[2], &a[a.len() - 1]);
        let ([_, channels, height, width], [_, depth, rows, columns]) =
            (input.dims(), weight.dims());
        let mut output = Array::zeros(&upstream.shape);
        let mut found: Vec<_> =
            a[..a.len() - 1].iter().map(|own| Array::zeros(&own.shape)).collect();
        for at @ [n, k, i, j] in indices(upstream.dims()) {
            for [own, r, s] in indices([depth, rows, columns]) {
                let c = k / self.filters * depth + own;
                let tap = (c / (channels / self.offset_groups) * rows + r) * columns + s;
                let places =
                    [(0, i, r, height), (1, j, s, width)].map(|(axis, pixel, step, size)| {
                        let plain = pixel * self.stride[axis] + step * self.dilation[axis];
                        (
                            plain as f64 - self.padding[axis] as f64
                                + offset[[n, 2 * tap + axis, i, j]],
                            size,
                        )
                    });
                let mask = if self.is_modulated { a[3][[n, tap, i, j]] } else { 1.0 };
                let (factor, cell) =
                    (weight[[k, own, r, s]], |y, x| ((n * channels + c) * height + y) * width + x);
                let share = upstream[at] * factor * mask;
                let [sample, down, across] =
                    BILINEAR.sample((input, &mut found[0]), cell, places, share);
                output[at] += factor * mask * sample;
                found[1][[n, 2 * tap, i, j]] += share * down;
                found[1][[n, 2 * tap + 1, i, j]] += share * across;
                found[2][[k, own, r, s]] += upstream[at] * mask * sample;
                if self.is_modulated {
                    found[3][[n, tap, i, j]] += upstream[at] * factor * sample;
                }
            }
            if self.is_modulated {
                output[at] += a[4][[k]];
                found[4][[k]] += upstream[at];
            }
        }
        [vec![output], found].concat()
    }
}
