//! The calls of the operators that move elements, and of `resize`.

use inbounds::ops::{self, Resize};
use inbounds::{Result, Tensor};

use super::{Sample, Size};
use crate::operators::index::{
    define_broadcast, define_concat, define_gather, define_permute, define_slice, define_top_k,
    moved_back, upload_indices,
};
use crate::operators::resize::define;
use crate::support::{Array, Random};

fn moved(
    random: &mut Random,
    Size { images, side }: Size,
    define: impl Fn(&Array) -> Array + Send + Sync + 'static,
    forward: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
) -> Sample {
    let input = random.array([images, 3, side, side + 1]);
    let upstream = random.array(define(&input).shape);
    let define = move |a: &[Array]| [define(&a[0]), moved_back(&a[0], &a[1], &define)];
    Sample::new([input, upstream], 1, move |t| forward(&t[0]), define)
}

pub fn slice(random: &mut Random, size: Size) -> Sample {
    moved(random, size, |x| define_slice(x, 1, 1..3), |x| ops::slice(x, 1, 1..))
}

pub fn crop(random: &mut Random, size @ Size { side, .. }: Size) -> Sample {
    let define = move |x: &Array| define_slice(&define_slice(x, 2, 1..side), 3, 2..side + 1);
    moved(random, size, define, move |x| ops::crop(x, [1, 2], side - 1))
}

pub fn concat(random: &mut Random, size: Size) -> Sample {
    moved(random, size, |x| define_concat(&[x.clone(), x.clone()], 1), |x| ops::concat([x, x], 1))
}

pub fn permute(random: &mut Random, size: Size) -> Sample {
    const AXES: [usize; 4] = [0, 2, 3, 1];
    moved(random, size, |x| define_permute(x, &AXES), |x| ops::permute(x, AXES))
}

pub fn broadcast_to(random: &mut Random, size @ Size { images, side }: Size) -> Sample {
    let shape = [2, images, 3, side, side + 1];
    moved(random, size, move |x| define_broadcast(x, &shape), move |x| ops::broadcast_to(x, shape))
}

pub fn gather(random: &mut Random, size: Size) -> Sample {
    const PICKS: [usize; 3] = [2, 0, 2];
    let forward = |x: &Tensor| ops::gather(x, 1, &upload_indices(x, &PICKS)?);
    moved(random, size, |x| define_gather(x, 1, &PICKS), forward)
}

pub fn top_k(random: &mut Random, Size { images, side }: Size) -> Sample {
    let inputs = [random.array([images, 3 * side * side]), random.array([images, side])];
    let define = move |a: &[Array]| {
        let ([values, indices], mut gradient) =
            (define_top_k(&a[0], side), Array::zeros(&a[0].shape));
        for (pick, (&index, &share)) in indices.values.iter().zip(&a[1].values).enumerate() {
            gradient[[pick / side, index as usize]] = share;
        }
        [values, gradient]
    };
    Sample::new(inputs, 1, move |t| Ok(ops::top_k(&t[0], side)?.0), define)
}

pub fn resize(method: Resize, random: &mut Random, Size { images, side }: Size) -> Sample {
    let size = [side + 3, side - 1];
    let inputs =
        [[side, side], size].map(|[height, width]| random.array([3 * images, height, width]));
    let forward = move |t: &[Tensor]| ops::resize(&t[0], size, method);
    Sample::new(inputs, 1, forward, move |a| define(&a[0], &a[1], method))
}
