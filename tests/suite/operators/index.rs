use inbounds::{Result, Tensor, ops};

use crate::support::{Array, Random, assert_refused, bits, check_gradients, gpu, gpus};

/// An array of `shape`, each of whose elements is `element` of its coordinates.
pub fn tabulate(shape: &[usize], element: impl Fn(Vec<usize>) -> f64) -> Array {
    let coordinates = |mut flat: usize| {
        let mut at = vec![0; shape.len()];
        for axis in (0..shape.len()).rev() {
            (flat, at[axis]) = (flat / shape[axis], flat % shape[axis]);
        }
        at
    };
    Array::new(shape, (0..shape.iter().product()).map(coordinates).map(element).collect())
}

pub fn element(array: &Array, at: &[usize]) -> f64 {
    array.values[at.iter().zip(&array.shape).fold(0, |flat, (at, size)| flat * size + at)]
}

pub fn define_gather(input: &Array, axis: usize, picks: &[usize]) -> Array {
    let mut shape = input.shape.clone();
    shape[axis] = picks.len();
    tabulate(&shape, |mut at| {
        at[axis] = picks[at[axis]];
        element(input, &at)
    })
}

pub fn define_slice(input: &Array, axis: usize, range: std::ops::Range<usize>) -> Array {
    define_gather(input, axis, &range.collect::<Vec<_>>())
}

pub fn define_permute(input: &Array, axes: &[usize]) -> Array {
    let shape: Vec<_> = axes.iter().map(|&axis| input.shape[axis]).collect();
    tabulate(&shape, |at| {
        let mut from = at.clone();
        axes.iter().zip(at).for_each(|(&axis, at)| from[axis] = at);
        element(input, &from)
    })
}

pub fn define_broadcast(input: &Array, shape: &[usize]) -> Array {
    tabulate(shape, |at| {
        let own = at[shape.len() - input.shape.len()..].iter().zip(&input.shape);
        element(input, &own.map(|(at, size)| at % size).collect::<Vec<_>>())
    })
}

pub fn define_concat(inputs: &[Array], axis: usize) -> Array {
    let mut shape = inputs[0].shape.clone();
    shape[axis] = inputs.iter().map(|input| input.shape[axis]).sum();
    tabulate(&shape, |mut at| {
        let mut inputs = inputs.iter();
        loop {
            let input = inputs.next().unwrap();
            match at[axis].checked_sub(input.shape[axis]) {
                Some(further) => at[axis] = further,
                None => return element(input, &at),
            }
        }
    })
}

/// The values and the indices.
pub fn define_top_k(input: &Array, k: usize) -> [Array; 2] {
    let (&len, outer) = input.shape.split_last().unwrap();
    let [mut values, mut indices] = [vec![], vec![]];
    for row in input.values.chunks(len.max(1)) {
        let mut order: Vec<_> = (0..len).collect();
        let rank = |i: usize| (row[i].is_nan(), if row[i].is_nan() { 0.0 } else { row[i] });
        order.sort_by(|&a, &b| rank(b).partial_cmp(&rank(a)).unwrap());
        values.extend(order[..k].iter().map(|&i| row[i]));
        indices.extend(order[..k].iter().map(|&i| i as f64));
    }
    [values, indices].map(|values| Array::new([outer, &[k]].concat(), values))
}

/// The gradient of an operator that only moves elements, found by moving their numbers.
pub fn moved_back(input: &Array, upstream: &Array, define: impl Fn(&Array) -> Array) -> Array {
    let numbers = Array::new(&input.shape, (1..=input.values.len()).map(|i| i as f64).collect());
    let mut gradient = Array::zeros(&input.shape);
    for (&number, term) in define(&numbers).values.iter().zip(&upstream.values) {
        // Zeros are padding.
        if let Some(source) = (number as usize).checked_sub(1) {
            gradient.values[source] += term;
        }
    }
    gradient
}

pub fn upload_indices(like: &Tensor, picks: &[usize]) -> Result<Tensor> {
    let picks: Vec<_> = picks.iter().map(|&pick| pick as i32).collect();
    Tensor::from_slice(like.gpu(), [picks.len()], &picks)
}

fn integers(array: &Array) -> Vec<i32> {
    array.values.iter().map(|&value| (value * f64::from(i32::MAX)) as i32).collect()
}

/// Checks an operator that only moves elements: on both types, and its gradient.
#[track_caller]
pub fn check_move(
    shape: &[usize],
    define: impl Fn(&Array) -> Array,
    forward: impl Fn(&Tensor) -> Result<Tensor>,
) {
    let (mut random, what) = (Random::new(7), format!("{shape:?}"));
    let input = random.array(shape);
    let output = define(&input);
    let upstream = random.array(&output.shape);
    let gradient = moved_back(&input, &upstream, define);
    for gpu in gpus() {
        let tracked = input.upload(gpu).tracked();
        let result = forward(&tracked).unwrap();
        assert!(
            result.shape() == output.shape && bits(&result) == bits(&output.upload(gpu)),
            "{what}"
        );
        let gradients = result.backward_with(&upstream.upload(gpu)).unwrap();
        gradient.assert_matches(gradients.get(&tracked).unwrap(), &what);
    }
    let whole = Tensor::from_slice(gpu(), shape, &integers(&input)).unwrap();
    assert!(forward(&whole).unwrap().to_vec::<i32>().unwrap() == integers(&output), "{what}");
}

#[test]
fn slices_and_crops_match_the_definition() {
    for (shape, axis, range) in [
        (&[5000][..], 0, 3..4999),
        (&[2, 8300], 1, 3..8299),
        (&[1300, 4], 1, 1..3),
        (&[3, 7, 130], 1, 2..7),
        (&[2, 3, 1, 2, 3, 2, 2, 3], 4, 1..2),
        (&[4, 5], 0, 0..4),
        (&[4, 5], 1, 5..5),
        (&[0, 5], 1, 1..3),
    ] {
        let define = |x: &Array| define_slice(x, axis, range.clone());
        check_move(shape, define, |x| ops::slice(x, axis, range.clone()));
    }
    check_move(&[6], |x| define_slice(x, 0, 0..3), |x| ops::slice(x, 0, ..=2));
    check_move(&[6], |x| define_slice(x, 0, 4..6), |x| ops::slice(x, 0, 4..));
    let define = |x: &Array| define_slice(&define_slice(x, 2, 5..24), 3, 1..34);
    check_move(&[2, 3, 25, 37], define, |x| ops::crop(x, [5, 1], [19, 33]));
}

#[test]
fn permutations_match_the_definition() {
    for (shape, axes) in [
        (&[][..], &[][..]),
        (&[67, 45], &[1, 0][..]),
        (&[3, 1100], &[1, 0]),
        (&[2, 18, 9, 11], &[0, 2, 3, 1]),
        (&[5, 1, 7], &[1, 0, 2]),
        (&[3, 0, 2], &[2, 0, 1]),
        (&[2, 3, 2, 2, 3, 2, 2, 3], &[7, 6, 5, 4, 3, 2, 1, 0]),
        (&[2, 3, 2, 2, 3, 2, 2, 3], &[3, 0, 6, 1, 7, 4, 2, 5]),
    ] {
        check_move(shape, |x| define_permute(x, axes), |x| ops::permute(x, axes));
    }
}

#[test]
fn broadcasts_match_the_definition() {
    for (from, to) in [
        (&[][..], &[3000][..]),
        (&[3, 1], &[2, 3, 700]),
        (&[1, 5], &[1, 1, 5]),
        (&[2, 1], &[2, 0]),
        (&[2, 1, 3, 1, 2, 1, 2, 1], &[2, 3, 3, 2, 2, 2, 2, 3]),
    ] {
        check_move(from, |x| define_broadcast(x, to), |x| ops::broadcast_to(x, to));
    }
}

#[test]
fn joins_match_the_definition() {
    for (shape, axis) in [(&[900, 3][..], 0), (&[900, 3], 1), (&[2, 5, 211], 1), (&[0, 4], 1)] {
        let define = |x: &Array| {
            define_concat(
                &[x.clone(), define_slice(x, axis, 1..1), define_slice(x, axis, 1..3)],
                axis,
            )
        };
        check_move(shape, define, |x| {
            ops::concat([x, &ops::slice(x, axis, 1..1)?, &ops::slice(x, axis, 1..3)?], axis)
        });
    }
    check_move(&[3, 2], Array::clone, |x| ops::concat(vec![x.clone()], 1));

    let [frozen, tracked] = [1.0f32, 2.0].map(|value| Tensor::full(gpu(), [1], value).unwrap());
    let tracked = tracked.tracked();
    let joined = ops::concat([&frozen, &tracked], 0).unwrap();
    let gradients = joined.backward_with(&joined).unwrap();
    assert_eq!(gradients.get(&tracked).unwrap().to_vec::<f32>().unwrap(), [2.0]);
}

#[test]
fn gathers_match_the_definition() {
    let mut random = Random::new(1);
    for (shape, axis, count) in [
        (&[2500][..], 0, 300),
        (&[700, 4], 0, 90),
        (&[3], 0, 1100),
        (&[19, 6], 1, 11),
        (&[2, 4, 301], 1, 5),
        (&[5, 2], 0, 0),
        (&[0, 2], 0, 0),
        (&[3, 0], 0, 2),
    ] {
        let picks: Vec<_> = (0..count).map(|_| random.pick(0..shape[axis])).collect();
        let forward = |x: &Tensor| ops::gather(x, axis, &upload_indices(x, &picks)?);
        check_move(shape, |x| define_gather(x, axis, &picks), forward);
    }
    let input = Tensor::zeros(gpu(), [2, 3, 4]).unwrap();
    for (indices, shape) in [(&[][..], &[2, 4][..]), (&[5, 6], &[2, 5, 6, 4])] {
        let indices = Tensor::full(gpu(), indices, 2).unwrap();
        assert_eq!(ops::gather(&input, 1, &indices).unwrap().shape(), shape);
    }
}

#[test]
fn one_index_repeated_past_the_cap_on_loops_has_an_accurate_gradient() {
    const COUNT: usize = 90_000;
    let input = Tensor::zeros(gpu(), [2]).unwrap().tracked();
    let output = ops::gather(&input, 0, &Tensor::full(gpu(), [COUNT], 1).unwrap()).unwrap();
    let gradients = output.backward_with(&Tensor::full(gpu(), [COUNT], 0.1f32).unwrap()).unwrap();
    Array::new([2], vec![0.0, 9000.0]).assert_matches(gradients.get(&input).unwrap(), "gradient");
}

#[test]
fn an_index_out_of_range_is_named_with_the_length() {
    for (gpu, index) in gpus().into_iter().flat_map(|g| [7, -1, i32::MIN, i32::MAX].map(|i| (g, i)))
    {
        let input = Tensor::zeros(gpu, [2, 7]).unwrap().tracked();
        let indices = Tensor::from_slice(gpu, [3], &[6, index, 0]).unwrap();
        let output = ops::gather(&input, 1, &indices).unwrap();
        let words = ["gather", &format!("index {index} "), "axis 1", "length 7"];
        assert_refused!(output.to_vec::<f32>(), InvalidData, words);
        let gradients = output.backward_with(&Tensor::zeros(gpu, [2, 3]).unwrap()).unwrap();
        assert_refused!(gradients.get(&input).unwrap().to_vec::<f32>(), InvalidData, words);
    }
}

#[test]
fn a_long_run_passes_on_its_fault() {
    let input = crate::catalogue::faulty(gpu(), &[9000]).unwrap();
    assert_refused!(ops::slice(&input, 0, 1..).unwrap().to_vec::<f32>(), InvalidData, ["row 0"]);
}

/// Checks floats, with ties and special values among them, and integers.
pub fn check_top_k(gpu: &inbounds::Gpu, shape: &[usize], k: usize) {
    const SPECIAL: [f64; 6] = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0];
    let (mut random, what) = (Random::new(k as u64), format!("{k} of {shape:?}"));
    let plain = random.array(shape);
    let tied = plain.map(|value| (value * 1.4).round());
    let mut special = plain.clone();
    special.values.iter_mut().step_by(5).for_each(|value| *value = SPECIAL[random.pick(0..6)]);
    for input in [&plain, &special] {
        let (values, indices) = ops::top_k(&input.upload(gpu), k).unwrap();
        let [expected, order] = define_top_k(input, k);
        assert!(bits(&values) == bits(&expected.upload(gpu)), "{what}");
        let indices = indices.to_vec::<i32>().unwrap();
        assert!(indices.into_iter().map(f64::from).eq(order.values), "{what}");
    }
    let ends = tied.map(|value| value * 2.0);
    let whole = Tensor::from_slice(gpu, shape, &integers(&ends)).unwrap();
    let ((values, indices), [expected, order]) =
        (ops::top_k(&whole, k).unwrap(), define_top_k(&ends, k));
    assert!(values.shape() == expected.shape && indices.shape() == expected.shape, "{what}");
    assert!(values.to_vec::<i32>().unwrap() == integers(&expected), "{what}");
    assert!(indices.to_vec::<i32>().unwrap().into_iter().map(f64::from).eq(order.values), "{what}");
}

#[test]
fn top_k_matches_a_stable_sort() {
    for (shape, k) in [
        (&[2, 130, 9][..], 3),
        (&[3, 100], 100),
        (&[2, 900], 1),
        (&[5000], 1100),
        (&[3, 1300], 170),
        (&[5, 129], 129),
        (&[0, 300], 200),
        (&[4, 3000], 0),
        (&[4, 0], 0),
    ] {
        gpus().into_iter().for_each(|gpu| check_top_k(gpu, shape, k));
    }
}

#[test]
fn the_gradient_of_top_k_goes_to_the_picks() {
    for (shape, k) in [([40, 30], 4), ([2, 700], 50)] {
        let order = &define_top_k(&Random::new(7).array(shape), k)[1];
        let define =
            |x: &Array| tabulate(&order.shape, |at| x[[at[0], element(order, &at) as usize]]);
        check_move(&shape, define, |x| Ok(ops::top_k(x, k)?.0));
    }
}

#[test]
fn gradients_match_finite_differences() {
    let check = |what, define: fn(&Array) -> Array, forward: fn(&Tensor) -> Result<Tensor>| {
        let input = Random::new(3).array([3, 1, 5]);
        check_gradients(what, &[input], |a| define(&a[0]), |t| forward(&t[0]));
    };
    check("slice", |x| define_slice(x, 2, 1..4), |x| ops::slice(x, 2, 1..4));
    check("crop", |x| define_slice(x, 2, 2..4), |x| ops::crop(x, [0, 2], [1, 2]));
    check("concat", |x| define_concat(&[x.clone(), x.clone()], 1), |x| ops::concat([x, x], 1));
    check("permute", |x| define_permute(x, &[2, 0, 1]), |x| ops::permute(x, [2, 0, 1]));
    const WIDER: [usize; 4] = [2, 3, 4, 5];
    check("broadcast_to", |x| define_broadcast(x, &WIDER), |x| ops::broadcast_to(x, WIDER));
    const PICKS: [usize; 3] = [4, 1, 4];
    check(
        "gather",
        |x| define_gather(x, 2, &PICKS),
        |x| ops::gather(x, 2, &upload_indices(x, &PICKS)?),
    );
    check("top_k", |x| define_top_k(x, 2)[0].clone(), |x| Ok(ops::top_k(x, 2)?.0));
}

#[test]
fn bad_arguments_are_named() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let (x, index) = (zeros(&[2, 3]), Tensor::full(gpu(), [1], 0).unwrap());
    assert_refused!(ops::slice(&x, 2, ..), InvalidArgument, ["slice", "axis 2", "[2, 3]"]);
    assert_refused!(ops::slice(&x, 1, 1..4), Shape, ["1..4", "0..3"]);
    assert_refused!(ops::slice(&x, 1, 4..), Shape, ["4..3"]);
    assert_refused!(ops::slice(&x, 1, ..=usize::MAX), Shape, ["0..3"]);
    assert_refused!(ops::crop(&x, [1, usize::MAX], 1), Shape, ["crop", "[1, 1]", "[2, 3]"]);
    assert_refused!(ops::crop(&index, [0, 0], 1), Shape, ["[.., H, W]"]);
    assert_refused!(ops::concat(Vec::<Tensor>::new(), 0), InvalidArgument, ["no tensors"]);
    assert_refused!(ops::concat([&x, &zeros(&[2, 4])], 0), Shape, ["tensor 1", "[2, 4]", "[2, 3]"]);
    assert_refused!(ops::concat([&zeros(&[1]), &x], 0), Shape, ["tensor 1"]);
    assert_refused!(ops::concat([&zeros(&[1]), &index], 0), DType, ["tensor 1", "i32"]);
    assert_refused!(
        ops::concat([&x, &Tensor::zeros(gpus()[1], [2, 3]).unwrap()], 0),
        WrongDevice,
        ["1"]
    );
    assert_refused!(ops::concat(vec![zeros(&[0, 1 << 30]); 2], 1), TooLarge, ["concat"]);
    for axes in [&[0, 0][..], &[0], &[0, 1, 2], &[1, 2]] {
        assert_refused!(ops::permute(&x, axes), InvalidArgument, ["permute", &format!("{axes:?}")]);
    }
    assert_refused!(ops::broadcast_to(&x, [3]), Shape, ["broadcast_to", "[2, 3]", "[3]"]);
    assert_refused!(ops::broadcast_to(&x, [4, 3]), Shape, ["[4, 3]"]);
    assert_refused!(ops::broadcast_to(&x, [1 << 40, 2, 3]), TooLarge, ["broadcast_to"]);
    assert_refused!(ops::gather(&x, 0, &x), DType, ["gather", "indices", "i32"]);
    assert_refused!(ops::gather(&zeros(&[0, 4]), 0, &index), Shape, ["length 0"]);
    assert_refused!(ops::top_k(&x, 4), Shape, ["top_k", "k = 4", "[2, 3]"]);
    assert_refused!(ops::top_k(&zeros(&[]), 0), Shape, ["last axis"]);
}
