//! A stand-in for a problem, on seeded random data, on which methods are checked and timed.

use super::choice::{Computation, Problem};
use super::correlation::correlate;
use super::method::Method;
use super::weight_gradient::{GradientOperands, weight_gradient};
use super::{Destination, Filter, Geometry};
use crate::Result;
use crate::gpu::{Call, Cost, Storage};
use crate::ops::Activation;
use crate::ops::random::Key;

/// A benchmark keeps this many pixels, and then this many channels, while anything else can be cut.
const KEPT_PIXELS: usize = 512;
const KEPT_CHANNELS: usize = 128;

/// The results that the host computes from the definition.
const SAMPLES: usize = 64;

/// The error that is allowed, as a fraction of the largest result.
const TOLERANCE: f32 = 1e-4;

/// `geometry` with just the input that its output needs, and no more padding than "same".
fn refitted(mut geometry: Geometry) -> Geometry {
    for axis in 0..2 {
        let reach = (geometry.taps[axis] - 1) * geometry.dilation[axis];
        let padding = (-geometry.origin[axis]).clamp(0, reach as i64 / 2);
        let moved = (geometry.output[axis] - 1) * geometry.stride[axis];
        geometry.origin[axis] = -padding;
        geometry.input[axis] = moved + reach + 1 - 2 * padding as usize;
    }
    geometry
}

/// About half of `geometry`, or `None` if nothing is left to cut.
fn halved(mut geometry: Geometry) -> Option<Geometry> {
    let pixels = geometry.pixels();
    let Geometry { images, groups, input_channels, output_channels, output, .. } = &mut geometry;
    let [rows, columns] = output;
    let of_pixels = if *images > 1 { images } else { std::cmp::max(columns, rows) };
    let of_channels = std::cmp::max(groups, std::cmp::max(input_channels, output_channels));
    let size = match pixels {
        _ if pixels <= KEPT_PIXELS && *of_channels > KEPT_CHANNELS => of_channels,
        2.. => of_pixels,
        _ => return None,
    };
    *size = size.div_ceil(2);
    Some(refitted(geometry))
}

/// `geometry`, cut down until it takes a quarter of a submission, and no more memory than scratch.
fn cut_down(call: Call<'_>, geometry: Geometry) -> Option<Geometry> {
    let most_work = call.gpu.limits().submission_work / 4;
    let fits = |geometry: &Geometry| {
        let [input, output, weight] =
            [geometry.input_shape(), geometry.output_shape(), geometry.weight_shape()]
                .map(|shape| u128::from(Cost::product(shape)));
        let products = output * geometry.terms() as u128;
        // Packed for Winograd, a weight takes four times its size again.
        4 * (input + output + 5 * weight) <= call.gpu.policy().scratch_bytes.into()
            && products + (input + output) * u128::from(Cost::ACCESS) <= most_work.into()
    };
    std::iter::successors(Some(refitted(geometry)), |&geometry| halved(geometry)).find(fits)
}

/// Element `index` of the random sequence `seed`, by SplitMix64.
fn random(seed: u64, index: usize) -> u64 {
    Key(((seed << 32) + index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)).scrambled().0
}

/// Element `index` of operand 0 or 1, in −1..1. Where `f16` is allowed, the value is exact in it,
/// so that one tolerance serves every method.
fn value(call: Call<'_>, operand: u64, index: usize) -> f32 {
    let bits = if call.gpu.uses_half() { 11 } else { 24 };
    (random(operand, index) >> (64 - bits)) as f32 / (1 << (bits - 1)) as f32 - 1.0
}

fn coordinates<const N: usize>(mut index: usize, dims: [usize; N]) -> [usize; N] {
    let mut coordinates = [0; N];
    for axis in (0..N).rev() {
        (index, coordinates[axis]) = (index / dims[axis], index % dims[axis]);
    }
    coordinates
}

fn flat<const N: usize>(coordinates: [usize; N], dims: [usize; N]) -> usize {
    coordinates.into_iter().zip(dims).fold(0, |index, (at, size)| index * size + at)
}

pub(super) struct Benchmark<'a> {
    call: Call<'a>,
    computation: Computation,
    geometry: Geometry,
    /// The input, and then the weight or the output's gradient.
    operands: [Storage; 2],
    result: Storage,
    /// What a correlation fuses. The definition here knows only the identity.
    pub activation: Activation,
}

impl<'a> Benchmark<'a> {
    /// `None` if even the smallest stand-in is too large.
    pub fn new(call: Call<'a>, problem: &Problem) -> Result<Option<Self>> {
        let Some(geometry) = cut_down(call, problem.geometry) else { return Ok(None) };
        let (second, result) = match problem.computation {
            Computation::Correlation => (geometry.weight_shape(), geometry.output_shape()),
            Computation::WeightGradient => (geometry.output_shape(), geometry.weight_shape()),
        };
        let upload = |operand: u64, shape: [usize; 4]| {
            let values: Vec<_> =
                (0..shape.iter().product()).map(|at| value(call, operand, at)).collect();
            call.upload(bytemuck::cast_slice(&values))
        };
        let operands = [upload(0, geometry.input_shape())?, upload(1, second)?];
        let result = call.scratch(result.iter().product())?;
        let activation = Activation::Identity;
        Ok(Some(Self {
            call,
            computation: problem.computation,
            geometry,
            operands,
            result,
            activation,
        }))
    }

    /// Records one run of `method`.
    pub fn run(&self, method: Method) -> Result<()> {
        let Self { call, geometry, operands: [input, second], result, .. } = self;
        match self.computation {
            Computation::Correlation => {
                let plain = Destination::plain(result, geometry.output_dims());
                let destination = Destination { activation: self.activation, ..plain };
                correlate(
                    *call,
                    geometry,
                    method,
                    input.into(),
                    Filter::of(second, geometry),
                    destination,
                )
            }
            Computation::WeightGradient => {
                let operands = GradientOperands { input, gradient: second, output: result };
                weight_gradient(*call, geometry, method, operands)
            }
        }
    }

    /// Compiles `method` and packs its weights in place of the last method's, by running it.
    pub fn warm_up(&self, method: Method) -> Result<()> {
        self.operands[1].forget_derived();
        self.run(method)
    }

    /// Warms `method` up, and reads what it computed.
    pub fn result_of(&self, method: Method) -> Result<Vec<f32>> {
        // Or a method that wrote nothing would pass with the last one's result.
        self.call.fill(&self.result, f32::NAN.to_bits())?;
        self.warm_up(method)?;
        let mut values = vec![0.0; self.result.words()];
        self.call.download(&self.result, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// Where `result` is too far from `other`, if anywhere.
    pub fn difference(&self, result: &[f32], other: &[f32]) -> Option<usize> {
        let largest = other.iter().fold(1.0, |largest, value| value.abs().max(largest));
        let allowed = TOLERANCE * largest;
        let close = |(a, b): (&f32, &f32)| (a - b).abs() <= allowed;
        result.iter().zip(other).position(|pair| !close(pair))
    }

    /// Whether `result` is finite, and meets the definition at some samples and at `suspect`.
    pub fn meets_definition(&self, result: &[f32], suspect: Option<usize>) -> bool {
        let inner = (2..SAMPLES).map(|sample| (random(2, sample) % result.len() as u64) as usize);
        let samples = inner.chain([0, result.len() - 1]).chain(suspect);
        let (got, want): (Vec<_>, Vec<_>) =
            samples.map(|at| (result[at], self.defined(at))).unzip();
        result.iter().all(|value| value.is_finite()) && self.difference(&got, &want).is_none()
    }

    /// Element `index` of the result, by the definition.
    fn defined(&self, index: usize) -> f32 {
        let geometry = &self.geometry;
        let Geometry { images, groups, input_channels, output_channels, taps, .. } = *geometry;
        let (output, [rows, columns]) = (geometry.output_dims(), geometry.output);
        let weight = [groups, output_channels, input_channels, taps[0], taps[1]];
        let input_under = |[image, group, _, y, x]: [usize; 5], [.., channel, r, s]: [usize; 5]| {
            let cell = |axis: usize, position: usize, tap: usize| {
                let moved = position * geometry.stride[axis] + tap * geometry.dilation[axis];
                let cell = moved.checked_add_signed(geometry.origin[axis] as isize);
                cell.filter(|&cell| cell < geometry.input[axis])
            };
            let at = [image, group, channel, cell(0, y, r)?, cell(1, x, s)?];
            Some(f64::from(value(self.call, 0, flat(at, geometry.input_dims()))))
        };
        let sum: f64 = match self.computation {
            Computation::Correlation => {
                let pixel @ [_, group, filter, ..] = coordinates(index, output);
                let first = flat([group, filter, 0, 0, 0], weight);
                let term = |at: usize| {
                    Some(
                        input_under(pixel, coordinates(at, weight))?
                            * f64::from(value(self.call, 1, at)),
                    )
                };
                (first..first + geometry.terms()).filter_map(term).sum()
            }
            Computation::WeightGradient => {
                let tap @ [group, filter, ..] = coordinates(index, weight);
                let term = |at: usize| {
                    let [image, y, x] = coordinates(at, [images, rows, columns]);
                    let pixel = [image, group, filter, y, x];
                    Some(
                        input_under(pixel, tap)?
                            * f64::from(value(self.call, 1, flat(pixel, output))),
                    )
                };
                (0..geometry.pixels()).filter_map(term).sum()
            }
        };
        sum as f32
    }
}
