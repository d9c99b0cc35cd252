use inbounds::ops::{self, Pool2d};
use inbounds::{Gpu, Result, Tensor};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    kernel: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 4],
    ceil_mode: bool,
    count_include_pad: bool,
}

impl Case {
    pub fn plain(kernel: [usize; 2], stride: [usize; 2], padding: [usize; 4]) -> Self {
        Self { kernel, stride, padding, ceil_mode: false, count_include_pad: true }
    }

    pub fn options(self) -> Pool2d {
        (Pool2d::new(self.kernel).stride(self.stride).padding(self.padding))
            .ceil_mode(self.ceil_mode)
            .count_include_pad(self.count_include_pad)
    }

    /// PyTorch's windows along one axis: the cells of each, and its share of the divisor.
    fn windows(self, axis: usize, size: usize) -> Vec<(std::ops::Range<usize>, usize)> {
        let (kernel, stride) = (self.kernel[axis], self.stride[axis]);
        let (before, after) = (self.padding[axis], self.padding[axis + 2]);
        let steps = ((size + before + after) as f64 - kernel as f64) / stride as f64;
        let count = 1.0 + if self.ceil_mode { steps.ceil() } else { steps.floor() };
        let starts = (0..count as usize).map(|window| window * stride);
        let window = |start: usize| {
            let end = (start + kernel).min(size + before + after);
            let cells = start.saturating_sub(before)..(end - before).min(size);
            let counted = if self.count_include_pad { end - start } else { cells.len() };
            (cells, counted)
        };
        starts.filter(|&start| start < size + before).map(window).collect()
    }

    pub fn output_shape(self, [batch, channels, height, width]: [usize; 4]) -> [usize; 4] {
        [batch, channels, self.windows(0, height).len(), self.windows(1, width).len()]
    }

    /// The output and the gradient of the max pool, and those of the average pool.
    pub fn define(self, input: &Array, upstream: &Array) -> [[Array; 2]; 2] {
        let ([.., height, width], shape) = (input.dims::<4>(), upstream.dims());
        let (rows, columns) = (self.windows(0, height), self.windows(1, width));
        let [mut max, mut mean] = [(); 2].map(|()| Array::zeros(shape));
        let [mut grad_max, mut grad_mean] = [(); 2].map(|()| Array::zeros(&input.shape));
        for at @ [n, c, row, column] in indices(shape) {
            let ((ys, tall), (xs, wide)) = (&rows[row], &columns[column]);
            let mut winner = [n, c, ys.start, xs.start];
            for cell in ys.clone().flat_map(|y| xs.clone().map(move |x| [n, c, y, x])) {
                mean[at] += input[cell] / (tall * wide) as f64;
                grad_mean[cell] += upstream[at] / (tall * wide) as f64;
                if !input[winner].is_nan() && (input[cell] > input[winner] || input[cell].is_nan())
                {
                    winner = cell;
                }
            }
            max[at] = input[winner];
            grad_max[winner] += upstream[at];
        }
        [[max, grad_max], [mean, grad_mean]]
    }

    /// Checks both pools and their gradients.
    fn check(self, gpus: &[&Gpu], input: &Array, random: &mut Random) {
        let upstream = random.array(self.output_shape(input.dims()));
        type Pool = fn(&Tensor, Pool2d) -> Result<Tensor>;
        let pools: [Pool; 2] = [ops::max_pool2d, ops::avg_pool2d];
        for (pool, [output, gradient]) in pools.into_iter().zip(self.define(input, &upstream)) {
            for gpu in gpus {
                let input = input.upload(gpu).tracked();
                let result = pool(&input, self.options()).unwrap();
                output.assert_matches(&result, "output");
                let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
                gradient.assert_matches(gradients.get(&input).unwrap(), "grad_input");
            }
        }
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let any_window = ([1..7usize, 1..7usize], [1..5usize, 1..5usize]);
    let small = prop::sample::select(vec![([2; 2], [2; 2]), ([3; 2], [1; 2]), ([3; 2], [2; 2])]);
    (prop_oneof![any_window, small], any::<([u8; 4], bool, bool)>()).prop_map(
        |((kernel, stride), (padding, ceil_mode, count_include_pad))| {
            let padding = std::array::from_fn(|side| usize::from(padding[side]) % kernel[side % 2]);
            Case { kernel, stride, padding, ceil_mode, count_include_pad }
        },
    )
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn pools_and_their_gradients(
        case in cases(),
        shape in [0..3usize, 1..3usize, 6..40usize, 6..40usize],
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        // Few distinct values, so that maxima tie.
        let input = random.array(shape).map(|value| (value * 4.0).round());
        case.check(&gpus(), &input, &mut random);
    }

    #[test]
    fn global_mean_and_its_gradient(
        shape in [0..3usize, 1..4usize, 1..80usize, 1..80usize],
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let pooled = [shape[0], shape[1], 1, 1];
        let (input, upstream) = (random.array(shape), random.array(pooled));
        let area = (shape[2] * shape[3]) as f64;
        let (mut output, mut gradient) = (Array::zeros(pooled), Array::zeros(shape));
        // Scaled up, so that the tolerance does not hide the small shares.
        let (input, upstream) = (input.map(|x| x * 64.0), upstream.map(|dy| dy * 4096.0));
        for at @ [n, c, _, _] in indices(shape) {
            output[[n, c, 0, 0]] += input[at] / area;
            gradient[at] = upstream[[n, c, 0, 0]] / area;
        }
        for gpu in gpus() {
            let input = input.upload(gpu).tracked();
            let result = ops::global_avg_pool2d(&input).unwrap();
            output.assert_matches(&result, "output");
            let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
            gradient.assert_matches(gradients.get(&input).unwrap(), "grad_input");
        }
    }
}

#[test]
fn windows_past_the_loop_cap_and_a_binding() {
    let mut random = Random::new(1);
    let input = random.array([1, 1, 3, 70_001]).map(|value| (value * 4.0).round() + 5.0);
    Case::plain([2, 70_000], [1, 70_000], [1, 9, 0, 0]).check(&[gpu()], &input, &mut random);
    let input = random.array([1, 1, 13, 131]).map(|value| (value * 4.0).round() - 5.0);
    Case::plain([12, 130], [9, 100], [11, 100, 3, 0]).check(&gpus(), &input, &mut random);
    let input = random.array([1, 1, 1, 120]);
    Case::plain([1, 110], [1, 1], [0, 109, 0, 109]).check(&gpus(), &input, &mut random);
}

#[test]
fn nan_wins_a_maximum_and_padding_never_does() {
    let mut random = Random::new(2);
    let mut input = Array::new([1, 1, 5, 5], vec![f64::NEG_INFINITY; 25]);
    input[[0, 0, 3, 4]] = -f64::NAN;
    for kernel in [[3, 3], [3, 2]] {
        Case::plain(kernel, [2, 2], [1; 4]).check(&[gpu()], &input, &mut random);
    }
}

#[test]
fn ceil_mode_pools_an_input_smaller_than_the_kernel() {
    let input = Array::new([1, 1, 2, 2], vec![1.0, 2.0, 3.0, 6.0]).upload(gpu());
    let options = Pool2d::new(3).stride(2).ceil_mode(true);
    assert_eq!(ops::max_pool2d(&input, options).unwrap().to_scalar(), Ok(6.0f32));
    assert_eq!(ops::avg_pool2d(&input, options).unwrap().to_scalar(), Ok(3.0f32));
}

#[test]
fn pools_refuse_bad_options() {
    let input = Tensor::zeros(gpu(), [1, 2, 4, 5]).unwrap();
    let pool = |options| ops::max_pool2d(&input, options);
    assert_refused!(pool(Pool2d::new(0)), InvalidArgument, ["max_pool2d", "[0, 0]"]);
    assert_refused!(pool(Pool2d::new(2).stride([1, 0])), InvalidArgument, ["stride [1, 0]"]);
    assert_refused!(pool(Pool2d::new(2).padding(2)), InvalidArgument, ["padding [2, 2, 2, 2]"]);
    assert_refused!(pool(Pool2d::new(5)), Shape, ["[1, 2, 4, 5]", "[5, 5]"]);
    assert_refused!(pool(Pool2d::new(usize::MAX).padding(usize::MAX - 1)), TooLarge, ["kernel"]);
    assert_refused!(pool(Pool2d::new(1 << 20).stride(1).padding(999_999)), TooLarge, ["elements"]);
    let flat = Tensor::zeros(gpu(), [1, 2, 0, 5]).unwrap();
    assert_refused!(ops::global_avg_pool2d(&flat), Shape, ["global_avg_pool2d", "no cells"]);
}
