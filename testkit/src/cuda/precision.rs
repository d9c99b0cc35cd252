//! The precisions in which NVIDIA's libraries are timed, and how each stores its tensors.

use std::rc::Rc;

use anyhow::Result;
use half::f16;

use super::driver::{Buffer, Device};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// f32 multiply-adds, with no tensor cores.
    Strict,
    /// f32 tensors, which tensor cores may round to TF32.
    Tf32,
    /// f16 tensors with f32 sums.
    Half,
}

impl Precision {
    pub(super) fn allocate(self, device: &Device, elements: usize) -> Result<Rc<Buffer>> {
        device.allocate(elements * if self == Self::Half { 2 } else { 4 })
    }

    pub(super) fn upload(self, device: &Device, values: &[f32]) -> Result<Rc<Buffer>> {
        let bits = values.iter().map(|&value| f16::from_f32(value).to_bits());
        match self {
            Self::Half => device.upload(&Vec::from_iter(bits)),
            Self::Strict | Self::Tf32 => device.upload(values),
        }
    }

    pub(super) fn download(self, buffer: &Buffer) -> Result<Vec<f32>> {
        let value = |bits| f16::from_bits(bits).to_f32();
        match self {
            Self::Half => Ok(buffer.download()?.into_iter().map(value).collect()),
            Self::Strict | Self::Tf32 => buffer.download(),
        }
    }
}
