//! Each operator against its definition in f64.

mod batch_norm;
pub mod conv;
mod elementwise;
mod linear;
pub mod nms;
mod pool;
mod prelu;
pub mod roi;
mod softmax;
