//! Steps, flips, splits, stacks, tiles, padding, triangles and sorting.

use inbounds::Tensor;
use inbounds::ops::{self, PadMode, SortOrder};

use super::index::{
    check_move, define_concat, define_gather, define_permute, define_top_k, element, tabulate,
};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus};

pub fn define_tile(input: &Array, repeats: &[usize]) -> Array {
    let shape: Vec<_> = input.shape.iter().zip(repeats).map(|(len, times)| len * times).collect();
    tabulate(&shape, |at| {
        element(input, &at.iter().zip(&input.shape).map(|(at, len)| at % len).collect::<Vec<_>>())
    })
}

pub fn define_pad(input: &Array, amounts: &[[usize; 2]], mode: PadMode) -> Array {
    let amounts = [&vec![[0; 2]; input.shape.len() - amounts.len()], amounts].concat();
    let shape: Vec<_> = input.shape.iter().zip(&amounts).map(|(len, [a, b])| a + len + b).collect();
    tabulate(&shape, |mut at| {
        for (axis, at) in at.iter_mut().enumerate() {
            let (len, mut from) = (input.shape[axis] as i64, *at as i64 - amounts[axis][0] as i64);
            while !(0..len).contains(&from) {
                from = match mode {
                    PadMode::Constant(value) => return value,
                    PadMode::Circular => from - from.signum() * len,
                    PadMode::Reflect if len > 1 && from < 0 => -from,
                    PadMode::Reflect if len > 1 => 2 * (len - 1) - from,
                    _ => from.clamp(0, len - 1),
                };
            }
            *at = from as usize;
        }
        element(input, &at)
    })
}

pub fn define_triangle(input: &Array, diagonal: isize, is_upper: bool) -> Array {
    tabulate(&input.shape, |at| {
        let offset = at[at.len() - 1] as isize - at[at.len() - 2] as isize;
        let is_kept = if is_upper { offset >= diagonal } else { offset <= diagonal };
        if is_kept { element(input, &at) } else { 0.0 }
    })
}

pub fn define_pixel_shuffle(input: &Array, factor: usize) -> Array {
    let [n, depth, h, w] = input.dims();
    tabulate(&[n, depth / (factor * factor), h * factor, w * factor], |at| {
        let channel = (at[1] * factor + at[2] % factor) * factor + at[3] % factor;
        input[[at[0], channel, at[2] / factor, at[3] / factor]]
    })
}

pub fn define_pixel_unshuffle(input: &Array, factor: usize) -> Array {
    let ([n, c, h, w], cells) = (input.dims(), factor * factor);
    tabulate(&[n, c * cells, h / factor, w / factor], |at| {
        let (channel, cell) = (at[1] / cells, at[1] % cells);
        input[[at[0], channel, at[2] * factor + cell / factor, at[3] * factor + cell % factor]]
    })
}

#[test]
fn pixel_shuffles_match_the_definition() {
    for (shape, n) in [([2, 18, 9, 15], 3), ([1, 2, 3, 4], 1), ([0, 4, 2, 2], 2)] {
        check_move(&shape, |x| define_pixel_shuffle(x, n), |x| ops::pixel_shuffle(x, n));
        check_move(&shape, |x| define_pixel_unshuffle(x, n), |x| ops::pixel_unshuffle(x, n));
    }
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    assert_eq!(ops::pixel_shuffle(&zeros(&[2, 3, 4, 5, 6]), 2).unwrap().shape(), [2, 3, 1, 10, 12]);
    assert_refused!(ops::pixel_shuffle(&zeros(&[6, 2, 2]), 2), Shape, ["pixel_shuffle", "2×2"]);
    assert_refused!(ops::pixel_unshuffle(&zeros(&[1, 2, 3]), 2), Shape, ["[1, 2, 3]", "2×2"]);
    assert_refused!(ops::pixel_shuffle(&zeros(&[4, 4]), 2), Shape, ["[.., C, H, W]"]);
    assert_refused!(ops::pixel_unshuffle(&zeros(&[1; 3]), 0), InvalidArgument, ["factor is 0"]);
    for shuffle in [ops::pixel_shuffle, ops::pixel_unshuffle] {
        assert_refused!(shuffle(&zeros(&[0; 3]), usize::MAX), TooLarge, ["pixel_"]);
    }
}

#[test]
fn steps_and_flips_match_the_definition() {
    for (shape, axis, range, step) in [
        (&[5000][..], 0, 3..4999, 3),
        (&[3, 70, 9], 1, 1..70, 23),
        (&[4, 5], 1, 2..5, usize::MAX),
        (&[4, 5], 0, 4..4, 2),
    ] {
        let picks: Vec<_> = range.clone().step_by(step).collect();
        let forward = |x: &Tensor| ops::slice_step(x, axis, range.clone(), step);
        check_move(shape, |x| define_gather(x, axis, &picks), forward);
    }
    for (shape, axes) in
        [(&[3001][..], &[0][..]), (&[3, 37, 29], &[2, 0]), (&[2, 0], &[0, 1]), (&[1, 4], &[0])]
    {
        let flipped = |x: Array, &axis: &usize| {
            define_gather(&x, axis, &(0..shape[axis]).rev().collect::<Vec<_>>())
        };
        check_move(shape, |x| axes.iter().fold(x.clone(), flipped), |x| ops::flip(x, axes));
    }
}

#[test]
fn splits_stacks_and_tiles_match_the_definition() {
    let rotated: Vec<_> = (30..37).chain(0..30).collect();
    let forward = |x: &Tensor| ops::concat(ops::split(x, 1, [30, 0, 7])?.iter().rev(), 1);
    check_move(&[5, 37, 11], |x| define_gather(x, 1, &rotated), forward);
    for (axis, shape) in [[1, 7, 90], [7, 1, 90], [7, 90, 1]].into_iter().enumerate() {
        let define = |x: &Array| {
            let reversed = define_gather(x, 0, &[6, 5, 4, 3, 2, 1, 0]);
            define_concat(&[x, &reversed].map(|x| Array::new(shape, x.values.clone())), axis)
        };
        check_move(&[7, 90], define, |x| ops::stack([x, &ops::flip(x, [0])?], axis));
    }
    for repeats in [[2, 1, 3], [1, 1, 1], [3, 0, 2]] {
        check_move(&[3, 19, 23], |x| define_tile(x, &repeats), |x| ops::tile(x, repeats));
    }
    check_move(&[3, 4], |x| define_tile(x, &[1, 2]), |x| ops::tile(x, [2]));
    let raised = |x: &Array| define_tile(&Array::new([1, 5], x.values.clone()), &[3, 2]);
    check_move(&[5], raised, |x| ops::tile(x, [3, 2]));
}

#[test]
fn padding_matches_the_definition() {
    for mode in [PadMode::Constant(0.0), PadMode::Reflect, PadMode::Replicate, PadMode::Circular] {
        for (shape, amounts) in [
            ([2, 27, 37], &[[1, 2], [3, 0]][..]),
            ([3, 1, 4], &[[0, 1], [2, 2], [9, 11]]),
            ([0, 3, 3], &[[1, 1]]),
            ([2, 3, 4], &[]),
        ] {
            check_move(&shape, |x| define_pad(x, amounts, mode), |x| ops::pad(x, amounts, mode));
        }
    }
    let (amounts, mode) = ([[1, 0], [2, 3]], PadMode::Constant(-1.5));
    for shape in [[4, 5], [2, 0]] {
        let define = |a: &[Array]| define_pad(&a[0], &amounts, mode);
        check_gradients("pad", &[Random::new(1).array(shape)], define, |t| {
            ops::pad(&t[0], amounts, mode)
        });
    }
}

#[test]
fn triangles_match_the_definition() {
    for diagonal in [isize::MIN, -2, 0, 3, isize::MAX] {
        check_move(
            &[2, 19, 37],
            |x| define_triangle(x, diagonal, false),
            |x| ops::tril(x, diagonal),
        );
        check_move(&[7, 4], |x| define_triangle(x, diagonal, true), |x| ops::triu(x, diagonal));
    }
}

#[test]
fn sorting_is_stable_along_any_axis_and_in_either_order() {
    for (shape, swap, axis) in
        [([2, 3, 40], [0, 1, 2], 2), ([300, 2, 3], [2, 1, 0], 0), ([2, 0, 3], [0, 2, 1], 1)]
    {
        let input = Random::new(2).array(shape).map(|x| (x * 9.0).round());
        for (order, sign) in [(SortOrder::Descending, 1.0), (SortOrder::Ascending, -1.0)] {
            let rows = define_permute(&input, &swap).map(|x| x * sign);
            let [values, indices] =
                define_top_k(&rows, shape[axis]).map(|x| define_permute(&x, &swap));
            for tensor in
                gpus().into_iter().flat_map(|gpu| [input.upload(gpu), input.upload_i32(gpu)])
            {
                let sorted = ops::sort(&tensor, axis, order).unwrap();
                assert!(
                    Array::read(&sorted.0) == values.map(|x| x * sign),
                    "{tensor:?}, {order:?}"
                );
                assert!(Array::read(&sorted.1) == indices, "{tensor:?}, {order:?}");
            }
        }
    }
    let special =
        Tensor::from_slice(gpu(), [5], &[f32::NAN, 0.0, -0.0, f32::INFINITY, -1.0]).unwrap();
    let (_, indices) = ops::sort(&special, 0, SortOrder::Ascending).unwrap();
    assert_eq!(indices.to_vec::<i32>().unwrap(), [4, 1, 2, 3, 0]);

    let define =
        |a: &[Array]| define_permute(&define_top_k(&define_permute(&a[0], &[1, 0]), 9)[0], &[1, 0]);
    let forward = |t: &[Tensor]| Ok(ops::sort(&t[0], 0, SortOrder::Descending)?.0);
    check_gradients("sort", &[Random::new(3).array([9, 4])], define, forward);
}

#[test]
fn bad_arguments_are_named() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let (x, whole) = (zeros(&[2, 3]), Tensor::full(gpu(), [3], 1).unwrap());
    assert_refused!(ops::slice_step(&x, 1, .., 0), InvalidArgument, ["slice_step", "step is 0"]);
    assert_refused!(ops::slice_step(&x, 1, ..4, 2), Shape, ["0..4", "0..3"]);
    assert_refused!(ops::flip(&x, [1, 1]), InvalidArgument, ["flip", "twice"]);
    assert_refused!(ops::split(&x, 1, [1, 1]), Shape, ["split", "[1, 1]", "3"]);
    assert_refused!(ops::split(&x, 1, [usize::MAX, 4]), Shape, ["add up"]);
    assert_refused!(ops::stack([&x, &zeros(&[3, 2])], 0), Shape, ["stack", "tensor 1", "[3, 2]"]);
    let integers = x.cast(inbounds::DType::I32).unwrap();
    assert_refused!(ops::stack([&x, &integers], 0), DType, ["tensor 1 [2, 3] holds i32"]);
    assert_refused!(ops::stack([&x], 3), InvalidArgument, ["axis 3", "at most 2"]);
    assert_refused!(ops::stack([zeros(&[1; 8])], 0), TooLarge, ["stack", "dimensions"]);
    assert_refused!(ops::stack(Vec::<Tensor>::new(), 0), InvalidArgument, ["stack", "no tensors"]);
    assert_refused!(ops::tile(&x, [usize::MAX]), TooLarge, ["tile"]);
    assert_eq!(ops::tile(&zeros(&[0]), [usize::MAX]).unwrap().shape(), [0]);
    assert_refused!(
        ops::pad(&x, [[1; 2]; 3], PadMode::Reflect),
        Shape,
        ["pad", "3 axes", "[2, 3]"]
    );
    assert_refused!(ops::pad(&x, [[usize::MAX; 2]], PadMode::Circular), TooLarge, ["pad"]);
    assert_refused!(ops::pad(&zeros(&[0]), [[1, 1]], PadMode::Replicate), Shape, ["too few"]);
    assert_refused!(ops::pad(&whole, [[1, 1]], PadMode::Constant(0.5)), InvalidArgument, ["0.5"]);
    assert_refused!(ops::tril(&whole, 0), Shape, ["tril", "[.., M, N]"]);
    assert_refused!(ops::sort(&x, 2, SortOrder::Ascending), InvalidArgument, ["sort", "axis 2"]);
    assert_refused!(ops::cumsum(&x, 2), InvalidArgument, ["cumsum", "axis 2"]);
}
