//! Layers that own named weights, with PyTorch's names and layouts.

mod batch_norm;
mod builder;
mod conv;
mod conv_transpose;
mod crf;
mod norm;
mod simple;

pub use batch_norm::BatchNorm;
pub use builder::Builder;
pub use conv::Conv;
pub use conv_transpose::ConvTranspose;
pub use crf::Crf;
pub use norm::{GroupNorm, InstanceNorm, LayerNorm};
pub use simple::{Dropout, Linear, Prelu};

super::module::impl_module!(BatchNorm, Conv, ConvTranspose, Dropout, Linear, Prelu);
