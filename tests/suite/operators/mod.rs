//! Each operator against its definition in f64.

pub mod batch_norm;
pub mod box_losses;
pub mod class_losses;
pub mod conv;
pub mod crf;
pub mod crops;
mod differences;
pub mod elementwise;
mod generate;
pub mod index;
pub mod linear;
pub mod loss;
pub mod matmul;
mod methods;
pub mod nms;
pub mod norm;
pub mod pool;
pub mod prelu;
pub mod rearrange;
pub mod reduce;
pub mod resize;
pub mod roi;
pub mod rotated;
mod rows;
pub mod scatter;
mod slice_gradients;
pub mod softmax;
