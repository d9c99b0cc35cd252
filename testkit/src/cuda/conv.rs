//! Plans the launches of shaders/cuda/conv.cu.

use std::fmt;
use std::rc::Rc;

use anyhow::{Result, ensure};
use bytemuck::{Pod, Zeroable};

use super::driver::{Buffer, Device, Kernels, element_count, expect_shape};
use super::geometry::{Direction, Geometry};

/// `FLAT` and `STRIP` in the kernels.
const FLAT: usize = 256;
const STRIP: usize = 4;
/// A split of a sum has at least this many terms.
const FEWEST_TERMS: usize = 32;

/// `Conv` in the kernels.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Params {
    source: u64,
    other: u64,
    bias: u64,
    target: u64,
    axes: [[i32; 6]; 2],
    images: i32,
    groups: i32,
    channels: i32,
    filters: i32,
    backward: i32,
    splits: i32,
    lens: [i32; 3],
    unused: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Tiled { name: &'static str, rows: usize, columns: usize, threads: u32 },
    Depthwise,
}

const LARGE: Method = Method::Tiled { name: "large", rows: 128, columns: 128, threads: 256 };
const NARROW: Method = Method::Tiled { name: "narrow", rows: 16, columns: 128, threads: 128 };
pub const MEDIUM: Method = Method::Tiled { name: "medium", rows: 64, columns: 64, threads: 128 };
/// [`MEDIUM`] with every index into a buffer clamped. It has no weight gradient.
pub const CLAMPED: Method =
    Method::Tiled { name: "medium_clamped", rows: 64, columns: 64, threads: 128 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub method: Method,
    /// The sum is cut into this many parts, which a second kernel adds.
    pub splits: usize,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.method {
            Method::Tiled { rows, columns, .. } => write!(f, "{rows}×{columns}/{}", self.splits),
            Method::Depthwise => write!(f, "depthwise/{}", self.splits),
        }
    }
}

/// One direction of a convolution, with its operands on the device.
pub struct Convolution<'a> {
    device: &'a Device,
    geometry: Geometry,
    direction: Direction,
    operands: [Rc<Buffer>; 2],
    bias: Option<Rc<Buffer>>,
}

impl<'a> Convolution<'a> {
    /// `operands` are as [`Direction::roles`] orders them. `bias` has a value for each channel of
    /// the target.
    pub fn new(
        device: &'a Device,
        geometry: Geometry,
        direction: Direction,
        operands: [&[f32]; 2],
        bias: Option<&[f32]>,
    ) -> Result<Self> {
        geometry.check()?;
        let shapes = direction.roles(geometry.shapes());
        let operands = [device.upload(operands[0])?, device.upload(operands[1])?];
        operands.iter().zip(shapes).try_for_each(|(buffer, shape)| expect_shape(buffer, shape))?;
        ensure!(
            bias.is_none_or(|bias| bias.len() == shapes[2][1]),
            "the bias has the wrong length"
        );
        let bias = bias.map(|bias| device.upload(bias)).transpose()?;
        Ok(Self { device, geometry, direction, operands, bias })
    }

    fn is_depthwise(&self) -> bool {
        self.geometry.weight[..2] == [self.geometry.groups, 1]
    }

    /// The grid with the sum in one piece, and the terms of that sum.
    fn grid(&self, method: Method) -> ([usize; 3], usize) {
        let Geometry { input, weight, output, stride, groups, .. } = self.geometry;
        let (images, filters, channels) = (input[0], weight[0] / groups, weight[1]);
        let taps = weight[2] * weight[3];
        let (rows, [down, across], phases, terms) = match self.direction {
            Direction::Forward => (filters, [output[2], output[3]], 1, channels * taps),
            Direction::InputGradient => {
                let places = [0, 1].map(|axis| input[2 + axis].div_ceil(stride[axis]));
                let phases = stride[0] * stride[1];
                (channels, places, phases, filters * taps / phases)
            }
            Direction::WeightGradient => {
                let terms = images * output[2] * output[3];
                return match method {
                    Method::Tiled { rows, columns, .. } => (
                        [(channels * taps).div_ceil(columns), filters.div_ceil(rows), groups],
                        terms,
                    ),
                    Method::Depthwise => ([groups * taps, 1, 1], terms / 8),
                };
            }
        };
        match method {
            Method::Tiled { rows: height, columns, .. } => {
                let tiles = (images * down * across).div_ceil(columns);
                ([tiles, rows.div_ceil(height), phases * groups], terms)
            }
            Method::Depthwise => {
                let threads = images * groups * down.div_ceil(STRIP) * across;
                ([threads.div_ceil(FLAT), 1, phases], 0)
            }
        }
    }

    /// The plans worth timing: each method, unsplit and split so as to fill the card.
    pub fn plans(&self) -> Vec<Plan> {
        let methods =
            if self.is_depthwise() { &[Method::Depthwise][..] } else { &[LARGE, MEDIUM, NARROW] };
        let mut plans = Vec::new();
        for &method in methods {
            let (grid, terms) = self.grid(method);
            let blocks = grid.iter().product::<usize>().max(1);
            for blocks_each in [0, 1, 2, 4, 8] {
                let splits = blocks_each * self.device.multiprocessors / blocks;
                plans.push(Plan { method, splits: splits.min(terms / FEWEST_TERMS).max(1) });
            }
        }
        plans.dedup();
        plans
    }

    pub fn prepare(&self, Plan { method, splits }: Plan) -> Result<Kernels> {
        let Self { device, geometry, direction, operands, bias } = self;
        let of_weight = *direction == Direction::WeightGradient;
        let (suffix, threads) = match method {
            Method::Tiled { name, threads, .. } => (name, threads),
            Method::Depthwise => {
                ensure!(self.is_depthwise() && (of_weight || splits == 1), "not a depthwise plan");
                ("depthwise", FLAT as u32)
            }
        };
        let len = element_count(direction.roles(geometry.shapes())[2])?;
        let target = device.allocate(4 * len)?;
        let parts = if splits > 1 { device.allocate(4 * len * splits)? } else { target.clone() };

        // `Geometry::check` has made sure that all of these fit.
        let Geometry { input, weight, output, stride, dilation, padding, groups } = *geometry;
        let axis = |i: usize| {
            [input[2 + i], output[2 + i], weight[2 + i], stride[i], dilation[i], padding[i]]
        };
        let params = Params {
            source: operands[0].address,
            other: operands[1].address,
            bias: bias.as_ref().map_or(0, |bias| bias.address),
            target: parts.address,
            axes: [axis(0), axis(1)].map(|axis| axis.map(|value| value as i32)),
            images: input[0] as i32,
            groups: groups as i32,
            channels: weight[1] as i32,
            filters: (weight[0] / groups) as i32,
            backward: (*direction == Direction::InputGradient).into(),
            splits: splits.try_into()?,
            lens: [operands[0].bytes / 4, operands[1].bytes / 4, len].map(|len| len as i32),
            unused: 0,
        };
        let kernel = format!("conv_{}{suffix}", if of_weight { "weight_" } else { "" });
        let ([x, y, z], _) = self.grid(method);
        let mut steps = vec![device.step(&kernel, [x, y, z * splits], threads, params)?];
        if splits > 1 {
            let params = Params { source: parts.address, target: target.address, ..params };
            steps.push(device.step(
                "conv_join",
                [len.div_ceil(FLAT), 1, 1],
                FLAT as u32,
                params,
            )?);
        }
        let buffers = operands.iter().chain(bias).cloned().chain([parts]).collect();
        Ok(Kernels { steps, target, accumulates: false, buffers })
    }
}
