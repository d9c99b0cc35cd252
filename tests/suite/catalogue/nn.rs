//! The normalisations.

use inbounds::Tensor;
use inbounds::nn::{BatchNorm, Parameters, Pass};
use inbounds::ops::Norm;

use super::{Sample, Size};
use crate::nn::batch_norm::{EPSILON, normalize, statistics};
use crate::operators::norm::Kind;
use crate::support::{Array, Random};

/// A training pass, and the gradient of its input.
pub fn batch_norm(random: &mut Random, size: Size) -> Sample {
    let shape = [size.images, 3, size.side, size.side];
    let inputs = [&shape[..], &[3], &[3], &shape].map(|shape| random.array(shape));
    let forward = |t: &[Tensor]| {
        let root = Parameters::new(t[0].gpu(), 0);
        let norm = BatchNorm::new(&root, 3)?.epsilon(EPSILON);
        root.all()["weight"].set(&t[1])?;
        root.all()["bias"].set(&t[2])?;
        norm.forward(&t[0], Pass::training(0))
    };
    Sample::new(inputs, 1, forward, |arrays| {
        let [x, scale, shift, upstream] = arrays else { unreachable!() };
        let (own, zeros) = (statistics(x), Array::zeros([3]));
        let standard = normalize(x, &zeros.map(|_| 1.0), &zeros, &own);
        // The upstream gradient, less its parts along the constant and along the standardised input.
        let [along, _] = statistics(&upstream.zip(&standard, |a, b| a * b));
        let rest =
            upstream.zip(&normalize(x, &along, &statistics(upstream)[0], &own), |a, b| a - b);
        [
            normalize(x, scale, shift, &own),
            normalize(&rest, scale, &zeros, &[zeros.clone(), own[1].clone()]),
        ]
    })
}

/// With the gradients of the input, the weight and the bias.
pub fn norm(kind: Kind, random: &mut Random, size: Size) -> Sample {
    let shape = [size.images, 4, size.side, size.side + random.pick(0..3)];
    let inputs = [&kind.inputs(random, &shape)[..], &[random.array(shape)]].concat();
    let forward = move |t: &[Tensor]| kind.apply(&t[0], Norm::new().weight(&t[1]).bias(&t[2]));
    Sample::new(inputs, 3, forward, move |a| {
        [&[kind.define(a)][..], &kind.gradients(&a[0], &a[1], &a[3])].concat()
    })
}
