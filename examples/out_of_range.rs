//! A kernel reads far out of range. The program carries on, and the checker then says where.
//!
//!     cargo run --example out_of_range

use inbounds::{Gpu, GpuOptions, Result, Tensor, custom::Kernel, ops};

fn gather(gpu: &Gpu) -> Result<Vec<f32>> {
    let kernel = Kernel::new(gpu, "gather", include_str!("out_of_range.wgsl"))?;
    let values = Tensor::from_slice(gpu, [3], &[10.0f32, 20.0, 30.0])?;
    let indices = Tensor::from_slice(gpu, [3], &[2, 1_000_000_000, 0])?;
    let [gathered] = kernel
        .launch(indices.len().div_ceil(64))
        .input("values", &values)
        .input("indices", &indices)
        .output("gathered", indices.shape())
        .run()?;
    gathered.to_vec()
}

fn main() -> Result<()> {
    let gpu = Gpu::with_options(GpuOptions::new().check(false))?;
    println!("Without the checker, the stray read gives zero: {:?}", gather(&gpu)?);

    // INBOUNDS_CHECK=1 does the same for a whole program.
    let gpu = Gpu::with_options(GpuOptions::new().check(true))?;
    if let Err(report) = gather(&gpu) {
        println!("With the checker: {report}");
    }

    let one = Tensor::full(&gpu, [1], 1.0f32)?;
    println!("The device still works: 1 + 1 = {}", ops::add(&one, &one)?.to_scalar::<f32>()?);
    Ok(())
}
