//! Cleaning up a mask in one call.

use super::field::Field;
use super::filter::Weight;
use super::steps::iterate;
use super::value_check::ValueCheck;
use super::{DenseCrf, MAX_WEIGHT, RoughMask, filters_by_slab};
use crate::gpu::{Axis, Call, Kernel, Span};
use crate::{DType, Result, Tensor};

pub(super) fn kernel() -> Kernel {
    Kernel::new("crf/to_labels")
}

/// Options for [`refine_mask`]. The defaults suit photos of any size.
///
/// | Raise | To |
/// |---|---|
/// | [`theta_alpha`](Self::theta_alpha) | Mend larger errors, at the risk of losing small objects |
/// | [`theta_beta`](Self::theta_beta) | Ignore more texture and noise, and weaker edges |
/// | [`bilateral_weight`](Self::bilateral_weight) | Follow the photo more, and the rough mask less |
/// | [`theta_gamma`](Self::theta_gamma), [`spatial_weight`](Self::spatial_weight) | Smooth outlines, and remove larger specks |
/// | [`iterations`](Self::iterations) | Let changes spread further |
///
/// If a small object shrinks or gets holes, lower `theta_alpha` or raise [`RoughMask::confidence`].
/// If a few strokes are to fill a whole photo, raise `theta_alpha` and `iterations`. A pixel that
/// no label reaches gets label 0.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct RefineMask {
    /// All but `theta_alpha`, whose default follows the image.
    mean_field: DenseCrf,
    theta_alpha: Option<f64>,
    weights: [f64; 2],
}

impl Default for RefineMask {
    fn default() -> Self {
        let mean_field = DenseCrf::new().iterations(5).theta_beta(13);
        Self { mean_field, theta_alpha: None, weights: [3.0, 10.0] }
    }
}

impl RefineMask {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The steps of the mean field: 0 to 1,000. The default is 5.
    pub fn iterations(self, iterations: usize) -> Self {
        Self { mean_field: self.mean_field.iterations(iterations), ..self }
    }

    /// How far pixels of like colour act on each other, in pixels. The default is a sixteenth of
    /// the square root of the image's area, and at least 10.
    pub fn theta_alpha(self, theta_alpha: impl Into<f64>) -> Self {
        Self { theta_alpha: Some(theta_alpha.into()), ..self }
    }

    /// How far colours may differ and still be alike, in the image's units. The default is 13.
    pub fn theta_beta(self, theta_beta: impl Into<f64>) -> Self {
        Self { mean_field: self.mean_field.theta_beta(theta_beta), ..self }
    }

    /// How far pixels of any colour act on each other, in pixels. The default is 3.
    pub fn theta_gamma(self, theta_gamma: impl Into<f64>) -> Self {
        Self { mean_field: self.mean_field.theta_gamma(theta_gamma), ..self }
    }

    /// How strongly specks and ragged edges are smoothed away. The default is 3.
    pub fn spatial_weight(self, weight: impl Into<f64>) -> Self {
        Self { weights: [weight.into(), self.weights[1]], ..self }
    }

    /// How strongly the mask is pulled to the photo's edges. The default is 10.
    pub fn bilateral_weight(self, weight: impl Into<f64>) -> Self {
        Self { weights: [self.weights[0], weight.into()], ..self }
    }
}

/// The result of [`refine_mask`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RefinedMask {
    /// Each pixel's most probable label, and of equal ones the lowest: `i32` of `[N, H, W]`.
    pub labels: Tensor,
    /// `[N, L, H, W]`.
    pub probabilities: Tensor,
}

/// Moves the edges of a `rough` mask to those of the photo, and removes its specks.
///
/// `image` is `[N, 3, H, W]`, with colours from 0 to 255. This is [`dense_crf`](super::dense_crf)
/// where each label supports only itself. It waits for the device, and passes on no gradient.
///
/// Its errors, limits and memory are those of `dense_crf`. A negative probability is an
/// [`Error::InvalidData`](crate::Error::InvalidData) too. So is a label out of range, but only when
/// a result is read.
///
/// ```
/// use inbounds::ops::{self, RefineMask, RoughMask};
/// use inbounds::{Gpu, Tensor};
///
/// let gpu = Gpu::new()?;
/// let grey = [20f32, 20.0, 20.0, 200.0, 200.0, 200.0];
/// let photo = Tensor::from_slice(&gpu, [1, 3, 1, 6], &grey.repeat(3))?;
/// let strokes = Tensor::from_slice(&gpu, [1, 1, 6], &[0, 255, 255, 255, 255, 1])?;
///
/// let rough = RoughMask::labels(&strokes, 2).unknown(255);
/// let refined = ops::refine_mask(&photo, rough, RefineMask::new())?;
/// assert_eq!(refined.labels.to_vec::<i32>()?, [0, 0, 0, 1, 1, 1]);
/// # Ok::<(), inbounds::Error>(())
/// ```
pub fn refine_mask(
    image: &Tensor,
    rough: RoughMask<'_>,
    options: RefineMask,
) -> Result<RefinedMask> {
    let call = Call::new("refine_mask", image.gpu());
    let shape @ [batch, _, height, width] = rough.shape(call)?;
    let reach = options.theta_alpha.unwrap_or((((height * width) as f64).sqrt() / 16.0).max(10.0));
    let mean_field = options.mean_field.theta_alpha(reach);
    mean_field.check_with_image(call, image, rough.name(), shape)?;
    for (name, weight) in ["spatial_weight", "bilateral_weight"].iter().zip(options.weights) {
        if !(0.0..=MAX_WEIGHT.into()).contains(&weight) {
            return Err(call.bad_argument(format!(
                "{name} is {weight:?}, but must be from 0 to {MAX_WEIGHT:?}"
            )));
        }
    }

    let checks = ValueCheck::new(call)?;
    rough.submit_to(&checks)?;
    let labels = call.output(&[batch, height, width], DType::I32)?;
    let probabilities = call.output(&shape, DType::F32)?;
    let weights = options.weights.map(|weight| Weight::Number(weight as f32));
    let potentials = mean_field.potentials(call, image, checks)?;
    for filters in filters_by_slab(call, shape, &potentials) {
        let filters = filters?;
        let unary = rough.unary(call, filters.slab)?;
        let field = iterate(call, &filters, unary, mean_field.iterations, &weights, drop)?;
        let field = field.softmax(call)?;
        field.unpack(call, &probabilities)?;
        most_probable(call, &field, &labels)?;
    }
    Ok(RefinedMask { labels, probabilities })
}

/// Writes one slab of `labels`.
fn most_probable(call: Call<'_>, field: &Field, labels: &Tensor) -> Result<()> {
    let pixels = field.slab.span();
    call.job(kernel(), [Axis::parallel("pixels", pixels)])
        .param("labels", field.labels)
        .read("field", &field.storage, [pixels, Span::all(field.quads())], field.rows())
        .write("map", labels.storage(), [labels.len()], |tile| tile)
        .run(field.cost_of_rows(1))
}
