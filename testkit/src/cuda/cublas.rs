//! cuBLAS's batched matrix product.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cudarc::cublas::result as blas;
use cudarc::cublas::sys::{
    self, cublasComputeType_t as Compute, cublasOperation_t as Operation, cudaDataType as DataType,
};

use super::driver::{Buffer, Device, Work, element_count};
use super::precision::Precision;

/// `[batch, rows, depth]` times `[batch, depth, columns]`, all in row-major order.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// The second operand is `[batch, columns, depth]`, as a linear layer's weight is.
    pub transposed: bool,
}

pub struct Cublas<'a> {
    device: &'a Device,
    handle: sys::cublasHandle_t,
    pub version: i32,
}

impl<'a> Cublas<'a> {
    pub fn open(device: &'a Device) -> Result<Self> {
        // SAFETY: this loads NVIDIA's own library. Every other call would panic without it.
        ensure!(unsafe { sys::is_culib_present() }, "cuBLAS is not on the library path");
        let handle = blas::create_handle().context("cuBLAS would not start")?;
        let mut cublas = Self { device, handle, version: 0 };
        // SAFETY: the handle has just been made.
        unsafe { sys::cublasGetVersion_v2(handle, &mut cublas.version) }.result()?;
        // Older releases name the type of a sum otherwise.
        let version = cublas.version;
        ensure!(version >= 11_000, "cuBLAS is version {version}, but must be 11 or later");
        Ok(cublas)
    }

    pub fn product(
        &'a self,
        sizes @ Sizes { batch, rows, depth, columns, .. }: Sizes,
        [a, b]: [&[f32]; 2],
        precision: Precision,
    ) -> Result<Product<'a>> {
        let elements = |height, width| element_count([1, batch, height, width]);
        ensure!(
            [a.len(), b.len()] == [elements(rows, depth)?, elements(depth, columns)?],
            "an operand has the wrong size"
        );
        let operands = [precision.upload(self.device, a)?, precision.upload(self.device, b)?];
        let target = precision.allocate(self.device, elements(rows, columns)?)?;
        Ok(Product { cublas: self, sizes, precision, operands, target })
    }
}

impl Drop for Cublas<'_> {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        let _ = unsafe { blas::destroy_handle(self.handle) };
    }
}

/// A product with its operands on the device.
pub struct Product<'a> {
    cublas: &'a Cublas<'a>,
    sizes: Sizes,
    precision: Precision,
    operands: [Rc<Buffer>; 2],
    target: Rc<Buffer>,
}

impl Work for Product<'_> {
    fn launch(&self) -> Result<()> {
        let Sizes { batch, rows, depth, columns, transposed } = self.sizes;
        let [batch, rows, depth, columns] = [batch, rows, depth, columns].map(|size| size as i32);
        let (data, compute) = match self.precision {
            // Unlike cuDNN, cuBLAS uses TF32 only when it is asked to.
            Precision::Strict => (DataType::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F),
            Precision::Tf32 => (DataType::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F_FAST_TF32),
            Precision::Half => (DataType::CUDA_R_16F, Compute::CUBLAS_COMPUTE_32F),
        };
        let (operation, pitch) = match transposed {
            true => (Operation::CUBLAS_OP_T, depth),
            false => (Operation::CUBLAS_OP_N, columns),
        };
        let [a, b] = self.operands.each_ref().map(|operand| operand.pointer());
        let [one, zero] = [&1f32, &0f32].map(|scale| std::ptr::from_ref(scale).cast::<c_void>());
        let stride = |height: i32, width: i32| i64::from(height) * i64::from(width);
        // cuBLAS is column-major, so it sees each matrix transposed, and computes Cᵀ = Bᵀ Aᵀ.
        // SAFETY: each buffer has the size that these describe.
        unsafe {
            blas::gemm_strided_batched_ex(
                self.cublas.handle,
                operation,
                Operation::CUBLAS_OP_N,
                columns,
                rows,
                depth,
                one,
                b,
                data,
                pitch,
                stride(depth, columns),
                a,
                data,
                depth,
                stride(rows, depth),
                zero,
                self.target.pointer(),
                data,
                columns,
                stride(rows, columns),
                batch,
                compute,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }
        .context("calling cuBLAS")
    }

    fn result(&self) -> Result<Vec<f32>> {
        self.precision.download(&self.target)
    }
}
