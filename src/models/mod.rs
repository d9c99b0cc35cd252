//! Networks, built from [`nn`](crate::nn)'s layers.
//!
//! [`ResNet`] and [`FeaturePyramid`] are parts for models of your own, with torchvision's names for
//! their weights. The feature `train` adds the pretrained trunks and the whole systems: `Detector`,
//! `Segmenter` and `Mtcnn`.
//!
//! ```
//! use inbounds::models::{FeaturePyramid, ResNet, Trunk};
//! use inbounds::nn::{Parameters, Pass};
//! use inbounds::{Gpu, Tensor};
//!
//! let gpu = Gpu::new()?;
//! let parameters = Parameters::new(&gpu, 0);
//! let trunk = ResNet::with_stages(&parameters.scope("body"), Trunk::ResNet18, 2)?;
//! let pyramid = FeaturePyramid::new(&parameters.scope("fpn"), trunk.channels(), 8)?;
//!
//! let images = Tensor::from_slice(&gpu, [1, 3, 32, 32], &[0.5f32; 3 * 32 * 32])?;
//! let maps = pyramid.forward(&trunk.forward(&images, Pass::inference())?, Pass::inference())?;
//! assert_eq!([maps[0].shape(), maps[1].shape()], [[1, 8, 8, 8], [1, 8, 4, 4]]);
//! # Ok::<(), inbounds::Error>(())
//! ```

mod pyramid;
mod resnet;

pub use pyramid::{FeaturePyramid, multi_level_roi_align};
pub use resnet::{ResNet, Trunk};

#[cfg(feature = "train")]
mod backbone;
#[cfg(feature = "train")]
pub(crate) mod config;
#[cfg(feature = "train")]
pub(crate) mod detector;
#[cfg(feature = "train")]
pub(crate) mod file;
#[cfg(feature = "train")]
pub(crate) mod framing;
#[cfg(feature = "train")]
mod hub;
#[cfg(feature = "train")]
mod mtcnn;
#[cfg(feature = "train")]
pub(crate) mod network;
#[cfg(feature = "train")]
mod pretrained;
#[cfg(feature = "train")]
pub(crate) mod segmenter;

#[cfg(feature = "train")]
pub use {
    config::{Architecture, ModelConfig, Pooling},
    detector::Detector,
    mtcnn::{Face, Mtcnn},
    segmenter::Segmenter,
};
