//! The matrix product and attention, at transformers' and detectors' shapes.
//!
//! They take turns with a 3×3 convolution without Winograd, whose rate is the product's target. It
//! is a hard one: a 3×3 filter uses each input three times while it is in a register, and a product
//! cannot. Rows of odd length are also loaded one float at a time.

use anyhow::{Context, Result, ensure};
use inbounds::{Gpu, Tensor, ops};

use crate::layers::{Layer, Pass, random};
use crate::table::{Row, Table, gigaflops};
use crate::timing::{interleaved_within, on_device, relative_error};

/// The layer whose rate without Winograd's method is the target.
const CONVOLUTION: &str = "3x3-256";
const SECONDS: f64 = 12.0;

/// `batch` products of `[rows, depth]` by `[depth, columns]`.
#[derive(Clone, Copy)]
pub struct Product {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether it is `linear`, whose weight is `[columns, depth]`.
    pub is_linear: bool,
}

pub const fn linear(rows: usize, depth: usize, columns: usize) -> Product {
    Product { batch: 1, rows, depth, columns, is_linear: true }
}

pub const fn matmul(batch: usize, rows: usize, depth: usize, columns: usize) -> Product {
    Product { batch, rows, depth, columns, is_linear: false }
}

const PRODUCTS: [(&str, Product); 5] = [
    // DINOv2-small's MLP on one image, as a layer and as ONNX has it, and its attention's values.
    ("linear 257×384 → 1536", linear(257, 384, 1536)),
    ("matmul 257×1536 by 1536×384", matmul(1, 257, 1536, 384)),
    ("matmul 6×257×257 by 257×64", matmul(6, 257, 257, 64)),
    // Faster R-CNN's box head.
    ("linear 128×12544 → 1024", linear(128, 12544, 1024)),
    ("matmul 1024×1024 by 1024×1024", matmul(1, 1024, 1024, 1024)),
];

/// Heads and tokens: DINOv2-small's on one image, and a long sequence.
const ATTENTIONS: [(&str, [usize; 2]); 2] =
    [("attention 6×257×64", [6, 257]), ("attention 8×4096×64", [8, 4096])];
const HEAD_WIDTH: usize = 64;

pub fn run(gpu: &Gpu, table: &mut Table) -> Result<()> {
    let layer = Layer::all()?.into_iter().find(|layer| layer.name == CONVOLUTION);
    let layer = layer.context("layers.csv has lost a layer")?.on(gpu)?;
    let convolve = || layer.run_with(Pass::Forward, false);
    // They all take turns, so that their rates can be compared.
    let (mut rows, mut workloads) = (Vec::new(), Vec::new());
    for (name, product) in PRODUCTS.into_iter().filter(|(name, _)| crate::selected(name)) {
        let [a, b] = product.operands(gpu)?;
        let error = product.error([&a, &b, &product.run(&a, &b)?])?;
        ensure!(error <= 1e-4, "{name}: the result is off by {error:e}");
        rows.push((name, product.flops()));
        workloads.push(on_device(gpu, move || product.run(&a, &b)));
    }
    let product_count = rows.len();
    for (name, [heads, tokens]) in ATTENTIONS.into_iter().filter(|(name, _)| crate::selected(name))
    {
        let operand = |seed| random(gpu, &[heads, tokens, HEAD_WIDTH], seed);
        let (query, key, value) = (operand(1)?, operand(2)?, operand(3)?);
        let options = ops::Attention::new();
        let result = ops::attention(&query, &key, &value, options)?;
        let error = attention_error([&query, &key, &value, &result])?;
        ensure!(error <= 1e-4, "{name}: the result is off by {error:e}");
        rows.push((name, (4 * heads * tokens * tokens * HEAD_WIDTH) as u64));
        workloads.push(on_device(gpu, move || ops::attention(&query, &key, &value, options)));
    }
    if rows.is_empty() {
        return Ok(());
    }
    convolve()?.to_vec::<f32>()?;
    rows.push(("conv2d 3x3-256, without Winograd", layer.layer.flops()));
    workloads.push(on_device(gpu, convolve));
    let times = interleaved_within(&mut workloads, SECONDS)?;
    let target = layer.layer.flops() as f64 / times[rows.len() - 1];
    for (index, ((name, flops), seconds)) in rows.into_iter().zip(times).enumerate() {
        let row = Row::new(name, seconds).rate(gigaflops(flops, seconds));
        table.print(match index < product_count {
            true => row.target("≥ conv2d's rate", flops as f64 / seconds >= target),
            false => row,
        });
    }
    Ok(())
}

/// How far the last query's result is from the definition.
fn attention_error(tensors: [&Tensor; 4]) -> Result<f32> {
    let tokens = tensors[0].shape()[1];
    let last_head = |tensor: &Tensor| {
        let mut values = tensor.to_vec::<f32>()?;
        anyhow::Ok(values.split_off(values.len() - tokens * HEAD_WIDTH))
    };
    let [query, keys, values, result] = tensors.map(last_head);
    let (query, last) = (query?, (tokens - 1) * HEAD_WIDTH);
    let (mut total, mut sums) = (0.0, [0.0; HEAD_WIDTH]);
    for (key, value) in keys?.chunks(HEAD_WIDTH).zip(values?.chunks(HEAD_WIDTH)) {
        let score: f64 = key.iter().zip(&query[last..]).map(|(k, q)| f64::from(k * q)).sum();
        let weight = (score / (HEAD_WIDTH as f64).sqrt()).exp();
        total += weight;
        sums.iter_mut().zip(value).for_each(|(sum, &value)| *sum += weight * f64::from(value));
    }
    Ok(relative_error(&result?[last..], &sums.map(|sum| (sum / total) as f32)))
}

impl Product {
    pub fn operands(self, gpu: &Gpu) -> Result<[Tensor; 2]> {
        let Self { batch, rows, depth, columns, is_linear } = self;
        let shape = if is_linear { vec![columns, depth] } else { vec![batch, depth, columns] };
        Ok([random(gpu, &[batch, rows, depth], 1)?, random(gpu, &shape, 2)?])
    }

    pub fn run(self, a: &Tensor, b: &Tensor) -> inbounds::Result<Tensor> {
        if self.is_linear { ops::linear(a, b, None) } else { ops::matmul(a, b) }
    }

    fn flops(self) -> u64 {
        (2 * self.batch * self.rows * self.depth * self.columns) as u64
    }

    /// How far some elements of the result are from the definition.
    fn error(self, [a, b, result]: [&Tensor; 3]) -> Result<f32> {
        let Self { rows, depth, columns, is_linear, .. } = self;
        let (a, b, result) = (a.to_vec::<f32>()?, b.to_vec::<f32>()?, result.to_vec::<f32>()?);
        let defined = |at: usize| {
            let (row, column) = (at / columns, at % columns);
            let place = |k| match is_linear {
                true => column * depth + k,
                false => (row / rows * depth + k) * columns + column,
            };
            let term = |k| f64::from(a[row * depth + k]) * f64::from(b[place(k)]);
            (0..depth).map(term).sum::<f64>() as f32
        };
        let samples = (0..result.len()).rev().step_by(1009);
        let (got, want): (Vec<_>, Vec<_>) = samples.map(|at| (result[at], defined(at))).unzip();
        Ok(relative_error(&got, &want))
    }
}
