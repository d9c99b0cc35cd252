//! The calls of the operators that make tensors from numbers.

use inbounds::{DType, Gpu, Tensor, ops};

use super::{Sample, Size};
use crate::operators::index::tabulate;
use crate::support::{Array, Random};

/// Added to an input, since it launches nothing itself.
pub fn arange(random: &mut Random, Size { images, side }: Size) -> Sample {
    let len = images * side;
    let forward = move |t: &[Tensor]| {
        ops::add(&t[0], &ops::arange(t[0].gpu(), 0, len as f64 / 4.0, 0.25, DType::F32)?)
    };
    let define = move |a: &[Array]| [tabulate(&[len], |at| a[0][[at[0]]] + at[0] as f64 / 4.0)];
    Sample::new([random.array([len])], 0, forward, define)
}

pub fn one_hot(random: &mut Random, Size { images, side }: Size) -> Sample {
    let labels = random.array([images, side * side]).map(|x| (x.abs() * 2.0).floor() + 0.5);
    let define = move |a: &[Array]| {
        let is_hot = |at: Vec<usize>| a[0][[at[0], at[1]]] as usize == at[2];
        [tabulate(&[images, side * side, 3], |at| is_hot(at).into())]
    };
    Sample::new([labels], 0, |t| ops::one_hot(&ops::cast(&t[0], DType::I32)?, 3), define)
}

/// Only their range can be defined here. `operators::generate` tests their distributions.
fn within(
    draw: fn(&Gpu, [usize; 2], u64) -> inbounds::Result<Tensor>,
    [low, high]: [f32; 2],
    Size { images, side }: Size,
) -> Sample {
    let shape = [images, side * side];
    let forward = move |gpu: &Gpu, _: &[Tensor]| {
        let values = draw(gpu, shape, 1)?;
        Ok(vec![ops::sub(&values, &ops::clamp(&values, low, high)?)?])
    };
    Sample::of_any_results([], forward, move |_| [Array::zeros(shape)])
}

pub fn rand(_: &mut Random, size: Size) -> Sample {
    within(ops::rand, [0.0, 1.0], size)
}

pub fn randn(_: &mut Random, size: Size) -> Sample {
    within(ops::randn, [-6.0, 6.0], size)
}
