use inbounds::{Tensor, ops};

use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, indices};

/// The products, for this `batch` of both operands.
pub fn define(a: &Array, b: &Array, batch: &[usize]) -> Array {
    let ([rows, depth], columns) = (*a.shape.last_chunk().unwrap(), *b.shape.last().unwrap());
    let whole = |sizes: [usize; 2]| [batch, &sizes].concat();
    let (a, b) = (a.broadcast_to(whole([rows, depth])), b.broadcast_to(whole([depth, columns])));
    let products = indices([batch.iter().product(), rows, columns]).map(|[n, i, j]| {
        let term =
            |k| a.values[(n * rows + i) * depth + k] * b.values[(n * depth + k) * columns + j];
        (0..depth).map(term).sum()
    });
    Array::new(whole([rows, columns]), products.collect())
}

#[test]
fn products_broadcast_and_have_their_gradients() {
    let cases: &[[&[usize]; 3]] = &[
        [&[3, 5], &[5, 4], &[]],
        [&[2, 3, 5], &[2, 5, 4], &[2]],
        [&[2, 3, 5], &[5, 4], &[2]],
        [&[3, 5], &[2, 5, 4], &[2]],
        [&[2, 1, 3, 2], &[3, 2, 4], &[2, 3]],
        [&[2, 1, 2, 2, 2, 3], &[2, 1, 3, 2, 1, 3, 2], &[2, 2, 3, 2, 2]],
        [&[2, 3, 0], &[2, 0, 4], &[2]],
        [&[0, 3, 5], &[5, 4], &[0]],
        [&[2, 3, 5], &[1, 5, 0], &[2]],
    ];
    let mut random = Random::new(1);
    for &[a, b, batch] in cases {
        let inputs = [a, b].map(|shape| random.array(shape));
        let what = format!("matmul of {a:?} and {b:?}");
        check_gradients(
            &what,
            &inputs,
            |x| define(&x[0], &x[1], batch),
            |t| ops::matmul(&t[0], &t[1]),
        );
    }
}

#[test]
fn products_larger_than_a_binding() {
    let mut random = Random::new(2);
    let (a, b) = (random.array([2, 37, 45]), random.array([2, 2, 45, 53]));
    let want = define(&a, &b, &[2, 2]);
    let [whole, split] = gpus().map(|gpu| {
        let operands = [&a, &b].map(|array| array.upload(gpu).tracked());
        let product = ops::matmul(&operands[0], &operands[1]).unwrap();
        want.assert_matches(&product, "product");
        let gradients = product.backward_with(&want.upload(gpu)).unwrap();
        operands.map(|operand| Array::read(gradients.get(&operand).unwrap()))
    });
    whole.iter().zip(&split).for_each(|(whole, split)| whole.assert_close(split, "gradient"));
}

#[test]
fn shapes_that_do_not_fit_are_refused() {
    let product = |a: &[usize], b: &[usize]| {
        ops::matmul(&Tensor::zeros(gpu(), a)?, &Tensor::zeros(gpu(), b)?)
    };
    assert_refused!(product(&[2, 3], &[2, 3]), Shape, ["matmul", "[2, 3]", "[.., K, N]"]);
    assert_refused!(product(&[3], &[3, 1]), Shape, ["[3]", "reshape"]);
    assert_refused!(product(&[2, 1, 1], &[3, 1, 1]), Shape, ["batch", "[2]", "[3]"]);
    assert_refused!(product(&[1 << 16, 0], &[0, 1 << 16]), TooLarge, ["matmul"]);
}
