//! The ROI operators in f64, one output and one sample at a time.

use inbounds::ops::{self, PoolMode, RoiAlign, RoiPool};
use inbounds::{Gpu, Result, Tensor};

use crate::support::{Array, Random, bits, indices};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Pool { mode: PoolMode, pad_ratio: f64 },
    Align { ratio: Option<usize>, aligned: bool },
}

pub const MAX: Kind = Kind::Pool { mode: PoolMode::Max, pad_ratio: 0.0 };
pub const AVERAGE: Kind = Kind::Pool { mode: PoolMode::Average, pad_ratio: 0.0 };
pub const ADAPTIVE: Kind = Kind::Align { ratio: None, aligned: true };
pub const TWO_SAMPLES: Kind = Kind::Align { ratio: Some(2), aligned: false };
pub const KINDS: [Kind; 4] = [MAX, AVERAGE, ADAPTIVE, TWO_SAMPLES];

/// An operator with its options.
#[derive(Clone, Copy, Debug)]
pub struct Operator {
    pub kind: Kind,
    pub size: [usize; 2],
    pub scale: f64,
    pub strict: bool,
}

/// A `[K, 5]` array of the f32s nearest to these rows.
pub fn rows(rows: &[[f64; 5]]) -> Array {
    Array::new([rows.len(), 5], rows.as_flattened().to_vec()).map(|value| f64::from(value as f32))
}

/// Boxes of all sizes, some of them inverted or partly outside a map of shape `map`.
pub fn random_rois(random: &mut Random, count: usize, map: [usize; 4], scale: f64) -> Array {
    let mut row = |_| {
        let image = random.pick(0..map[0]) as f64;
        let whole = random.pick(0..3) == 0;
        let [[y1, y2], [x1, x2]] = [map[2], map[3]].map(|size| {
            let size = size as f64 / scale;
            let start = random.between(-0.3 * size, size);
            let side = 1.5 * size * random.between(-0.4, 1.0).powi(3);
            [start, start + side].map(|value| if whole { value.round() } else { value })
        });
        [image, x1, y1, x2, y2]
    };
    rows(&(0..count).map(&mut row).collect::<Vec<_>>())
}

fn is_valid(row @ [image, ..]: [f64; 5], batch: usize) -> bool {
    let exists = image.fract() == 0.0 && (0.0..batch as f64).contains(&image);
    exists && row.iter().all(|value| value.is_finite())
}

fn first_maximum(values: &[f64], cells: impl Iterator<Item = usize>) -> Option<usize> {
    cells.reduce(|best, cell| {
        let [old, new] = [best, cell].map(|cell| values[cell]);
        if new > old || (new.is_nan() && !old.is_nan()) { cell } else { best }
    })
}

impl Operator {
    pub fn new(kind: Kind, size: [usize; 2], scale: f64) -> Self {
        Self { kind, size, scale, strict: false }
    }

    fn pool(self, mode: PoolMode, pad_ratio: f64) -> RoiPool {
        let options = RoiPool::new(self.size).spatial_scale(self.scale).strict(self.strict);
        options.mode(mode).pad_ratio(pad_ratio)
    }

    fn align(self, ratio: Option<usize>, aligned: bool) -> RoiAlign {
        let options = RoiAlign::new(self.size).spatial_scale(self.scale).strict(self.strict);
        ratio.into_iter().fold(options.aligned(aligned), RoiAlign::sampling_ratio)
    }

    pub fn forward(self, input: &Tensor, rois: &Tensor) -> Result<Tensor> {
        match self.kind {
            Kind::Pool { mode, pad_ratio } => {
                ops::roi_pool(input, rois, self.pool(mode, pad_ratio))
            }
            Kind::Align { ratio, aligned } => {
                ops::roi_align(input, rois, self.align(ratio, aligned))
            }
        }
    }

    pub fn backward(self, upstream: &Tensor, input: &Tensor, rois: &Tensor) -> Result<Tensor> {
        match self.kind {
            Kind::Pool { mode, pad_ratio } => {
                ops::roi_pool_backward(upstream, input, rois, self.pool(mode, pad_ratio))
            }
            Kind::Align { ratio, aligned } => {
                ops::roi_align_backward(upstream, input.shape(), rois, self.align(ratio, aligned))
            }
        }
    }

    /// The cells of one bin along `axis`, with their weights. A cell may come more than once.
    pub fn taps(
        self,
        [low, high]: [f64; 2],
        axis: usize,
        bin: usize,
        size: usize,
    ) -> Vec<(usize, f64)> {
        let (parts, scale) = (self.size[axis], self.scale);
        match self.kind {
            Kind::Pool { pad_ratio, .. } => {
                let pad = (high - low + 1.0) * pad_ratio;
                let [a, e] = [low - pad, high + pad].map(|edge| (edge * scale).round() as i128);
                let (length, bin, parts) = ((e - a + 1).max(1), bin as i128, parts as i128);
                let edges = [bin * length / parts, ((bin + 1) * length + parts - 1) / parts];
                let [start, end] = edges.map(|edge| (a + edge).clamp(0, size as i128) as usize);
                (start..end).map(|cell| (cell, 1.0 / (end - start) as f64)).collect()
            }
            Kind::Align { ratio, aligned } => {
                let shift = if aligned { 0.5 } else { 0.0 };
                let start = low * scale - shift;
                let side = high * scale - shift - start;
                let width = if aligned { side } else { side.max(1.0) } / parts as f64;
                let count = ratio.unwrap_or(width.ceil() as usize);
                let origin = start + bin as f64 * width;
                let places = (0..count).map(|i| origin + (i as f64 + 0.5) * width / count as f64);
                let inside =
                    places.filter(|place| size > 0 && (-1.0..=size as f64).contains(place));
                let taps = inside.flat_map(|place| {
                    let place = place.clamp(0.0, (size - 1) as f64);
                    [(place as usize, 1.0 - place.fract()), (place as usize + 1, place.fract())]
                });
                let weighted = taps.filter(|&(_, weight)| weight > 0.0);
                weighted.map(|(cell, weight)| (cell, weight / count as f64)).collect()
            }
        }
    }

    /// The output, and the input's gradient.
    pub fn define(self, input: &Array, rois: &Array, upstream: &Array) -> [Array; 2] {
        let [batch, channels, height, width] = input.dims();
        let (mut output, mut gradient) =
            (Array::zeros(&upstream.shape), Array::zeros(&input.shape));
        for [roi, i, j] in indices([rois.shape[0], self.size[0], self.size[1]]) {
            let row @ [image, x1, y1, x2, y2] = std::array::from_fn(|value| rois[[roi, value]]);
            if !is_valid(row, batch) {
                continue;
            }
            let (down, across) =
                (self.taps([y1, y2], 0, i, height), self.taps([x1, x2], 1, j, width));
            for channel in 0..channels {
                let plane = (image as usize * channels + channel) * height * width;
                let cells = down.iter().flat_map(|&(y, a)| {
                    across.iter().map(move |&(x, b)| (plane + y * width + x, a * b))
                });
                let (at, mut sum) = ([roi, channel, i, j], 0.0);
                let share = upstream[at];
                let add = |(cell, weight): (usize, f64)| {
                    sum += weight * input.values[cell];
                    gradient.values[cell] += weight * share;
                };
                if let Kind::Pool { mode: PoolMode::Max, .. } = self.kind {
                    let winner = first_maximum(&input.values, cells.map(|(cell, _)| cell));
                    winner.map(|cell| (cell, 1.0)).into_iter().for_each(add);
                } else {
                    cells.for_each(add);
                }
                output[at] = sum;
            }
        }
        [output, gradient]
    }

    /// Max pooling's output, and where in its plane each maximum lies.
    pub fn define_indices(self, input: &Array, rois: &Array) -> [Array; 2] {
        let ([batch, channels, height, width], [rows, columns]) = (input.dims(), self.size);
        let zeros = Array::zeros([rois.shape[0], channels, rows, columns]);
        let mut places = zeros.map(|_| -1.0);
        for at @ [roi, channel, i, j] in indices(zeros.dims()) {
            let row @ [image, x1, y1, x2, y2] = std::array::from_fn(|value| rois[[roi, value]]);
            if is_valid(row, batch) {
                let across = self.taps([x1, x2], 1, j, width);
                let down = self.taps([y1, y2], 0, i, height).into_iter();
                let cells = down.flat_map(|(y, _)| across.iter().map(move |&(x, _)| y * width + x));
                let plane = &input.values[(image as usize * channels + channel) * height * width..];
                places[at] = first_maximum(plane, cells).map_or(-1.0, |cell| cell as f64);
            }
        }
        let [output, _] = self.define(input, rois, &zeros);
        [output, places]
    }

    pub fn with_indices(self, input: &Tensor, rois: &Tensor) -> Result<Vec<Tensor>> {
        let Kind::Pool { mode, pad_ratio } = self.kind else { panic!("{self:?} has no indices") };
        let (output, indices) =
            ops::roi_pool_with_indices(input, rois, self.pool(mode, pad_ratio))?;
        Ok(vec![output, indices])
    }

    /// Checks the output, with and without a graph, and both ways to the gradient.
    pub fn check(self, gpus: &[&Gpu], input: &Array, rois: &Array) {
        let shape = [rois.shape[0], input.shape[1], self.size[0], self.size[1]];
        self.check_with(gpus, input, rois, &Random::new(7).array(shape));
    }

    pub fn check_with(self, gpus: &[&Gpu], input: &Array, rois: &Array, upstream: &Array) {
        let [output, gradient] = self.define(input, rois, upstream);
        let is_max = matches!(self.kind, Kind::Pool { mode: PoolMode::Max, .. });
        let with_indices = is_max.then(|| self.define_indices(input, rois));
        for gpu in gpus {
            let [input, rois, upstream] = [input, rois, upstream].map(|array| array.upload(gpu));
            output.assert_matches(&self.forward(&input, &rois).unwrap(), &format!("{self:?}"));
            if let Some([_, places]) = &with_indices {
                let found = self.with_indices(&input, &rois).unwrap()[1].to_vec::<i32>().unwrap();
                assert!(found.into_iter().map(f64::from).eq(places.values.clone()), "{self:?}");
            }
            let raw = self.backward(&upstream, &input, &rois).unwrap();
            gradient.assert_matches(&raw, &format!("gradient of {self:?}"));

            let input = input.tracked();
            let tracked = self.forward(&input, &rois).unwrap();
            output.assert_matches(&tracked, &format!("tracked {self:?}"));
            let gradients = tracked.backward_with(&upstream).unwrap();
            assert!(bits(gradients.get(&input).unwrap()) == bits(&raw), "{self:?}");
        }
    }
}
