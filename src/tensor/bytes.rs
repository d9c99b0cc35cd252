//! Uploading bytes as they are, and widening them on the device.

use super::{DType, Tensor};
use crate::gpu::{Axis, Call, Cost, Kernel};
use crate::{Gpu, Result};

pub(crate) fn widen_kernel() -> Kernel {
    Kernel::new("widen")
}

impl Tensor {
    /// A tensor of `dtype` with these values from 0 to 255, such as a photo's. They are uploaded as
    /// bytes, a quarter of the data, and widened on the device.
    ///
    /// ```
    /// use inbounds::{DType, Gpu, Tensor};
    ///
    /// let pixel = Tensor::from_u8(&Gpu::new()?, [3], &[255, 0, 51], DType::F32)?;
    /// assert_eq!(pixel.div(255)?.to_vec::<f32>()?, [1.0, 0.0, 0.2]);
    /// # Ok::<(), inbounds::Error>(())
    /// ```
    pub fn from_u8(
        gpu: &Gpu,
        shape: impl AsRef<[usize]>,
        values: &[u8],
        dtype: DType,
    ) -> Result<Self> {
        let (call, shape) = (Call::new("Tensor::from_u8", gpu), shape.as_ref());
        let len = call.expect_values(shape, values.len())?;
        let (packed, output) = (call.upload(values)?, call.output(shape, dtype)?);
        call.job(widen_kernel(), [Axis::parallel("elements", len)])
            .param("to_float", dtype == DType::F32)
            .read("packed", &packed, [packed.words()], |[elements]| [elements.blocks(4)])
            .write("output", output.storage(), [len], |tile| tile)
            .run(|[elements]| Cost::flat(elements.len().div_ceil(4) as u64, 128, 8, 5))?;
        Ok(output)
    }
}
