//! The matrix product's kernels, strided operands and fused epilogue.

use std::ops::Range;

use inbounds::internals::{fused_product, with_conv_method};
use inbounds::ops::Activation;
use inbounds::{AdapterKind, Gpu, GpuOptions, Tensor, ops};

use super::elementwise::{gelu, gelu_tanh, hard_swish};
use super::matmul::define;
use crate::support::{Array, Random, assert_refused, bits, gpu, gpus, indices, open, open_as};

/// The methods that a product has on `gpu`.
pub fn methods(gpu: &Gpu) -> Vec<String> {
    let square = Tensor::zeros(gpu, [2, 2]).unwrap();
    let product = || ops::matmul(&square, &square).unwrap();
    // The first call may also check kernels, with methods that no other has.
    product();
    with_conv_method("", product).1
}

/// Axis `i` of the result is axis `order[i]` of these slices of `array`.
fn view(array: &Array, slices: &[Range<usize>; 4], order: [usize; 4]) -> Array {
    let shape = order.map(|axis| slices[axis].len());
    let values = indices(shape).map(|index| {
        let mut source = slices.each_ref().map(|slice| slice.start);
        order.into_iter().zip(index).for_each(|(axis, at)| source[axis] += at);
        array[source]
    });
    Array::new(shape, values.collect())
}

fn launches<T>(gpu: &Gpu, work: impl FnOnce() -> T) -> usize {
    let (_, profile) = gpu.profile(work);
    let kernels = profile.calls().iter().flat_map(|call| &call.kernels);
    kernels.filter(|kernel| !kernel.name.contains("fill")).map(|own| own.launches).sum()
}

#[test]
fn every_method_gives_the_product_and_its_gradients() {
    let mut random = Random::new(1);
    // Even sizes are read in pairs, and a long sum with few results is split.
    for [rows, depth, columns] in [[131, 21, 67], [106, 18, 130], [1, 7, 1], [2, 1030, 6]] {
        let [a, b, upstream] = [[rows, depth], [depth, columns], [rows, columns]]
            .map(|[height, width]| random.array([1, 2, height, width]));
        let turned = |x: &Array| view(x, &x.dims().map(|len| 0..len), [0, 1, 3, 2]);
        let want = [(&a, &b), (&upstream, &turned(&b)), (&turned(&a), &upstream)]
            .map(|(left, right)| define(left, right, &[1, 2]));
        for (gpu, method) in
            gpus().into_iter().flat_map(|gpu| methods(gpu).into_iter().map(move |m| (gpu, m)))
        {
            let what = format!("{rows}×{depth}×{columns} by {method}");
            let [a, b] = [&a, &b].map(|array| array.upload(gpu).tracked());
            with_conv_method(&method, || {
                let product = ops::matmul(&a, &b).unwrap();
                let gradients = product.backward_with(&upstream.upload(gpu)).unwrap();
                let got = [&product, gradients.get(&a).unwrap(), gradients.get(&b).unwrap()];
                want.iter().zip(got).for_each(|(want, got)| want.assert_matches(got, &what));
            });
        }
    }
}

#[test]
fn operands_and_results_may_have_any_slices_and_order_of_axes() {
    let mut random = Random::new(2);
    for case in 0..60 {
        let shuffled = |random: &mut Random| {
            let mut order = [0, 1, 2, 3];
            (1..4).for_each(|axis| order.swap(axis, random.pick(0..axis + 1)));
            order
        };
        // Every other case has only even sizes and offsets.
        let unit = 1 + case % 2;
        let batch = [random.pick(1..3), random.pick(1..4)].map(|len| len * unit);
        let [rows, depth, columns] = [(); 3].map(|()| random.pick(1..12) * unit);
        let operands = [[rows, depth], [depth, columns]].map(|[height, width]| {
            let [outer, inner] = batch.map(|len| if random.pick(0..4) == 0 { 1 } else { len });
            let (order, mut slices) = (shuffled(&mut random), [0, 0, 0, 0].map(|_| 0..0));
            for (axis, len) in order.into_iter().zip([outer, inner, height, width]) {
                let start = random.pick(0..2) * unit;
                slices[axis] = start..start + len;
            }
            let shape = slices.each_ref().map(|slice| slice.end + random.pick(0..2) * unit);
            (random.array(shape), slices, order)
        });
        let [a, b] = operands.each_ref().map(|(array, slices, order)| view(array, slices, *order));
        let product = define(&a, &b, &[0, 1].map(|axis| a.shape[axis].max(b.shape[axis])));
        let order = shuffled(&mut random);
        let want = view(&product, &product.dims().map(|len| 0..len), order);
        for gpu in gpus() {
            let tensors = operands.each_ref().map(|(array, ..)| array.upload(gpu));
            let views = [0, 1].map(|i| (&tensors[i], &operands[i].1[..], &operands[i].2[..]));
            let got = fused_product(views, 1.0, [None; 3], Activation::Identity, Some(&order));
            want.assert_matches(&got.unwrap(), &format!("case {case}"));
        }
    }
}

#[test]
fn the_epilogue_is_applied_once_and_in_order() {
    type Curve = fn(f64) -> f64;
    let activations: [(Activation, Curve); 7] = [
        (Activation::Identity, |x| x),
        (Activation::Relu, |x| x.max(0.0)),
        (Activation::Silu, |x| x / (1.0 + (-x).exp())),
        (Activation::HardSwish, hard_swish),
        (Activation::Sigmoid, super::class_losses::sigmoid),
        (Activation::Gelu, gelu),
        (Activation::GeluTanh, gelu_tanh),
    ];
    let mut random = Random::new(3);
    // The sums are empty, short, cut by the tiny limits, and split into parts.
    for [rows, depth, columns] in [[3, 0, 5], [70, 5, 3], [9, 50, 38], [2, 600, 7]] {
        let (a, b) = (random.array([2, rows, depth]), random.array([depth, columns]));
        let (product, shape) = (define(&a, &b, &[2]), [2, rows, columns]);
        let shapes = [&[columns][..], &[rows, 1], &shape];
        for (turn, (name, activation)) in activations.into_iter().enumerate() {
            let fused = [0, 1, 2].map(|own| random.array(shapes[(own + turn) % 3]));
            let [bias, gain, residual] = fused.each_ref().map(|array| array.broadcast_to(shape));
            let sums = product.zip(&bias, |sum, bias| -0.25 * sum + bias);
            let want = sums.zip(&gain, |x, gain| x * gain).zip(&residual, |x, y| activation(x + y));
            for gpu in gpus() {
                let [a, b] = [&a, &b].map(|array| array.upload(gpu));
                let fused = fused.each_ref().map(|array| array.upload(gpu));
                let views = [(&a, &[][..], &[0, 1, 2][..]), (&b, &[], &[0, 1])];
                let got = fused_product(views, -0.25, fused.each_ref().map(Some), name, None);
                want.assert_matches(&got.unwrap(), &format!("{name:?} after {depth} terms"));
            }
        }
    }
}

#[test]
fn a_nan_or_an_infinity_reaches_only_its_own_row_and_column() {
    let (mut a, mut b) = (Random::new(4).array([5, 10]), Random::new(5).array([10, 6]));
    (a[[4, 9]], a[[0, 0]], b[[9, 5]]) = (f64::INFINITY, f64::NAN, f64::NEG_INFINITY);
    let want = define(&a, &b, &[]);
    for method in methods(gpu()) {
        let product = || ops::matmul(&a.upload(gpu()), &b.upload(gpu())).unwrap();
        want.assert_matches(&with_conv_method(&method, product).0, &method);
    }
}

#[test]
fn no_operand_is_transposed_or_repeated_in_a_launch_of_its_own() {
    // The checker adds launches.
    let gpu = &open(GpuOptions::new().check(false));
    let zeros = |shape: &[usize]| Tensor::zeros(gpu, shape).unwrap();
    let (input, weight, bias) = (zeros(&[2, 9, 33]), zeros(&[20, 33]).tracked(), zeros(&[20]));
    assert_eq!(launches(gpu, || ops::linear(&input, &weight, Some(&bias)).unwrap()), 1);
    let (a, b) = (zeros(&[3, 1, 5, 7]), zeros(&[4, 7, 6]));
    assert_eq!(launches(gpu, || ops::matmul(&a, &b).unwrap()), 1);

    let product = ops::matmul(&input.tracked(), &zeros(&[33, 8]).tracked()).unwrap();
    let upstream = zeros(&[2, 9, 8]);
    assert_eq!(launches(gpu, || product.backward_with(&upstream).unwrap()), 2);
}

#[test]
fn a_constant_weight_is_packed_once_at_most_and_gives_the_same_bits() {
    let mut random = Random::new(6);
    let (input, values) = (random.array([9, 34]), random.array([20, 34]));
    for kind in [AdapterKind::Discrete, AdapterKind::Software] {
        let gpu = open_as(kind, GpuOptions::new());
        let (input, weight) = (input.upload(&gpu), values.upload(&gpu));
        let linear = |weight: &Tensor| bits(&ops::linear(&input, weight, None).unwrap());
        let in_place = linear(&weight.tracked());
        assert_eq!(linear(&weight), in_place);
        assert_eq!(launches(&gpu, || assert_eq!(linear(&weight), in_place)), 1);

        // The same storage in another shape is another weight.
        let (input, weight) = (input.reshape([18, 17]).unwrap(), weight.reshape([40, 17]).unwrap());
        let [packed, in_place] =
            [&weight, &weight.tracked()].map(|own| bits(&ops::linear(&input, own, None).unwrap()));
        assert_eq!(packed, in_place);
    }
}

#[test]
fn an_epilogue_that_does_not_fit_is_refused() {
    let [square, long] = [[2, 2], [3, 2]].map(|shape| Tensor::zeros(gpu(), shape).unwrap());
    let product = |fused, order| {
        fused_product([(&square, &[], &[0, 1]); 2], 1.0, fused, Activation::Relu, order)
    };
    assert_refused!(product([None, None, Some(&long)], None), Shape, ["residual [3, 2]", "[2, 2]"]);
    assert_refused!(product([None; 3], Some(&[1, 1])), InvalidArgument, ["[1, 1]"]);
}
