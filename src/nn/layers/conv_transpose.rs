//! The transposed convolution layer.

use super::Builder;
use super::builder::{Affine, Layer, weight_and_bias};
use crate::error::zeroed;
use crate::gpu::Call;
use crate::nn::{Parameters, Pass};
use crate::ops::{self, ConvTranspose2d, Size2d};
use crate::{DType, Result, Tensor};

/// [`ops::conv_transpose2d`] with weights of its own: PyTorch's `ConvTranspose2d`. Clones share them.
#[derive(Clone, Debug)]
pub struct ConvTranspose {
    affine: Affine,
    options: ConvTranspose2d,
}

impl Layer for ConvTranspose {
    type Options = ConvTranspose2d;
}

impl Builder<ConvTranspose> {
    /// The stride, padding, output padding, dilation, groups and activation.
    pub fn options(mut self, options: ConvTranspose2d) -> Self {
        self.options = options;
        self
    }

    /// Starts as the bilinear enlargement of each channel on its own, as in FCN: by a factor of
    /// `f` for a kernel of `2f` or `2f − 1` and a stride of `f`. It needs as many outputs as inputs,
    /// and takes any number of groups.
    pub fn bilinear(mut self) -> Self {
        self.is_bilinear = true;
        self
    }

    /// Adds the weights to `scope`.
    pub fn build(self, scope: &Parameters) -> Result<ConvTranspose> {
        let call = Call::new("ConvTranspose::build", scope.gpu());
        let ([_, outputs], [rows, columns]) =
            (self.per_group(call, self.options.group_count())?, self.kernel);
        let shape = [self.inputs, outputs, rows, columns];
        let weight = match self.is_bilinear {
            false => self.initial_weight(call, scope, &shape)?,
            true if self.inputs == self.outputs => bilinear(call, shape)?,
            true => {
                return Err(call.bad_argument(format!(
                    "a bilinear start needs as many outputs as inputs, not {} and {}",
                    self.outputs, self.inputs
                )));
            }
        };
        Ok(ConvTranspose { affine: self.register(call, scope, &weight)?, options: self.options })
    }
}

fn bilinear(call: Call<'_>, shape: [usize; 4]) -> Result<Tensor> {
    let [channels, per_group, rows, columns] = shape;
    let tent = |tap: usize, size: usize| {
        1.0 - (tap as f64 - (size - 1) as f64 / 2.0).abs() / size.div_ceil(2) as f64
    };
    // What the budget refuses must not first be made on the host.
    let len = call.output(&shape, DType::F32)?.len();
    let mut values: Vec<f32> = zeroed(call.op, len)?;
    for channel in 0..channels {
        let filter = &mut values[(channel * per_group + channel % per_group) * rows * columns..];
        for (tap, value) in filter[..rows * columns].iter_mut().enumerate() {
            *value = (tent(tap / columns, rows) * tent(tap % columns, columns)) as f32;
        }
    }
    Tensor::from_slice(call.gpu, shape, &values)
}

impl ConvTranspose {
    /// Starts describing a layer from `inputs` to `outputs` channels.
    pub fn builder(inputs: usize, outputs: usize, kernel: impl Into<Size2d>) -> Builder<Self> {
        Builder::new(inputs, outputs, kernel.into().0, ConvTranspose2d::new())
    }

    weight_and_bias!("[inputs, outputs / groups, R, S]");

    /// From `[N, inputs, H, W]` to `[N, outputs, H′, W′]`.
    pub fn forward(&self, input: &Tensor, pass: Pass) -> Result<Tensor> {
        let (weight, bias) = self.affine.tensors(pass);
        ops::conv_transpose2d(input, &weight, bias.as_ref(), self.options)
    }
}
