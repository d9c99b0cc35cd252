mod half;

use inbounds::ops::{self, Attention};
use inbounds::{Gpu, GpuOptions, Result, Tensor};

use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, indices, open};

/// What a call has beside its arrays: the query, the key, the value and perhaps a mask.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub is_boolean: bool,
    pub causal: bool,
    pub scale: Option<f64>,
}

const PLAIN: Setup = Setup { is_boolean: false, causal: false, scale: None };
const BOOLEAN: Setup = Setup { is_boolean: true, ..PLAIN };
pub const CAUSAL: Setup = Setup { causal: true, ..PLAIN };

fn size_from_end(input: &Array, axis: usize) -> Option<usize> {
    input.shape.iter().nth_back(axis).copied()
}

fn batch_of(inputs: &[Array]) -> Vec<usize> {
    let rank = inputs.iter().map(|input| input.shape.len()).max().unwrap();
    let size = |axis: usize| {
        let mut sizes = inputs.iter().filter_map(|input| size_from_end(input, axis));
        sizes.find(|&size| size != 1).unwrap_or(1)
    };
    (2..rank).rev().map(size).collect()
}

impl Setup {
    pub fn apply(self, inputs: &[Tensor]) -> Result<Tensor> {
        let options = Attention::new().causal(self.causal);
        let options = self.scale.map_or(options, |scale| options.scale(scale));
        let options = inputs.get(3).map_or(options, |mask| options.mask(mask));
        ops::attention(&inputs[0], &inputs[1], &inputs[2], options)
    }

    fn upload(self, gpu: &Gpu, inputs: &[Array]) -> Vec<Tensor> {
        let upload = |(index, input): (usize, &Array)| match index {
            3 if self.is_boolean => input.upload_i32(gpu),
            _ => input.upload(gpu).tracked(),
        };
        inputs.iter().enumerate().map(upload).collect()
    }

    fn output(self, inputs: &[Array]) -> Array {
        self.define(inputs, None).remove(0)
    }

    /// The result, and then the gradient of each input under `upstream`.
    pub fn define(self, inputs: &[Array], upstream: Option<&Array>) -> Vec<Array> {
        let matrix = |input: usize| *inputs[input].shape.last_chunk().unwrap();
        let ([rows, depth], [keys, columns]) = (matrix(0), matrix(2));
        let batch = batch_of(inputs);
        let whole = |matrix: [usize; 2]| [&batch[..], &matrix].concat();
        let matrices = [[rows, depth], [keys, depth], [keys, columns], [rows, keys]];
        let sources = |(input, matrix): (&Array, _)| -> Vec<_> {
            Array::sources(&input.shape, &whole(matrix)).collect()
        };
        let sources: Vec<_> = inputs.iter().zip(matrices).map(sources).collect();
        let scale = self.scale.unwrap_or(1.0 / (depth.max(1) as f64).sqrt());

        let mut output = Array::zeros(whole([rows, columns]));
        let mut gradients: Vec<_> = inputs.iter().map(|input| Array::zeros(&input.shape)).collect();
        for [head, i] in indices([batch.iter().product(), rows]) {
            let at = |input: usize, row: usize, column: usize| {
                let [height, width] = matrices[input];
                sources[input][(head * height + row) * width + column]
            };
            let get = |input: usize, row, column| inputs[input].values[at(input, row, column)];
            let score = |j: usize| {
                let score = scale * (0..depth).map(|e| get(0, i, e) * get(1, j, e)).sum::<f64>();
                match (inputs.len() > 3).then(|| get(3, i, j)) {
                    _ if self.causal && j > i => f64::NEG_INFINITY,
                    Some(0.0) if self.is_boolean => f64::NEG_INFINITY,
                    Some(added) if !self.is_boolean => score + added,
                    _ => score,
                }
            };
            let scores: Vec<_> = (0..keys).map(score).collect();
            if scores.iter().all(|&score| score == f64::NEG_INFINITY) {
                continue;
            }
            let largest = scores.iter().copied().fold(f64::MIN, f64::max);
            let total: f64 = scores.iter().map(|score| (score - largest).exp()).sum();
            let weights: Vec<_> = scores.iter().map(|own| (own - largest).exp() / total).collect();
            let first = (head * rows + i) * columns;
            for c in 0..columns {
                output.values[first + c] = (0..keys).map(|j| weights[j] * get(2, j, c)).sum();
            }

            let Some(upstream) = upstream.map(|all| &all.values[first..][..columns]) else {
                continue;
            };
            for (j, weight) in weights.into_iter().enumerate() {
                let mut slope = 0.0;
                for (c, upstream) in upstream.iter().enumerate() {
                    slope += upstream * weight * (get(2, j, c) - output.values[first + c]);
                    gradients[2].values[at(2, j, c)] += upstream * weight;
                }
                for e in 0..depth {
                    gradients[0].values[at(0, i, e)] += slope * scale * get(1, j, e);
                    gradients[1].values[at(1, j, e)] += slope * scale * get(0, i, e);
                }
                if let Some(mask) = gradients.get_mut(3) {
                    mask.values[at(3, i, j)] += slope;
                }
            }
        }
        [vec![output], gradients].concat()
    }

    #[track_caller]
    fn check_forward(self, gpus: &[&Gpu], inputs: &[Array]) {
        let want = self.output(inputs);
        for gpu in gpus {
            let output = self.apply(&self.upload(gpu, inputs)).unwrap();
            want.assert_matches(&output, &self.name(inputs));
        }
    }

    #[track_caller]
    fn check(self, gpus: &[&Gpu], inputs: &[Array]) {
        let matrix =
            [(0, 1), (2, 0)].map(|(input, axis)| size_from_end(&inputs[input], axis).unwrap());
        let upstream = Random::new(7).array([batch_of(inputs), matrix.into()].concat());
        let (want, name) = (self.define(inputs, Some(&upstream)), self.name(inputs));
        for gpu in gpus {
            let tensors = self.upload(gpu, inputs);
            let output = self.apply(&tensors).unwrap();
            want[0].assert_matches(&output, &name);
            let gradients = output.backward_with(&upstream.upload(gpu)).unwrap();
            for (index, tensor) in tensors.iter().enumerate().filter(|(_, own)| own.is_tracked()) {
                let what = format!("{name}: the gradient of input {index}");
                want[1 + index].assert_matches(gradients.get(tensor).unwrap(), &what);
            }
        }
    }

    fn name(self, inputs: &[Array]) -> String {
        format!("{self:?} of {:?}", inputs.iter().map(|input| &input.shape).collect::<Vec<_>>())
    }

    /// Arrays of these `shapes`, whose scores differ enough that the softmax is far from a mean.
    fn inputs(self, shapes: &[&[usize]]) -> Vec<Array> {
        let mut random = Random::new(shapes.concat().iter().sum::<usize>() as u64);
        let array = |(index, shape): (usize, &&[usize])| match index {
            3 if self.is_boolean => random.array(shape).map(|value| (1.6 * value).round()),
            0 | 3 => random.array(shape).map(|value| 4.0 * value),
            _ => random.array(shape),
        };
        shapes.iter().enumerate().map(array).collect()
    }
}

#[test]
fn gradients_are_the_slopes_of_the_definition() {
    let cases: &[(Setup, &[&[usize]])] = &[
        (PLAIN, &[&[2, 3, 5], &[2, 7, 5], &[2, 7, 3]]),
        (Setup { scale: Some(-0.3), ..CAUSAL }, &[&[5, 4], &[2, 6, 4], &[1, 6, 2], &[5, 6]]),
    ];
    for &(setup, shapes) in cases {
        let inputs = setup.inputs(shapes);
        check_gradients(&setup.name(&inputs), &inputs, |x| setup.output(x), |t| setup.apply(t));
    }
}

#[test]
fn heads_have_any_widths_and_any_numbers_of_queries_and_keys() {
    for [rows, keys, depth, columns] in [
        [1, 1, 1, 1],
        [33, 65, 64, 64],
        [5, 131, 17, 70],
        [19, 3, 80, 2],
        [3, 9, 200, 129],
        [3, 5, 259, 7],
        [4, 6, 3, 261],
    ] {
        let shapes: [&[usize]; 3] = [&[2, rows, depth], &[2, keys, depth], &[2, keys, columns]];
        PLAIN.check(&gpus(), &PLAIN.inputs(&shapes));
    }
}

#[test]
fn many_heads_and_rows_fill_the_largest_tiles() {
    let setup = Setup { is_boolean: true, ..CAUSAL };
    let shapes: [&[usize]; 4] = [&[8, 8, 70, 18], &[8, 8, 67, 18], &[8, 8, 67, 6], &[8, 1, 1, 67]];
    let mut limits = inbounds::Limits::webgpu();
    limits.sum_terms = 64;
    setup.check_forward(&[gpu(), &open(GpuOptions::new().limits(limits))], &setup.inputs(&shapes));
}

#[test]
fn masks_and_batches_broadcast() {
    let (query, key, value): (&[usize], &[usize], &[usize]) =
        (&[2, 3, 9, 6], &[2, 3, 29, 6], &[2, 3, 29, 4]);
    let masks: [&[usize]; 6] = [&[], &[29], &[9, 1], &[3, 9, 29], &[2, 1, 1, 29], &[2, 3, 9, 29]];
    for (index, mask) in masks.into_iter().enumerate() {
        for setup in [PLAIN, BOOLEAN] {
            let setup = Setup { causal: index % 3 == 1, ..setup };
            setup.check(&gpus(), &setup.inputs(&[query, key, value, mask]));
        }
    }
    let batches: [&[&[usize]]; 3] = [
        // Groups of query heads share a key and a value.
        &[&[2, 2, 3, 5, 6], &[2, 2, 1, 7, 6], &[2, 2, 1, 7, 4], &[2, 1, 1, 5, 7]],
        &[&[5, 6], &[3, 7, 6], &[2, 1, 7, 4]],
        &[&[5, 6], &[7, 6], &[7, 4], &[3, 5, 7]],
    ];
    batches.iter().for_each(|shapes| PLAIN.check(&gpus(), &PLAIN.inputs(shapes)));
}

#[test]
fn a_causal_mask_starts_at_the_first_query_and_key() {
    for [rows, keys, depth] in [[70, 70, 8], [5, 70, 8], [70, 5, 8], [9, 9, 300]] {
        CAUSAL.check(&gpus(), &CAUSAL.inputs(&[&[rows, depth], &[keys, depth], &[keys, 4]]));
    }
}

/// Of a fused kernel, and of whole products.
const DEPTHS: [usize; 2] = [4, 260];

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_no_gradient() {
    for (setup, hidden) in [(PLAIN, f64::NEG_INFINITY), (BOOLEAN, 0.0)] {
        for depth in DEPTHS {
            let mut inputs = setup.inputs(&[&[3, depth], &[70, depth], &[70, 2], &[3, 70]]);
            // The next row sees only its last key.
            inputs[3].values[..139].fill(hidden);
            inputs[3].values[139] = 1.0;
            setup.check(&gpus(), &inputs);
            let output = setup.apply(&setup.upload(gpu(), &inputs)).unwrap();
            assert_eq!(output.to_vec::<f32>().unwrap()[..2], [0.0; 2]);
        }
    }
}

#[test]
fn scores_and_values_of_any_size_do_not_overflow() {
    for depth in DEPTHS {
        let mut inputs = PLAIN.inputs(&[&[5, depth], &[70, depth], &[70, 2], &[5, 70]]);
        inputs[0] = Array::zeros([5, depth]);
        inputs[2] = inputs[2].map(|value| (2.5 + value / 2.0) * 1e38);
        let mask = |[row, key]: [usize; 2]| match row {
            0 => f32::MIN.into(),
            1 => [f32::MIN, f32::MAX][usize::from(key == 66)].into(),
            2 => 1e6 + key as f64 / 4.0,
            3 => -1e6 - key as f64,
            _ => 200.0 * key as f64,
        };
        inputs[3] = Array::new([5, 70], indices([5, 70]).map(mask).collect());
        PLAIN.check_forward(&gpus(), &inputs);
    }
}

#[test]
fn products_that_overflow_until_they_are_scaled_give_results_and_gradients() {
    let setup = Setup { scale: Some(2f64.powi(-10)), ..PLAIN };
    for depth in DEPTHS {
        let mut inputs = setup.inputs(&[&[3, depth], &[5, depth], &[5, 2]]);
        inputs[0] = inputs[0].map(|_| 2f64.powi(64));
        inputs[1] = inputs[1].map(|_| 2f64.powi(64));
        let tensors = setup.upload(gpu(), &inputs);
        let output = setup.apply(&tensors).unwrap();
        let upstream = Random::new(7).array([3, 2]);
        let gradients = output.backward_with(&upstream.upload(gpu())).unwrap();
        // All scores are equal, and so are the weights.
        let mean = |array: &Array, rows: usize, column: usize| {
            (0..rows).map(|row| array[[row, column]]).sum::<f64>() / 5.0
        };
        let means = |array, rows, of| indices([rows, 2]).map(move |[_, c]| mean(array, of, c));
        Array::new([3, 2], means(&inputs[2], 3, 5).collect()).assert_matches(&output, "output");
        let of_value = gradients.get(&tensors[2]).unwrap();
        Array::new([5, 2], means(&upstream, 5, 3).collect()).assert_matches(of_value, "value");
    }
}

#[test]
fn a_nan_or_an_infinity_reaches_only_what_depends_on_it() {
    for depth in DEPTHS {
        let mut inputs = PLAIN.inputs(&[&[5, depth], &[67, depth], &[67, 3], &[5, 67]]);
        inputs[0][[0, 1]] = f64::NAN;
        inputs[3][[1, 66]] = f64::INFINITY;
        inputs[3][[2, 0]] = f64::NAN;
        inputs[2][[66, 1]] = f64::INFINITY;
        PLAIN.check_forward(&gpus(), &inputs);

        let mut inputs = BOOLEAN.inputs(&[&[5, depth], &[67, depth], &[67, 3], &[67]]);
        (inputs[1][[9, 0]], inputs[3][[9]]) = (f64::NAN, 0.0);
        BOOLEAN.check_forward(&gpus(), &inputs);
    }
}

#[test]
fn any_size_may_be_zero() {
    for zero in 0..5 {
        let mut sizes = [2, 3, 4, 5, 6];
        sizes[zero] = 0;
        let [heads, rows, keys, depth, columns] = sizes;
        let shapes: [&[usize]; 4] =
            [&[heads, rows, depth], &[keys, depth], &[heads, keys, columns], &[rows, keys]];
        PLAIN.check(&gpus(), &PLAIN.inputs(&shapes));
    }
}

#[test]
fn only_tracked_inputs_get_gradients() {
    let inputs = PLAIN.inputs(&[&[3, 5], &[7, 5], &[7, 2], &[3, 7]]);
    let upstream = Random::new(1).array([3, 2]);
    let want = PLAIN.define(&inputs, Some(&upstream));
    for tracked in 0..4 {
        let mut tensors: Vec<_> = inputs.iter().map(|input| input.upload(gpu())).collect();
        tensors[tracked] = tensors[tracked].tracked();
        let output = PLAIN.apply(&tensors).unwrap();
        let gradients = output.backward_with(&upstream.upload(gpu())).unwrap();
        want[1 + tracked].assert_matches(gradients.get(&tensors[tracked]).unwrap(), "gradient");
    }
}

#[test]
fn the_scores_are_never_held_whole() {
    const BUDGET: u64 = 1 << 19;
    let gpu = open(GpuOptions::new().memory_budget(BUDGET));
    let cases: [(Setup, &[&[usize]]); 3] = [
        (PLAIN, &[&[2, 200, 2], &[2, 411, 2], &[2, 411, 1], &[2, 1, 411]]),
        (CAUSAL, &[&[411, 2], &[400, 2], &[400, 1], &[400]]),
        (PLAIN, &[&[12, 13, 29, 1], &[12, 1, 31, 1], &[13, 31, 1], &[29, 31]]),
    ];
    for (setup, shapes) in cases {
        let scores = shapes[0].iter().rev().skip(1).product::<usize>() * shapes[3].last().unwrap();
        assert!(4 * scores as u64 > BUDGET);
        setup.check(&[&gpu], &setup.inputs(shapes));
    }
    CAUSAL.check(&[&gpu], &CAUSAL.inputs(&[&[50, 257], &[50, 257], &[50, 2]]));
}

/// The scores would take 512 MiB.
#[test]
#[ignore = "slow"]
fn eight_heads_of_4096_tokens_fit_in_128_mib() {
    let (shape, rows) = ([8, 4096, 64], [0, 1777, 4095]);
    let gpu = open(GpuOptions::new().memory_budget(128 << 20));
    let mut inputs = PLAIN.inputs(&[&shape[..]; 3]);
    let output = Array::read(&PLAIN.apply(&PLAIN.upload(&gpu, &inputs)).unwrap());
    let some_rows = |all: &Array| {
        let value = |[head, row, i]: [usize; 3]| all.values[(head * 4096 + rows[row]) * 64 + i];
        Array::new([8, 3, 64], indices([8, 3, 64]).map(value).collect())
    };
    inputs[0] = some_rows(&inputs[0]);
    PLAIN.output(&inputs).assert_close(&some_rows(&output), "three queries of each head");
}

#[test]
fn the_forward_pass_is_one_launch() {
    let setup = Setup { is_boolean: true, ..CAUSAL };
    let shapes: [&[usize]; 4] =
        [&[2, 6, 257, 64], &[2, 6, 257, 64], &[2, 6, 257, 64], &[2, 1, 1, 257]];
    let inputs = setup.upload(gpu(), &setup.inputs(&shapes));
    let (_, profile) = gpu().profile(|| setup.apply(&inputs).unwrap());
    let kernels = profile.calls().iter().flat_map(|call| &call.kernels);
    let kernels = kernels.filter(|kernel| !kernel.name.ends_with("poison"));
    assert_eq!(kernels.map(|kernel| kernel.launches).sum::<usize>(), 1, "{profile}");
}

#[test]
fn a_long_row_of_equal_weights_keeps_its_mean() {
    let [query, key] = [1, 100_000].map(|len| Tensor::zeros(gpu(), [len, 2]).unwrap());
    let value = Tensor::full(gpu(), [100_000, 2], 1.1f32).unwrap();
    let output = ops::attention(&query, &key, &value, Attention::new()).unwrap();
    Array::new([1, 2], vec![1.1; 2]).assert_matches(&output, "mean");
}

#[test]
fn a_wide_query_with_few_keys_is_never_copied_whole() {
    let gpu = crate::support::open(GpuOptions::new().memory_budget(4 << 20));
    let query = Tensor::full(&gpu, [1200, 512], 1f32).unwrap();
    let key = Tensor::zeros(&gpu, [4, 512]).unwrap();
    let value = Tensor::from_slice(&gpu, [4, 1], &[1f32, 2.0, 3.0, 4.0]).unwrap();
    let output = ops::attention(&query, &key, &value, Attention::new()).unwrap();
    Array::new([1200, 1], vec![2.5; 1200]).assert_matches(&output, "the mean");
}

#[test]
fn arguments_that_do_not_fit_are_refused() {
    let call = |setup: Setup, shapes: &[&[usize]]| {
        let zeros = shapes.iter().map(|shape| Tensor::zeros(gpu(), shape));
        setup.apply(&zeros.collect::<Result<Vec<_>>>()?)
    };
    let words = ["attention", "[.., S, E]"];
    assert_refused!(call(PLAIN, &[&[2, 3], &[4, 5], &[4, 6]]), Shape, words);
    assert_refused!(call(PLAIN, &[&[2, 3], &[4, 3], &[5, 6]]), Shape, words);
    assert_refused!(call(PLAIN, &[&[3], &[4, 3], &[4, 6]]), Shape, words);
    let heads: [&[usize]; 3] = [&[8, 2, 3], &[2, 4, 3], &[2, 4, 6]];
    assert_refused!(call(PLAIN, &heads), Shape, ["batch of query [8]", "batch of key [2]"]);
    let masked = |mask| call(PLAIN, &[&[5, 1, 3], &[4, 3], &[4, 6], mask]);
    assert_refused!(masked(&[2, 4]), Shape, ["mask is [2, 4]", "[.., 1, 4]"]);
    assert_refused!(masked(&[2, 1, 4]), Shape, ["batch of mask [2]"]);
    for scale in [f64::NAN, f64::INFINITY, 1e39] {
        let setup = Setup { scale: Some(scale), ..PLAIN };
        assert_refused!(call(setup, &[&[2, 3], &[4, 3], &[4, 6]]), InvalidArgument, ["scale"]);
    }
    assert_refused!(call(PLAIN, &[&[1 << 16, 0], &[0, 0], &[0, 1 << 16]]), TooLarge, ["attention"]);
}
