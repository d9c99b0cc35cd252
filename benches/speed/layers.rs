//! The layers of `benches/layers.csv`, and their three passes.

use std::fmt;

use anyhow::{Context, Result};
use inbounds::ops::{self, Conv2d, ConvTranspose2d};
use inbounds::{Gpu, Tensor};

#[derive(Clone, Debug)]
pub struct Layer {
    pub name: &'static str,
    pub suite: &'static str,
    pub input: [usize; 4],
    pub filters: usize,
    pub kernel: [usize; 2],
    pub stride: usize,
    pub padding: [usize; 2],
    pub groups: usize,
    pub transposed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Forward,
    InputGradient,
    WeightGradient,
}

impl Pass {
    pub const ALL: [Self; 3] = [Self::Forward, Self::InputGradient, Self::WeightGradient];
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Forward => "forward",
            Self::InputGradient => "input gradient",
            Self::WeightGradient => "weight gradient",
        })
    }
}

/// Seeded values in −1..1.
pub fn random(gpu: &Gpu, shape: &[usize], seed: u64) -> inbounds::Result<Tensor> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let values: Vec<f32> = (0..shape.iter().product()).map(|_| 2.0 * rng.f32() - 1.0).collect();
    Tensor::from_slice(gpu, shape, &values)
}

impl Layer {
    pub fn all() -> Result<Vec<Self>> {
        let lines = include_str!("../layers.csv").lines().skip(1);
        lines.map(|line| Self::parse(line).with_context(|| format!("layers.csv: {line}"))).collect()
    }

    pub fn suite(suite: &str) -> Result<Vec<Self>> {
        Ok(Self::all()?.into_iter().filter(|layer| layer.suite == suite).collect())
    }

    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split(',');
        let (name, suite) = (fields.next()?, fields.next()?);
        let numbers: Vec<usize> = fields.map(|field| field.parse().ok()).collect::<Option<_>>()?;
        let [n, c, h, w, filters, r, s, stride, pad_y, pad_x, groups, transposed] = numbers[..]
        else {
            return None;
        };
        let (input, kernel, padding) = ([n, c, h, w], [r, s], [pad_y, pad_x]);
        Some(Self {
            name,
            suite,
            input,
            filters,
            kernel,
            stride,
            padding,
            groups,
            transposed: transposed != 0,
        })
    }

    pub fn weight_shape(&self) -> [usize; 4] {
        let (channels, [rows, columns]) = (self.input[1], self.kernel);
        match self.transposed {
            true => [channels, self.filters / self.groups, rows, columns],
            false => [self.filters, channels / self.groups, rows, columns],
        }
    }

    pub fn output_shape(&self) -> [usize; 4] {
        let [height, width] = [0, 1].map(|axis| {
            let (size, kernel, padding) =
                (self.input[2 + axis], self.kernel[axis], 2 * self.padding[axis]);
            match self.transposed {
                true => (size - 1) * self.stride + kernel - padding,
                false => (size + padding - kernel) / self.stride + 1,
            }
        });
        [self.input[0], self.filters, height, width]
    }

    /// The multiplications and additions of one pass, by the definition.
    pub fn flops(&self) -> u64 {
        let [images, _, height, width] =
            if self.transposed { self.input } else { self.output_shape() };
        2 * (images * height * width) as u64 * self.weight_shape().iter().product::<usize>() as u64
    }

    pub fn on(&self, gpu: &Gpu) -> Result<Loaded> {
        Ok(Loaded {
            layer: self.clone(),
            input: random(gpu, &self.input, 1)?,
            weight: random(gpu, &self.weight_shape(), 2)?,
            upstream: random(gpu, &self.output_shape(), 3)?,
        })
    }
}

/// A layer with random tensors on a device.
pub struct Loaded {
    pub layer: Layer,
    pub input: Tensor,
    pub weight: Tensor,
    pub upstream: Tensor,
}

impl Loaded {
    /// Records one pass, with the default options.
    pub fn run(&self, pass: Pass) -> inbounds::Result<Tensor> {
        self.run_with(pass, true)
    }

    pub fn run_with(&self, pass: Pass, winograd: bool) -> inbounds::Result<Tensor> {
        let Self {
            layer: Layer { stride, padding, groups, transposed, .. },
            input,
            weight,
            upstream,
        } = self;
        let conv =
            Conv2d::new().stride(*stride).padding(*padding).groups(*groups).winograd(winograd);
        let back = ConvTranspose2d::new()
            .stride(*stride)
            .padding(*padding)
            .groups(*groups)
            .winograd(winograd);
        match (pass, transposed) {
            (Pass::Forward, false) => ops::conv2d(input, weight, None, conv),
            (Pass::Forward, true) => ops::conv_transpose2d(input, weight, None, back),
            (Pass::InputGradient, false) => {
                ops::conv2d_backward_input(upstream, weight, input.shape(), conv)
            }
            (Pass::InputGradient, true) => {
                ops::conv_transpose2d_backward_input(upstream, weight, input.shape(), back)
            }
            (Pass::WeightGradient, false) => {
                ops::conv2d_backward_weight(upstream, input, weight.shape(), conv)
            }
            (Pass::WeightGradient, true) => {
                ops::conv_transpose2d_backward_weight(upstream, input, weight.shape(), back)
            }
        }
    }
}
