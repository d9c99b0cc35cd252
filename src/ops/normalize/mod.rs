//! Layer, group, instance and batch normalisation.
//!
//! A group that one workgroup can take is normalised in one launch, by `lines`. A longer one goes
//! through the tree of `moments`, and one more launch applies them.

mod batch;
mod fold;
mod groups;
mod lines;
mod moments;

pub(crate) use batch::{Affine, Statistics, values_per_channel};
pub use fold::{BatchNormStats, fold_batch_norm};
pub(crate) use groups::{Layout, Saved};
pub(crate) use lines::{Formula, Lines};

use crate::gpu::{Call, Kernel};
use crate::{DType, Result, Tensor};

pub(super) fn kernels() -> Vec<Kernel> {
    let of_groups = [&groups::kernels()[..], &lines::kernels(), &moments::kernels()].concat();
    [&batch::kernels()[..], &[fold::fold_kernel()], &of_groups].concat()
}

/// The options of [`layer_norm`], [`group_norm`] and [`instance_norm`].
///
/// Each computes `(input - mean) / sqrt(variance + epsilon) * weight + bias`, with the biased
/// variance, and gives gradients to all three tensors.
///
/// Equal values give exactly 0 before the weight and the bias, and a mean far above the standard
/// deviation costs no accuracy. Values that are normalised together all become NaN if one of them
/// is not finite, or if their squared deviations overflow.
///
/// A norm holds a few words of scratch for every 64 values, and at least for each group.
/// [`nn`](crate::nn) has these norms as layers, and batch norm too.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Norm<'a> {
    weight: Option<&'a Tensor>,
    bias: Option<&'a Tensor>,
    epsilon: f64,
}

impl Default for Norm<'_> {
    fn default() -> Self {
        Self { weight: None, bias: None, epsilon: 1e-5 }
    }
}

impl<'a> Norm<'a> {
    /// No weight and no bias.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies the normalised values.
    pub fn weight(self, weight: &'a Tensor) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// Is added last. It has the weight's shape.
    pub fn bias(self, bias: &'a Tensor) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// What is added to the variance. The default is 1e-5, and 0 counts as the least normal `f32`.
    pub fn epsilon(self, epsilon: impl Into<f64>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    /// With none, equal values would give 0 / 0.
    fn nonzero_epsilon(self) -> f32 {
        let epsilon = self.epsilon as f32;
        if epsilon.abs() < f32::MIN_POSITIVE { f32::MIN_POSITIVE } else { epsilon }
    }

    /// The weight and the bias must have `shape`, which is that of `what`.
    fn check(self, call: Call<'_>, shape: &[usize], what: &str) -> Result<()> {
        for (name, tensor) in [("weight", self.weight), ("bias", self.bias)] {
            tensor.map_or(Ok(()), |tensor| call.expect_shape(name, tensor, shape, what))?;
        }
        check_epsilon(call, self.epsilon)
    }

    /// Without a number of `groups`, each channel is one.
    fn of_channels(self, call: Call<'_>, input: &Tensor, groups: Option<usize>) -> Result<Tensor> {
        call.expect("input", input, DType::F32)?;
        let shape = input.shape();
        let [images, channels, ref cells @ ..] = *shape else {
            return Err(
                call.bad_shape(format!("input has shape {shape:?}, but must be [N, C, ..]"))
            );
        };
        let (groups, cells) = (groups.unwrap_or(channels.max(1)), cells.iter().product());
        check_groups(call, groups, channels)?;
        self.check(call, &[channels], &format!("the channels of input {shape:?}"))?;
        Layout { images, channels, cells, groups, per_cell: false }.normalize(call, input, self)
    }
}

fn check_epsilon(call: Call<'_>, epsilon: f64) -> Result<()> {
    if (0.0..=f32::MAX.into()).contains(&epsilon) {
        return Ok(());
    }
    Err(call.bad_argument(format!(
        "epsilon is {epsilon:?}, but must be at least 0 and finite as an f32; 1e-5 is usual"
    )))
}

pub(crate) fn check_groups(call: Call<'_>, groups: usize, channels: usize) -> Result<()> {
    if groups > 0 && channels.is_multiple_of(groups) {
        return Ok(());
    }
    Err(call.bad_argument(format!("{channels} channels do not form {groups} equal groups")))
}

/// Normalises over the last dimensions of `input`, which must be `normalized_shape`. So must the
/// shapes of any weight and bias. See [`Norm`].
///
/// ```
/// use inbounds::ops::{self, Norm};
/// use inbounds::{Gpu, Tensor};
///
/// let rows = Tensor::from_slice(&Gpu::new()?, [2, 2], &[10.0f32, 30.0, 7.0, 7.0])?;
/// let output = ops::layer_norm(&rows, [2], Norm::new())?.to_vec::<f32>()?;
/// assert_eq!(output.into_iter().map(f32::round).collect::<Vec<_>>(), [-1.0, 1.0, 0.0, 0.0]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn layer_norm(
    input: &Tensor,
    normalized_shape: impl AsRef<[usize]>,
    options: Norm<'_>,
) -> Result<Tensor> {
    let call = Call::new("layer_norm", input.gpu());
    let (shape, normalized) = (input.shape(), normalized_shape.as_ref());
    call.expect("input", input, DType::F32)?;
    let Some(rows) = shape.strip_suffix(normalized) else {
        return Err(call.bad_shape(format!(
            "input {shape:?} does not end with normalized_shape {normalized:?}"
        )));
    };
    options.check(call, normalized, "normalized_shape")?;
    let (images, cells) = (rows.iter().product(), normalized.iter().product());
    Layout { images, channels: 1, cells, groups: 1, per_cell: true }.normalize(call, input, options)
}

/// Splits the channels of each image of `input` `[N, C, ..]` into `groups`, and normalises each
/// group. Any weight and bias are `[C]`. See [`Norm`].
///
/// ```
/// use inbounds::ops::{self, Norm};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let flat = Tensor::full(&gpu, [1, 4, 1, 1], 1e6f32)?;
/// let bias = Tensor::from_slice(&gpu, [4], &[1.0f32, 2.0, 3.0, 4.0])?;
/// let output = ops::group_norm(&flat, 2, Norm::new().bias(&bias))?;
/// assert_eq!(output.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn group_norm(input: &Tensor, groups: usize, options: Norm<'_>) -> Result<Tensor> {
    options.of_channels(Call::new("group_norm", input.gpu()), input, Some(groups))
}

/// Normalises each channel of each image of `input` `[N, C, ..]`. Any weight and bias are `[C]`.
/// See [`Norm`].
///
/// ```
/// use inbounds::ops::{self, Norm};
/// use inbounds::{Gpu, Tensor};
///
/// let image = Tensor::from_slice(&Gpu::new()?, [1, 2, 1, 2], &[0.0f32, 255.0, 9.0, 3.0])?;
/// let output = ops::instance_norm(&image, Norm::new())?.to_vec::<f32>()?;
/// assert_eq!(output.into_iter().map(f32::round).collect::<Vec<_>>(), [-1.0, 1.0, 1.0, -1.0]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn instance_norm(input: &Tensor, options: Norm<'_>) -> Result<Tensor> {
    options.of_channels(Call::new("instance_norm", input.gpu()), input, None)
}
