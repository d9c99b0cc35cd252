//! The options with which a command opens its device.

use crate::{Gpu, GpuOptions, Precision};

#[derive(clap::Args)]
pub struct DeviceOptions {
    /// f32, or f16 to let convolutions, matrix products and attention round their operands
    /// [default: INBOUNDS_PRECISION, or f32]
    #[arg(long, value_name = "TYPE")]
    precision: Option<Precision>,
}

impl DeviceOptions {
    pub fn open(&self) -> crate::Result<Gpu> {
        Gpu::with_options(self.precision.into_iter().fold(GpuOptions::new(), GpuOptions::precision))
    }
}
