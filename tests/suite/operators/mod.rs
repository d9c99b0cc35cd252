//! Each operator against its definition in f64.

mod batch_norm;
pub mod conv;
mod elementwise;
mod linear;
pub mod nms;
mod pool;
pub mod roi;
mod softmax;
