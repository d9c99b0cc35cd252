//! Convolutions of one, two and three dimensions, all on the library's 2-D kernels.

use super::arithmetic::ADD;
use super::prelude::*;
use super::unary::activate;
use super::window::{AutoPad, Side, Window};
use crate::ops::conv::{Layer, Tail};
use crate::ops::part::Part;
use crate::ops::{Activation, Conv2d, ConvTranspose2d};
use crate::{DType, Precision};

pub(super) const OPERATORS: &[Entry] = &[
    ("Conv", 2..=3, |node| Ok(Convolution::read(node, None)?.operator())),
    ("ConvTranspose", 2..=3, |node| {
        let (extra, sides) = (node.sizes("output_padding")?, node.sizes("output_shape")?);
        Ok(Convolution::read(node, Some(Transposed { extra, sides }))?.operator())
    }),
];

/// The most planes that the depth of a 3-D convolution unfolds into.
const MAX_PLANES: usize = 1 << 20;

/// Its inputs are the data, the weight, the bias and, once an `Add` is fused, a residual.
#[derive(Clone)]
pub(in crate::onnx) struct Convolution {
    window: Window,
    pub(super) groups: usize,
    transposed: Option<Transposed>,
    /// Whether whole numbers must give whole sums, which Winograd's method does not.
    is_exact: bool,
    /// Multiplies the sums with their bias.
    pub gain: f32,
    /// Whether a scale that went into its weights took them out of the range of `f16`.
    pub needs_f32: bool,
    pub activation: Activation,
    /// Whether the residual is added after the activation, and not before.
    pub residual_is_last: bool,
}

#[derive(Clone)]
struct Transposed {
    /// `output_padding`.
    extra: Option<Vec<usize>>,
    /// `output_shape`.
    sides: Option<Vec<usize>>,
}

/// One spatial axis.
#[derive(Clone, Copy)]
struct Axis {
    side: Side,
    /// The output's size along it.
    size: usize,
}

/// The data and the weight of a convolution.
struct Operands {
    input: Tensor,
    weight: Tensor,
}

impl Convolution {
    /// The number of the residual among its inputs.
    pub const RESIDUAL: usize = 3;

    fn read(node: &mut Node, transposed: Option<Transposed>) -> Result<Self> {
        let (window, groups) = (Window::read(node)?, node.count("group")?.unwrap_or(1));
        Ok(Self {
            window,
            groups,
            transposed,
            is_exact: false,
            gain: 1.0,
            needs_f32: false,
            activation: Activation::Identity,
            residual_is_last: false,
        })
    }

    pub(super) fn exact(node: &mut Node) -> Result<Self> {
        Ok(Self { is_exact: true, ..Self::read(node, None)? })
    }

    pub fn operator(self) -> Operator {
        let (role, layer) = (Role::Conv(self.clone()), self.clone());
        // Shapes are found before a residual is taken in, which might broadcast the result.
        let rule = ShapeRule::new(2, move |inputs, shapes| {
            let axes = layer.axes(inputs.call, shapes[0], shapes[1])?;
            let sizes = axes.iter().map(|axis| axis.size);
            Ok(vec![[shapes[0][0], layer.filters(shapes[1])].into_iter().chain(sizes).collect()])
        });
        Operator::single(move |inputs| self.run(inputs)).with_role(role).with_shape(rule)
    }

    /// The axis of the weight that has one entry for each output channel, if one has.
    pub fn filter_axis(&self) -> Option<usize> {
        if self.transposed.is_none() { Some(0) } else { (self.groups == 1).then_some(1) }
    }

    /// The output channels, with a `weight` of at least two dimensions.
    pub fn filters(&self, weight: &[usize]) -> usize {
        if self.transposed.is_none() { weight[0] } else { weight[1].saturating_mul(self.groups) }
    }

    /// Convolves a part of a tensor with the weight among `inputs`, into the part that `place` gives
    /// for the result's shape. Returns false and does nothing unless the convolution is 2-D and the
    /// residual has the result's shape.
    pub fn run_on(
        &self,
        inputs: &Inputs<'_>,
        input: &Part,
        residual: Option<&Part>,
        place: impl FnOnce(&[usize]) -> Result<Part>,
    ) -> Result<bool> {
        let (weight, bias) = (inputs.tensor(1)?, inputs.if_given(2, Inputs::tensor)?);
        let [rows, columns] = self.axes(inputs.call, &input.shape(), weight.shape())?[..] else {
            return Ok(false);
        };
        let (call, layer) =
            self.layer(&input.shape(), &weight, [rows, columns], self.activation)?;
        let shape = layer.output_shape();
        if residual.is_some_and(|residual| residual.shape() != shape) {
            return Ok(false);
        }
        let tail = self.tail(bias.as_ref(), residual);
        let output = place(&shape)?;
        self.in_precision(|| layer.infer(call, input, &weight, tail, &output)).map(|()| true)
    }

    fn in_precision<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.needs_f32 { Precision::F32.scope(work) } else { work() }
    }

    fn tail<'a>(&self, bias: Option<&'a Tensor>, residual: Option<&'a Part>) -> Tail<'a> {
        Tail { bias, gain: self.gain, residual, residual_is_last: self.residual_is_last }
    }

    pub(super) fn run(&self, inputs: &Inputs<'_>) -> Result<Value> {
        let (call, data) = (inputs.call, inputs.value(0)?);
        let (input, weight) = (inputs.tensor(0)?, inputs.tensor(1)?);
        let bias = inputs.if_given(2, Inputs::tensor)?;
        let axes = self.axes(call, input.shape(), weight.shape())?;

        let sizes = axes.iter().map(|axis| axis.size);
        let shape: Vec<_> =
            [input.shape()[0], self.filters(weight.shape())].into_iter().chain(sizes).collect();
        // A residual that must be broadcast, or that has the wrong type, is left to `Add`.
        let fuses = |residual: &&Value| {
            axes.len() == 2
                && (residual.shape(), residual.element_type()) == (&shape, data.element_type())
        };
        let residual = inputs.optional(Self::RESIDUAL);
        let (fused, apart) = (residual.filter(fuses), residual.filter(|own| !fuses(own)));
        let fused = fused.map(|value| Ok(Part::from(&value.tensor(call)?))).transpose()?;
        let [inside, after] = match apart.is_some() && !self.residual_is_last {
            true => [Activation::Identity, self.activation],
            false => [self.activation, Activation::Identity],
        };
        let tail = self.tail(bias.as_ref(), fused.as_ref());
        let planar = |Operands { input, weight }, axes| -> Result<Tensor> {
            let (call, layer) = self.layer(input.shape(), &weight, axes, inside)?;
            let output = call.output(&layer.output_shape(), DType::F32)?;
            let [source, result] = [&input, &output].map(Part::from);
            self.in_precision(|| layer.infer(call, &source, &weight, tail, &result))?;
            Ok(output)
        };
        let result = data.like(match axes[..] {
            [columns] => {
                let flat = |tensor: &Tensor| match *tensor.shape() {
                    [outer, inner, width] => tensor.reshape([outer, inner, 1, width]),
                    _ => Ok(tensor.clone()),
                };
                let operands = Operands { input: flat(&input)?, weight: flat(&weight)? };
                let result = planar(operands, [Axis { side: Side::FLAT, size: 1 }, columns])?;
                result.reshape([shape[0], result.shape()[1], columns.size])?
            }
            [depth, rows, columns] => {
                let operands = self.unfolded(call, &Operands { input, weight }, depth)?;
                let planes = planar(operands, [rows, columns])?;
                let planes = planes.reshape([
                    shape[0],
                    depth.size,
                    planes.shape()[1],
                    rows.size,
                    columns.size,
                ])?;
                ops::permute(&planes, [0, 2, 1, 3, 4])?
            }
            _ => planar(Operands { input, weight }, [axes[0], axes[1]])?,
        });
        match apart {
            Some(residual) => activate(call, after, &ADD.apply(call, &result, residual)?),
            None => Ok(result),
        }
    }

    fn axes(&self, call: Call<'_>, input: &[usize], weight: &[usize]) -> Result<Vec<Axis>> {
        if !(3..=5).contains(&input.len()) || weight.len() != input.len() {
            return Err(call.bad_shape(format!(
                "input {input:?} and weight {weight:?} must both have 3, 4 or 5 dimensions"
            )));
        }
        let sides = self.window.resolve(call, &input[2..], &weight[2..])?;
        let Some(Transposed { extra, sides: asked }) = &self.transposed else {
            return Ok(sides
                .into_iter()
                .map(|side| Axis { side, size: side.positions() })
                .collect());
        };
        let rank = sides.len();
        // Some exporters put the batch and the channels in front.
        let asked = asked.as_deref().map(|all| if all.len() == rank + 2 { &all[2..] } else { all });
        if [extra.as_deref(), asked].iter().flatten().any(|list| list.len() != rank) {
            return Err(call.bad_argument(format!(
                "output_padding and output_shape must have one number for each of {rank} axes"
            )));
        }
        let auto_pad = self.window.auto_pad;
        let axis = |(axis, mut side): (usize, Side)| {
            let whole =
                uncropped_size(side).saturating_add(extra.as_ref().map_or(0, |extra| extra[axis]));
            let size = match asked {
                Some(asked) => asked[axis],
                None if auto_pad != AutoPad::Explicit => {
                    whole.min(side.input.saturating_mul(side.stride))
                }
                None => return Axis { side, size: whole.saturating_sub(side.before + side.after) },
            };
            let cropped = whole.saturating_sub(size);
            side.before =
                if auto_pad == AutoPad::SameUpper { cropped / 2 } else { cropped.div_ceil(2) };
            Axis { side, size }
        };
        Ok(sides.into_iter().enumerate().map(axis).collect())
    }

    /// The library's own 2-D operator, and a call of it.
    fn layer<'a>(
        &self,
        input: &[usize],
        weight: &'a Tensor,
        axes: [Axis; 2],
        activation: Activation,
    ) -> Result<(Call<'a>, Layer)> {
        let [rows, columns] = axes.map(|axis| axis.side);
        let (stride, dilation) = ([rows.stride, columns.stride], [rows.dilation, columns.dilation]);
        // In place of an `f16` kernel, Winograd's method would spread a NaN further.
        let winograd =
            !self.is_exact && (!self.needs_f32 || weight.gpu().precision() == Precision::F32);
        if self.transposed.is_none() {
            let options = (Conv2d::new().stride(stride).dilation(dilation).groups(self.groups))
                .padding([rows.before, columns.before, rows.after, columns.after])
                .winograd(winograd)
                .activation(activation);
            let call = Call::new("conv2d", weight.gpu());
            return Ok((call, Layer::conv(call, input, weight.shape(), options)?));
        }
        // Where the output ends, against where the kernel's last tap lands.
        let end = |axis: Axis| axis.side.before.saturating_add(axis.size);
        let [bottom, right] = axes.map(|axis| uncropped_size(axis.side).saturating_sub(end(axis)));
        let options = (ConvTranspose2d::new()
            .stride(stride)
            .dilation(dilation)
            .groups(self.groups))
        .padding([rows.before, columns.before, bottom, right])
        .output_padding(axes.map(|axis| end(axis).saturating_sub(uncropped_size(axis.side))))
        .winograd(winograd)
        .activation(activation);
        let call = Call::new("conv_transpose2d", weight.gpu());
        Ok((call, Layer::transposed(call, input, weight.shape(), options)?))
    }

    /// Makes a 3-D convolution a 2-D one: each output plane becomes an image, and the input planes
    /// under its taps become channels.
    fn unfolded(&self, call: Call<'_>, operands: &Operands, depth_axis: Axis) -> Result<Operands> {
        let (Operands { input, weight }, Axis { side, size: planes }) = (operands, depth_axis);
        let [images, channels, depth, height, width] =
            call.dims("input", input, ["N", "C", "D", "H", "W"])?;
        let [outer, inner, taps, rows, columns] =
            call.dims("weight", weight, ["K", "C", "T", "R", "S"])?;
        if !(1..=MAX_PLANES).contains(&planes.saturating_mul(taps)) {
            return Err(call.bad_shape(format!(
                "{planes} output planes times {taps} taps must be from 1 to {MAX_PLANES}"
            )));
        }
        let [stride, dilation, before] =
            [side.stride, side.dilation, side.before].map(|x| x as i64);
        let source = |index: usize| {
            let (plane, tap) = ((index / taps) as i64, (index % taps) as i64 * dilation);
            let source = match self.transposed {
                None => Some(plane * stride + tap - before),
                Some(_) => {
                    Some(plane + before - tap).filter(|x| x % stride == 0).map(|x| x / stride)
                }
            };
            // The plane of zeros comes after the last.
            source.filter(|source| (0..depth as i64).contains(source)).unwrap_or(depth as i64)
                as i32
        };
        let sources: Vec<_> = (0..planes * taps).map(source).collect();
        let zeros = call.filled(&[images, channels, 1, height, width], 0.0f32)?;
        let sources = Tensor::from_slice(call.gpu, [planes, taps], &sources)?;
        let input = ops::gather(&ops::concat([input, &zeros], 2)?, 2, &sources)?;
        let input = ops::permute(&input, [0, 2, 1, 3, 4, 5])?;
        let weight = match self.transposed {
            None => weight.reshape([outer, inner * taps, rows, columns]),
            Some(_) => {
                ops::permute(weight, [0, 2, 1, 3, 4])?.reshape([outer * taps, inner, rows, columns])
            }
        };
        let input = input.reshape([images * planes, channels * taps, height, width])?;
        Ok(Operands { input, weight: weight? })
    }
}

/// The cells that a transposed convolution's taps reach.
fn uncropped_size(side: Side) -> usize {
    side.input.saturating_sub(1).saturating_mul(side.stride).saturating_add(side.reach())
}
