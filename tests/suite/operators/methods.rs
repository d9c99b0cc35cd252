//! The methods and arithmetic operators of tensors.

use inbounds::ops::{self, PadMode, ScatterMode, SortOrder};
use inbounds::{DType, Result, Tensor};

use crate::support::{Array, Random, assert_refused, gpu, indices};

const SHAPE: [usize; 3] = [2, 3, 5];

fn sample(seed: u64) -> (Array, Tensor) {
    let values = Random::new(seed).array(SHAPE).map(|value| value + 1.5);
    let tensor = values.upload(gpu());
    (values, tensor)
}

/// Asserts that each call gives what the one after its arrow does.
macro_rules! assert_same {
    ($($got:expr => $want:expr;)*) => {$(
        assert_eq!(Array::read(&$got?), Array::read(&$want?), stringify!($got));
    )*};
}

#[test]
fn operators_take_tensors_numbers_and_results_on_either_side() -> Result<()> {
    let ((a, x), (b, y)) = (sample(1), sample(2));
    macro_rules! check {
        ($($op:tt)*) => {$(
            let both = a.zip(&b, |a, b| a $op b);
            let [first, second] = [&x, &y].map(|tensor| move || Result::Ok(tensor.clone()));
            for got in [&x $op &y, x.clone() $op &y, &x $op y.clone(), x.clone() $op y.clone()] {
                both.assert_matches(&got?, stringify!(x $op y));
            }
            for got in [first() $op &y, first() $op y.clone(), &x $op second(), x.clone() $op second()] {
                both.assert_matches(&got?, stringify!(result $op result));
            }
            for got in [&x $op 3, &x $op 3.0f32, x.clone() $op 3.0f64] {
                a.map(|a| a $op 3.0).assert_matches(&got?, stringify!(x $op 3));
            }
            for got in [3 $op &x, 3 $op x.clone(), 3.0 $op &x, 3.0 $op x.clone()] {
                a.map(|a| 3.0 $op a).assert_matches(&got?, stringify!(3 $op x));
            }
        )*};
    }
    check!(+ - * /);
    a.map(|a| -a).assert_matches(&(-&x)?, "-x");
    // A method follows at once, so the literal's type must be inferred by then.
    a.map(|a| (4.0 - a).ln()).assert_matches(&(4.0 - &x)?.log()?, "log(4 - x)");

    let integers = Tensor::from_slice(gpu(), [2], &[7, -2])?;
    assert_eq!((-(15 / &integers - &integers)?)?.to_vec::<i32>()?, [5, 5]);
    assert_refused!(0.5 * &integers, InvalidArgument, ["mul", "0.5"]);
    assert_refused!(&y * (&x + &x.flatten(0)?) - &y, Shape, ["add", "[2, 3, 5]", "[30]"]);
    Ok(())
}

#[test]
fn gradients_flow_through_operators_and_kept_axes() -> Result<()> {
    let ((a, x), upstream) = (sample(1), Random::new(3).array(SHAPE));
    let x = x.tracked();
    let y = (2.0 / &x - (&x * &x)? + (1 - x.sum_keepdim(-1)?)?)?;
    let mut want = a.zip(&upstream, |a, gradient| (-2.0 / (a * a) - 2.0 * a) * gradient);
    for [i, j, k] in indices(SHAPE) {
        want[[i, j, k]] -= (0..5).map(|k| upstream[[i, j, k]]).sum::<f64>();
    }
    want.assert_matches(y.backward_with(&upstream.upload(gpu()))?.get(&x).unwrap(), "gradient");
    Ok(())
}

#[test]
fn axes_count_from_either_end_and_may_be_kept() -> Result<()> {
    let ((_, x), picks) = (sample(1), Tensor::from_slice(gpu(), [2], &[2, 0])?);
    let (last, listed) = (x.rank() - 1, vec![-1i64, 0]);
    assert_same! {
        x.sum(-1) => ops::sum(&x, [2]);
        x.sum(..) => ops::sum_all(&x);
        x.mean([0, -1]) => ops::mean(&x, [0, 2]);
        x.max((last, -3)) => ops::max(&x, [0, 2]);
        x.min(&listed) => ops::min(&x, [0, 2]);
        x.sum_keepdim(&listed[..]) => ops::sum(&x, [0, 2])?.reshape([1, 3, 1]);
        x.mean_keepdim(-2) => ops::mean(&x, [1])?.reshape([2, 1, 5]);
        x.max_keepdim(..) => ops::max(&x, [0, 1, 2])?.reshape([1, 1, 1]);
        x.min_keepdim(last) => ops::min(&x, [2])?.reshape([2, 3, 1]);
        x.argmax(-3) => ops::argmax(&x, 0);
        x.argmax_keepdim(-2) => ops::argmax(&x, 1)?.reshape([2, 1, 5]);
        x.softmax(-2) => ops::softmax(&x, 1);
        x.log_softmax(-1) => ops::log_softmax(&x, 2);
        x.permute([-1, 0, 1]) => ops::permute(&x, [2, 0, 1]);
        x.transpose(0, -1) => ops::permute(&x, [2, 1, 0]);
        x.slice(-2, 1..) => ops::slice(&x, 1, 1..);
        x.gather(-1, &picks) => ops::gather(&x, 2, &picks);
        Tensor::concat([&x, &x], -2) => ops::concat([&x, &x], 1);
    }
    assert_refused!(x.sum(3), InvalidArgument, ["sum", "no axis 3", "[2, 3, 5]", "-3 to 2"]);
    assert_refused!(x.softmax(-4), InvalidArgument, ["softmax", "no axis -4"]);
    assert_refused!(x.size(isize::MIN), InvalidArgument, ["no axis"]);
    assert_refused!(x.size(usize::MAX), InvalidArgument, ["no axis"]);
    assert_refused!(x.mean([2, -1]), InvalidArgument, ["[2, -1]", "twice"]);
    assert_refused!(x.sum(..)?.sum(-1), InvalidArgument, ["unsqueeze"]);
    assert_refused!(Tensor::concat([&x; 0], -1), InvalidArgument, ["concat"]);
    Ok(())
}

#[test]
fn rearrangements_and_scans_count_axes_from_either_end() -> Result<()> {
    let ((_, x), (_, y)) = (sample(1), sample(2));
    let (picks, add) = (x.argmin_keepdim(-2)?, ScatterMode::Add);
    let updates = y.slice(1, ..1)?;
    assert_same! {
        x.argmin(-1) => ops::argmin(&x, 2);
        x.argmin_keepdim(-2) => ops::argmin(&x, 1)?.reshape([2, 1, 5]);
        x.prod(-1) => ops::prod(&x, [2]);
        x.prod_keepdim([0, -1]) => ops::prod(&x, [0, 2])?.reshape([1, 3, 1]);
        x.logsumexp(..) => ops::logsumexp(&x, [0, 1, 2]);
        x.logsumexp_keepdim(-2) => ops::logsumexp(&x, [1])?.reshape([2, 1, 5]);
        x.vector_norm(-3) => ops::vector_norm(&x, [0]);
        x.vector_norm_keepdim(-1) => ops::vector_norm(&x, [2])?.reshape([2, 3, 1]);
        x.cumsum(-2) => ops::cumsum(&x, 1);
        x.flip([-1, 0]) => ops::flip(&x, [0, 2]);
        x.slice_step(-1, 1.., 2) => ops::slice_step(&x, 2, 1.., 2);
        x.split(-1, [2, 3]).map(|mut parts| parts.remove(1)) => ops::slice(&x, 2, 2..);
        x.chunk(-2).map(|[_, _, last]| last) => ops::slice(&x, 1, 2..);
        x.gather_along(-2, &picks) => x.min_keepdim(1);
        x.scatter(-2, &picks, &updates, add) => ops::scatter(&x, 1, &picks, &updates, add);
        x.sort(-2, SortOrder::Descending)?.0.slice(1, ..1) => x.max_keepdim(1);
        x.pad([[1, 2]], PadMode::Reflect) => ops::pad(&x, [[1, 2]], PadMode::Reflect);
        Tensor::stack([&x, &y], -1) => ops::stack([&x, &y], 3);
        Tensor::stack([&x, &y], -4) => ops::stack([&x, &y], 0);
    }
    assert_refused!(x.chunk::<2>(-1), Shape, ["chunk", "[2, 3, 5]", "2 equal parts"]);
    assert_refused!(x.chunk::<0>(0), Shape, ["0 equal parts"]);
    assert_refused!(x.cumsum(-4), InvalidArgument, ["cumsum", "no axis -4"]);
    assert_refused!(Tensor::stack([&x], 4), InvalidArgument, ["stack", "-4 to 3"]);
    assert_refused!(Tensor::stack([&x; 0], -1), InvalidArgument, ["stack", "no tensors"]);
    Ok(())
}

#[test]
fn functions_of_each_element_chain() -> Result<()> {
    let (a, x) = sample(1);
    let want = a.map(|a| (a.powi(3) - 2.0).tanh()).map(|a| a.max(0.1 * a).sin());
    want.assert_matches(&(x.pow(3)? - 2)?.tanh()?.leaky_relu(0.1)?.sin()?, "a chain");
    let is_inside = x.gt(1)?.logical_and(&x.floor()?.ge(2)?.logical_not()?)?;
    assert_eq!(Array::read(&is_inside), a.map(|a| (a > 1.0 && a < 2.0).into()));
    Ok(())
}

#[test]
fn comparisons_give_masks() -> Result<()> {
    let x = Tensor::from_slice(gpu(), [3], &[1.0f32, 2.0, 3.0])?;
    let masks = [x.eq(2), x.ne(2), x.lt(2), x.le(2), x.gt(2), x.ge(2)];
    let want = [[0, 1, 0], [1, 0, 1], [1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1]];
    assert_eq!(masks.map(|mask| mask.unwrap().to_vec::<i32>().unwrap()), want);
    assert_eq!(x.gt(1)?.cast(DType::F32)?.sum_all()?.to_scalar::<f32>()?, 2.0);
    Ok(())
}

#[test]
fn one_size_of_a_view_is_inferred() -> Result<()> {
    let ((_, x), empty) = (sample(1), Tensor::zeros(gpu(), [0, 6])?);
    let [batch, _, _] = x.dims()?;
    assert_eq!((batch, x.size(-1)?), (2, 5));
    assert_same! {
        x.view((batch, -1)) => x.reshape([2, 15]);
        x.view([5, -1, 2]) => x.reshape([5, 3, 2]);
        x.view(-1) => x.reshape([30]);
        x.view(x.shape()) => x.reshape(SHAPE);
        empty.view([-1, 2, 3]) => empty.reshape([0, 2, 3]);
        empty.flatten(1) => empty.reshape([0, 6]);
        x.flatten(-2) => x.reshape([2, 15]);
        x.sum(..)?.flatten(0) => x.sum(..)?.reshape([1]);
        x.unsqueeze(-1) => x.reshape([2, 3, 5, 1]);
        x.unsqueeze(-4) => x.reshape([1, 2, 3, 5]);
        x.unsqueeze(1)?.squeeze(-3) => x.reshape(SHAPE);
    }
    assert_refused!(x.view([4, -1]), Shape, ["30 elements", "[4, -1]"]);
    assert_refused!(x.view([2, 3]), Shape, ["30 elements", "[2, 3]"]);
    assert_refused!(x.view([-1, -1]), InvalidArgument, ["only one"]);
    assert_refused!(x.view([15, -2]), InvalidArgument, ["[15, -2]"]);
    assert_refused!(empty.view([0, -1]), Shape, ["beside a 0"]);
    assert_refused!(x.view((usize::MAX, usize::MAX, -1)), TooLarge, ["limit"]);
    assert_refused!(x.view([1, 1, 1, 1, 1, 1, 1, 30])?.unsqueeze(0), TooLarge, ["unsqueeze"]);
    assert_refused!(x.squeeze(-1), Shape, ["size 5, not 1"]);
    assert_refused!(x.dims::<4>(), Shape, ["3 axes", "4"]);
    Ok(())
}
