//! The pairwise terms of a CRF, as a user describes them.

use super::embedding::{Embedding, MAX_FEATURES};
use super::problem::{Potential, check_image_size};
use super::steps::Compatibility;
use super::value_check::{Allowed, ValueCheck};
use crate::gpu::Call;
use crate::{Result, Tensor};

/// The most that a feature may be in units of its theta, for coordinates to fit 31 bits.
const MAX_RATIO: f64 = (1 << 24) as f64;
/// With this, no finite logit overflows, even by a kernel that sums every pixel.
const MAX_WEIGHT: f64 = 1e12;

/// How a [`CrfKernel`] makes up for pixels that have more neighbours than others. `K` is its
/// Gaussian filter, which counts the pixel itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CrfNormalization {
    /// `K(Q)`, with the lattice's usual gain of `1 / (1 + 2⁻ᵈ)` for `d` features.
    None,
    /// `K(Q / K(1))`.
    Before,
    /// `K(Q) / K(1)`: a weighted mean, as in [`dense_crf`](super::dense_crf).
    #[default]
    After,
    /// `K(Q / √K(1)) / √K(1)`, which is pydensecrf's default.
    Symmetric,
}

/// One pairwise term of a [`MeanField`](super::MeanField): a Gaussian over some features of the
/// pixels, and a compatibility between their labels.
///
/// It has 1 to 16 features, where a pixel's place counts as two. Each has a *theta*, the Gaussian's
/// standard deviation, which must be positive and finite. A feature may be up to 2²⁴ times its
/// theta in size, and gets no gradient.
///
/// With d features a pixel has d + 1 corners in the lattice. Memory grows with their number, and
/// the blur's time with its square. Above five features, an image may have at most 6 × 2²⁸ / (d +
/// 1) pixels.
#[derive(Clone, Debug)]
#[must_use]
pub struct CrfKernel {
    /// The thetas of the column and the row.
    place: Option<[f64; 2]>,
    features: Option<Tensor>,
    thetas: Vec<f64>,
    pub(super) compatibility: Compatibility,
    normalization: CrfNormalization,
    like_pydensecrf: bool,
}

impl CrfKernel {
    fn new(place: Option<[f64; 2]>, features: Option<&Tensor>, thetas: &[f64]) -> Self {
        Self {
            place,
            features: features.cloned(),
            thetas: thetas.to_vec(),
            compatibility: Compatibility::Potts(1.0),
            normalization: CrfNormalization::default(),
            like_pydensecrf: false,
        }
    }

    /// Over each pixel's column and row. A theta below 1/16 of a pixel counts as that.
    pub fn spatial(theta_x: impl Into<f64>, theta_y: impl Into<f64>) -> Self {
        Self::new(Some([theta_x.into(), theta_y.into()]), None, &[])
    }

    /// Over the column and the row, as in [`spatial`](Self::spatial), and then the channels of
    /// `image`. That is `[N, C, H, W]`, with one of `thetas` for each channel.
    pub fn bilateral(
        theta_x: impl Into<f64>,
        theta_y: impl Into<f64>,
        image: &Tensor,
        thetas: &[f64],
    ) -> Self {
        Self::new(Some([theta_x.into(), theta_y.into()]), Some(image), thetas)
    }

    /// Over the channels of `features` alone, which is `[N, C, H, W]`, with one of `thetas` for
    /// each. For a volume or a cloud of points, let `H` be 1 and give the coordinates as channels.
    pub fn features(features: &Tensor, thetas: &[f64]) -> Self {
        Self::new(None, Some(features), thetas)
    }

    /// The Potts model, in which each label supports only itself. The compatibility is `-weight I`.
    /// The weight must be within ±10¹², and the default is 1.
    pub fn weight(self, weight: impl Into<f64>) -> Self {
        Self { compatibility: Compatibility::Potts(weight.into()), ..self }
    }

    /// A whole matrix in place of a [`weight`](Self::weight). Its element `[i, j]` is what label
    /// `i` costs a pixel when similar pixels have label `j`. It is `[L, L]`, within ±10¹², and gets
    /// a gradient.
    pub fn compatibility(self, matrix: &Tensor) -> Self {
        Self { compatibility: Compatibility::Matrix(matrix.clone()), ..self }
    }

    /// The default is [`CrfNormalization::After`].
    pub fn normalization(self, normalization: CrfNormalization) -> Self {
        Self { normalization, ..self }
    }

    /// Whether to reproduce pydensecrf's results on x86, by giving the lattice the same vertices.
    /// Off by default.
    ///
    /// - Pixels are placed with its `f32` roundings, and not exactly. With thetas of a few pixels,
    ///   some lie on a face of their simplex. The side that they fall on can move the probabilities
    ///   around them by 0.1 or more.
    /// - If an image's pixel count is no multiple of 4, the lattice also gets the vertices around
    ///   the origin, which pydensecrf's padding adds.
    /// - No theta is raised to 1/16.
    ///
    /// It has no effect if a feature is more than 2¹⁶ times its theta, where pydensecrf's keys
    /// overflow.
    pub fn like_pydensecrf(self, like_pydensecrf: bool) -> Self {
        Self { like_pydensecrf, ..self }
    }

    /// Checks all but the values of its tensors, for logits of `shape`. It is called `name`.
    pub(super) fn check(&self, call: Call<'_>, name: &str, shape: [usize; 4]) -> Result<()> {
        let [batch, labels, height, width] = shape;
        let mut thetas = self.place.iter().flatten().chain(&self.thetas);
        let count = thetas.clone().count();
        if let Some(theta) = thetas.find(|&&theta| !(theta > 0.0 && theta.is_finite())) {
            return Err(call.bad_argument(format!(
                "a theta of {name} is {theta:?}, but must be positive and finite"
            )));
        }
        if count == 0 {
            return Err(
                call.bad_argument(format!("{name} has no features, but needs at least one"))
            );
        }
        if count > MAX_FEATURES {
            return Err(call.too_large(format!(
                "{name} has {count} features, and the limit is {MAX_FEATURES}; project them onto \
                 fewer, or share them among several kernels"
            )));
        }
        if let Some(features) = &self.features {
            let (name, shape) = (features_of(name), [batch, self.thetas.len(), height, width]);
            call.expect_shape(&name, features, &shape, "the CRF's shape and the number of thetas")?;
            features.warn_if_tracked(call.op, &name);
        }
        check_image_size(call, [height, width], self.place.is_some(), count)?;
        match &self.compatibility {
            Compatibility::Potts(weight) if weight.abs() <= MAX_WEIGHT => Ok(()),
            Compatibility::Potts(weight) => Err(call.bad_argument(format!(
                "the weight of {name} is {weight:?}, but must be within ±{MAX_WEIGHT:e}"
            ))),
            Compatibility::Matrix(matrix) => {
                call.expect_shape(&compatibility_of(name), matrix, &[labels; 2], "the CRF's labels")
            }
        }
    }

    /// Checks the values of its tensors, and waits. Gives the range of each channel.
    pub(super) fn measure(&self, call: Call<'_>, name: &str) -> Result<Vec<[f64; 2]>> {
        let checks = ValueCheck::new(call)?;
        if let Compatibility::Matrix(matrix) = &self.compatibility {
            let allowed = Allowed::within(MAX_WEIGHT as f32, "within ±1e12");
            checks.check(&compatibility_of(name), matrix, allowed)?;
        }
        let Some(features) = &self.features else { return checks.finish().map(|()| Vec::new()) };
        let ranges = checks.measure(&features_of(name), features)?;
        for (channel, ([least, greatest], theta)) in ranges.iter().zip(&self.thetas).enumerate() {
            let largest = greatest.max(-least);
            if largest / theta > MAX_RATIO {
                return Err(call.too_large(format!(
                    "channel {channel} of {name} has a value of size {:?}, and its theta is \
                     {theta:?}, but their ratio must be at most 2^24; centre it on zero, or use a \
                     larger theta",
                    largest as f32
                )));
            }
        }
        Ok(ranges)
    }

    /// What its filters are built from, for images of `size` whose channels lie in `ranges`.
    pub(super) fn potential(&self, size: [usize; 2], ranges: &[[f64; 2]]) -> Potential {
        let channels = self.features.as_ref().map(Tensor::detached);
        let embedding =
            Embedding::new(self.place, size, channels, &self.thetas, ranges, self.like_pydensecrf);
        Potential { embedding, normalization: self.normalization }
    }
}

fn features_of(kernel: &str) -> String {
    format!("{kernel}'s features")
}

fn compatibility_of(kernel: &str) -> String {
    format!("{kernel}'s compatibility")
}
