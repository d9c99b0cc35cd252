//! The methods, arithmetic operators and `Display` of [`Tensor`](crate::Tensor), over `ops`.

mod arguments;
mod arithmetic;
mod display;
mod elementwise;
mod index;
mod reduce;
mod shape;

pub use arguments::{Axes, Axis, Sizes};
pub use arithmetic::RightOperand;
