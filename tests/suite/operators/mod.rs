//! Each operator against its definition in f64.

mod batch_norm;
mod elementwise;
pub mod nms;
mod pool;
pub mod roi;
mod softmax;
