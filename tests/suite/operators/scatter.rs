//! Reading and writing by an index for each element, or by coordinates.

use inbounds::Tensor;
use inbounds::ops::{self, ScatterMode};

use super::elementwise::{larger, smaller};
use super::index::{check_move, element, tabulate};
use crate::support::{Array, Random, assert_refused, check_gradients, gpu, gpus, indices};

const MODES: [ScatterMode; 6] = [
    ScatterMode::Replace,
    ScatterMode::Add,
    ScatterMode::Multiply,
    ScatterMode::Min,
    ScatterMode::Max,
    ScatterMode::Mean,
];

pub fn define_gather_along(input: &Array, axis: usize, indices: &Array) -> Array {
    tabulate(&indices.shape, |mut at| {
        at[axis] = element(indices, &at) as usize;
        element(input, &at)
    })
}

pub fn define_scatter(
    input: &Array,
    axis: usize,
    indices: &Array,
    updates: &Array,
    mode: ScatterMode,
) -> Array {
    let numbers = Array::new(&input.shape, (0..input.values.len()).map(|at| at as f64).collect());
    let mut met: Vec<_> = input.values.iter().map(|&value| vec![value]).collect();
    for (&target, &update) in
        define_gather_along(&numbers, axis, indices).values.iter().zip(&updates.values)
    {
        met[target as usize].push(update);
    }
    let join = |values: Vec<f64>| match mode {
        ScatterMode::Replace => values[values.len() - 1],
        ScatterMode::Add => values.iter().sum(),
        ScatterMode::Multiply => values.iter().product(),
        ScatterMode::Min => values.into_iter().reduce(smaller).unwrap(),
        ScatterMode::Max => values.into_iter().reduce(larger).unwrap(),
        _ => values.iter().sum::<f64>() / values.len() as f64,
    };
    Array::new(&input.shape, met.into_iter().map(join).collect())
}

fn random_indices(random: &mut Random, shape: &[usize], len: usize) -> Array {
    random.array(shape).map(|x| (x.abs() * len as f64).floor())
}

#[test]
fn gathers_match_the_definition() {
    let mut random = Random::new(1);
    for (shape, axis, picked) in
        [([5, 37, 11], 1, [4, 50, 11]), ([3, 4, 5], 2, [3, 2, 1]), ([3, 4, 5], 0, [0, 4, 5])]
    {
        let indices = random_indices(&mut random, &picked, shape[axis]);
        let forward = |x: &Tensor| ops::gather_along(x, axis, &indices.upload_i32(x.gpu()));
        check_move(&shape, |x| define_gather_along(x, axis, &indices), forward);
    }
    let pairs = random_indices(&mut random, &[3, 40, 2], 5);
    let pair = |at: &[usize]| [0, 1].map(|side| pairs[[at[0], at[1], side]] as usize);
    let plain = |x: &Array| tabulate(&[3, 40, 13], |at| x[[pair(&at)[0], pair(&at)[1], at[2]]]);
    check_move(&[5, 6, 13], plain, |x| ops::gather_nd(x, &pairs.upload_i32(x.gpu()), 0));
    let batched = |x: &Array| tabulate(&[3, 40], |at| x[[at[0], pair(&at)[0], pair(&at)[1]]]);
    check_move(&[3, 5, 7], batched, |x| ops::gather_nd(x, &pairs.upload_i32(x.gpu()), 1));
}

#[test]
fn scatters_match_the_definition_with_their_gradients() {
    let mut random = Random::new(2);
    let indices = random_indices(&mut random, &[2, 13, 5], 7);
    // A product may have no zero, one or several.
    let [input, updates] = [random.array([3, 7, 5]), random.array(&indices.shape)];
    for mode in MODES {
        let zeroed = |x: f64| if mode == ScatterMode::Multiply && x.abs() < 0.3 { 0.0 } else { x };
        let define = |a: &[Array]| define_scatter(&a[0], 1, &indices, &a[1], mode);
        let forward =
            |t: &[Tensor]| ops::scatter(&t[0], 1, &indices.upload_i32(t[0].gpu()), &t[1], mode);
        check_gradients(
            &format!("{mode:?}"),
            &[input.map(zeroed), updates.map(zeroed)],
            define,
            forward,
        );

        let whole = [&input, &updates].map(|array| array.map(|x| (x * 9.0).round()));
        let got = forward(&whole.each_ref().map(|array| array.upload_i32(gpu()))).unwrap();
        assert_eq!(Array::read(&got), define(&whole).map(f64::floor), "{mode:?}");
    }
}

#[test]
fn scatters_of_whole_rows_match_the_definition_with_their_gradients() {
    let mut random = Random::new(3);
    let rows = random_indices(&mut random, &[6, 1], 5);
    let inputs = [random.array([5, 230]), random.array([6, 230])];
    let indices = rows.broadcast_to([6, 230]);
    for mode in [ScatterMode::Replace, ScatterMode::Max] {
        let define = |a: &[Array]| define_scatter(&a[0], 0, &indices, &a[1], mode);
        let forward =
            |t: &[Tensor]| ops::scatter_nd(&t[0], &rows.upload_i32(t[0].gpu()), &t[1], mode);
        check_gradients(&format!("{mode:?}"), &inputs, define, forward);
    }
}

#[test]
fn ties_for_an_extreme_share_its_gradient() {
    let line =
        |values: &[f32]| Tensor::from_slice(gpu(), [values.len()], values).unwrap().tracked();
    let (input, updates) = (line(&[1.0, 5.0]), line(&[1.0, 1.0, 0.0]));
    let indices = Tensor::full(gpu(), [3], 0).unwrap();
    let output = ops::scatter(&input, 0, &indices, &updates, ScatterMode::Max).unwrap();
    let gradients = output.backward_with(&line(&[6.0, 7.0])).unwrap();
    assert_eq!(gradients.get(&input).unwrap().to_vec::<f32>().unwrap(), [2.0, 7.0]);
    assert_eq!(gradients.get(&updates).unwrap().to_vec::<f32>().unwrap(), [2.0, 2.0, 0.0]);
}

#[test]
fn nonzero_lists_coordinates_in_order() {
    let mut input = Random::new(4).array([7, 19, 23]).map(|x| (x * 0.7).round());
    input.values[5] = f64::NAN;
    let found = indices(input.dims()).filter(|&at: &[_; 3]| input[at] != 0.0);
    let want: Vec<_> = found.flatten().map(|at| at as f64).collect();
    for gpu in gpus() {
        let got = Array::read(&ops::nonzero(&input.upload(gpu)).unwrap());
        assert!(got == Array::new([want.len() / 3, 3], want.clone()));
    }
    assert_eq!(ops::nonzero(&Tensor::zeros(gpu(), [4, 2]).unwrap()).unwrap().shape(), [0, 2]);
    assert_eq!(ops::nonzero(&Tensor::full(gpu(), [], 3).unwrap()).unwrap().shape(), [1, 0]);
}

#[test]
fn bad_indices_and_updates_are_named() {
    let zeros = |shape: &[usize]| Tensor::zeros(gpu(), shape).unwrap();
    let all = |shape: &[usize], index: i32| Tensor::full(gpu(), shape, index).unwrap();
    let (x, add) = (zeros(&[2, 3]), ScatterMode::Add);
    for index in [-1, 3] {
        for result in [
            ops::gather_along(&x, 1, &all(&[2, 1], index)),
            ops::gather_nd(&x, &all(&[2, 1], index), 1),
            ops::scatter(&x, 1, &all(&[2, 1], index), &zeros(&[2, 1]), add),
            ops::scatter_nd(&x, &all(&[1], index), &zeros(&[3]), ScatterMode::Replace),
        ] {
            assert_refused!(
                result.unwrap().to_vec::<f32>(),
                InvalidData,
                [&format!("index {index} ")]
            );
        }
    }
    assert_refused!(ops::gather_along(&x, 1, &all(&[3, 1], 0)), Shape, ["gather_along", "[3, 1]"]);
    assert_refused!(ops::gather_nd(&x, &all(&[3], 0), 0), Shape, ["gather_nd", "[3]", "[2, 3]"]);
    assert_refused!(ops::gather_nd(&x, &all(&[1], 0), usize::MAX), Shape, ["gather_nd"]);
    assert_refused!(ops::scatter(&x, 1, &all(&[2, 1], 0), &x, add), Shape, ["updates", "[2, 1]"]);
    let (most, first) = (all(&[1], i32::MAX), all(&[1], 0));
    let sum = ops::scatter(&most, 0, &first, &most, add).unwrap();
    assert_refused!(sum.to_vec::<i32>(), InvalidData, ["scatter", "i32"]);
}
