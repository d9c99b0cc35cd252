use inbounds::ops::{self, Pool2d};
use inbounds::{Gpu, Result, Tensor};
use proptest::prelude::*;

use crate::support::{Array, Random, assert_refused, gpu, gpus, indices, seeded};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    kernel: [usize; 2],
    stride: [usize; 2],
    dilation: [usize; 2],
    padding: [usize; 4],
    ceil_mode: bool,
    count_include_pad: bool,
}

impl Case {
    pub fn plain(kernel: [usize; 2], stride: [usize; 2], padding: [usize; 4]) -> Self {
        Self {
            kernel,
            stride,
            dilation: [1; 2],
            padding,
            ceil_mode: false,
            count_include_pad: true,
        }
    }

    pub fn dilated(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    pub fn options(self) -> Pool2d {
        (Pool2d::new(self.kernel).stride(self.stride).padding(self.padding))
            .dilation(self.dilation)
            .ceil_mode(self.ceil_mode)
            .count_include_pad(self.count_include_pad)
    }

    /// PyTorch's windows along one axis: the cells of each, and its factor of the divisor.
    fn windows(self, axis: usize, size: usize) -> Vec<(Vec<usize>, usize)> {
        let (kernel, stride) = (self.kernel[axis], self.stride[axis]);
        let (before, after) = (self.padding[axis], self.padding[axis + 2]);
        let extent = (kernel - 1) * self.dilation[axis] + 1;
        let steps = ((size + before + after) as f64 - extent as f64) / stride as f64;
        let count = 1.0 + if self.ceil_mode { steps.ceil() } else { steps.floor() };
        let starts = (0..count as usize).map(|window| window * stride);
        let window = |start: usize| {
            let taps =
                (start..(start + extent).min(size + before + after)).step_by(self.dilation[axis]);
            let cells =
                taps.clone().filter_map(|tap| tap.checked_sub(before).filter(|&cell| cell < size));
            let cells: Vec<_> = cells.collect();
            let counted = if self.count_include_pad { taps.len() } else { cells.len() };
            (cells, counted)
        };
        starts.filter(|&start| start < size + before).map(window).collect()
    }

    pub fn output_shape(self, [batch, channels, height, width]: [usize; 4]) -> [usize; 4] {
        [batch, channels, self.windows(0, height).len(), self.windows(1, width).len()]
    }

    /// Each window's first maximum, and its index in its plane.
    pub fn maxima(self, input: &Array) -> [Array; 2] {
        let ([.., height, width], shape) = (input.dims::<4>(), self.output_shape(input.dims()));
        let (rows, columns) = (self.windows(0, height), self.windows(1, width));
        let [mut maxima, mut positions] = [(); 2].map(|()| Array::zeros(shape));
        for at @ [n, c, row, column] in indices(shape) {
            let (ys, xs) = (&rows[row].0, &columns[column].0);
            let mut winner = [n, c, ys[0], xs[0]];
            for cell in ys.iter().flat_map(|&y| xs.iter().map(move |&x| [n, c, y, x])) {
                if !input[winner].is_nan() && (input[cell] > input[winner] || input[cell].is_nan())
                {
                    winner = cell;
                }
            }
            (maxima[at], positions[at]) = (input[winner], (winner[2] * width + winner[3]) as f64);
        }
        [maxima, positions]
    }

    /// The output and the gradient of the max pool, and those of the average pool.
    pub fn define(self, input: &Array, upstream: &Array) -> [[Array; 2]; 2] {
        let ([.., height, width], shape) = (input.dims::<4>(), upstream.dims());
        let (rows, columns) = (self.windows(0, height), self.windows(1, width));
        let ([max, positions], mut mean) = (self.maxima(input), Array::zeros(shape));
        let [mut grad_max, mut grad_mean] = [(); 2].map(|()| Array::zeros(&input.shape));
        for at @ [n, c, row, column] in indices(shape) {
            let ((ys, tall), (xs, wide)) = (&rows[row], &columns[column]);
            for cell in ys.iter().flat_map(|&y| xs.iter().map(move |&x| [n, c, y, x])) {
                mean[at] += input[cell] / (tall * wide) as f64;
                grad_mean[cell] += upstream[at] / (tall * wide) as f64;
            }
            let position = positions[at] as usize;
            grad_max[[n, c, position / width, position % width]] += upstream[at];
        }
        [[max, grad_max], [mean, grad_mean]]
    }

    /// Checks both pools and their gradients.
    fn check(self, gpus: &[&Gpu], input: &Array, random: &mut Random) {
        let upstream = random.array(self.output_shape(input.dims()));
        type Pool = fn(&Tensor, Pool2d) -> Result<Tensor>;
        let with_indices: Pool =
            |input, options| Ok(ops::max_pool2d_with_indices(input, options)?.0);
        let ([max, mean], [_, positions]) = (self.define(input, &upstream), self.maxima(input));
        for gpu in gpus {
            let (_, got) =
                ops::max_pool2d_with_indices(&input.upload(gpu), self.options()).unwrap();
            assert_eq!(Array::read(&got), positions);
        }
        let pools: [Pool; 3] = [ops::max_pool2d, with_indices, ops::avg_pool2d];
        for (pool, [output, gradient]) in pools.into_iter().zip([&max, &max, &mean]) {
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
            Case { ceil_mode, count_include_pad, ..Case::plain(kernel, stride, padding) }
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

    /// On a card, several invocations share each of these windows.
    #[test]
    fn wide_windows_and_their_gradients(
        kernel in [1..20usize, 4..80usize],
        stride in [1..20usize, 4..80usize],
        spare in [0..12usize, 0..90usize],
        (padding, ceil_mode) in any::<([u8; 4], bool)>(),
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let shape = [1, 3, kernel[0] + spare[0], kernel[1] + spare[1]];
        let input = random.array(shape).map(|value| (value * 4.0).round());
        let padding = std::array::from_fn(|side| usize::from(padding[side]) % kernel[side % 2]);
        let case = Case { ceil_mode, ..Case::plain(kernel, stride, padding) };
        let is_small = input.values.len() < 2000;
        case.check(&gpus()[..if is_small { 2 } else { 1 }], &input, &mut random);
    }

    #[test]
    fn dilated_pools_and_their_gradients(
        case in cases(),
        dilation in [1..4usize, 1..4usize],
        shape in [1..2usize, 1..3usize, 16..30usize, 16..30usize],
        seed: u64,
    ) {
        let mut random = Random::new(seed);
        let input = random.array(shape).map(|value| (value * 4.0).round());
        let padding = std::array::from_fn(|side| case.padding[side] * dilation[side % 2]);
        Case { padding, dilation, ..case }.check(&gpus(), &input, &mut random);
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
        // Scaled up, so that the tolerance does not hide the small gradients.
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
    let input = random.array([1, 1, 2, 1500]);
    let sparse = Case::plain([2, 110], [3, 50], [0, 700, 5, 9]).dilated([6, 13]);
    sparse.check(&gpus(), &input, &mut random);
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
    assert_refused!(pool(Pool2d::new(2).dilation(0)), InvalidArgument, ["dilation [0, 0]"]);
    assert_refused!(pool(Pool2d::new(2).dilation(4)), Shape, ["[1, 2, 4, 5]", "dilation [4, 4]"]);
    assert_refused!(pool(Pool2d::new(3).dilation(usize::MAX)), TooLarge, ["dilation"]);
    let gapped = Pool2d::new(2).stride(1).dilation(5).padding(4);
    assert_refused!(pool(gapped), InvalidArgument, ["window 3", "only padding"]);
    let flat = Tensor::zeros(gpu(), [1, 2, 0, 5]).unwrap();
    assert_refused!(ops::global_avg_pool2d(&flat), Shape, ["global_avg_pool2d", "no cells"]);
}
