//! The calls of the operators that move elements, and of `resize`.

use inbounds::ops::{self, PadMode, Resize, ScatterMode, SortOrder};
use inbounds::{Result, Tensor};

use super::{Sample, Size};
use crate::operators::index::{
    define_broadcast, define_concat, define_gather, define_permute, define_slice, define_top_k,
    moved_back, tabulate, upload_indices,
};
use crate::operators::rearrange::{
    define_pad, define_pixel_shuffle, define_pixel_unshuffle, define_tile, define_triangle,
};
use crate::operators::resize::define;
use crate::operators::scatter::{define_gather_along, define_scatter};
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

pub fn slice_step(random: &mut Random, size: Size) -> Sample {
    moved(random, size, |x| define_gather(x, 1, &[0, 2]), |x| ops::slice_step(x, 1, .., 2))
}

pub fn flip(random: &mut Random, size: Size) -> Sample {
    moved(random, size, |x| define_gather(x, 1, &[2, 1, 0]), |x| ops::flip(x, [1]))
}

/// With its parts joined the other way round, so that each has a gradient.
pub fn split(random: &mut Random, size: Size) -> Sample {
    let forward = |x: &Tensor| ops::concat(ops::split(x, 1, [1, 2])?.iter().rev(), 1);
    moved(random, size, |x| define_gather(x, 1, &[1, 2, 0]), forward)
}

pub fn stack(random: &mut Random, size: Size) -> Sample {
    let define = |x: &Array| define_broadcast(x, &[&[2], &x.shape[..]].concat());
    moved(random, size, define, |x| ops::stack([x, x], 0))
}

pub fn tile(random: &mut Random, size: Size) -> Sample {
    moved(random, size, |x| define_tile(x, &[1, 1, 2, 1]), |x| ops::tile(x, [2, 1]))
}

pub fn pad(mode: PadMode, random: &mut Random, size: Size) -> Sample {
    const AMOUNTS: [[usize; 2]; 2] = [[0, 0], [2, 1]];
    moved(random, size, move |x| define_pad(x, &AMOUNTS, mode), move |x| ops::pad(x, AMOUNTS, mode))
}

fn shuffled(random: &mut Random, shape: [usize; 4], is_inverse: bool) -> Sample {
    let define = if is_inverse { define_pixel_unshuffle } else { define_pixel_shuffle };
    let apply = if is_inverse { ops::pixel_unshuffle } else { ops::pixel_shuffle };
    Sample::new([random.array(shape)], 0, move |t| apply(&t[0], 2), move |a| [define(&a[0], 2)])
}

pub fn pixel_shuffle(random: &mut Random, Size { images, side }: Size) -> Sample {
    shuffled(random, [images, 4, side, side / 2], false)
}

pub fn pixel_unshuffle(random: &mut Random, Size { images, side }: Size) -> Sample {
    shuffled(random, [images, 1, 2 * side, side / 2 * 2], true)
}

pub fn triangle(is_upper: bool, random: &mut Random, size: Size) -> Sample {
    let apply = if is_upper { ops::triu } else { ops::tril };
    moved(random, size, move |x| define_triangle(x, 1, is_upper), move |x| apply(x, 1))
}

/// For each cell of the first image of `[N, 3, H, W]`, two channels, which may be the same.
fn channel_indices(shape: &[usize]) -> Array {
    let shape = [shape[0].min(1), 2, shape[2].min(9), shape[3]];
    tabulate(&shape, |at| ((at[1] * at[2] + at[3]) % 3) as f64)
}

pub fn gather_along(random: &mut Random, size @ Size { images, side }: Size) -> Sample {
    let indices = channel_indices(&[images, 3, side, side + 1]);
    let same = indices.clone();
    let define = move |x: &Array| define_gather_along(x, 1, &indices);
    let forward = move |x: &Tensor| ops::gather_along(x, 1, &same.try_upload_i32(x.gpu())?);
    moved(random, size, define, forward)
}

pub fn gather_nd(random: &mut Random, size @ Size { images, .. }: Size) -> Sample {
    let indices = tabulate(&[images, 2, 1], |at| [2.0, 0.0][at[1]]);
    let forward = move |x: &Tensor| ops::gather_nd(x, &indices.try_upload_i32(x.gpu())?, 1);
    moved(random, size, |x| define_gather(x, 1, &[2, 0]), forward)
}

pub fn scatter(mode: ScatterMode, random: &mut Random, Size { images, side }: Size) -> Sample {
    let input = random.array([images, 3, side, side + 1]);
    let indices = channel_indices(&input.shape);
    let (updates, same) = (random.array(&indices.shape), indices.clone());
    let forward =
        move |t: &[Tensor]| ops::scatter(&t[0], 1, &same.try_upload_i32(t[0].gpu())?, &t[1], mode);
    let define = move |a: &[Array]| [define_scatter(&a[0], 1, &indices, &a[1], mode)];
    Sample::new([input, updates], 0, forward, define)
}

/// Replaces the second of two blocks.
pub fn scatter_nd(random: &mut Random, Size { images, side }: Size) -> Sample {
    let inputs = [2, 1, 2].map(|blocks| random.array([blocks, images, side * side]));
    let forward = |t: &[Tensor]| {
        ops::scatter_nd(&t[0], &Tensor::full(t[0].gpu(), [1, 1], 1)?, &t[1], ScatterMode::Replace)
    };
    Sample::new(inputs, 2, forward, |a| {
        let first_and =
            |x: &Array, second: Array| define_concat(&[define_slice(x, 0, 0..1), second], 0);
        let zeros = Array::zeros(&a[1].shape);
        [first_and(&a[0], a[1].clone()), first_and(&a[2], zeros), define_slice(&a[2], 0, 1..2)]
    })
}

pub fn nonzero(random: &mut Random, Size { images, side }: Size) -> Sample {
    let input = random.array([images, side * side]).map(|x| if x > 0.5 { x } else { 0.0 });
    let define = |a: &[Array]| {
        let found = crate::support::indices(a[0].dims()).filter(|&at: &[_; 2]| a[0][at] != 0.0);
        let coordinates: Vec<_> = found.flatten().map(|at| at as f64).collect();
        [Array::new([coordinates.len() / 2, 2], coordinates)]
    };
    Sample::new([input], 0, |t| ops::nonzero(&t[0]), define)
}

pub fn sort(random: &mut Random, Size { images, side }: Size) -> Sample {
    let forward = |_: &_, t: &[Tensor]| {
        ops::sort(&t[0], 1, SortOrder::Descending).map(|pair| vec![pair.0, pair.1])
    };
    let define = move |a: &[Array]| define_top_k(&a[0], 15 * side);
    Sample::of_any_results([random.array([images, 15 * side])], forward, define)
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
