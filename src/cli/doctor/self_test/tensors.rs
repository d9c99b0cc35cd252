//! Operators on whole tensors.

use crate::custom::Kernel;
use crate::frame::{Frame, Layout, Letterbox, PixelFormat};
use crate::ops::{self, DenseCrf, Pool2d, Resize};
use crate::{DType, Gpu, Tensor};
use anyhow::Result;

use super::{expect, expect_gradient, expect_integers, list, noise, upload};

/// Long enough for several workgroups, and for sums of more than one level.
const LEN: usize = 5003;

pub fn softmax(gpu: &Gpu) -> Result<()> {
    let logits = upload(gpu, [1, 3], &[1.0, 2.0, 5.0].map(f64::ln))?;
    expect("the output", &ops::softmax(&logits, 1)?, &[0.125, 0.25, 0.625])
}

pub fn elementwise(gpu: &Gpu) -> Result<()> {
    let values = noise(LEN, 1);
    let (x, of) = (upload(gpu, [LEN], &values)?, |f: fn(f64) -> f64| list(LEN, |i| f(values[i])));
    expect("relu", &ops::relu(&x)?, &of(|x| x.max(0.0)))?;
    expect("exp", &ops::exp(&x)?, &of(f64::exp))?;
    expect("log", &ops::log(&ops::add(&x, 2)?)?, &of(|x| (x + 2.0).ln()))?;
    expect("silu", &ops::silu(&x)?, &of(|x| x / (1.0 + (-x).exp())))?;

    // A whole quotient must not fall just short, as it may where the device takes a reciprocal.
    let divisors = upload(gpu, [LEN], &list(LEN, |index| index as f64 + 1.0))?;
    let quotients = ops::div(&ops::mul(&divisors, 11)?, &divisors)?;
    expect_integers("div", &ops::cast(&quotients, DType::I32)?, &[11; LEN])
}

pub fn reductions(gpu: &Gpu) -> Result<()> {
    let mut values = noise(2 * LEN, 1);
    (values[4321], values[LEN + 7]) = (3.0, 2.0);
    let sums = list(2, |row| values[row * LEN..][..LEN].iter().sum());
    let rows = upload(gpu, [2, LEN], &values)?;
    expect("sum", &ops::sum(&rows, [1])?, &sums)?;
    expect("max", &ops::max(&rows, [1])?, &[3.0, 2.0])?;
    expect_integers("argmax", &ops::argmax(&rows, 1)?, &[4321, 7])
}

pub fn pools(gpu: &Gpu) -> Result<()> {
    let map = upload(gpu, [1, 1, 2, 4], &[1.0, 8.0, 3.0, 4.0, 5.0, 6.0, 7.0, 2.0])?.tracked();
    expect("the average", &ops::avg_pool2d(&map, Pool2d::new(2))?, &[5.0, 4.0])?;
    let maxima = ops::max_pool2d(&map, Pool2d::new(2))?;
    expect("the maximum", &maxima, &[8.0, 7.0])?;
    expect_gradient(&maxima, &[2.0, 3.0], &map, &[0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 3.0, 0.0])
}

pub fn indexing(gpu: &Gpu) -> Result<()> {
    // LEN is prime, so this is every number below it, once.
    let values = list(LEN, |index| (index * 1777 % LEN) as f64);
    let shuffled = upload(gpu, [LEN], &values)?.tracked();
    let falling = list(LEN - 3, |rank| (LEN - 1 - rank) as f64);
    let (largest, order) = ops::top_k(&shuffled.detached(), falling.len())?;
    expect("top_k", &largest, &falling)?;
    let gathered = ops::gather(&shuffled, 0, &order)?;
    expect("gather", &gathered, &falling)?;
    let kept = list(LEN, |index| if values[index] < 3.0 { 0.0 } else { values[index] });
    expect_gradient(&gathered, &falling, &shuffled, &kept)?;

    let parts = [ops::slice(&largest, 0, 100..)?, ops::slice(&largest, 0, ..100)?];
    expect("concat", &ops::concat(parts, 0)?, &[&falling[100..], &falling[..100]].concat())
}

pub fn resizing(gpu: &Gpu) -> Result<()> {
    let row = upload(gpu, [1, 1, 2], &[0.0, 4.0])?;
    expect("resize", &ops::resize(&row, [1, 4], Resize::Bilinear)?, &[0.0, 1.0, 3.0, 4.0])?;
    expect("resized_crops", &ops::resized_crops(&row, &[[0, 0, 2, 1]], [1, 1])?, &[2.0])?;
    let frame = Frame::from_bytes(gpu, &[51, 102, 255], Layout::new(PixelFormat::Bgr, [1, 1]))?;
    let (boxed, _) = frame.letterbox(Letterbox::new([1, 3]).fill([0; 3]))?;
    expect("letterbox", &boxed, &[0.0, 1.0, 0.0, 0.0, 0.4, 0.0, 0.0, 0.2, 0.0])
}

/// A filter is a weighted mean, so it changes nothing where all pixels within its reach agree.
pub fn dense_crf(gpu: &Gpu) -> Result<()> {
    let (side, area) = (23, 23 * 23);
    let is_white = |at: usize| at % side > 9;
    let colours = list(3 * area, |at| if is_white(at) { 255.0 } else { 0.0 });
    let image = upload(gpu, [1, 3, side, side], &colours)?;
    let diagonal = |value: f64| upload(gpu, [2, 2], &[value, 0.0, 0.0, value]);
    // The spatial filter reaches across the edge, and the bilateral one does not.
    for (spatial, on_white) in [(0.0, 1), (3.0, 0)] {
        let is_favoured = |at: usize| at / area == if is_white(at) { on_white } else { 0 };
        let logit = |at| if is_favoured(at) { 3f64.ln() } else { 0.0 };
        let fraction = |at| if is_favoured(at) { 0.75 } else { 0.25 };
        let logits = upload(gpu, [1, 2, side, side], &list(2 * area, logit))?;
        let (weights, bilateral, potts) = (diagonal(spatial)?, diagonal(5.0)?, diagonal(-1.0)?);
        let options = DenseCrf::new().iterations(1);
        let output = ops::dense_crf(&logits, &image, &weights, &bilateral, &potts, options)?;
        let want = list(2 * area, |at| logit(at) + (spatial + 5.0) * fraction(at));
        expect("the output", &output, &want)?;
    }
    Ok(())
}

pub fn custom(gpu: &Gpu) -> Result<()> {
    let kernel = Kernel::new(gpu, "shift", include_str!("shift.wgsl"))?;
    let input = Tensor::from_slice(gpu, [3], &[1.0f32, 2.0, 3.0])?;
    let [output] = kernel.launch(1).input("input", &input).output("output", [3]).run()?;
    expect("the output", &output, &[2.0, 3.0, 1.0])
}
