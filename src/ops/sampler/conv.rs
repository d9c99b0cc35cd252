//! Deformable convolution: the samples of a block of pixels at a time, and a matrix product.

use super::layout::Window;
use super::{Kind, Sampler, Samples, Values, check_sides, parts};
use crate::gpu::Call;
use crate::ops::conv::{Layer, bias_gradient};
use crate::ops::elementwise::sum_of;
use crate::ops::matmul::summed_product;
use crate::ops::product::product_into;
use crate::ops::{Conv2d, Epilogue, Padding, Size2d, Strided, product};
use crate::{DType, Result, Tensor};

const OP: &str = "deform_conv2d";

/// Options of [`deform_conv2d`]. Without a mask, the lifetime can be `'static`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct DeformConv2d<'a> {
    stride: Size2d,
    padding: Padding,
    dilation: Size2d,
    mask: Option<&'a Tensor>,
}

impl Default for DeformConv2d<'_> {
    fn default() -> Self {
        Self { stride: 1.into(), padding: 0.into(), dilation: 1.into(), mask: None }
    }
}

impl DeformConv2d<'_> {
    /// Stride and dilation of 1, no padding and no mask.
    pub fn new() -> Self {
        Self::default()
    }

    /// How far the kernel moves from one position to the next.
    pub fn stride(self, stride: impl Into<Size2d>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Zeros around the input.
    pub fn padding(self, padding: impl Into<Padding>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// The distance between the kernel's taps, before their offsets.
    pub fn dilation(self, dilation: impl Into<Size2d>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Multiplies each sample by its element of `mask` `[N, G × R × S, H′, W′]`, as DCNv2 does.
    /// The mask is used as it is, so apply any sigmoid first.
    pub fn mask(self, mask: &Tensor) -> DeformConv2d<'_> {
        let Self { stride, padding, dilation, .. } = self;
        DeformConv2d { stride, padding, dilation, mask: Some(mask) }
    }
}

/// One call, with its checked tensors.
struct Deformable {
    sampler: Sampler,
    /// As `[groups, filters, terms]`.
    weight: Strided,
    output_shape: [usize; 4],
}

impl Deformable {
    fn new(
        call: Call<'_>,
        [input, offset, weight]: [&Tensor; 3],
        options: DeformConv2d<'_>,
    ) -> Result<Self> {
        let DeformConv2d { stride, padding, dilation, mask } = options;
        let [images, channels, height, width] = call.dims("input", input, ["N", "C", "H", "W"])?;
        let [filters, depth, rows, columns] =
            call.dims("weight", weight, ["K", "C / groups", "R", "S"])?;
        let groups = channels.checked_div(depth).filter(|groups| groups * depth == channels);
        let groups = groups.unwrap_or(1).max(1);
        let plain = Conv2d::new().stride(stride).padding(padding).dilation(dilation).groups(groups);
        let output_shape @ [.., down, across] =
            Layer::conv(call, input.shape(), weight.shape(), plain)?.output_shape();
        let padded =
            [0, 1].map(|axis| [height, width][axis] + padding.before[axis] + padding.after[axis]);
        check_sides(call, "the padded input", padded)?;

        let (taps, planes) =
            (rows * columns, call.dims("offset", offset, ["N", "2 × G × R × S", "H′", "W′"])?[1]);
        let offset_groups = planes / (2 * taps);
        if offset_groups == 0 || planes % (2 * taps) != 0 || channels % offset_groups != 0 {
            return Err(call.bad_shape(format!(
                "offset {:?} must have a y and an x for each of the {taps} taps of weight {:?}, in a \
                 number of groups that divides the {channels} channels of the input",
                offset.shape(),
                weight.shape()
            )));
        }
        call.expect_shape("offset", offset, &[images, planes, down, across], "the output")?;
        mask.iter().try_for_each(|mask| {
            call.expect_shape("mask", mask, &[images, planes / 2, down, across], "the offsets")
        })?;
        let window = Window {
            stride: stride.0,
            dilation: dilation.0,
            padding_before: padding.before,
            kernel_width: columns,
            output_width: across,
        };
        let sampler = Sampler {
            kind: Kind::Conv(window),
            samples: Samples::all([images, offset_groups, down * across, taps]),
            channels: channels / offset_groups,
            map_size: [height, width],
            map: input.detached(),
            positions: offset.detached(),
            weights: mask.map(Tensor::detached),
        };
        let weight = Strided::from(&weight.reshape([groups, filters / groups, depth * taps])?);
        Ok(Self { sampler, weight, output_shape })
    }

    /// The samples, in blocks whose columns fit the scratch limit.
    fn blocks(&self, call: Call<'_>) -> impl Iterator<Item = Samples> {
        let (all, shape) = (self.sampler.samples, self.weight.shape());
        let room = call.bindable_words() / (shape[0] * shape[2]).max(1);
        let pixels = room.min(call.gpu.policy().kernels.cached_pixels.unwrap_or(room));
        parts(all.images, pixels / all.queries.len()).flat_map(move |images| {
            parts(all.queries, pixels).map(move |queries| Samples { images, queries, ..all })
        })
    }

    /// The samples of `block`, as `[images, groups, terms, pixels]`.
    fn columns(&self, call: Call<'_>, block: Samples) -> Result<Strided> {
        let shape = self.weight.shape();
        let tensor = &call
            .output(&[block.images.len(), shape[0], shape[2], block.queries.len()], DType::F32)?;
        self.sampler.forward(call, block, Values { tensor, held: block })?;
        Ok(tensor.into())
    }

    /// The part of the output or its gradient that belongs to `block`, as `[images, groups, filters, pixels]`.
    fn part(&self, call: Call<'_>, whole: &Tensor, block: Samples) -> Result<Strided> {
        let ([images, _, down, across], shape) = (self.output_shape, self.weight.shape());
        Strided::from(&whole.reshape([images, shape[0], shape[1], down * across])?)
            .slice(call, 0, block.images.start..block.images.end)?
            .slice(call, 3, block.queries.start..block.queries.end)
    }

    fn forward(&self, call: Call<'_>, bias: Option<&Tensor>) -> Result<Tensor> {
        let (output, shape) = (call.output(&self.output_shape, DType::F32)?, self.weight.shape());
        let bias = bias.map(|bias| bias.reshape([shape[0], shape[1], 1])).transpose()?;
        let bias = bias.as_ref().map(Strided::from);
        for block in self.blocks(call) {
            let epilogue = Epilogue { bias: bias.as_ref(), ..Epilogue::default() };
            let (columns, part) = (self.columns(call, block)?, self.part(call, &output, block)?);
            product_into(call, &self.weight, &columns, epilogue, &part)?;
        }
        Ok(output)
    }

    /// The gradients of the input, the offsets, the mask, the weight and the bias.
    fn backward(
        &self,
        gradient: &Tensor,
        wanted: [bool; 5],
        weight_shape: &[usize],
    ) -> Result<[Option<Tensor>; 5]> {
        let (call, [of_samples @ .., wants_weight, wants_bias]) =
            (Call::new(OP, gradient.gpu()), wanted);
        let gradients = self.sampler.gradients(call, of_samples)?;
        let mut of_weight = wants_weight.then(|| call.filled(weight_shape, 0.0f32)).transpose()?;
        for block in self.blocks(call) {
            let upstream = self.part(call, gradient, block)?;
            if let Some(sum) = &mut of_weight {
                let rows = self.columns(call, block)?.transposed();
                let term = summed_product(call, 1.0, &upstream, &rows, self.weight.shape())?;
                *sum = sum_of(call, sum, &term.reshape(weight_shape)?)?;
            }
            if of_samples.contains(&true) {
                let tensor =
                    &product(call, &self.weight.transposed(), &upstream, Epilogue::default())?;
                self.sampler.backward(call, block, Values { tensor, held: block }, &gradients)?;
            }
        }
        let [images, filters, down, across] = self.output_shape;
        let of_bias =
            wants_bias.then(|| bias_gradient(call, gradient, [images, filters, down * across]));
        Ok([gradients.map, gradients.positions, gradients.weights, of_weight, of_bias.transpose()?])
    }
}

/// [`conv2d`](crate::ops::conv2d) with each tap moved by a learned offset, as in torchvision.
///
/// `input` is `[N, C, H, W]`, `weight` `[K, C / groups, R, S]`, `bias` `[K]` and the result
/// `[N, K, H′, W′]`. `offset` is `[N, 2 × G × R × S, H′, W′]`: for each of `G` groups of channels,
/// a y and an x in cells for each tap. Both `G` and `groups` follow from the shapes, and each must
/// divide `C`.
///
/// Samples are bilinear, and zeros lie outside the input. They follow the rules of
/// [`grid_sample`](super::grid_sample), where a side includes its padding. An offset's whole part
/// is added to its tap as an integer, so a long side loses no digits.
///
/// It samples one block of pixels at a time, which fits one piece of scratch, and multiplies that
/// by the weight. The backward pass keeps only the inputs, and samples again.
///
#[doc = example!(
    "let row = Tensor::from_slice(&gpu, [1, 1, 1, 2], &[2.0f32, 6.0])?;",
    "let offset = Tensor::from_slice(&gpu, [1, 2, 1, 2], &[0.0f32, 0.0, 0.25, 1e30])?;",
    "let one = Tensor::full(&gpu, [1, 1, 1, 1], 1.0f32)?;",
    "let moved = ops::deform_conv2d(&row, &offset, &one, None, ops::DeformConv2d::new())?;",
    "assert_eq!(moved.to_vec::<f32>()?, [3.0, 0.0]);",
)]
pub fn deform_conv2d(
    input: &Tensor,
    offset: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    options: DeformConv2d<'_>,
) -> Result<Tensor> {
    let call = Call::new(OP, input.gpu());
    let layer = Deformable::new(call, [input, offset, weight], options)?;
    let (filters, weight_shape) = (&layer.output_shape[1..2], weight.shape().to_vec());
    bias.iter()
        .try_for_each(|bias| call.expect_shape("bias", bias, filters, "the output channels"))?;
    let inputs = [Some(input), Some(offset), options.mask, Some(weight), bias];
    let output = layer.forward(call, bias)?;
    Ok(output
        .with_rule(inputs, move |gradient, wanted| layer.backward(gradient, wanted, &weight_shape)))
}
